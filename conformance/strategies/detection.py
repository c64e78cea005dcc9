"""Boxes that crowd each other, and regions that leave their image, are flat or are reversed."""

import numpy as np

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy

_UNSHIFTED = 10


def non_max_suppression(d: Drawer) -> Call:
    images, classes, centred = d.length(2), d.length_or_zero(3), d.flag()
    count = 20_000 + d.length(9) if d.large else d.length_or_zero(70)
    centres, sides = (d.uniform((images, count, 2)) * reach for reach in (d.one_of([8, 2, 40]), 8))
    turned = sides / 2 * np.where(d.uniform(sides.shape) < 0.2, -1, 1)
    boxes = np.concatenate([centres, sides] if centred else [centres - turned, centres + turned], 2)
    scores = d.uniform((images, classes, count))
    if d.rarely():
        # Equal scores, and overlaps that meet the threshold exactly.
        boxes, scores = np.rint(boxes), np.rint(scores * 4) / 4
    elif d.rarely():
        scores = d.tensor(scores.shape, np.dtype(np.float32))
    most = np.array([d.length_or_zero(8) if d.large or d.flag() else 2**40])
    limits = [np.array([d.one_of(each)], np.float32) for each in ([0.5, 0, 0.1, 1], [0.25, 0, 0.9])]
    given = [most, *(None if d.rarely() else limit for limit in limits)]
    inputs = [boxes.astype(np.float32), scores.astype(np.float32), *given]
    return Call(inputs, {"center_point_box": int(centred)})


def roi_align(d: Drawer) -> Call:
    shape = (1, 32, 128, 128) if d.large else (d.length(2), *(d.length(n) for n in (5, 17, 17)))
    count, scale, old = d.length_or_zero(4), d.one_of([1.0, 0.25, 0.0625, 1.5]), d.rarely()
    corners = np.sort(d.uniform((count, 2, 2)), 1) * 1.5 - 0.25
    kinds = d.uniform((count, 1, 2))
    corners = np.select([kinds < 0.1, kinds < 0.2], [corners[:, :1], corners[:, ::-1]], corners)
    regions = (corners * [shape[3], shape[2]] / scale).reshape(count, 4)
    regions = np.rint(regions) if d.rarely() else regions
    images = np.abs(d.indices((count,), shape[0])) % shape[0]
    shifts = [None] if old else ["half_pixel", "half_pixel", "output_half_pixel"]
    attributes = {
        "coordinate_transformation_mode": d.one_of(shifts),
        "mode": d.one_of(["avg", "max"]),
        "output_height": d.length(7),
        "output_width": d.length(7),
        "sampling_ratio": d.one_of([0, 0, 0, 1, 2, 3]),
        "spatial_scale": scale,
    }
    inputs = [d.tensor(shape), regions.astype(d.dtype), images]
    return Call(inputs, attributes, opset=_UNSHIFTED if old else None)


STRATEGIES = {
    "NonMaxSuppression": OpStrategy(non_max_suppression, examples=20),
    "RoiAlign": OpStrategy(roi_align, examples=20),
}
