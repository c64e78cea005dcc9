"""Quantisation. Paddle's scale is the largest magnitude, and it keeps whole numbers as floats."""

import numpy as np

from clproof.reference.errors import require
from clproof.reference.readers.paddle.converter import Node, converts, unsupported_if
from clproof.reference.readers.paddle.ops.elementwise import rounded_away
from clproof.reference.readers.paddle.tensor import Tensor

_TO_EVEN = 0


def _levels(bits: int) -> int:
    require(2 <= bits <= 32, f"it has {bits} bits")
    return int(2 ** (bits - 1) - 1)


def _lined_up(scale: Tensor, x: Tensor, axis: int) -> Tensor:
    return scale.scalar() if axis < 0 else scale.reshape(-1, [1] * (x.rank - x.axis(axis) - 1))


def _quantized(x: Tensor, largest: Tensor, levels: int, round_type: int) -> Tensor:
    # A channel of zeros has a scale of zero.
    steps = x * (x.like(levels) / (largest > 0).where(largest, 1e-6))
    if round_type == _TO_EVEN:
        return steps.op("Round").clip(-levels - 1, levels)
    return rounded_away(steps).clip(-levels, levels)


@converts("quantize_linear dequantize_linear", "X Scale", "Y")
def linear(
    node: Node,
    x: Tensor,
    scale: Tensor,
    *,
    qmax: int | None,
    quant_axis: int = 0,
    bit_length: int = 8,
    round_type: int = _TO_EVEN,
    only_observer: bool = False,
) -> Tensor:
    """Paddle's own kernels read no zero point."""
    if only_observer:
        return x
    # Paddle fills in a qmax of 127 where an older file has only its number of bits.
    levels = _levels(bit_length) if qmax in (None, 127) else qmax or 0
    unsupported_if(levels in (448, 57344), "floats of 8 bits")
    largest = _lined_up(scale, x, quant_axis)
    if node.type == "quantize_linear":
        return _quantized(x, x.like(largest), levels, round_type)
    return x.cast(scale.dtype) * (largest / levels)


@converts(
    "fake_quantize_abs_max fake_quantize_dequantize_abs_max fake_quantize_range_abs_max "
    "fake_quantize_moving_average_abs_max fake_quantize_dequantize_moving_average_abs_max "
    "fake_channel_wise_quantize_abs_max fake_channel_wise_quantize_dequantize_abs_max",
    "X InScale",
    "Out OutScale",
)
def fake(
    node: Node,
    x: Tensor,
    scale: Tensor | None,
    *,
    bit_length: int = 8,
    round_type: int = 1,
    quant_axis: int = 0,
) -> tuple[Tensor, Tensor]:
    axis, levels = x.axis(quant_axis) if "channel" in node.type else -1, _levels(bit_length)
    scale = scale or x.op("Abs").reduce("Max", *(at for at in range(x.rank) if at != axis))
    largest = _lined_up(scale, x, axis)
    y = _quantized(x, largest, levels, round_type)
    return y * (largest / levels) if "dequantize" in node.type else y, scale.reshape(-1)


@converts("fake_dequantize_max_abs dequantize_abs_max", "X Scale")
def dequantize(x: Tensor, scale: Tensor, *, max_range: float) -> Tensor:
    return x.cast(np.float32) * (scale.scalar() / max_range)


@converts("fake_channel_wise_dequantize_max_abs", "X Scales")
def dequantize_channels(
    x: Tensor,
    scales: list[Tensor],
    *,
    quant_bits: list[int],
    quant_axis: int = 0,
    x_num_col_dims: int = 1,
) -> Tensor:
    """One scale is a weight's. With a second, of its input, `x` is a layer's result."""
    axis = x_num_col_dims if len(scales) > 1 or x_num_col_dims > 1 else quant_axis
    factor = _lined_up(scales[0], x, axis) / _levels(quant_bits[0])
    if len(scales) > 1:
        factor = factor * scales[1].scalar() / _levels(quant_bits[1])
    return x.cast(factor.dtype) * factor


@converts("moving_average_abs_max_scale")
def observe(x: Tensor) -> Tensor:
    return x
