"""Convolutions and matrix products.

Those of 8-bit tensors keep their exact integer sums. Any other mix of types is computed in floats.
"""

from typing import Any

import numpy as np
from tflite import Padding

from clproof.reference.errors import UnsupportedError, require
from clproof.reference.readers.tflite.node import CLIPS, Converter, Node
from clproof.reference.readers.tflite.values import Order, channels_first, quantization_of
from clproof.reference.readers.tflite.weights import dtype_of


def window(n: Node, axes: str = "hw") -> dict[str, Any]:
    same = n.options["padding"] == Padding.SAME
    strides = [n.options[f"stride_{axis}"] for axis in axes]
    require(min(strides) > 0, f"its strides are {strides}")
    return {"auto_pad": "SAME_UPPER" if same else "VALID", "strides": strides}


def _dilations(n: Node, axes: str) -> list[int]:
    return [n.options[f"dilation_{axis}_factor"] or 1 for axis in axes]


def _sums_integers(n: Node, channel_axis: int) -> bool:
    tensors = n[0].tensor, n[1].tensor, n.outputs[0]
    x, w, y = map(quantization_of, tensors)
    return (
        x is not None
        and w is not None
        and y is not None
        and all(dtype_of(tensor).itemsize == 1 for tensor in tensors)
        and (x.axis, y.axis) == (None, None)
        and w.axis in (None, channel_axis)
        and (not n.has(2) or n[2].dtype == np.int32)
        and n.options["fused_activation_function"] in (0, *CLIPS)
    )


def _integer_conv(n: Node, x: str, w: str, **attributes: Any) -> str:
    tensors = n[0].tensor, n[1].tensor, n.outputs[0]
    x_scaling, w_scaling, (scale, zero) = map(n.builder.scale_and_zero, tensors)
    bias = n.stored(2) if n.has(2) else None
    y = n.op("QLinearConv", x, *x_scaling, w, *w_scaling, scale, zero, bias, **attributes)
    limits = CLIPS.get(n.options["fused_activation_function"], (-np.inf, np.inf))
    info = np.iinfo(zero.dtype)
    with np.errstate(all="ignore"):
        steps = np.array(limits, np.float32) / scale
        steps = np.trunc(steps + np.copysign(0.5, steps)) + zero
        low, high = np.clip(steps, info.min, info.max).astype(zero.dtype)
    return y if (low, high) == (info.min, info.max) else n.op("Clip", y, low, high)


def _convolve(n: Node, axes: str, weights: Order, group: int) -> None:
    """`weights` puts their axes in ONNX's order: outputs, inputs, and the window."""
    order = channels_first(len(axes) + 2)
    attributes = window(n, axes) | {"dilations": _dilations(n, axes), "group": group}
    if _sums_integers(n, weights[0]):
        n.give_stored(
            _integer_conv(n, n.stored(0, order), n.stored(1, weights), **attributes), order
        )
    else:
        operands = n.real(0, order), n.weights(1, weights), n.weights(2)
        n.give(n.op("Conv", *operands, **attributes), order)


def _channels(n: Node) -> int | None:
    return n[0].dims[-1] if n[0].dims else None


def _conv_2d(n: Node) -> None:
    channels, each = _channels(n), n[1].dims[-1] if n[1].dims else None
    _convolve(n, "hw", (0, 3, 1, 2), max(channels // each, 1) if channels and each else 1)


def _depthwise_conv_2d(n: Node) -> None:
    group = _channels(n) or n[1].length(3) // (n.options["depth_multiplier"] or 1)
    _convolve(n, "hw", (3, 0, 1, 2), group)


def _transposed(n: Node, axes: str, weights: Order) -> None:
    """The padding is that of a convolution of the output, whose shape is the first input."""
    rank, order = len(axes) + 2, channels_first(len(axes) + 2)
    strides, dilations = np.array(window(n, axes)["strides"]), _dilations(n, axes)
    reach = (np.array([n[1].length(axis) for axis in weights[2:]]) - 1) * dilations + 1
    size = n.fold("Gather", n.ints(0), list(range(1, rank - 1)), axis=0)
    same = n.options["padding"] == Padding.SAME
    # How far the windows reach past the output. With VALID, they may stop short of it.
    left = n.fold("Mod", n.fold("Sub", size, 1 if same else reach), strides, fmod=0)
    excess = n.fold("Sub", reach - 1 if same else 0, left)
    before = n.fold("Div", n.fold("Max", excess, 0), 2)
    operands = n.real(2, order), n.weights(1, weights), n.weights(3)
    attributes = {"strides": strides.tolist(), "dilations": dilations}
    lengths = n[2].dims[1:-1]
    if isinstance(size, str) or isinstance(before, str) or not lengths or None in lengths:
        y = n.op("ConvTranspose", *operands, output_padding=(strides - 1).tolist(), **attributes)
        y = n.op("Slice", y, before, n.fold("Add", before, size), list(range(2, rank)))
    else:
        after = (np.array(lengths) - 1) * strides + reach - before - size
        attributes["pads"] = [*before.tolist(), *np.maximum(after, 0).tolist()]
        attributes["output_padding"] = np.maximum(-after, 0).tolist()
        y = n.op("ConvTranspose", *operands, **attributes)
    n.give(y, order)


def _fully_connected(n: Node) -> None:
    if n.options["weights_format"]:
        raise UnsupportedError("clproof does not implement shuffled weights")
    keeps = n.options["keep_num_dims"]
    if _sums_integers(n, 0):
        # QLinearMatMul has no bias. The rows are the positions of a convolution.
        rows = n.op("Reshape", n.stored(0), n.joined([1, -1], n.shape(1, 1)))
        x, w = n.op("Transpose", rows, perm=[0, 2, 1]), n.op("Unsqueeze", n.stored(1), [2])
        y = n.op("Transpose", _integer_conv(n, x, w), perm=[0, 2, 1])
        shape = n.joined(n.shape(0, 0, -1) if keeps else [-1], n.shape(1, 0, 1))
        return n.give_stored(n.op("Reshape", y, shape))
    if keeps:
        y = n.op("MatMul", n.real(0), n.weights(1, (1, 0)))
        return n.give(n.op("Add", y, n.weights(2)) if n.has(2) else y)
    x = n.real(0)
    if len(n[0].dims) != 2 or _channels(n) is None or n[1].dims[1:] != n[0].dims[1:]:
        x = n.op("Reshape", x, n.joined([-1], n.shape(1, 1)))
    return n.give(n.op("Gemm", x, n.weights(1), n.weights(2), transB=1))


def _batch_matmul(n: Node) -> None:
    def operand(position: int, swapped: bool) -> str:
        rank = n[position].rank if swapped else 0
        return n.real(position, (*range(rank - 2), rank - 1, rank - 2) if swapped else ())

    if n[0].dtype == np.int8 and n.outputs[0].type == "INT32":
        raise UnsupportedError("clproof does not implement its int32 result")
    n.give(n.op("MatMul", operand(0, n.options["adj_x"]), operand(1, n.options["adj_y"])))


CONVERTERS: dict[str, Converter] = {
    "BATCH_MATMUL": _batch_matmul,
    "CONV_2D": _conv_2d,
    "CONV_3D": lambda n: _convolve(n, "dhw", (4, 3, 0, 1, 2), 1),
    "CONV_3D_TRANSPOSE": lambda n: _transposed(n, "dhw", (4, 3, 0, 1, 2)),
    "DEPTHWISE_CONV_2D": _depthwise_conv_2d,
    "FULLY_CONNECTED": _fully_connected,
    "TRANSPOSE_CONV": lambda n: _transposed(n, "hw", (3, 0, 1, 2)),
}
