"""Interval arithmetic that follows OpenCL's rules, so that a bound reads like its formula.

An `Interval` answers numpy's operators and a few of its functions. The same line of numpy
therefore gives an op's value on arrays and its allowed range on intervals.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from clproof.reference.arithmetic import (
    FLOAT_MAX,
    FLOAT_MIN_NORMAL,
    Arithmetic,
    is_denormal,
    round_down,
    round_nearest,
    round_up,
    ulp,
)
from clproof.reference.shapes import Array, DType, Shape

# An array or an Interval. numpy's stubs cannot type a formula that takes either.
Values: TypeAlias = Any


@dataclass(frozen=True, eq=False)
class Interval(NDArrayOperatorsMixin):
    """For each element, the results that a conforming device may hold.

    `low` and `high` are NaN where no number is allowed, and -inf and inf where nothing is known.
    """

    ideal: Array
    low: Array
    high: Array
    nan: Array
    arithmetic: Arithmetic

    @classmethod
    def exactly(cls, array: Array, arithmetic: Arithmetic) -> Interval:
        value = array.astype(np.float64)
        return cls(value, value, value, np.isnan(value), arithmetic)

    @classmethod
    def load(cls, array: Array, arithmetic: Arithmetic) -> Interval:
        """What a kernel gets when it reads `array`."""
        loaded = cls.exactly(array, arithmetic)
        return loaded._flushed(np.float16) if _flushes_halves(array.dtype, arithmetic) else loaded

    def stored(self, dtype: DType) -> Interval:
        """What memory holds once a kernel has written these values as `dtype`."""
        source = self._flushed(np.float16) if _flushes_halves(dtype, self.arithmetic) else self
        low, high = round_nearest(source.low, dtype), round_nearest(source.high, dtype)
        return replace(self, low=low, high=high)

    @property
    def shape(self) -> Shape:
        return np.shape(self.ideal)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def unbounded(self) -> Array:
        return (self.low == -np.inf) & (self.high == np.inf)

    def reshape(self, shape: Shape) -> Interval:
        return rearrange(lambda array: np.reshape(array, shape), self)

    def or_nan(self, where: Array) -> Interval:
        return replace(self, nan=self.nan | where)

    def or_anything(self, where: Array) -> Interval:
        low, high = np.where(where, -np.inf, self.low), np.where(where, np.inf, self.high)
        return replace(self, low=low, high=high, nan=self.nan | where)

    def flushed(self) -> Interval:
        """These values as an operand or a result of arithmetic, which may flush denormals."""
        return self if self.arithmetic.denormals else self._flushed(np.float32)

    def _flushed(self, dtype: type[np.floating[Any]]) -> Interval:
        low = np.where(is_denormal(self.low, dtype) & (self.low > 0), 0.0, self.low)
        high = np.where(is_denormal(self.high, dtype) & (self.high < 0), 0.0, self.high)
        return replace(self, low=low, high=high)

    def rounded(self) -> Interval:
        """After a correctly rounded operation. The unrounded value stays, as fusion keeps it."""
        if self.arithmetic.rounds_to_nearest:
            low, high = round_nearest(self.low), round_nearest(self.high)
        else:
            low, high = round_down(self.low), round_up(self.high)
        return self._including(low, high)

    def within_ulps(self, function: str) -> Interval:
        """After a built-in function, which the specification holds to a number of ULP."""
        limit = self.arithmetic.ulps(function)
        peak = np.maximum(np.abs(self.low), np.abs(self.high))
        # The ULP doubles at a power of two, so a value inside may stray further than an end.
        low = self.low - limit * ulp(np.minimum(peak, 2 * np.abs(self.low)))
        high = self.high + limit * ulp(np.minimum(peak, 2 * np.abs(self.high)))
        low = np.where(low < -FLOAT_MAX, -np.inf, round_up(np.minimum(low, FLOAT_MAX)))
        high = np.where(high > FLOAT_MAX, np.inf, round_down(np.maximum(high, -FLOAT_MAX)))
        # An infinite result of finite operands is far past the edge: only infinity will do.
        far = 2.0**128 + limit * 2.0**104
        return self._including(
            np.where(self.low > far, np.inf, low), np.where(self.high < -far, -np.inf, high)
        )

    def _including(self, low: Array, high: Array) -> Interval:
        low, high = np.minimum(self.low, low), np.maximum(self.high, high)
        return replace(self, low=low, high=high).flushed()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method != "__call__" or kwargs or ufunc not in _RULES:
            return NotImplemented
        with np.errstate(all="ignore"):
            return _RULES[ufunc](*(self._operand(value) for value in inputs))

    def _operand(self, value: Values) -> Interval:
        if isinstance(value, Interval):
            return value.flushed()
        # A constant in a formula reaches the kernel as the nearest float.
        return Interval.exactly(np.asarray(value), self.arithmetic).rounded()


def _flushes_halves(dtype: DType, arithmetic: Arithmetic) -> bool:
    """Only the embedded profile lets vload_half and vstore_half flush denormals."""
    return dtype == np.float16 and arithmetic.embedded


def rearrange(move: Callable[..., Array], *tensors: Values) -> Values:
    """Apply a function that only moves elements, to arrays or to intervals."""
    if not isinstance(tensors[0], Interval):
        return move(*tensors)
    ideal, low, high, nan = (
        move(*(getattr(tensor, part) for tensor in tensors))
        for part in ("ideal", "low", "high", "nan")
    )
    return Interval(ideal, low, high, nan, tensors[0].arithmetic)


def select(choose: Callable[..., Array], *tensors: Values) -> Values:
    """Apply a function that picks elements by comparing them, such as a maximum.

    It must never fall as an input rises, and must return NaN if it is given one.
    """
    if not isinstance(tensors[0], Interval):
        return choose(*tensors)
    ideal, low, high = (
        choose(*(getattr(tensor, part) for tensor in tensors)) for part in ("ideal", "low", "high")
    )
    nan = np.isnan(choose(*(np.where(tensor.nan, np.nan, 0.0) for tensor in tensors)))
    if any(map(has_flushable, tensors)):
        # A comparison may see a denormal as zero and then pass it on unflushed.
        low = np.where(np.abs(low) < FLOAT_MIN_NORMAL, -FLOAT_MIN_NORMAL, low)
        high = np.where(np.abs(high) < FLOAT_MIN_NORMAL, FLOAT_MIN_NORMAL, high)
    return Interval(ideal, low, high, nan, tensors[0].arithmetic)


def has_flushable(x: Interval) -> bool:
    return not x.arithmetic.denormals and bool((is_denormal(x.low) | is_denormal(x.high)).any())


def _ends(x: Interval) -> tuple[Array, ...]:
    return (x.low,) if x.low is x.high else (x.low, x.high)


def _has_zero(x: Interval) -> Array:
    return (x.low <= 0) & (x.high >= 0)


def _has_infinity(x: Interval) -> Array:
    return np.isinf(x.low) | np.isinf(x.high)


def _from_corners(
    operation: np.ufunc, a: Interval, b: Interval, inexact: Callable[[Array, Array], Array]
) -> Interval:
    """The range of an operation that takes its extremes at the ends of its operands.

    Where float64 itself may have rounded, a corner moves outwards by one step.
    """
    lows, highs, nan = [], [], a.nan | b.nan
    for x in _ends(a):
        for y in _ends(b):
            corner = operation(x, y)
            step = np.where(inexact(x, y) & np.isfinite(corner), np.abs(corner) * 2.0**-52, 0.0)
            lows.append(np.where(step > 0, corner - step, corner))
            highs.append(np.where(step > 0, corner + step, corner))
            nan = nan | np.isnan(corner)
    low, high = reduce(np.fmin, lows), reduce(np.fmax, highs)
    result = Interval(operation(a.ideal, b.ideal), low, high, nan, a.arithmetic)
    return result.or_anything((a.unbounded | b.unbounded) & ~np.isnan(a.low) & ~np.isnan(b.low))


def _not_both_floats(x: Array, y: Array) -> Array:
    """float64 is wide enough that rounding a sum or product of two floats twice is harmless."""
    return (round_nearest(x) != x) | (round_nearest(y) != y)


def _add(a: Interval, b: Interval) -> Interval:
    return _from_corners(np.add, a, b, _not_both_floats).rounded()


def _negative(x: Interval) -> Interval:
    low = -x.high
    return replace(x, ideal=-x.ideal, low=low, high=low if x.low is x.high else -x.low)


def _multiply(a: Interval, b: Interval) -> Interval:
    zero_times_infinity = (_has_zero(a) & _has_infinity(b)) | (_has_infinity(a) & _has_zero(b))
    return _from_corners(np.multiply, a, b, _not_both_floats).or_nan(zero_times_infinity).rounded()


def _divide(a: Interval, b: Interval) -> Interval:
    quotient = _from_corners(np.divide, a, b, _not_both_floats)
    quotient = quotient.or_nan(_has_zero(a) & _has_zero(b)).within_ulps("divide")
    return quotient.or_anything(_has_zero(b) & (b.low != b.high) & ~np.isnan(a.low))


def _square(x: Interval) -> Interval:
    squares = _multiply(x, x)
    return replace(squares, low=np.where(_has_zero(x), 0.0, squares.low), nan=x.nan)


def _exp(x: Interval) -> Interval:
    exact = replace(x, ideal=np.exp(x.ideal), low=np.exp(x.low), high=np.exp(x.high))
    return exact.within_ulps("exp")


def _sqrt(x: Interval) -> Interval:
    low = np.where(_has_zero(x), 0.0, np.sqrt(x.low))
    exact = replace(x, ideal=np.sqrt(x.ideal), low=low, high=np.sqrt(x.high))
    return exact.or_nan(x.low < 0).within_ulps("sqrt")


_RULES: dict[np.ufunc, Callable[..., Interval]] = {
    np.add: _add,
    np.subtract: lambda a, b: _add(a, _negative(b)),
    np.negative: _negative,
    np.multiply: _multiply,
    np.divide: _divide,
    np.square: _square,
    np.exp: _exp,
    np.sqrt: _sqrt,
    np.maximum: partial(select, np.maximum),
    np.minimum: partial(select, np.minimum),
}
