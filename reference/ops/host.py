"""Ops without a kernel: their shapes depend on their data, or their values on chance."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from clproof.reference.errors import require
from clproof.reference.ops.creation import like_dtype
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Array, DType, positive_axis


def non_zero(x: Array) -> Array:
    return np.argwhere(x).T


def compress(x: Array, condition: Array, *, axis: int | None = None) -> Array:
    require(condition.ndim == 1, "the condition must be a vector")
    length = x.size if axis is None else x.shape[positive_axis(axis, x.ndim)]
    require(not condition[length:].any(), f"the condition selects past the last of {length} slices")
    return np.compress(condition[:length], x, axis)


def _generator(seed: float | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else int(np.float32(seed).view(np.uint32)))


def random_normal_like(
    x: Array, *, mean: float, scale: float, seed: float | None = None, dtype: int | None = None
) -> Array:
    return mean + scale * _generator(seed).standard_normal(x.shape)


def random_uniform_like(
    x: Array, *, low: float, high: float, seed: float | None = None, dtype: int | None = None
) -> Array:
    return low + (high - low) * _generator(seed).random(x.shape)


def _random_dtype(
    inputs: Sequence[DType | None], attributes: Mapping[str, Any]
) -> tuple[DType | None]:
    (dtype,) = like_dtype(inputs, attributes)
    require(dtype is None or dtype.kind not in "biu", f"random numbers cannot be {dtype}")
    return (dtype,)


OPS = {
    "Compress": Op(compress),
    "NonZero": Op(non_zero),
    "RandomNormalLike": Op(random_normal_like, dtypes=_random_dtype, varies=True),
    "RandomUniformLike": Op(random_uniform_like, dtypes=_random_dtype, varies=True),
}
