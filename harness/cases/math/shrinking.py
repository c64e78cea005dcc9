"""Takes thousands of vectors down to the one that matters."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from clproof.reference.shapes import Array, DType

Fails: TypeAlias = Callable[[Array], bool]
# A fault that needs many work-items leaves too many values to simplify one by one.
_MOST_SIMPLIFIED = 128


def fewest_vectors(values: Array, width: int, fails: Fails) -> Array:
    """Drop ever shorter runs of vectors from either end. `values` has a row for each operand."""
    run = values.shape[1] // width
    while run > 1:
        run = -(-run // 2)
        for kept in (slice(None, -run * width), slice(run * width, None)):
            while values[:, kept].size and fails(values[:, kept].copy()):
                values = values[:, kept].copy()
    return values


def plainest_lanes(values: Array, fails: Fails) -> Array:
    """Put 1 where the value does not matter, and elsewhere a number with few digits."""
    if values.size > _MOST_SIMPLIFIED:
        return values
    for at in np.ndindex(values.shape):
        for simpler in _simpler(values[at].item(), values.dtype):
            trial = values.copy()
            trial[at] = simpler
            if fails(trial):
                values = trial
                break
    return values


def packed(values: Array, width: int) -> Array | None:
    """The lanes that do not hold 1, as a single vector of `width`, if they fit."""
    kept = values[:, (values != 1).any(axis=0)]
    spare = width - kept.shape[1]
    return np.pad(kept, ((0, 0), (0, spare)), constant_values=1) if spare >= 0 else None


def _simpler(value: float, dtype: DType) -> Iterator[float]:
    yield 1
    if dtype.kind == "f" and np.isfinite(value):
        for digits in (0, 1, 2):
            short = float(f"{value:.{digits}e}")
            if abs(short) <= float(np.finfo(dtype).max):
                yield short
