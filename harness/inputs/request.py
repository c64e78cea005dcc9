"""The flags that say what a model is fed."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from clproof.harness.core.errors import InputError
from clproof.reference.shapes import Shape

SPEECH_RATE = 16_000


@dataclass(frozen=True)
class Preprocessing:
    """For pictures and sound. What is None or empty was not stated."""

    scale: float | None = None
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    channels: Literal["rgb", "bgr"] | None = None
    axes: Literal["nchw", "nhwc"] | None = None
    resize: Literal["stretch", "crop", "pad"] | None = None
    sample_rate: int | None = None

    @property
    def normalises(self) -> bool:
        return self.scale is not None or bool(self.mean or self.std)


@dataclass(frozen=True)
class InputRequest:
    """`shapes`, `files` and `dims` are as they were typed."""

    model: Path
    shapes: Sequence[str] = ()
    files: Sequence[str] = ()
    dims: Sequence[str] = ()
    preprocessing: Preprocessing = Preprocessing()


def by_name(
    names: Collection[str], items: Sequence[str], flag: str, example: str, noun: str = "input"
) -> dict[str, str]:
    named: dict[str, str] = {}
    for item in items:
        # A name may itself hold "=", and so may a path.
        matches = [name for name in names if item.startswith(f"{name}=")]
        name, equals, value = item.partition("=")
        if matches:
            name = max(matches, key=len)
            value = item[len(name) + 1 :]
        elif not equals and len(names) == 1:
            name, value = next(iter(names)), item
        elif not equals:
            raise InputError(f"{flag} takes NAME={example}, not {item!r}")
        elif (name := name.strip()) not in names:
            raise InputError(f"the model has no {noun} {name!r}; its {noun}s: {quoted(names)}")
        if name in named:
            raise InputError(f"{flag} names {noun} {name!r} twice")
        named[name] = value.strip()
    return named


def quoted(names: Collection[str]) -> str:
    return ", ".join(map(repr, names)) or "none"


def parsed_shape(text: str) -> Shape:
    if text.lower() == "scalar":
        return ()
    lengths = re.split(r"\s*[xX\N{MULTIPLICATION SIGN},]\s*", text.strip("[]() "))
    if not all(map(_is_length, lengths)):
        raise InputError(f"{text!r} is not a shape; write it like 1x3x224x224")
    return tuple(map(int, lengths))


def parsed_length(name: str, text: str) -> int:
    if not _is_length(text):
        raise InputError(f"--dim {name} takes a whole number, not {text!r}")
    return int(text)


def _is_length(text: str) -> bool:
    return text.isdecimal() and len(text) < 20
