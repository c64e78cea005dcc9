"""The TOSA specification's statistical test of dot products, and the data it is defined for.

It catches an accumulator of reduced precision whose error stays inside the worst-case bound.
"""

from dataclasses import dataclass
from math import ceil, prod, sqrt

import numpy as np

from clproof.reference.shapes import Array, DType

DATA_SETS = range(6)
MINIMUM_OUTPUTS = 1000
_MIXED_SIGN_SETS = (3, 4, 5)
_FLOAT_FRACTION_BITS = 23


def _sequence(number: int, length: int) -> Array:
    """The first values of one of the specification's pseudo-random sequences, in -1 to 1."""
    multiplier = (8 * number + 1) * 0x705A5E75 % 2**32
    # State i of the recurrence r -> r * m + 1, from m + 1, is the sum of m^0 to m^(i+1).
    powers = np.cumprod(np.full(length, multiplier, np.uint32), dtype=np.uint32)
    state = np.cumsum(powers, dtype=np.uint32) + np.uint32(1)
    return np.where(state >> 31, -1.0, 1.0) * (state & 0x7FFFFFFF) / 0x7FFFFFFF


def operand(data_set: int, role: int, term: Array, terms: int, dtype: DType) -> Array:
    """Data for the input (role 0), the weights (1) or the bias (2) of sums of `terms` products.

    `term` has the operand's shape, and holds each element's place in the sums that use it.
    """
    size, k = prod(term.shape), term.ravel()
    limit = 255.875 if dtype == np.float16 else 2.0**64 - 2.0**40
    own = _sequence(3 * data_set + role, 2 * size)
    single, first, second = own[:size], own[0::2], own[1::2]
    if data_set == 1:
        scale = limit**2 / (terms + 1) if role == 2 else limit / sqrt(terms + 1)
        data = scale * (np.copysign(0.75, first) + 0.25 * second)
    elif role == 2:
        data = np.zeros(size)
    elif data_set == 2:
        data = np.where(k == 0, 1.0, single / sqrt(terms))
    elif data_set == 3:
        data = np.where(k == 0, np.copysign(16.0, first), np.exp(2 * first) * second)
    elif data_set == 5:
        data = limit / sqrt(terms) * single
    else:
        mine = (_sequence(3 * data_set, size) < 0) == (role == 1)
        data = np.where(mine, _sequence(3 * data_set + 1, size), 0.0)
        if data_set == 4:
            data = np.where(k == terms // 2, np.where(mine, 0.5, -0.5), limit / sqrt(terms) * data)
    return data.reshape(term.shape).astype(dtype)


def magnitude(array: Array) -> Array:
    """An operand as it enters the test's bound."""
    return np.maximum(np.abs(array), np.finfo(array.dtype).smallest_normal)


@dataclass(frozen=True)
class Statistics:
    """Errors are in units of half an ULP of each sum of magnitudes."""

    squares: float
    squares_limit: float
    bias: float
    bias_limit: float

    @property
    def share(self) -> float:
        return max(self.squares / self.squares_limit, abs(self.bias) / self.bias_limit)


def statistics(
    got: Array, ideal: Array, bound: Array, *, data_set: int, terms: int, bias: bool, dtype: DType
) -> Statistics:
    """`bound` is the op's result on the `magnitude` of each operand; the accumulator is a float."""
    if got.size < MINIMUM_OUTPUTS:
        raise ValueError(f"the test needs {MINIMUM_OUTPUTS} outputs, not {got.size}")
    info = np.finfo(dtype)
    unit = np.maximum(bound * 2.0 ** (-1 - info.nmant), float(info.smallest_normal))
    errors = (got.astype(np.float64) - ideal) / unit
    steps = ceil(terms / 2 ** ((_FLOAT_FRACTION_BITS - info.nmant) / 2)) + bias
    bias_limit = 4 * sqrt(steps * got.size) if data_set in _MIXED_SIGN_SETS else np.inf
    squares = float(np.square(errors).sum())
    return Statistics(squares, 1.6 * steps * got.size, float(errors.sum()), bias_limit)
