"""How large a scalar can get, whatever the kernel's arguments: what an optimiser can know of it."""

from collections.abc import Callable

from clproof.reference.compiler.operators import CHOICE, TRUTHS
from clproof.reference.compiler.syntax import (
    Apply,
    Assign,
    Constant,
    Expression,
    Kernel,
    Loop,
    Name,
    walk,
)

_ANY = 2**32 - 1


def _all_bits(a: int, b: int) -> int:
    return (1 << max(a, b).bit_length()) - 1


# From the ceilings of the operands. A result that may wrap is cut to _ANY.
_RULES: dict[str, Callable[..., int]] = {
    "+": lambda a, b: a + b,
    "add_sat": lambda a, b: a + b,
    "*": lambda a, b: a * b,
    "mul_hi": lambda a, b: a * b >> 32,
    "/": lambda a, b: a,
    ">>": lambda a, b: a,
    "%": lambda a, b: min(a, b - 1),
    "&": min,
    "|": _all_bits,
    "^": _all_bits,
    "min": min,
    "max": max,
    "relu": lambda a: a,
    "saturate": lambda a: min(a, 2**16 - 1),
    "select": lambda a, b, *_: max(a, b),
    CHOICE: lambda _, a, b: max(a, b),
    **dict.fromkeys(TRUTHS, lambda *_: 1),
}


def ceiling(expression: Expression, kernel: Kernel, within: frozenset[str] = frozenset()) -> int:
    """`within` names the variables whose own ceilings are being sought."""
    match expression:
        case Constant(value):
            return value
        case Name(name) if name not in within:
            nodes, within = list(walk(kernel.body)), within | {name}
            given = [v.initial for v in kernel.variables if v.name == name]
            given += [n.value for n in nodes if isinstance(n, Assign) and n.variable == name]
            ceilings = [ceiling(value, kernel, within) for value in given] + [
                max(ceiling(n.bound, kernel, within) - (n.form != "halving"), 0)
                for n in nodes
                if isinstance(n, Loop) and n.counter == name
            ]
            return max(ceilings, default=_ANY)
        case Apply(">>", (shifted, Constant(count))):
            return ceiling(shifted, kernel, within) >> (count & 31)
        case Apply("/", (divided, Constant(divisor))) if divisor:
            return ceiling(divided, kernel, within) // divisor
        case Apply(operator, operands) if operator in _RULES:
            return min(_RULES[operator](*(ceiling(x, kernel, within) for x in operands)), _ANY)
    return _ANY
