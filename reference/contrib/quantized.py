"""The ops of onnxruntime's quantisers. Sums of products stay exact, and the rest runs in float."""

from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from clproof.reference.contrib.converter import Converter, Count, Writer, refuse_inputs
from clproof.reference.contrib.fused import channels_behind, channels_first
from clproof.reference.errors import require
from clproof.reference.shapes import Array

_SOFTMAX_ON_ONE_AXIS = 13


def _real(w: Writer, x: str | None, scale: str | None, zero: str | None) -> str:
    return w.op("DequantizeLinear", x, scale, zero)


def _whole(w: Writer, y: str, scale: str, zero: str | None, like: str) -> str:
    return w.op("QuantizeLinear", y, scale, zero or w.op("CastLike", np.uint8(0), like))


def _binary(op: str) -> Converter:
    def write(
        w: Writer,
        a: str,
        a_scale: str,
        a_zero: str | None,
        b: str,
        b_scale: str,
        b_zero: str | None,
        scale: str,
        zero: str | None,
    ) -> str:
        y = w.op(op, _real(w, a, a_scale, a_zero), _real(w, b, b_scale, b_zero))
        return _whole(w, y, scale, zero, a)

    return Converter(write)


def _unary(
    w: Writer, op: str, inputs: tuple[Any, ...], *more: Any, behind: int = 0, **attributes: Any
) -> str:
    """`inputs` are x, its scale and zero point, and the result's. With `behind`, x is NHWC."""
    whole, x_scale, x_zero, scale, zero = _five(inputs)
    x = _real(w, whole, x_scale, x_zero)
    y = w.op(op, channels_first(w, x) if behind else x, *more, **attributes)
    return _whole(w, channels_behind(w, y) if behind else y, scale, zero, whole)


def _five(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """The last zero point may be left out."""
    require(len(inputs) in (4, 5), f"it has {len(inputs)} inputs; expected 4 or 5")
    return (*inputs, None)[:5]


def sigmoid(w: Writer, *inputs: str | None) -> str:
    return _unary(w, "Sigmoid", inputs)


def leaky_relu(w: Writer, *inputs: str | None, alpha: float = 0.01) -> str:
    return _unary(w, "LeakyRelu", inputs, alpha=alpha)


def softmax(w: Writer, *inputs: str | None, opset: int, axis: int = -1) -> str:
    if opset >= _SOFTMAX_ON_ONE_AXIS:
        return _unary(w, "Softmax", inputs, axis=axis)
    x, *rest = _five(inputs)
    y = _unary(w, "Softmax", (w.op("Flatten", x, axis=axis), *rest))
    return w.op("Reshape", y, w.op("Shape", x), allowzero=1)


def global_average_pool(w: Writer, *inputs: str | None, channels_last: int = 0) -> str:
    return _unary(w, "GlobalAveragePool", inputs, behind=channels_last)


def average_pool(
    w: Writer,
    *inputs: str | None,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    channels_last: int = 0,
    count_include_pad: int = 0,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> str:
    return _unary(
        w, "AveragePool", inputs, behind=channels_last, kernel_shape=kernel_shape, pads=pads,
        auto_pad=auto_pad, ceil_mode=ceil_mode, count_include_pad=count_include_pad,
        strides=strides,
    )  # fmt: skip


def concat(w: Writer, scale: str, zero: str, *parts: str | None, axis: int) -> str:
    require(parts and len(parts) % 3 == 0, "each part needs a scale and a zero point")
    reals = [_real(w, *parts[first : first + 3]) for first in range(0, len(parts), 3)]
    return w.op("QuantizeLinear", w.op("Concat", *reals, axis=axis), scale, zero)


def where(w: Writer, condition: str, *inputs: str | None) -> str:
    require(len(inputs) == 8, "it needs 9 inputs")
    y = w.op("Where", condition, _real(w, *inputs[:3]), _real(w, *inputs[3:6]))
    return w.op("QuantizeLinear", y, *inputs[6:])


def _as_in_onnx(op: str) -> Converter:
    """onnxruntime had them for 16 and 4 bits before ONNX did."""

    def write(w: Writer, x: str, scale: str, zero: str | None, *, axis: int = 1) -> str:
        return w.op(op, x, scale, zero, axis=axis)

    return Converter(write)


def integer_to_float(
    w: Writer,
    a: str,
    b: str,
    a_scale: str,
    b_scale: str,
    a_zero: str | None,
    b_zero: str | None,
    bias: str | None,
) -> str:
    sums = w.op("MatMulInteger", a, b, a_zero, b_zero)
    if b_scale in w.constants and w.constants[b_scale].ndim < 2:
        # The sums themselves, and the product of the two scales, are outside half's range.
        y = w.op("DequantizeLinear", sums, b_scale, axis=-1)
    else:
        y = w.op("Mul", w.op("CastLike", sums, b_scale), b_scale)
    return w.plus(w.op("Mul", y, a_scale), bias)


def dynamic_matmul(
    w: Writer, a: str, b: str, b_scale: str, b_zero: str | None, bias: str | None
) -> str:
    a, a_scale, a_zero = w.ops("DynamicQuantizeLinear", 3, a)
    return integer_to_float(w, a, b, a_scale, b_scale, a_zero, b_zero, bias)


def gemm(
    w: Writer,
    a: str,
    a_scale: str,
    a_zero: str,
    b: str,
    b_scale: str,
    b_zero: str,
    c: str | None,
    scale: str | None,
    zero: str | None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> str:
    a, b = (w.op("Transpose", x) if flips else x for x, flips in ((a, transA), (b, transB)))
    sums = w.plus(w.op("MatMulInteger", a, b, a_zero, b_zero), c)
    y = w.op("DequantizeLinear", sums, w.op("Mul", w.times(a_scale, alpha, a_scale), b_scale))
    return _whole(w, y, scale, zero, a) if scale else y


def dynamic_lstm(
    w: Writer,
    x: str,
    weights: str,
    recurrence: str,
    *rest: str | None,
    activations: list[str] | None = None,
    activation_alpha: list[float] | None = None,
    activation_beta: list[float] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
) -> list[str]:
    """`rest` has LSTM's five other inputs, then a scale and a zero point for each matrix."""
    require(len(rest) == 9 and all(rest[5:]), "both matrices need a scale and a zero point")

    def real(matrix: str, *scale_and_zero: str | None) -> str:
        scale, zero = (w.op("Reshape", each, [0, 1, -1]) for each in scale_and_zero)
        centred = w.op("Sub", w.cast(matrix, np.float32), w.cast(zero, np.float32))
        return w.op("Transpose", w.op("Mul", centred, scale), perm=[0, 2, 1])

    return w.ops(
        "LSTM", 3, x, real(weights, *rest[5:7]), real(recurrence, *rest[7:]), *rest[:5],
        activations=activations, activation_alpha=activation_alpha, activation_beta=activation_beta,
        clip=clip, direction=direction, hidden_size=hidden_size, input_forget=input_forget,
    )  # fmt: skip


def matmul_nbits(
    w: Writer,
    a: str,
    b: str,
    scales: str,
    zeros: str | None,
    g_idx: str | None,
    bias: str | None,
    *,
    K: Count,
    N: Count,
    block_size: Count,
    bits: int = 4,
    accuracy_level: Literal[0, 1, 2, 3, 4] = 0,
) -> str:
    """`accuracy_level` is the least accuracy that will do for A, and float does for each."""
    refuse_inputs(g_idx=g_idx)
    sizes = {"K": K, "N": N, "bits": bits, "block_size": block_size}
    return w.op("MatMulNBits", a, b, scales, zeros, None, bias, **sizes)


def _unpacked(w: Writer, packed: str, bits: int) -> str:
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    shifted = w.op("BitShift", w.op("Unsqueeze", packed, [-1]), shifts, direction="RIGHT")
    length = w.op("Mul", w.length(packed, -1), shifts.size)
    shape = w.joined(w.op("Shape", packed, end=-1), length)
    return w.op("Reshape", w.op("BitwiseAnd", shifted, np.uint8(2**bits - 1)), shape, allowzero=1)


def _levels(normal: int) -> Array:
    """The sixteen numbers of FP4; or of NF4, which are quantiles of a normal distribution."""
    if normal:
        quantile, outermost = NormalDist().inv_cdf, 1 - (1 / 30 + 1 / 32) / 2
        levels = [-quantile(p) for p in np.linspace(outermost, 0.5, 8)]
        levels += [quantile(p) for p in np.linspace(0.5, outermost, 9)[1:]]
    else:
        levels = [sign * size for sign in (1, -1) for size in (0, 1 / 16, 8, 12, 4, 6, 2, 3)]
    return np.array(levels, np.float32) / np.float32(max(levels))


def matmul_bnb4(
    w: Writer,
    a: str,
    b: str,
    absmax: str,
    *,
    K: Count,
    N: Count,
    block_size: Count,
    quant_type: Literal[0, 1],
) -> str:
    """Blocks run through the whole matrix, and the first number of a byte is in its high bits."""
    levels = _levels(quant_type)
    pairs = np.stack([levels.repeat(16), np.tile(levels, 16)], 1)
    numbers = w.op("Gather", w.like(pairs, absmax), w.cast(b, np.int32))
    numbers = w.op("Slice", w.op("Reshape", numbers, [-1]), [0], [N * K])
    blocks = w.op("Pad", numbers, [0, -N * K % block_size])
    blocks = w.op("Reshape", blocks, w.joined(w.op("Shape", absmax), [block_size]))
    weights = w.op("Reshape", w.op("Mul", blocks, w.op("Unsqueeze", absmax, [1])), [-1])
    weights = w.op("Reshape", w.op("Slice", weights, [0], [N * K]), [N, K])
    return w.op("MatMul", a, w.op("Transpose", weights))


def gather_blocks(
    w: Writer,
    data: str,
    indices: str,
    scales: str,
    zeros: str | None,
    *,
    bits: Literal[2, 4, 8] = 4,
    block_size: Count = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> str:
    """Only the rows that are gathered become floats."""
    known = w.constants.get(data)
    packed = known is None or known.dtype == np.uint8
    if known is None:
        # A language model shares these bytes with its last product, through a Reshape.
        require(gather_axis == 0, f"gather_axis is {gather_axis}; bytes are gathered along 0")
        axis = -1
    else:
        gather_axis, axis = (range(known.ndim)[each] for each in (gather_axis, quantize_axis))
        require(axis != gather_axis, "gather_axis and quantize_axis are the same")
        require(
            not packed or (gather_axis, axis) == (0, known.ndim - 1),
            "bytes are gathered along the first axis, and quantised along the last",
        )
        axis -= known.ndim * (axis > gather_axis)

    def gathered(x: str) -> str:
        return w.op("Gather", w.widened(x), indices, axis=gather_axis)

    data, scales, zeros = gathered(data), gathered(scales), zeros and gathered(zeros)
    if packed:
        data = _unpacked(w, data, bits)
        if zeros:
            zeros = w.op("Slice", _unpacked(w, zeros, bits), [0], w.length(scales, -1), [-1])
        else:
            zeros = w.op("Expand", np.uint8(2 ** (bits - 1)), w.op("Shape", scales))
    return w.op("DequantizeLinear", data, scales, zeros, axis=axis, block_size=block_size)


CONVERTERS = {
    "DequantizeLinear": _as_in_onnx("DequantizeLinear"),
    "DynamicQuantizeLSTM": Converter(dynamic_lstm),
    "DynamicQuantizeMatMul": Converter(dynamic_matmul),
    "GatherBlockQuantized": Converter(gather_blocks),
    "MatMulBnb4": Converter(matmul_bnb4, {"training_mode": 0, "transB": 1}),
    "MatMulIntegerToFloat": Converter(integer_to_float),
    "MatMulNBits": Converter(matmul_nbits, {"weight_prepacked": 0}),
    "QGemm": Converter(gemm),
    "QLinearAdd": _binary("Add"),
    "QLinearAveragePool": Converter(average_pool),
    "QLinearConcat": Converter(concat),
    "QLinearGlobalAveragePool": Converter(global_average_pool),
    "QLinearLeakyRelu": Converter(leaky_relu),
    "QLinearMul": _binary("Mul"),
    "QLinearSigmoid": Converter(sigmoid),
    "QLinearSoftmax": Converter(softmax),
    "QLinearWhere": Converter(where),
    "QuantizeLinear": _as_in_onnx("QuantizeLinear"),
}
