"""A transport makes OpenCL calls. A layer wraps a transport, and is one itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, TypeAlias

from clproof.engine.opencl.calls import CALLS
from clproof.engine.opencl.constants import status_name
from clproof.engine.opencl.direct import Direct
from clproof.engine.opencl.driver_process import DriverProcess
from clproof.engine.opencl.handles import QUEUE, Address, Allocation, Handle, Map, SystemMemory
from clproof.engine.opencl.host_steps import HOST
from clproof.engine.opencl.parameters import Function, Memory
from clproof.engine.support.errors import DriverError

Recall: TypeAlias = Callable[[], Callable[[], None]]
_GIVE_BACK = Function("give_back", {"memory": replace(HOST, effect="releases")})


@dataclass(slots=True, eq=False)
class Call:
    """`arguments` are as in C, with handles for objects, tuples for lists and structs, and numpy
    arrays for host memory. `gives` is to stand for what the call returns."""

    function: Function
    arguments: tuple[Any, ...]
    gives: Handle | None = None
    status: int | None = None
    """What the driver answered, once it has."""
    recall: Recall | None = None
    """Called if the call was put off, and the driver then turns out to be in it, or to fail it.
    It gives what undoes that, for a call that was only slow."""

    @classmethod
    def of(cls, name: str, *arguments: Any, gives: Handle | None = None) -> "Call":
        return cls(CALLS[name], arguments, gives)

    @property
    def name(self) -> str:
        return self.function.name

    def __getitem__(self, parameter: str) -> Any:
        return self.arguments[self.function.positions[parameter]]

    def __setitem__(self, parameter: str, value: Any) -> None:
        at = self.function.positions[parameter]
        self.arguments = (*self.arguments[:at], value, *self.arguments[at + 1 :])

    def error(self, code: int) -> DriverError:
        return DriverError(self.name, code, status_name(code))


class Transport(ABC):
    @property
    @abstractmethod
    def pointer_size(self) -> int:
        """In the driver's process. It is also that of a size_t."""

    @abstractmethod
    def make(self, call: Call) -> None:
        """Make the call now, or in its turn before `settle` returns.

        Its `DriverError` is raised then too, and the calls that were put off behind it are not
        made, but for releases. Host memory that the caller may reuse at once is read at once.
        None or a number in place of an object is passed as it is.
        """

    @abstractmethod
    def settle(self) -> None:
        """Make every call that was put off."""

    @abstractmethod
    def discard(self, handle: Handle) -> None:
        """Let go of its object, if there still is one. No layer sees that, and it never fails."""


class Terminal(Transport):
    """A transport that is no layer: its calls go to the driver."""

    process: DriverProcess
    direct: Direct | None = None

    @property
    def pointer_size(self) -> int:
        return self.process.pointer_size

    @abstractmethod
    def prepare(self, calls: Sequence[Call]) -> Callable[[], None]:
        """For launches that are made over and over."""

    @abstractmethod
    def close(self) -> None:
        """Release all that is still held, as is done when the transport is collected."""


def lasts(call: Call, kind: Memory) -> bool:
    """Whether the driver may still use this argument's memory once the call has returned."""
    may_not_block = kind.way != "copied" and "blocking" in call.function.parameters
    return kind.way == "kept" or (may_not_block and not call["blocking"])


def freed_by(call: Call) -> list[Allocation]:
    if (at := call.function.freed) is None:
        return []
    pointers = call.arguments[at] if type(call.arguments[at]) is tuple else (call.arguments[at],)
    return [each.of for each in pointers if type(each) is Address]


def ends_with_release(value: object) -> bool:
    return isinstance(value, Handle) and not value.counted


def letting_go(handle: Handle) -> Call | None:
    """The call that `discard` makes, if any."""
    if handle.counted:
        return None
    if isinstance(handle, SystemMemory):
        return Call(_GIVE_BACK, (handle,))
    if isinstance(handle, Map):
        return Call.of("clEnqueueUnmapMemObject", QUEUE, handle.of, handle, 0, None, None)
    return Call.of(handle.released_by, handle) if handle.released_by else None


class Depth(IntEnum):
    """A call passes the layers in this order. So a trace holds just what the driver was asked."""

    CHECKS = 0
    PROFILE = 1
    OBSERVER = 2
    INJECTED = 3
    """A case's own failures, which no workaround may take away."""
    WORKAROUND = 4
    FAULTS = 5
    TRACER = 6
    DRIVER = 7


class Layer(Transport):
    depth: Depth
    inner: Transport
    """The `Driver` that the layer is added to sets it."""
    minds_launches = True
    """If no layer does, prepared launches go straight to the transport."""

    @property
    def pointer_size(self) -> int:
        return self.inner.pointer_size

    def make(self, call: Call) -> None:
        self.inner.make(call)

    def settle(self) -> None:
        self.inner.settle()

    def discard(self, handle: Handle) -> None:
        self.inner.discard(handle)
