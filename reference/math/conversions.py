"""Explicit conversions, and the conversions made by loads, stores and images of halves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from clproof.reference.math.allowed import (
    FLOAT,
    HALF,
    Allowed,
    Claims,
    default_mode,
    exactly,
    flushed_operands,
    flushed_result,
    rounded,
    sticky_sum,
)
from clproof.reference.shapes import Array, DType

ROUNDINGS = ("", "_rte", "_rtz", "_rtp", "_rtn")
_TO_WHOLE: dict[str, Callable[[Array], Array]] = {
    "rte": np.rint,
    "rtz": np.trunc,
    "rtp": np.ceil,
    "rtn": np.floor,
}


@dataclass(frozen=True)
class Conversion:
    """convert_<result>. A form is its suffixes."""

    source: DType
    result: DType
    arity = 1

    @property
    def forms(self) -> tuple[str, ...]:
        if self.result.kind == "f":
            return ROUNDINGS
        roundings = ROUNDINGS if self.source.kind == "f" else ("",)
        return tuple(saturation + mode for saturation in ("", "_sat") for mode in roundings)

    def allowed(self, form: str, operands: Array, claims: Claims) -> Allowed:
        saturated, flushes = "_sat" in form, _flushes(self.source, claims)
        if self.result.kind == "f":
            modes = [_mode(form, default_mode(claims.of(self.result)))]
            return _to_floats(operands, self.result, modes, flushes, _flushes(self.result, claims))
        if self.source.kind != "f":
            return _narrowed(operands[0], self.result, saturated)
        with np.errstate(invalid="ignore"):
            wide, whole = operands.astype(np.float64), _TO_WHOLE[_mode(form, "rtz")]
            ways = [wide, *(flushed_operands(wide, self.source) if flushes else ())]
            spans = [exactly(_saturated(whole(x), self.result)) for (x,) in ways]
            info = np.iinfo(self.result)
            outside = ~((float(info.min) <= wide[0]) & (np.ceil(wide[0]) < float(info.max + 1)))
        return Allowed(spans[0].low, spans, outside, outside & (not saturated))

    def rule(self, claims: Claims, edge: bool) -> str:
        if edge and self.result.kind != "f":
            return (
                "A saturated conversion clamps to the range of its result, and turns NaN into 0 "
                '(OpenCL C, "Out-of-Range Behavior and Saturated Conversions").'
            )
        return (
            "A conversion is correctly rounded in the mode that it names; by default toward zero "
            'to an integer, and in the default mode to a float (OpenCL C, "Explicit Conversions").'
        )


@dataclass(frozen=True)
class HalfAccess:
    """vload_half if `result` is float, or else vstore_half. A form is a whole name."""

    result: DType
    arity = 1

    @property
    def forms(self) -> tuple[str, ...]:
        if self.result == FLOAT:
            return "vload_half", "vloada_half"
        return tuple(name + mode for name in ("vstore_half", "vstorea_half") for mode in ROUNDINGS)

    def allowed(self, form: str, operands: Array, claims: Claims) -> Allowed:
        embedded = claims.single.embedded
        if self.result == FLOAT:
            return _to_floats(operands, FLOAT, ["rte"], embedded, False)
        # A device whose halves or floats round toward zero has that as a default mode.
        defaults = {"rte", default_mode(claims.single), default_mode(claims.of(HALF))}
        modes = sorted({_mode(form, default) for default in defaults})
        return _to_floats(operands, HALF, modes, _flushes(FLOAT, claims), embedded)

    def rule(self, claims: Claims, edge: bool) -> str:
        return (
            "vload_half is lossless, and vstore_half is correctly rounded in the mode that it "
            "names, by default to nearest even. Only the embedded profile lets them flush denormal "
            'halves (OpenCL C, "The half Data Type", "Vector Data Load and Store Functions").'
        )


@dataclass(frozen=True)
class PixelAccess:
    """A read from an image of `source`, or a write to an image of `result`."""

    source: DType
    result: DType
    arity = 1
    forms = ("",)

    def allowed(self, form: str, operands: Array, claims: Claims) -> Allowed:
        lossless = (self.source, self.result) == (HALF, FLOAT)
        flushes = claims.single.embedded or not lossless
        return _to_floats(operands, self.result, ["rte", "rtz"], flushes, self.result == HALF)

    def rule(self, claims: Claims, edge: bool) -> str:
        return (
            "A half image is read as floats without loss, and written by rounding to nearest even "
            "or toward zero. A float image keeps its values. Writes may flush denormals, and so "
            'may reads of floats (OpenCL C, "Conversion Rules").'
        )


def _mode(form: str, default: str) -> str:
    return form[-3:] if form[-3:] in _TO_WHOLE else default


def _flushes(dtype: DType, claims: Claims) -> bool:
    return dtype.kind == "f" and not claims.of(dtype).denormals


def _to_floats(
    operands: Array, result: DType, modes: Sequence[str], flush_in: bool, flush_out: bool
) -> Allowed:
    with np.errstate(all="ignore"):
        wide = _widened(operands)
        ways = [wide, *(flushed_operands(wide, operands.dtype) if flush_in else ())]
        spans = [exactly(rounded(x, result, mode)) for (x,) in ways for mode in modes]
        if flush_out:
            spans.append(flushed_result(wide[0], spans[0], result))
    return Allowed(wide[0], spans)


def _widened(values: Array) -> Array:
    """As float64, in such a way that a 64-bit integer still rounds as it should."""
    if values.dtype.itemsize < 8:
        return values.astype(np.float64)
    return sticky_sum((values >> 32) * 2.0**32, (values & 0xFFFFFFFF).astype(np.float64))


def _saturated(whole: Array, dtype: DType) -> Array:
    info = np.iinfo(dtype)
    above = whole >= float(info.max + 1)
    inside = np.where(above | np.isnan(whole), 0.0, np.maximum(whole, float(info.min)))
    return np.where(above, dtype.type(info.max), inside.astype(dtype))


def _narrowed(values: Array, dtype: DType, saturated: bool) -> Allowed:
    source, target = np.iinfo(values.dtype), np.iinfo(dtype)
    clamped = np.clip(values, max(source.min, target.min), min(source.max, target.max))
    ideal, outside = (clamped if saturated else values).astype(dtype), clamped != values
    # C99 makes unsigned results wrap, and leaves signed ones to the implementation.
    undefined = outside & (not saturated and dtype.kind == "i")
    return Allowed(ideal, [exactly(ideal)], outside & saturated, undefined)
