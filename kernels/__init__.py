"""The OpenCL C sources, one file for each family of ops."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

OVERLAY_VARIABLE = "CLPROOF_KERNEL_DIR"
_SHIPPED_VARIABLE = "CLPROOF_KERNELS_AS_SHIPPED"
_INCLUDE = re.compile(r'^#include "(\w+)\.cl"$', re.MULTILINE)
_FORMULA = re.compile(
    r"^(?:ELEMENTWISE|PREDICATE|CAST|TO_INTEGER|POOL|READER)\((\w+),.*$", re.MULTILINE
)
_FUNCTION = re.compile(
    r"^(?:kernel|GROUPED|TILED|WIDE_KERNEL)(?: BY_LINE)? void (\w+)\(.*\n(?:(?:[ #].*)?\n)*}$",
    re.MULTILINE,
)
_HELPER = re.compile(
    r"^(?!(?:__)?kernel|GROUPED|TILED|WIDE_KERNEL)(?:\w+ )+(\w+)\((?:.*|.*\n(?:(?:[ #].*)?\n)*)}$",
    re.MULTILINE,
)
_COMMENT = re.compile(r"//.*")


def source(name: str) -> str:
    """The text of `name`.cl with its includes pasted in, since drivers differ in finding them.

    A file in the folder that CLPROOF_KERNEL_DIR names replaces the one that clproof ships.
    """
    overlay = os.environ.get(OVERLAY_VARIABLE)
    is_free = name not in os.environ.get(_SHIPPED_VARIABLE, "").split()
    replaced = Path(overlay, f"{name}.cl") if overlay and is_free else None
    path = replaced if replaced and replaced.exists() else files(__name__) / f"{name}.cl"
    return _INCLUDE.sub(lambda match: source(match[1]), path.read_text(encoding="utf-8"))


def replaced_files() -> list[str]:
    """Those of clproof's files of which CLPROOF_KERNEL_DIR has another text."""
    overlay = os.environ.get(OVERLAY_VARIABLE)
    return [
        path.stem
        for path in (sorted(Path(overlay).glob("*.cl")) if overlay else ())
        if (own := files(__name__) / path.name).is_file() and own.read_bytes() != path.read_bytes()
    ]


@contextmanager
def as_shipped(names: Iterable[str]) -> Iterator[None]:
    """Meanwhile these files are not replaced, here or in a process that is started."""
    before = os.environ.get(_SHIPPED_VARIABLE, "")
    os.environ[_SHIPPED_VARIABLE] = " ".join([before, *names])
    try:
        yield
    finally:
        os.environ[_SHIPPED_VARIABLE] = before


def without_other_kernels(text: str, name: str) -> str:
    """A program builds several times as fast with only the kernel that is wanted.

    Lines keep their numbers. A kernel that is written in another way than these stays.
    """

    def kept(match: re.Match[str]) -> str:
        wanted = name in (match[1], f"image_{match[1]}", f"to_{match[1]}")
        return match[0] if wanted else _blank(match)

    return _FUNCTION.sub(kept, _FORMULA.sub(kept, text))


def without_unused_helpers(text: str) -> str:
    """Without the functions that nothing else names. Lines keep their numbers."""
    while True:
        words = Counter(re.findall(r"\w+", _COMMENT.sub("", text)))
        words.subtract(match[1] for match in _HELPER.finditer(text))
        unused = next((match for match in _HELPER.finditer(text) if not words[match[1]]), None)
        if not unused:
            return text
        text = text[: unused.start()] + _blank(unused) + text[unused.end() :]


def is_part_of(name: str, text: str) -> bool:
    """Whether a program's text may hold `name`.cl, whole or with functions cut out."""
    own, lines = source(name).splitlines(), text.splitlines()
    return any(
        all(line in ("", whole) for line, whole in zip(lines[start:], own, strict=False))
        for start in range(len(lines) - len(own) + 1)
    )


def _blank(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")
