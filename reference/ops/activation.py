"""Activations."""

from math import pi, sqrt

import numpy as np

from clproof.reference.errors import require, require_choice
from clproof.reference.interval import Values, where
from clproof.reference.interval_rules import erf
from clproof.reference.ops.elementwise import pointwise
from clproof.reference.shapes import Shape, broadcast, format_shape


def sigmoid(x: Values) -> Values:
    return 1 / (1 + np.exp(-x))


def hard_sigmoid(x: Values, *, alpha: float, beta: float) -> Values:
    return np.minimum(np.maximum(alpha * x + beta, 0), 1)


def softplus(x: Values) -> Values:
    # log(1 + exp(x)) overflows long before its result does.
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def elu(x: Values, *, alpha: float) -> Values:
    return where(x < 0, alpha * np.expm1(x), x)


def check_slope(x: Shape, slope: Shape) -> None:
    complaint = f"slope {format_shape(slope)} does not broadcast to the input, {format_shape(x)}"
    require(broadcast(x, slope) == x, complaint)


def prelu(x: Values, slope: Values) -> Values:
    check_slope(x.shape, slope.shape)
    return where(x < 0, slope * x, x)


def check_approximation(approximate: str) -> None:
    require_choice("approximate", approximate, ("none", "tanh"))


def gelu(x: Values, *, approximate: str) -> Values:
    check_approximation(approximate)
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(sqrt(2 / pi) * (x + 0.044715 * (x * x * x))))
    return 0.5 * x * (1 + erf(sqrt(0.5) * x))


def shrink(x: Values, *, bias: float, lambd: float) -> Values:
    return where(x < -lambd, x + bias, where(x > lambd, x - bias, 0))


OPS = {
    "Celu": pointwise(lambda x, alpha: where(x < 0, alpha * np.expm1(x / alpha), x)),
    "Elu": pointwise(elu),
    "Gelu": pointwise(gelu),
    "HardSigmoid": pointwise(hard_sigmoid),
    "HardSwish": pointwise(lambda x: x * hard_sigmoid(x, alpha=1 / 6, beta=0.5)),
    "LeakyRelu": pointwise(lambda x, alpha: where(x < 0, alpha * x, x)),
    "Mish": pointwise(lambda x: x * np.tanh(softplus(x))),
    "PRelu": pointwise(prelu),
    "Relu": pointwise(lambda x: np.maximum(x, 0)),
    "Selu": pointwise(lambda x, alpha, gamma: gamma * elu(x, alpha=alpha)),
    "Shrink": pointwise(shrink),
    "Sigmoid": pointwise(sigmoid),
    "Softplus": pointwise(softplus),
    "Softsign": pointwise(lambda x: x / (1 + np.abs(x))),
    "Swish": pointwise(lambda x, alpha: x * sigmoid(alpha * x)),
    "Tanh": pointwise(np.tanh),
    "ThresholdedRelu": pointwise(lambda x, alpha: where(x > alpha, x, 0)),
}
