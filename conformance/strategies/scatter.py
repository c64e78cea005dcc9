"""Ops that write at places which a tensor gives."""

from math import prod

import numpy as np

from clproof.conformance.strategies.drawing import ALL_TYPES, Call, Drawer, OpStrategy
from clproof.conformance.strategies.indexing import element_indices, index_tuples
from clproof.conformance.strategies.reduction import factors
from clproof.reference.shapes import Array, Shape


def _reduction(d: Drawer) -> str:
    # The mean of integers has the most code of its own.
    means = {"b": 0, "f": 1}.get(d.dtype.kind, 5)
    return d.one_of(["none", "add", "mul", "max", "min", *["mean"] * means])


def _opset(d: Drawer, reduction: str) -> int | None:
    return 29 if reduction == "mean" else 11 if reduction == "none" and d.rarely() else None


def _updates(d: Drawer, shape: Shape, x: Array, reduction: str) -> Array:
    updates = d.tensor(shape)
    return factors(updates, updates.size // max(x.size, 1)) if reduction == "mul" else updates


def scatter_elements(d: Drawer) -> Call:
    x, reduction = d.tensor(d.shape(min_rank=1, max_rank=4)), _reduction(d)
    axis = d.axis(x.ndim)
    indices, length = element_indices(d, x.shape, axis), x.shape[axis]
    if reduction == "none":
        # Without a reduction, no two updates may go to one element.
        others = [length if i == axis % x.ndim else n for i, n in enumerate(indices.shape)]
        shuffled = np.argsort(d.indices(tuple(others), 2**30), axis).astype(indices.dtype)
        indices = np.take(shuffled, np.arange(min(indices.shape[axis], length)), axis)
        indices[d.indices(indices.shape, 1) < 0] -= length
    updates = _updates(d, indices.shape, x, reduction)
    attributes = {"axis": axis, "reduction": reduction}
    return Call([x, indices, updates], attributes, opset=_opset(d, reduction))


def scatter_nd(d: Drawer) -> Call:
    x, reduction = d.tensor(d.shape(min_rank=1, max_rank=4)), _reduction(d)
    lengths = x.shape[: 0 if d.rarely(12) else d.integer(1, x.ndim)]
    indices, opset = index_tuples(d, (), lengths)
    if reduction == "none" and (count := prod(indices.shape[:-1])):
        rows = indices.reshape(count, len(lengths))
        places = rows % lengths @ [prod(lengths[i + 1 :]) for i in range(len(lengths))]
        firsts = np.unique(places, return_index=True)[1]
        indices = indices if len(firsts) == count else rows[np.sort(firsts)]
    updates = _updates(d, indices.shape[:-1] + x.shape[len(lengths) :], x, reduction)
    return Call(
        [x, indices, updates], {"reduction": reduction}, opset=opset or _opset(d, reduction)
    )


def tensor_scatter(d: Drawer) -> Call:
    cache, mode = d.tensor(d.shape(min_rank=2, max_rank=4)), d.one_of(["linear", "circular"])
    axis, shape = d.integer(1, cache.ndim - 1), list(cache.shape)
    longest = shape[axis]
    shape[axis] = min(d.length_or_zero(longest), longest)
    choices = longest - shape[axis] + 1 if mode == "linear" else d.one_of([longest + 1, 2**40])
    starts = None if d.rarely() else d.indices(cache.shape[:1], choices)
    if starts is not None and mode == "linear":
        starts %= choices
    attributes = {"axis": axis - cache.ndim if d.flag() else axis, "mode": mode}
    return Call([cache, d.tensor(tuple(shape)), starts], attributes, opset=24)


STRATEGIES = {
    "ScatterElements": OpStrategy(scatter_elements, ALL_TYPES, examples=50),
    "ScatterND": OpStrategy(scatter_nd, ALL_TYPES, examples=50),
    "TensorScatter": OpStrategy(tensor_scatter, ALL_TYPES, examples=30),
}
