"""Allowed results in the terms of piglit's tester: a value for each element, and one tolerance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from clproof.harness.core.element import Element
from clproof.harness.repro.launches import Allowed, Held
from clproof.reference.shapes import Array

# From so many ULPs of a float on, the tester takes any value.
_ANY = {2: 1 << 11, 4: 1 << 24, 8: 1 << 53}
_SPARE_BITS = 13


@dataclass(frozen=True)
class Stated:
    """`tolerance` is in ULPs if the values are floats. `dtype` is that of the true elements."""

    values: Array
    tolerance: int
    dtype: np.dtype[np.generic]

    def rejects(self, at: int, result: np.generic) -> bool:
        due, got = self.values[at], np.array([result]).view(self.values.dtype)[0]
        if self.values.dtype.kind != "f":
            return abs(int(got) - int(due)) > self.tolerance
        # Beside an infinity or a NaN, the tester's arithmetic lets all pass but a NaN.
        if np.isnan(got):
            return not np.isnan(due)
        return bool(_ulps(np.array([due]), np.array([got]))[0] > self.tolerance)


def statements(held: Held) -> Iterator[Stated]:
    """The ways to say it that admit every allowed result. They may admit more."""
    if not (ends := _ends(held)):
        return
    low, high, any_nan = ends
    if low.dtype.kind != "f":
        yield _of_integers(low, high, low.dtype)
        return
    if stated := _of_floats(low, high):
        yield stated
    # Between two numbers of one sign lie just those whose bits lie between theirs.
    if not any_nan and np.array_equal(np.signbit(low), np.signbit(high)):
        bits = [end.view(f"u{end.itemsize}") for end in (low, high)]
        yield _of_integers(np.minimum(*bits), np.maximum(*bits), low.dtype)


def catches(stated: Stated, allowed: Allowed, wrong: Sequence[Element]) -> bool:
    """Whether the tester would fail one of these results. Without an index it must at any place."""
    dtype, size = allowed.low.dtype, stated.dtype.itemsize

    def rejected(place: int, value: np.generic) -> bool:
        start, data = int(allowed.cells[place]), np.frombuffer(stated.values.tobytes(), "u1").copy()
        data[start : start + dtype.itemsize] = np.frombuffer(value.tobytes(), "u1")
        touched = range(start // size, -(-(start + dtype.itemsize) // size))
        return any(stated.rejects(at, data.view(stated.dtype)[at]) for at in touched)

    for element in wrong:
        try:
            value = dtype.type(float(element.value) if dtype.kind == "f" else int(element.value))
        except (OverflowError, ValueError):
            continue
        places = {*allowed.places.tolist()}
        if element.index is not None:
            places &= {element.index - allowed.first}
        elif dtype.kind == "f":
            places -= {*allowed.places[(allowed.low <= value) & (value <= allowed.high)].tolist()}
        if places and all(rejected(place, value) for place in places):
            return True
    return False


def _ends(held: Held) -> tuple[Array, Array, bool] | None:
    """Each element's least and greatest allowed result, and whether some may be any NaN.

    None if a byte may hold anything, or an element both a number and a NaN.
    """
    ranges = [each for each in held.allowed if not each.exact]
    if not held.allowed or len({each.low.dtype for each in ranges}) > 1:
        return None
    dtype, size = (ranges or held.allowed)[0].low.dtype, held.before.size
    if size % dtype.itemsize:
        return None
    data, known = np.zeros(size, np.uint8), np.zeros(size, bool)
    for each in held.allowed:
        cells = (each.cells[each.places, None] + np.arange(each.low.itemsize)).ravel()
        if cells.max() >= size or (not each.exact and (each.cells % dtype.itemsize).any()):
            return None
        data[cells], known[cells] = each.low.view(np.uint8), True
    low, high = data.view(dtype), data.view(dtype).copy()
    for each in ranges:
        at = each.cells[each.places] // dtype.itemsize
        if (np.isnan(low[at]) != np.isnan(each.low)).any():
            return None
        for ends, others, sign in ((low, each.low, -1), (high, each.high, 1)):
            # The last that is written stays, and -0 sorts before +0.
            order = np.lexsort((~np.signbit(others), others))[::sign]
            ends[at[order]] = others[order]
    return (low, high, any(np.isnan(each.low).any() for each in ranges)) if known.all() else None


def _of_integers(low: Array, high: Array, dtype: np.dtype[np.generic]) -> Stated:
    least, most = low.astype(object), high.astype(object)
    middle = (least + most) // 2
    return Stated(middle.astype(low.dtype), int((most - middle).max()), dtype)


def _of_floats(low: Array, high: Array) -> Stated | None:
    with np.errstate(all="ignore"):
        spread = ~np.isnan(low) & (low != high)
        if not (np.isfinite(low[spread]) & np.isfinite(high[spread])).all():
            return None
        values = np.where(spread, (low / 2 + high / 2).clip(low, high), low).astype(low.dtype)
        if values.itemsize == 2:
            # The tester cannot read a denormal half.
            values[abs(values) < np.finfo(np.float16).tiny] = 0
        ulps = np.fmax(_ulps(values, low), _ulps(values, high))
    tolerance = np.ceil(np.nan_to_num(ulps, nan=0).max())
    return Stated(values, int(tolerance), low.dtype) if tolerance < _ANY[low.itemsize] else None


def _ulps(due: Array, got: Array) -> Array:
    """As the tester counts them: in steps away from zero at `due`. NaN where it counts none."""
    scale = 1 << _SPARE_BITS if due.itemsize == 2 else 1
    due, got = map(_as_tested, (due, got))
    with np.errstate(all="ignore"):
        step = abs(np.nextafter(due, np.copysign(np.inf, due).astype(due.dtype)) - due)
        return np.asarray(abs(got - due).astype(np.float64) / step / scale)


def _as_tested(numbers: Array) -> Array:
    """The tester takes a denormal half for the denormal float that has its digits."""
    if numbers.itemsize != 2:
        return numbers
    tiny, floats = np.finfo(np.float16).tiny, numbers.astype(np.float32)
    return np.where(abs(numbers) < tiny, floats * np.float32(2.0**-112), floats)
