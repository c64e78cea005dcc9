"""Convolutions, and the ops that move their windows."""

from typing import Any

from clproof.reference.errors import require
from clproof.reference.readers.paddle.converter import Ints, converts, unsupported_if
from clproof.reference.readers.paddle.ops.movement import channels_back, channels_first
from clproof.reference.readers.paddle.tensor import Tensor


def padding(paddings: list[int], algorithm: str, rank: int) -> list[int]:
    """Paddle has one number or a pair for each axis; ONNX has all starts, and then all ends."""
    if algorithm in ("SAME", "VALID"):
        return [0] * 2 * rank
    require(len(paddings) in (rank, 2 * rank), f"paddings are {paddings[:9]} for {rank} axes")
    return paddings * 2 if len(paddings) == rank else paddings[::2] + paddings[1::2]


@converts("conv2d depthwise_conv2d conv3d", "Input Filter Bias", "Output")
def conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    groups: int = 1,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
    fuse_relu: bool = False,
    fuse_activation: str = "",
    with_act: bool = False,
) -> Tensor:
    unsupported_if(fuse_relu or fuse_activation or with_act, "an activation that a tool fused in")
    window: dict[str, Any] = {"auto_pad": "SAME_UPPER"}
    # With "SAME", Paddle drops the dilations.
    if padding_algorithm != "SAME":
        window = {
            "pads": padding(paddings, padding_algorithm, len(strides)),
            "dilations": dilations,
        }
    x = channels_first(x, data_format)
    y = x.op("Conv", x.like(w), bias, strides=strides, group=groups, **window)
    return channels_back(y, len(strides) + 2, data_format)


@converts(
    "conv2d_transpose depthwise_conv2d_transpose conv3d_transpose",
    "Input Filter output_size",
    "Output",
)
def conv_transpose(
    x: Tensor,
    w: Tensor,
    size: Ints | None,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    output_padding: list[int] | None,
    groups: int = 1,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Tensor:
    rank, sized = len(strides), size and size.dims != (0,)
    x, pads = channels_first(x, data_format), padding(paddings, padding_algorithm, rank)
    # The longest result that a size may ask for is made, and then cut.
    extra = [stride - 1 for stride in strides] if sized else output_padding or None
    same = padding_algorithm == "SAME"
    window = {"strides": strides, "pads": pads, "dilations": None if same else dilations}
    y = x.op("ConvTranspose", x.like(w), group=groups, output_padding=extra, **window)
    axes = list(range(2, rank + 2))
    if same:
        # Paddle takes off what a plain convolution of this input would have been padded by.
        image = x.sizes(2)
        cut = (((image - 1) / strides) * strides + w.sizes(2) - image).binary("Max", 0)
        y = y.op("Slice", cut / 2, y.sizes(2) - (cut - cut / 2), axes)
    y = y.op("Slice", [0] * rank, size, axes) if sized else y
    return channels_back(y, rank + 2, data_format)


@converts("unfold", "X", "Y")
def unfold(
    x: Tensor,
    *,
    kernel_sizes: list[int],
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
) -> Tensor:
    y = x.op("Pad", paddings, None, [2, 3])
    for axis in (1, 0):
        kernel, stride, dilation = kernel_sizes[axis], strides[axis], dilations[axis]
        count = (y.size(axis + 2) - (dilation * (kernel - 1) + 1)) / stride + 1
        taps = count.like(kernel).arange().unsqueeze(1) * dilation
        y = y.gather(taps + count.arange() * stride, axis + 2)
    rows = x.size(1) * (kernel_sizes[0] * kernel_sizes[1])
    return y.transpose(0, 1, 2, 4, 3, 5).reshape(x.size(0), rows, -1)


@converts("fold", "X", "Y")
def fold(
    x: Tensor,
    *,
    output_sizes: list[int],
    kernel_sizes: list[int],
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
) -> Tensor:
    window = {"strides": strides, "pads": paddings, "dilations": dilations}
    return x.ops("Col2Im", [x.dtype], output_sizes, kernel_sizes, **window)[0]


@converts("deformable_conv /deformable_conv_v1", "Input Offset Filter Mask", "Output")
def deformable_conv(
    x: Tensor,
    offset: Tensor,
    w: Tensor,
    mask: Tensor | None,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    deformable_groups: int,
    groups: int,
) -> Tensor:
    window = {"strides": strides, "pads": paddings * 2, "dilations": dilations}
    grouping = {"group": groups, "offset_group": deformable_groups}
    return x.ops("DeformConv", [x.dtype], w, offset, None, mask, **window, **grouping)[0]
