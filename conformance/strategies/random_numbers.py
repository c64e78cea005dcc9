"""Random numbers. Each case has a seed, since only then is every result known."""

from typing import Any

import numpy as np
from onnx import TensorProto

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy
from clproof.reference.ops.random_numbers import random_uniform_like


def _seed(d: Drawer) -> dict[str, Any]:
    return {"seed": d.integer(0, 2**16) / 8 * d.one_of([1, -1])}


def _like(d: Drawer, **attributes: float) -> Call:
    dtype = d.one_of([None, TensorProto.FLOAT, TensorProto.FLOAT16])
    # With a type of its own, the result takes only its shape from the input.
    x = d.tensor(d.shape(), np.dtype(np.int32) if dtype and d.rarely(3) else None)
    return Call([x], {**attributes, **_seed(d), "dtype": dtype})


def normal(d: Drawer) -> Call:
    return _like(d, mean=d.factor(0.0), scale=abs(d.factor(1.0)))


def uniform(d: Drawer) -> Call:
    low, high = sorted([d.factor(0.0), d.factor(1.0)])
    return _like(d, low=low, high=high)


def bernoulli(d: Drawer) -> Call:
    dtype = d.one_of([None, TensorProto.BOOL, TensorProto.INT32])
    p, seed = d.uniform(d.shape()), _seed(d)
    # Some probabilities are the very numbers that they are compared with.
    drawn = random_uniform_like(p, low=0, high=1, arithmetic=None, **seed)
    p = np.where(d.uniform(p.shape) < 0.2, drawn, p)
    return Call([p.astype(d.dtype)], {**seed, "dtype": dtype})


def multinomial(d: Drawer) -> Call:
    # A slight error in a class's share moves only one sample in thousands.
    many = d.flag()
    x = d.tensor((512 if d.large else d.length(5), d.length(17 if many else 65)))
    if not many and d.flag():
        # Each line has another class so far ahead that exp overflows unless it is the peak.
        x += 128 * np.eye(*x.shape, dtype=x.dtype)
    dtype = d.one_of([TensorProto.INT32, TensorProto.INT64])
    samples = d.length(17) + 4096 // len(x) * many
    return Call([x], {**_seed(d), "sample_size": samples, "dtype": dtype})


STRATEGIES = {
    "Bernoulli": OpStrategy(bernoulli, examples=8),
    "Multinomial": OpStrategy(multinomial, examples=12),
    "RandomNormalLike": OpStrategy(normal, examples=12),
    "RandomUniformLike": OpStrategy(uniform, examples=12),
}
