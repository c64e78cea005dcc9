"""Ops that write at places which a tensor gives."""

from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from clproof.reference.errors import require, require_choice
from clproof.reference.interval import Interval, Values, rearrange, select
from clproof.reference.ops.indexing import gather_elements, gather_nd
from clproof.reference.ops.record import Op
from clproof.reference.products import product
from clproof.reference.shapes import Array, DType, Shape, format_shape, positive_axis
from clproof.reference.sums import weighted_sum

REDUCTIONS = ("add", "mul", "max", "min", "none", "mean")


def check_updates(updates: Shape, expected: Shape, reduction: str, dtype: DType) -> None:
    require_choice("reduction", reduction, REDUCTIONS)
    require(reduction != "mean" or dtype.kind != "b", "booleans have no mean")
    require(
        updates == expected,
        f"updates have shape {format_shape(updates)}; the indices need {format_shape(expected)}",
    )


def _numbered(shape: Shape) -> Array:
    return np.arange(prod(shape)).reshape(shape)


def _scattered(x: Values, targets: Array, updates: Values, reduction: str, dtype: DType) -> Values:
    """`targets` holds the number of the element that each update goes to."""
    check_updates(updates.shape, targets.shape, reduction, dtype)
    size, targets = prod(x.shape), targets.ravel()
    both = rearrange(lambda a, b: np.concatenate([np.ravel(a), np.ravel(b)]), x, updates)
    counts = np.bincount(targets, minlength=size) + 1
    steps = int(counts.max(initial=1)) - 1

    def folded(operation: np.ufunc, array: Array) -> Array:
        result = array[:size].copy()
        operation.at(result, targets, array[size:])
        return result

    if reduction == "none":
        sources = folded(np.maximum, np.arange(size + targets.size))
        return rearrange(lambda array: array[sources], both).reshape(x.shape)
    if reduction in ("max", "min"):
        y = select(partial(folded, np.maximum if reduction == "max" else np.minimum), both)
    elif reduction == "mul":
        y = product(partial(folded, np.multiply), both, roundings=steps)
    elif reduction == "add" or dtype.kind == "f":
        y = weighted_sum(partial(folded, np.add), both, roundings=steps)
        y = y / counts if reduction == "mean" else y
    else:
        # Dividing each term first keeps the sum from overflowing.
        wide = np.dtype(f"{dtype.kind}8")
        shares, rests = np.divmod(
            both.astype(wide), np.append(counts, counts[targets]).astype(wide)
        )
        y = (folded(np.add, shares) + folded(np.add, rests) // counts.astype(wide)).astype(dtype)
    if isinstance(y, Interval):
        # An element without updates is only copied, though through the same loads and stores.
        y = rearrange(lambda new, old: np.where(counts > 1, new, np.ravel(old)), y, x.flushed())
    return y.reshape(x.shape)


def scatter_elements(
    x: Values, indices: Array, updates: Values, *, axis: int, reduction: str, dtype: DType
) -> Values:
    targets = gather_elements(_numbered(x.shape), indices, axis=axis)
    return _scattered(x, targets, updates, reduction, dtype)


def scatter_nd(
    x: Values, indices: Array, updates: Values, *, reduction: str, dtype: DType
) -> Values:
    targets = gather_nd(_numbered(x.shape), indices, batch_dims=0)
    return _scattered(x, targets, updates, reduction, dtype)


def sequence_axis(cache: Shape, update: Shape, starts: Shape | None, axis: int, mode: str) -> int:
    """TensorScatter's axis, once its shapes are checked."""
    require_choice("mode", mode, ("linear", "circular"))
    axis = positive_axis(axis, len(cache))
    require(axis > 0, "axis cannot be 0, the batch")
    require(
        len(update) == len(cache)
        and update[axis] <= cache[axis]
        and (update[:axis], update[axis + 1 :]) == (cache[:axis], cache[axis + 1 :]),
        f"an update of shape {format_shape(update)} does not fit a cache of {format_shape(cache)}",
    )
    require(starts in (None, cache[:1]), f"write_indices must be {cache[0]} indices")
    return axis


def bad_write_index(room: int) -> str:
    return f"a write index is out of the range from 0 to {room}"


def tensor_scatter(
    cache: Values, update: Values, starts: Array | None = None, *, axis: int, mode: str
) -> Values:
    axis = sequence_axis(
        cache.shape, update.shape, None if starts is None else starts.shape, axis, mode
    )
    longest, length = cache.shape[axis], update.shape[axis]
    firsts = [0] * cache.shape[0] if starts is None else starts.tolist()
    fits = all(0 <= first <= longest - length for first in firsts)
    require(fits or mode == "circular", bad_write_index(longest - length))

    def move(old: Array, new: Array) -> Array:
        result = old.copy()
        if new.size:
            places = (np.array(firsts)[:, None] % longest + np.arange(length)) % longest
            batches = np.arange(len(firsts))[:, None]
            np.moveaxis(result, axis, 1)[batches, places] = np.moveaxis(new, axis, 1)
        return result

    return rearrange(move, cache, update)


OPS = {
    "Scatter": Op(scatter_elements, upgrade=lambda node: replace(node, op="ScatterElements")),
    "ScatterElements": Op(scatter_elements, typed=True),
    "ScatterND": Op(scatter_nd, typed=True),
    "TensorScatter": Op(tensor_scatter),
}
