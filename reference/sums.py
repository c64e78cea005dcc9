"""Sums and sums of products, bounded for a float accumulator that adds in any order."""

from collections.abc import Callable
from math import expm1, log1p, prod

import numpy as np

from clproof.reference.arithmetic import FLOAT_MAX, Arithmetic
from clproof.reference.interval import Interval, Values
from clproof.reference.shapes import Array

# Below this, floats hold every whole number, so no partial sum of whole numbers is rounded.
_EXACT_LIMIT = 2.0**24


def total(x: Values, axes: tuple[int, ...]) -> Values:
    """The sum over `axes`, which stay with length 1."""
    terms = prod(x.shape[axis] for axis in axes)
    return weighted_sum(lambda array: array.sum(axes, keepdims=True), x, roundings=terms - 1)


def mean(x: Values, axes: tuple[int, ...]) -> Values:
    return total(x, axes) / prod(x.shape[axis] for axis in axes)


def weighted_sum(
    linear: Callable[[Array], Array],
    x: Values,
    *,
    roundings: int,
    absolute: Callable[[Array], Array] | None = None,
) -> Values:
    """Apply a linear map in which no term is rounded more than `roundings` times.

    `absolute` is the map with each weight's magnitude; without it the weights must all be 1.
    """
    if not isinstance(x, Interval):
        return linear(x)
    x = x.flushed()
    spread, magnitude = absolute or linear, _magnitude(x)
    return _bounded(
        linear(x.ideal),
        magnitude=spread(magnitude),
        inherited=spread(_radius(x)),
        rounding=spread(_rounding(x)) if np.any(x.rounding) else 0.0,
        roundings=max(roundings, 0),
        whole=absolute is None and _is_whole(x),
        doubtful=spread(_is_doubtful(x) * 1.0) > 0,
        arithmetic=x.arithmetic,
    )


def dot(
    bilinear: Callable[[Array, Array], Array],
    x: Values,
    w: Values,
    bias: Values | None = None,
    *,
    terms: int,
) -> Values:
    """Apply a map that sums at most `terms` products of `x` and `w`, and add `bias`."""
    if not isinstance(x, Interval):
        return bilinear(x, w) if bias is None else bilinear(x, w) + bias
    x, w = x.flushed(), w.flushed()
    b = Interval.exactly(np.zeros(()), x.arithmetic) if bias is None else bias.flushed()
    x_size, w_size, x_radius, w_radius = _magnitude(x), _magnitude(w), _radius(x), _radius(w)
    inherited, doubtful = _radius(b), _is_doubtful(b)
    if x_radius.any() or w_radius.any():
        inherited = inherited + bilinear(x_radius, w_size) + bilinear(x_size, w_radius)
        # Infinity times a value that may have been flushed is NaN or infinity.
        for first, second in ((np.isinf(x.ideal), w_radius > 0), (x_radius > 0, np.isinf(w.ideal))):
            doubtful = doubtful | (bilinear(first * 1.0, second * 1.0) > 0)
    if _is_doubtful(x).any() or _is_doubtful(w).any():
        doubtful = doubtful | (bilinear(_is_doubtful(x) * 1.0, np.ones(w.shape)) > 0)
        doubtful = doubtful | (bilinear(np.ones(x.shape), _is_doubtful(w) * 1.0) > 0)
    rounding = b.rounding
    if np.any(x.rounding):
        rounding = rounding + bilinear(_rounding(x), w_size)
    if np.any(w.rounding):
        rounding = rounding + bilinear(x_size, _rounding(w))
    return _bounded(
        bilinear(x.ideal, w.ideal) + b.ideal,
        magnitude=bilinear(x_size, w_size) + _magnitude(b),
        inherited=inherited,
        rounding=rounding,
        roundings=terms + (bias is not None),
        whole=_is_whole(x) and _is_whole(w) and _is_whole(b),
        doubtful=doubtful,
        arithmetic=x.arithmetic,
    )


def _bounded(
    ideal: Array,
    *,
    magnitude: Array,
    inherited: Array,
    rounding: Array | float,
    roundings: int,
    whole: bool,
    doubtful: Array,
    arithmetic: Arithmetic,
) -> Interval:
    """The worst case of rounding a sum whose finite terms' magnitudes add up to `magnitude`."""
    # 2^-52 covers the rounding of this float64 computation itself.
    growth = expm1(roundings * log1p(arithmetic.unit_roundoff + 2.0**-52))
    error = growth * magnitude + 2 * roundings * arithmetic.underflow
    if whole:
        error = np.where(magnitude <= _EXACT_LIMIT, 0.0, error)
    error = error + inherited * (1 + 2.0**-50)
    result = Interval(ideal, ideal - error, ideal + error, np.isnan(ideal), arithmetic, rounding)
    may_overflow = (magnitude + error > FLOAT_MAX) & ~np.isnan(ideal)
    return result.or_anything(may_overflow | doubtful)


def _finite(array: Array) -> Array:
    return array if (finite := np.isfinite(array)).all() else np.where(finite, array, 0.0)


def _magnitude(x: Interval) -> Array:
    if x.low is x.high:
        return np.abs(_finite(x.low))
    return np.maximum(np.abs(_finite(x.low)), np.abs(_finite(x.high)))


def _radius(x: Interval) -> Array:
    if x.low is x.high is x.ideal:
        return np.zeros(x.shape)
    return np.maximum(_finite(x.high - x.ideal), _finite(x.ideal - x.low))


def _rounding(x: Interval) -> Array:
    return _finite(np.broadcast_to(x.rounding, x.shape))


def _is_doubtful(x: Interval) -> Array:
    """Where the device may hold a finite number, an infinity or NaN, and we cannot say which."""
    if x.low is x.high:
        return x.nan & ~np.isnan(x.low)
    return (x.nan & ~np.isnan(x.low)) | ((np.isinf(x.low) | np.isinf(x.high)) & (x.low != x.high))


def _is_whole(x: Interval) -> bool:
    value = _finite(x.ideal)
    return bool((value == np.rint(value)).all()) and not _radius(x).any()
