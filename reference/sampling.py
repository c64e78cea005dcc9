"""Where Resize samples its input, and with what weights.

Coordinates are exact fractions, so that rounding never moves a sample across a pixel's edge.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, floor

import numpy as np

from clproof.reference.errors import require, require_choice
from clproof.reference.shapes import Array, Shape, limited, positive_axes

_HALF = Fraction(1, 2)
# Exact fractions take some microseconds for each output of an axis.
_LONGEST_AXIS = 1 << 22
# Samples further out than this would leave the 64 bits of an index.
_WIDEST_REGION = 1 << 20


@dataclass(frozen=True)
class Taps:
    """One row for each output of an axis: the inputs that it reads and their weights."""

    indices: Array
    weights: Array
    outside: Array
    """Outputs that take the extrapolation value instead."""


@dataclass(frozen=True)
class Axis:
    old: int
    new: int
    scale: Fraction = Fraction(1)
    start: Fraction = Fraction(0)
    end: Fraction = Fraction(1)


def _half_pixel(x: int, axis: Axis) -> Fraction:
    return (x + _HALF) / axis.scale - _HALF


def _crop(x: int, axis: Axis) -> Fraction:
    progress = Fraction(x, axis.new - 1) if axis.new > 1 else _HALF
    return (axis.start + progress * (axis.end - axis.start)) * (axis.old - 1)


COORDINATES: dict[str, Callable[[int, Axis], Fraction]] = {
    "half_pixel": _half_pixel,
    "asymmetric": lambda x, axis: x / axis.scale,
    "align_corners": lambda x, axis: Fraction(x * (axis.old - 1), max(axis.new - 1, 1)),
    "pytorch_half_pixel": lambda x, axis: _half_pixel(x, axis) if axis.new > 1 else Fraction(0),
    "half_pixel_symmetric": lambda x, a: _half_pixel(x, a) + (a.old - a.new / a.scale) / 2,
    "tf_half_pixel_for_nn": lambda x, axis: (x + _HALF) / axis.scale,
    "tf_crop_and_resize": _crop,
}

ROUNDINGS: dict[str, Callable[[Fraction], int]] = {
    "round_prefer_floor": lambda x: ceil(x - _HALF),
    "round_prefer_ceil": lambda x: floor(x + _HALF),
    "floor": floor,
    "ceil": ceil,
}


def resize_taps(
    shape: Shape,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
    *,
    mode: str,
    coordinate_transformation_mode: str,
    nearest_mode: str,
    cubic_coeff_a: float,
    exclude_outside: int,
    antialias: int,
    keep_aspect_ratio_policy: str,
    axes: list[int] | None = None,
    ceil_when_shrinking: bool = False,
) -> list[Taps]:
    """The taps of each axis of a tensor of `shape`."""
    require_choice("mode", mode, ("nearest", "linear", "cubic"))
    require_choice("coordinate_transformation_mode", coordinate_transformation_mode, COORDINATES)
    require_choice("nearest_mode", nearest_mode, ROUNDINGS)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    require(not crops or roi is not None, "tf_crop_and_resize needs roi")
    result = []
    for axis in resized_axes(
        shape, roi if crops else None, scales, sizes, keep_aspect_ratio_policy, axes
    ):
        if axis == Axis(axis.old, axis.old):
            rows = np.arange(axis.old).reshape(-1, 1)
            result.append(Taps(rows, np.ones(rows.shape), np.zeros(axis.old, bool)))
            continue
        centres = [COORDINATES[coordinate_transformation_mode](x, axis) for x in range(axis.new)]
        if mode == "nearest":
            nearest = ceil if ceil_when_shrinking and axis.scale < 1 else ROUNDINGS[nearest_mode]
            indices = np.array([nearest(x) for x in centres], int).reshape(-1, 1)
            weights = np.ones(indices.shape)
        else:
            squeeze = min(float(axis.scale), 1.0) if antialias and axis.new else 1.0
            indices, weights = _filter(centres, mode, squeeze, cubic_coeff_a)
            if exclude_outside:
                weights = np.where((indices < 0) | (indices >= axis.old), 0.0, weights)
            sums = weights.sum(axis=1, keepdims=True)
            weights = weights / np.where(sums == 0, 1.0, sums)
        outside = np.array([crops and not 0 <= x <= axis.old - 1 for x in centres], bool)
        result.append(Taps(np.clip(indices, 0, axis.old - 1), weights, outside))
    return result


def _filter(centres: list[Fraction], mode: str, squeeze: float, a: float) -> tuple[Array, Array]:
    """Taps of a triangle or of Keys's cubic; antialiasing stretches either by 1 / `squeeze`."""
    reach = ceil((1 if mode == "linear" else 2) / squeeze)
    steps = np.arange(1 - reach, reach + 1)
    left = np.array([floor(x) for x in centres], int).reshape(-1, 1)
    past_left = np.array([float(x % 1) for x in centres]).reshape(-1, 1)
    d = np.abs(steps - past_left) * squeeze
    if mode == "linear":
        return left + steps, np.maximum(1 - d, 0)
    near, far = (d - 1) * ((a + 2) * d * d - d - 1), a * (d - 1) * (d - 2) ** 2
    return left + steps, np.select([d <= 1, d < 2], [near, far], 0.0)


def resized_axes(
    shape: Shape,
    roi: Array | None,
    scales: Array | None,
    sizes: Array | None,
    policy: str,
    axes: list[int] | None,
) -> list[Axis]:
    require(shape, "a scalar cannot be resized")
    chosen = list(range(len(shape))) if axes is None else positive_axes(axes, len(shape))
    # Before opset 13, an input that is not used had to be an empty tensor.
    given = [vector for vector in (scales, sizes) if vector is not None and vector.size]
    require(len(given) == 1, "exactly one of scales and sizes must be given")
    amounts, old = given[0], [shape[axis] for axis in chosen]
    require(amounts.shape == (len(chosen),), f"scales or sizes must hold {len(chosen)} numbers")
    if amounts is scales:
        require(np.isfinite(amounts).all() and (amounts > 0).all(), "scales must be above 0")
        factors = [Fraction(float(scale)) for scale in amounts]
        # In float, as exporters mean it: 10 * 0.7f is 7, though the exact product is just under.
        with np.errstate(over="ignore"):
            products = np.array(old, np.float32) * amounts
        require(np.isfinite(products).all(), f"scales {amounts.tolist()} are too large")
        new = list(map(floor, products))
    else:
        new, factors = _from_sizes(old, amounts.tolist(), policy)
    region = [Fraction(0)] * len(chosen) + [Fraction(1)] * len(chosen)
    if roi is not None:
        require(
            roi.shape == (len(region),) and all(abs(x) <= _WIDEST_REGION for x in roi.tolist()),
            f"roi must hold {len(region)} finite numbers, within {_WIDEST_REGION:,} of 0",
        )
        region = [Fraction(float(edge)) for edge in roi]
    result = [Axis(length, length) for length in shape]
    for i, axis in enumerate(chosen):
        result[axis] = Axis(old[i], new[i], factors[i], region[i], region[i + len(chosen)])
        require(
            new[i] <= max(old[i], _LONGEST_AXIS),
            f"axis {axis} would grow to {new[i]:,} elements, past the limit of {_LONGEST_AXIS:,}",
        )
    limited(tuple(axis.new for axis in result))
    return result


def _from_sizes(old: list[int], sizes: list[int], policy: str) -> tuple[list[int], list[Fraction]]:
    require_choice("keep_aspect_ratio_policy", policy, ("stretch", "not_larger", "not_smaller"))
    pairs = list(zip(old, sizes, strict=True))
    require(
        all(size == 0 or (size > 0 and length > 0) for length, size in pairs),
        f"axes of lengths {old} cannot be resized to {sizes}",
    )
    factors = [Fraction(size, length) if length else Fraction(1) for length, size in pairs]
    if policy == "stretch":
        return sizes, factors
    factor = min(factors) if policy == "not_larger" else max(factors)
    return [floor(factor * length + _HALF) for length in old], [factor] * len(old)
