"""Activations and broadcasting arithmetic."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clproof.reference.errors import require
from clproof.reference.interval import Interval, Values
from clproof.reference.ops.record import Op
from clproof.reference.shapes import DType, Shape, broadcast


def limits(dtype: DType) -> tuple[Any, Any]:
    """The lowest and highest finite values of a type."""
    info = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return dtype.type(info.min), dtype.type(info.max)


def check_clip_limits(*shapes: Shape) -> None:
    require(all(shape in ((), (1,)) for shape in shapes), "min and max must be scalars")


def _broadcasting(formula: Callable[[Values, Values], Values]) -> Op:
    def compute(a: Values, b: Values) -> Values:
        broadcast(a.shape, b.shape)
        return formula(a, b)

    return Op(compute)


def div(a: Values, b: Values) -> Values:
    if isinstance(a, Interval) or a.dtype.kind == "f":
        return a / b
    # Integers round toward zero. ONNX leaves a zero divisor open; here it gives 0.
    return (a - np.fmod(a, b)) // b


def clip(x: Values, low: Values = None, high: Values = None, *, dtype: DType) -> Values:
    lowest, highest = limits(dtype)
    low, high = lowest if low is None else low, highest if high is None else high
    check_clip_limits(low.shape, high.shape)
    return np.minimum(np.maximum(x, low.reshape(())), high.reshape(()))


def hard_sigmoid(x: Values, *, alpha: float, beta: float) -> Values:
    return np.minimum(np.maximum(alpha * x + beta, 0), 1)


OPS = {
    "Add": _broadcasting(np.add),
    "Clip": Op(clip, typed=True),
    "Div": _broadcasting(div),
    "HardSigmoid": Op(hard_sigmoid),
    "Mul": _broadcasting(np.multiply),
    "Relu": Op(lambda x: np.maximum(x, 0)),
    "Sigmoid": Op(lambda x: 1 / (1 + np.exp(-x))),
}
