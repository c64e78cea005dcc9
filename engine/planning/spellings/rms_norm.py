"""A division by the root of the mean square, as models have it before opset 23."""

from collections.abc import Mapping

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.launch.geometry import launch_by_line
from clproof.engine.memory.storage import as_stored
from clproof.engine.planning.spellings.matching import Match, Spelling, need, over_last_axis
from clproof.reference.graph import Node
from clproof.reference.shapes import Array


def find(match: Match, square: Node) -> Spelling:
    (x, second), constants = square.inputs, match.constants
    need(match.number(second) == 2 if square.op == "Pow" else second == x)
    mean = match.then("ReduceMean")
    match.number(epsilon := match.other(match.then("Add")))
    match.then("Sqrt")
    last = match.then("Div", "Reciprocal")
    if inverts := last.inputs != (x, match.read):
        need(last.op == "Reciprocal" or match.number(last.inputs[0]) == 1)
        need(match.other(match.then("Mul")) == x)
    weighs = match.perhaps("Mul", only_if=lambda y: y in constants and constants[y].ndim == 1)
    scale = match.other(weighs) if weighs else ""

    def launch(builder: Builder, on: Mapping[str, Operand], arrays: Mapping[str, Array]) -> Operand:
        shape, storage = on[x].shape, on[x].storage
        need(on[x].size and over_last_axis(mean, arrays, len(shape)))
        need(not scale or on[scale].shape == shape[-1:])
        y, added = builder.output(shape, storage), as_stored(constants[epsilon], storage).item()
        launch_by_line(
            builder, "rms_norm", storage, y.size // shape[-1],
            on[x], on[scale or x], y, shape[-1], added, inverts, bool(scale),
        )  # fmt: skip
        return y

    return match.spelling("spelt_out", launch, x, scale)
