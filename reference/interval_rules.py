"""The range of each numpy function on intervals, with what OpenCL allows its built-in."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from itertools import product

import numpy as np

from clproof.reference.arithmetic import round_nearest
from clproof.reference.interval import Interval, Values, select
from clproof.reference.shapes import Array

_Function = Callable[[Array], Array]
_ERF = np.frompyfunc(math.erf, 1, 1)


def erf(x: Values) -> Values:
    """numpy has none."""
    return _ERF(x) if isinstance(x, Interval) else np.asarray(_ERF(x), np.float64)


def _ends(x: Interval) -> tuple[Array, ...]:
    return (x.low,) if x.low is x.high else (x.low, x.high)


def _has_zero(x: Interval) -> Array:
    return (x.low <= 0) & (x.high >= 0)


def _has_infinity(x: Interval) -> Array:
    return np.isinf(x.low) | np.isinf(x.high)


def _from_corners(operation: np.ufunc, a: Interval, b: Interval) -> Interval:
    """The range of an operation that takes its extremes at the ends of its operands.

    Where float64 itself may have rounded, a corner moves outwards by one step. It is wide enough
    that rounding a sum or product of two floats twice is harmless.
    """
    lows, highs, nan = [], [], a.nan | b.nan
    ends = ([(end, round_nearest(end) != end) for end in _ends(each)] for each in (a, b))
    for (x, x_is_wide), (y, y_is_wide) in product(*ends):
        low = high = corner = operation(x, y)
        if (inexact := x_is_wide | y_is_wide).any():
            step = np.abs(corner) * 2.0**-52
            moves = inexact & (step > 0) & (step < np.inf)
            low, high = (np.where(moves, end, corner) for end in (corner - step, corner + step))
        lows.append(low)
        highs.append(high)
        nan = nan | np.isnan(corner)
    low, high = reduce(np.fmin, lows), reduce(np.fmax, highs)
    result = Interval(operation(a.ideal, b.ideal), low, high, nan, a.arithmetic)
    if not (unbounded := a.unbounded | b.unbounded).any():
        return result
    return result.or_anything(unbounded & ~np.isnan(a.low) & ~np.isnan(b.low))


def _add(a: Interval, b: Interval) -> Interval:
    return _from_corners(np.add, a, b).rounded()


def _negative(x: Interval) -> Interval:
    low = -x.high
    return replace(x, ideal=-x.ideal, low=low, high=low if x.low is x.high else -x.low)


def _multiply(a: Interval, b: Interval) -> Interval:
    zero_times_infinity = (_has_zero(a) & _has_infinity(b)) | (_has_infinity(a) & _has_zero(b))
    return _from_corners(np.multiply, a, b).or_nan(zero_times_infinity).rounded()


def _divide(a: Interval, b: Interval) -> Interval:
    quotient = _from_corners(np.divide, a, b)
    quotient = quotient.or_nan(_has_zero(a) & _has_zero(b)).within_ulps("divide")
    return quotient.or_anything(_has_zero(b) & (b.low != b.high) & ~np.isnan(a.low))


def _square(x: Interval) -> Interval:
    squares = _multiply(x, x)
    return replace(squares, low=np.where(_has_zero(x), 0.0, squares.low), nan=x.nan)


def _absolute(x: Interval) -> Interval:
    low = np.where(_has_zero(x), 0.0, np.minimum(np.abs(x.low), np.abs(x.high)))
    return replace(x, ideal=np.abs(x.ideal), low=low, high=np.maximum(-x.low, x.high))


def _monotone(
    function: _Function, x: Interval, least: float = -np.inf, most: float = np.inf
) -> Interval:
    """The exact range of a function that never turns, and is NaN outside `least` to `most`."""
    outside = (x.high < least) | (x.low > most)
    ends = [np.where(outside, np.nan, function(np.clip(end, least, most))) for end in _ends(x)]
    ideal = ends[0] if x.ideal is x.low is x.high else function(x.ideal)
    nan = x.nan | (x.low < least) | (x.high > most)
    return Interval(
        ideal, np.minimum(ends[0], ends[-1]), np.maximum(ends[0], ends[-1]), nan, x.arithmetic
    )


def _built_in(name: str, function: _Function, *domain: float) -> Callable[[Interval], Interval]:
    return lambda x: _monotone(function, x, *domain).within_ulps(name)


def _wave(name: str, function: _Function, x: Interval) -> Interval:
    """Neither sine nor cosine changes faster than its argument."""
    start, reach = function(x.low), np.where(x.low == x.high, 0.0, x.high - x.low)
    low = np.where(reach == np.inf, -1.0, np.maximum(start - reach, -1))
    high = np.where(reach == np.inf, 1.0, np.minimum(start + reach, 1))
    exact = Interval(function(x.ideal), low, high, x.nan | _has_infinity(x), x.arithmetic)
    return exact.within_ulps(name)


def _tan(x: Interval) -> Interval:
    has_pole = (x.high - x.low >= np.pi) | (np.tan(x.low) > np.tan(x.high))
    return _monotone(np.tan, x).or_nan(_has_infinity(x)).within_ulps("tan").or_anything(has_pole)


def _power(base: Interval, exponent: Interval) -> Interval:
    """Above zero a power never turns. Across zero only a fixed exponent is bounded."""
    corners = [np.power(x, y) for x in _ends(base) for y in _ends(exponent)]
    crosses = _has_zero(base) & (base.low != base.high)
    corners.append(np.where(crosses, np.power(0.0, exponent.low), corners[0]))
    nan = reduce(np.logical_or, map(np.isnan, corners))
    nan = nan | (base.nan & (exponent.ideal != 0)) | (exponent.nan & (base.ideal != 1))
    nan = nan | ((base.low < 0) & (base.low != base.high) & (exponent.low % 1 != 0))
    ideal, low, high = (
        base.ideal**exponent.ideal,
        reduce(np.fmin, corners),
        reduce(np.fmax, corners),
    )
    wild = ((base.low < 0) & (exponent.low < exponent.high)) | (crosses & (exponent.low < 0))
    return Interval(ideal, low, high, nan, base.arithmetic).within_ulps("pow").or_anything(wild)


def _fmod(a: Interval, b: Interval) -> Interval:
    """Exact, but it jumps, so it is judged only where its operands are known exactly."""
    exact = Interval.exactly(np.fmod(a.ideal, b.ideal), a.arithmetic).or_nan(a.nan | b.nan)
    return exact.flushed().or_anything((a.low < a.high) | (b.low < b.high))


def _truth(ideal: Array, must: Array, may: Array, a: Interval, b: Interval) -> Interval:
    """A comparison as 0, 1 or either. It fails on NaN."""
    low = must & ~a.nan & ~b.nan
    return Interval(ideal * 1.0, low * 1.0, may * 1.0, np.zeros_like(low), a.arithmetic)


def _ordered(compare: np.ufunc, a: Interval, b: Interval) -> Interval:
    return _truth(compare(a.ideal, b.ideal), compare(a.high, b.low), compare(a.low, b.high), a, b)


def _equal(a: Interval, b: Interval) -> Interval:
    must, may = (a.low == b.high) & (a.high == b.low), (a.low <= b.high) & (b.low <= a.high)
    return _truth(a.ideal == b.ideal, must, may, a, b)


def _is_nan(x: Interval) -> Interval:
    may = np.asarray(x.nan) * 1.0
    return Interval(np.isnan(x.ideal) * 1.0, np.isnan(x.low) * 1.0, may, may < 0, x.arithmetic)


RULES: dict[np.ufunc, Callable[..., Interval]] = {
    np.add: _add,
    np.subtract: lambda a, b: _add(a, _negative(b)),
    np.negative: _negative,
    np.multiply: _multiply,
    np.divide: _divide,
    np.square: _square,
    np.absolute: _absolute,
    np.power: _power,
    np.fmod: _fmod,
    np.maximum: partial(select, np.maximum),
    np.minimum: partial(select, np.minimum),
    **{step: partial(_monotone, step) for step in (np.ceil, np.floor, np.rint, np.sign, np.trunc)},
    np.less: partial(_ordered, np.less),
    np.less_equal: partial(_ordered, np.less_equal),
    np.greater: lambda a, b: _ordered(np.less, b, a),
    np.greater_equal: lambda a, b: _ordered(np.less_equal, b, a),
    np.equal: _equal,
    np.isnan: _is_nan,
    np.exp: _built_in("exp", np.exp),
    np.expm1: _built_in("expm1", np.expm1),
    np.log: _built_in("log", np.log, 0),
    np.log1p: _built_in("log1p", np.log1p, -1),
    np.sqrt: _built_in("sqrt", np.sqrt, 0),
    _ERF: _built_in("erf", erf),
    np.sin: partial(_wave, "sin", np.sin),
    np.cos: partial(_wave, "cos", np.cos),
    np.tan: _tan,
    np.arcsin: _built_in("asin", np.arcsin, -1, 1),
    np.arccos: _built_in("acos", np.arccos, -1, 1),
    np.arctan: _built_in("atan", np.arctan),
    np.sinh: _built_in("sinh", np.sinh),
    np.cosh: lambda x: _monotone(np.cosh, _absolute(x)).within_ulps("cosh"),
    np.tanh: _built_in("tanh", np.tanh),
    np.arcsinh: _built_in("asinh", np.arcsinh),
    np.arccosh: _built_in("acosh", np.arccosh, 1),
    np.arctanh: _built_in("atanh", np.arctanh, -1, 1),
}
