"""What ONNX leaves open about Resize."""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial, reduce
from math import floor

import numpy as np

from clproof.reference.graph import Node
from clproof.reference.interval import Interval, Values
from clproof.reference.sampling import COORDINATES, ROUNDINGS, Axis, resized_axes
from clproof.reference.shapes import Array
from clproof.reference.undeclared.normwise import Loosest

_TRANSFORM, _CROP = "coordinate_transformation_mode", "tf_crop_and_resize"
# Finer fractions than this leave a float too few bits for a position.
_FINEST = 256


def _axes(node: Node, inputs: Sequence[Values]) -> list[Axis]:
    attributes, (roi, scales, sizes) = node.attributes, (*inputs, None, None, None)[1:4]
    roi, policy = roi if attributes[_TRANSFORM] == _CROP else None, "keep_aspect_ratio_policy"
    return resized_axes(
        inputs[0].shape, roi, scales, sizes, attributes[policy], attributes.get("axes")
    )


def shape_is_open(node: Node, inputs: Sequence[Values]) -> bool:
    """ONNX's text multiplies a scale by the region, and exactly; its own code does neither."""
    scales = (*inputs, None, None)[2]
    if scales is None or not scales.size:
        return False
    return any(floor(a.old * (a.end - a.start) * a.scale) != a.new for a in _axes(node, inputs))


def open_samples(node: Node, inputs: Sequence[Values]) -> Array | bool:
    if node.attributes["mode"] != "nearest" and not isinstance(inputs[0], Interval):
        # How an interpolated value becomes a whole number.
        return True
    return reduce(np.logical_or.outer, map(partial(_doubtful, node), _axes(node, inputs)))


def _doubtful(node: Node, axis: Axis) -> Array:
    """The samples so near a jump that a position in floats may fall on either side."""
    transform, nearest = node.attributes[_TRANSFORM], node.attributes["mode"] == "nearest"
    if axis.old * axis.scale != axis.new and transform != "half_pixel_symmetric":
        # ONNX's text takes the ratio of the lengths, and its own code the scale that was given.
        return np.ones(axis.new, bool)
    by_ends = transform in (_CROP, "align_corners")
    step = Fraction(axis.old - 1 or 1, axis.new - 1 or 1) if by_ends else axis.scale
    # With powers of two alone, positions are exact by any method.
    whole = (step.numerator, step.denominator, axis.start.denominator, axis.end.denominator)
    if all(n.bit_count() == 1 and n <= _FINEST for n in whole):
        return np.zeros(axis.new, bool)

    def outcome(position: Fraction) -> tuple[int, bool]:
        pixel = ROUNDINGS[node.attributes["nearest_mode"]](position) if nearest else 0
        outside = transform == _CROP and not 0 <= position <= axis.old - 1
        return min(max(pixel, 0), axis.old - 1), outside

    error = Fraction(2 * float(Loosest().of_division(max(axis.old, axis.new))))
    centres = (COORDINATES[transform](i, axis) for i in range(axis.new))
    return np.array([outcome(c - error) != outcome(c + error) for c in centres], bool)
