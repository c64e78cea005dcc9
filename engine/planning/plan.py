"""A stage with its memory allocated and its kernels' arguments set, so that a run only enqueues."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from functools import cached_property, partial
from itertools import groupby
from math import prod
from typing import TypeAlias

import numpy as np

from clproof.engine.launch.builder import Launch, Operand, Step
from clproof.engine.memory.allocator import Allocator, Slot
from clproof.engine.memory.host_arrays import HostArrays
from clproof.engine.memory.storage import as_stored
from clproof.engine.opencl.command_buffers import Replay
from clproof.engine.opencl.handles import IN_ORDER, Buffer, Event, Image, Order
from clproof.engine.planning.patching import Patcher
from clproof.engine.planning.planner import Given
from clproof.engine.planning.reuse import lent, owners, require_host_room, require_room
from clproof.engine.planning.stage import Group, Placement, Snapshot, Stage
from clproof.engine.umat.backing import Backing
from clproof.engine.umat.tensor import Tensor, Value, as_array
from clproof.reference import ModelError
from clproof.reference.shapes import Array, DType

Weights: TypeAlias = dict[tuple[str, DType], Buffer]
Observer: TypeAlias = Callable[[Snapshot], None]
_Operands: TypeAlias = Mapping[str, Operand | Array]
# Snapshots wait in memory for their batch to end, and nothing is told of progress meanwhile.
_BATCH_GROUPS, _BATCH_BYTES = 16, 1 << 20
_COUNT = "\0count"
_BYTE, _FEW_BYTES = np.dtype(np.uint8), 1 << 16


class Plan:
    """`weights` holds the model's constants, which outlive the plan; it may gain entries."""

    def __init__(self, stage: Stage, allocator: Allocator, weights: Weights) -> None:
        self.stage, self.patches = stage, 0
        self._allocator, self._driver, self._weights = allocator, allocator.driver, weights
        self._buffers: dict[Slot, Buffer] = {}
        self._images: dict[Slot, Image] = {}
        self._owned: list[Buffer | Image] = []
        self._whole_run: list[Callable[[], None]] = []
        # Kernels work on a tensor's own memory, unless each buffer is to be inspected.
        self._lent = lent(stage) if allocator.reuses else set()
        self._room: dict[Slot, int] = {}
        """The bytes to ask for, for a tensor that has been growing."""
        try:
            self._place_slots()
            memory: dict[Slot, Buffer | Image] = {**self._buffers, **self._images}
            for step in self._launches():
                for index, argument in enumerate(step.arguments):
                    if not isinstance(argument, Slot):
                        self._driver.set_argument(step.kernel, index, argument)
                    elif argument not in self._lent:
                        self._driver.set_argument(step.kernel, index, memory[argument])
        except BaseException:
            self.release()
            raise
        self._feeds = [(slot.feed, slot) for slot in self._owner if slot.feed is not None]
        self._alarms = [slot for slot in self._buffers if slot.alarm]
        self._renewed = [(slot, slot.renew) for slot in self._buffers if slot.renew]
        self._for_host = {n: y for n, (y, _) in stage.results.items() if n not in stage.kept}
        kept = ((name, y) for name, (y, _) in stage.results.items() if name in stage.kept)
        self._given_away = {
            y.slot: (n, y) for n, y in kept if y.slot in self._lent and y.slot.scratch
        }
        self._resized: set[Slot] = set()
        self._host_arrays = HostArrays(self._driver)
        self._own_buffers: dict[Slot, Buffer] = {}
        """Of the slots that the last run moved into arrays."""
        self._unsent: dict[Slot, None] = {}
        """The tables that a patch has changed."""
        self._holds: dict[Slot, Array] = {}
        """What was last written into each slot for a value that follows from shapes."""
        self._changing = {step for slot in self._lent for step, _ in self._users[slot]}
        """The launches whose arguments or sizes change from run to run."""

    @property
    def own_bytes(self) -> int:
        images = {first for first in self._owner.values() if first.image}
        buffers = (x for x in self._owned if isinstance(x, Buffer))
        return sum(x.size for x in buffers) + sum(slot.nbytes for slot in images)

    def patch(self, given: Mapping[str, Given | Array]) -> bool:
        """Become the plan for values of which `given` differ, if that has the same kernels.

        If it has not, nothing changes. After an error, the plan can only be released.
        """
        if (changes := self._patcher.patch(given)) is None:
            return False
        self.patches += 1
        changed = (part.own[i] for part, change in changes for i, _ in change.slots)
        slots = [slot for slot in changed if slot in self._owner]
        self._leave_arrays()
        self._make_room(slots)
        self._resized.update(slots)
        self._unsent |= {slot: None for slot in slots if slot.data is not None}
        for part, change in changes:
            for i, size, group, numbers in change.launches:
                step = part.launches[i]
                step.size, step.group, arguments = size, group, list(step.arguments)
                for index, number in numbers:
                    arguments[index] = number
                    self._driver.set_argument(step.kernel, index, number)
                step.arguments = tuple(arguments)
                self._note_change(step)
        return True

    def run(
        self,
        values: Mapping[str, Value],
        observe: Observer | None = None,
        behind: Callable[[], object] | None = None,
        sent: dict[Slot, Value] | None = None,
    ) -> dict[str, Value]:
        """`behind` makes calls that share the batch of the last reads. It may release the plan.

        `sent` has what each slot still holds, so that a loop sends only what has changed.
        """
        self._leave_arrays()
        with self._host_arrays, nullcontext() if observe else self._driver.overlapping():
            # A loop counts on what its slots still hold.
            sent, in_place = self._enter_arrays(values) if sent is None else (sent, {})
            held = self._send(values, sent)
            tensors = self._new_tensors()
            if observe:
                self._run_observed(values, observe)
            elif not self._whole_run:
                self._whole_run = list(self._prepared())
            with self._driver.batch():
                for enqueue in () if observe else self._whole_run:
                    enqueue()
                held.clear()
                flags = self._read_alarms(() if observe else self._alarms)
                read = self._read(self._for_host, in_place)
                if behind:
                    behind()
        self._check_alarms(flags)
        arrays = self._arrays(self._for_host, read, values)
        results: dict[str, Value] = {n: self.stage.known[n].copy() for n in self.stage.handed_on}
        for name, (operand, dtype) in self.stage.results.items():
            if name in self.stage.kept:
                results[name] = tensors.get(name) or self._as_tensor(operand)
            else:
                results[name] = arrays[name].astype(dtype, copy=False)
        return results

    def release(self) -> None:
        self._unprepare()
        for step in self._launches():
            self._driver.release(step.kernel)
        while self._owned:
            self._allocator.release(self._owned.pop())

    def __str__(self) -> str:
        lines = []
        for group in self.stage.groups:
            placement = group.placement
            lines += [f"{placement}: {_described(step)}" for step in group.steps]
            if placement.why:
                place = "on the host" if placement.where == "host" else "in buffers"
                lines.append(f"{placement}: {place}, since {placement.why}")
        return "\n".join(lines)

    def profile(self) -> list[tuple[Placement, float]]:
        """Run the steps again on the last inputs, and give each group's seconds on the device."""
        driver = self._driver
        events = [[Event() for _ in group.steps] for group in self.stage.groups]
        with ExitStack() as held:
            held.callback(driver.release, queue := driver.create_queue(["PROFILING_ENABLE"]))
            for group, own in zip(self.stage.groups, events, strict=True):
                for step, event in zip(group.steps, own, strict=True):
                    self.enqueue([step], Order(queue, signals=event))
                    held.callback(driver.release, event)
            driver.finish(queue)
            return [
                (group.placement, sum(map(driver.seconds_of, own)))
                for group, own in zip(self.stage.groups, events, strict=True)
                if own
            ]

    def enqueue(self, steps: Sequence[Step], order: Order = IN_ORDER) -> None:
        for step in steps:
            if isinstance(step, Launch) and order is IN_ORDER:
                self._driver.launch_in_line(step.kernel, step.size, step.group)
            elif isinstance(step, Launch):
                self._driver.launch(step.kernel, (step.size,), (step.group,), None, order)
            else:
                source, target = (self._buffers[slot] for slot in step.arguments)
                self._driver.copy(source, target, step.arguments[1].nbytes, 0, 0, order)

    def _prepared(self) -> Iterator[Callable[[], None]]:
        def lasts(step: Step) -> bool:
            return isinstance(step, Launch) and step not in self._changing

        for lasting, alike in groupby(self.stage.steps, lasts):
            steps = list(alike)
            launches = [(s.kernel, (s.size,), (s.group,)) for s in steps if isinstance(s, Launch)]
            yield Replay(self._driver, launches) if lasting else partial(self.enqueue, steps)

    def _unprepare(self) -> None:
        while self._whole_run:
            if isinstance(part := self._whole_run.pop(), Replay):
                part.release()

    @cached_property
    def _patcher(self) -> Patcher:
        return Patcher(self.stage)

    @cached_property
    def _users(self) -> dict[Slot, list[tuple[Launch, int]]]:
        users = defaultdict(list)
        for step in self._launches():
            for index, argument in enumerate(step.arguments):
                if isinstance(argument, Slot):
                    users[argument].append((step, index))
        return users

    @cached_property
    def _sharers(self) -> dict[Slot, list[Slot]]:
        sharers = defaultdict(list)
        for slot, first in self._owner.items():
            sharers[first].append(slot)
        return sharers

    def _move(self, slot: Slot, buffer: Buffer) -> None:
        # Out of the table meanwhile, so that a move which is cut short is made again.
        if self._buffers.pop(slot, None) is not buffer:
            for step, index in self._users[slot]:
                self._driver.set_argument(step.kernel, index, buffer)
        self._buffers[slot] = buffer

    def _note_change(self, step: Launch) -> None:
        if step not in self._changing:
            self._changing.add(step)
            self._unprepare()

    def _enter_arrays(
        self, values: Mapping[str, Value]
    ) -> tuple[dict[Slot, Value], dict[str, Array]]:
        """Move slots that keep changing their size, such as a cache's, into the caller's arrays.

        Gives the feeds that need not be sent, and the arrays that kernels will fill.
        """
        fed: dict[Slot, Value] = {}
        results, arrays = {}, self._host_arrays
        large = {slot for slot in self._resized - self._lent if arrays.suit(slot.nbytes)}

        def enters(slot: Slot, array: Array, access: str) -> bool:
            if buffer := arrays.wrap(array, access):
                self._own_buffers[slot] = self._buffers[slot]
                for step, _ in self._users[slot]:
                    self._note_change(step)
                self._move(slot, buffer)
            return bool(buffer)

        for name, slot in self._feeds if large else ():
            x = values.get(name)
            if slot in large and isinstance(x, np.ndarray):
                fed |= {slot: x} if enters(slot, as_stored(x, slot.storage), "READ_ONLY") else {}
        for name, y in self._for_host.items() if large else ():
            if y.slot in large and y.slot.scratch and y.slot not in self._own_buffers:
                array = arrays.empty(y.shape, y.storage)
                results |= {name: array} if enters(y.slot, array, "READ_WRITE") else {}
        return fed, results

    def _leave_arrays(self) -> None:
        for slot, buffer in list(self._own_buffers.items()):
            self._move(slot, buffer)
            del self._own_buffers[slot]

    def _make_room(self, resized: list[Slot]) -> None:
        """What has grown once will grow again, so it gets more than it needs."""
        exact, device, wanted = not self._allocator.reuses, self._driver.device, {}
        for slot in resized:
            if (first := self._owner[slot]) in self.stage.tensors and not exact:
                continue
            size = self._room.get(slot, 0) if slot in self._lent else self._buffers[slot].size
            if exact or not _suits(size, slot.nbytes):
                needed = max(sharer.nbytes for sharer in self._sharers[first])
                if exact or not _suits(size, needed):
                    room = min(needed + needed // 2, device.max_allocation)
                    wanted[first] = first if exact else Slot(first.label, (room,), _BYTE)
        if not wanted:
            return
        require_room({first: wanted.get(first, first) for first in self._sharers}, device)
        require_host_room(self.stage, wanted.values(), self._driver)
        for first, room_for_it in wanted.items():
            if first in self._lent:
                self._room[first] = room_for_it.nbytes
                continue
            self._owned.remove(old := self._buffers[first])
            self._allocator.release(old)
            self._owned.append(buffer := self._allocator.allocate(room_for_it))
            self._unprepare()
            self._holds.pop(first, None)
            for slot in self._sharers[first]:
                self._move(slot, buffer)

    def _send(self, values: Mapping[str, Value], sent: dict[Slot, Value]) -> list[Value]:
        """Gives what must be kept until the kernels are enqueued."""
        held, known = [], self.stage.known
        for name, slot in self._feeds:
            if name in known:
                if self._holds.get(slot) is not known[name]:
                    self._feed(slot, known[name])
                    self._holds[slot] = known[name]
            elif slot in self._lent or sent.get(slot) is not values[name]:
                held.append(self._feed(slot, values[name]))
                sent[slot] = values[name]
        for slot in self._unsent:
            self._feed(slot, np.asarray(slot.data))
        self._unsent = {}
        for slot, renew in self._renewed:
            self._feed(slot, renew())
        return held

    def _feed(self, slot: Slot, value: Value) -> Value:
        if not isinstance(value, Tensor):
            self._allocator.write(self._buffers[slot], as_stored(value, slot.storage))
            return value
        source, offset = value.place(writes=False)
        if slot not in self._lent:
            if slot.nbytes:
                self._driver.copy(source, self._buffers[slot], slot.nbytes, offset)
        elif offset:
            # Kernels take only the start of a buffer.
            whole = Tensor.empty(self._allocator.pool, value.shape, value.dtype)
            whole.copy_from(value)
            return self._feed(slot, whole)
        else:
            self._move(slot, source)
        return value

    def _new_tensors(self) -> dict[str, Tensor]:
        """Those that kernels will write. Of two results in one slot, the second is a copy."""
        tensors, pool = {}, self._allocator.pool
        for slot, (name, y) in self._given_away.items():
            backing = Backing(pool, slot.nbytes, room=self._room.get(slot, 0))
            tensors[name] = Tensor(backing, 0, tuple(map(int, y.shape)), slot.storage)
            self._move(slot, backing.on_device(writes=True))
        return tensors

    def _as_tensor(self, y: Operand) -> Tensor:
        """A copy, which later runs leave alone."""
        tensor = Tensor.empty(self._allocator.pool, tuple(map(int, y.shape)), y.storage)
        if y.size:
            with tensor.on_device(writes=True) as (target, _):
                self._driver.copy(self._buffers[y.slot], target, tensor.nbytes)
        return tensor

    def _run_observed(self, values: Mapping[str, Value], observe: Observer) -> None:
        for groups in _in_batches(self.stage.groups):
            slots = {a for g in groups for s in g.steps for a in s.arguments if isinstance(a, Slot)}
            reads = []
            with self._driver.batch():
                for group in groups:
                    before = self._read(group.inputs)
                    self.enqueue(group.steps)
                    reads.append((before, self._read(group.outputs)))
                flags = self._read_alarms([slot for slot in self._alarms if slot in slots])
            self._check_alarms(flags)
            for group, (before, after) in zip(groups, reads, strict=True):
                inputs = self._arrays(group.inputs, before, values)
                # A patch may have replaced them.
                on_host = (n for n, x in group.inputs.items() if not isinstance(x, Operand))
                inputs |= {name: self.stage.planner.on_host(name) for name in on_host}
                outputs = self._arrays(group.outputs, after, values)
                observe(Snapshot(group.placement, inputs, outputs))

    def _read(self, operands: _Operands, into: Mapping[str, Array] = {}) -> dict[str, Array]:
        """Those that the device holds, an image as its pixels. They come when the batch ends."""
        read = {}
        for name, x in operands.items():
            if isinstance(x, Operand) and x.slot in self._images:
                read[name] = self._allocator.read_pixels(self._images[x.slot], x.slot)
            elif isinstance(x, Operand) and x.slot in self._buffers:
                read[name] = into[name] if name in into else np.empty(x.shape, x.storage)
                self._allocator.read(self._buffers[x.slot], read[name])
                if x.counted:
                    read[name + _COUNT] = count = np.empty(1, np.int32)
                    self._allocator.read(self._buffers[x.counted[1]], count)
        return read

    def _arrays(
        self, operands: _Operands, read: Mapping[str, Array], values: Mapping[str, Value]
    ) -> dict[str, Array]:
        arrays = {name: self._array(x, read.get(name), values) for name, x in operands.items()}
        for name, x in operands.items():
            if isinstance(x, Operand) and x.counted:
                arrays[name] = self._cut(arrays[name], x.counted[0], read[name + _COUNT].item())
        return arrays

    def _cut(self, whole: Array, axis: int, count: int) -> Array:
        shape = list(whole.shape)
        # A faulty driver may give any count.
        shape[axis] = min(max(count, 0), shape[axis])
        array = whole.ravel()[: prod(shape)].reshape(shape).copy()
        if self._driver.tracer:
            self._driver.tracer.unpacked(whole, array)
        return array

    def _array(self, x: Operand | Array, read: Array | None, values: Mapping[str, Value]) -> Array:
        if not isinstance(x, Operand):
            return x
        if read is not None:
            return self._allocator.tensor_in(read, x.slot) if x.slot.image else read
        # No kernel reads it, or only a copy in another order.
        if (unsent := x.slot.data) is None:
            unsent = as_array(ChainMap(self.stage.known, values)[x.slot.feed or ""])  # type: ignore[arg-type]
        return as_stored(unsent, x.storage).reshape(x.shape)

    def _read_alarms(self, alarms: Sequence[Slot]) -> dict[Slot, Array]:
        flags = {slot: np.empty(1, np.int32) for slot in alarms}
        for slot, flag in flags.items():
            self._allocator.read(self._buffers[slot], flag)
        return flags

    def _check_alarms(self, flags: Mapping[Slot, Array]) -> None:
        raised = [slot for slot, flag in flags.items() if flag[0]]
        for slot in raised if self._owned else ():
            self._allocator.write(self._buffers[slot], np.zeros(1, np.int32))
        if raised:
            raise ModelError(raised[0].alarm)

    def _launches(self) -> list[Launch]:
        return [step for step in self.stage.steps if isinstance(step, Launch)]

    def _place_slots(self) -> None:
        self._owner = owner = owners(self.stage, self._allocator.reuses)
        require_room(owner, self._driver.device)
        new = {x for x in owner.values() if not (x.shared and _key(x) in self._weights)}
        require_host_room(self.stage, new, self._driver)
        for slot, first in owner.items():
            if slot.image:
                self._images[slot] = self._images.get(first) or self._image_for(slot)
            elif slot not in self._lent:
                self._buffers[slot] = self._buffers.get(first) or self._buffer_for(slot)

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


def _in_batches(groups: Sequence[Group]) -> Iterator[list[Group]]:
    batch, size = list[Group](), 0
    for group in groups:
        batch.append(group)
        operands = *group.inputs.values(), *group.outputs.values()
        size += sum(x.slot.nbytes for x in operands if isinstance(x, Operand))
        if size >= _BATCH_BYTES or len(batch) == _BATCH_GROUPS or group is groups[-1]:
            yield batch
            batch, size = [], 0


def _suits(size: int, needed: int) -> bool:
    return needed <= size <= 8 * needed + _FEW_BYTES


def _key(weight: Slot) -> tuple[str, DType]:
    return weight.label, weight.storage


def _described(step: Step) -> str:
    if isinstance(step, Launch):
        return f"{step.kernel.name}, {step.size // step.group} x {step.group} work-items"
    return f"copy of {step.arguments[1].nbytes} bytes"
