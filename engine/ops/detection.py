"""The ops of object detectors."""

from typing import Any

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.launch.views import INT
from clproof.engine.memory.storage import FLOAT
from clproof.engine.ops.ordering import sorted_positions
from clproof.engine.ops.selection import FLAG, POSITION, partitioned
from clproof.reference.ops.detection import (
    LONG_REGION,
    MAX_SAMPLES,
    Pooling,
    Suppression,
    bad_image,
)
from clproof.reference.shapes import Array


def non_max_suppression(
    builder: Builder, boxes: Operand, scores: Operand, *given: Array | None, center_point_box: int
) -> Operand:
    rule = Suppression.of(boxes.shape, scores.shape, *given)
    images, classes, length = scores.shape
    kept, flags = (builder.output((images * classes * rule.most,), each) for each in (INT, FLAG))
    y = builder.output((kept.size, 3), POSITION)
    if not y.size:
        return y
    order = sorted_positions(builder, scores, 2, length, largest=True)
    builder.launch(
        "suppress", FLOAT, images * classes,
        boxes, scores, order, kept, flags, (classes, length), rule.most, rule.overlap,
        rule.score is not None, rule.score or 0.0, bool(center_point_box),
    )  # fmt: skip
    places, count = partitioned(builder, flags, flags.size)
    builder.launch("name_boxes", FLOAT, kept.size, kept, places, count, y, classes, rule.most)
    return y.cut(0, count)


def roi_align(
    builder: Builder, x: Operand, regions: Operand, images: Operand, **attributes: Any
) -> Operand:
    how = Pooling(**attributes)
    y = builder.output(how.shape(x.shape, regions.shape, images.shape), x.storage)
    builder.launch(
        "roi_align", x.storage, y.size,
        x, regions, images, y, builder.alarm(bad_image(x.shape[0])), builder.alarm(LONG_REGION),
        x.shape, y.shape[2:], how.spatial_scale, how.shifted, how.sampling_ratio, MAX_SAMPLES,
        how.mode == "max",
    )  # fmt: skip
    return y


LAUNCHERS = {"NonMaxSuppression": non_max_suppression, "RoiAlign": roi_align}
