"""Interpolation, and sampling at a grid."""

import numpy as np

from clproof.reference.errors import require
from clproof.reference.readers.paddle.converter import Ints, Node, converts, unsupported_if
from clproof.reference.readers.paddle.ops.movement import channels_back, channels_first
from clproof.reference.readers.paddle.tensor import Tensor, concat

_MODES = {"nearest": "nearest", "bicubic": "cubic"}
_MODES |= dict.fromkeys(["linear", "bilinear", "trilinear"], "linear")


@converts(
    " ".join(f"{method}_interp /{method}_interp_v2" for method in _MODES),
    "X OutSize SizeTensor Scale",
    data_format="data_layout",
)
def interpolate(
    node: Node,
    x: Tensor,
    out_size: Ints | None,
    size_tensor: Ints | None,
    scale: Tensor | None,
    *,
    out_d: int = -1,
    out_h: int = -1,
    out_w: int = -1,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
) -> Tensor:
    x = channels_first(x, data_format)
    mode, axes = _MODES[node.type.partition("_")[0]], list(range(2, x.rank))
    sizes: Tensor | None = size_tensor or out_size
    scales = None
    if (
        not sizes
        and scale
        and (scale.value is None or (scale.value.size and scale.value.min() > 0))
    ):
        scales = scale.cast(np.float32).reshape(-1).slice(0, 0, len(axes)).expand(len(axes))
        # The ops of Paddle 1 go by the ratio of the sizes, once the scale has given them.
        if not (node.is_pir or node.type.endswith("_v2")):
            sizes, scales = x.ints(scales * x.sizes(2)), None
    elif not sizes:
        sizes = x.ints([out_d, out_h, out_w][3 - len(axes) :])
    if align_corners:
        coordinates = "align_corners"
    elif mode == "nearest" or (mode == "linear" and align_mode == 1):
        coordinates = "asymmetric"
    else:
        coordinates = "pytorch_half_pixel"
        single = sizes and sizes.value is not None and 1 in sizes.value
        unsupported_if(mode == "cubic" and single, "bicubic interpolation to a length of 1")
    y = x.op(
        "Resize",
        None,
        scales,
        sizes,
        axes=axes,
        mode=mode,
        coordinate_transformation_mode=coordinates,
        nearest_mode="round_prefer_ceil" if align_corners else "floor",
    )
    return channels_back(y, x.rank, data_format)


@converts("grid_sample/grid_sampler", "X Grid", "Output")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Tensor:
    mode = _MODES.get(mode, mode)
    return x.op(
        "GridSample", grid, mode=mode, padding_mode=padding_mode, align_corners=int(align_corners)
    )


@converts("affine_grid", "Theta OutputShape", "Output")
def affine_grid(theta: Tensor, output_shape: Ints, *, align_corners: bool = True) -> Tensor:
    rank, image = theta.shape[1], output_shape.slice(0, 2)
    require(rank in (2, 3), "theta must have 2 or 3 rows")
    columns = [theta.like(1)]
    for axis in range(rank):
        length = theta.like(image.gather(axis))
        span = (length - 1).binary("Max", 1) if align_corners else length
        centres = (length.arange() * 2 + int(not align_corners)) / span - 1
        columns.insert(0, centres.unsqueeze(*range(1, rank - axis)))
    points = concat([column.expand(image).reshape(-1, 1) for column in columns], 1)
    return points.op("MatMul", theta.transpose(0, 2, 1)).reshape(-1, image, rank)
