"""A stage with its memory allocated and its kernels' arguments set, so that a run only enqueues."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from functools import cached_property, partial
from itertools import groupby
from math import prod
from typing import TypeAlias

import numpy as np

from clproof.engine.launch.builder import Launch, Operand, Step
from clproof.engine.memory.allocator import Allocator, Slot
from clproof.engine.memory.storage import as_stored
from clproof.engine.opencl.command_buffers import Replay
from clproof.engine.opencl.handles import IN_ORDER, Buffer, Event, Image, Order
from clproof.engine.planning.patching import Patcher
from clproof.engine.planning.plan_memory import PlanMemory, Weights
from clproof.engine.planning.planner import Given
from clproof.engine.planning.stage import Group, Placement, Snapshot, Stage
from clproof.engine.umat.tensor import Tensor, Value, as_array
from clproof.reference import ModelError
from clproof.reference.shapes import Array

Observer: TypeAlias = Callable[[Snapshot], None]
_Operands: TypeAlias = Mapping[str, Operand | Array]
# Snapshots wait in memory for their batch to end, and nothing is told of progress meanwhile.
_BATCH_GROUPS, _BATCH_BYTES = 16, 1 << 20
_COUNT = "\0count"


class Plan:
    """`weights` holds the model's constants, which outlive the plan; it may gain entries."""

    def __init__(self, stage: Stage, allocator: Allocator, weights: Weights) -> None:
        self.stage, self.patches = stage, 0
        self._allocator, self._driver, self._released = allocator, allocator.driver, False
        self._whole_run: list[Callable[[], None]] = []
        self._changing: set[Launch] = set()
        """The launches whose arguments or sizes change from run to run."""
        self._unsent: dict[Slot, None] = {}
        """The tables that a patch has changed."""
        self._memory = PlanMemory(stage, allocator, weights, self._moved)
        try:
            self._memory.place_slots()
            memory: dict[Slot, Buffer | Image] = {**self._memory.buffers, **self._memory.images}
            for step in stage.launches:
                for index, argument in enumerate(step.arguments):
                    if not isinstance(argument, Slot):
                        self._driver.set_argument(step.kernel, index, argument)
                    elif argument not in self._memory.lent:
                        self._driver.set_argument(step.kernel, index, memory[argument])
        except BaseException:
            self.release()
            raise
        self._buffers = self._memory.buffers
        self._alarms = [slot for slot in self._buffers if slot.alarm]
        self._renewed = [(slot, slot.renew) for slot in self._buffers if slot.renew]

    @property
    def own_bytes(self) -> int:
        return self._memory.own_bytes

    def patch(self, given: Mapping[str, Given | Array]) -> bool:
        """Become the plan for values of which `given` differ, if that has the same kernels.

        If it has not, nothing changes. After an error, the plan can only be released.
        """
        if (changes := self._patcher.patch(given)) is None:
            return False
        self.patches += 1
        changed = (part.own[i] for part, change in changes for i, _ in change.slots)
        slots = [slot for slot in changed if slot in self._memory.owner]
        self._memory.make_room(slots)
        self._unsent |= {slot: None for slot in slots if slot.data is not None}
        for part, change in changes:
            for i, size, group, numbers in change.launches:
                step = part.launches[i]
                step.size, step.group, arguments = size, group, list(step.arguments)
                for index, number in numbers:
                    arguments[index] = number
                    self._driver.set_argument(step.kernel, index, number)
                step.arguments = tuple(arguments)
                if step not in self._changing:
                    self._moved([step])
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
        self._memory.leave_arrays()
        with self._memory.host_arrays, nullcontext() if observe else self._driver.overlapping():
            # A loop counts on what its slots still hold.
            sent, in_place = self._memory.enter_arrays(values) if sent is None else (sent, {})
            held = self._send(values, sent)
            tensors = self._memory.new_tensors()
            if observe:
                self._run_observed(values, observe)
            elif not self._whole_run:
                self._whole_run = list(self._prepared())
            with self._driver.batch():
                for enqueue in () if observe else self._whole_run:
                    enqueue()
                held.clear()
                flags = self._read_alarms(() if observe else self._alarms)
                read = self._read(self._memory.for_host, in_place)
                if behind:
                    behind()
        self._memory.leave_arrays()
        self._check_alarms(flags)
        arrays = self._arrays(self._memory.for_host, read, values)
        results: dict[str, Value] = {n: self.stage.known[n].copy() for n in self.stage.handed_on}
        for name, (operand, dtype) in self.stage.results.items():
            if name in self.stage.kept:
                results[name] = tensors.get(name) or self._as_tensor(operand)
            else:
                results[name] = arrays[name].astype(dtype, copy=False)
        return results

    def release(self) -> None:
        self._unprepare()
        self._released = True
        for step in self.stage.launches:
            self._driver.release(step.kernel)
        self._memory.release()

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

    def _moved(self, often: list[Launch]) -> None:
        if not (often and self._changing.issuperset(often)):
            self._changing.update(often)
            self._unprepare()

    def _unprepare(self) -> None:
        while self._whole_run:
            if isinstance(part := self._whole_run.pop(), Replay):
                part.release()

    @cached_property
    def _patcher(self) -> Patcher:
        return Patcher(self.stage)

    def _send(self, values: Mapping[str, Value], sent: dict[Slot, Value]) -> list[Value]:
        """Gives what must be kept until the kernels are enqueued."""
        held, known = [], self.stage.known
        for name, slot in self._memory.feeds:
            if name in known:
                if self._memory.holds.get(slot) is not known[name]:
                    self._feed(slot, known[name])
                    self._memory.holds[slot] = known[name]
            elif slot in self._memory.lent or sent.get(slot) is not values[name]:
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
        if slot not in self._memory.lent:
            if slot.nbytes:
                self._driver.copy(source, self._buffers[slot], slot.nbytes, offset)
        elif offset:
            # Kernels take only the start of a buffer.
            whole = Tensor.empty(self._allocator.pool, value.shape, value.dtype)
            whole.copy_from(value)
            return self._feed(slot, whole)
        else:
            self._memory.move(slot, source)
        return value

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
            if isinstance(x, Operand) and x.slot in self._memory.images:
                read[name] = self._allocator.read_pixels(self._memory.images[x.slot], x.slot)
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
        for slot in () if self._released else raised:
            self._allocator.write(self._buffers[slot], np.zeros(1, np.int32))
        if raised:
            raise ModelError(raised[0].alarm)


def _in_batches(groups: Sequence[Group]) -> Iterator[list[Group]]:
    batch, size = list[Group](), 0
    for group in groups:
        batch.append(group)
        operands = *group.inputs.values(), *group.outputs.values()
        size += sum(x.slot.nbytes for x in operands if isinstance(x, Operand))
        if size >= _BATCH_BYTES or len(batch) == _BATCH_GROUPS or group is groups[-1]:
            yield batch
            batch, size = [], 0


def _described(step: Step) -> str:
    if isinstance(step, Launch):
        return f"{step.kernel.name}, {step.size // step.group} x {step.group} work-items"
    return f"copy of {step.arguments[1].nbytes} bytes"
