"""Det, by Gaussian elimination. Each pivot is the first largest element left in its column."""

from math import prod

import numpy as np

from clproof.reference.errors import require
from clproof.reference.interval import Interval, Values, ideal, rearrange, where
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Array, Shape, format_shape


def side_of(shape: Shape) -> int:
    require(len(shape) >= 2 and shape[-1] == shape[-2], f"{format_shape(shape)} is not square")
    return shape[-1]


def _contested(sizes: Values, best: Array) -> Array:
    """Where a device may find another pivot."""
    if not isinstance(sizes, Interval):
        return np.zeros(len(best), bool)
    low = np.take_along_axis(sizes.low, best[:, None], 1)
    rows = np.arange(sizes.shape[1]) - best[:, None]
    return np.asarray(((sizes.high > low) & (rows > 0) | (sizes.high >= low) & (rows < 0)).any(1))


def det(x: Values) -> Values:
    side, count = side_of(x.shape), prod(x.shape[:-2])
    left, each = x.reshape((count, side, side)), np.arange(count)[:, None]
    y: Values = np.ones(count)
    undecided = np.zeros(count, bool)
    for rows in range(side, 0, -1):
        undecided |= ~np.isfinite(ideal(left)).all((1, 2))
        sizes = np.abs(rearrange(lambda array: array[..., 0], left))
        best, order = ideal(sizes).argmax(1), np.tile(np.arange(rows), (count, 1))
        undecided |= _contested(sizes, best)
        order[each[:, 0], best], order[:, 0] = 0, best
        pivot, row, column, rest = (
            rearrange(lambda array, at=at, order=order: array[each, order][:, *at], left)
            for at in (np.s_[:1, :1], np.s_[:1, 1:], np.s_[1:, :1], np.s_[1:, 1:])
        )
        y = y * np.where(best, -1, 1) * pivot.reshape((count,))
        left = rest - where(pivot == 0, 0.0, column / pivot) * row
    return (y.or_anything(undecided) if isinstance(y, Interval) else y).reshape(x.shape[:-2])


OPS = {"Det": Op(det)}
