"""Resize."""

from typing import Any

import numpy as np

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy
from clproof.reference.sampling import COORDINATES, ROUNDINGS
from clproof.reference.shapes import Shape

_SCALES = (1.0, 2.0, 0.5, 3.0, 1.5, 0.6, 0.75, 1.3, 0.34, 4.0)
_EDGES = (0.0, 1.0, 0.25, 0.6, -0.3, 1.2)
_ONLY_IN_OPSET_11 = "tf_half_pixel_for_nn"


def resize(d: Drawer) -> Call:
    if d.large:
        shape: Shape = (1, 8, 256 + d.integer(0, 9), 256 + d.integer(0, 9))
    else:
        rank = 4 if d.images else d.one_of([4, 1, 2, 3, 5])
        leading = 9 if d.images else 3
        shape = tuple(d.length(17 if axis >= rank - 2 else leading) for axis in range(rank))
    attributes = _method(d)
    coordinates = attributes["coordinate_transformation_mode"]
    old_opset = coordinates == _ONLY_IN_OPSET_11

    # Mostly the last two axes, as in an image; any of them may be resized.
    every = list(range(len(shape)))
    resized = d.permutation(every)[:3] if not (d.large or d.images) and d.rarely() else every[-2:]
    listed = every
    if not old_opset and d.rarely(3):
        listed = d.permutation(resized)
        attributes["axes"] = [axis - len(shape) if d.flag() else axis for axis in listed]
    choices = _SCALES[:3] if d.large else _SCALES
    factors = [d.one_of(choices) if axis in resized else 1.0 for axis in listed]

    scales = sizes = roi = None
    if d.flag():
        wanted = [max(round(shape[a] * f), 1) for a, f in zip(listed, factors, strict=True)]
        sizes = np.array(wanted, np.int64)
        if "axes" in attributes:
            attributes["keep_aspect_ratio_policy"] = d.one_of(
                ["stretch", "not_larger", "not_smaller"]
            )
    else:
        scales = np.array(factors, np.float32)
    cropped = resized
    if coordinates == "tf_crop_and_resize":
        # An axis can be cropped and yet keep its length.
        cropped = [1, *resized] if d.images and d.rarely(3) else resized
        edges = [(d.one_of(_EDGES), d.one_of(_EDGES)) if a in cropped else (0, 1) for a in listed]
        roi = np.array(edges, np.float32).T.ravel()
        attributes["extrapolation_value"] = d.one_of([0.0, 10.0, 0.5])
    if not old_opset:
        inputs = [d.tensor(shape), roi, scales, sizes]
        return Call(inputs, attributes, leaves_images=cropped != resized)
    attributes.pop("antialias", None)
    unused = np.zeros(0, np.float32)
    return Call(
        [d.tensor(shape), unused, unused if scales is None else scales, sizes], attributes, opset=11
    )


def _method(d: Drawer) -> dict[str, Any]:
    # ONNX does not say how an interpolated integer is rounded.
    mode = d.one_of(["nearest", "linear", "cubic"]) if d.dtype.kind == "f" else "nearest"
    attributes: dict[str, Any] = {
        "mode": mode,
        "coordinate_transformation_mode": d.one_of(list(COORDINATES)),
    }
    if mode == "nearest":
        return attributes | {"nearest_mode": d.one_of(list(ROUNDINGS))}
    if mode == "cubic":
        attributes["cubic_coeff_a"] = d.one_of([-0.75, -0.5])
    return attributes | {"antialias": d.integer(0, 1), "exclude_outside": d.integer(0, 1)}


STRATEGIES = {"Resize": OpStrategy(resize, ("int32", "int8", "uint8"), examples=120)}
