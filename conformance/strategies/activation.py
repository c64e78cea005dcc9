"""Activations."""

from collections.abc import Callable

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy
from clproof.conformance.strategies.elementwise import FEW, SIGNED, in_opset, unary


def with_factors(**defaults: float) -> Callable[[Drawer], Call]:
    def draw(d: Drawer) -> Call:
        return Call([d.tensor(d.shape())], {name: d.factor(v) for name, v in defaults.items()})

    return draw


def celu(d: Drawer) -> Call:
    # ONNX divides by alpha, and took halves only from opset 28.
    opset = 28 if d.dtype.itemsize == 2 else None
    return Call([d.tensor(d.shape())], {"alpha": d.factor(1.0) or 1.0}, opset=opset)


def gelu(d: Drawer) -> Call:
    return Call([d.tensor(d.shape())], {"approximate": d.one_of(["none", "tanh"])})


def prelu(d: Drawer) -> Call:
    shape = d.shape()
    return Call([d.tensor(shape), d.tensor(d.broadcast_from(shape))])


STRATEGIES = {
    "Celu": OpStrategy(celu, examples=FEW),
    "Elu": OpStrategy(with_factors(alpha=1.0), examples=FEW),
    "Gelu": OpStrategy(gelu, examples=FEW),
    "HardSigmoid": OpStrategy(with_factors(alpha=0.2, beta=0.5), examples=50),
    "HardSwish": OpStrategy(unary, examples=FEW),
    "LeakyRelu": OpStrategy(with_factors(alpha=0.01), examples=FEW),
    "Mish": OpStrategy(unary, examples=FEW),
    "PRelu": OpStrategy(prelu, ("int32", "int64"), FEW),
    "Relu": OpStrategy(unary, SIGNED),
    "Selu": OpStrategy(with_factors(alpha=1.6732632, gamma=1.050701), examples=FEW),
    "Shrink": OpStrategy(with_factors(bias=0.0, lambd=0.5), examples=FEW),
    "Sigmoid": OpStrategy(unary, examples=50),
    "Softplus": OpStrategy(unary, examples=FEW),
    "Softsign": OpStrategy(unary, examples=FEW),
    "Swish": OpStrategy(in_opset(24, with_factors(alpha=1.0)), examples=FEW),
    "Tanh": OpStrategy(unary, examples=FEW),
    "ThresholdedRelu": OpStrategy(with_factors(alpha=1.0), examples=FEW),
}
