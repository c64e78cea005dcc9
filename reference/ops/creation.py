"""Ops that make a tensor from a shape or a few numbers."""

from collections.abc import Mapping, Sequence
from math import ceil, isfinite
from typing import Any

import numpy as np
from onnx import TensorProto

from clproof.reference.arithmetic import Arithmetic
from clproof.reference.element_types import DTYPES, dtype_of
from clproof.reference.errors import UnsupportedError, require
from clproof.reference.interval import Interval, Values, rearrange
from clproof.reference.ops.record import Op
from clproof.reference.shapes import (
    Array,
    DType,
    Shape,
    integers,
    limited,
    only_element,
    positive_axis,
)


def filling(wanted: Array, value: Array | None) -> tuple[Shape, Array]:
    """ConstantOfShape's shape and its element."""
    dims = integers("the shape", wanted)
    require(value is None or value.size == 1, "value must have one element")
    if value is not None and value.dtype not in DTYPES.values():
        raise UnsupportedError(f"clproof does not implement tensors of {value.dtype}")
    return limited(tuple(dims)), np.zeros((), np.float32) if value is None else value.reshape(())


def constant_of_shape(wanted: Array, *, value: Array | None = None) -> Array:
    shape, element = filling(wanted, value)
    return np.broadcast_to(element, shape)


def range_length(start: Array, limit: Array, delta: Array, stash_type: int) -> int:
    if start.dtype == np.float16 and stash_type != TensorProto.FLOAT:
        raise UnsupportedError(f"clproof implements stash_type 1 (float), not {stash_type}")
    span = only_element("limit", limit) - only_element("start", start)
    step = only_element("delta", delta)
    require(step != 0, "delta is 0")
    require(isfinite(step) and isfinite(span / step), "start, limit and delta must be finite")
    length = ceil(span / step) if start.dtype.kind == "f" else -(-span // step)
    return limited((max(length, 0),))[0]


def range_(
    start: Array, limit: Array, delta: Array, *, arithmetic: Arithmetic | None, stash_type: int = 1
) -> Values:
    length = range_length(start, limit, delta, stash_type)
    first, step = start.reshape(()), delta.reshape(())
    if start.dtype.kind != "f":
        return first + np.arange(length).astype(start.dtype) * step
    counts = np.arange(length, dtype=np.float64)
    return first + (Interval.exactly(counts, arithmetic).rounded() if arithmetic else counts) * step


def like_dtype(
    inputs: Sequence[DType | None], attributes: Mapping[str, Any]
) -> tuple[DType | None]:
    """The type that the attribute `dtype` names, else the input's."""
    return (dtype_of(attributes["dtype"]) if "dtype" in attributes else inputs[0],)


def eye_columns(shape: Shape, k: int) -> Array:
    """The column of each row's 1, which may lie outside the matrix."""
    require(len(shape) == 2, "the input must be a matrix")
    return np.arange(shape[0]) + min(max(k, -shape[0]), shape[1])


def eye_like(x: Values, *, k: int, dtype: int | None = None) -> Array:
    columns = eye_columns(x.shape, k)
    return (columns[:, None] == np.arange(x.shape[1])).astype(np.uint8)


def one_hot_shape(indices: Shape, depth: Array, values: Shape, axis: int) -> Shape:
    classes = only_element("depth", depth)
    require(isfinite(classes) and classes >= 1, f"depth is {classes}; it must be at least 1")
    require(values == (2,), "values must be a vector of two elements")
    axis = positive_axis(axis, len(indices) + 1)
    return limited((*indices[:axis], int(classes), *indices[axis:]))


def one_hot(indices: Values, depth: Array, values: Values, *, axis: int) -> Values:
    shape = one_hot_shape(indices.shape, depth, values.shape, axis)
    # Flushing a denormal does not change its whole part.
    whole = np.trunc(np.asarray(getattr(indices, "ideal", indices), np.float64))
    classes = np.where(whole < 0, whole + shape[axis], whole)
    hot = np.moveaxis(classes[..., None] == np.arange(shape[axis]), -1, axis)
    return rearrange(lambda pair: np.where(hot, pair[1], pair[0]), values)


OPS = {
    "ConstantOfShape": Op(
        constant_of_shape,
        static=(0,),
        dtypes=lambda _, attributes: (attributes.get("value", np.float32(0)).dtype,),
    ),
    "EyeLike": Op(eye_like, dtypes=like_dtype),
    # Halves hold whole numbers only up to 2,048.
    "OneHot": Op(one_hot, static=(1,), wide=(0,)),
    "Range": Op(range_, static=(0, 1, 2), rounds=True),
}
