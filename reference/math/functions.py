"""The operators and the math and common functions, in float64, with their special values."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from clproof.reference.arithmetic import ULPS, is_denormal
from clproof.reference.math.allowed import (
    FLOAT,
    HALF,
    Allowed,
    Claims,
    Mask,
    Span,
    default_mode,
    exactly,
    flushed_operands,
    flushed_result,
    rounded,
    sticky_sum,
    within_ulps,
)
from clproof.reference.shapes import Array, DType

SCALAR_FORM = "scalar"
"""The overload that takes a vector first, and scalars for the other operands."""
_Condition: TypeAlias = Callable[..., Mask]


def _never(*operands: Array) -> bool:
    return False


def _always(*operands: Array) -> bool:
    return True


def _special(*operands: Array) -> Array:
    return np.logical_or.reduce([(x == 0) | ~np.isfinite(x) for x in operands])


def _special_or_one(x: Array) -> Array:
    return _special(x) | (np.abs(x) == 1)


def _special_or_base_one(x: Array, y: Array) -> Array:
    return _special(x, y) | (x == 1)


def _not_finite(*operands: Array) -> Array:
    return ~np.asarray(np.isfinite(operands).all(axis=0))


def _powr(x: Array, y: Array) -> Array:
    # The logarithm gives the NaNs in which powr differs from pow.
    return np.where(np.isnan(y * np.log(x)), np.nan, np.abs(x) ** y)


def _sign(x: Array) -> Array:
    return np.where(np.isnan(x), 0.0, np.where(x == 0, x, np.sign(x)))


@dataclass(frozen=True)
class Definition:
    value: Callable[..., Array]
    arity: int = 1
    prescribed: _Condition = _special
    """Where special values give the result: 0, 1 and infinity are then exact, with their sign."""
    signed: _Condition = _always
    """Where an exact function's zero has a definite sign."""
    undefined: _Condition = _never
    takes_scalars: bool = False


OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
DEFINITIONS = {
    "add": Definition(sticky_sum, 2),
    "subtract": Definition(lambda x, y: sticky_sum(x, -y), 2),
    "multiply": Definition(np.multiply, 2),
    "divide": Definition(np.divide, 2, prescribed=_never),
    "reciprocal": Definition(np.reciprocal, prescribed=_never),
    "fma": Definition(lambda x, y, z: sticky_sum(x * y, z), 3),
    "mad": Definition(lambda x, y, z: sticky_sum(x * y, z), 3),
    "sqrt": Definition(np.sqrt),
    # C99 has no rsqrt, so nothing gives the sign of its infinity.
    "rsqrt": Definition(
        lambda x: 1 / np.sqrt(x), prescribed=_never, undefined=lambda x: (x == 0) & np.signbit(x)
    ),
    "exp": Definition(np.exp),
    "exp2": Definition(np.exp2),
    "expm1": Definition(np.expm1),
    "log": Definition(np.log, prescribed=_special_or_one),
    "log2": Definition(np.log2, prescribed=_special_or_one),
    "log10": Definition(np.log10, prescribed=_special_or_one),
    "log1p": Definition(np.log1p, prescribed=_special_or_one),
    "pow": Definition(np.power, 2, prescribed=_special_or_base_one),
    "powr": Definition(_powr, 2, prescribed=_special_or_base_one),
    "pown": Definition(
        np.power, 2, undefined=lambda x, n: ~(np.abs(n) < 2.0**31) | (n != np.trunc(n))
    ),
    "hypot": Definition(np.hypot, 2),
    "erf": Definition(np.vectorize(math.erf, [np.float64])),
    "sin": Definition(np.sin),
    "cos": Definition(np.cos),
    "tan": Definition(np.tan),
    "asin": Definition(np.arcsin),
    "acos": Definition(np.arccos, prescribed=_special_or_one),
    "atan": Definition(np.arctan),
    "atan2": Definition(np.arctan2, 2),
    "sinh": Definition(np.sinh),
    "cosh": Definition(np.cosh),
    "tanh": Definition(np.tanh),
    "asinh": Definition(np.arcsinh),
    "acosh": Definition(np.arccosh, prescribed=_special_or_one),
    "atanh": Definition(np.arctanh, prescribed=_special_or_one),
    "fmax": Definition(np.fmax, 2, signed=_never, takes_scalars=True),
    "fmin": Definition(np.fmin, 2, signed=_never, takes_scalars=True),
    "max": Definition(np.fmax, 2, signed=_never, undefined=_not_finite, takes_scalars=True),
    "min": Definition(np.fmin, 2, signed=_never, undefined=_not_finite, takes_scalars=True),
    "clamp": Definition(
        lambda x, low, high: np.fmin(np.fmax(x, low), high),
        3,
        signed=_never,
        undefined=lambda x, low, high: low > high,
        takes_scalars=True,
    ),
    # C99 gives a zero remainder the sign of x; OpenCL's formula does not.
    "fmod": Definition(np.fmod, 2, signed=lambda x, y: x == 0),
    "floor": Definition(np.floor),
    "ceil": Definition(np.ceil),
    "rint": Definition(np.rint),
    "round": Definition(lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x)),
    "trunc": Definition(np.trunc),
    "fabs": Definition(np.abs),
    "copysign": Definition(np.copysign, 2, undefined=lambda x, y: np.isnan(y)),
    "sign": Definition(_sign, signed=lambda x: x == 0),
    "step": Definition(lambda edge, x: np.where(x < edge, 0.0, 1.0), 2, signed=_never),
    "isnan": Definition(lambda x: np.isnan(x) * 1.0),
    "isinf": Definition(lambda x: np.isinf(x) * 1.0),
}


@dataclass(frozen=True)
class Function:
    name: str
    result: DType

    @property
    def arity(self) -> int:
        return DEFINITIONS[self.name].arity

    @property
    def forms(self) -> tuple[str, ...]:
        return ("", SCALAR_FORM) if DEFINITIONS[self.name].takes_scalars else ("",)

    def is_bounded(self, claims: Claims) -> bool:
        return self.name != "mad" or not (self.result == HALF or claims.single.embedded)

    def allowed(self, form: str, operands: Array, claims: Claims) -> Allowed:
        with np.errstate(all="ignore"):
            operands = operands.astype(np.float64)
            plain = self._unflushed(operands, claims)
            if claims.of(self.result).denormals:
                return plain
            spans, undefined = [], plain.undefined
            others = (self._unflushed(x, claims) for x in flushed_operands(operands, self.result))
            for way in (plain, *others):
                spans += [
                    *way.spans,
                    *(flushed_result(way.ideal, s, self.result) for s in way.spans),
                ]
                undefined = undefined | way.undefined
            return Allowed(plain.ideal, spans, plain.edge, undefined)

    def rule(self, claims: Claims, edge: bool) -> str:
        if edge:
            return (
                f"For special values {self.name} must give exactly the prescribed result, with its "
                'sign (OpenCL C, "Edge Case Behavior" and the function\'s description; C99, F.9).'
            )
        if self.name in ULPS:
            limit = claims.of(self.result).ulps(self.name, self.result)
            due = f"within {limit:g} ULP of the exact result"
        elif self.name == "mad":
            due = "a correctly rounded fma, or a correctly rounded product and then sum"
        else:
            due = "exact, or correctly rounded"
        return (
            f"In each lane, {self.name} must be {due}. Denormals may be flushed only by a device "
            'that does not claim CL_FP_DENORM (OpenCL C, "Relative Error as ULPs").'
        )

    def _unflushed(self, operands: Array, claims: Claims) -> Allowed:
        definition, dtype = DEFINITIONS[self.name], self.result
        arithmetic, ideal = claims.of(dtype), definition.value(*operands)
        plain = np.isin(np.abs(ideal), (0, 1, np.inf)) | (self.name not in ULPS)
        edge = np.isnan(ideal) | (definition.prescribed(*operands) & plain)
        undefined = definition.undefined(*operands) | (not self.is_bounded(claims))
        if self.name in (*OPERATORS, "reciprocal") and dtype == FLOAT and not claims.infinities:
            undefined = undefined | _not_finite(*operands, rounded(ideal, dtype, "rte"))
        if self.name not in ULPS:
            return Allowed(ideal, self._correctly_rounded(ideal, operands, claims), edge, undefined)
        near = within_ulps(ideal, arithmetic.ulps(self.name, dtype), dtype, arithmetic)
        span = Span(np.where(edge, ideal, near.low), np.where(edge, ideal, near.high), edge)
        return Allowed(ideal, [span], edge, undefined)

    def _correctly_rounded(self, ideal: Array, operands: Array, claims: Claims) -> list[Span]:
        dtype, arithmetic = self.result, claims.of(self.result)
        mode, signed = default_mode(arithmetic), DEFINITIONS[self.name].signed(*operands)
        values = [ideal]
        if self.name == "mad":
            product = rounded(operands[0] * operands[1], dtype, mode)
            values.append(sticky_sum(product, operands[2]))
            if not arithmetic.denormals:
                tiny = is_denormal(operands[0] * operands[1], dtype)
                values += [sticky_sum(np.where(tiny, z, product), operands[2]) for z in (0.0, -0.0)]
        if self.name == "fma" and dtype == HALF:
            # Halves may be computed as floats, which rounds twice.
            values.append(rounded(ideal, FLOAT, default_mode(claims.single)))
        results = [rounded(value, dtype, mode) for value in values]
        if self.name in OPERATORS and arithmetic.embedded:
            # The embedded profile lets every zero result be positive.
            results.append(results[0] + 0.0)
        return [exactly(result, signed) for result in results]
