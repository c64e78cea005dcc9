"""A kernel's arrays, which refuse a race, a read of nothing and an index out of bounds."""

import numpy as np

from clproof.reference.compiler.operators import UndefinedError
from clproof.reference.compiler.syntax import INPUT_WORDS, Memory
from clproof.reference.shapes import Array

POISON = 0xDEADBEEF
"""What every word of an output holds before a launch."""
INPUT = np.arange(1, INPUT_WORDS + 1, dtype=np.uint32) ** 3 * np.uint32(2654435761) >> np.uint32(3)
_NOBODY, _SEVERAL, _ATOMICS = -1, -2, -3


class Storage:
    """All copies of one array, each of `length` elements; `owners` says which a work-item sees."""

    def __init__(self, memory: Memory, owners: Array, length: int) -> None:
        self.name, self._owners, self._length = memory.name, owners, length
        cells = (int(owners.max()) + 1) * length
        self.data = np.full((cells, memory.width), POISON, np.uint32)
        if memory.space == "private":
            self.data[:] = np.tile(np.arange(1, length + 1), cells // length)[:, None]
        self._ready = np.full(cells, not memory.local)
        self._reader = np.full(cells, _NOBODY, np.int32)
        self._writer = np.full(cells, _NOBODY, np.int32)

    def read(self, items: Array, index: Array) -> Array:
        cells = self._cells(items, index, initialised=True)
        self._alone(self._writer[cells], items)
        before = self._reader[cells]
        self._reader[cells] = items
        shared = (self._reader[cells] != items) | (before != _NOBODY) & (before != items)
        self._reader[cells[shared]] = _SEVERAL
        return self.data[cells]

    def write(self, items: Array, index: Array, values: Array) -> None:
        cells = self._cells(items, index, initialised=False)
        self._claim(cells, items)
        self.data[cells], self._ready[cells] = values, True

    def add_atomically(self, items: Array, index: Array, values: Array) -> None:
        cells = self._cells(items, index, initialised=True)
        self._claim(cells, _ATOMICS)
        np.add.at(self.data, cells, values)

    def fence(self, groups: Array) -> None:
        """`groups` marks those that have passed a barrier."""
        for accesses in (self._reader, self._writer):
            accesses.reshape(-1, self._length)[groups] = _NOBODY

    def _cells(self, items: Array, index: Array, initialised: bool) -> Array:
        if (index >= self._length).any():
            raise UndefinedError(f"an index is past the end of {self.name}")
        cells = self._owners[items] * self._length + index
        if initialised and not self._ready[cells].all():
            raise UndefinedError(f"{self.name} is read before it is written")
        return cells

    def _claim(self, cells: Array, writers: Array | int) -> None:
        self._alone(self._reader[cells], writers)
        self._alone(self._writer[cells], writers)
        self._writer[cells] = writers
        self._alone(self._writer[cells], writers)

    def _alone(self, others: Array, items: Array | int) -> None:
        if ((others != _NOBODY) & (others != items)).any():
            raise UndefinedError(f"work-items race for {self.name}")
