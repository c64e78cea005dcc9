"""Text that stays text in GitHub's and GitLab's Markdown.

A backslash does not stop those from taking `@name` for a mention or `#1` for a link. Code does.
"""

import re

from clproof.harness.core.text import one_line, printable

_ACTIVE = re.compile(r"""[^\w.,;:()'"+=/?%-]|\b_|_\b|%\w|www\.|://|:\S+:|GH-\d""")
_NAME_AS_CODE = re.compile(r"`\w+`[.,;:]?")
_INSIDE_PUNCTUATION = re.compile(r"^(\(?)(.+?)([.,;:)]*)$")


def code(text: str) -> str:
    line = one_line(text)
    ticks, space = _ticks(line, 1), " " * ("`" in line)
    return line and f"{ticks}{space}{line}{space}{ticks}"


def prose(text: str) -> str:
    """For the middle of a line. Words that Markdown might act on become code."""
    return " ".join(map(_word, one_line(text).split()))


def block(text: str, language: str = "text") -> str:
    shown = printable(text).strip("\n")
    return f"{_ticks(shown, 3)}{language}\n{shown}\n{_ticks(shown, 3)}"


def _word(word: str) -> str:
    if not _ACTIVE.search(word) or _NAME_AS_CODE.fullmatch(word):
        return word
    return _INSIDE_PUNCTUATION.sub(lambda parts: parts[1] + code(parts[2]) + parts[3], word)


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
