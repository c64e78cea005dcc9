"""Hold a device's result against the reference's."""

from dataclasses import dataclass

import numpy as np

from clproof.reference.arithmetic import Memory, ulp
from clproof.reference.interval import Interval, Values, is_open
from clproof.reference.shapes import Array, DType


@dataclass(frozen=True)
class Mismatch:
    """The worst of the elements that lie outside what is allowed."""

    index: tuple[int, ...]
    got: str
    allowed: str
    exact: bool
    count: int
    total: int
    slight: bool = False
    """Whether all of them are, as `is_slight` has it."""

    def __str__(self) -> str:
        return (
            f"element {list(self.index)} is {self.got}; allowed: {self.allowed} "
            f"({self.count:,} of {self.total:,} elements wrong)"
        )


@dataclass(frozen=True)
class Comparison:
    """`share` is the most of its interval that an element used, beyond correct rounding."""

    judged: int
    unjudged: int = 0
    share: float = 0.0
    mismatch: Mismatch | None = None


def compare(
    got: Array, expected: Values, storage: DType, memory: Memory | None = None
) -> Comparison:
    """Judge `got`, which was stored as `storage`, against an array or an interval of its shape."""
    if not isinstance(expected, Interval):
        return _compare_exactly(got, np.asarray(expected))
    if is_open(expected):
        return Comparison(0, got.size)
    with np.errstate(all="ignore"):
        value = got.astype(np.float64)
        allowed = expected.stored(storage, memory) if storage.kind == "f" else expected
        inside = (allowed.low <= value) & (value <= allowed.high)
        wrong = ~np.where(np.isnan(value), allowed.nan, inside)
        unjudged = int(np.count_nonzero(allowed.unbounded))
        if wrong.any():
            worst = _worst(value, allowed, wrong, storage)
            return Comparison(got.size - unjudged, unjudged, 0.0, worst)
        truncates = memory is not None and memory.truncates_halves and storage == np.float16
        share = _share(value, expected, storage, truncates) if storage.kind == "f" else 0.0
    return Comparison(got.size - unjudged, unjudged, share)


def is_slight(got: Array, low: Array, high: Array, dtype: DType) -> Array:
    """Where a float that is not from `low` to `high` is inaccurate, and not simply wrong.

    It then agrees with the nearer bound in half of its bits, or is no further from that than the
    other bound is, or than the least normal number: a flushed denormal, or a zero's sign.
    """
    if dtype.kind != "f":
        return np.zeros(np.shape(got), bool)
    info = np.finfo(dtype)
    with np.errstate(all="ignore"):
        got, low, high = (np.asarray(x, np.float64) for x in (got, low, high))
        nearest, width = np.clip(got, low, high), np.where(np.isfinite(high - low), high - low, 0)
        room = np.maximum(np.abs(nearest) * 2.0 ** -((info.nmant + 1) // 2), width)
        near: Array = np.abs(got - nearest) <= np.maximum(room, float(info.smallest_normal))
    return near & np.isfinite(got) & np.isfinite(nearest)


def _compare_exactly(got: Array, expected: Array) -> Comparison:
    wrong = (got != expected) & ~(np.isnan(got) & np.isnan(expected))
    if not wrong.any():
        return Comparison(got.size)
    with np.errstate(invalid="ignore"):
        distance = np.abs(got.astype(np.float64) - expected.astype(np.float64))
    at = _position(np.where(wrong, distance, -1.0))
    allowed = f"exactly {expected[at]}"
    mismatch = Mismatch(at, str(got[at]), allowed, True, int(wrong.sum()), got.size)
    return Comparison(got.size, mismatch=mismatch)


def _worst(value: Array, allowed: Interval, wrong: Array, storage: DType) -> Mismatch:
    distance = np.maximum(allowed.low - value, value - allowed.high)
    at = _position(np.where(wrong, np.where(np.isnan(distance), np.inf, distance), -1.0))
    low, high = float(allowed.low[at]), float(allowed.high[at])
    if np.isnan(low):
        text = "NaN"
    else:
        text = f"exactly {low:.9g}" if low == high else f"{low:.9g} to {high:.9g}"
        text += ", or NaN" if allowed.nan[at] else ""
    slight = is_slight(value[wrong], allowed.low[wrong], allowed.high[wrong], storage).all()
    count = int(wrong.sum())
    return Mismatch(at, f"{value[at]:.9g}", text, not low < high, count, value.size, bool(slight))


def _position(scores: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(scores), np.shape(scores))))


def _share(value: Array, expected: Interval, storage: DType, truncates: bool) -> float:
    """Correct rounding does not count, since an interval often ends at just what it gives."""
    if expected.low is expected.high is expected.ideal:
        return 0.0
    rounding = expected.rounding + ulp(value, storage) / (1 if truncates else 2)
    if storage != expected.arithmetic.dtype:
        # The result was rounded in its arithmetic before it was rounded to storage.
        rounding = rounding + ulp(value, expected.arithmetic.dtype) / 2
    error = np.abs(value - expected.ideal) - rounding
    room = np.abs(np.where(value > expected.ideal, expected.high, expected.low) - expected.ideal)
    shares = np.asarray(error / room)
    # A denormal that memory has flushed lies outside the arithmetic's own interval.
    return float(shares.max(initial=0.0, where=np.isfinite(shares) & (value != 0)))
