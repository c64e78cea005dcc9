"""The ops of object detectors. Boxes, scores and regions stay in float in every precision."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from clproof.reference.errors import require, require_choice
from clproof.reference.graph import Node
from clproof.reference.interval import Interval, Values, ideal, open_result, rearrange, select
from clproof.reference.ops.grid import pixel_of
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Array, Shape, format_shape, limited, only_element
from clproof.reference.sums import dot

# Along each axis of a bin, in RoiAlign.
MAX_SAMPLES = 1024
LONG_REGION = f"a region is not finite, or needs over {MAX_SAMPLES:,} samples across one bin"


@dataclass(frozen=True)
class Suppression:
    most: int
    """Boxes for each class of each image."""
    overlap: float
    score: float | None

    @classmethod
    def of(cls, boxes: Shape, scores: Shape, *given: Array | None) -> "Suppression":
        require(
            len(scores) == 3 and boxes == (scores[0], scores[2], 4),
            f"boxes of {format_shape(boxes)} do not fit scores of {format_shape(scores)}",
        )
        names = ("max_output_boxes_per_class", "iou_threshold", "score_threshold")
        most, overlap, score = (
            None if x is None else only_element(name, x)
            for name, x in zip(names, (*given, None, None, None), strict=False)
        )
        require(0 <= (overlap or 0) <= 1, f"iou_threshold is {overlap}; it must be from 0 to 1")
        return cls(min(max(most or 0, 0), scores[2]), overlap or 0.0, score)


class _Undecided(Exception):
    """Rounding may decide whether a box is kept."""


def _decided(truths: Values) -> Array:
    if isinstance(truths, Interval) and (truths.low < truths.high).any():
        raise _Undecided
    return ideal(truths) > 0


def _at(x: Values, *index: object) -> Values:
    return rearrange(lambda array: np.asarray(array[index]), x)


def _candidates(scores: Values, least: float | None) -> Array:
    """From the highest score down. NaN is the highest, but passes no threshold."""
    order = np.lexsort((-ideal(scores), ~np.isnan(ideal(scores))))
    if least is not None:
        order = order[_decided(scores > least)[order]]
    _decided(_at(scores, order[:-1]) > _at(scores, order[1:]))
    return order


def _kept(low: Values, high: Values, left: Array, rule: Suppression) -> list[int]:
    """`low` and `high` are the corners of the boxes, and `left` the candidates."""
    sides, kept = high - low, list[int]()
    areas = _at(sides, ..., 0) * _at(sides, ..., 1)
    while left.size and len(kept) < rule.most:
        best, left = left[0], left[1:]
        kept.append(best)
        ends = np.minimum(_at(high, best), _at(high, left))
        shared = np.maximum(ends - np.maximum(_at(low, best), _at(low, left)), 0)
        common = _at(shared, ..., 0) * _at(shared, ..., 1)
        union = _at(areas, best) + _at(areas, left) - common
        left = left[~_decided(common > rule.overlap * union)]
    return kept


def non_max_suppression(
    boxes: Values, scores: Values, *given: Array | None, center_point_box: int
) -> Values:
    rule = Suppression.of(boxes.shape, scores.shape, *given)
    if isinstance(boxes, Interval) and not np.isfinite(boxes.ideal).all():
        return open_result(boxes.arithmetic)
    a, b = _at(boxes, ..., slice(2)), _at(boxes, ..., slice(2, 4))
    low, high = (
        (a - b * 0.5, a + b * 0.5) if center_point_box else (np.minimum(a, b), np.maximum(a, b))
    )
    chosen = []
    try:
        for image, kind in product(*map(range, scores.shape[:2] if rule.most else (0, 0))):
            left = _candidates(_at(scores, image, kind), rule.score)
            kept = _kept(_at(low, image), _at(high, image), left, rule)
            chosen += [(image, kind, box) for box in kept]
    except _Undecided:
        return open_result(boxes.arithmetic)
    return np.array(chosen, np.int64).reshape(-1, 3)


@dataclass(frozen=True)
class Pooling:
    """RoiAlign's attributes."""

    coordinate_transformation_mode: str
    mode: str
    output_height: int
    output_width: int
    sampling_ratio: int
    spatial_scale: float

    @property
    def shifted(self) -> bool:
        return self.coordinate_transformation_mode == "half_pixel"

    def shape(self, x: Shape, regions: Shape, images: Shape) -> Shape:
        require_choice("mode", self.mode, ("avg", "max"))
        modes = ("half_pixel", "output_half_pixel")
        require_choice("coordinate_transformation_mode", self.coordinate_transformation_mode, modes)
        require(len(x) == 4 and all(x[2:]), f"an input of {format_shape(x)} is no batch of images")
        require(
            len(images) == 1 and regions == (*images, 4),
            f"rois of {format_shape(regions)} do not fit batch_indices of {format_shape(images)}",
        )
        require(min(self.output_height, self.output_width) > 0, "the output needs a pixel")
        ratio = self.sampling_ratio
        require(0 <= ratio <= MAX_SAMPLES, f"sampling_ratio is {ratio}, not 0 to {MAX_SAMPLES:,}")
        return limited((regions[0], x[1], self.output_height, self.output_width))


def bad_image(count: int) -> str:
    return f"a batch index is out of range for {count} images"


def _taps(
    first: Values, last: Values, bins: int, side: int, how: Pooling
) -> tuple[Array, Values, Array]:
    """Along one axis, for each bin, sample and neighbour: its pixel and its weight.

    `side` names a zero. The third result has the bins where a device may find other pixels.
    """
    span = (last - first) * how.spatial_scale
    span = span if how.shifted else np.maximum(span, 1)
    count, uncertain = how.sampling_ratio, np.zeros((), bool)
    if not count:
        require(ideal(span) <= MAX_SAMPLES * bins, LONG_REGION)
        ends = (span.ideal, span.low, span.high) if isinstance(span, Interval) else (span,)
        counts = [np.ceil(np.maximum(end, 0) / bins) for end in ends]
        count, uncertain = int(counts[0]), np.ptp(counts) != 0
    start = first * how.spatial_scale - 0.5 * how.shifted
    steps = np.arange(bins * count).reshape(limited((bins, count))) + 0.5
    position = start + span / (bins * max(count, 1)) * steps
    sure, may = np.ones(position.shape, bool), np.ones(position.shape, bool)
    for truth in (position >= -1, position <= side):
        sure &= (truth.low if isinstance(truth, Interval) else truth) > 0
        may &= (truth.high if isinstance(truth, Interval) else truth) > 0
    position = np.minimum(np.maximum(position, 0), side - 1)
    pixel, doubt = pixel_of(np.floor, position)
    past = position - pixel
    pixels = np.where(sure[..., None], np.minimum(pixel[..., None] + [0, 1], side - 1), side)
    weights = rearrange(
        lambda *pair: np.where(sure[..., None], np.stack(pair, -1), 0), 1 - past, past
    )
    undecided = (may & (doubt | ~sure)).any(1) | uncertain
    return pixels.astype(np.int64), weights, undecided


def _pooled(x: Values, region: Values, how: Pooling) -> Values:
    """`x` is one image, with a last row and a last column of zeros."""
    (rows, down, open_rows), (columns, across, open_columns) = (
        _taps(_at(region, at), _at(region, at + 2), bins, side - 1, how)
        for at, bins, side in (
            (1, how.output_height, x.shape[1]),
            (0, how.output_width, x.shape[2]),
        )
    )
    samples, shape = rows.shape[1] * columns.shape[1], (x.shape[0], len(rows), len(columns))
    limited((*shape, 4 * samples))
    by_row, by_column = (
        (len(rows), 1, rows.shape[1] * 2, 1),
        (len(columns), 1, columns.shape[1] * 2),
    )
    values = _at(x, slice(None), rows.reshape(by_row), columns.reshape(by_column))
    weights = down.reshape(by_row) * across.reshape(by_column)
    if how.mode == "max" and samples:
        # As ONNX's cases have it, the largest weighted neighbour, and not the largest sample.
        y = select(lambda array: array.max((3, 4)), values * weights)
    else:
        total = dot(lambda a, b: (a * b).sum((-2, -1)), values, weights, terms=4 * samples)
        y = total / max(samples, 1)
    return y.or_anything(open_rows[:, None] | open_columns) if isinstance(y, Interval) else y


def roi_align(x: Values, regions: Values, images: Array, **attributes: Any) -> Values:
    how = Pooling(**attributes)
    shape = how.shape(x.shape, regions.shape, images.shape)
    require(((images >= 0) & (images < x.shape[0])).all(), bad_image(x.shape[0]))
    if 0 in shape:
        return np.zeros(shape)
    x = rearrange(lambda array: np.pad(array, [(0, 0), (0, 0), (0, 1), (0, 1)]), x)
    each = [_pooled(_at(x, image), _at(regions, i), how) for i, image in enumerate(images)]
    y = rearrange(lambda *arrays: np.stack(arrays), *each)
    wild = ~np.isfinite(ideal(regions)).all(1).reshape(-1, 1, 1, 1)
    return y.or_anything(wild) if isinstance(y, Interval) else y


def _unshifted_before_16(node: Node) -> Node:
    old = {"coordinate_transformation_mode": "output_half_pixel"} if node.version < 16 else {}
    return replace(node, attributes={**node.attributes, **old})


OPS = {
    "NonMaxSuppression": Op(
        non_max_suppression, static=(2, 3, 4), wide=(0, 1), shaped_by_data=True
    ),
    "RoiAlign": Op(roi_align, wide=(1,), upgrade=_unshifted_before_16),
}
