"""Make text from drivers and users safe for terminals, XML and file names."""

import hashlib
import re

_NAME_LIMIT = 120


def printable(text: str) -> str:
    """Show control characters as escapes. Line breaks and tabs stay."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or c in "\n\t" else c.encode("unicode_escape").decode()
        for c in text.replace("\r\n", "\n")
    )


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def cut(line: str, most: int) -> str:
    return line if len(line) <= most else f"{line[: most - 3]}..."


def slug(*parts: str) -> str:
    """A name that is safe as a file name and in a shell."""
    name = "-".join(
        re.sub(r"[^\w+]+", "-", part, flags=re.ASCII).strip("-") for part in parts if part
    )
    if len(name) > _NAME_LIMIT:
        return f"{name[: _NAME_LIMIT - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return name


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
