"""Arithmetic, comparisons and logic, element by element."""

from collections.abc import Callable
from functools import reduce
from math import log

import numpy as np

from clproof.reference.errors import require
from clproof.reference.readers.paddle.converter import Node, converts
from clproof.reference.readers.paddle.tensor import Complex, Tensor
from clproof.reference.shapes import DType

_SAME_NAME = "acos acosh asin asinh atan atanh cos cosh erf exp log reciprocal relu sigmoid sin"
_SAME_NAME += " sinh softsign sqrt tan tanh"
_OF_FLOATS: dict[str, Callable[[Tensor], Tensor]] = {
    "expm1": lambda x: x.op("Exp") - 1,
    "log10": lambda x: x.op("Log") / log(10),
    "log1p": lambda x: (x + 1).op("Log"),
    "log2": lambda x: x.op("Log") / log(2),
    "rsqrt": lambda x: x.op("Sqrt").op("Reciprocal"),
    "isfinite": lambda x: x.op("Abs") < np.inf,
    "isinf": lambda x: x.op("IsInf", dtype=bool),
    "isnan": lambda x: x.op("IsNaN", dtype=bool),
}


@converts(f"{_SAME_NAME} expm1 log10 log1p log2 rsqrt")
@converts("isfinite/isfinite_v2 isinf/isinf_v2 isnan/isnan_v2")
def of_floats(node: Node, x: Tensor) -> Tensor:
    name = node.type.removesuffix("_v2")
    x = x if x.dtype.kind == "f" or name == "relu" else x.cast(np.float32)
    return _OF_FLOATS[name](x) if name in _OF_FLOATS else x.op(name.title())


@converts("abs")
def absolute(x: Tensor | Complex) -> Tensor:
    if isinstance(x, Complex):
        return (square(x.real) + square(x.imaginary)).op("Sqrt")
    return x.op("Abs")


@converts("sign")
def sign(x: Tensor) -> Tensor:
    return x.op("Sign")


@converts("square")
def square(x: Tensor) -> Tensor:
    return x * x


@converts("ceil floor trunc rint/")
def whole(node: Node, x: Tensor) -> Tensor:
    if x.dtype.kind != "f":
        return x
    if node.type == "trunc":
        return (x < 0).where(x.op("Ceil"), x.op("Floor"))
    return x.op("Round" if node.type == "rint" else node.type.title())


@converts("round")
def rounded(node: Node, x: Tensor, *, decimals: int = 0) -> Tensor:
    """Paddle 3 takes a tie to the even number, and Paddle 2 away from zero."""
    if x.dtype.kind != "f":
        return x
    scaled = x * 10.0**decimals if decimals else x
    y = scaled.op("Round") if node.is_pir else rounded_away(scaled)
    return y / 10.0**decimals if decimals else y


def rounded_away(x: Tensor) -> Tensor:
    even = x.op("Round")
    return (x - even).op("Abs").compare("Equal", 0.5).where(x + x.op("Sign") * 0.5, even)


@converts("logit")
def logit(x: Tensor, *, eps: float = 0) -> Tensor:
    x = x.clip(eps, 1 - eps) if eps > 0 else x
    return (x / (1 - x)).op("Log")


@converts("pow", "X FactorTensor|factor")
def power(x: Tensor, y: Tensor) -> Tensor:
    return x.op("Pow", x.like(y).scalar())


@converts("scale", "X ScaleTensor")
def scale(x: Tensor, scale: Tensor, *, bias: float = 0, bias_after_scale: bool = True) -> Tensor:
    if bias and not bias_after_scale:
        x = x + bias
    if scale.value is None or scale.value.item() != 1:
        x = x * x.like(scale).scalar()
    return x + bias if bias and bias_after_scale else x


@converts("increment", value="step")
def increment(x: Tensor, *, value: float = 1) -> Tensor:
    return x + value


@converts("clip", "X Min Max")
def clip(x: Tensor, min: Tensor, max: Tensor) -> Tensor:
    limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)

    def bound(given: Tensor, sign: int) -> Tensor | None:
        """Paddle writes the type's largest number for no bound, which halves cannot hold."""
        is_open = given.value is not None and sign * given.value.item() >= float(limits.max) * 0.99
        return None if is_open else given

    return x.clip(bound(min, -1), bound(max, 1))


@converts("cast", dtype="out_dtype")
def cast(x: Tensor, *, dtype: DType) -> Tensor:
    return x.cast(dtype)


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    """It has the divisor's sign."""
    if x.dtype.kind != "f":
        return x.op("Mod", y)
    rest = x.op("Mod", y, fmod=1)
    return (rest.op("Sign") * y.op("Sign") < 0).where(rest + y, rest)


def _floor_divide(x: Tensor, y: Tensor) -> Tensor:
    quotient = (x - _remainder(x, y)) / y
    return quotient.op("Round") if x.dtype.kind == "f" else quotient


def _passing_over_nan(op: str, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind != "f":
        return x.op(op, y)
    return x.op("IsNaN").where(y, y.op("IsNaN").where(x, x.op(op, y)))


def _is_negative(x: Tensor) -> Tensor:
    """A zero's sign shows in its reciprocal."""
    return x + x.op("Reciprocal") < 0


def atan2(y: Tensor, x: Tensor) -> Tensor:
    angle = y.compare("Equal", 0).where(0, (y / x).op("Atan"))
    return _is_negative(x).where(angle + _is_negative(y).where(y.like(-np.pi), np.pi), angle)


_BINARY: dict[str, str | Callable[[Tensor, Tensor], Tensor]] = {
    "add/elementwise_add": "Add",
    "subtract/elementwise_sub": "Sub",
    "multiply/elementwise_mul": "Mul",
    "divide/elementwise_div": "Div",
    "maximum/elementwise_max": "Max",
    "minimum/elementwise_min": "Min",
    "elementwise_pow": "Pow",
    "remainder/elementwise_mod": _remainder,
    "floor_divide/elementwise_floordiv": _floor_divide,
    "fmax/elementwise_fmax": lambda x, y: _passing_over_nan("Max", x, y),
    "fmin/elementwise_fmin": lambda x, y: _passing_over_nan("Min", x, y),
    "atan2": atan2,
    "equal": lambda x, y: x.compare("Equal", y),
    "not_equal": lambda x, y: ~x.compare("Equal", y),
    "less_than": lambda x, y: x < y,
    "less_equal": lambda x, y: x <= y,
    "greater_than": lambda x, y: x > y,
    "greater_equal": lambda x, y: x >= y,
}
_BY_TYPE = {name: how for names, how in _BINARY.items() for name in names.split("/")}
_OF_BOOLEANS = {"Add": "Or", "Mul": "And", "Max": "Or", "Min": "And"}


@converts(" ".join(_BINARY), "X|X1 Y|X2")
def binary(node: Node, x: Tensor, y: Tensor, *, axis: int = -1) -> Tensor:
    """In a .pdmodel, `axis` is where the operand of the lower rank starts within the other."""
    how = _BY_TYPE[node.type]
    if how == "Div" and node.is_pir:
        x = x.cast(node.dtype(x.dtype))
    y = x.like(y)
    if axis != -1 and x.rank != y.rank:
        trailing = abs(x.rank - y.rank) - axis
        require(axis >= 0 and trailing >= 0, f"its operands do not line up at axis {axis}")
        axes = range(-trailing, 0)
        x, y = (x, y.unsqueeze(*axes)) if x.rank > y.rank else (x.unsqueeze(*axes), y)
    if not isinstance(how, str):
        return how(x, y)
    return x.op(_OF_BOOLEANS.get(how, how) if x.dtype == bool else how, y)


@converts("logical_and logical_or logical_xor logical_not", "X Y")
@converts("bitwise_and bitwise_or bitwise_xor bitwise_not", "X Y")
def logic(node: Node, x: Tensor, y: Tensor | None) -> Tensor:
    family, _, op = node.type.partition("_")
    x = x.cast(bool) if family == "logical" else x
    return x.op(("" if x.dtype == bool else "Bitwise") + op.title(), y and x.like(y))


@converts("add_n/sum")
def add_all(inputs: list[Tensor]) -> Tensor:
    return reduce(Tensor.__add__, inputs)


@converts("where", "Condition X Y")
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return condition.where(x, y)


@converts("masked_fill", "x mask value", "out")
def masked_fill(x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    return mask.cast(bool).where(x.like(value), x)


@converts("lerp", "X Y Weight")
def lerp(x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    return x + (y - x) * weight
