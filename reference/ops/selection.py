"""Ops that keep some elements, so that the length of their results depends on the data."""

from math import prod

import numpy as np

from clproof.reference.errors import require
from clproof.reference.interval import Interval, Values, ideal, open_result, rearrange
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Array, Shape, limited, positive_axis


def _may_be_flushed(x: Values) -> bool:
    return isinstance(x, Interval) and bool(((seen := x.flushed()).low < seen.high).any())


def non_zero(x: Values) -> Values:
    if _may_be_flushed(x):
        return open_result(x.arithmetic)
    limited((x.ndim, int(np.count_nonzero(ideal(x)))))
    return np.argwhere(ideal(x)).T


def along(shape: Shape, axis: int | None) -> tuple[Shape, int]:
    """The shape and the axis along which slices are chosen. Without an axis, it is flattened."""
    return ((prod(shape),), 0) if axis is None else (shape, positive_axis(axis, len(shape)))


def check_condition(shape: Shape) -> None:
    require(len(shape) == 1, "the condition must be a vector")


def past_the_end(length: int) -> str:
    return f"the condition selects past the last of {length} slices"


def compress(x: Values, condition: Array, *, axis: int | None = None) -> Values:
    check_condition(condition.shape)
    shape, at = along(x.shape, axis)
    require(not condition[shape[at] :].any(), past_the_end(shape[at]))
    chosen = np.flatnonzero(condition)
    return rearrange(lambda array: np.take(array.reshape(shape), chosen, at), x)


def unique(x: Values, *, sorted: int, axis: int | None = None) -> Values:
    """All NaNs are one value, which comes last. Of equal slices the first is kept."""
    shape, at = along(x.shape, axis)
    if _may_be_flushed(x):
        return (open_result(x.arithmetic),) * 4
    length, width = shape[at], prod(shape[:at] + shape[at + 1 :])
    slices = np.moveaxis(ideal(x).reshape(shape), at, 0).reshape(length, width)
    order = np.lexsort(slices.T[::-1]) if width else np.arange(length)
    a, b = slices[order[:-1]], slices[order[1:]]
    begins = np.append(True, ((a != b) & ((a == a) | (b == b))).any(1))[:length]
    firsts, inverse = order[begins], np.empty(length, np.int64)
    inverse[order] = np.cumsum(begins) - 1
    if not sorted:
        firsts, inverse = np.sort(firsts), np.argsort(np.argsort(firsts))[inverse]
    y = rearrange(lambda array: np.take(array.reshape(shape), firsts, at), x)
    return y, firsts, inverse, np.bincount(inverse)


OPS = {
    "Compress": Op(compress, shaped_by_data=True),
    "NonZero": Op(non_zero, shaped_by_data=True),
    "Unique": Op(unique, shaped_by_data=True),
}
