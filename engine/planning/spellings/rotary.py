"""Rotary positions, which turn each number in a line's first half with one in the second."""

from collections.abc import Mapping, Sequence
from functools import partial

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.launch.geometry import broadcast_strides, vector_width
from clproof.engine.planning.spellings.matching import Match, Spelling, beside, need
from clproof.reference.graph import Node
from clproof.reference.ops.strided import slice_ranges, split_lengths, split_ranges
from clproof.reference.shapes import Array, Shape, broadcast, positive_axis


def find_whole(match: Match, negation: Node) -> Spelling:
    """x * cos + Concat(-second, first) * sin."""
    joined = match.then("Concat")
    need(len(joined.inputs) == 2 and joined.inputs[0] == match.read)
    sin = match.other(match.then("Mul"))
    straight = match.take(match.maker(match.other(match.then("Add")), "Mul"))
    x, cuts = _cuts(match, [joined.inputs[1], negation.inputs[0]])
    need(cos := beside(straight, x))
    return match.spelling("spelt_out", partial(_launch, x, cos, sin, joined, cuts, 1), x, cos, sin)


def find_in_halves(match: Match, low: Node) -> Spelling:
    """Concat(first * cos - second * sin, second * cos + first * sin), and perhaps an empty rest."""
    joined = match.then("Concat")
    need(len(joined.inputs) in (2, 3) and joined.inputs[0] == low.outputs[0])
    high = match.take(match.maker(joined.inputs[1], "Add"))
    products = [match.take(match.maker(name, "Mul")).inputs for name in (*low.inputs, *high.inputs)]

    def with_an_angle(product: Sequence[str]) -> Sequence[str]:
        cut = match.maker(product[0], "Slice", "Split", readers=2)
        return product if cut else product[::-1]

    (first, cos), (second, sin) = map(with_an_angle, products[:2])
    need({*map(frozenset, products[2:])} == {frozenset([second, cos]), frozenset([first, sin])})
    x, cuts = _cuts(match, [first, second, *joined.inputs[2:]])
    return match.spelling("spelt_out", partial(_launch, x, cos, sin, joined, cuts, 2), x, cos, sin)


def _cuts(match: Match, parts: Sequence[str]) -> tuple[str, dict[str, Node]]:
    """The one value of which these are parts, and the nodes that make them."""
    cuts = {name: match.take(match.maker(name, "Slice", "Split", readers=2)) for name in parts}
    need(len(cuts) == len(parts) and len({cut.inputs[0] for cut in cuts.values()}) == 1)
    return cuts[parts[0]].inputs[0], cuts


def _launch(
    x: str,
    cos: str,
    sin: str,
    joined: Node,
    cuts: Mapping[str, Node],
    uses_of_an_angle: int,
    builder: Builder,
    on: Mapping[str, Operand],
    arrays: Mapping[str, Array],
) -> Operand:
    shape, angles = on[x].shape, on[cos].shape
    need(on[x].size and 0 < len(shape) <= 4 and joined.attributes["axis"] in (-1, len(shape) - 1))
    (*rows, line), half = map(range, shape), shape[-1] // 2
    turned = (*shape[:-1], shape[-1] // uses_of_an_angle)
    need(angles == on[sin].shape and angles[-1:] == turned[-1:] and shape[-1] % 2 == 0)
    need(broadcast(turned, angles) == turned)
    for (name, cut), part in zip(cuts.items(), (line[:half], line[half:], line[:0]), strict=False):
        need(_kept(cut, name, shape, arrays) == [*rows, part])
    y, width = builder.output(shape, on[x].storage), vector_width(builder)
    box = (1,) * (4 - len(shape)) + shape
    builder.launch(
        "rotary", y.storage, y.size // shape[-1] * -(-half // width),
        on[x], on[cos], on[sin], y, box, broadcast_strides(angles, box), angles[-1] - half,
        defines={"WIDTH": width},
    )  # fmt: skip
    return y


def _kept(cut: Node, name: str, shape: Shape, arrays: Mapping[str, Array]) -> list[range]:
    given = [arrays.get(each) for each in (*cut.inputs[1:], "", "")]
    if cut.op == "Slice":
        return slice_ranges(shape, arrays[cut.inputs[1]], arrays[cut.inputs[2]], *given[2:4])
    axis, count = cut.attributes["axis"], cut.attributes.get("num_outputs")
    lengths = split_lengths(
        shape[positive_axis(axis, len(shape))], given[0], len(cut.outputs), count
    )
    return list(list(split_ranges(shape, axis, lengths))[cut.outputs.index(name)])
