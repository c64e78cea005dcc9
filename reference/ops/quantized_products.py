"""Matrix products and convolutions of 8-bit integers. Their sums are exact, and wrap at 32 bits."""

from math import prod
from typing import Any

import numpy as np

from clproof.reference.errors import require
from clproof.reference.interval import Values
from clproof.reference.ops.conv import conv, conv_window
from clproof.reference.ops.matmul import matmul_shape
from clproof.reference.ops.quantized import as_float, converted, divided, is_single, quantized
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Array, Shape, format_shape, limited, per_channel


def shapes_of(*tensors: Any) -> list[Shape]:
    return [tensor.shape for tensor in tensors if tensor is not None]


def check_single(name: str, *shapes: Shape) -> None:
    require(all(map(is_single, shapes)), f"the scale and zero point of {name} must be scalars")


def check_per_channel(channels: int, *shapes: Shape) -> None:
    require(
        all(is_single(shape) or shape == (channels,) for shape in shapes),
        f"the scale and zero point of w must be scalars or vectors of {channels} elements",
    )


def as_matrices(a: Shape, b: Shape) -> tuple[Shape, Shape]:
    return (1, *a) if len(a) == 1 else a, (*b, 1) if len(b) == 1 else b


def per_line(name: str, matrix: Shape, *given: Shape) -> Shape:
    """The shape in which a scale and a zero point broadcast: by rows of a, by columns of b."""
    if all(map(is_single, given)):
        return (1, 1)
    line = (matrix[-2], 1) if name == "a" else (1, matrix[-1])
    shape, full = line if given[0] == (prod(line),) else given[0], matrix[:-2] + line
    fits = all(n in (1, most) for n, most in zip(shape[::-1], full[::-1], strict=False))
    require(
        len(set(given)) == 1 and 2 <= len(shape) <= len(full) and fits,
        f"the scale and zero point of {name} must have one shape: that of a scalar, "
        f"a vector of {prod(line)}, or {format_shape(full)}",
    )
    return shape


def _centred(x: Array, zero: Array | None, shape: Shape) -> Array:
    """In float64, which holds every sum exactly and has a fast product."""
    return x.astype(np.float64) - (0 if zero is None else zero.reshape(shape))


def _wrapped(sums: Array) -> Array:
    return sums.astype(np.int64).astype(np.int32)


def _requantized(sums: Array, scales: Values, y_scale: Values, y_zero: Array) -> Values:
    check_single("y", y_scale.shape, y_zero.shape)
    factor = divided(as_float(scales), y_scale.reshape(()))
    return quantized(as_float(converted(sums, factor) * factor), y_zero.reshape(()), y_zero.dtype)


def matmul_integer(
    a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None
) -> Array:
    shape = limited(matmul_shape(a.shape, b.shape))
    a_shape, b_shape = as_matrices(a.shape, b.shape)
    a = _centred(a.reshape(a_shape), a_zero, per_line("a", a_shape, *shapes_of(a_zero)))
    b = _centred(b.reshape(b_shape), b_zero, per_line("b", b_shape, *shapes_of(b_zero)))
    return _wrapped(a @ b).reshape(shape)


def qlinear_matmul(
    a: Array,
    a_scale: Values,
    a_zero: Array,
    b: Array,
    b_scale: Values,
    b_zero: Array,
    y_scale: Values,
    y_zero: Array,
) -> Values:
    shape = matmul_shape(a.shape, b.shape)
    a_shape, b_shape = as_matrices(a.shape, b.shape)
    a_scale = a_scale.reshape(per_line("a", a_shape, a_scale.shape, a_zero.shape))
    b_scale = b_scale.reshape(per_line("b", b_shape, b_scale.shape, b_zero.shape))
    sums = matmul_integer(a.reshape(a_shape), b.reshape(b_shape), a_zero, b_zero)
    return _requantized(sums, a_scale * b_scale, y_scale, y_zero).reshape(shape)


def conv_integer(
    x: Array, w: Array, x_zero: Array | None = None, w_zero: Array | None = None, **attributes: Any
) -> Array:
    """Padding stands for the zero point, so it adds nothing."""
    window = conv_window(x.shape, w.shape, None, **attributes)
    limited((len(x), len(w), *window.positions))
    check_single("x", *shapes_of(x_zero))
    check_per_channel(len(w), *shapes_of(w_zero))
    w = _centred(w, w_zero, per_channel(w.ndim + 1))
    return _wrapped(conv(_centred(x, x_zero, ()), w, **attributes))


def qlinear_conv(
    x: Array,
    x_scale: Values,
    x_zero: Array,
    w: Array,
    w_scale: Values,
    w_zero: Array,
    y_scale: Values,
    y_zero: Array,
    bias: Array | None = None,
    **attributes: Any,
) -> Values:
    conv_window(x.shape, w.shape, None if bias is None else bias.shape, **attributes)
    check_single("x", x_scale.shape)
    check_per_channel(len(w), w_scale.shape)
    sums = conv_integer(x, w, x_zero, w_zero, **attributes)
    if bias is not None:
        sums = sums + bias.reshape(per_channel(x.ndim))
    scales = x_scale.reshape(()) * w_scale.reshape(per_channel(x.ndim))
    return _requantized(sums, scales, y_scale, y_zero)


OPS = {
    "ConvInteger": Op(conv_integer),
    "MatMulInteger": Op(matmul_integer),
    "QLinearConv": Op(qlinear_conv, wide=(1, 4, 6)),
    "QLinearMatMul": Op(qlinear_matmul, wide=(1, 4, 6)),
}
