"""Ops that only move elements."""

from collections.abc import Sequence
from math import prod

import numpy as np

from clproof.reference.errors import require
from clproof.reference.interval import Values, rearrange
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Array, Shape, format_shape, positive_axes, positive_axis


def concat_shape(shapes: Sequence[Shape], axis: int) -> Shape:
    first = shapes[0]
    axis = positive_axis(axis, len(first))
    require(
        len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) == 1,
        f"shapes {', '.join(map(format_shape, shapes))} may differ only in axis {axis}",
    )
    return (*first[:axis], sum(shape[axis] for shape in shapes), *first[axis + 1 :])


def reshape_shape(old: Shape, wanted: Array, allowzero: int) -> Shape:
    require(wanted.ndim == 1, "the new shape must be a vector")
    complaint = f"{format_shape(old)} cannot be reshaped to {wanted.tolist()}"
    dims: list[int] = wanted.tolist()
    if not allowzero:
        require(0 not in dims[len(old) :], complaint)
        dims = [old[axis] if length == 0 else length for axis, length in enumerate(dims)]
    if dims.count(-1) == 1 and 0 not in dims:
        dims[dims.index(-1)] = prod(old) // -prod(dims)
    require(min(dims, default=0) >= 0 and prod(dims) == prod(old), complaint)
    return tuple(dims)


def unsqueeze_shape(old: Shape, axes: Array) -> Shape:
    dims = list(old)
    for axis in sorted(positive_axes(axes.ravel().tolist(), len(old) + axes.size)):
        dims.insert(axis, 1)
    return tuple(dims)


def concat(*parts: Values, axis: int) -> Values:
    concat_shape([part.shape for part in parts], axis)
    return rearrange(lambda *arrays: np.concatenate(arrays, axis), *parts)


def reshape(x: Values, shape: Array, *, allowzero: int) -> Values:
    return x.reshape(reshape_shape(x.shape, shape, allowzero))


def unsqueeze(x: Values, axes: Array) -> Values:
    return x.reshape(unsqueeze_shape(x.shape, axes))


OPS = {
    "Concat": Op(concat),
    "Reshape": Op(reshape, static=(1,)),
    "Unsqueeze": Op(unsqueeze, static=(1,), moved={"axes": 1}),
}
