"""Substitutes for the math, common, geometric and relational functions.

Halves are computed as floats. What needs a float's library is left to the driver for doubles.
"""

from clproof.harness.workarounds.builtins import integers
from clproof.harness.workarounds.builtins.overloads import (
    BITS,
    FLOATS,
    WIDTHS,
    WRITABLE_SPACES,
    Definitions,
    Overload,
    joined,
    lanes,
    lanewise,
    own,
    passed_on,
    signed,
    single,
    unsigned,
)
from clproof.reference.math.definitions import DEFINITIONS, REDUCED, WHOLE_SECOND_OPERAND
from clproof.reference.math.relational import COMPARISONS

_IN_LIBRARY = (
    *("fma", "fmod", "remainder", "ldexp", "logb", "sqrt", "rsqrt", "cbrt", "hypot", "erf", "erfc"),
    *("exp", "exp2", "exp10", "expm1", "log", "log2", "log10", "log1p"),
    *("pow", "powr", "pown", "rootn", "sin", "cos", "tan", "sinpi", "cospi"),
    *("asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)
_ROUNDINGS = {"rint": "TO_EVEN", "trunc": "TO_ZERO", "ceil": "UPWARD", "floor": "DOWNWARD"}
_OF_FLOATS = {
    **{name: f"@{name}({', '.join('xyz'[: DEFINITIONS[name].arity])})" for name in _IN_LIBRARY},
    **{name: f"@whole(x, @{mode})" for name, mode in {**_ROUNDINGS, "round": "AWAY"}.items()},
    "degrees": "(float)x * 57.29577951f",
    "radians": "(float)x * 0.01745329252f",
}
_DIVISIONS = {"divide": "x / y", "reciprocal": "1 / x"}
_OF_FLOATS |= {name: (_OF_FLOATS | _DIVISIONS)[full] for name, full in REDUCED.items()}

_LARGER, _SMALLER = "{y_nan} || x > y ? x : y", "{y_nan} || x < y ? x : y"
_OF_ANY_TYPE = {
    "fabs": "@reinterpreted({U}, {T}, {x_size})",
    "copysign": "@reinterpreted({U}, {T}, {x_size} | ({y_bits} ^ {y_size}))",
    "fmax": _LARGER,
    "fmin": _SMALLER,
    "max": _LARGER,
    "min": _SMALLER,
    "maxmag": "{y_nan} || (!{x_nan} && ({x_size} == {y_size} ? x > y : {x_size} > {y_size}))"
    " ? x : y",
    "minmag": "{y_nan} || ({x_size} == {y_size} ? x < y : {x_size} < {y_size}) ? x : y",
    "clamp": f"x = {_LARGER}; return {{z_nan}} || x < z ? x : z;",
    "fdim": "x <= y ? ({T})0 : x - y",
    "mad": "x * y + z",
    "mix": "x + (y - x) * z",
    "sign": "{x_nan} ? ({T})0 : !{x_size} ? x : ({T})({x_bits} == {x_size} ? 1 : -1)",
    "step": "y < x ? ({T})0 : ({T})1",
    "smoothstep": "{T} t = (z - x) / (y - x); t = t < 0 ? 0 : t > 1 ? 1 : t;"
    " return t * t * (3 - 2 * t);",
}
_TESTS = {
    "isnan": "{x_nan}",
    "isinf": "{x_size} == {infinity}",
    "isfinite": "{x_size} < {infinity}",
    "isnormal": "{x_size} < {infinity} && ({x_size} & {infinity})",
    "signbit": "{x_bits} != {x_size}",
}
_RELATIONS = {
    **{name: f"x {sign} y" for name, sign in COMPARISONS.items()},
    "islessgreater": "x < y || x > y",
    "isordered": "!({x_nan} || {y_nan})",
    "isunordered": "{x_nan} || {y_nan}",
}
_INFINITIES = {"half": "0x7c00", "float": "0x7f800000", "double": "0x7ff0000000000000"}
_BELOW_ONE = {"half": "0x1.ffcp-1f", "float": "0x1.fffffep-1f"}
_TWO_RESULTS = {
    "fract": ("@fract(x, {below_one})", _OF_FLOATS["floor"]),
    "modf": ("@modf(x)", _OF_FLOATS["trunc"]),
    "frexp": ("@frexp(x)", "@scale_of(x)"),
    "sincos": ("@sin(x)", "@cos(x)"),
}
"""What each returns, and what it stores."""
_GEOMETRIC = ("dot", "cross", "length", "distance", "normalize")


def _through_floats(name: str) -> Definitions:
    definition = DEFINITIONS[name]
    for type in FLOATS[:2] if name in REDUCED else FLOATS:
        parameters = [type, "int"] if name in WHOLE_SECOND_OPERAND else [type] * definition.arity
        body = passed_on(name, type, parameters, type).body if type == "double" else ""
        body, long = body or _OF_FLOATS[name], REDUCED.get(name, name) in _IN_LIBRARY
        yield from lanewise(name, type, parameters, body, definition.scalars, long=long)


def _filled(body: str, type: str) -> str:
    words = {"T": type, "U": unsigned(type), "infinity": _INFINITIES[type]}
    for x in "xyz":
        words[f"{x}_bits"] = bits = f"@reinterpreted({type}, {unsigned(type)}, {x})"
        words[f"{x}_size"] = size = f"({bits} & {2 ** (BITS[type] - 1) - 1:#x})"
        words[f"{x}_nan"] = f"({size} > {_INFINITIES[type]})"
    return body.format_map(words)


def _of_any_type(name: str) -> Definitions:
    definition = DEFINITIONS[name]
    for type in FLOATS:
        body = _filled(_OF_ANY_TYPE[name], type)
        yield from lanewise(name, type, [type] * definition.arity, body, definition.scalars)
    if name in integers.ALSO_OF_FLOATS:
        yield from integers.function(name)


def _relation(name: str) -> Definitions:
    """True is 1 for a scalar, and -1 in a vector."""
    arity, lane = (1, "({0})") if name in _TESTS else (2, "({0}, {1})")
    for type in FLOATS:
        body = _filled((_TESTS | _RELATIONS)[name], type)
        vectors = f"({signed(type)})-{own(name)}{lane}", signed(type)
        yield from lanewise(name, "int", [type] * arity, body, (), *vectors)


def _with_two_results(name: str) -> Definitions:
    first, second = f"{name}_first", f"{name}_second"
    for type in FLOATS:
        stored, body = "int" if name == "frexp" else type, f"return {name}(x, y);"
        if type != "double":
            returns, stores = _TWO_RESULTS[name]
            yield from lanewise(first, type, [type], returns.format(below_one=_BELOW_ONE[type]))
            yield from lanewise(second, stored, [type], stores)
            body = f"*y = {own(second)}(x); return {own(first)}(x);"
        for n in WIDTHS:
            for space, only_if in WRITABLE_SPACES.items():
                parameters = type + n, f"{space}{stored}{n} *"
                yield Overload(name, type + n, parameters, body, [type], only_if)


def _geometric(name: str) -> Definitions:
    full = name.removeprefix("fast_")
    for type in FLOATS if name == full else FLOATS[:1]:
        for n in ("3", "4") if name == "cross" else WIDTHS[:4]:
            result = type + n * (name == "cross" or full == "normalize")
            parameters = [type + n] * (1 if full in ("length", "normalize") else 2)
            if type == "double" and name not in ("dot", "cross"):
                yield passed_on(name, result, parameters, type)
            else:
                yield Overload(name, result, parameters, _across_lanes(full, type, n), [type])
    if name == "dot":
        yield from integers.dot_products()


def _across_lanes(name: str, type: str, n: str) -> str:
    cast = "(float)" * (type == "half")
    x, y = ([cast + lane for lane in lanes(vector, n)] for vector in "xy")
    if name == "dot":
        return " + ".join(map("{} * {}".format, x, y))
    if name == "cross":
        terms = [f"{x[a]} * {y[b]} - {x[b]} * {y[a]}" for a, b in ((1, 2), (2, 0), (0, 1))]
        return joined(type + n, [f"({type})({term})" for term in [*terms, "0"][: len(x)]])
    point = list(map("{} - {}".format, x, y)) if name == "distance" else x
    padded = joined("float4", [*point, *["0.0f"] * (4 - len(x))])
    if name != "normalize":
        return f"@length({padded})"
    unit = joined(type + n, [f"({type}){lane}" for lane in lanes("p", "4")[: len(x)]])
    return f"float4 p = @normalize({padded}); return {unit};"


SUBSTITUTES = [
    *(single(name, _through_floats) for name in _OF_FLOATS),
    *(single(name, _of_any_type) for name in _OF_ANY_TYPE),
    *(single(name, _relation) for name in _TESTS | _RELATIONS),
    *(single(name, _with_two_results) for name in _TWO_RESULTS),
    *(single(name, _geometric) for name in _GEOMETRIC),
    *(single(f"fast_{name}", _geometric) for name in _GEOMETRIC[2:]),
]
