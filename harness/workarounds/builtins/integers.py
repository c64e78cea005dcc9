"""Substitutes for the integer functions, and for those that only move bits."""

from itertools import product

from clproof.harness.workarounds.builtins.overloads import (
    BITS,
    INTEGERS,
    TYPES,
    WIDTHS,
    Definitions,
    Overload,
    Substitute,
    joined,
    lanes,
    lanewise,
    signed,
    single,
    unsigned,
)
from clproof.reference.math.integers import DEFINITIONS

ALSO_OF_FLOATS = ("min", "max", "clamp")
# Of the usual idioms for some, LLVM makes the very intrinsics that a driver may get wrong, or lack.
_BODIES = {
    "min": "y < x ? y : x",
    "max": "x < y ? y : x",
    "clamp": "x = x < y ? y : x; return z < x ? z : x;",
    "abs": "x > 0 ? x & {most} : 0 - ({U})x",
    "abs_diff": "x < y ? ({U})y - ({U})x : ({U})x - ({U})y",
    "add_sat": "{T} h = (x >> 1) + (y >> 1) + (x & y & 1);"
    " return h > {most} / 2 ? {most} : h < {least} / 2 ? {least} : ({U})x + ({U})y;",
    "sub_sat": "{S} h = (x >> 1) - (y >> 1) - (~x & y & 1);"
    " return h > ({S})({most} / 2) ? {most} : h < {least} / 2 ? {least} : ({U})x - ({U})y;",
    "mad_sat": "{W} sum = ({W})x * y + z;"
    " return sum > {most} ? {most} : sum > {least} ? sum : {least};",
    "hadd": "(x >> 1) + (y >> 1) + (x & y & 1)",
    "rhadd": "(x >> 1) + (y >> 1) + ((x | y) & 1)",
    "clz": "{bits} - @bit_count(({U})x)",
    "ctz": "@ones_in(({U})(~x & (({U})x - 1)))",
    "popcount": "@ones_in(({U})x)",
    "mul_hi": "{high}",
    "mad_hi": "({U})({high}) + ({U})z",
    "rotate": "({U})x << (y & ({bits} - 1)) ^ ({U})x >> 1 >> (~y & ({bits} - 1))",
    "upsample": "(ulong)({U})x << {bits} | y",
    "mul24": "(uint)x * (uint)y",
    "mad24": "(uint)x * (uint)y + (uint)z",
}
_POWERS = ("2", "4", "8", "16")


def limits(type: str) -> tuple[str, str]:
    name = type.upper().replace("SHORT", "SHRT")
    return "0" if type == unsigned(type) else f"{name}_MIN", f"{name}_MAX"


def function(name: str) -> Definitions:
    arity = DEFINITIONS[name].arity
    for type in INTEGERS:
        bits, (least, most), body = BITS[type], limits(type), _BODIES[name]
        if (name.endswith("24") and bits != 32) or (name, bits) == ("upsample", 64):
            continue
        wide, result, parameters = "u" * (least == "0") + "long", type, [type] * arity
        high = f"@high_{type}(x, y)" if bits == 64 else f"({wide})x * y >> {bits}"
        if (name, bits) == ("mad_sat", 64):
            body = f"@saturated_{type}(x, y, z)"
        elif name.startswith("abs"):
            result = unsigned(type)
        elif name == "upsample":
            result, parameters[1] = INTEGERS[INTEGERS.index(type) + 1], unsigned(type)
        types = {"T": type, "S": signed(type), "U": unsigned(type), "W": wide}
        body = body.format(**types, bits=bits, least=least, most=most, high=high)
        scalars = range(1, arity) if name in ALSO_OF_FLOATS else ()
        yield from lanewise(name, result, parameters, body, scalars)


def dot_products() -> Definitions:
    terms = " + ".join(map("{} * {}".format, lanes("x", "4"), lanes("y", "4")))
    for types in product(("uchar4", "char4"), repeat=2):
        yield Overload("dot", "int" if "char4" in types else "uint", types, terms)


def _select(name: str) -> Definitions:
    """In a vector, only the top bit of the condition counts."""
    for type in TYPES:
        lane = f"({signed(type)}){{2}} < 0 ? {{1}} : {{0}}"
        for condition in signed(type), unsigned(type):
            yield from lanewise(name, type, [type, type, condition], "z ? y : x", lane=lane)


def _bitselect(name: str) -> Definitions:
    for type in TYPES:
        x, y, z = (f"@reinterpreted({type}, {unsigned(type)}, {each})" for each in "xyz")
        body = f"@reinterpreted({unsigned(type)}, {type}, ({x} & ~{z}) | ({y} & {z}))"
        yield from lanewise(name, type, [type] * 3, body)


def _top_bits(name: str) -> Definitions:
    for type, n in product(INTEGERS[:4], WIDTHS):
        combined = (" | " if name == "any" else " & ").join(lanes("x", n))
        yield Overload(name, "int", [type + n], f"({combined}) < 0", [type])


def _shuffle(name: str) -> Definitions:
    vectors, mask = ("xy", "z") if name == "shuffle2" else ("x", "y")
    for type, m, n in product(TYPES, _POWERS, _POWERS):
        given = [lane for vector in vectors for lane in lanes(vector, m)]
        chosen = joined(type + n, [f"given[{at} & {len(given) - 1}]" for at in lanes(mask, n)])
        body = f"{type} given[] = {{{', '.join(given)}}}; return {chosen};"
        parameters = [*[type + m] * len(vectors), unsigned(type) + n]
        yield Overload(name, type + n, parameters, body, [type])


def _reinterpretation(name: str) -> Definitions:
    result = name.removeprefix("as_")
    sizes = {
        (type, n): BITS[type] * int(n.replace("3", "4") or 1) for type, n in product(TYPES, WIDTHS)
    }
    to, width = next(key for key in sizes if "".join(key) == result)
    for (type, n), size in sizes.items():
        if size == sizes[to, width]:
            body = f"@reinterpreted({type}{n}, {result}, x)"
            yield Overload(name, result, [type + n], body, [type, to])


SUBSTITUTES = [
    *(single(name, function) for name in _BODIES if name not in ALSO_OF_FLOATS),
    single("select", _select, "choose each lane with ?: in place of select"),
    single("bitselect", _bitselect, "use &, | and ~ in place of bitselect"),
    *(single(name, _top_bits) for name in ("any", "all")),
    *(single(name, _shuffle, "index an array of the lanes") for name in ("shuffle", "shuffle2")),
    *(
        Substitute(f"as_{t}", [f"as_{t}{n}" for n in WIDTHS], _reinterpretation, "use a union")
        for t in TYPES
    ),
]
