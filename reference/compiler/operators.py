"""Each operator's text and its meaning. All but division are defined for every operand."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clproof.reference.shapes import Array


class UndefinedError(ValueError):
    """OpenCL leaves the kernel's behaviour undefined, or it runs too long to be interpreted."""


@dataclass(frozen=True)
class Operator:
    """In `text`, `{n}` stands for a vector's width. An `infix` operator needs parentheses."""

    arity: int
    text: str
    meaning: Callable[..., Array]
    infix: bool = False


def _infix(symbol: str, meaning: Callable[..., Array]) -> tuple[str, Operator]:
    return symbol, Operator(2, f"{{0}} {symbol} {{1}}", meaning, infix=True)


def _call(name: str, arity: int, meaning: Callable[..., Array]) -> tuple[str, Operator]:
    return name, Operator(arity, f"{name}({', '.join(f'{{{i}}}' for i in range(arity))})", meaning)


def _select(a: Array, b: Array, c: Array, d: Array) -> Array:
    return np.where(c < d, b, a)


def _wide(x: Array) -> Array:
    return x.astype(np.uint64)


ARITHMETIC = dict(
    [
        _infix("+", np.add),
        _infix("-", np.subtract),
        _infix("*", np.multiply),
        _infix("&", np.bitwise_and),
        _infix("|", np.bitwise_or),
        _infix("^", np.bitwise_xor),
        # Unlike C, OpenCL C takes a shift's count modulo the operand's size.
        _infix("<<", lambda a, b: a << (b & 31)),
        _infix(">>", lambda a, b: a >> (b & 31)),
        _call("min", 2, np.minimum),
        _call("max", 2, np.maximum),
        _call("mul_hi", 2, lambda a, b: _wide(a) * b >> 32),
        _call("add_sat", 2, lambda a, b: np.minimum(_wide(a) + b, 2**32 - 1)),
    ]
) | {
    "select": Operator(4, "select({0}, {1}, {2} < {3})", _select),
    "relu": Operator(
        1, "as_uint{n}(max(as_int{n}({0}), 0))", lambda a: np.maximum(a.astype(np.int32), 0)
    ),
    "signed-divide": Operator(
        1, "as_uint{n}(as_int{n}({0}) / 7)", lambda a: np.trunc(a.astype(np.int32) / 7).astype(int)
    ),
    "signed-byte": Operator(
        1,
        "as_uint{n}(convert_int{n}(as_char{n}(convert_uchar{n}({0}))))",
        lambda a: a.astype(np.int8),
    ),
    "saturate": Operator(
        1, "convert_uint{n}(convert_ushort{n}_sat({0}))", lambda a: np.minimum(a, 2**16 - 1)
    ),
    "requantize": Operator(
        2,
        "convert_uint{n}(convert_ulong{n}({0}) * convert_ulong{n}({1}) >> 13)",
        lambda a, b: _wide(a) * b >> 13,
    ),
    # Below 2^24 at every step, so it is exact in any rounding mode, fused or not.
    "float-mad": Operator(
        3,
        "convert_uint{n}(convert_float{n}({0} & 1023u) * convert_float{n}({1} & 1023u)"
        " + convert_float{n}({2} & 1023u))",
        lambda a, b, c: (a & 1023) * (b & 1023) + (c & 1023),
    ),
}
DIVISIONS = dict([_infix("/", np.floor_divide), _infix("%", np.remainder)])
COMPARISONS = dict(
    [
        _infix("<", np.less),
        _infix(">=", np.greater_equal),
        _infix("==", np.equal),
        _infix("!=", np.not_equal),
    ]
)
CONNECTIVES = dict([_infix("&&", np.logical_and), _infix("||", np.logical_or)])
TRUTHS = COMPARISONS | CONNECTIVES
"""These take scalars, and give an `int`."""
CHOICE = "?:"
OPERATORS = (
    ARITHMETIC | DIVISIONS | TRUTHS | {CHOICE: Operator(3, "{0} ? {1} : {2}", np.where, infix=True)}
)
