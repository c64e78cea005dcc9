"""Ops that only move elements."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from clproof.reference.errors import ModelError, UnsupportedError, require
from clproof.reference.interval import Values, rearrange
from clproof.reference.ops.record import Op
from clproof.reference.shapes import (
    Array,
    Shape,
    format_shape,
    limited,
    only_element,
    positive_axes,
    positive_axis,
)


def concat_shape(shapes: Sequence[Shape], axis: int) -> Shape:
    first = shapes[0]
    axis = positive_axis(axis, len(first))
    if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
        listed = ", ".join(map(format_shape, shapes))
        raise ModelError(f"shapes {listed} may differ only in axis {axis}")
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


def squeeze_shape(old: Shape, axes: Array | None) -> Shape:
    if axes is None:
        return tuple(length for length in old if length != 1)
    gone = positive_axes(axes.ravel().tolist(), len(old))
    for axis in gone:
        require(old[axis] == 1, f"axis {axis} has length {old[axis]}, not 1")
    return tuple(length for axis, length in enumerate(old) if axis not in gone)


def flatten_shape(old: Shape, axis: int) -> Shape:
    require(abs(axis) <= len(old), f"axis {axis} is out of range for {len(old)} dimensions")
    return prod(old[:axis]), prod(old[axis:])


def refuse_dropping(ratio: Array | float | None, training_mode: Array | None) -> None:
    """Before opset 12, Dropout's ratio is an attribute, and there is no training mode."""
    training = training_mode is not None and only_element("training_mode", training_mode)
    if training and (ratio is None or only_element("ratio", np.asarray(ratio))):
        raise UnsupportedError("clproof does not implement training_mode with a ratio above 0")


def concat(*parts: Values, axis: int) -> Values:
    limited(concat_shape([part.shape for part in parts], axis))
    return rearrange(lambda *arrays: np.concatenate(arrays, axis), *parts)


def reshape(x: Values, shape: Array, *, allowzero: int) -> Values:
    return x.reshape(reshape_shape(x.shape, shape, allowzero))


def squeeze(x: Values, axes: Array | None = None) -> Values:
    return x.reshape(squeeze_shape(x.shape, axes))


def unsqueeze(x: Values, axes: Array) -> Values:
    return x.reshape(unsqueeze_shape(x.shape, axes))


def dropout(
    x: Values,
    ratio: Array | float | None = None,
    training_mode: Array | None = None,
    *,
    seed: int | None = None,
) -> Values:
    refuse_dropping(ratio, training_mode)
    return x, np.ones(x.shape, bool)


OPS = {
    "Concat": Op(concat),
    "Dropout": Op(dropout, static=(1, 2)),
    "Flatten": Op(lambda x, axis: x.reshape(flatten_shape(x.shape, axis))),
    "Identity": Op(lambda x: x),
    # No value is optional here, so its input is a tensor.
    "OptionalGetElement": Op(lambda x: x, upgrade=lambda node: replace(node, op="Identity")),
    "Reshape": Op(reshape, static=(1,)),
    "Squeeze": Op(squeeze, static=(1,), moved={"axes": 1}),
    "Unsqueeze": Op(unsqueeze, static=(1,), moved={"axes": 1}),
}
