"""Random numbers. Each case has a seed, since only then is every result known."""

from typing import Any

from onnx import TensorProto

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy


def _seed(d: Drawer) -> dict[str, Any]:
    return {"seed": d.integer(0, 2**16) / 8 * d.one_of([1, -1])}


def _like(d: Drawer, **attributes: float) -> Call:
    dtype = d.one_of([None, TensorProto.FLOAT, TensorProto.FLOAT16])
    return Call([d.tensor(d.shape())], {**attributes, **_seed(d), "dtype": dtype})


def normal(d: Drawer) -> Call:
    return _like(d, mean=d.factor(0.0), scale=abs(d.factor(1.0)))


def uniform(d: Drawer) -> Call:
    low, high = sorted([d.factor(0.0), d.factor(1.0)])
    return _like(d, low=low, high=high)


def bernoulli(d: Drawer) -> Call:
    dtype = d.one_of([None, TensorProto.BOOL, TensorProto.INT32])
    return Call([d.uniform(d.shape()).astype(d.dtype)], {**_seed(d), "dtype": dtype})


def multinomial(d: Drawer) -> Call:
    x = d.tensor((512 if d.large else d.length(5), d.length(65)))
    dtype = d.one_of([TensorProto.INT32, TensorProto.INT64])
    return Call([x], {**_seed(d), "sample_size": d.length(17), "dtype": dtype})


STRATEGIES = {
    "Bernoulli": OpStrategy(bernoulli, examples=8),
    "Multinomial": OpStrategy(multinomial, examples=12),
    "RandomNormalLike": OpStrategy(normal, examples=12),
    "RandomUniformLike": OpStrategy(uniform, examples=12),
}
