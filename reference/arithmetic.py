"""What the OpenCL C specification lets one device's float arithmetic do."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from clproof.reference.shapes import Array, DType

FloatType: TypeAlias = DType | type[Any]

# "Relative Error as ULPs": the full profile's limit, then the embedded profile's.
_FLOAT_ULPS = {"divide": (2.5, 3.0), "exp": (3.0, 4.0), "sqrt": (3.0, 4.0)}

FLOAT_MAX = float(np.finfo(np.float32).max)
FLOAT_MIN_NORMAL = float(np.finfo(np.float32).smallest_normal)
FLOAT_MIN_DENORMAL = float(np.finfo(np.float32).smallest_subnormal)


@dataclass(frozen=True)
class Arithmetic:
    """A device's own claims, from CL_DEVICE_SINGLE_FP_CONFIG and CL_DEVICE_PROFILE."""

    denormals: bool = True
    rounds_to_nearest: bool = True
    embedded: bool = False

    def ulps(self, function: str) -> float:
        return _FLOAT_ULPS[function][self.embedded]

    @property
    def unit_roundoff(self) -> float:
        """The largest relative error of one correctly rounded operation."""
        return 2.0**-24 if self.rounds_to_nearest else 2.0**-23

    @property
    def underflow(self) -> float:
        """The largest absolute error of one operation whose result is below the normal range."""
        return FLOAT_MIN_DENORMAL if self.denormals else FLOAT_MIN_NORMAL


def ulp(values: Array, dtype: FloatType = np.float32) -> Array:
    """The gap between the numbers of `dtype` around each value; 0 at infinity."""
    info = np.finfo(dtype)
    magnitude = np.clip(np.abs(values), float(info.smallest_normal), float(info.max))
    _, exponent = np.frexp(magnitude)
    return np.where(np.isfinite(values), np.ldexp(1.0, exponent - 1 - info.nmant), 0.0)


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
