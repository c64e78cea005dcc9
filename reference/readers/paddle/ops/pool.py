"""Pools."""

from typing import Any

import numpy as np

from clproof.reference.errors import require, require_choice
from clproof.reference.readers.paddle.converter import Ints, converts, unsupported_if
from clproof.reference.readers.paddle.ops.conv import padding
from clproof.reference.readers.paddle.ops.movement import channels_back, channels_first, is_last
from clproof.reference.readers.paddle.tensor import Tensor

_OPS = {"max": "MaxPool", "avg": "AveragePool"}


@converts("pool2d pool3d", "X ksize")
def pool(
    x: Tensor,
    kernel_size: Ints,
    *,
    pooling_type: str,
    strides: list[int],
    paddings: list[int],
    global_pooling: bool = False,
    adaptive: bool = False,
    ceil_mode: bool = False,
    exclusive: bool = True,
    data_format: str = "NCHW",
    padding_algorithm: str = "EXPLICIT",
) -> Tensor:
    require_choice("pooling_type", pooling_type, _OPS)
    op, rank = _OPS[pooling_type], x.rank - 2
    image = x.shape[1:-1] if is_last(data_format) else x.shape[2:]
    x = channels_first(x, data_format)
    kernel = None if kernel_size.value is None else kernel_size.value.tolist()
    if global_pooling or (adaptive and kernel == [1] * rank):
        y = x.op(f"Global{op}")
    elif adaptive:
        y = _adaptive(op, x, image, kernel_size)
    else:
        unsupported_if(kernel is None, "a window whose size is computed in the run")
        if op == "AveragePool" and ceil_mode and not exclusive and padding_algorithm != "SAME":
            # The padding counts, and what the last window has beyond it does not.
            x = x.op("Pad", padding(paddings, padding_algorithm, rank), None, [*range(2, rank + 2)])
            padding_algorithm, exclusive = "VALID", True
        window = _window(kernel or [], strides, paddings, padding_algorithm, ceil_mode)
        y = x.op(
            op, count_include_pad=1 if op == "AveragePool" and not exclusive else None, **window
        )
    return channels_back(y, rank + 2, data_format)


def _window(
    kernel: list[int], strides: list[int], paddings: list[int], algorithm: str, ceil_mode: bool
) -> dict[str, Any]:
    window: dict[str, Any] = {"kernel_shape": kernel, "strides": strides}
    if algorithm == "SAME":
        return window | {"auto_pad": "SAME_UPPER"}
    pads, rank = padding(paddings, algorithm, len(kernel)), len(kernel)
    ends = [end + stride - 1 for end, stride in zip(pads[rank:], strides, strict=True)]
    # ONNX drops a last window that starts beyond the image, and Paddle keeps it.
    if ceil_mode and any(end >= size for end, size in zip(ends, kernel, strict=True)):
        return window | {"pads": pads[:rank] + ends}
    return window | {"pads": pads, "ceil_mode": int(ceil_mode)}


def _adaptive(op: str, x: Tensor, image: tuple[int, ...], sizes: Tensor) -> Tensor:
    if sizes.value is not None and min(image) > 0 and not (image % sizes.value).any():
        kernel = (image // sizes.value).tolist()
        return x.op(op, kernel_shape=kernel, strides=kernel)
    for axis in range(2, len(image) + 2):
        length, count = x.size(axis), sizes.gather([axis - 2])
        cells = count.arange().unsqueeze(1)
        starts, ends = cells * length / count, ((cells + 1) * length + count - 1) / count
        taps = starts + (ends - starts).reduce("Max").arange()
        # A short window reads its last element again, which for a mean then weighs nothing.
        x = x.gather(taps.binary("Min", ends - 1), axis)
        if op == "MaxPool":
            x = x.reduce("Max", axis + 1)
        else:
            weights = x.like(taps < ends) / (ends - starts)
            x = (x * weights.unsqueeze(*range(2, len(image) + 3 - axis))).reduce("Sum", axis + 1)
    return x


@converts("max_pool2d_with_index max_pool3d_with_index", "X", "Out Mask", kernel_size="ksize")
def max_pool(
    x: Tensor,
    *,
    kernel_size: list[int],
    strides: list[int],
    paddings: list[int],
    global_pooling: bool = False,
    adaptive: bool = False,
    ceil_mode: bool = False,
) -> tuple[Tensor, ...]:
    """Paddle has no other op for an adaptive maximum, whose indices are seldom read."""
    require(len(kernel_size) == x.rank - 2, "its window and its input differ in rank")
    if global_pooling or adaptive:
        sizes = x.ints([1] * len(kernel_size) if global_pooling else kernel_size)
        return (_adaptive("MaxPool", x, x.shape[2:], sizes),)
    window = _window(kernel_size, strides, paddings, "EXPLICIT", ceil_mode)
    y, indices = x.ops("MaxPool", [x.dtype, np.dtype(np.int64)], **window)
    return y, indices.op("Mod", x.sizes(2).reduce("Prod")).cast(np.int32)


@converts("unpool", "X Indices output_size")
def unpool(x: Tensor, indices: Tensor, size: Ints) -> Tensor:
    size = Ints(size.slice(0, -2))
    zeros = x.like(0).expand(x.sizes(0, 2), size.reduce("Prod"))
    places, values = (each.reshape(x.sizes(0, 2), -1) for each in (indices, x))
    return zeros.op("ScatterElements", places, values, axis=2).reshape(x.sizes(0, 2), size)
