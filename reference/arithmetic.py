"""What the OpenCL C specification lets one device's float arithmetic do."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from clproof.reference.shapes import Array, DType

FloatType: TypeAlias = DType | type[Any]
_EXPONENT = 0x7FF << 52

# "Relative Error as ULPs": float in the full profile and in the embedded one, then half likewise.
# A function that is not listed is exact or correctly rounded.
ULPS = {
    "acos": (4.0, 4.0, 2.0, 3.0),
    "acosh": (4.0, 4.0, 2.0, 3.0),
    "asin": (4.0, 4.0, 2.0, 3.0),
    "asinh": (4.0, 4.0, 2.0, 3.0),
    "atan": (5.0, 5.0, 2.0, 3.0),
    "atan2": (6.0, 6.0, 2.0, 3.0),
    "atanh": (5.0, 5.0, 2.0, 3.0),
    "cbrt": (2.0, 4.0, 2.0, 2.0),
    "cos": (4.0, 4.0, 2.0, 2.0),
    "cosh": (4.0, 4.0, 2.0, 3.0),
    "cospi": (4.0, 4.0, 2.0, 2.0),
    "degrees": (2.0, 2.0, 2.0, 2.0),
    "divide": (2.5, 3.0, 1.0, 1.0),
    "erf": (16.0, 16.0, 4.0, 4.0),
    "erfc": (16.0, 16.0, 4.0, 4.0),
    "exp": (3.0, 4.0, 2.0, 3.0),
    "exp10": (3.0, 4.0, 2.0, 3.0),
    "exp2": (3.0, 4.0, 2.0, 3.0),
    "expm1": (3.0, 4.0, 2.0, 3.0),
    "hypot": (4.0, 4.0, 2.0, 3.0),
    "log": (3.0, 4.0, 2.0, 3.0),
    "log10": (3.0, 4.0, 2.0, 3.0),
    "log1p": (2.0, 4.0, 2.0, 3.0),
    "log2": (3.0, 4.0, 2.0, 3.0),
    "pow": (16.0, 16.0, 4.0, 5.0),
    "pown": (16.0, 16.0, 4.0, 5.0),
    "powr": (16.0, 16.0, 4.0, 5.0),
    "radians": (2.0, 2.0, 2.0, 2.0),
    "reciprocal": (2.5, 3.0, 1.0, 1.0),
    "rootn": (16.0, 16.0, 4.0, 5.0),
    "rsqrt": (2.0, 4.0, 1.0, 1.0),
    "sin": (4.0, 4.0, 2.0, 2.0),
    "sincos": (4.0, 4.0, 2.0, 2.0),
    "sinh": (4.0, 4.0, 2.0, 3.0),
    "sinpi": (4.0, 4.0, 2.0, 2.0),
    "sqrt": (3.0, 4.0, 1.5, 1.5),
    "tan": (5.0, 5.0, 2.5, 3.0),
    "tanh": (5.0, 5.0, 2.0, 3.0),
}

FLOAT_MAX = float(np.finfo(np.float32).max)
FLOAT_MIN_NORMAL = float(np.finfo(np.float32).smallest_normal)
FLOAT_MIN_DENORMAL = float(np.finfo(np.float32).smallest_subnormal)


@dataclass(frozen=True)
class Arithmetic:
    """A device's own claims, from CL_DEVICE_PROFILE and the FP_CONFIG of float or of half."""

    denormals: bool = True
    rounds_to_nearest: bool = True
    embedded: bool = False
    half: bool = False

    @property
    def dtype(self) -> DType:
        return np.dtype(np.float16 if self.half else np.float32)

    def ulps(self, function: str, dtype: FloatType = np.float32) -> float:
        return ULPS[function][2 * (np.dtype(dtype) == np.float16) + self.embedded]

    @property
    def unit_roundoff(self) -> float:
        """The largest relative error of one correctly rounded operation."""
        return 2.0**-24 if self.rounds_to_nearest else 2.0**-23

    @property
    def underflow(self) -> float:
        """The largest absolute error of one operation whose result is below the normal range."""
        return FLOAT_MIN_DENORMAL if self.denormals else FLOAT_MIN_NORMAL


@dataclass(frozen=True)
class Memory:
    """What may happen to floats between a kernel and one kind of memory."""

    flushes_floats: bool = False
    flushes_halves: bool = False
    truncates_halves: bool = False

    def flushes(self, dtype: DType) -> bool:
        return self.flushes_halves if dtype == np.float16 else self.flushes_floats


IMAGE_MEMORY = Memory(flushes_floats=True, flushes_halves=True, truncates_halves=True)
"""OpenCL C, "Conversion Rules", for images of halves and of floats."""


def buffer_memory(arithmetic: Arithmetic) -> Memory:
    """Only the embedded profile lets vload_half and vstore_half flush denormals."""
    return Memory(flushes_halves=arithmetic.embedded)


def ulp(values: Array, dtype: FloatType = np.float32) -> Array:
    """The gap between the numbers of `dtype` around each value; 0 at infinity."""
    info = np.finfo(dtype)
    magnitude = np.clip(np.abs(values), float(info.smallest_normal), float(info.max))
    power = (np.asarray(magnitude, np.float64).view(np.int64) & _EXPONENT).view(np.float64)
    return np.where(np.isfinite(values), power * float(info.eps), 0.0)


def round_nearest(values: Array, dtype: FloatType = np.float32) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(values).astype(dtype).astype(np.float64)


def round_down(values: Array, dtype: FloatType = np.float32) -> Array:
    with np.errstate(over="ignore"):
        nearest = np.asarray(values).astype(dtype)
        below = np.nextafter(nearest, np.array(-np.inf, dtype))
    return np.where(nearest > values, below, nearest).astype(np.float64)


def round_up(values: Array, dtype: FloatType = np.float32) -> Array:
    return -round_down(-values, dtype)


def is_denormal(values: Array, dtype: FloatType = np.float32) -> Array:
    return (values != 0) & (np.abs(values) < float(np.finfo(dtype).smallest_normal))
