"""The transport to a driver in an agent. It puts calls off, and sends them as one batch."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from math import prod
from typing import Any, TypeAlias

import numpy as np
from msgspec.msgpack import Ext

from clproof.engine.devices.device import Listing
from clproof.engine.opencl.agent import uploads
from clproof.engine.opencl.agent.known_answers import KnownAnswers
from clproof.engine.opencl.agent.maps import MapCopy
from clproof.engine.opencl.agent.process import AgentProcess, Turn, agent_for
from clproof.engine.opencl.agent.protocol import Count, ref, step_record
from clproof.engine.opencl.handles import DEVICE, HANDLE_SIZE, Address, Cell, Event, Handle, Map
from clproof.engine.opencl.lengths import pixel_bytes
from clproof.engine.opencl.parameters import Kind, Memory, Note, Number, Out
from clproof.engine.opencl.surroundings import owner_of, surroundings_of
from clproof.engine.opencl.transport import (
    Call,
    Terminal,
    ends_with_release,
    freed_by,
    lasts,
    letting_go,
)
from clproof.engine.support import forks
from clproof.engine.support.errors import DeviceError, DeviceLimitError, DriverError
from clproof.reference.shapes import Array

_Fetches: TypeAlias = list[tuple[int, Array]]
_MAX_STEPS = 8192
_MAX_INLINE = 4096
# The agent poisons what it is given inline, and OpenCL does not say that a colour is copied.
_NEVER_INLINE = "clEnqueueFillImage"
_WITHOUT_GAPS = ("clEnqueueReadBuffer", "clEnqueueSVMMemcpy", "memcpy")


class AgentTransport(Terminal):
    """What is still held when the transport is collected is released then."""

    def __init__(self, device: Listing) -> None:
        self._turn = Turn(agent_for(device))
        self.process = AgentProcess(self._turn)
        with self._turn:
            self._objects = _Objects(self._turn, device)
        weakref.finalize(self, self._objects.discard_all).atexit = False

    def make(self, call: Call) -> None:
        if call.function.is_release:
            self._objects.let_go(call)
            return
        with self._turn:
            if self._turn.error:
                self._turn.settle()
            self._objects.make(call)

    def settle(self) -> None:
        with self._turn:
            self._turn.settle()

    def discard(self, handle: Handle) -> None:
        if call := letting_go(handle):
            self._objects.let_go(call)

    def close(self) -> None:
        self._objects.discard_all()

    def prepare(self, calls: Sequence[Call]) -> Callable[[], None]:
        turn = self._turn
        with turn:
            steps = b"".join(step_record(x.name, self._objects.encoded(x, [])) for x in calls)
            number = uploads.copy(turn.agent.connection, np.frombuffer(steps, np.uint8))

        def make_all(held: object = self) -> None:
            with turn:
                if turn.error or turn.agent.connection.batch.steps > _MAX_STEPS:
                    turn.settle()
                turn.agent.connection.perform_kept(number, len(steps), calls)

        weakref.finalize(make_all, turn.agent.connection.spent.append, number).atexit = False
        return make_all


class _Objects:
    def __init__(self, turn: Turn, device: Listing) -> None:
        agent = turn.agent
        self._turn, self._connection, self._mirrors = turn, agent.connection, agent.mirrors
        self._blocks = agent.blocks
        self._pointer_size, number = agent.offer.pointer_size, agent.device(device)
        self._known = KnownAnswers(agent.answers.setdefault(number, {}))
        self._numbers: dict[Handle, int] = {}
        self._refs: dict[Handle, Ext] = {DEVICE: ref(number)}
        self._pixel_sizes: dict[Handle, int] = {}
        self._maps: dict[Map, MapCopy] = {}
        self._unfinished_maps: dict[Event, Map] = {}
        self._in_use: dict[Handle, Array] = {}
        """Host memory that the driver may use for as long as this object or command lasts."""
        self._never_made = weakref.WeakKeyDictionary[Handle, Call]()
        """With each, the call whose failure kept it from being made."""

    def make(self, call: Call, may_fail: bool = False) -> None:
        row, connection, mirrors = call.function, self._connection, self._mirrors
        if connection.lost:
            raise connection.lost
        if row.is_query:
            if not (remember := self._known.answer(call)):
                return
            connection.batch.afterwards.append(remember)
        elif row.name == "clSetKernelArg":
            self._known.note_argument(call)
        elif row.is_command or row.waits or row.name == "clFlush":
            mirrors.push()
        if row.released is not None and type(mapped := call.arguments[row.released]) is Map:
            self._unmap(call, mapped)
        fetches: _Fetches = []
        arguments = self.encoded(call, fetches)
        gives = self._number(call, call.gives) if call.gives else 0
        connection.call(call, arguments, gives, may_fail)
        for target, flat in fetches:
            self._blocks.fetch(call, target, flat)
        for allocation in freed_by(call):
            self._forget(allocation)
        self._follow(call)
        mirrors.bury()
        connection.give_back_spent()
        if connection.batch.steps > _MAX_STEPS:
            self._turn.agent.end_batch()

    def let_go(self, call: Call) -> None:
        """A release or an unmap that never fails, not even if the link is lost."""
        assert call.function.released is not None
        handle = call.arguments[call.function.released]
        with suppress(DeviceError, DriverError), self._turn:
            if isinstance(handle, Handle) and handle not in self._refs:
                return
            if isinstance(handle, Event) and handle in self._in_use and not handle.counted:
                self.make(Call.of("clWaitForEvents", 1, (handle,)), may_fail=True)
            self.make(call, may_fail=True)
            if ends_with_release(handle):
                self._forget(handle)

    def discard_all(self) -> None:
        if not forks.inherited():
            for call in filter(None, map(letting_go, reversed(list(self._numbers)))):
                self.let_go(call)

    def encoded(self, call: Call, fetches: _Fetches) -> list[object]:
        """`fetches` gains the memory that is to come back when the call returns."""
        given = zip(call.function.kinds, call.arguments, strict=True)
        if self._pointer_size == 4:
            _require_narrow(call)
        return [
            x if x is None or type(x) is int else self._value(call, kind, x, fetches)
            for kind, x in given
        ]

    def _value(self, call: Call, kind: Any, value: Any, fetches: _Fetches) -> object:
        if isinstance(value, Handle):
            if type(kind) is Out:
                return ref(self._number(call, value))
            if type(value) is Cell:
                return self._pointer_size if value is HANDLE_SIZE else value.value
            return self._refs.get(value) or self._refuse(value)
        if type(value) is Address:
            number = self._numbers.get(value.of)
            return ref(number, value.offset) if number else self._refuse(value.of)
        if type(value) is tuple:
            item = getattr(kind, "item", kind)
            return [x if type(x) is int else self._value(call, item, x, fetches) for x in value]
        if type(kind) is Note:
            return self._mirrors.lasting(value, filled=True)
        if type(kind) is not Memory:
            return value if value is None or type(value) is str else int(value)
        if isinstance(value, np.generic):
            return value.tobytes()
        return self._memory(call, kind, value.ravel("K").view(np.uint8), fetches)

    def _memory(self, call: Call, kind: Memory, flat: Array, fetches: _Fetches) -> object:
        if kind.way == "copied" and flat.size <= _MAX_INLINE and call.name != _NEVER_INLINE:
            return flat.tobytes()
        if lasts(call, kind):
            if holder := call.gives or call["event"]:
                self._in_use[holder] = flat
            return self._mirrors.lasting(flat, filled=kind.way == "out")
        if surroundings_of(owner_of(flat)):
            return self._mirrors.lasting(flat, filled=kind.way == "out")
        if kind.way != "out":
            return ref(self._blocks.constant(call, flat))
        target = self._blocks.target(flat, whole=self._bytes_filled(call) == flat.size)
        fetches.append((target, flat))
        return ref(target)

    def _bytes_filled(self, call: Call) -> int | None:
        """If it leaves no gaps. A query may fill less than it has room for."""
        if call.name == "clEnqueueReadImage" and not (call["row_pitch"] or call["slice_pitch"]):
            return prod(call["region"]) * self._pixel_sizes.get(call["image"], 0)
        return call["size"] if call.name in _WITHOUT_GAPS else None

    def _follow(self, call: Call) -> None:
        """Ask for all that the caller may look at once the call has been made."""
        row, connection = call.function, self._connection
        for at, _ in row.outputs:
            if type(cell := call.arguments[at]) is Cell:
                connection.ask(tuple[Count], partial(_fill, cell), "send_number", self._refs[cell])
                self._forget(cell)
        if call.gives and "format" in row.positions:
            self._pixel_sizes[call.gives] = pixel_bytes(call["format"])
        blocks = "blocking" in row.positions and call["blocking"]
        if blocks or row.waits:
            self._mirrors.pull()
        if type(mapped := call.gives) is Map:
            copy = self._maps[mapped] = MapCopy(connection, self._mirrors, self._numbers[mapped])
            mapped.reach = partial(self._reach, copy)
            if mapped.size and blocks:
                copy.fetch(mapped.size)
            elif mapped.size and call["event"]:
                self._unfinished_maps[call["event"]] = mapped
        for event in call["events"] or () if row.name == "clWaitForEvents" else ():
            mapped = self._unfinished_maps.pop(event, None)
            if mapped in self._maps and not self._maps[mapped].fetched:
                self._maps[mapped].fetch(mapped.size)
        # The batch must not keep a view of a tensor alive.
        for at, kind in row.inputs:
            if type(kind) is Memory and kind.way in ("in", "kept"):
                call.arguments = (*call.arguments[:at], None, *call.arguments[at + 1 :])

    def _reach(self, copy: MapCopy, size: int) -> Array:
        with self._turn:
            if not copy.fetched:
                copy.fetch(size)
            if not copy.arrived:
                self._turn.settle()
            return copy.data()

    def _unmap(self, call: Call, mapped: Map) -> None:
        if mapped.writable and mapped in self._maps:
            self._maps[mapped].store()

        def check() -> None:
            if call.status == 0:
                self._forget(mapped)

        self._connection.batch.afterwards.append(check)

    def _number(self, call: Call, handle: Handle) -> int:
        number = self._numbers[handle] = self._connection.new_number()
        self._refs[handle], batch = ref(number), self._connection.batch

        def check() -> None:
            if call.status != 0:
                self._never_made[handle] = batch.failed or call
                self._forget(handle)

        batch.afterwards.append(check)
        return number

    def _forget(self, handle: Handle) -> None:
        if number := self._numbers.pop(handle, 0):
            del self._refs[handle]
            self._connection.free_number(number)
            self._blocks.forget(handle)
            self._pixel_sizes.pop(handle, None)
            held: list[dict[Any, Any]] = [self._in_use, self._maps, self._unfinished_maps]
            self._connection.dropped += [each.pop(handle, None) for each in held]

    def _refuse(self, handle: Handle) -> Ext:
        failed = self._never_made[handle]
        raise failed.error(failed.status or 0)


def _fill(cell: Cell, answer: tuple[int]) -> None:
    (cell.value,) = answer


def _require_narrow(call: Call) -> None:
    kind: Kind
    for kind, value in zip(call.function.kinds, call.arguments, strict=True):
        if isinstance(kind, Number) and kind.c != "size_t":
            continue
        for each in value if type(value) is tuple else (value,):
            if isinstance(each, int | np.integer) and int(each) >> 32:
                raise DeviceLimitError(f"{call.name} is given {each:,}, and size_t has 32 bits")
