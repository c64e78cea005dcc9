"""A layer normalisation in nine nodes, as all models have it before opset 17."""

from collections.abc import Mapping
from dataclasses import replace

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.memory.storage import as_stored
from clproof.engine.ops.standardization import standardize
from clproof.engine.planning.spellings.matching import Match, Spelling, need, over_last_axis
from clproof.reference.graph import Node
from clproof.reference.shapes import Array


def find(match: Match, mean: Node) -> Spelling:
    x, constants = mean.inputs[0], match.constants
    need(match.then("Sub").inputs == (x, match.read))
    power = match.reader(centred := match.latest, "Pow")
    need(power.inputs[0] == centred and match.number(power.inputs[1]) == 2)
    match.latest = power.outputs[0]
    variance = match.then("ReduceMean")
    match.number(epsilon := match.other(match.then("Add")))
    match.then("Sqrt")
    need(match.then("Div").inputs == (centred, match.read))
    scale, bias = (match.other(match.then(op)) for op in ("Mul", "Add"))
    need(scale in constants and bias in constants)

    def launch(builder: Builder, on: Mapping[str, Operand], arrays: Mapping[str, Array]) -> Operand:
        need(all(over_last_axis(node, arrays, len(on[x].shape)) for node in (mean, variance)))
        need(on[scale].shape == on[bias].shape == on[x].shape[-1:])
        builder = replace(builder, node=replace(mean, op="LayerNormalization"))
        added = as_stored(constants[epsilon], on[x].storage).item()
        operands = on[x], on[scale], on[bias]
        return standardize(builder, *operands, axis=-1, epsilon=added, stash_type=1)[0]

    return match.spelling("standardization", launch, x, scale, bias)
