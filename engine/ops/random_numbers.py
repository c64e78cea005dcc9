"""Random numbers: one work-item for each."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.launch.views import INT
from clproof.engine.memory.allocator import Slot
from clproof.reference.element_types import dtype_of
from clproof.reference.ops.random_numbers import drawn_shape, key_of, samples_shape


def _key(builder: Builder, seed: float | None) -> Operand:
    key, renew = key_of(seed), partial(key_of, None) if seed is None else None
    return builder.checked(Slot("a random key", key.shape, key.dtype, data=key, renew=renew))


def _drawn(
    builder: Builder,
    like: Operand,
    kernel: str,
    *parameters: float,
    seed: float | None = None,
    dims: Sequence[int] | None = None,
    dtype: int | None = None,
) -> Operand:
    storage = like.storage if dtype is None else builder.storage(dtype_of(dtype))
    y = builder.output(drawn_shape(like.shape, dims), storage)
    builder.launch(kernel, storage, y.size, _key(builder, seed), y, *parameters)
    return y


def normal(builder: Builder, like: Operand, *, mean: float, scale: float, **more: Any) -> Operand:
    return _drawn(builder, like, "normal_numbers", mean, scale, **more)


def uniform(builder: Builder, like: Operand, *, low: float, high: float, **more: Any) -> Operand:
    return _drawn(builder, like, "uniform_numbers", low, high - low, **more)


def bernoulli(
    builder: Builder, p: Operand, *, seed: float | None = None, dtype: int | None = None
) -> Operand:
    y = builder.output(p.shape, np.dtype(bool))
    builder.launch("bernoulli", p.storage, y.size, _key(builder, seed), p, y)
    return y


def multinomial(
    builder: Builder, x: Operand, *, sample_size: int, dtype: int, seed: float | None = None
) -> Operand:
    y = builder.output(samples_shape(x.shape, sample_size), INT)
    key = _key(builder, seed)
    builder.launch("multinomial", x.storage, y.size, key, x, y, x.shape[1], sample_size)
    return y


LAUNCHERS = {
    "Bernoulli": bernoulli,
    "Multinomial": multinomial,
    "RandomNormalLike": normal,
    "RandomUniformLike": uniform,
}
