"""Refuse a node that the host has no room for, before its arrays are made."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

from clproof.reference.errors import NoRoomError
from clproof.reference.host_memory import available_bytes
from clproof.reference.shapes import Array, watching_sizes

# Less than this is never refused, which spares small work the asking.
FEW_BYTES = 64 << 20
# A node reads its inputs as float64, and makes its result and about one more such array.
_BYTES_TO_READ, _BYTES_TO_MAKE = 8, 16
# Folding may dequantise and transpose every weight, in several steps, and make masks and tables.
_FOLDED_ELEMENTS, _FOLDED_FOR_A_WEIGHT = 1 << 28, 16


class Room:
    """For one run of nodes: half of the memory that is free when the run first grows large."""

    def __init__(self) -> None:
        self._held: dict[str, int] = {}
        self._held_bytes = 0

    @contextmanager
    def for_node(self, inputs: Iterable[Array]) -> Iterator[None]:
        sizes = [x.size for x in inputs]
        read, largest = _BYTES_TO_READ * sum(sizes), max(sizes, default=0)
        self._require(read, largest)
        with watching_sizes(lambda elements: self._require(read, max(elements, largest))):
            yield

    def hold(self, results: Mapping[str, Array]) -> None:
        for name, array in results.items():
            self._held[name] = array.nbytes
            self._held_bytes += array.nbytes

    def let_go(self, name: str) -> None:
        self._held_bytes -= self._held.pop(name, 0)

    def _require(self, read: int, elements: int) -> None:
        needed = self._held_bytes + read + _BYTES_TO_MAKE * elements
        if needed > FEW_BYTES and needed > self._most:
            raise NoRoomError(
                f"computing it on the host takes about {needed:,} bytes, with the values that are "
                f"kept by then; the limit is {self._most:,}, half of the free memory"
            )

    @cached_property
    def _most(self) -> int:
        return available_bytes() // 2


class FoldingRoom(Room):
    """For nodes that need no input's elements. A few bytes of a model can ask for any number."""

    def __init__(self, constants: Mapping[str, Array]) -> None:
        super().__init__()
        weights = sum(array.size for array in constants.values())
        self._made, self._max_made = 0, _FOLDED_ELEMENTS + _FOLDED_FOR_A_WEIGHT * weights

    def hold(self, results: Mapping[str, Array]) -> None:
        super().hold(results)
        self._made += sum(array.size for array in results.values())

    def _require(self, read: int, elements: int) -> None:
        if self._made + elements > self._max_made:
            raise NoRoomError(
                f"what the model computes from its constants and shapes alone passes "
                f"{self._max_made:,} elements, the limit for a model with these weights"
            )
        super()._require(read, elements)
