"""A stage with its memory allocated and its kernels' arguments set, so that a run only enqueues."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import groupby
from math import prod
from typing import TypeAlias

import numpy as np

from clproof.engine.launch.builder import Launch, Operand, Step
from clproof.engine.memory.allocator import Allocator, Slot
from clproof.engine.memory.storage import as_stored
from clproof.engine.opencl.handles import IN_ORDER, Buffer, Event, Image, Order
from clproof.engine.planning.reuse import owners, require_host_room, require_room
from clproof.engine.planning.stage import Group, Placement, Snapshot, Stage
from clproof.engine.umat.tensor import Tensor, Value, as_array
from clproof.reference import ModelError
from clproof.reference.shapes import Array, DType

Weights: TypeAlias = dict[tuple[str, DType], Buffer]
Observer: TypeAlias = Callable[[Snapshot], None]
_Operands: TypeAlias = Mapping[str, Operand | Array]
# Snapshots wait in memory for their batch to end, and nothing is told of progress meanwhile.
_BATCH_GROUPS, _BATCH_BYTES = 16, 1 << 20
_COUNT = "\0count"


class Plan:
    """`weights` holds the model's constants, which outlive the plan; it may gain entries."""

    def __init__(self, stage: Stage, allocator: Allocator, weights: Weights) -> None:
        self.stage = stage
        self._allocator, self._driver, self._weights = allocator, allocator.driver, weights
        self._buffers: dict[Slot, Buffer] = {}
        self._images: dict[Slot, Image] = {}
        self._owned: list[Buffer | Image] = []
        try:
            self._place_slots()
            memory: dict[Slot, Buffer | Image] = {**self._buffers, **self._images}
            for step in self._launches():
                arguments = [memory[a] if isinstance(a, Slot) else a for a in step.arguments]
                self._driver.set_arguments(step.kernel, *arguments)
        except BaseException:
            self.release()
            raise
        self._feeds = [(slot.feed, slot) for slot in self._buffers if slot.feed is not None]
        self._alarms = [slot for slot in self._buffers if slot.alarm]
        self._renewed = [(slot, slot.renew) for slot in self._buffers if slot.renew]
        self._for_host = {n: y for n, (y, _) in stage.results.items() if n not in stage.kept}
        self._whole_run = [self._prepared(list(alike)) for _, alike in groupby(stage.steps, type)]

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
        sent = {} if sent is None else sent
        for name, slot in self._feeds:
            if sent.get(slot) is not values[name]:
                self._feed(slot, values[name])
                sent[slot] = values[name]
        for slot, renew in self._renewed:
            self._allocator.write(self._buffers[slot], renew())
        if observe:
            self._run_observed(values, observe)
        with self._driver.batch():
            for enqueue in () if observe else self._whole_run:
                enqueue()
            flags = self._read_alarms(() if observe else self._alarms)
            read = self._read(self._for_host)
            if behind:
                behind()
        self._check_alarms(flags)
        arrays = self._arrays(self._for_host, read, values)
        results: dict[str, Value] = {name: x.copy() for name, x in self.stage.known.items()}
        for name, (operand, dtype) in self.stage.results.items():
            if name in self.stage.kept:
                results[name] = self._as_tensor(operand)
            else:
                results[name] = arrays[name].astype(dtype, copy=False)
        return results

    def release(self) -> None:
        self._whole_run = []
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
            if isinstance(step, Launch):
                self._driver.launch(step.kernel, (step.size,), (step.group,), None, order)
            else:
                source, target = (self._buffers[slot] for slot in step.arguments)
                self._driver.copy(source, target, step.arguments[1].nbytes, 0, 0, order)

    def _prepared(self, steps: Sequence[Step]) -> Callable[[], None]:
        launches = [(s.kernel, (s.size,), (s.group,)) for s in steps if isinstance(s, Launch)]
        return self._driver.launcher(launches) if launches else partial(self.enqueue, steps)

    def _feed(self, slot: Slot, value: Value) -> None:
        """A tensor is copied on the device, so the kernels' arguments stay as they were set."""
        if not isinstance(value, Tensor):
            self._allocator.write(self._buffers[slot], as_stored(value, slot.storage))
        elif slot.nbytes:
            with value.on_device(writes=False) as (source, offset):
                self._driver.copy(source, self._buffers[slot], slot.nbytes, offset)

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
                outputs = self._arrays(group.outputs, after, values)
                observe(Snapshot(group.placement, inputs, outputs))

    def _read(self, operands: _Operands) -> dict[str, Array]:
        """Those that the device holds, an image as its pixels. They come when the batch ends."""
        read = {}
        for name, x in operands.items():
            if isinstance(x, Operand) and x.slot in self._images:
                read[name] = self._allocator.read_pixels(self._images[x.slot], x.slot)
            elif isinstance(x, Operand) and x.slot in self._buffers:
                read[name] = np.empty(x.shape, x.storage)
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
        unsent = as_array(values[x.slot.feed or ""]) if x.slot.data is None else x.slot.data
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
        owner = owners(self.stage, self._allocator.reuses)
        require_room(owner, self._driver.device)
        new = {x for x in owner.values() if not (x.shared and _key(x) in self._weights)}
        require_host_room(self.stage, new, self._driver)
        for slot, first in owner.items():
            if slot.image:
                self._images[slot] = self._images.get(first) or self._image_for(slot)
            else:
                self._buffers[slot] = self._buffers.get(first) or self._buffer_for(slot)
        self.own_bytes = sum(x.size for x in self._owned if isinstance(x, Buffer))
        self.own_bytes += sum(slot.nbytes for slot in set(owner.values()) if slot.image)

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


def _key(weight: Slot) -> tuple[str, DType]:
    return weight.label, weight.storage


def _described(step: Step) -> str:
    if isinstance(step, Launch):
        return f"{step.kernel.name}, {step.size // step.group} x {step.group} work-items"
    return f"copy of {step.arguments[1].nbytes} bytes"
