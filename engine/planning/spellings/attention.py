"""Attention for a few queries: a product with the keys, a scale, masks, Softmax and the values.

Many queries share their keys, which GEMMs make better use of.
"""

from collections.abc import Mapping
from math import prod

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.launch.geometry import broadcast_strides, launch_by_line
from clproof.engine.launch.matvec import MAX_ROWS
from clproof.engine.memory.storage import FLOAT
from clproof.engine.planning.spellings.matching import Match, Spelling, need
from clproof.reference.graph import Node
from clproof.reference.ops.movement import reshape_shape
from clproof.reference.shapes import Array, Shape, broadcast

# As kernels/spelt_out.cl has them: the steps between the two products, and the longest vector.
_SCALES_Q, _SCALES_K, _MULTIPLIES, _DIVIDES, _KEEPS, _FILLS, _ADDS = (1 << i for i in range(7))
_PADDING = 16


def find(match: Match, product: Node) -> Spelling:
    (q, q_factor), (turned, k_factor) = (_scaled(match, name) for name in product.inputs)
    transpose = match.take(match.maker(turned, "Transpose"))
    k, k_factor = (
        (transpose.inputs[0], k_factor) if k_factor else _scaled(match, transpose.inputs[0])
    )
    steps, factor = _SCALES_Q * bool(q_factor) | _SCALES_K * bool(k_factor), ""
    condition = filling = mask = ""
    # Heads that share their keys may be rows of the two products, and heads again in between.
    to_heads = match.perhaps("Reshape")
    if node := match.perhaps("Mul", "Div"):
        need(node.op == "Mul" or node.inputs[0] == match.read)
        steps, factor = steps | (_MULTIPLIES if node.op == "Mul" else _DIVIDES), match.other(node)
    if node := match.perhaps("Where"):
        keeps, condition = node.inputs[1] == match.read, node.inputs[0]
        steps, filling = steps | (_KEEPS if keeps else _FILLS), node.inputs[1 + keeps]
    if node := match.perhaps("Add"):
        steps, mask = steps | _ADDS, match.other(node)
    softmax = match.then("Softmax")
    to_rows = match.perhaps("Reshape")
    weights, v = match.then("MatMul").inputs
    need(weights == match.read)
    numbers = q_factor, k_factor, factor, filling

    def launch(builder: Builder, on: Mapping[str, Operand], arrays: Mapping[str, Array]) -> Operand:
        rank, storage = len(on[q].shape), on[q].storage
        need(2 <= rank <= 4 and all(len(on[x].shape) == rank and on[x].size for x in (q, k, v)))
        (*batch, rows, size), (keys, v_size) = on[q].shape, on[v].shape[-2:]
        need(on[k].shape == (*batch, keys, size) and on[v].shape == (*batch, keys, v_size))
        order = transpose.attributes.get("perm") or range(rank)[::-1]
        need(list(order) == [*range(rank - 2), rank - 1, rank - 2])
        need(softmax.attributes["axis"] in (-1, rank - 1))
        need(all(on[x].size == 1 and len(on[x].shape) <= rank for x in numbers if x))
        shape = _reshaped(to_heads, (*batch, rows, keys), arrays)
        need(len(shape) == rank and shape[-1] == keys and shape[-2] <= MAX_ROWS)
        need(_reshaped(to_rows, shape, arrays) == (*batch, rows, keys))
        need(broadcast(shape, *(on[x].shape for x in (condition, mask) if x)) == shape)
        box, lines = (1,) * (4 - rank) + shape, prod(shape[:-1])
        y = builder.output((*batch, rows, v_size), storage)
        scores = builder.output((lines, -(-keys // _PADDING) * _PADDING), FLOAT)
        # An argument that the kernel will not read still needs a buffer.
        launch_by_line(
            builder, "attention", storage, lines,
            *(on[x or q] for x in (q, k, v, *numbers, condition, mask)), scores, y,
            (*box, size, v_size, steps, rows, *(
                stride
                for x in (condition, mask)
                for stride in broadcast_strides(on[x].shape if x else (), box)
            )),
        )  # fmt: skip
        return y

    return match.spelling("spelt_out", launch, q, k, v, *numbers, condition, mask)


def _reshaped(node: Node | None, shape: Shape, arrays: Mapping[str, Array]) -> Shape:
    if not node:
        return shape
    return reshape_shape(shape, arrays[node.inputs[1]], node.attributes["allowzero"])


def _scaled(match: Match, name: str) -> tuple[str, str]:
    """The value before it was multiplied by one that the planner knows, and that one."""
    if node := match.maker(name, "Mul"):
        for x, factor in (node.inputs, node.inputs[::-1]):
            if factor in match.known:
                match.take(node)
                return x, factor
    return name, ""
