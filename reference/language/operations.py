"""What operators, conversions and the built-ins of numbers may give, by the bounds of `math/`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from clproof.reference import math
from clproof.reference.arithmetic import Arithmetic, is_denormal
from clproof.reference.interval_rules import erf
from clproof.reference.language import types
from clproof.reference.language.types import BOOL, INT, Type
from clproof.reference.language.values import (
    Undefined,
    Value,
    either,
    exact,
    of_allowed,
    of_interval,
    where,
)
from clproof.reference.math import integers
from clproof.reference.math.allowed import Builtin, Claims
from clproof.reference.math.conversions import Conversion
from clproof.reference.math.definitions import WHOLE_SECOND_OPERAND
from clproof.reference.math.geometric import GEOMETRIC
from clproof.reference.math.relational import COMPARISONS, RELATIONS
from clproof.reference.shapes import Array

_COMPARISONS = {sign: RELATIONS[name] for name, sign in COMPARISONS.items()}
_OPERATORS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
}
_SAME_IN_NUMPY = "exp expm1 log log1p sqrt sin cos tan sinh cosh tanh fmod".split()  # noqa: SIM905
_OF_RANGES: dict[str, Callable[..., object]] = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _SAME_IN_NUMPY[5:11]},
    "erf": erf,
    "fabs": np.absolute,
    "pow": np.power,
    "fma": lambda a, b, c: a * b + c,
    "mad": lambda a, b, c: a * b + c,
}
# Exact, and they never fall as an operand rises.
_RISING = ("fmax", "fmin", "max", "min", "clamp", "floor", "ceil", "rint", "round", "trunc")
_CONVERSION = re.compile(r"(convert|as)_([a-z]+\d*)((?:_sat)?(?:_rt[ezpn])?)")


def _unknown(type: Type, items: int) -> Value:
    """What a built-in gives that the reference lacks. Most give the type that they take."""
    return exact(type.plain, np.zeros((items, type.lanes))).unknown_where(True)


class Operations:
    def __init__(self, claims: Claims) -> None:
        self.claims = claims
        self.flaw = ""
        """The first thing that left the launch's results open, although it could go on."""

    def note(self, where: Array | bool, flaw: str) -> None:
        if not self.flaw and np.any(where):
            self.flaw = flaw

    def converted(self, value: Value, type: Type, form: str = "") -> Value:
        """A scalar goes into every lane."""
        type = type.plain
        if value.type == type:
            return value
        if value.type.width not in (1, type.width) or value.type.fields or type.fields:
            raise Undefined(f"{value.type} does not convert to {type}")
        lanes = type.of_width(value.type.width) if type.is_number else type
        if type == BOOL:
            value = self.truth(value)
        if value.type.name == "double" != type.name:
            # The floats on both sides of it hold whatever it is rounded to.
            value = Value(Type("float", value.type.width), value.parts)
            low, high = (end.astype(float) for end in value.ends())
            value = Value(value.type, (value.ideal, low, high, value.parts[3]))
        if not (type.is_float or value.type.is_float or form):
            value = Value(lanes, (value.ideal.astype(type.dtype), value.vague))
        elif value.type.name == type.name and value.type.is_float:
            pass
        elif type.name == "double" and value.type.is_float:
            value = Value(lanes, value.parts)
        else:
            value = self.rising(Conversion(value.type.dtype, type.dtype), form, lanes, [value])
        return value.moved(lambda x: x.repeat(type.width // x.shape[1], axis=1), type)

    def truth(self, value: Value) -> Value:
        """As `value != 0` gives it."""
        if value.type.is_float or value.type.width > 1:
            return self.binary("!=", value, exact(INT, np.zeros((len(value.ideal), 1))))
        return Value(INT, ((value.ideal != 0).astype(np.int32), value.vague))

    def unary(self, sign: str, value: Value) -> Value:
        zero = exact(INT, np.zeros((len(value.ideal), 1)))
        if sign == "!":
            return self.binary("==", value, zero)
        value = self.converted(value, types.promoted(value.type))
        if sign == "-" and value.type.is_float:
            ideal, low, high, nan = value.parts
            negated = Value(value.type, (-ideal, -high, -low, nan))
            return negated.unknown_where(self._may_change(negated))
        if sign == "~":
            return Value(value.type, (~value.ideal, value.vague))
        return self.binary("-", zero, value) if sign == "-" else value

    def binary(self, sign: str, a: Value, b: Value) -> Value:
        if sign in ("&&", "||"):
            return self.binary(sign[0], self.truth(a), self.truth(b))
        type = types.promoted(a.type) if sign in ("<<", ">>") else types.common(a.type, b.type)
        a, b = self.converted(a, type), self.converted(b, type)
        if sign in _COMPARISONS:
            return self._compared(sign, a, b)
        if not type.is_float:
            return Value(type, (self._of_integers(sign, a.ideal, b.ideal), a.vague | b.vague))
        arithmetic = self._arithmetic(type)
        result = of_interval(type, _OPERATORS[sign](a.interval(arithmetic), b.interval(arithmetic)))
        by_some_zero = (sign == "/") & (b.ideal == 0) & (b.vague | self.claims.options.signless)
        open = self.claims.options.relaxed or type.name == "double"
        lacking = ~np.isfinite(result.ideal) & (open or not self.claims.infinities)
        return result.unknown_where(by_some_zero | lacking | self.claims.options.relaxed)

    def chosen(self, condition: Value, a: Value, b: Value) -> Value:
        """`a` where the condition holds. In a vector its top bit counts."""
        type = types.common(a.type, b.type)
        if condition.type.width > 1:
            type, signed = type.of_width(condition.type.width), f"i{condition.ideal.itemsize}"
            holds = condition.ideal.view(signed) < 0
        else:
            holds = condition.ideal != 0
        a, b = self.converted(a, type), self.converted(b, type)
        taken = where(holds, a, b)
        return (
            where(condition.vague, either([taken, a, b]), taken) if condition.vague.any() else taken
        )

    def call(self, name: str, operands: Sequence[Value]) -> Value:
        first, *_ = operands
        if (match := _CONVERSION.fullmatch(name)) and (type := types.named(match[2])):
            if match[1] == "convert":
                return self.converted(first, type, match[3])
            return self._reinterpreted(first, type)
        if name == "select":
            chosen = self.chosen(operands[2], operands[1], first)
            return self.converted(chosen, types.common(first.type, operands[1].type))
        if name == "bitselect" and not first.type.is_float:
            changed = self.binary("&", self.binary("^", first, operands[1]), operands[2])
            return self.converted(self.binary("^", first, changed), first.type)
        if name in ("any", "all"):
            holds = getattr(np, name)(first.ideal < 0, axis=1, keepdims=True)
            return exact(INT, holds).unknown_where(first.vague.any(axis=1, keepdims=True))
        if not all(each.type.is_number for each in operands):
            self.note(True, f"clproof does not follow what {name} does to memory")
            return _unknown(first.type.target or first.type, len(first.ideal))
        alike = operands[:1] if name in WHOLE_SECOND_OPERAND else operands
        type = reduce(types.common, (each.type for each in alike)).plain
        if all(each.type == first.type for each in alike):
            type = first.type
        operands = [self.converted(each, type) for each in operands]
        vague = reduce(np.logical_or, (each.vague for each in operands))
        if type.is_float:
            return self._of_floats(name, operands, vague)
        if name not in integers.DEFINITIONS:
            return _unknown(type, len(vague))
        allowed = integers.integer_function(name, *(each.ideal for each in operands))
        result = types.of_dtype(allowed.ideal.dtype, type.width)
        return of_allowed(result, allowed, vague.shape).unknown_where(vague)

    def rising(self, builtin: Builtin, form: str, type: Type, operands: Sequence[Value]) -> Value:
        """Of a function that takes its extremes at the ends of its operands."""
        shape, ways = operands[0].ideal.shape, []
        vague = reduce(np.logical_or, (each.vague for each in operands))
        for ends in list(zip(*(each.ends() for each in operands), strict=True))[: 1 + vague.any()]:
            allowed = builtin.allowed(form, np.stack([each.ravel() for each in ends]), self.claims)
            ways.append(of_allowed(type, allowed, shape))
        result = either(ways)
        if len(ways) > 1 and type.is_float:
            likely = np.stack([each.ideal.astype(each.type.dtype).ravel() for each in operands])
            ideal = builtin.allowed(form, likely, self.claims).ideal.reshape(shape)
            result = Value(type, (ideal, *result.parts[1:]))
        wild = (x.vague & (x.parts[3] if x.type.is_float else True) for x in operands)
        return result.unknown_where(reduce(np.logical_or, wild))

    def _arithmetic(self, type: Type) -> Arithmetic:
        """Doubles get the range of floats, which holds theirs."""
        arithmetic = replace(self.claims.of(type.dtype), half=type.name == "half")
        return replace(arithmetic, rounds_to_nearest=False) if type.name == "double" else arithmetic

    def _may_change(self, value: Value) -> Array:
        """Where a flush or an option lets a float be taken for another."""
        options, dtype = self.claims.options, value.type.dtype
        flushed = is_denormal(value.parts[1], dtype) | is_denormal(value.parts[2], dtype)
        flushed &= not self.claims.of(dtype).denormals
        return flushed | (~np.isfinite(value.ideal) & options.relaxed)

    def _compared(self, sign: str, a: Value, b: Value) -> Value:
        compare, type = _COMPARISONS[sign], types.of_comparison(a.type)
        holds, vague = compare(a.ideal, b.ideal), a.vague | b.vague
        if a.type.is_float:
            (_, a_low, a_high, a_nan), (_, b_low, b_high, b_nan) = a.parts, b.parts
            apart = (a_high < b_low) | (b_high < a_low) | ((a_low == a_high) & (b_low == b_high))
            vague &= ~(apart & ~a_nan & ~b_nan) & ~np.isnan(a_low) & ~np.isnan(b_low)
            vague |= self._may_change(a) | self._may_change(b)
        return Value(type, (holds.astype(type.dtype) * (1 if type.width == 1 else -1), vague))

    def _of_integers(self, sign: str, a: Array, b: Array) -> Array:
        if sign in ("<<", ">>"):
            by = b & (8 * a.itemsize - 1)
            return a << by if sign == "<<" else a >> by
        if sign in "/%":
            overflows = (a == np.iinfo(a.dtype).min) & (b == -1) if a.dtype.kind == "i" else False
            self.note(bad := (b == 0) | overflows, "an integer division has no result")
            rest = np.fmod(a, b := np.where(bad, 1, b).astype(a.dtype))
            return rest if sign == "%" else (a - rest) // b
        result = _OPERATORS[sign](a, b)
        if sign in "+-*" and a.dtype.kind == "i":
            wrapped = np.abs(_OPERATORS[sign](a, b, dtype=float) - result) >= 2.0 ** (
                8 * a.itemsize - 1
            )
            self.note(wrapped, "a signed integer overflows")
        return result

    def _reinterpreted(self, value: Value, type: Type) -> Value:
        if value.type.size != type.size:
            raise Undefined(f"{value.type} and {type} differ in size")
        vague = value.vague
        if value.type.is_float:
            tiny = np.abs(value.ideal) < np.finfo(value.type.dtype).smallest_normal
            free = self.claims.options.signless or not self.claims.of(value.type.dtype).denormals
            vague = vague | value.parts[3] | (tiny & free)
        # With another number of lanes, the result is up to the implementation.
        vague = vague if value.type.width == type.width else np.ones((len(vague), 1), bool)
        return exact(type, value.bytes().view(type.dtype)[:, : type.width]).unknown_where(vague)

    def _of_floats(self, name: str, operands: Sequence[Value], vague: Array) -> Value:
        type, shape = operands[0].type, vague.shape
        try:
            builtin = math.call(name, type.dtype, type.width)
        except (KeyError, ValueError):
            return _unknown(types.of_comparison(type) if name in RELATIONS else type, len(vague))
        result = types.of_comparison(type) if name in RELATIONS else type
        if not vague.size:
            return exact(
                result.of_width(1 if builtin.reduces else type.width),
                vague[:, : 1 if builtin.reduces else None],
            )
        if name in _RISING:
            value = self.rising(builtin, "", type, operands)
        else:
            likely = np.stack([each.ideal.astype(type.dtype).ravel() for each in operands])
            value = of_allowed(result, builtin.allowed("", likely, self.claims), shape)
            if vague.any():
                value = where(vague, self._of_ranges(name, operands, value), value)
            if name in GEOMETRIC:
                value = value.unknown_where(vague.any(axis=1, keepdims=True))
        if builtin.reduces:
            value = value.moved(lambda x: x[:, :1], type.of_width(1))
        return value.unknown_where(not builtin.is_bounded(self.claims))

    def _of_ranges(self, name: str, operands: Sequence[Value], likely: Value) -> Value:
        if name == "isnan":
            return likely.unknown_where(operands[0].parts[3])
        if name not in _OF_RANGES or self.claims.options.relaxed:
            return likely.unknown_where(True)
        arithmetic = self._arithmetic(likely.type)
        ranged = _OF_RANGES[name](*(each.interval(arithmetic) for each in operands))
        by_some_zero = (name == "pow") & (operands[0].ideal == 0)
        return of_interval(likely.type, ranged).unknown_where(by_some_zero)  # type: ignore[arg-type]
