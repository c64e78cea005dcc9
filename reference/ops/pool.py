"""Pools."""

from math import prod
from typing import Any

import numpy as np

from clproof.reference.errors import require
from clproof.reference.interval import Interval, Values, has_flushable, select
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Array, Shape
from clproof.reference.sums import mean
from clproof.reference.window import Window


def global_pool_shape(x: Shape) -> Shape:
    require(len(x) >= 2, "the input needs a batch and channels")
    return x[:2] + (1,) * (len(x) - 2)


def global_average_pool(x: Values) -> Values:
    global_pool_shape(x.shape)
    return mean(x, tuple(range(2, x.ndim)))


def max_pool(x: Values, *, kernel_shape: list[int], storage_order: int, **rest: Any) -> Values:
    window = Window.over(x.shape[2:], tuple(kernel_shape), **rest)
    if not isinstance(x, Interval):
        return _largest(x, window, storage_order)
    y = select(lambda array: _largest(array, window, storage_order)[0], x)
    indices = _largest(x.ideal, window, storage_order)[1]
    if has_flushable(x):
        # Which of several denormals and zeros is largest depends on what was flushed.
        return y, Interval.exactly(indices, x.arithmetic).or_anything(y.low < y.high)
    return y, indices


def _largest(x: Array, window: Window, storage_order: int) -> tuple[Array, Array]:
    """Each window's maximum, and its index in `x`. The first NaN wins, else the first of equals.

    A window that covers only padding gives the type's lowest value, and index -1.
    """
    area, planes = prod(window.image), x.shape[:2]
    places = np.arange(area).reshape(window.image, order="F" if storage_order else "C")
    places = places + area * np.arange(prod(planes)).reshape(planes + (1,) * places.ndim)
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    y = np.full(planes + window.positions, lowest, x.dtype)
    indices = np.full(y.shape, -1, np.int64)
    for _, positions, covered in window.overlaps():
        new, best, index = x[covered], y[positions], indices[positions]
        wins = (index < 0) | (new > best) | (np.isnan(new) & ~np.isnan(best))
        np.copyto(best, new, where=wins)
        np.copyto(index, places[covered], where=wins)
    return y, indices


OPS = {"GlobalAveragePool": Op(global_average_pool), "MaxPool": Op(max_pool)}
