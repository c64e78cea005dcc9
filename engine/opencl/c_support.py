"""The parts of helpers.h, and the declarations, that a C program needs."""

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from clproof.engine.opencl.declarations import declarations, extension_functions

_WORD = re.compile(r"\w+")
_COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\])*"', re.DOTALL)
_DEFINED = re.compile(r"^(?:static [^=\n]*?(\w+)\(|#define (\w+)|\} (\w+);)", re.MULTILINE)
_ALWAYS = ("ctype", "stdint", "stdio", "stdlib", "string")
_STANDARD = {
    "math": {"INFINITY", "NAN", "fmax", "isnan", "ldexp", "ldexpf"},
    "stdarg": {"va_list"},
}
_POSIX = {"mmap": "sys/mman", "poll": "poll", "clock_gettime": "time"}


def support_for(code: str) -> str:
    """What `code` needs of helpers.h, with OpenCL's functions as pointers that EACH_CALL lists."""
    return "\n\n".join(parts_for(code, helpers(), loaded=True))


def parts_for(code: str, offered: Sequence[str], loaded: bool = False) -> tuple[str, str, str]:
    """The includes, the declarations, and those of the `offered` helpers that `code` needs."""
    extensions = extension_functions(_words(code))
    words, used = _words("\n".join([code, *extensions])), []
    # A helper uses only those before it.
    for paragraph in reversed(offered):
        if not (names := defined_in(paragraph)) or words & names:
            used.append(paragraph)
            words |= _words(paragraph)
    standard = [*_ALWAYS, *(name for name, own in _STANDARD.items() if words & own)]
    includes = [f"#include <{name}.h>" for name in sorted(standard)]
    posix = [f"#include <{name}.h>" for word, name in _POSIX.items() if word in words]
    if posix and not loaded:
        includes = ["#define _DEFAULT_SOURCE", *includes, *posix]
    if "memory_in_use" in words:
        includes += ["#ifdef __GLIBC__\n#include <malloc.h>\n#endif", "#include <unistd.h>"]
    declared = "\n".join(declarations(words, loaded, brief=not loaded))
    return "\n".join(includes), declared, "\n\n".join([*reversed(used), *extensions])


@cache
def helpers() -> list[str]:
    return paragraphs((files(__package__) / "helpers.h").read_text("utf-8"))


def paragraphs(header: str) -> list[str]:
    """But for its first comment."""
    return header.strip().split("\n\n")[1:]


@cache
def defined_in(paragraph: str) -> frozenset[str]:
    """Its functions, macros and types."""
    return frozenset(map("".join, _DEFINED.findall(paragraph)))


def _words(code: str) -> set[str]:
    return set(_WORD.findall(_COMMENT_OR_STRING.sub("", code)))
