"""Broadcasting arithmetic, and functions of one number."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from clproof.reference.arithmetic import FLOAT_MAX
from clproof.reference.errors import require
from clproof.reference.graph import Node
from clproof.reference.interval import Interval, Values, where
from clproof.reference.interval_rules import erf
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Array, DType, Shape, broadcast


def pointwise(formula: Callable[..., Values], *, native: bool = True) -> Op:
    """An op whose inputs broadcast, and whose every output element stands alone."""

    def compute(*operands: Values, **attributes: Any) -> Values:
        broadcast(*(x.shape for x in operands))
        return formula(*operands, **attributes)

    return Op(compute, native=native)


def is_float(x: Values) -> bool:
    return isinstance(x, Interval) or x.dtype.kind == "f"


def limits(dtype: DType) -> tuple[Any, Any]:
    """The lowest and highest finite values of a type."""
    info = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return dtype.type(info.min), dtype.type(info.max)


def check_clip_limits(*shapes: Shape) -> None:
    require(all(shape in ((), (1,)) for shape in shapes), "min and max must be scalars")


def div(a: Values, b: Values) -> Values:
    # Integers round toward zero. ONNX leaves a zero divisor open; here it gives 0.
    return a / b if is_float(a) else (a - np.fmod(a, b)) // b


def mod(a: Values, b: Values, *, fmod: int) -> Values:
    rest = np.fmod(a, b)
    if fmod:
        return rest
    return where(rest * np.sign(b) < 0, rest + b, rest) if is_float(a) else np.mod(a, b)


def power(base: Values, exponent: Values) -> Values:
    if is_float(base) or is_float(exponent):
        return np.power(base, exponent)
    return _whole_power(base, exponent)


def _whole_power(base: Array, exponent: Array) -> Array:
    """It wraps around. A negative exponent gives a fraction, which rounds toward zero."""
    negative, times = exponent < 0, exponent.astype(np.uint64)
    wrapped = np.power(base.astype(np.uint64), np.where(negative, times % 2, times))
    return np.where(negative & (base != 1) & (base != -1), 0, wrapped).astype(base.dtype)


def clip(x: Values, low: Values = None, high: Values = None, *, dtype: DType) -> Values:
    lowest, highest = limits(dtype)
    low, high = lowest if low is None else low, highest if high is None else high
    check_clip_limits(low.shape, high.shape)
    return np.minimum(np.maximum(x, low.reshape(())), high.reshape(()))


def _without_default_limits(node: Node) -> Node:
    """Before opset 11 they are float's largest numbers, which no half could hold."""
    defaults = {"min": -FLOAT_MAX, "max": FLOAT_MAX}
    given = {name: x for name, x in node.attributes.items() if x != defaults.get(name)}
    return replace(node, attributes=given)


OPS = {
    "Abs": pointwise(np.abs),
    "Add": pointwise(np.add),
    "Ceil": pointwise(np.ceil),
    "Clip": Op(
        clip, typed=True, native=True, moved={"min": 1, "max": 2}, upgrade=_without_default_limits
    ),
    "Div": pointwise(div),
    "Erf": pointwise(erf),
    "Exp": pointwise(np.exp),
    "Expm1": pointwise(np.expm1),
    "Floor": pointwise(np.floor),
    "Log": pointwise(np.log),
    "Log1p": pointwise(np.log1p),
    "Max": pointwise(lambda *terms: reduce(np.maximum, terms)),
    "Mean": pointwise(lambda *terms: reduce(np.add, terms) / len(terms), native=False),
    "Min": pointwise(lambda *terms: reduce(np.minimum, terms)),
    "Mod": pointwise(mod),
    "Mul": pointwise(np.multiply),
    "Neg": pointwise(np.negative),
    "Pow": pointwise(power),
    "Reciprocal": pointwise(lambda x: 1 / x),
    "Round": pointwise(np.rint),
    "Sign": pointwise(np.sign),
    "Sqrt": pointwise(np.sqrt),
    "Sub": pointwise(np.subtract),
    "Sum": pointwise(lambda *terms: reduce(np.add, terms), native=False),
}
