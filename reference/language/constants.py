"""The values of literals, and of the constants that OpenCL C predefines."""

import math
import re
from functools import cache

import numpy as np

from clproof.reference.language import types
from clproof.reference.language.parsing import whole_number
from clproof.reference.language.syntax import Node, name, number
from clproof.reference.language.types import FLOAT, INT, Type
from clproof.reference.language.values import Undefined
from clproof.reference.math.allowed import TYPES
from clproof.reference.math.sampler import Sampler
from clproof.reference.shapes import Array

_DOUBLE, _HALF = Type("double"), Type("half")
_ADDRESSING = ("NONE", "CLAMP_TO_EDGE", "CLAMP", "REPEAT", "MIRRORED_REPEAT")
_NORMALIZED, _LINEAR = 1, 32
_MATHEMATICAL = {
    "E": math.e,
    "LOG2E": math.log2(math.e),
    "LOG10E": math.log10(math.e),
    "LN2": math.log(2),
    "LN10": math.log(10),
    "PI": math.pi,
    "PI_2": math.pi / 2,
    "PI_4": math.pi / 4,
    "1_PI": 1 / math.pi,
    "2_PI": 2 / math.pi,
    "2_SQRTPI": 2 / math.sqrt(math.pi),
    "SQRT2": math.sqrt(2),
    "SQRT1_2": math.sqrt(0.5),
}
_NAMED: dict[str, tuple[Type, float]] = {
    **{
        f"M_{word}{suffix}": (type, value)
        for word, value in _MATHEMATICAL.items()
        for suffix, type in (("", _DOUBLE), ("_F", FLOAT), ("_H", _HALF))
    },
    **{
        f"{prefix}_{word}": (type, float(getattr(np.finfo(type.dtype), fact)))
        for prefix, type in (("FLT", FLOAT), ("HALF", _HALF), ("DBL", _DOUBLE))
        for word, fact in (("MAX", "max"), ("MIN", "tiny"), ("EPSILON", "eps"))
    },
    **{
        f"{word.upper().replace('SHORT', 'SHRT')}_{end.upper()}": (
            types.promoted(Type(word)),
            getattr(np.iinfo(dtype), end),
        )
        for word, dtype in TYPES.items()
        if dtype.kind != "f"
        for end in ("min", "max")
    },
    **{f"CLK_ADDRESS_{word}": (INT, 2 * at) for at, word in enumerate(_ADDRESSING)},
    **dict.fromkeys(("INFINITY", "HUGE_VALF"), (FLOAT, math.inf)),
    **dict.fromkeys(
        ("false", "NULL", "CLK_NORMALIZED_COORDS_FALSE", "CLK_FILTER_NEAREST"), (INT, 0)
    ),
    **dict.fromkeys(("true", "CLK_LOCAL_MEM_FENCE", "CLK_GLOBAL_MEM_FENCE"), (INT, 1)),
    "CLK_NORMALIZED_COORDS_TRUE": (INT, _NORMALIZED),
    "CLK_FILTER_LINEAR": (INT, _LINEAR),
    "MAXFLOAT": (FLOAT, float(np.finfo(np.float32).max)),
    "NAN": (FLOAT, math.nan),
}


@cache
def constant(text: str) -> tuple[Type, float]:
    if text in _NAMED:
        return _NAMED[text]
    if (whole := whole_number(text)) is not None:
        suffix = re.sub(r"[^ul]", "", text.lower())
        for word in ("int", "uint", "long", "ulong")[2 * ("l" in suffix) :]:
            may_be = "u" in suffix or text[0] == "0" if word[0] == "u" else "u" not in suffix
            if may_be and whole <= np.iinfo(TYPES[word]).max:
                return Type(word), whole
    elif match := re.fullmatch(r"([\d.]+(?:e[-+]?\d+)?|0x[\da-f.]+p[-+]?\d+)([fh]?)", text.lower()):
        value = float.fromhex(match[1]) if "x" in match[1] else float(match[1])
        return {"f": FLOAT, "h": _HALF, "": _DOUBLE}[match[2]], value
    raise Undefined(f"clproof does not know {text}")


def literal(type: Type, lanes: Array) -> Node:
    """An expression with that type and value."""
    scalars = [_scalar(type, each) for each in lanes.astype(type.dtype)]
    if type.width > 1:
        alike = len({each.tobytes() for each in lanes}) == 1
        return Node("vector", parts=tuple(scalars[: 1 if alike else None]), type=type.plain)
    needs_cast = type.name in ("half", "char", "uchar", "short", "ushort")
    return Node("cast", parts=(*scalars,), type=type.plain) if needs_cast else scalars[0]


def _scalar(type: Type, value: np.generic) -> Node:
    plain = value.item()
    assert isinstance(plain, int | float)
    if math.isnan(plain):
        return name("NAN")
    if isinstance(plain, int):
        suffix = {"uint": "u", "long": "L", "ulong": "UL"}.get(type.name, "") * (type.width == 1)
        if plain == -(2 ** (8 * value.itemsize - 1)) and value.itemsize >= INT.size:
            return name("INT_MIN" if value.itemsize == INT.size else "LONG_MIN")
        size = Node("number", number(abs(plain)).text + (suffix or "UL" * (plain >= 2**63)))
    elif math.isinf(plain):
        size = name("INFINITY")
    else:
        text = str(abs(plain)) if type == _DOUBLE else f"{np.float32(abs(plain))!s}f"
        size = Node("number", text)
    return Node("unary", "-", (size,)) if math.copysign(1, plain) < 0 else size


def sampler_bits(sampler: Sampler) -> int:
    flags = _NORMALIZED * (sampler.coordinates == "normalized") + _LINEAR * (
        sampler.filter == "LINEAR"
    )
    return flags + 2 * _ADDRESSING.index(sampler.addressing)


def sampler_of(bits: int) -> Sampler:
    coordinates = "normalized" if bits & _NORMALIZED else "int"
    return Sampler(
        coordinates, _ADDRESSING[bits >> 1 & 7], "LINEAR" if bits & _LINEAR else "NEAREST"
    )
