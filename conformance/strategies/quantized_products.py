"""Matrix products and convolutions of 8-bit integers."""

from math import prod, sqrt
from typing import Any

import numpy as np

from clproof.conformance.strategies.conv import draw_channels
from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy
from clproof.conformance.strategies.matmul import draw_operand_shapes
from clproof.conformance.strategies.quantized import draw_scales
from clproof.conformance.strategies.window import draw_image, draw_window
from clproof.reference.shapes import Array, DType, Shape


def _bytes(d: Drawer, shape: Shape, zero_shape: Shape) -> tuple[Array, Array]:
    """A tensor and its zero point, which often lies mid-range, so that sums have either sign."""
    dtype = np.dtype(d.one_of(["uint8", "int8"]))
    values, zero = d.tensor(shape, dtype), d.tensor(zero_shape, dtype)
    if values.size and d.flag():
        zero = np.asarray(zero % 3 + (values.mean() - 1)).clip(values.min(), values.max())
    return values, np.asarray(zero, dtype)


def _single(d: Drawer) -> Shape:
    return d.one_of([(), (1,)])


def _line(d: Drawer, matrix: Shape, axis: int) -> Shape:
    """One zero point for a matrix, or one for each line along `axis`."""
    if len(matrix) == 1 or not d.rarely(2 if axis == -1 else 4):
        return _single(d)
    if len(matrix) == 2 and d.flag():
        return (matrix[axis],)
    return (*matrix[:-1], 1) if axis == -2 else (*matrix[:-2], 1, matrix[-1])


def _typical_sum(terms: int, *operands: tuple[Array, Array]) -> float:
    centred = [x.astype(float) - zero.mean() if x.size else np.ones(1) for x, zero in operands]
    drift = terms * abs(prod(x.mean() for x in centred))
    return float(max(drift + sqrt(terms * prod(np.square(x).mean() for x in centred)), 1))


def _with_scales(
    d: Drawer, a: tuple[Array, Array], b: tuple[Array, Array], typical_sum: float, dtype: DType
) -> list[Array]:
    """The inputs of a QLinear op, with an output scale that spreads the sums over a byte."""
    size = d.one_of([1 / 64, 1e-5 if dtype == np.float32 else 1 / 256])
    a_scale, b_scale = (draw_scales(d, zero.shape, size, dtype) for _, zero in (a, b))
    y_scale = draw_scales(d, _single(d), size * size * typical_sum / d.one_of([32, 2, 256]), dtype)
    y_type = np.dtype(d.one_of([a[0].dtype.name, a[0].dtype.name, "uint8", "int8"]))
    y_zero = np.asarray(np.iinfo(y_type).min + d.one_of([128, 127, 0, 255, 33]), y_type)
    return [a[0], a_scale, a[1], b[0], b_scale, b[1], y_scale, y_zero.reshape(y_scale.shape)]


def _without_scales(
    d: Drawer, a: tuple[Array, Array], b: tuple[Array, Array]
) -> list[Array | None]:
    return [a[0], b[0], *(None if d.rarely() else zero for _, zero in (a, b))]


def _matrices(d: Drawer) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    a, b = draw_operand_shapes(d)
    return _bytes(d, a, _line(d, a, -2)), _bytes(d, b, _line(d, b, -1))


def matmul_integer(d: Drawer) -> Call:
    return Call(_without_scales(d, *_matrices(d)))


def qlinear_matmul(d: Drawer) -> Call:
    a, b = _matrices(d)
    inputs = _with_scales(d, a, b, _typical_sum(a[0].shape[-1], a, b), d.dtype)
    return Call(inputs, opset=11 if d.dtype == np.float32 and d.flag() else None)


def _convolved(d: Drawer) -> tuple[tuple[Array, Array], tuple[Array, Array], dict[str, Any]]:
    window, (groups, inputs, outputs) = draw_window(d), draw_channels(d)
    batch, channels = 1 if d.large else d.length_or_zero(3), groups * outputs
    x = _bytes(d, (batch, groups * inputs, *draw_image(d, window, large=128)), _single(d))
    w = _bytes(d, (channels, inputs, *window.kernel), (channels,) if d.flag() else _single(d))
    kernel_shape = list(window.kernel) if d.flag() else None
    return x, w, {**window.attributes(), "group": groups, "kernel_shape": kernel_shape}


def conv_integer(d: Drawer) -> Call:
    x, w, attributes = _convolved(d)
    return Call(_without_scales(d, x, w), attributes)


def qlinear_conv(d: Drawer) -> Call:
    x, w, attributes = _convolved(d)
    typical = _typical_sum(prod(w[0].shape[1:]), x, w)
    inputs = _with_scales(d, x, w, typical, np.dtype(np.float32))
    if d.rarely():
        # A scale for each channel, with one zero point for all.
        inputs[5] = np.asarray(inputs[5].flat[0])
    if d.flag():
        inputs.append(d.tensor((len(w[0]),), np.dtype(np.int32)))
        if not d.rarely(8):
            inputs[-1] = np.fmod(inputs[-1], np.int32(typical + 4))
    return Call(inputs, attributes)


STRATEGIES = {
    "ConvInteger": OpStrategy(conv_integer, examples=50),
    "MatMulInteger": OpStrategy(matmul_integer, examples=50),
    "QLinearConv": OpStrategy(qlinear_conv),
    "QLinearMatMul": OpStrategy(qlinear_matmul, examples=50),
}
