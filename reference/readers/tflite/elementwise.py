"""Operators whose every output element stands alone. They keep their inputs' order of axes."""

from collections.abc import Callable
from functools import partial, reduce
from math import floor, pi
from typing import Any

import numpy as np
from tflite import ActivationFunctionType as Activation

from clproof.reference.errors import require
from clproof.reference.readers.tflite.node import Converter, Node
from clproof.reference.readers.tflite.values import Value, quantization_of
from clproof.reference.readers.tflite.weights import dtype_of


def _pointwise(formula: Callable[..., str]) -> Converter:
    def convert(n: Node) -> None:
        positions = range(len(n.inputs))
        order = n.common_order(positions)
        n.give(formula(n, *(n.real(position, order) for position in positions)), order)

    return convert


def _as(op: str, **attributes: Any) -> Converter:
    return _pointwise(lambda n, *operands: n.op(op, *operands, **attributes))


def _activation(activation: int) -> Converter:
    return _pointwise(lambda n, x: n.activated(x, activation))


def _squared(n: Node, x: str) -> str:
    return n.op("Mul", x, x)


def _floor_div(n: Node, a: str, b: str) -> str:
    if n[0].real_dtype.kind == "f":
        return n.op("Floor", n.op("Div", a, b))
    return n.op("Div", n.op("Sub", a, n.op("Mod", a, b)), b)


def _floor_mod(n: Node, a: str, b: str) -> str:
    if n[0].real_dtype.kind != "f":
        return n.op("Mod", a, b)
    rest = n.op("Mod", a, b, fmod=1)
    opposed = n.op("Less", n.op("Mul", rest, n.op("Sign", b)), n.number(0))
    return n.op("Where", opposed, n.op("Add", rest, b), rest)


def _atan2(n: Node, y: str, x: str) -> str:
    zero = n.number(0)
    # The signs of zeros are not told apart.
    angle = n.op(
        "Where", n.op("Equal", y, zero), zero, n.op("Atan", n.op("Div", y, n.op("Abs", x)))
    )
    half_turn = n.op("Where", n.op("Less", y, zero), n.number(-pi), n.number(pi))
    return n.op("Where", n.op("Less", x, zero), n.op("Sub", half_turn, angle), angle)


def _fake_quant(n: Node, x: str) -> str:
    low, high, bits = n.options["min"], n.options["max"], n.options["num_bits"]
    require(low < high and 2 <= bits <= 16, f"it has {bits} bits from {low} to {high}")
    steps = 2**bits - 1
    scale = (high - low) / steps
    below = min(max(floor(-low / scale + 0.5), 0), steps)
    whole = n.op("Round", n.op("Div", x, n.number(scale)))
    return n.op(
        "Mul", n.op("Clip", whole, n.number(-below), n.number(steps - below)), n.number(scale)
    )


def _bucketize(n: Node) -> None:
    x = n.builder.cast(n.op("Unsqueeze", n.real(0), [-1]), np.float32)
    past = n.builder.cast(n.op("GreaterOrEqual", x, n.options["boundaries"]), np.int32)
    n.give_stored(n.op("ReduceSum", past, [-1], keepdims=0))


def _select(n: Node) -> None:
    """Unlike SELECT_V2, it lines a vector of conditions up with the first axis."""
    if len(n[0].dims) != 1 or len(n[1].dims) < 2:
        return _select_v2(n)
    condition = n.op("Unsqueeze", n.stored(0), list(range(1, n[1].rank)))
    return n.give_stored(n.op("Where", condition, n.stored(1), n.stored(2)))


def _select_v2(n: Node) -> None:
    order = n.common_order(range(3))
    n.give_stored(n.op("Where", *(n.stored(position, order) for position in range(3))), order)


def _cast(n: Node) -> None:
    """A complex number loses its imaginary part."""
    dtype, order = dtype_of(n.outputs[0]), n[0].order
    if n[0].array is not None and dtype.kind == "f":
        return _give_floats(n, n[0].array)
    return n.give_stored(n.builder.cast(n.stored(0, order), dtype), order)


def _dequantize(n: Node) -> None:
    if not quantization_of(n[0].tensor):
        require(n[0].dtype.kind == "f", "its input has no scale")
        return _cast(n)
    if n[0].array is not None:
        return _give_floats(n, n.builder.array(n[0], "real"))
    x, order = n[0], n[0].order
    y = n.builder.scaled("DequantizeLinear", x.name, x.tensor, order)
    dtype = dtype_of(n.outputs[0])
    return n.give_stored(y if dtype == np.float32 else n.builder.cast(y, dtype), order)


def _give_floats(n: Node, array: Any) -> None:
    dtype = dtype_of(n.outputs[0])
    n.builder.allowance.spend(array.size * dtype.itemsize)
    with np.errstate(all="ignore"):
        n.results.append(Value(n.outputs[0], array=array.astype(dtype, copy=False)))


def _quantize(n: Node) -> None:
    """ONNX's own ops end at 16 bits."""
    order, output = n[0].order, n.outputs[0]
    x = n.real(0, order)
    if n[0].dtype == np.int32:
        scale, zero = n.builder.scale_and_zero(n[0].tensor)
        x = n.op("Mul", n.builder.cast(n.op("Sub", x, zero), np.float32), scale)
    scale, zero = n.builder.scale_and_zero(output)
    if quantization_of(output):
        return n.give(x, order)
    steps = n.builder.cast(n.op("Round", n.op("Div", x, scale)), zero.dtype)
    return n.give_stored(n.op("Add", steps, zero), order)


def _densify(n: Node) -> None:
    n.results.append(Value(n.outputs[0], array=n.builder.array(n[0], "stored")))


_SAME = {
    "ABS": "Abs", "ADD": "Add", "BITWISE_XOR": "BitwiseXor", "CEIL": "Ceil", "COS": "Cos",
    "DIV": "Div", "ELU": "Elu", "EQUAL": "Equal", "EXP": "Exp", "FLOOR": "Floor",
    "GREATER": "Greater", "GREATER_EQUAL": "GreaterOrEqual", "HARD_SWISH": "HardSwish",
    "LESS": "Less", "LESS_EQUAL": "LessOrEqual", "LOG": "Log", "LOGICAL_AND": "And",
    "LOGICAL_NOT": "Not", "LOGICAL_OR": "Or", "LOGISTIC": "Sigmoid", "MAXIMUM": "Max",
    "MINIMUM": "Min", "MUL": "Mul", "NEG": "Neg", "POW": "Pow", "PRELU": "PRelu", "RELU": "Relu",
    "ROUND": "Round", "SIGN": "Sign", "SIN": "Sin", "SQRT": "Sqrt", "SUB": "Sub", "TANH": "Tanh",
}  # fmt: skip

CONVERTERS: dict[str, Converter] = {
    **{kind: _as(op) for kind, op in _SAME.items()},
    "ADD_N": _pointwise(lambda n, *terms: reduce(partial(n.op, "Add"), terms)),
    "ATAN2": _pointwise(_atan2),
    "BUCKETIZE": _bucketize,
    "CAST": _cast,
    "DENSIFY": _densify,
    "DEQUANTIZE": _dequantize,
    "FAKE_QUANT": _pointwise(_fake_quant),
    "FLOOR_DIV": _pointwise(_floor_div),
    "FLOOR_MOD": _pointwise(_floor_mod),
    "GELU": _pointwise(
        lambda n, x: n.op("Gelu", x, approximate="tanh" if n.options["approximate"] else "none")
    ),
    "LEAKY_RELU": _pointwise(lambda n, x: n.op("LeakyRelu", x, alpha=float(n.options["alpha"]))),
    "NOT_EQUAL": _pointwise(lambda n, a, b: n.op("Not", n.op("Equal", a, b))),
    "QUANTIZE": _quantize,
    "RELU6": _activation(Activation.RELU6),
    "RELU_0_TO_1": _pointwise(lambda n, x: n.op("Clip", x, n.number(0), n.number(1))),
    "RELU_N1_TO_1": _activation(Activation.RELU_N1_TO_1),
    "RSQRT": _pointwise(lambda n, x: n.op("Reciprocal", n.op("Sqrt", x))),
    "SELECT": _select,
    "SELECT_V2": _select_v2,
    "SQUARE": _pointwise(_squared),
    "SQUARED_DIFFERENCE": _pointwise(lambda n, a, b: _squared(n, n.op("Sub", a, b))),
}
