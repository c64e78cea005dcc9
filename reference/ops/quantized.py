"""Between floats and whole numbers with a scale and a zero point."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto

from clproof.reference.arithmetic import round_nearest
from clproof.reference.element_types import dtype_of
from clproof.reference.errors import UnsupportedError, require
from clproof.reference.interval import Interval, Values, as_interval, rearrange, select, where
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Array, DType, Shape, format_shape, positive_axis

_FLOAT, _UINT8 = np.dtype(np.float32), np.dtype(np.uint8)
# Between this and its inverse, no step of a corrected division leaves the normal range.
_MODERATE = 2.0**45


def as_float(x: Values) -> Values:
    """Which way a value is rounded later can hang on its last bit, so arrays are rounded too."""
    return x.stored(_FLOAT) if isinstance(x, Interval) else round_nearest(x)


def divided(a: Values, b: Values) -> Values:
    """A division q, corrected by its remainder: q + fma(-q, b, a) / b.

    Before its last rounding that is within 2^-40 of the truth, so a tie stays a tie on any device.
    """
    plain = a / b
    if not isinstance(plain, Interval):
        return as_float(plain)
    corrected = np.ones(plain.shape, bool)
    for x in (as_interval(a, plain.arithmetic), as_interval(b, plain.arithmetic)):
        size = np.abs(x.ideal)
        corrected &= (x.low == x.high) & (size > 1 / _MODERATE) & (size < _MODERATE)
    centre = as_interval(a, plain.arithmetic).low / as_interval(b, plain.arithmetic).low
    error = np.abs(centre) * 2.0**-40
    near = as_float(replace(plain, low=centre - error, high=centre + error).rounded())
    return rearrange(lambda a, b: np.asarray(np.where(corrected, a, b)), near, plain)


def quantized(steps: Values, zero: Values, dtype: DType) -> Values:
    """Round to even, add the zero point and saturate. NaN gives the lowest value."""
    info = np.iinfo(dtype)

    def whole(steps: Array, zero: Array) -> Array:
        return np.fmin(np.fmax(np.rint(steps) + zero, info.min), info.max)

    if not isinstance(steps, Interval):
        return whole(steps, zero)
    zero = as_interval(zero, steps.arithmetic)
    low = np.where(steps.nan, info.min, whole(steps.low, zero.low))
    high, never = whole(steps.high, zero.high), np.zeros(steps.shape, bool)
    y = Interval(whole(steps.ideal, zero.ideal), low, high, never, steps.arithmetic)
    return y.or_anything((low == info.min) & (high == info.max))


def is_single(shape: Shape) -> bool:
    return shape in ((), (1,))


def scaled_axis(x: Shape, scale: Shape, zero: Shape, axis: int, block_size: int) -> int | None:
    """The axis along which the scale changes, if it does."""
    require(block_size >= 0, f"block_size is {block_size}")
    if is_single(scale) and is_single(zero):
        return None
    require(
        scale == zero, f"the scale is {format_shape(scale)}, the zero point {format_shape(zero)}"
    )
    axis = positive_axis(axis, len(x))
    wanted = (*x[:axis], -(-x[axis] // block_size), *x[axis + 1 :]) if block_size else (x[axis],)
    require(
        scale == wanted,
        f"the scale is {format_shape(scale)}; expected a scalar or {format_shape(wanted)}",
    )
    return axis


def _spread(x: Shape, scale: Values, zero: Array | None, axis: int, block_size: int) -> Values:
    """The scale and the zero point, in shapes that broadcast to `x`."""
    zero = np.zeros(scale.shape, int) if zero is None else zero.astype(int)
    along = scaled_axis(x, scale.shape, zero.shape, axis, block_size)

    def spread(array: Array) -> Array:
        if along is None:
            return array.reshape(())
        if block_size:
            return array.take(np.arange(x[along]) // block_size, along)
        return array.reshape((array.size,) + (1,) * (len(x) - along - 1))

    return rearrange(spread, scale), spread(zero)


def quantized_type(zero: DType | None, output_dtype: int) -> DType:
    if not output_dtype:
        return _UINT8 if zero is None else zero
    dtype = dtype_of(output_dtype)
    require(dtype.kind in "iu" and dtype.itemsize <= 2, f"output_dtype cannot be {dtype}")
    require(zero is None or zero == dtype, f"output_dtype is {dtype}, but the zero point is {zero}")
    return dtype


def quantize_linear(
    x: Values,
    scale: Values,
    zero: Array | None = None,
    *,
    axis: int,
    block_size: int,
    output_dtype: int,
    **_: int,
) -> Values:
    dtype = quantized_type(None if zero is None else zero.dtype, output_dtype)
    scale, zero = _spread(x.shape, scale, zero, axis, block_size)
    return quantized(divided(converted(x, scale), scale), zero, dtype)


def converted(x: Values, like: Values) -> Values:
    """Whole numbers as floats: intervals if `like` is one."""
    return as_float(as_interval(x, like.arithmetic) if isinstance(like, Interval) else x)


def dequantize_linear(
    x: Array, scale: Values, zero: Array | None = None, *, axis: int, block_size: int, **_: int
) -> Values:
    scale, offset = _spread(x.shape, scale, zero, axis, block_size)
    return converted(np.asarray(x - offset).astype(np.int32), scale) * scale


def dynamic_quantize_linear(x: Values) -> Values:
    low = select(lambda array: array.min(initial=0.0), x)
    width = as_float(select(lambda array: array.max(initial=0.0), x) - low)
    scale = where(width <= 0, 1.0, divided(width, 255.0))
    zero = quantized(divided(-low, scale), 0, _UINT8)
    return quantized(divided(x, scale), zero, _UINT8), scale, zero


def _quantize_types(inputs: Sequence[DType | None], attributes: Mapping[str, Any]) -> tuple[DType]:
    if inputs[1] == np.int32 or attributes["precision"] not in (0, TensorProto.FLOAT):
        raise UnsupportedError("clproof divides by the scale in float only")
    return (quantized_type((*inputs, None)[2], attributes["output_dtype"]),)


def _dequantize_types(
    inputs: Sequence[DType | None], attributes: Mapping[str, Any]
) -> tuple[DType | None]:
    if not attributes["output_dtype"]:
        return (inputs[1],)
    dtype = dtype_of(attributes["output_dtype"])
    require(dtype in (np.float16, np.float32), f"output_dtype cannot be {dtype}")
    return (dtype,)


# Scales are often below half's normal range.
OPS = {
    "DequantizeLinear": Op(dequantize_linear, wide=(1,), dtypes=_dequantize_types),
    "DynamicQuantizeLinear": Op(dynamic_quantize_linear, wide_outputs=(1,)),
    "QuantizeLinear": Op(quantize_linear, wide=(1,), dtypes=_quantize_types),
}
