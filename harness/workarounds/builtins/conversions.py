"""Substitutes for conversions, and for the loads and stores of vectors and of halves."""

import re
from functools import partial
from itertools import product

from clproof.harness.workarounds.builtins.integers import limits
from clproof.harness.workarounds.builtins.overloads import (
    BITS,
    INTEGERS,
    SPACES,
    TYPES,
    VECTORS,
    WIDTHS,
    WRITABLE_SPACES,
    Definitions,
    Overload,
    Substitute,
    joined,
    lanes,
    own,
    passed_on,
)

KINDS = {"float": ("float",), "half": ("half",), "integer": INTEGERS}
"""By these the math suite tells conversions apart."""
_MODES = {"_rte": "@TO_EVEN", "_rtz": "@TO_ZERO", "_rtp": "@UPWARD", "_rtn": "@DOWNWARD"}
_ROUNDINGS = ("", *_MODES)
_CONVERSION = re.compile(r"convert_([a-z]+)(\d*)(_sat)?(_rt.)?")
_ACCESS = re.compile(r"v(?:load|store)(a?)(?:_half)?(\d*)(_rt.)?")


def _conversion(covered: tuple[str, ...], name: str) -> Definitions:
    result, n, saturates, mode = _CONVERSION.findall(name)[0]
    for type in TYPES:
        if type not in covered:
            yield passed_on(name, result + n, [type + n], type)
            continue
        lane, types = f"{name}_lane", (type, result)
        yield Overload(lane, result, [type], _converted(type, result, saturates, mode), types)
        converted = joined(result + n, [f"{own(lane)}({each})" for each in lanes("x", n)])
        yield Overload(name, result + n, [type + n], converted, types)


def _converted(type: str, result: str, saturates: str, rounding: str) -> str:
    mode = _MODES[rounding or ("_rtz" if result in INTEGERS else "_rte")]
    value = "@widened(@reinterpreted(half, ushort, x))" if type == "half" else "x"
    if result in INTEGERS:
        least, most = limits(result)
        if type in INTEGERS:
            if not saturates:
                return f"({result})x"
            return f"x > 0 ? ((ulong)x > {most} ? {most} : x) : (long)x < {least} ? {least} : x"
        # Without _sat the result is open past the range, so this serves for both.
        top = f"0x1p{BITS[result] - (least != '0')}f"
        return (
            f"float w = @whole({value}, {mode}); if (@is_nan(w)) return 0;"
            f" return w >= {top} ? {most} : w <= (float){least} ? {least} : ({result})w;"
        )
    if type in INTEGERS:
        value = "@of_unsigned(x)" if type == "ulong" else "@scaled(x, 0)"
        if result == "float":
            return f"@float_of({value}, {mode})"
        return f"@reinterpreted(ushort, half, @half_of({value}, {mode}))"
    if result == "float":
        return value
    return f"@reinterpreted(ushort, half, @narrowed({value}, {mode}))"


def _places(name: str, index: str) -> tuple[str, list[str]]:
    """The width, and where each lane lies. The aligned forms give three lanes the room of four."""
    aligned, n, _ = _ACCESS.findall(name)[0]
    room = "4" if aligned and n == "3" else n or "1"
    return n, [f"[{index} * {room} + {lane}]" for lane in range(int(n or 1))]


def _load(name: str) -> Definitions:
    n, places = _places(name, "x")
    for type, (space, only_if) in product(TYPES, SPACES.items()):
        loaded = joined(type + n, [f"y{at}" for at in places])
        yield Overload(
            name, type + n, ["size_t", f"const {space}{type} *"], loaded, [type], only_if
        )


def _store(name: str) -> Definitions:
    n, places = _places(name, "y")
    body = " ".join(map("z{} = {};".format, places, lanes("x", n)))
    for type, (space, only_if) in product(TYPES, WRITABLE_SPACES.items()):
        parameters = type + n, "size_t", f"{space}{type} *"
        yield Overload(name, "void", parameters, body, [type], only_if)


def _load_halves(name: str) -> Definitions:
    n, places = _places(name, "x")
    for space, only_if in SPACES.items():
        halves = [f"@widened(((const {space}@StoredHalf *)y){at})" for at in places]
        parameters = "size_t", f"const {space}half *"
        yield Overload(name, f"float{n}", parameters, joined(f"float{n}", halves), (), only_if)


def _store_halves(name: str) -> Definitions:
    (n, places), mode = _places(name, "y"), _MODES.get(name[-4:], "@TO_EVEN")
    for space, only_if in WRITABLE_SPACES.items():
        store = f"(({space}@StoredHalf *)z){{}} = @narrowed({{}}, {mode});"
        stores = " ".join(map(store.format, places, lanes("x", n)))
        for type, body in ("float", stores), ("double", f"{name}(x, y, z);"):
            parameters = type + n, "size_t", f"{space}half *"
            yield Overload(name, "void", parameters, body, [type], only_if)


def conversion_name(source: str, result: str) -> str:
    return f"convert {source}-to-{result}"


def _conversions(source: str, result: str) -> Substitute:
    saturations = ("", "_sat") if result == "integer" else ("",)
    names = product(["convert_"], KINDS[result], WIDTHS, saturations, _ROUNDINGS)
    define = partial(_conversion, KINDS[source])
    advice = "convert each lane by itself, and round and saturate it explicitly"
    return Substitute(conversion_name(source, result), list(map("".join, names)), define, advice)


def _of_halves(access: str, roundings: tuple[str, ...]) -> list[str]:
    return list(map("".join, product([access], ("_half", "a_half"), WIDTHS, roundings)))


CONVERSIONS = {kinds: _conversions(*kinds) for kinds in product(KINDS, KINDS)}
SUBSTITUTES = [
    *CONVERSIONS.values(),
    Substitute(
        "vload_half",
        _of_halves("vload", ("",)),
        _load_halves,
        "load halves as ushorts, and widen their bits",
    ),
    Substitute(
        "vstore_half",
        _of_halves("vstore", _ROUNDINGS),
        _store_halves,
        "round floats by their bits, and store them as ushorts",
    ),
    Substitute("vloadn", [f"vload{n}" for n in VECTORS], _load, "load each lane by itself"),
    Substitute("vstoren", [f"vstore{n}" for n in VECTORS], _store, "store each lane by itself"),
]
