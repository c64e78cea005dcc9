"""The base of the layers that enqueue other commands in the place of one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from clproof.engine.opencl.constants import COMMAND_TYPE, EVENT_INFO, QUEUE_INFO, QUEUE_PROPERTIES
from clproof.engine.opencl.handles import CONTEXT, DEVICE, Buffer, Event, Handle, Map, Queue
from clproof.engine.opencl.trace import Step
from clproof.engine.opencl.transport import Call, Depth, Layer, ends_with_release
from clproof.engine.support.errors import DriverError

_Handle = TypeVar("_Handle", bound=Handle)
OUT_OF_ORDER = QUEUE_PROPERTIES["OUT_OF_ORDER_EXEC_MODE_ENABLE"]
_MAX_SPENT = 1024
_TYPES = {name.replace("_", ""): number for name, number in COMMAND_TYPE.values.items()}


@dataclass(frozen=True)
class Part:
    """A command, without clEnqueue, its queue and its events."""

    name: str
    arguments: tuple[Any, ...] = ()
    lends: bool = False
    """Whether it does not block, and uses host memory that only the layer knows of."""
    gives: Map | None = None
    then: Callable[[], None] | None = None
    """The host's work once the call has returned."""


MARKER = Part("MarkerWithWaitList")


class Substitution(Layer):
    """A subclass changes calls in `take`, and hands all others to `inner`."""

    depth = Depth.WORKAROUND

    def __init__(self) -> None:
        self.out_of_order: set[Handle] = set()
        self._unset: set[Handle] = set()
        self._spent: list[Handle] = []
        self._lending: set[Handle] = set()
        self._types: dict[Handle, int] = {}
        self._taken: Call | None = None

    def take(self, call: Call) -> None:
        raise NotImplementedError

    def make(self, call: Call) -> None:
        if self._answers_type(call):
            return
        # The collector can end a tensor, and so make a call, in the middle of another.
        outer, self._taken = self._taken, call
        try:
            # A transport waits before it releases an event that has host memory. The case does not
            # know that this one has, and its command may still be held back.
            if (ended := ended_by(call)) in self._lending:
                self._lending.remove(self.spend(ended))
            else:
                self.take(call)
        finally:
            self._taken = outer
        self._follow(call)
        waited = call.name in ("clFinish", "clWaitForEvents") or blocks(call)
        if (waited or len(self._spent) > _MAX_SPENT) and not (self.held or outer):
            while self._spent:
                handle = self._spent.pop()
                with suppress(DriverError):
                    self.inner.make(Call.of(handle.released_by, handle))

    @property
    def held(self) -> bool:
        """Whether a user event is unset. A wait may then never end, and a release is undefined."""
        return bool(self._unset)

    @cached_property
    def own_queue(self) -> Queue:
        """No command of the case's holds it up."""
        return self.create(Queue(), "clCreateCommandQueue", CONTEXT, DEVICE, 0)

    @cached_property
    def nothing(self) -> Part:
        """A command that only waits for its list, and has times as any other."""
        buffer = self.create(Buffer(4), "clCreateBuffer", CONTEXT, 0, 4, None)
        return Part("FillBuffer", (buffer, np.uint32(0), 4, 0, 4))

    def call(self, name: str, *arguments: Any, gives: Handle | None = None) -> None:
        call = Call.of(name, *arguments, gives=gives)
        # The breadcrumbs name the case's call, whichever of its substitutes fails.
        call.recall = self._taken.recall if self._taken else None
        self.inner.make(call)

    def create(self, handle: _Handle, name: str, *arguments: Any) -> _Handle:
        self.call(name, *arguments, gives=handle)
        return handle

    def spend(self, handle: _Handle) -> _Handle:
        """It is released after the case's next wait."""
        self._spent.append(handle)
        return handle

    def instead(self, call: Call, parts: Sequence[Part], queue: Handle | None = None) -> None:
        """Enqueue the parts in turn, behind the call's wait list, with its event and blocking."""
        event = call["event"]
        waits = blocks(call) and not _blocks(parts[-1])
        last = event or (self.spend(Event()) if waits else None)
        self.enqueue(queue or call["queue"], parts, call["events"] or (), last)
        if event and parts[-1].lends:
            self._lending.add(event)
        name = call.name.removeprefix("clEnqueue")
        type = _TYPES.get(name.removesuffix("WithWaitList").upper())
        # The event is to have the type of the case's command, and not that of a substitute.
        if event and type and name != parts[-1].name:
            self._types[event] = type
        if waits:
            self.call("clWaitForEvents", 1, (last,))

    def enqueue(
        self,
        queue: Handle,
        parts: Sequence[Part],
        after: tuple[Handle, ...] = (),
        last: Handle | None = None,
    ) -> None:
        for left, part in zip(reversed(range(len(parts))), parts, strict=True):
            # A transport keeps host memory for as long as the event of the command that uses it.
            keeps = not _blocks(part) and any(type(x) is np.ndarray for x in part.arguments)
            own = (keeps or queue in self.out_of_order) if left else (part.lends and not last)
            event = Event() if own else None if left else last
            order = len(after), after or None, event
            self.call(f"clEnqueue{part.name}", queue, *part.arguments, *order, gives=part.gives)
            if own and event:
                self.spend(event)
            after = (event,) if event and queue in self.out_of_order else ()
            if part.then:
                self.inner.settle()
                part.then()

    def at_once(self, parts: Sequence[Part]) -> None:
        self.enqueue(self.own_queue, parts)
        self.call("clFinish", self.own_queue)

    def _follow(self, call: Call) -> None:
        if call.name == "clCreateUserEvent" and call.gives:
            self._unset.add(call.gives)
        elif call.name == "clSetUserEventStatus" and call["state"] <= 0:
            self._unset.discard(call["event"])
        elif call.gives and queue_properties(call) & OUT_OF_ORDER:
            self.out_of_order.add(call.gives)
        elif handle := ended_by(call):
            self._unset.discard(handle)
            self.out_of_order.discard(handle)
            self._types.pop(handle, None)

    def _answers_type(self, call: Call) -> bool:
        asks = call.name == "clGetEventInfo" and call["key"] == EVENT_INFO["COMMAND_TYPE"]
        if not (asks and call["event"] in self._types):
            return False
        answer(call, np.uint32(self._types[call["event"]]).tobytes())
        return True


def blocks(call: Call) -> bool:
    return "blocking" in call.function.parameters and bool(call["blocking"])


def _blocks(part: Part) -> bool:
    # The queue is the first of the function's arguments.
    return blocks(Call.of(f"clEnqueue{part.name}", None, *part.arguments))


def changed(call: Call, **arguments: Any) -> Call:
    named = dict(zip(call.function.parameters, call.arguments, strict=True))
    return replace(call, arguments=tuple((named | arguments).values()))


def unchanged(call: Call) -> Part:
    return Part(call.name.removeprefix("clEnqueue"), call.arguments[1:-3])


def ended_by(call: Call) -> Any:
    """The object that the case can no longer use, or None."""
    ends = call.function.is_release and ends_with_release(call.arguments[0])
    return call.arguments[0] if ends else None


def queue_properties(call: Call | Step) -> int:
    """0 for a call that makes no queue."""
    if call.name == "clCreateCommandQueueWithProperties":
        listed = call["properties"] or ()
        return dict(zip(listed[::2], listed[1::2], strict=False)).get(QUEUE_INFO["PROPERTIES"], 0)
    return call["properties"] if call.name == "clCreateCommandQueue" else 0


def answer(query: Call, data: bytes) -> None:
    """In the driver's place."""
    if query["value"] is not None:
        query["value"].reshape(-1).view(np.uint8)[: len(data)] = np.frombuffer(data, np.uint8)
    if query["needed"]:
        query["needed"].value = len(data)
    query.status = 0
