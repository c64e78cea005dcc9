"""Detection: anchors, the boxes that a network predicts, and the features within them."""

from math import sqrt

import numpy as np

from clproof.reference.errors import require
from clproof.reference.readers.paddle.converter import Node, converts, unsupported_if
from clproof.reference.readers.paddle.ops.movement import owners
from clproof.reference.readers.paddle.tensor import Tensor, concat


def _cells(x: Tensor) -> Tensor:
    """The column and the row of each pixel of `x`, as height, width, 2."""
    across, down = x.size(3).arange(), x.size(2).arange().unsqueeze(1)
    return x.like(concat([each.expand(x.sizes(2)).unsqueeze(-1) for each in (across, down)], -1))


def _extent(x: Tensor) -> Tensor:
    """Its width and height."""
    return x.like(x.sizes().gather([3, 2]))


@converts("yolo_box", "X ImgSize", "Boxes Scores")
def yolo_box(
    x: Tensor,
    image_size: Tensor,
    *,
    anchors: list[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    scale_x_y: float = 1,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    count, batch = len(anchors) // 2, x.size(0)
    # Batch, anchor, row, column, and then the box, its confidence and its classes.
    fields = x.slice(1, count) if iou_aware else x
    fields = fields.reshape(batch, count, class_num + 5, x.sizes(2)).transpose(0, 1, 3, 4, 2)
    confidence = fields.slice(4, 4, 5).op("Sigmoid")
    if iou_aware:
        overlap = x.slice(1, 0, count).unsqueeze(-1).op("Sigmoid").binary("Pow", iou_aware_factor)
        confidence = confidence.binary("Pow", 1 - iou_aware_factor) * overlap
    image = x.like(image_size).gather([1, 0], 1).unsqueeze(1, 2, 3)
    pixels = image / _extent(x)
    shift = fields.slice(4, 0, 2).op("Sigmoid") * scale_x_y - (scale_x_y - 1) / 2
    centre = (shift + _cells(x)) * pixels
    halves = np.reshape(anchors, (-1, 1, 1, 2)) / downsample_ratio / 2
    half = fields.slice(4, 2, 4).op("Exp") * halves * pixels
    low, high = centre - half, centre + half
    if clip_bbox:
        low, high = low.binary("Max", 0), high.binary("Min", image - 1)
    unsure = confidence < conf_thresh
    boxes = unsure.where(0, concat([low, high], -1))
    scores = unsure.where(0, fields.slice(4, 5).op("Sigmoid") * confidence)
    return boxes.reshape(batch, -1, 4), scores.reshape(batch, -1, class_num)


@converts("prior_box", "Input Image", "Boxes Variances")
def prior_box(
    x: Tensor,
    image: Tensor,
    *,
    min_sizes: list[float],
    max_sizes: list[float] | None,
    aspect_ratios: list[float],
    variances: list[float],
    flip: bool,
    clip: bool,
    step_w: float,
    step_h: float,
    offset: float,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Tensor, Tensor]:
    require(max(len(min_sizes), len(aspect_ratios)) <= 100, "it has over 100 sizes or ratios")
    ratios, sizes = [1.0], []
    for ratio in aspect_ratios:
        if all(abs(ratio - other) >= 1e-6 for other in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    for at, size in enumerate(min_sizes):
        shapes = [(size * sqrt(ratio), size / sqrt(ratio)) for ratio in ratios]
        if max_sizes:
            side = sqrt(size * max_sizes[at])
            shapes.insert(1 if min_max_aspect_ratios_order else len(shapes), (side, side))
        sizes += shapes
    extent = x.like(_extent(image))
    step = x.like([step_w, step_h]) if step_w and step_h else extent / _extent(x)
    centre, half = ((_cells(x) + offset) * step).unsqueeze(2), np.array(sizes) / 2
    boxes = concat([(centre - half) / extent, (centre + half) / extent], -1)
    return boxes.clip(0, 1) if clip else boxes, x.like(variances).expand(boxes.sizes())


def decoded(anchors: Tensor, deltas: Tensor, pixel: int, widest: float | None = None) -> Tensor:
    """`pixel` is 1 if a box includes its last row and column."""
    low, high = anchors.split(-1, 2)
    size, (shift, growth) = high - low + pixel, deltas.split(-1, 2)
    centre = shift * size + (low + size / 2)
    half = (growth if widest is None else growth.binary("Min", widest)).op("Exp") * size / 2
    return concat([centre - half, centre + half - pixel], -1)


@converts("box_coder", "PriorBox PriorBoxVar TargetBox", "OutputBox")
def box_coder(
    anchors: Tensor,
    variances: Tensor | None,
    deltas: Tensor,
    *,
    code_type: str,
    box_normalized: bool,
    variance: list[float] | None,
    axis: int = 0,
) -> Tensor:
    unsupported_if(code_type != "decode_center_size", "encoding boxes, which is for training")
    factors = variances.unsqueeze(axis) if variances else deltas.like(variance or 1)
    return decoded(anchors.unsqueeze(axis), deltas * factors, int(not box_normalized))


@converts("roi_align", "X ROIs RoisNum")
def roi_align(
    x: Tensor,
    boxes: Tensor,
    counts: Tensor | None,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    return x.op(
        "RoiAlign",
        boxes,
        owners(counts or boxes.size(0)),
        output_height=pooled_height,
        output_width=pooled_width,
        spatial_scale=spatial_scale,
        sampling_ratio=max(sampling_ratio, 0),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )


@converts(
    "distribute_fpn_proposals", "FpnRois RoisNum", "MultiFpnRois MultiLevelRoIsNum RestoreIndex"
)
def distribute(
    node: Node,
    boxes: Tensor,
    counts: Tensor | None,
    *,
    min_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = True,
) -> tuple[list[Tensor], list[Tensor], Tensor]:
    """Each box goes to the level of the pyramid that suits its size."""
    low, high = boxes.split(1, 2)
    sides = (high < low).where(0, high - low + int(pixel_offset))
    scale = sides.op("Sqrt").reduce("Prod", 1) / refer_scale + 1e-6
    level = (scale.op("Log") / np.log(2) + (refer_level - min_level)).op("Floor")
    level, counts = level.clip(0, len(node.results) - 1), counts or boxes.size(0)
    images = owners(counts).compare("Equal", counts.size(0).arange().unsqueeze(1))
    members = [level.compare("Equal", at) for at in range(len(node.results))]
    order = concat([boxes.size(0).arange().op("Compress", chosen) for chosen in members], 0)
    restore = order.op("ScatterElements", order, order.size(0).arange())
    return (
        [boxes.op("Compress", chosen, axis=0) for chosen in members],
        [(images & chosen).cast(np.int32).reduce("Sum", 1) for chosen in members],
        restore.cast(np.int32).unsqueeze(1),
    )
