"""Ops that rank the elements of a line. NaN comes before every number, in either direction."""

from dataclasses import replace
from math import prod

import numpy as np

from clproof.reference.errors import require
from clproof.reference.graph import Node
from clproof.reference.interval import Interval, Values, rearrange
from clproof.reference.ops.record import Op
from clproof.reference.ops.reduction import reduced_shape
from clproof.reference.shapes import Array, Shape, only_element, positive_axis


def _ranked(x: Values, order: Array, axis: int) -> tuple[Values, Values]:
    """The elements at `order`, and their positions; both are open where flushing could decide."""
    values = rearrange(lambda array: np.take_along_axis(array, order, axis), x)
    if not isinstance(x, Interval):
        return values, order
    seen = x.flushed()
    vague = seen.low < seen.high
    if not vague.any():
        return values, order
    low = np.min(seen.low, axis, keepdims=True, where=vague, initial=np.inf)
    high = np.max(seen.high, axis, keepdims=True, where=vague, initial=-np.inf)
    contested = (values.ideal >= low) & (values.ideal <= high)
    return values.or_anything(contested), Interval.exactly(order, x.arithmetic).or_anything(
        contested
    )


def _ideal(x: Values) -> Array:
    return x.ideal if isinstance(x, Interval) else x


def choice_axis(shape: Shape, axis: int) -> int:
    axis = positive_axis(axis, len(shape))
    require(shape[axis], f"axis {axis} has no element to choose")
    return axis


def _best(x: Values, axis: int, largest: bool, last: int = 0) -> Values:
    find, keys = np.argmax if largest else np.argmin, _ideal(x)
    order = find(np.flip(keys, axis) if last else keys, axis, keepdims=True)
    return _ranked(x, x.shape[axis] - 1 - order if last else order, axis)[1]


def _choosing(largest: bool) -> Op:
    def compute(x: Values, *, axis: int, keepdims: int, select_last_index: int) -> Values:
        axis = choice_axis(x.shape, axis)
        best = _best(x, axis, largest, select_last_index)
        return best.reshape(reduced_shape(x.shape, (axis,), keepdims))

    return Op(compute)


def hardmax_lines(shape: Shape, axis: int, to_last_axis: bool) -> Shape:
    """The input as three axes, of which the lines run along the middle one."""
    first = positive_axis(axis, len(shape))
    end = len(shape) if to_last_axis else first + 1
    return prod(shape[:first]), prod(shape[first:end]), prod(shape[end:])


def hardmax(x: Values, *, axis: int, to_last_axis: bool = False) -> Values:
    lines = hardmax_lines(x.shape, axis, to_last_axis)
    if 0 in lines:
        return x
    best = _best(x.reshape(lines), 1, largest=True)
    y = (np.arange(lines[1])[:, None] == _ideal(best)).astype(np.float64)
    if isinstance(best, Interval):
        return Interval.exactly(y, best.arithmetic).or_anything(best.unbounded).reshape(x.shape)
    return y.reshape(x.shape)


def _upgrade_hardmax(node: Node) -> Node:
    """Before opset 13, Hardmax ran over every axis from `axis` to the last."""
    return replace(node, attributes={**node.attributes, "to_last_axis": node.version < 13})


def top_shape(shape: Shape, k: Array, axis: int) -> Shape:
    axis, count = positive_axis(axis, len(shape)), only_element("K", k)
    require(0 <= count <= shape[axis], f"K is {count}, but axis {axis} has {shape[axis]} elements")
    return (*shape[:axis], count, *shape[axis + 1 :])


def top_k(x: Values, k: Array, *, axis: int, largest: int, sorted: int) -> Values:
    count, keys = top_shape(x.shape, k, axis)[axis], _ideal(x)
    if largest:
        # Negating the lowest integer would overflow.
        keys = -keys if keys.dtype.kind == "f" else ~keys
    order = np.lexsort((keys, ~np.isnan(keys)), axis)
    return _ranked(x, np.take(order, np.arange(count), axis), axis)


OPS = {
    "ArgMax": _choosing(largest=True),
    "ArgMin": _choosing(largest=False),
    "Hardmax": Op(hardmax, upgrade=_upgrade_hardmax),
    "TopK": Op(top_k, static=(1,), moved={"k": 1}),
}
