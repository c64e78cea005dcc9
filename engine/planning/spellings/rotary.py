"""Rotary positions: x * cos + (the second half of x negated, and then its first half) * sin."""

from collections.abc import Mapping

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.launch.geometry import broadcast_strides, vector_width
from clproof.engine.planning.spellings.matching import Match, Spelling, beside, need
from clproof.reference.graph import Node
from clproof.reference.ops.strided import slice_ranges, split_lengths, split_ranges
from clproof.reference.shapes import Array, Shape, broadcast, positive_axis


def find(match: Match, negation: Node) -> Spelling:
    joined = match.then("Concat")
    need(len(joined.inputs) == 2 and joined.inputs[0] == match.read)
    halves = joined.inputs[1], negation.inputs[0]
    cuts = [match.take(match.maker(name, "Slice", "Split")) for name in halves]
    need((x := cuts[0].inputs[0]) == cuts[1].inputs[0])
    sin = match.other(match.then("Mul"))
    straight = match.take(match.maker(match.other(match.then("Add")), "Mul"))
    need(cos := beside(straight, x))

    def launch(builder: Builder, on: Mapping[str, Operand], arrays: Mapping[str, Array]) -> Operand:
        shape, angles = on[x].shape, on[cos].shape
        need(
            on[x].size and 0 < len(shape) <= 4 and joined.attributes["axis"] in (-1, len(shape) - 1)
        )
        need(angles == on[sin].shape and angles[-1:] == shape[-1:] and shape[-1] % 2 == 0)
        need(broadcast(shape, angles) == shape)
        *rows, whole = map(range, shape)
        for cut, name, part in zip(
            cuts, halves, (whole[: (half := shape[-1] // 2)], whole[half:]), strict=True
        ):
            need(_kept(cut, name, shape, arrays) == [*rows, part])
        y, width = builder.output(shape, on[x].storage), vector_width(builder)
        box = (1,) * (4 - len(shape)) + shape
        builder.launch(
            "rotary", y.storage, y.size // shape[-1] * -(-half // width),
            on[x], on[cos], on[sin], y, box, broadcast_strides(angles, box),
            defines={"WIDTH": width},
        )  # fmt: skip
        return y

    return match.spelling("spelt_out", launch, x, cos, sin)


def _kept(cut: Node, name: str, shape: Shape, arrays: Mapping[str, Array]) -> list[range]:
    given = [arrays.get(each) for each in (*cut.inputs[1:], "", "")]
    if cut.op == "Slice":
        return slice_ranges(shape, arrays[cut.inputs[1]], arrays[cut.inputs[2]], *given[2:4])
    axis, count = cut.attributes["axis"], cut.attributes.get("num_outputs")
    lengths = split_lengths(
        shape[positive_axis(axis, len(shape))], given[0], len(cut.outputs), count
    )
    return list(list(split_ranges(shape, axis, lengths))[cut.outputs.index(name)])
