"""The transport to a driver in this process: each call goes to the loader just as it is given."""

import ctypes
import mmap
import weakref
from array import array
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache, cached_property, partial
from itertools import starmap
from typing import Any

import numpy as np

from clproof.engine.opencl import local_callbacks, queries
from clproof.engine.opencl.calls import LOOKUP, UINT
from clproof.engine.opencl.constants import BY_FULL_NAME
from clproof.engine.opencl.direct import Direct
from clproof.engine.opencl.driver_process import ThisProcess
from clproof.engine.opencl.handles import DEVICE, Address, Cell, Event, Handle, Map
from clproof.engine.opencl.parameters import (
    NO_MEMORY,
    Added,
    Callback,
    Function,
    Kind,
    List,
    Memory,
    Note,
    Number,
    Out,
    Properties,
    Struct,
    Text,
)
from clproof.engine.opencl.surroundings import address_of, bytes_at
from clproof.engine.opencl.transport import (
    Call,
    Terminal,
    Transport,
    ends_with_release,
    freed_by,
    lasts,
    letting_go,
)
from clproof.engine.support import forks
from clproof.engine.support.errors import DeviceError, DriverError
from clproof.reference.shapes import Array

_Status = c_int32 * 1
_spent_lists = deque[Array](maxlen=64)
_NUMBERS = {"cl_int": c_int32, "cl_uint": c_uint32, "cl_ulong": c_uint64, "size_t": c_size_t}


class LocalTransport(Terminal):
    """`library` exports OpenCL's functions, and `device` is a cl_device_id of it.

    What is still held when the transport is collected is released then.
    """

    process = ThisProcess()

    def __init__(self, library: ctypes.CDLL, device: int) -> None:
        self._objects = _Objects(library, device)
        self.direct = self._objects.direct()
        weakref.finalize(self, self._objects.discard_all).atexit = False

    def make(self, call: Call) -> None:
        self._objects.make(call)

    def settle(self) -> None:
        pass

    def discard(self, handle: Handle) -> None:
        self._objects.discard(handle)

    def close(self) -> None:
        self._objects.discard_all()

    def prepare(self, calls: Sequence[Call]) -> Callable[[], None]:
        kept = list[Any]()
        ready = [(call, *self._objects.in_c(call, kept)) for call in calls]

        # What the arguments stand for must last as long as this does.
        def make_all(held: object = (self, kept)) -> None:
            for call, function, arguments in ready:
                if status := function(*arguments):
                    raise call.error(status)

        return make_all


class _Objects(Transport):
    pointer_size = ThisProcess.pointer_size

    def __init__(self, library: ctypes.CDLL, device: int) -> None:
        self._library = library
        self._pointers: dict[Handle, int] = {DEVICE: device}
        self._in_use: dict[Handle, Array] = {}
        """Host memory that the driver may use for as long as this object or command lasts."""
        self._extensions: dict[Function, tuple[int, list[int]]] = {}

    def make(self, call: Call) -> None:
        row, given = call.function, call.arguments
        kept: list[Any] = []
        function, arguments = self.in_c(call, kept)
        if row.is_release and ends_with_release(given[0]):
            kept.append(self._forget(given[0]))
        listed = None if row.freed is None else self._free(call, arguments)
        if row.takes_status:
            arguments.append(_Status())
        returned: list[Any] = []
        try:
            # Ctrl-C strikes as a call returns. This way its result is still kept, such as a map.
            returned.extend(starmap(function, (arguments,)))
        finally:
            if returned:
                call.status = arguments[-1][0] if row.takes_status else _status(row, returned[0])
            if returned and not call.status:
                self._note(call, arguments, returned[0])
        if listed is not None:
            # A driver that reads the list only later gets poison, and frees nothing of ours.
            listed[:] = 0xA5
            _spent_lists.append(listed)
        if call.status:
            raise call.error(call.status)

    def settle(self) -> None:
        pass

    def direct(self) -> Direct:
        return Direct(lambda row: _bound(self._library, row, True, 0)[0], self._pointers)

    def _free(self, call: Call, arguments: list[Any]) -> Array | None:
        """Gives the memory of its list of pointers, if it has one."""
        for allocation in freed_by(call):
            self._pointers.pop(allocation, None)
        if (at := call.function.freed) is None or type(arguments[at]) is not bytes:
            return None
        arguments[at] = address_of(listed := np.frombuffer(arguments[at], np.uint8).copy())
        return listed

    def _note(self, call: Call, arguments: list[Any], pointer: int | None) -> None:
        row, given = call.function, call.arguments
        if row.released is not None and ends_with_release(given[row.released]):
            self._pointers.pop(given[row.released], None)
        if made := call.gives:
            self._pointers[made] = pointer or 0
            if type(made) is Map:
                made.reach = partial(bytes_at, pointer or 0)
        for at, _ in row.outputs:
            if type(out := given[at]) is Cell:
                out.value = arguments[at][0]
            elif out:
                made = made or out
                self._pointers[out] = arguments[at][0] or 0
        if made:
            for at, kind in row.inputs:
                if type(kind) is Memory and given[at] is not None and lasts(call, kind):
                    self._in_use[made] = given[at]

    def in_c(self, call: Call, kept: list[Any]) -> tuple[Any, list[Any]]:
        """`kept` gains what the arguments point to, and must outlive the call."""
        row, arguments = call.function, list(call.arguments)
        address, lacked = self._extension(row) if row.is_extension else (0, ())
        function, others = _bound(self._library, row, local_callbacks.given(), address, *lacked)
        for at in row.objects:
            if isinstance(handle := arguments[at], Handle):
                arguments[at] = self._pointers[handle]
        for at, kind in others:
            if (value := arguments[at]) is not None and type(value) is not int:
                arguments[at] = self._converted(kind, value, kept)
        return function, arguments

    @cached_property
    def _platform(self) -> int:
        return queries.info(self, "Device", "PLATFORM", DEVICE)

    def _extension(self, row: Function) -> tuple[int, list[int]]:
        """The function's address, and the positions of the parameters that it lacks here."""
        if row not in self._extensions:
            # Before OpenCL 3.0, a device need not tell the versions of its extensions.
            key = "EXTENSIONS_WITH_VERSION"
            versions = queries.info(self, "Device", key, DEVICE) if row.places(Added) else {}
            lookup = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_void_p)((LOOKUP.name, self._library))
            if not (address := lookup(self._platform, row.name.encode())):
                raise DeviceError(f"the platform lacks {row.name}")
            version = versions.get(row.needs, ())
            lacked = [at for at, kind in row.places(Added) if version < kind.since]
            self._extensions[row] = address, lacked
        return self._extensions[row]

    def discard(self, handle: Handle) -> None:
        if handle not in self._pointers:
            return
        with suppress(DriverError, KeyError):
            if call := letting_go(handle):
                self.make(call)
        self._pointers.pop(handle, None)

    def discard_all(self) -> None:
        if not forks.inherited():
            for handle in reversed(list(self._pointers)):
                self.discard(handle)

    def _forget(self, handle: Handle) -> Array | None:
        """Before its release, so that no interruption can lead to a second one.

        Gives the memory that must last until then.
        """
        if isinstance(handle, Event) and handle in self._in_use:
            with suppress(DriverError):
                self.make(Call.of("clWaitForEvents", 1, (handle,)))
        del self._pointers[handle]
        return self._in_use.pop(handle, None)

    def _converted(self, kind: Kind, value: Any, kept: list[Any]) -> Any:
        if isinstance(value, np.ndarray):
            return local_callbacks.noted(value) if type(kind) is Note else address_of(value)
        if type(kind) is Callback:
            return local_callbacks.OWN[value]
        if type(value) is tuple:
            words = [each if type(each) is int else self._word(each, kept) for each in value]
            if type(kind) is Struct:
                return ctypes.pointer(_struct(kind)(*words))
            return array("I" if type(kind) is List and kind.item is UINT else "L", words).tobytes()
        if type(kind) is Out:
            return (_c_type(kind.item) * 1)()
        if type(kind) is Memory and isinstance(value, np.generic):
            return bytes(value.data)
        return value.encode() if type(value) is str else self._word(value, kept)

    def _word(self, value: Any, kept: list[Any]) -> int:
        if isinstance(value, Handle):
            return value.value if isinstance(value, Cell) else self._pointers[value]
        if isinstance(value, Address):
            return self._pointers[value.of] + value.offset
        if isinstance(value, str):
            kept.append(value := np.frombuffer(value.encode() + b"\0", np.uint8))
        return address_of(value) if isinstance(value, np.ndarray) else int(value or 0)


def _status(row: Function, returned: int | None) -> int:
    if row.gives:
        return 0 if returned else BY_FULL_NAME[NO_MEMORY]
    return (returned or 0) if row.is_opencl and not row.returns else 0


def _store_pointer(to: int, pointer: int) -> None:
    ctypes.memmove(to, pointer.to_bytes(8, "little"), 8)


def _host_memory(size: int, shift: int) -> int:
    room = np.empty(size + mmap.PAGESIZE, np.uint8)
    address = address_of(room) + (shift - address_of(room)) % mmap.PAGESIZE
    _system_memory[address] = room
    return address


_system_memory: dict[int, Array] = {}
_HOST_STEPS: dict[str, Any] = {
    "memcpy": ctypes.memmove,
    "store_pointer": _store_pointer,
    "host_memory": _host_memory,
    "give_back": _system_memory.pop,
}


def _c_type(kind: Kind) -> Any:
    return _NUMBERS[kind.c] if isinstance(kind, Number) else c_void_p


@cache
def _struct(kind: Struct) -> Any:
    fields = [(name, _c_type(field)) for name, field in kind.fields.items()]
    return type(kind.name, (ctypes.Structure,), {"_fields_": fields})


@cache
def _bound(
    library: ctypes.CDLL, row: Function, called_back: bool, address: int, *lacked: int
) -> tuple[Any, tuple[tuple[int, Kind], ...]]:
    """The function, and those of its parameters that are not objects."""
    if row.name in _HOST_STEPS:
        return _HOST_STEPS[row.name], row.inputs
    # Other threads run while a call waits. For a short call, handing over would cost more than it.
    # But any call may wait for a driver's thread that needs Python for a callback.
    waits = row.waits or "blocking" in row.parameters or called_back or row.places(Note)
    prototype = ctypes.CFUNCTYPE if waits else ctypes.PYFUNCTYPE
    kinds = (kind for at, kind in enumerate(row.kinds) if at not in lacked)
    types = [*map(_c_type, kinds), *[c_void_p] * row.takes_status]
    try:
        function = prototype(c_void_p if row.gives else c_int32, *types)(
            address or (row.name, library)
        )
    except AttributeError:
        raise DeviceError(f"the OpenCL loader lacks {row.name}") from None
    others = row.places(Number, Text, Memory, List, Properties, Struct, Out, Callback, Note)
    return partial(_without, lacked, function) if lacked else function, others


def _without(lacked: tuple[int, ...], function: Any, *arguments: Any) -> Any:
    return function(*(each for at, each in enumerate(arguments) if at not in lacked))
