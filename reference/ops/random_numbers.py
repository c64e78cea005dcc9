"""Random numbers, from Threefry-2x32 with 20 rounds (Salmon and others, 2011).

Each element's bits follow from a key and its position, so a device must give just these numbers
for a seed. Without a seed the key is unknown, and only the range of the results can be judged.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import pi, prod
from typing import Any

import numpy as np

from clproof.reference.arithmetic import Arithmetic
from clproof.reference.element_types import dtype_of
from clproof.reference.errors import require
from clproof.reference.graph import Node
from clproof.reference.interval import Interval, Values, rearrange, select
from clproof.reference.ops.creation import like_dtype
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Array, DType, Shape, format_shape, limited
from clproof.reference.sums import weighted_sum

_TURNS = (13, 15, 26, 6, 17, 29, 16, 24)
_PARITY = 0x1BD11BDA
# The least fraction. All are odd multiples of it, so none is 0 or 1.
_LEAST = 2.0**-24


def key_of(seed: float | None) -> Array:
    if seed is None:
        return np.random.default_rng().integers(0, 2**32, 2, np.uint32)
    return np.array([seed, 0], np.float32).view(np.uint32)


def threefry(key: Array, counters: Array) -> tuple[Array, Array]:
    """The counter's second word is 0."""
    keys = [*key, key[0] ^ key[1] ^ np.uint32(_PARITY)]
    a, b = counters + keys[0], np.full_like(counters, keys[1])
    for round_ in range(20):
        a, turn = a + b, _TURNS[round_ % 8]
        b = (b << turn | b >> (32 - turn)) ^ a
        if round_ % 4 == 3:
            step = round_ // 4 + 1
            a, b = a + keys[step % 3], b + keys[(step + 1) % 3] + step
    return a, b


def _fractions(shape: Shape, seed: float | None, arithmetic: Arithmetic | None) -> list[Values]:
    """Two for each element."""
    words = threefry(key_of(seed), np.arange(prod(limited(shape)), dtype=np.uint32))
    drawn = [((each >> 8 | 1) * _LEAST).reshape(shape) for each in words]
    if not arithmetic:
        return drawn
    exact = [Interval.exactly(u, arithmetic) for u in drawn]
    low, high = np.full(shape, _LEAST), np.full(shape, 1 - _LEAST)
    return [replace(u, low=low, high=high) if seed is None else u for u in exact]


def _without_share(y: Values, seed: float | None) -> Values:
    """Where in its range a number of an unknown key lies says nothing of a device's accuracy."""
    return replace(y, rounding=np.inf) if seed is None and isinstance(y, Interval) else y


def drawn_shape(like: Shape, dims: Sequence[int] | None) -> Shape:
    return limited(like if dims is None else tuple(dims))


def random_normal_like(
    x: Values,
    *,
    mean: float,
    scale: float,
    arithmetic: Arithmetic | None,
    seed: float | None = None,
    dims: Sequence[int] | None = None,
    dtype: int | None = None,
) -> Values:
    """By the method of Box and Muller."""
    u, v = _fractions(drawn_shape(x.shape, dims), seed, arithmetic)
    return _without_share(np.sqrt(-2 * np.log(u)) * np.cos(2 * pi * v) * scale + mean, seed)


def random_uniform_like(
    x: Values,
    *,
    low: float,
    high: float,
    arithmetic: Arithmetic | None,
    seed: float | None = None,
    dims: Sequence[int] | None = None,
    dtype: int | None = None,
) -> Values:
    u, _ = _fractions(drawn_shape(x.shape, dims), seed, arithmetic)
    return _without_share(u * (high - low) + low, seed)


def bernoulli(
    p: Values, *, arithmetic: Arithmetic | None, seed: float | None = None, dtype: int | None = None
) -> Values:
    """1 with probability `p`, as ONNX's text has it. Its function has the comparison reversed."""
    return _fractions(p.shape, seed, arithmetic)[0] < p


def samples_shape(x: Shape, sample_size: int) -> Shape:
    require(len(x) == 2 and x[1], f"the input is {format_shape(x)}; expected a batch of classes")
    return limited((x[0], sample_size))


def multinomial(
    x: Values,
    *,
    sample_size: int,
    arithmetic: Arithmetic | None,
    dtype: int,
    seed: float | None = None,
) -> Values:
    """A sample is the number of classes whose running total a random share of the whole reaches."""
    shape = samples_shape(x.shape, sample_size)
    limited((*shape, x.shape[1]))
    powers = np.exp(x - select(lambda array: array.max(1, keepdims=True), x))
    totals = weighted_sum(lambda array: array.cumsum(1), powers, roundings=x.shape[1] - 1)
    share = _fractions(shape, seed, arithmetic)[0] * rearrange(lambda a: a[:, -1:], totals)
    earlier = rearrange(lambda array: array[:, None, :-1], totals)
    passed = earlier <= rearrange(lambda array: array[..., None], share)
    return _counted(passed) if arithmetic else passed.sum(-1)


def _counted(truths: Interval) -> Interval:
    ideal, low, high = (part.sum(-1) for part in (truths.ideal, truths.low, truths.high))
    return replace(Interval.exactly(ideal, truths.arithmetic), low=low, high=high)


def _float_dtype(
    inputs: Sequence[DType | None], attributes: Mapping[str, Any]
) -> tuple[DType | None]:
    (dtype,) = like_dtype(inputs, attributes)
    require(dtype is None or dtype.kind not in "biu", f"random numbers cannot be {dtype}")
    return (dtype,)


def _class_dtype(inputs: Sequence[DType | None], attributes: Mapping[str, Any]) -> tuple[DType]:
    dtype = dtype_of(attributes["dtype"])
    require(dtype in (np.int32, np.int64), f"classes cannot be {dtype}")
    return (dtype,)


def _as_like(node: Node) -> Node:
    """`dims` stands for the input's shape. The input, which the loader adds, is never read."""
    attributes = {**node.attributes, "dims": node.attributes["shape"]}
    return replace(node, op=f"{node.op}Like", attributes=attributes)


_NORMAL, _UNIFORM = (
    Op(compute, dtypes=_float_dtype, varies=True, rounds=True)
    for compute in (random_normal_like, random_uniform_like)
)
OPS = {
    "Bernoulli": Op(bernoulli, dtypes=like_dtype, varies=True, rounds=True),
    "Multinomial": Op(multinomial, dtypes=_class_dtype, varies=True, rounds=True),
    "RandomNormal": replace(_NORMAL, upgrade=_as_like, moved={"shape": 0}),
    "RandomNormalLike": _NORMAL,
    "RandomUniform": replace(_UNIFORM, upgrade=_as_like, moved={"shape": 0}),
    "RandomUniformLike": _UNIFORM,
}
