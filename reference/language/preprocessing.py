"""A program's source as a compiler sees it after the preprocessor."""

import re
from collections.abc import Iterable
from typing import Any

import pcpp

_DEFINED = re.compile(r"""(?<!\S)-D\s*((?:"[^"]*"|'[^']*'|\S)+)""")
_VERSIONS = "1_0 100", "1_1 110", "1_2 120", "2_0 200", "3_0 300"


class SourceError(ValueError):
    """Its text says what clproof cannot read in a kernel."""


def preprocessed(source: str, options: str = "", macros: Iterable[str] = ()) -> str:
    """`macros` are those that the device predefines, as `NAME` or `NAME=value`.

    Pragmas stay, and so do the names of the language's own constants, such as INFINITY.
    """
    preprocessor = _Preprocessor()
    for version in _VERSIONS:
        preprocessor.define(f"CL_VERSION_{version}")
    for macro in (*macros, *_DEFINED.findall(options)):
        name, equals, value = macro.replace('"', "").partition("=")
        preprocessor.define(f"{name} {value if equals else 1}")
    preprocessor.parse(source)
    pieces = [""]
    while token := preprocessor.token():
        # With M defined as -1, -M is no decrement.
        joins = token.value in ("+", "-") and pieces[-1] == token.value
        pieces.append(" " * joins + token.value)
    return "".join(pieces)


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    def on_error(self, file: str, line: int, message: str) -> None:
        raise SourceError(f"line {line}: {message}")

    def on_file_open(self, is_system_include: bool, path: str) -> None:
        """The source may be a stranger's, and what it includes would go into a report."""
        raise SourceError("it includes a file")

    def on_include_not_found(self, *arguments: Any) -> None:
        raise SourceError("it includes a file")

    def on_directive_unknown(self, directive: Any, words: Any, *arguments: Any) -> bool | None:
        if directive.value == "error":
            self.on_error("", directive.lineno, "#error " + "".join(word.value for word in words))
        return None if directive.value == "pragma" else True
