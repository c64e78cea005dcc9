"""A stage with its memory allocated and its kernels' arguments set, so that a run only enqueues."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from clproof.engine.builder import Launch
from clproof.engine.handles import Buffer
from clproof.engine.memory import Allocator, Slot
from clproof.engine.planner import Stage
from clproof.engine.storage import as_stored
from clproof.reference import ModelError
from clproof.reference.shapes import Array, DType

Weights = dict[tuple[str, DType], Buffer]


class Plan:
    """`weights` holds the model's constants, which outlive the plan; it may gain entries."""

    def __init__(self, stage: Stage, allocator: Allocator, weights: Weights) -> None:
        self.stage = stage
        self._allocator, self._driver, self._weights = allocator, allocator.driver, weights
        self._buffers: dict[Slot, Buffer] = {}
        self._owned: list[Buffer] = []
        try:
            self._place_slots()
            for step in self._launches():
                arguments = [self._buffers[a] if isinstance(a, Slot) else a for a in step.arguments]
                self._driver.set_arguments(step.kernel, *arguments)
        except BaseException:
            self.release()
            raise
        self._feeds = [(slot.feed, slot) for slot in self._buffers if slot.feed is not None]
        self._alarms = [slot for slot in self._buffers if slot.alarm]

    def run(self, values: Mapping[str, Array]) -> dict[str, Array]:
        for name, slot in self._feeds:
            self._allocator.write(self._buffers[slot], as_stored(values[name], slot.storage))
        for step in self.stage.steps:
            if isinstance(step, Launch):
                self._driver.launch(step.kernel, (step.size,), (step.group,))
            else:
                source, target = step.arguments
                self._driver.copy(self._buffers[source], self._buffers[target], target.nbytes)
        self._check_alarms()
        results = {}
        for name, (operand, dtype) in self.stage.results.items():
            stored = np.empty(operand.shape, operand.storage)
            self._allocator.read(self._buffers[operand.slot], stored)
            results[name] = stored.astype(dtype, copy=False)
        return results

    def release(self) -> None:
        for step in self._launches():
            self._driver.release(step.kernel)
        while self._owned:
            self._allocator.release(self._owned.pop())

    def __str__(self) -> str:
        return "\n".join(
            f"{step.node}: {step.kernel.name}, {step.size // step.group} x {step.group} work-items"
            if isinstance(step, Launch)
            else f"{step.node}: copy of {step.arguments[1].nbytes} bytes"
            for step in self.stage.steps
        )

    def _check_alarms(self) -> None:
        raised = []
        for slot in self._alarms:
            self._allocator.read(self._buffers[slot], flag := np.empty(1, np.int32))
            if flag[0]:
                self._allocator.write(self._buffers[slot], np.zeros_like(flag))
                raised.append(slot.alarm)
        if raised:
            raise ModelError(raised[0])

    def _launches(self) -> list[Launch]:
        return [step for step in self.stage.steps if isinstance(step, Launch)]

    def _place_slots(self) -> None:
        """Give each slot a buffer; a scratch slot takes one that an earlier slot is done with."""
        uses = [[a for a in step.arguments if isinstance(a, Slot)] for step in self.stage.steps]
        uses.append([operand.slot for operand, _ in self.stage.results.values()])
        last_use = {slot: index for index, slots in enumerate(uses) for slot in slots}
        free: dict[int, list[Buffer]] = defaultdict(list)
        for index, slots in enumerate(uses):
            for slot in slots:
                if slot not in self._buffers:
                    self._buffers[slot] = self._buffer_for(slot, free)
            for slot in dict.fromkeys(slots):
                if slot.scratch and last_use[slot] == index and self._allocator.reuses:
                    free[self._buffers[slot].size].append(self._buffers[slot])

    def _buffer_for(self, slot: Slot, free: Mapping[int, list[Buffer]]) -> Buffer:
        key = (slot.label, slot.storage)
        if slot.shared and key in self._weights:
            return self._weights[key]
        if slot.scratch and (sizes := [n for n in free if n >= slot.nbytes and free[n]]):
            return free[min(sizes)].pop()
        self._owned.append(buffer := self._allocator.allocate(slot))
        if slot.data is not None:
            self._allocator.write(buffer, as_stored(slot.data, slot.storage))
        if slot.shared:
            self._weights[key] = self._owned.pop()
        return buffer
