"""What an expression may come to, in each of several work-items."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from clproof.reference.arithmetic import Arithmetic, round_down, round_up
from clproof.reference.interval import Interval
from clproof.reference.language.types import Type
from clproof.reference.math.allowed import Allowed, Mask
from clproof.reference.shapes import Array


class Undefined(Exception):
    """The kernel does what the specification leaves undefined, or what clproof cannot follow."""


@dataclass(frozen=True, eq=False)
class Value:
    """Each of `parts` has a row for each work-item, and a column for each lane.

    Floats have an `Interval`'s four, in which -0 comes before +0. All else has its numbers, and
    where those are only a guess.
    """

    type: Type
    parts: tuple[Array, ...]

    @property
    def ideal(self) -> Array:
        return self.parts[0]

    @property
    def vague(self) -> Array:
        """Where more than one value is allowed. All NaNs count as one."""
        if not self.type.is_float:
            return self.parts[1]
        _, low, high, nan = self.parts
        return ~np.isnan(low) & (nan | (low != high) | (np.signbit(low) != np.signbit(high)))

    def moved(self, move: Callable[[Array], Array], type: Type | None = None) -> "Value":
        return Value(type or self.type, tuple(map(move, self.parts)))

    def unknown_where(self, where: Mask | np.bool) -> "Value":
        if not np.any(where):
            return self
        if not self.type.is_float:
            return Value(self.type, (self.ideal, self.vague | where))
        ideal, low, high, nan = self.parts
        low, high = np.where(where, -np.inf, low), np.where(where, np.inf, high)
        return Value(self.type, (ideal, low, high, nan | where))

    def interval(self, arithmetic: Arithmetic) -> Interval:
        ideal, low, high, nan = self.parts
        return Interval(ideal, low, high, nan, arithmetic)

    def ends(self) -> tuple[Array, Array]:
        """The least and the most that it may be, in its own type."""
        if not self.type.is_float:
            return self.ideal, self.ideal
        dtype = self.type.dtype
        low, high = round_down(self.parts[1], dtype), round_up(self.parts[2], dtype)
        return low.astype(dtype), high.astype(dtype)

    def admits(self, got: Array) -> Array:
        if not self.type.is_float:
            return self.vague | (got == self.ideal)
        _, low, high, nan = self.parts
        negative = np.signbit(got)
        above = (got > low) | ((got == low) & (np.signbit(low) >= negative))
        below = (got < high) | ((got == high) & (np.signbit(high) <= negative))
        return (above & below) | (np.isnan(got) & nan)

    def bytes(self) -> Array:
        """A row for each work-item, with a fourth lane for a vector of three."""
        lanes = np.zeros(
            (len(self.ideal), self.type.size // self.type.dtype.itemsize), self.type.dtype
        )
        lanes[:, : self.type.lanes] = self.ideal
        return lanes.view(np.uint8)


def exact(type: Type, numbers: Array) -> Value:
    numbers = numbers.astype(type.dtype, copy=False)
    if not type.is_float:
        return Value(type, (numbers, np.zeros(numbers.shape, bool)))
    wide = numbers.astype(np.float64)
    return Value(type, (wide, wide, wide, np.isnan(wide)))


def of_interval(type: Type, interval: Interval) -> Value:
    """Intervals do not keep the sign of a zero."""
    low, high = interval.low, interval.high
    low, high = np.where(low == 0, -0.0, low), np.where(high == 0, 0.0, high)
    return Value(type, (interval.ideal, low, high, interval.nan))


def of_allowed(type: Type, allowed: Allowed, shape: tuple[int, ...]) -> Value:
    """The least range that holds all of it."""
    ideal = np.asarray(allowed.ideal)
    if not type.is_float:
        others = (span.where & (span.low != ideal) for span in allowed.spans)
        vague = np.zeros(ideal.shape, bool) | sum(others, np.asarray(allowed.undefined))
        return Value(type, (ideal.astype(type.dtype).reshape(shape), vague.reshape(shape) != 0))
    ways = []
    for span in allowed.spans:
        free = ~np.asarray(span.signed)
        low = np.where(span.where, np.where(free & (span.low == 0), -0.0, span.low), np.nan)
        high = np.where(span.where, np.where(free & (span.high == 0), 0.0, span.high), np.nan)
        ways.append(Value(type, (ideal, low, high, span.where & np.isnan(span.low))))
    return either(ways).unknown_where(allowed.undefined).moved(lambda x: x.reshape(shape))


def either(ways: Sequence[Value]) -> Value:
    """The first is taken for the likeliest."""
    first, *others = ways
    for other in others:
        if not first.type.is_float:
            first = first.unknown_where(other.vague | (other.ideal != first.ideal))
            continue
        (ideal, low, high, nan), (_, lower, higher, also) = first.parts, other.parts
        first = Value(first.type, (ideal, _least(low, lower), -_least(-high, -higher), nan | also))
    return first


def _least(a: Array, b: Array) -> Array:
    return np.where(a == b, np.where(np.signbit(a), a, b), np.fmin(a, b))


def where(holds: Array, chosen: Value, otherwise: Value) -> Value:
    parts = zip(chosen.parts, otherwise.parts, strict=True)
    return Value(chosen.type, tuple(np.where(holds, a, b) for a, b in parts))


def joined(type: Type, values: Sequence[Value], axis: int) -> Value:
    parts = zip(*(each.parts for each in values), strict=True)
    return Value(type, tuple(np.concatenate(each, axis) for each in parts))
