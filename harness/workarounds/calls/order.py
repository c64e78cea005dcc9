"""Other ways to order commands, and to wait for them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clproof.engine.opencl.constants import QUEUE_INFO
from clproof.engine.opencl.handles import QUEUE, Event, Handle, Queue
from clproof.engine.opencl.transport import Call
from clproof.harness.workarounds.calls.substitution import (
    MARKER,
    OUT_OF_ORDER,
    Part,
    Substitution,
    answer,
    changed,
    ended_by,
    queue_properties,
    unchanged,
)

FENCES = "clEnqueueMarkerWithWaitList", "clEnqueueBarrierWithWaitList"


class Replacing(Substitution):
    """`replacement` makes the calls that stand for each call of these names."""

    def __init__(self, replacement: "Callable[[Replacing, Call], None]", *names: str) -> None:
        super().__init__()
        self._replacement, self._names = replacement, names
        self.queues: set[Handle] = {QUEUE}

    def take(self, call: Call) -> None:
        if call.name in self._names:
            self._replacement(self, call)
            return
        self.inner.make(call)
        if isinstance(call.gives, Queue) and not call.gives.counted:
            self.queues.add(call.gives)
        self.queues.discard(ended_by(call))


def by_nothing(layer: Replacing, call: Call) -> None:
    """For a command that changes no byte."""
    layer.instead(call, [layer.nothing])


def by_newer_call(layer: Replacing, call: Call) -> None:
    event = call["event"] if "event" in call.function.parameters else None
    layer.call(f"{call.name}WithWaitList", call["queue"], 0, None, event)


def by_range(layer: Replacing, task: Call) -> None:
    layer.instead(task, [Part("NDRangeKernel", (task["kernel"], 1, None, (1,), (1,)))])


def by_waiting(layer: Replacing, finish: Call) -> None:
    layer.enqueue(finish["queue"], [MARKER], (), event := Event())
    layer.call("clWaitForEvents", 1, (layer.spend(event),))


def by_finishing(layer: Replacing, wait: Call) -> None:
    """A queue of its own, since the events' queues may hold more, which may be held back."""
    for queue in layer.queues:
        layer.call("clFlush", queue)
    layer.enqueue(layer.own_queue, [MARKER], wait["events"])
    layer.call("clFinish", layer.own_queue)


def behind_a_marker(layer: Replacing, call: Call) -> None:
    """The marker gets the wait list. In an out-of-order queue the command must wait for that."""
    if call["events"]:
        layer.instead(call, [MARKER, unchanged(call)])
    else:
        layer.inner.make(call)


def waiting_on_host(layer: Replacing, call: Call) -> None:
    """While a user event is unset, a barrier waits."""
    if not call["events"]:
        layer.inner.make(call)
        return
    if layer.held:
        layer.enqueue(call["queue"], [Part("BarrierWithWaitList")], call["events"])
    else:
        layer.call("clWaitForEvents", call["num_events"], call["events"])
    layer.inner.make(changed(call, num_events=0, events=None))


def blocking(layer: Replacing, call: Call) -> None:
    layer.inner.make(call if layer.held else changed(call, blocking=1))


class InOrder(Substitution):
    def __init__(self) -> None:
        super().__init__()
        self._asked: dict[Handle, int] = {}

    def take(self, call: Call) -> None:
        key = QUEUE_INFO["PROPERTIES"]
        if call.gives and (bits := queue_properties(call)) & OUT_OF_ORDER:
            self._asked[call.gives], rest = bits, bits ^ OUT_OF_ORDER
            listed = type(call["properties"]) is tuple
            self.inner.make(changed(call, properties=(key, rest, 0) if listed else rest))
        elif (
            call.name == "clGetCommandQueueInfo"
            and call["queue"] in self._asked
            and call["key"] == key
        ):
            answer(call, np.uint64(self._asked[call["queue"]]).tobytes())
        else:
            self._asked.pop(ended_by(call), None)
            self.inner.make(call)


class Unfenced(Substitution):
    """A tiny fill stands for each marker, or each barrier, and wait lists say all the rest.

    So each command of an out-of-order queue needs an event, which is kept until clFinish.
    """

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name
        self._pending: dict[Handle, list[Handle]] = {}
        self._barriers: dict[Handle, Handle] = {}
        self._unwanted: set[Handle] = set()
        self._recorded_for: dict[Handle, Handle] = {}

    def take(self, call: Call) -> None:
        ended = ended_by(call)
        if call.function.is_command and "events" in call.function.parameters:
            self._command(call)
        elif any(ended in events for events in self._pending.values()):
            self._unwanted.add(ended)
        else:
            self.inner.make(call)
            if call.name == "clCreateCommandBufferKHR" and call.gives:
                self._recorded_for[call.gives] = call["queues"][0]
            self._recorded_for.pop(ended, None)
            self._forget(call["queue"] if call.name == "clFinish" else ended)

    def _command(self, call: Call) -> None:
        queue, is_replaced = self._queue_of(call), call.name == self._name
        if is_loose := queue in self.out_of_order:
            after, event = call["events"] or (), call["event"] or Event()
            if call.name in FENCES and not after:
                after = tuple(self._pending.get(queue, ())) if is_replaced else ()
            elif queue in self._barriers and self._barriers[queue] not in after:
                after += (self._barriers[queue],)
            unwanted = not call["event"]
            call = changed(call, num_events=len(after), events=after or None, event=event)
        if is_replaced:
            self.instead(call, [self.nothing])
        else:
            self.inner.make(call)
        if is_loose:
            self._pending.setdefault(queue, []).append(event)
            if unwanted:
                self._unwanted.add(event)
            if is_replaced and "Barrier" in call.name:
                self._barriers[queue] = event

    def _queue_of(self, call: Call) -> Any:
        if "queue" in call.function.parameters:
            return call["queue"]
        return call["queues"][0] if call["queues"] else self._recorded_for[call["command_buffer"]]

    def _forget(self, queue: Handle) -> None:
        self._barriers.pop(queue, None)
        for event in self._unwanted.intersection(self._pending.pop(queue, ())):
            self._unwanted.remove(event)
            self.spend(event)
