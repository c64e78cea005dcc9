"""Detection: choosing among boxes that overlap.

A box that is out of the running gets a score 1 below the threshold. Halves can hold that.
"""

from math import log

import numpy as np

from clproof.reference.readers.paddle.converter import converts, unsupported_if
from clproof.reference.readers.paddle.ops.boxes import decoded
from clproof.reference.readers.paddle.ops.movement import owners
from clproof.reference.readers.paddle.tensor import Tensor, concat

_ALL = 2**31 - 1
_WIDEST_GROWTH = log(1000 / 16)


def _suppress(
    boxes: Tensor, scores: Tensor, pixel: int, most: int, overlap: float, least: float
) -> Tensor:
    """The batch, class and box of those that stay, in that order and then by falling score."""
    low, high = boxes.cast(np.float32).split(-1, 2)
    # ONNX would turn a box round whose corners are swapped. For Paddle it is empty.
    corners = concat([low, (high < low).where(low, high + pixel)], -1)
    limits = [most if most > 0 else _ALL], [float(overlap)], [float(least)]
    return corners.op("NonMaxSuppression", scores.cast(np.float32), *limits, dtype=np.int64)


def _best(scores: Tensor, most: int) -> list[Tensor]:
    return scores.top(scores.size(-1).binary("Min", most if most >= 0 else _ALL))


def _without_class(scores: Tensor, axis: int, label: int, out: float) -> Tensor:
    if label < 0:
        return scores
    is_label = scores.size(axis).arange().compare("Equal", label)
    return is_label.unsqueeze(*range(1, 3 - axis)).where(out, scores)


def _of_each(images: Tensor, count: Tensor) -> Tensor:
    """For each image, which of the boxes are its own."""
    return images.compare("Equal", count.arange().unsqueeze(1))


def _detections(
    labels: Tensor, scores: Tensor, boxes: Tensor, indices: Tensor, own: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    rows = concat([scores.like(labels).unsqueeze(1), scores.unsqueeze(1), boxes], 1)
    return rows, indices.cast(np.int32).unsqueeze(1), own.cast(np.int32).reduce("Sum", 1)


@converts(
    "multiclass_nms3 /multiclass_nms2 /multiclass_nms",
    "BBoxes Scores RoisNum",
    "Out Index NmsRoisNum",
)
def multiclass_nms(
    boxes: Tensor,
    scores: Tensor,
    counts: Tensor | None,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float,
    background_label: int,
    normalized: bool = True,
    nms_eta: float = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    """Either the classes of an image share its boxes, or each region has a box for each class."""
    unsupported_if(nms_eta < 1, "a threshold that adapts")
    unsupported_if(boxes.shape[-1] not in (4, -1), "boxes that are polygons")
    shared, out = scores.rank == 3, score_threshold - 1
    if shared:
        count, classes, regions = (scores.size(axis) for axis in range(3))
    else:
        # Boxes must be shared along ONNX's second axis, so classes and images change places.
        counts = counts or scores.size(0)
        count, classes, regions = counts.size(0), scores.size(1), scores.size(0)
        scores = _of_each(owners(counts), count).where(scores.transpose(1, 0).unsqueeze(1), out)
        boxes = boxes.transpose(1, 0, 2)
    scores = _without_class(scores, int(shared), background_label, out)
    if nms_top_k >= 0:
        values, places = _best(scores, nms_top_k)
        scores = (
            scores.like(out).expand(scores.sizes()).op("ScatterElements", places, values, axis=2)
        )
    found = _suppress(
        boxes, scores, int(not normalized), keep_top_k, nms_threshold, score_threshold
    )

    own = _of_each(found.gather(int(not shared), 1), count)
    values, places = _best(own.where(scores.op("GatherND", found), out), keep_top_k)
    kept = places.op("Compress", (values > score_threshold - 0.5).reshape(-1))
    # Paddle lists them by image and class, and then by score if boxes are shared, or else by box.
    first, second, box = (found.gather(kept).gather(at, 1) for at in range(3))
    keys = kept if shared else (second * classes + first) * regions + box
    found = found.gather(kept.gather(keys.top(keys.size(0), largest=False)[1]))
    first, second, box = (found.gather(at, 1) for at in range(3))
    return _detections(
        second if shared else first,
        scores.op("GatherND", found),
        boxes.op("GatherND", found.gather([0, 2], 1)),
        first * regions + box if shared else box * classes + first,
        _of_each(first if shared else second, count),
    )


def _overlaps(boxes: Tensor, pixel: int) -> Tensor:
    """The intersection over the union of each pair along the last axis but one."""
    low, high = boxes.split(-1, 2)

    def area(low: Tensor, high: Tensor) -> Tensor:
        return (high < low).where(0, high - low + pixel).reduce("Prod", -1)

    own = area(low, high)
    shared = area(
        low.unsqueeze(-2).op("Max", low.unsqueeze(-3)),
        high.unsqueeze(-2).op("Min", high.unsqueeze(-3)),
    )
    return (shared > 0).where(shared / (own.unsqueeze(-1) + own.unsqueeze(-2) - shared), 0)


@converts("matrix_nms", "BBoxes Scores", "Out Index RoisNum")
def matrix_nms(
    boxes: Tensor,
    scores: Tensor,
    *,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool,
    gaussian_sigma: float,
    background_label: int,
    normalized: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Each score decays by its overlap with better boxes, less so if those have decayed too."""
    scores = _without_class(scores, 1, background_label, score_threshold - 1)
    most = (scores > score_threshold).cast(np.int64).reduce("Sum", 2).reduce("Max")
    most = most.clip(1, nms_top_k if nms_top_k > 0 else None)
    values, places = scores.top(most)
    places = places + (scores.size(0).arange() * scores.size(2)).unsqueeze(1, 2)
    boxes = boxes.reshape(-1, 4)
    overlaps = _overlaps(boxes.gather(places), int(not normalized)).op("Trilu", 1)
    worst = overlaps.reduce("Max", 2).unsqueeze(-1)
    if use_gaussian:
        decays = ((worst * worst - overlaps * overlaps) * gaussian_sigma).op("Exp")
    else:
        decays = (worst < 1).where((1 - overlaps) / (1 - worst), 1)
    decayed = (values > score_threshold).where(values * decays.reduce("Min", 2), post_threshold - 1)
    values, order = _best(decayed.op("Flatten"), keep_top_k)
    stays = values > post_threshold
    places = places.op("Flatten").op("GatherElements", order, axis=1)
    labels, values, places = (
        each.op("Compress", stays.reshape(-1)) for each in (order / most, values, places)
    )
    return _detections(labels, values, boxes.gather(places), places, stays)


@converts("nms", "Boxes", "KeepBoxesIdxs", threshold="iou_threshold")
def nms(boxes: Tensor, *, threshold: float) -> Tensor:
    """The boxes come best first."""
    ranks = (boxes.size(0) - boxes.size(0).arange()).unsqueeze(0, 1)
    return _suppress(boxes.unsqueeze(0), ranks, 0, _ALL, threshold, 0).gather(2, 1)


@converts(
    "generate_proposals/generate_proposals_v2",
    "Scores BboxDeltas ImShape Anchors Variances",
    "RpnRois RpnRoiProbs RpnRoisNum",
    pre_nms_top_n="pre_nms_topN",
    post_nms_top_n="post_nms_topN",
)
def proposals(
    scores: Tensor,
    deltas: Tensor,
    image_size: Tensor,
    anchors: Tensor,
    variances: Tensor,
    *,
    pre_nms_top_n: int,
    post_nms_top_n: int,
    nms_thresh: float,
    min_size: float,
    eta: float = 1,
    pixel_offset: bool = True,
) -> tuple[Tensor, Tensor, Tensor]:
    unsupported_if(eta < 1 or nms_thresh <= 0, "a threshold that adapts, or none")
    count, pixel = scores.size(0), int(pixel_offset)
    scores, best = _best(scores.transpose(0, 2, 3, 1).op("Flatten"), pre_nms_top_n or -1)
    deltas = deltas.transpose(0, 2, 3, 1).reshape(count, -1, 4)
    deltas = deltas.op("GatherND", best.unsqueeze(-1), batch_dims=1)
    anchors, variances = (each.reshape(-1, 4).gather(best) for each in (anchors, variances))
    boxes = decoded(anchors, deltas * variances, pixel, _WIDEST_GROWTH)
    corner = image_size.gather([1, 0, 1, 0], 1).unsqueeze(1) - pixel
    boxes = boxes.binary("Min", corner).binary("Max", 0)
    low, high = boxes.split(-1, 2)
    fits = (high - low + pixel).reduce("Min", -1) >= max(min_size, 1)
    # Scores may be logits, so their order stands in for them.
    ranks = scores.size(1) - scores.size(1).arange()
    # An image in which no box is large enough gets one box of zeros.
    stand_in = ~fits.reduce("Max", 1, keep=True) & ranks.compare("Equal", 1)
    ranks = fits.op("Or", stand_in).where(ranks, 0).unsqueeze(1)
    found = _suppress(boxes, ranks, pixel, post_nms_top_n, nms_thresh, 0.5).gather([0, 2], 1)
    return (
        fits.unsqueeze(-1).where(boxes, 0).op("GatherND", found),
        fits.where(scores, 0).op("GatherND", found).unsqueeze(1),
        _of_each(found.gather(0, 1), count).cast(np.int32).reduce("Sum", 1),
    )
