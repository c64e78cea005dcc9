"""The memory of a launch: its bytes, and for each float in it the range that it may have."""

from dataclasses import dataclass

import numpy as np

from clproof.reference.language.types import Type
from clproof.reference.language.values import Undefined, Value, exact
from clproof.reference.shapes import Array, DType

# A byte that is part of a float with a range has that float's size for its state.
_EXACT, _UNKNOWN, _UNWRITTEN = 0, 254, 255


@dataclass(frozen=True)
class Pixels:
    """The shape of a 2-D image of floats or halves."""

    width: int
    height: int
    channels: int
    dtype: DType


@dataclass(frozen=True, eq=False)
class Memory:
    """A buffer's bytes, or an image's."""

    data: Array
    pixels: Pixels | None = None


class Allocation:
    """It has a copy for each owner, and `owners` tells whose each work-item reaches."""

    def __init__(self, size: int, owners: Array, given: Memory | None = None) -> None:
        shape = int(owners.max(initial=0)) + 1, size
        self.given, self.size, self.owners = given, size, owners
        self.data = given.data[None].copy() if given else np.zeros(shape, np.uint8)
        self.state = np.zeros(shape, np.uint8) if given else np.full(shape, _UNWRITTEN, np.uint8)
        self.reach = 0
        """The end of the last byte that was read or written."""
        self.writers = np.zeros(size if given else 0, np.int32)
        """For each byte, the last work-item that wrote it, from 1 on."""
        self._ranges: list[Array] = []

    def forget(self, items: Array) -> None:
        self.state[self.owners[items]] = _UNWRITTEN

    def load(self, items: Array, offsets: Array, type: Type) -> tuple[Value, bool]:
        """With it comes whether a work-item has read nothing but what was never written."""
        rows, columns = self._places(items, offsets, type, type.lanes)
        value, size = exact(type, self.data[rows, columns].view(type.dtype)), type.dtype.itemsize
        if not (state := self.state[rows, columns]).any():
            return value, False
        by_lane = state.reshape(len(items), type.lanes, size)
        ranged = (by_lane == size).all(axis=2) & type.is_float
        if ranged.any():
            kept = (each[rows, columns[:, ::size] // 2] for each in self._ranges)
            ends = (np.where(ranged, a, b) for a, b in zip(kept, value.parts[1:], strict=True))
            value = Value(type, (value.ideal, *ends))
        unset = bool((state == _UNWRITTEN).all(axis=1).any())
        return value.unknown_where(by_lane.any(axis=2) & ~ranged), unset

    def store(self, items: Array, offsets: Array, value: Value, padded: bool = False) -> None:
        """If it is `padded`, a vector of three may write a fourth lane."""
        type, size = value.type, value.type.dtype.itemsize
        if padded and type.width == 3:
            self.state[self._places(items, offsets, type, 4)] = _UNKNOWN
        rows, columns = self._places(items, offsets, type, type.lanes)
        self.data[rows, columns] = value.bytes()[:, : columns.shape[1]]
        state = np.where(value.vague, _UNKNOWN, _EXACT)
        # Nothing says which NaN a result is.
        if type.is_float and (ranged := value.vague | value.parts[3]).any():
            shape = len(self.data), self.size // 2
            self._ranges = self._ranges or [np.zeros(shape, x) for x in (float, float, bool)]
            for kept, part in zip(self._ranges, value.parts[1:], strict=True):
                kept[rows, columns[:, ::size] // 2] = part
            state = ranged * size
        self.state[rows, columns] = state.repeat(size, axis=1)
        if self.given:
            self.writers[columns] = items[:, None] + 1

    def whole(self, type: Type) -> Value:
        """As one row of scalars."""
        reach, row = self.reach, Type(type.name, self.size // type.size)
        value, _ = self.load(np.zeros(1, int), np.zeros(1, int), row)
        self.reach = reach
        return value

    def _places(self, items: Array, offsets: Array, type: Type, lanes: int) -> tuple[Array, Array]:
        size = lanes * type.dtype.itemsize
        if len(items):
            if offsets.min() < 0 or (end := int(offsets.max()) + size) > self.size:
                raise Undefined("an access is out of bounds")
            self.reach = max(self.reach, end)
        return self.owners[items][:, None], offsets[:, None] + np.arange(size)
