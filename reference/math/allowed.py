"""The results that the specification allows for each element, and how exact values are rounded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Protocol, TypeAlias

import numpy as np

from clproof.reference.arithmetic import (
    Arithmetic,
    is_denormal,
    round_down,
    round_nearest,
    round_up,
    ulp,
)
from clproof.reference.math.options import Options
from clproof.reference.oracle import is_slight
from clproof.reference.shapes import Array, DType

Mask: TypeAlias = Array | bool
FLOAT, HALF = np.dtype(np.float32), np.dtype(np.float16)
TYPES: dict[str, DType] = {"float": FLOAT, "half": HALF}
TYPES |= {
    prefix + name: np.dtype(f"{prefix}int{bits}")
    for name, bits in (("char", 8), ("short", 16), ("int", 32), ("long", 64))
    for prefix in ("", "u")
}
TYPE_NAMES = {dtype: name for name, dtype in TYPES.items()}

# In ULP of a float. The error of the host's float64 functions is a hundred times smaller.
_ORACLE_ERROR = 2.0**-20


@dataclass(frozen=True)
class Claims:
    """`infinities` is CL_FP_INF_NAN for floats, which only the embedded profile may lack."""

    single: Arithmetic
    half: Arithmetic | None = None
    infinities: bool = True
    options: Options = field(default_factory=Options)

    def of(self, dtype: DType) -> Arithmetic:
        half = dtype == HALF and self.half
        arithmetic = half or self.single
        # -cl-denorms-are-zero is for floats only, but relaxed arithmetic may break IEEE 754.
        if self.options.relaxed or (self.options.flushes and not half):
            return replace(arithmetic, denormals=False)
        return arithmetic


@dataclass(frozen=True)
class Span:
    """From `low` to `high`, or any NaN where they are NaN. It is offered only `where`."""

    low: Array
    high: Array
    signed: Mask = False
    """Where a zero must have the sign of `low`."""
    where: Mask = True

    def admits(self, got: Array) -> Array:
        inside = (self.low <= got) & (got <= self.high)
        if got.dtype.kind == "f":
            inside &= ~(self.signed & (np.signbit(got) != np.signbit(self.low)))
            inside |= np.isnan(got) & np.isnan(self.low)
        return inside & self.where


@dataclass(frozen=True)
class Allowed:
    """A result must lie in one of `spans`, except where the specification leaves it `undefined`."""

    ideal: Array
    spans: Sequence[Span]
    edge: Mask = False
    """Where a rule for special values, rather than a limit on the error, gives the result."""
    undefined: Mask = False

    def admits(self, got: Array) -> Array:
        admitted = np.zeros(got.shape, bool) | self.undefined
        for span in self.spans:
            admitted |= span.admits(got)
        return admitted

    def nearly_admits(self, got: Array) -> Array:
        near = self.admits(got)
        for span in self.spans:
            near |= is_slight(got, span.low, span.high, got.dtype) & span.where
        return near


class Builtin(Protocol):
    """A built-in for one type of operand. Its `forms` are overloads or suffixes."""

    @property
    def arity(self) -> int: ...

    @property
    def result(self) -> DType: ...

    @property
    def forms(self) -> tuple[str, ...]: ...

    def allowed(self, form: str, operands: Array, claims: Claims) -> Allowed: ...

    def rule(self, claims: Claims, edge: bool) -> str: ...


def exactly(values: Array, signed: Mask = True, where: Mask = True) -> Span:
    return Span(values, values, signed, where)


def rounded(values: Array, dtype: DType, mode: str) -> Array:
    """`mode` is rte, rtz, rtp or rtn."""
    if mode == "rtz":
        return np.copysign(round_down(np.abs(values), dtype), values)
    return {"rte": round_nearest, "rtp": round_up, "rtn": round_down}[mode](values, dtype)


def default_mode(arithmetic: Arithmetic) -> str:
    return "rte" if arithmetic.rounds_to_nearest else "rtz"


def sticky_sum(x: Array, y: Array) -> Array:
    """x + y, made odd where it is inexact, so that a second rounding does no harm."""
    total = x + y
    part = total - x
    lost = (x - (total - part)) + (y - part)
    even = total.view(np.int64) & 1 == 0
    inexact = np.isfinite(total) & (lost != 0)
    return np.where(inexact & even, np.nextafter(total, np.copysign(np.inf, lost)), total)


def within_ulps(ideal: Array, limit: float, dtype: DType, arithmetic: Arithmetic) -> Span:
    slack = (limit + _ORACLE_ERROR) * ulp(ideal, dtype)
    return within(ideal - slack, ideal + slack, dtype, arithmetic)


def within(low: Array, high: Array, dtype: DType, arithmetic: Arithmetic) -> Span:
    """Infinity counts as the number that would follow the largest one."""
    info = np.finfo(dtype)
    beyond = 2.0**info.maxexp
    low = np.where(low <= -beyond, -np.inf, round_up(low, dtype))
    high = np.where(high >= beyond, np.inf, round_down(high, dtype))
    if not arithmetic.rounds_to_nearest:
        low, high = np.minimum(low, float(info.max)), np.maximum(high, float(info.min))
    return Span(low, high)


def with_options(allowed: Allowed, operands: Array, result: DType, claims: Claims) -> Allowed:
    """Without the signs of zeros, and without infinities and NaN, where options drop them."""
    if claims.options.signless:
        allowed = replace(allowed, spans=[replace(span, signed=False) for span in allowed.spans])
    if not claims.options.relaxed:
        return allowed
    valid = np.asarray(np.isfinite(operands).all(axis=0))
    if result.kind == "f":
        for end in (allowed.ideal, allowed.spans[0].low, allowed.spans[0].high):
            valid &= np.abs(end) <= float(np.finfo(result).max)
    return replace(allowed, undefined=allowed.undefined | ~valid)


def flushed_operands(
    operands: Array, dtype: DType, denormals: bool = True, zeros: bool = False
) -> Iterator[Array]:
    """Each way to replace some operands, that are `denormals` or `zeros`, by either zero."""
    denormal = (is_denormal(operands, dtype) & denormals) | ((operands == 0) & zeros)
    choices = [
        (x, np.where(tiny, 0.0, x), np.where(tiny, -0.0, x)) if tiny.any() else (x,)
        for x, tiny in zip(operands, denormal, strict=True)
    ]
    _, *flushed = product(*choices)
    return map(np.array, flushed)


def flushed_result(ideal: Array, span: Span, dtype: DType) -> Span:
    """A zero of either sign, where a conforming result is denormal before rounding."""
    tiny = is_denormal(ideal, dtype) | is_denormal(span.low, dtype) | is_denormal(span.high, dtype)
    return exactly(np.zeros_like(ideal), False, tiny & span.where)
