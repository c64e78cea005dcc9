"""Puts a substitute before a program's source, and makes the program call it."""

import re
import zlib
from collections.abc import Collection, Iterable
from functools import cache
from importlib.resources import files
from itertools import groupby

from clproof.harness.workarounds.builtins.overloads import (
    VECTORS,
    Macro,
    Overload,
    Substitute,
    own,
)

_WORD = re.compile(r'"(?:\\.|[^"\\\n])*"|\w+')
_PASTED, _CALLED = re.compile(r"\s*##"), re.compile(r"\s*\(")
_OPTION = re.compile(r'(?<!\S)-D\s*(\w+)(\([^)]*\))?=(?:"([^"]*)"|(\S+))')
_OWN = re.compile(r"@(\w+)")
_COMMENT = re.compile(r" *//.*")
_DEFINITION = re.compile(r"^[^\s}].*(?:\n[ }].*)*", re.MULTILINE)
_DEFINED = re.compile(r"#define (\w+)|typedef .* (\w+);|\w[\w ]* (\w+)[(\[]")
_END = "#endif // of a substitute\n#line 1\n"
_CONDITIONS = {
    "half": "defined cl_khr_fp16",
    "double": "defined cl_khr_fp64",
    **dict.fromkeys(("long", "ulong"), "(!defined __EMBEDDED_PROFILE__ || defined cles_khr_int64)"),
}
_PRAGMAS = {
    "cl_khr_fp16": "cl_khr_fp16",
    "cl_khr_fp64": "double",
    "cl_khr_int64_base_atomics": "cl_khr_int64_",
}
"""Each extension, with what a program that uses it must have in its text."""
_START = """\
#ifndef @function
#if __OPENCL_C_VERSION__ >= 120
#define @function static inline
#define @long __attribute__((noinline))
#else
#define @function inline __attribute__((always_inline))
#define @long
#endif
#define @overload @function __attribute__((overloadable))
"""


def rewritten(substitute: Substitute, source: str, options: str) -> str:
    """Only names change, and lines keep their numbers. A name that is pasted is redefined."""
    given = "".join(
        f"#undef {name}\n#define {name}{parameters} {quoted or value}\n"
        for name, parameters, quoted, value in _OPTION.findall(options)
        if not set(_WORD.findall(quoted or value)).isdisjoint(substitute.names)
    )
    spelled = set(_WORD.findall(given + source)).intersection(substitute.names)
    hidden = [
        name
        for name in pasted(substitute.names, source.rpartition(_END)[2], options)
        if not _falls_back(substitute, name)
    ]
    if not (names := [name for name in substitute.names if name in spelled or name in hidden]):
        return source
    # A program and its headers each get a prelude, so their names must differ.
    prefix = f"W{zlib.crc32(f'{substitute.avoids} {source}'.encode(errors='replace')):08X}_"

    def named(text: str) -> str:
        return _OWN.sub(lambda match: prefix + match[1].upper(), text)

    def renamed(word: re.Match[str]) -> str:
        name, text = word[0], word.string
        if name not in spelled:
            return name
        begins_another = any(each.startswith(name) for each in hidden if each != name)
        if _PASTED.match(text, word.end()) or (
            begins_another and not _CALLED.match(text, word.end())
        ):
            kept.add(name)
            return name
        return named(own(name))

    kept = set(hidden)
    changed = _WORD.sub(renamed, given) + _END + _WORD.sub(renamed, source)
    text = prelude(substitute, names, f"{source} {options}")
    return named(text + "".join(map(_redirection, sorted(kept)))) + changed


def prelude(substitute: Substitute, names: Iterable[str], program: str) -> str:
    """It has halves and doubles only if the `program` may."""
    extensions = [name for name, sign in _PRAGMAS.items() if sign in program]
    absent = [f"defined {name}" for name in _PRAGMAS if name not in extensions]
    definitions = [each for name in names for each in substitute.define(name)]
    text = "".join(
        _guarded(condition, "\n".join(map(str, group)))
        for condition, group in groupby(definitions, _condition)
        if not any(each in condition for each in absent)
    )
    pragmas = [
        _guarded(f"defined {x}", f"#pragma OPENCL EXTENSION {x} : enable") for x in extensions
    ]
    return "".join([_START, *pragmas, library_for(text), text])


def library_for(text: str) -> str:
    """The definitions that the text needs. Each stands before those that use it."""
    needed, kept = set(_OWN.findall(text)), []
    for name, definition in reversed(_library().items()):
        if name in needed:
            needed.update(_OWN.findall(definition))
            kept.append(f"{definition}\n")
    return "".join(reversed(kept))


@cache
def _library() -> dict[str, str]:
    folder = files("clproof.harness.workarounds.builtins")
    texts = ((folder / name).read_text(encoding="utf-8") for name in ("numbers.cl", "functions.cl"))
    found = {}
    for definition in _DEFINITION.findall(_COMMENT.sub("", "\n".join(texts))):
        macro, type, other = _DEFINED.findall(definition)[0]
        found[macro or type or other] = "@function " * definition.endswith("}") + definition
    names = re.compile(rf"\b(?=(?:{'|'.join(found)})\b)")
    return {name: names.sub("@", definition) for name, definition in found.items()}


def _condition(definition: Overload | Macro) -> str:
    conditions = [*(_CONDITIONS.get(type, "") for type in definition.types), definition.only_if]
    return " && ".join(dict.fromkeys(filter(None, conditions)))


def _guarded(condition: str, text: str) -> str:
    return f"#if {condition}\n{text}\n#endif\n" if condition else f"{text}\n"


def pasted(names: Iterable[str], source: str, options: str) -> list[str]:
    """The names that macros may put together."""
    text = source + " " + options.replace('"', " ")
    pieces = {*VECTORS, *_WORD.findall(text)} if "##" in text else set()
    return [name for name in names if _is_pasted(name, pieces)]


def _falls_back(substitute: Substitute, name: str) -> bool:
    """A macro that calls the driver's function needs that name as it is."""
    macros = (each for each in substitute.define(name) if isinstance(each, Macro))
    return any(name in _WORD.findall(macro.body) for macro in macros)


def _is_pasted(name: str, pieces: Collection[str]) -> bool:
    return any(
        name[:cut] in pieces and (name[cut:] in pieces or _is_pasted(name[cut:], pieces))
        for cut in range(1, len(name))
    )


def _redirection(name: str) -> str:
    """A line break splits the name, so that no other rewriting takes it for a call."""
    split = f"{name[0]}\\\n{name[1:]}"
    return f"#undef {split}\n#define {split} {own(name)}\n"
