"""Ops that reshape, join, repeat and pad tensors."""

from collections.abc import Callable
from functools import reduce, wraps
from typing import Any

import numpy as np

from clproof.reference.errors import require, require_choice
from clproof.reference.readers.paddle.converter import Ints, Node, converts, unsupported_if
from clproof.reference.readers.paddle.tensor import END, SMALL, Complex, Tensor, concat

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "circular": "wrap"}
_PAD_MODES |= {"replicate": "edge", "edge": "edge"}


def channels_first(x: Tensor, data_format: str) -> Tensor:
    return x.transpose(0, x.rank - 1, *range(1, x.rank - 1)) if is_last(data_format) else x


def channels_back(y: Tensor, rank: int, data_format: str) -> Tensor:
    return y.transpose(0, *range(2, rank), 1) if is_last(data_format) else y


def is_last(data_format: str) -> bool:
    return data_format in ("NLC", "NWC", "NHWC", "NDHWC")


def _also_complex(function: Callable[..., Tensor]) -> Callable[..., Tensor | Complex]:
    """For an op that only moves the elements of `x`."""

    @wraps(function)
    def moved(x: Tensor | Complex, **arguments: Any) -> Tensor | Complex:
        if isinstance(x, Complex):
            return Complex(function(x=x.real, **arguments), function(x=x.imaginary, **arguments))
        return function(x=x, **arguments)

    function.__annotations__["x"] = Tensor | Complex
    return moved


@converts("reshape /reshape2", "X ShapeTensor|Shape")
@_also_complex
def reshape(x: Tensor, shape: Ints) -> Tensor:
    return x.op("Reshape", shape)


@converts("transpose /transpose2", perm="axis")
@_also_complex
def transpose(x: Tensor, *, perm: list[int]) -> Tensor:
    return x.transpose(*(axis + len(perm) * (axis < 0) for axis in perm)) if perm else x


@converts("squeeze /squeeze2", "X axes")
@_also_complex
def squeeze(node: Node, x: Tensor, axis: list[int]) -> Tensor:
    if not x.rank:
        return x
    # Paddle passes over an axis that is longer than 1.
    axes = sorted({x.axis(each) for each in axis if x.shape[x.axis(each)] in (1, -1)})
    y = x.squeeze(*axes) if axis else x.op("Squeeze")
    return node.scalar(y)


@converts("unsqueeze /unsqueeze2", "X AxesTensorList|AxesTensor|axes")
@_also_complex
def unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    """Each axis counts within the result of those before it."""
    if axes.value is not None and (np.diff(axes.value, prepend=-1) > 0).all():
        return x.unsqueeze(*axes.value.tolist())
    (count,) = axes.shape
    unsupported_if(count < 0, "a number of axes that is computed in the run")
    require(count <= SMALL, "it adds too many axes")
    for at in range(count):
        x = x.op("Unsqueeze", axes if count == 1 else axes.gather([at]))
    return x


@converts("flatten/flatten_contiguous_range")
def flatten(x: Tensor, *, start_axis: int, stop_axis: int) -> Tensor:
    if not x.rank:
        return x.reshape(1)
    start, stop = x.axis(start_axis), x.axis(stop_axis) + 1
    return x.reshape(x.sizes(0, start), x.sizes(start, stop).reduce("Prod"), x.sizes(stop))


@converts("/flatten /flatten2")
def as_matrix(x: Tensor, *, axis: int = 1) -> Tensor:
    return x.op("Flatten", axis=axis)


@converts("concat", "X AxisTensor")
def concatenate(inputs: list[Tensor], axis: int) -> Tensor:
    return concat(inputs, axis)


@converts("stack", "X", "Y")
def stack(inputs: list[Tensor], *, axis: int = 0) -> Tensor:
    if all(x.dims == () for x in inputs) and inputs[0].dtype.kind == "i":
        return inputs[0].ints(inputs).cast(inputs[0].dtype)
    return concat([x.unsqueeze(axis) for x in inputs], axis)


@converts("split", "X SectionsTensorList AxisTensor")
def split(node: Node, x: Tensor, sections: Ints | None, axis: int) -> list[Tensor]:
    if not sections or sections.dims == (0,):
        return split_evenly(node, x, axis)
    if sections.value is None or (sections.value < 0).any():
        # One of them may be -1, for the rest.
        sections = Ints((sections < 0).where(x.size(axis) - sections.reduce("Sum") - 1, sections))
    return x.ops("Split", [x.dtype] * len(node.results), sections, axis=axis)


@converts("split_with_num/", "X AxisTensor")
def split_evenly(node: Node, x: Tensor, axis: int) -> list[Tensor]:
    return x.split(axis, len(node.results))


@converts("unbind", "X")
@converts("unstack", "X", "Y")
def unstack(node: Node, x: Tensor, *, axis: int = 0) -> list[Tensor]:
    return [node.scalar(part.squeeze(axis)) for part in split_evenly(node, x, axis)]


@converts("expand/expand_v2", "X Shape|expand_shapes_tensor")
def expand(x: Tensor, shape: Ints) -> Tensor:
    return x.expand((shape < 0).where(1, shape))


@converts("expand_as/expand_as_v2", "X Y|target_tensor")
def expand_as(x: Tensor, y: Tensor | None, *, target_shape: Ints | None) -> Tensor:
    shape = y.sizes() if y else target_shape
    require(shape, "it has no shape to expand to")
    return expand(x, Ints(shape or x))


@converts("broadcast_tensors")
def broadcast(inputs: list[Tensor]) -> list[Tensor]:
    widest = inputs[0]
    for x in inputs[1:]:
        widest = widest.expand(x.sizes())
    return [x.expand(widest.sizes()) for x in inputs]


@converts("meshgrid")
def meshgrid(inputs: list[Tensor]) -> list[Tensor]:
    require(len(inputs) <= 16, "it has too many inputs")
    shape = inputs[0].ints([x.op("Size", dtype=np.int64) for x in inputs])
    return [
        x.reshape(-1, [1] * (len(inputs) - at - 1)).expand(shape) for at, x in enumerate(inputs)
    ]


@converts(
    "tile /expand", "X RepeatTimes|repeat_times_tensor|ExpandTimes|expand_times_tensor|expand_times"
)
def tile(node: Node, x: Tensor, repeat_times: Ints) -> Tensor:
    """The shorter of the shape and the repeats is filled up with ones in front."""
    rank = max(x.rank, *(len(each.dims) for each in node.results if each))
    repeats = x.ints([1] * rank, repeat_times).slice(0, -rank)
    return x.unsqueeze(*range(rank - x.rank)).op("Tile", repeats) if rank else x


@converts(
    "repeat_interleave repeat_interleave_with_tensor_index/", "X RepeatsTensor|Repeats", axis="dim"
)
def repeat_each(x: Tensor, repeats: Ints, *, axis: int = 0) -> Tensor:
    if repeats.dims == (1,):
        return x.gather((x.size(axis) * repeats).arange() / repeats, axis)
    return x.gather(owners(repeats.expand(x.size(axis))), axis)


def owners(counts: Tensor) -> Tensor:
    """0 as often as the first count says, then 1 as often as the second says, and so on."""
    counts = counts.cast(np.int64)
    passed = counts.reduce("Sum").arange().unsqueeze(1) >= counts.op("CumSum", 0)
    return passed.cast(np.int64).reduce("Sum", 1)


@converts("flip reverse", "X axis")
def flip(x: Tensor, axes: list[int]) -> Tensor:
    count = len(axes)
    return x.op("Slice", [-1] * count, [-END] * count, axes, [-1] * count) if axes else x


@converts("roll", "X ShiftsTensor")
def roll(x: Tensor, shifts: Ints, *, axis: list[int]) -> Tensor:
    y = x if axis else x.reshape(-1)
    for at, each in enumerate(axis or [0]):
        cut = y.size(each) - shifts.gather([at]).op("Mod", y.size(each))
        y = concat([y.slice(each, cut), y.slice(each, 0, cut)], each)
    return y if axis else y.reshape(x.sizes())


@converts("tril/ triu/ /tril_triu")
def triangle(node: Node, x: Tensor, *, diagonal: int = 0, lower: bool = True) -> Tensor:
    return x.op("Trilu", diagonal, upper=int(node.type == "triu" or not lower))


@converts("pad", "X pad_value")
def pad(x: Tensor, value: Tensor, *, paddings: list[int]) -> Tensor:
    return x.op("Pad", paddings[::2] + paddings[1::2], x.like(value).scalar())


@converts("pad3d /pad2d", "X Paddings", pad_value="value")
def pad_image(
    node: Node, x: Tensor, paddings: Ints, *, mode: str, pad_value: float, data_format: str
) -> Tensor:
    """The paddings come in pairs: from the width back in 3-D, and from the height on in 2-D."""
    require_choice("mode", mode, _PAD_MODES)
    order = [4, 2, 0, 5, 3, 1] if node.type == "pad3d" else [0, 2, 1, 3]
    axes = [axis + (1 if is_last(data_format) else 2) for axis in range(len(order) // 2)]
    return x.op("Pad", paddings.gather(order), x.like(pad_value), axes, mode=_PAD_MODES[mode])


@converts("pixel_shuffle")
def pixel_shuffle(x: Tensor, *, upscale_factor: int, data_format: str = "NCHW") -> Tensor:
    y = channels_first(x, data_format).op("DepthToSpace", blocksize=upscale_factor, mode="CRD")
    return channels_back(y, 4, data_format)


@converts("pixel_unshuffle")
def pixel_unshuffle(x: Tensor, *, downscale_factor: int, data_format: str = "NCHW") -> Tensor:
    x, step = channels_first(x, data_format), downscale_factor
    height, width = x.size(2) / step, x.size(3) / step
    cells = x.reshape(x.sizes(0, 2), height, step, width, step).transpose(0, 1, 3, 5, 2, 4)
    return channels_back(cells.reshape(x.size(0), -1, height, width), 4, data_format)


@converts("channel_shuffle shuffle_channel", groups="group")
def channel_shuffle(x: Tensor, *, groups: int, data_format: str = "NCHW") -> Tensor:
    axis = 3 if is_last(data_format) else 1
    return x.gather(x.size(axis).arange().reshape(groups, -1).transpose(1, 0).reshape(-1), axis)


@converts("temporal_shift")
def temporal_shift(
    x: Tensor, *, seg_num: int, shift_ratio: float, data_format: str = "NCHW"
) -> Tensor:
    """Some channels come from the frame before, and as many from the frame after."""
    x = channels_first(x, data_format)
    clips = x.reshape(-1, seg_num, x.sizes(1)).op("Pad", [1, 1], None, [1])
    some = x.size(1).cast(np.float32) * shift_ratio
    bounds: list[tuple[Any, Any]] = [(0, some), (some, some * 2), (some * 2, END)]
    parts = [
        clips.slice(1, start, start + seg_num).slice(2, *channels)
        for start, channels in zip((0, 2, 1), bounds, strict=True)
    ]
    return channels_back(concat(parts, 2).reshape(x.sizes()), 4, data_format)


@converts("partial_concat partial_sum")
def of_columns(node: Node, inputs: list[Tensor], *, start_index: int, length: int) -> Tensor:
    parts = [x.slice(1, start_index).slice(1, 0, END if length < 0 else length) for x in inputs]
    return concat(parts, 1) if node.type == "partial_concat" else reduce(Tensor.__add__, parts)
