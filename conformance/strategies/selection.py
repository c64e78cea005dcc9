"""Ops that keep some elements: none, a few, most or all."""

import numpy as np

from clproof.conformance.strategies.drawing import ALL_TYPES, Call, Drawer, OpStrategy
from clproof.reference.shapes import Array, Shape


def _flags(d: Drawer, shape: Shape) -> Array:
    return np.asarray(d.uniform(shape) < d.one_of([0.5, 0.1, 0.9, 0, 1]))


def non_zero(d: Drawer) -> Call:
    x = d.tensor(d.shape())
    return Call([np.where(_flags(d, x.shape), x, np.zeros((), x.dtype))])


def compress(d: Drawer) -> Call:
    x = d.tensor(d.shape(1))
    axis = d.axis(x.ndim) if d.flag() else None
    length = x.size if axis is None else x.shape[axis]
    flags = _flags(d, (d.integer(0, length) if d.rarely() else length,))
    return Call([x, np.pad(flags, (0, d.integer(1, 3) * d.rarely()))], {"axis": axis})


def unique(d: Drawer) -> Call:
    """Slices are drawn again and again from a few, and may differ in only some elements."""
    x = d.tensor(d.shape(1, 4))
    axis = None if d.rarely(3) else d.axis(x.ndim)
    if x.size and d.flag():
        x[d.uniform(x.shape) < 0.7] = x.flat[0]
    if x.dtype.kind == "f" and d.rarely(3):
        x[d.uniform(x.shape) < 0.2] = np.nan
    if x.size and not d.rarely():
        length = x.size if axis is None else x.shape[axis]
        x = np.take(x, np.abs(d.indices((length,), d.length(length))) % length, axis).reshape(
            x.shape
        )
    return Call([x], {"axis": axis, "sorted": d.integer(0, 1)}, outputs=d.one_of([4, 1, 2, 3]))


STRATEGIES = {
    "Compress": OpStrategy(compress, ALL_TYPES, examples=20),
    "NonZero": OpStrategy(non_zero, ALL_TYPES, examples=20),
    "Unique": OpStrategy(unique, ALL_TYPES, examples=15),
}
