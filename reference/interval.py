"""Interval arithmetic that follows OpenCL's rules, so that a bound reads like its formula.

An `Interval` answers numpy's operators and a few of its functions. The same line of numpy
therefore gives an op's value on arrays and its allowed range on intervals.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from clproof.reference.arithmetic import (
    Arithmetic,
    Memory,
    buffer_memory,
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
    rounding: Array | float = 0.0
    """About how far from `ideal` correct roundings and flushes alone may take a result.

    It bounds nothing. It tells the error that every device makes from the one that may grow.
    """

    @classmethod
    def exactly(cls, array: Array, arithmetic: Arithmetic) -> Interval:
        value = array.astype(np.float64)
        return cls(value, value, value, np.isnan(value), arithmetic)

    @classmethod
    def load(cls, array: Array, arithmetic: Arithmetic, memory: Memory | None = None) -> Interval:
        """What a kernel gets when it reads `array`, by default from a buffer."""
        loaded, memory = cls.exactly(array, arithmetic), memory or buffer_memory(arithmetic)
        return loaded._flushed(array.dtype) if memory.flushes(array.dtype) else loaded

    def stored(self, dtype: DType, memory: Memory | None = None) -> Interval:
        """What memory holds once a kernel has written these values as `dtype`."""
        memory = memory or buffer_memory(self.arithmetic)
        source = self._flushed(dtype) if memory.flushes(dtype) else self
        low = round_nearest(source.low, dtype)
        high = low if source.high is source.low else round_nearest(source.high, dtype)
        if memory.truncates_halves and dtype == np.float16:
            low = np.where(low > 0, round_down(source.low, dtype), low)
            high = np.where(high < 0, round_up(source.high, dtype), high)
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
        if np.shape(where) == np.shape(self.low) == np.shape(self.nan) and not np.any(where):
            return self
        low, high = np.where(where, -np.inf, self.low), np.where(where, np.inf, self.high)
        return replace(self, low=low, high=high, nan=self.nan | where)

    def flushed(self) -> Interval:
        """These values as an operand or a result of arithmetic, which may flush denormals."""
        return self if self.arithmetic.denormals else self._flushed(self.arithmetic.dtype)

    def _flushed(self, dtype: DType) -> Interval:
        tiny = float(np.finfo(dtype).smallest_normal)
        falls, rises = (self.low > 0) & (self.low < tiny), (self.high < 0) & (self.high > -tiny)
        if not (np.any(falls) or np.any(rises)):
            return self
        return self._rounded_to(np.where(falls, 0.0, self.low), np.where(rises, 0.0, self.high))

    def rounded(self) -> Interval:
        """After a correctly rounded operation. The unrounded value stays, as fusion keeps it."""
        dtype = self.arithmetic.dtype
        if self.arithmetic.rounds_to_nearest:
            low, high = round_nearest(self.low, dtype), round_nearest(self.high, dtype)
        else:
            low, high = round_down(self.low, dtype), round_up(self.high, dtype)
        if self.arithmetic.half:
            # cl_khr_fp16 lets a device compute in float, with half as a format for storage only.
            low, high = np.minimum(low, round_down(self.low)), np.maximum(high, round_up(self.high))
        return self._rounded_to(np.minimum(self.low, low), np.maximum(self.high, high)).flushed()

    def _rounded_to(self, low: Array, high: Array) -> Interval:
        with np.errstate(invalid="ignore"):
            moved = np.fmax(np.fmax(self.low - low, high - self.high), 0.0)
        rounding = self.rounding + moved if moved.any() else self.rounding
        return replace(self, low=low, high=high, rounding=rounding)

    def within_ulps(self, function: str) -> Interval:
        """After a built-in function, which the specification holds to a number of ULP."""
        dtype = self.arithmetic.dtype
        limit, largest = self.arithmetic.ulps(function, dtype), float(np.finfo(dtype).max)
        peak = np.maximum(np.abs(self.low), np.abs(self.high))
        # The ULP doubles at a power of two, so a value inside may stray further than an end.
        low = self.low - limit * ulp(np.minimum(peak, 2 * np.abs(self.low)), dtype)
        high = self.high + limit * ulp(np.minimum(peak, 2 * np.abs(self.high)), dtype)
        low = np.where(low < -largest, -np.inf, round_up(np.minimum(low, largest), dtype))
        high = np.where(high > largest, np.inf, round_down(np.maximum(high, -largest), dtype))
        # An infinite result of finite operands is far past the edge: only infinity will do.
        far = largest + (1 + limit) * float(ulp(np.array(largest), dtype))
        return self._including(
            np.where(self.low > far, np.inf, low), np.where(self.high < -far, -np.inf, high)
        )

    def _including(self, low: Array, high: Array) -> Interval:
        low, high = np.minimum(self.low, low), np.maximum(self.high, high)
        return replace(self, low=low, high=high).flushed()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        from clproof.reference.interval_rules import RULES  # It imports this module.

        if method != "__call__" or kwargs or ufunc not in RULES:
            return NotImplemented
        with np.errstate(all="ignore"):
            operands = [as_interval(x, self.arithmetic).flushed() for x in inputs]
            result = RULES[ufunc](*(replace(x, rounding=0.0) for x in operands))
            passed_on = _passed_on(ufunc, operands, result.ideal)
            return replace(result, rounding=result.rounding + passed_on)


def _passed_on(
    function: Callable[..., Array], operands: Sequence[Interval], ideal: Array
) -> Array | float:
    """How far the operands' roundings move a function's result, each taken by itself."""
    total: Array | float = 0.0
    for i, x in enumerate(operands):
        if np.any(x.rounding):
            given, moves = [each.ideal for each in operands], []
            for moved in (x.ideal - x.rounding, x.ideal + x.rounding):
                given[i] = moved
                moves.append(np.abs(np.asarray(function(*given), np.float64) - ideal))
            total = total + np.fmax(np.fmax(*moves), 0.0)
    return total


def ideal(x: Values) -> Array:
    return x.ideal if isinstance(x, Interval) else np.asarray(x)


def open_result(arithmetic: Arithmetic) -> Interval:
    """Stands for a tensor of which rounding may decide even the length."""
    return Interval.exactly(np.zeros(()), arithmetic).or_anything(np.ones((), bool))


def is_open(y: Values) -> bool:
    return isinstance(y, Interval) and not y.ndim and bool(y.unbounded)


def rearrange(move: Callable[..., Array], *tensors: Values) -> Values:
    """Apply a function that only moves elements, to arrays or to intervals."""
    if not isinstance(tensors[0], Interval):
        return move(*tensors)
    ideal, low, high, nan = (
        move(*(getattr(tensor, part) for tensor in tensors))
        for part in ("ideal", "low", "high", "nan")
    )
    rounding: Array | float = 0.0
    if any(np.any(tensor.rounding) for tensor in tensors):
        rounding = move(*(np.broadcast_to(tensor.rounding, tensor.shape) for tensor in tensors))
    return Interval(ideal, low, high, nan, tensors[0].arithmetic, rounding)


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
        tiny = float(np.finfo(tensors[0].arithmetic.dtype).smallest_normal)
        low = np.where(np.abs(low) < tiny, -tiny, low)
        high = np.where(np.abs(high) < tiny, tiny, high)
    with np.errstate(all="ignore"):
        rounding = _passed_on(choose, tensors, ideal)
    return Interval(ideal, low, high, nan, tensors[0].arithmetic, rounding)


def has_flushable(x: Interval) -> bool:
    if x.arithmetic.denormals:
        return False
    dtype = x.arithmetic.dtype
    return bool((is_denormal(x.low, dtype) | is_denormal(x.high, dtype)).any())


def where(condition: Values, chosen: Values, otherwise: Values) -> Values:
    """`np.where`. A comparison of intervals may be undecided; then both sides are allowed."""
    given = [x for x in (chosen, otherwise, condition) if isinstance(x, Interval)]
    if not given:
        return np.where(condition, chosen, otherwise)
    arithmetic = given[0].arithmetic
    test, a, b = (as_interval(x, arithmetic) for x in (condition, chosen, otherwise))
    may_hold, may_fail = test.high > 0, test.low == 0
    low = np.fmin(np.where(may_hold, a.low, np.nan), np.where(may_fail, b.low, np.nan))
    high = np.fmax(np.where(may_hold, a.high, np.nan), np.where(may_fail, b.high, np.nan))
    nan = (may_hold & a.nan) | (may_fail & b.nan)
    ideal = np.where(test.ideal > 0, a.ideal, b.ideal)
    with np.errstate(all="ignore"):
        rounding = _passed_on(lambda *x: np.where(x[0] > 0.5, x[1], x[2]), (test, a, b), ideal)
    return Interval(ideal, low, high, nan, arithmetic, rounding)


def as_interval(value: Values, arithmetic: Arithmetic) -> Interval:
    """A constant in a formula reaches the kernel as the nearest number of its type.

    So does a float in a formula of halves, which is one whose first interval is of halves.
    """
    if isinstance(value, Interval):
        narrows = arithmetic.half and not value.arithmetic.half
        return replace(value, arithmetic=arithmetic).rounded() if narrows else value
    return Interval.exactly(np.asarray(value), arithmetic).rounded()
