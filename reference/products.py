"""Products, bounded for a float accumulator that multiplies in any order."""

from collections.abc import Callable
from math import expm1, log1p

import numpy as np

from clproof.reference.arithmetic import FLOAT_MAX, FLOAT_MIN_NORMAL
from clproof.reference.interval import Interval, Values
from clproof.reference.shapes import Array

# Below this, floats hold every whole number.
_EXACT_LIMIT = 2.0**24


def product(multiply: Callable[[Array], Array], x: Values, *, roundings: int) -> Values:
    """Apply a map whose results are products of elements, with at most `roundings` steps each."""
    if not isinstance(x, Interval):
        return multiply(x)
    x, arithmetic, roundings = x.flushed(), x.arithmetic, max(roundings, 0)

    def any_factor(condition: Array) -> Array:
        return multiply(np.where(condition, 0.0, 1.0)) == 0

    finite = np.isfinite(x.low) & np.isfinite(x.high)
    size = np.where(finite, np.abs(x.ideal), 1.0)
    reach = size + np.where(finite, np.maximum(x.high - x.ideal, x.ideal - x.low), 0.0)
    # No partial product, in any order, is larger than that of all the factors above 1.
    peak, magnitude = multiply(np.maximum(reach, 1.0)), multiply(reach)
    growth = expm1(roundings * log1p(arithmetic.unit_roundoff + 2.0**-52))
    error = growth * magnitude + roundings * arithmetic.underflow * peak * (1 + growth)
    exact = ~any_factor(size != np.rint(size)) & (peak <= _EXACT_LIMIT)
    error = np.where(exact, 0.0, error) + (magnitude - multiply(size))

    is_nan = any_factor(np.isnan(x.low))
    ideal, error = multiply(x.ideal), np.where(np.isfinite(error), error, 0.0)
    result = Interval(ideal, ideal - error, ideal + error, np.isnan(ideal), arithmetic)
    # An infinity that meets a partial product which has underflowed gives NaN.
    trough = multiply(np.minimum(np.where(reach > size, 0.0, size), 1.0))
    may_vanish = any_factor(~finite) & (trough < 2 * FLOAT_MIN_NORMAL * (1 + growth))
    doubtful = any_factor(x.nan | (~finite & (x.low != x.high)))
    return result.or_anything(((peak * (1 + growth) > FLOAT_MAX) | may_vanish | doubtful) & ~is_nan)
