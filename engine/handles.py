"""Plain stand-ins for OpenCL objects. Only the `Driver` that made one knows what it stands for."""

from dataclasses import dataclass, field
from itertools import count
from typing import TypeAlias

import numpy as np

from clproof.reference.shapes import Array, Shape

_numbers = count(1)


@dataclass(frozen=True)
class Handle:
    number: int = field(default_factory=_numbers.__next__, kw_only=True)


@dataclass(frozen=True)
class Buffer(Handle):
    size: int


@dataclass(frozen=True)
class Image(Handle):
    """`size` is width, height and, for a 3-D image, depth."""

    size: Shape


@dataclass(frozen=True)
class Program(Handle):
    """One that was made from a binary has no `source`."""

    options: str
    source: str = field(default="", compare=False, repr=False)


@dataclass(frozen=True)
class Kernel(Handle):
    name: str
    options: str
    program: Program | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Queue(Handle):
    pass


@dataclass(frozen=True)
class Event(Handle):
    pass


@dataclass(frozen=True)
class Map(Handle):
    """`data` is the mapped bytes. It must not be touched once the map has been undone."""

    data: Array = field(compare=False, repr=False)
    row_pitch: int = 0
    slice_pitch: int = 0
    of: Buffer | Image | None = field(default=None, compare=False, repr=False)
    writable: bool = False


@dataclass(frozen=True)
class Local:
    """A kernel argument in local memory, of `size` bytes."""

    size: int


@dataclass(frozen=True)
class Order:
    """Where a command goes and what it waits for. `signals` then stands for the command's event."""

    queue: Queue | None = None
    after: tuple[Event, ...] = ()
    blocking: bool = True
    signals: Event | None = None


@dataclass(frozen=True)
class Rectangle:
    """One side of a rectangular transfer. Pitches are in bytes; 0 asks for the default."""

    origin: Shape = (0, 0, 0)
    row_pitch: int = 0
    slice_pitch: int = 0

    @property
    def pitches(self) -> tuple[int, int]:
        return self.row_pitch, self.slice_pitch


IN_ORDER = Order()
Argument: TypeAlias = Buffer | Image | Local | np.generic | Array
