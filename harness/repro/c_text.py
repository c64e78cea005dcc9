"""Text that stays text in C, in lines of at most `WIDTH` columns."""

import re
import textwrap
from collections.abc import Iterator

from clproof.harness.core.text import printable

WIDTH = 100
# Room for an indent, the quotes, and what closes a call.
_LONGEST_STRING = WIDTH - 16
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|/\*.*?\*/|.')
_ESCAPES = {"\n": "\\n", "\t": "\\t", '"': '\\"', "\\": "\\\\"}


def string(text: str) -> str:
    """Octal escapes have a fixed length, and two question marks may start a trigraph."""
    characters = (
        _ESCAPES.get(chr(byte), chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}")
        for byte in text.encode(errors="backslashreplace")
    )
    return '"' + re.sub(r"(?<=\?)\?", r"\\?", "".join(characters)) + '"'


def strings(text: str, longest: int = _LONGEST_STRING) -> Iterator[str]:
    """Literals that add up to the text. They end after a space where they can."""
    while True:
        end = min(len(text), longest)
        while len(string(text[:end])) > longest:
            end -= 1
        if end < len(text):
            end = text.rfind(" ", end // 2, end) + 1 or end
        yield string(text[:end])
        if not (text := text[end:]):
            return


def comment(text: str, width: int = WIDTH) -> str:
    plain = printable(text).encode("ascii", "backslashreplace").decode()
    # A comment's own marks, trigraphs, and a backslash that would join two lines.
    plain = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", plain)
    wrapped = (part for line in plain.split("\n") for part in _wrapped(line, width - 6))
    lines = [re.sub(r"\\$", r"\\x5c", line.rstrip()) for line in wrapped]
    end = " */" if len(lines[-1]) <= width - 6 else "\n */"
    return "/* " + "\n".join(f" * {line}".rstrip() for line in lines)[3:] + end


def _wrapped(line: str, width: int) -> list[str]:
    """What follows a label such as `Rule:` stays in its column."""
    start = re.match(r"(?:\w[\w ]{,7}: )? *", line)
    indent = " " * min(start.end() if start else 0, width // 2)
    return textwrap.wrap(line, width, subsequent_indent=indent, break_on_hyphens=False) or [""]


def laid_out(line: str) -> str:
    """A line of C that is too long breaks at a space, within as few brackets as can be."""
    indent, lines = " " * (len(line) - len(line.lstrip()) + 4), []
    while len(line) > WIDTH and (breaks := _breaks(line, len(indent))):
        end = min(breaks, key=lambda place: (breaks[place], -place))
        lines.append(line[:end])
        line = indent + line[end:].lstrip()
    return "\n".join([*lines, line])


def _breaks(line: str, start: int) -> dict[int, int]:
    """The places at which it can break, and how bad each is."""
    breaks, braces = {}, 0
    for token in _TOKEN.finditer(line, start):
        if (place := token.start()) > WIDTH:
            break
        braces += (token[0] == "{") - (token[0] == "}")
        if token[0] == " " and line[place - 1] in ',"&|':
            breaks[place] = 2 * (place < WIDTH // 2) + (braces > 0) + (line[place - 1] != ",") * 2
        elif token[0] == " ":
            breaks[place] = 6
        elif line[place - 1] == "(":
            breaks[place] = 7
    return breaks
