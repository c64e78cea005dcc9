"""Where each slot of a plan lies: in the plan's own memory, in a tensor, or in an array."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TypeAlias

import numpy as np

from clproof.engine.launch.builder import Launch
from clproof.engine.memory.allocator import Allocator, Slot
from clproof.engine.memory.host_arrays import HostArrays
from clproof.engine.memory.storage import as_stored
from clproof.engine.opencl.handles import Buffer, Image
from clproof.engine.planning.reuse import lent, owners, require_host_room, require_room
from clproof.engine.planning.stage import Stage
from clproof.engine.umat.backing import Backing
from clproof.engine.umat.tensor import Tensor, Value
from clproof.reference.shapes import Array, DType

Weights: TypeAlias = dict[tuple[str, DType], Buffer]
_BYTE, _FEW_BYTES = np.dtype(np.uint8), 1 << 16


class PlanMemory:
    """`moved` is called when arguments change. It gets the launches that will keep changing."""

    def __init__(
        self,
        stage: Stage,
        allocator: Allocator,
        weights: Weights,
        moved: Callable[[list[Launch]], None],
    ) -> None:
        self._stage, self._weights, self._moved = stage, weights, moved
        self._allocator, self._driver = allocator, allocator.driver
        self.owner = owners(stage, allocator.reuses)
        # Kernels work on a tensor's own memory, unless each buffer is to be inspected.
        self.lent = lent(stage) if allocator.reuses else set()
        self.buffers: dict[Slot, Buffer] = {}
        self.images: dict[Slot, Image] = {}
        self.holds: dict[Slot, Array] = {}
        """What was last written into each slot for a value that follows from shapes."""
        self.feeds = [(slot.feed, slot) for slot in self.owner if slot.feed is not None]
        self.for_host = {n: y for n, (y, _) in stage.results.items() if n not in stage.kept}
        self.host_arrays = HostArrays(self._driver)
        kept = ((n, y) for n, (y, _) in stage.results.items() if n in stage.kept and y.slot.scratch)
        self._given_away = {y.slot: (name, y) for name, y in kept if y.slot in self.lent}
        self._owned: list[Buffer | Image] = []
        self._room: dict[Slot, int] = {}
        """The bytes to ask for, for a tensor that has been growing."""
        self._resized: set[Slot] = set()
        self._own_buffers: dict[Slot, Buffer] = {}
        """Of the slots that are in arrays."""

    @property
    def own_bytes(self) -> int:
        images = {first for first in self.owner.values() if first.image}
        buffers = (x for x in self._owned if isinstance(x, Buffer))
        return sum(x.size for x in buffers) + sum(slot.nbytes for slot in images)

    def move(self, slot: Slot, buffer: Buffer) -> None:
        # Out of the table meanwhile, so that a move which is cut short is made again.
        if self.buffers.pop(slot, None) is not buffer:
            for step, index in self._users[slot]:
                self._driver.set_argument(step.kernel, index, buffer)
        self.buffers[slot] = buffer

    def make_room(self, resized: list[Slot]) -> None:
        """What has grown once will grow again, so it gets more than it needs."""
        self.leave_arrays()
        self._resized.update(resized)
        exact, device, wanted = not self._allocator.reuses, self._driver.device, {}
        for slot in resized:
            if (first := self.owner[slot]) in self._stage.tensors and not exact:
                continue
            size = self._room.get(slot, 0) if slot in self.lent else self.buffers[slot].size
            if exact or not _suits(size, slot.nbytes):
                needed = max(sharer.nbytes for sharer in self._sharers[first])
                if exact or not _suits(size, needed):
                    room = min(needed + needed // 2, device.max_allocation)
                    wanted[first] = first if exact else Slot(first.label, (room,), _BYTE)
        if not wanted:
            return
        require_room({first: wanted.get(first, first) for first in self._sharers}, device)
        require_host_room(self._stage, wanted.values(), self._driver)
        for first, room_for_it in wanted.items():
            if first in self.lent:
                self._room[first] = room_for_it.nbytes
                continue
            self._owned.remove(old := self.buffers[first])
            self._allocator.release(old)
            self._owned.append(buffer := self._allocator.allocate(room_for_it))
            self._moved([])
            self.holds.pop(first, None)
            for slot in self._sharers[first]:
                self.move(slot, buffer)

    def new_tensors(self) -> dict[str, Tensor]:
        """Those that kernels will write. Of two results in one slot, the second is a copy."""
        tensors, pool = {}, self._allocator.pool
        for slot, (name, y) in self._given_away.items():
            backing = Backing(pool, slot.nbytes, room=self._room.get(slot, 0))
            tensors[name] = Tensor(backing, 0, tuple(map(int, y.shape)), slot.storage)
            self.move(slot, backing.on_device(writes=True))
        return tensors

    def enter_arrays(
        self, values: Mapping[str, Value]
    ) -> tuple[dict[Slot, Value], dict[str, Array]]:
        """Move slots that keep changing their size, such as a cache's, into the caller's arrays.

        Gives the feeds that need not be sent, and the arrays that kernels will fill.
        """
        fed: dict[Slot, Value] = {}
        results, arrays = dict[str, Array](), self.host_arrays
        large = {slot for slot in self._resized - self.lent if arrays.suit(slot.nbytes)}

        def enters(slot: Slot, array: Array, access: str) -> bool:
            if buffer := arrays.wrap(array, access):
                self._own_buffers[slot] = self.buffers[slot]
                self._moved(self._launches_on([slot]))
                self.move(slot, buffer)
            return bool(buffer)

        for name, slot in self.feeds if large else ():
            x = values.get(name)
            if slot in large and isinstance(x, np.ndarray):
                fed |= {slot: x} if enters(slot, as_stored(x, slot.storage), "READ_ONLY") else {}
        for name, y in self.for_host.items() if large else ():
            if y.slot in large and y.slot.scratch and y.slot not in self._own_buffers:
                array = arrays.empty(y.shape, y.storage)
                results |= {name: array} if enters(y.slot, array, "READ_WRITE") else {}
        return fed, results

    def leave_arrays(self) -> None:
        for slot, buffer in list(self._own_buffers.items()):
            self.move(slot, buffer)
            del self._own_buffers[slot]

    def release(self) -> None:
        # No cycle may keep a closed model's weights.
        self._moved = lambda often: None
        while self._owned:
            self._allocator.release(self._owned.pop())

    def _launches_on(self, slots: Iterable[Slot]) -> list[Launch]:
        return [step for slot in slots for step, _ in self._users[slot]]

    @cached_property
    def _users(self) -> dict[Slot, list[tuple[Launch, int]]]:
        users = defaultdict(list)
        for step in self._stage.launches:
            for index, argument in enumerate(step.arguments):
                if isinstance(argument, Slot):
                    users[argument].append((step, index))
        return users

    @cached_property
    def _sharers(self) -> dict[Slot, list[Slot]]:
        sharers = defaultdict(list)
        for slot, first in self.owner.items():
            sharers[first].append(slot)
        return sharers

    def place_slots(self) -> None:
        require_room(owner := self.owner, self._driver.device)
        new = {x for x in owner.values() if not (x.shared and _key(x) in self._weights)}
        require_host_room(self._stage, new, self._driver)
        for slot, first in owner.items():
            if slot.image:
                self.images[slot] = self.images.get(first) or self._image_for(slot)
            elif slot not in self.lent:
                self.buffers[slot] = self.buffers.get(first) or self._buffer_for(slot)
        self._moved(self._launches_on(self.lent))

    def _image_for(self, slot: Slot) -> Image:
        self._owned.append(image := self._allocator.allocate_image(slot))
        return image

    def _buffer_for(self, slot: Slot) -> Buffer:
        key = _key(slot)
        if slot.shared and key in self._weights:
            return self._weights[key]
        self._owned.append(buffer := self._allocator.allocate(slot))
        if slot.data is not None:
            self._allocator.write(buffer, as_stored(slot.data, slot.storage))
        if slot.shared:
            self._owned.pop()
            self._weights[key] = buffer
        return buffer


def _suits(size: int, needed: int) -> bool:
    return needed <= size <= 8 * needed + _FEW_BYTES


def _key(weight: Slot) -> tuple[str, DType]:
    return weight.label, weight.storage
