"""The small layers, and the way to put one on drivers that other code opens."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np

from clproof.engine.opencl.handles import DEVICE, Address, Handle
from clproof.engine.opencl.lengths import RULES
from clproof.engine.opencl.parameters import Extent, List, Memory, Object
from clproof.engine.opencl.transport import Call, Depth, Layer, freed_by
from clproof.engine.support.errors import HandleError

_T = TypeVar("_T")
_implicit: list[Callable[[], Layer]] = []
_inherited: list[Callable[[], Layer]] = []


@contextmanager
def implicitly(layer: Callable[[], Layer]) -> Iterator[None]:
    """Each driver that this process opens meanwhile, such as a `Session`'s, gets such a layer."""
    _implicit.append(layer)
    try:
        yield
    finally:
        _implicit.remove(layer)


@contextmanager
def everywhere(layers: Sequence[Callable[[], Layer]]) -> Iterator[None]:
    """As `implicitly`, and in each child's request that is made `inheriting` meanwhile."""
    with ExitStack() as stack:
        for layer in layers:
            stack.enter_context(implicitly(layer))
            _inherited.append(layer)
            stack.callback(_inherited.pop)
        yield


def inheriting(request: Callable[[], _T]) -> Callable[[], _T]:
    return partial(_under, tuple(_inherited), request)


def _under(layers: Sequence[Callable[[], Layer]], request: Callable[[], _T]) -> _T:
    with everywhere(layers):
        return request()


def implicit_layers() -> list[Layer]:
    return [layer() for layer in _implicit]


class HandleChecks(Layer):
    """Refuses what would crash a driver through no fault of its own."""

    depth, minds_launches = Depth.CHECKS, False

    def __init__(self) -> None:
        self.live: set[Handle] = {DEVICE}

    def make(self, call: Call) -> None:
        function, arguments, live = call.function, call.arguments, self.live
        if len(arguments) != len(function.kinds):
            raise HandleError(f"{call.name} takes {len(function.kinds)} arguments")
        for at in function.objects:
            if not (isinstance(handle := arguments[at], Handle) and handle in live):
                self.require(handle)
        for at, kind in function.inputs:
            if arguments[at] is not None:
                self._check_input(call, kind, arguments[at])
        if function.is_release:
            live.remove(arguments[0])
        if function.freed is not None:
            live.difference_update(freed_by(call))
        self.inner.make(call)
        if call.gives:
            live.add(call.gives)
        for at, out in function.outputs:
            if arguments[at] and type(out.item) is Object:
                live.add(arguments[at])
        if function.released is not None:
            live.discard(arguments[function.released])

    def discard(self, handle: Handle) -> None:
        self.live.discard(handle)
        self.inner.discard(handle)

    def require(self, handle: object) -> None:
        if not (isinstance(handle, Handle) and handle in self.live):
            what = repr(handle) if isinstance(handle, Handle) else f"a {type(handle).__name__}"
            raise HandleError(f"{what} is not a live object of this context")

    def _check_input(self, call: Call, kind: List | Memory, value: Any) -> None:
        if type(kind) is Memory and type(value) is tuple:
            for each in value if kind.way == "copied" else ():
                if kind.shared:
                    self._check_address(call, kind, each, 0)
                else:
                    self.require(each)
            return
        length = call[kind.length] if type(kind.length) is str else kind.length
        if type(length) is Extent and call.gives:
            length = RULES[length.rule](*(call[name] for name in length.parameters))
        if isinstance(kind, List):
            if len(value) != length:
                raise HandleError(f"{call.name} was given {len(value)} values, and reads {length}")
            for each in value if type(kind.item) is Object else ():
                self.require(each)
            if isinstance(kind.item, Memory) and kind.item.shared:
                for each in value:
                    self._check_address(call, kind.item, each, 0)
        elif type(value) is Address or kind.shared == "freed":
            self._check_address(call, kind, value, length)
        elif type(length) is int and value.nbytes < length:
            raise HandleError(f"{call.name} was given {value.nbytes} bytes, and needs {length}")
        elif isinstance(value, np.ndarray):
            flags = value.flags
            if not flags.forc or (kind.way == "out" and not flags.writeable):
                raise HandleError(f"{call.name} was given an array with gaps, or a read-only one")

    def _check_address(self, call: Call, kind: Memory, value: Any, length: Any) -> None:
        if type(value) is not Address or (kind.shared == "freed" and value.offset):
            raise HandleError(f"{call.name} was not given the pointer of an allocation")
        self.require(value.of)
        if type(length) is not int or not 0 <= value.offset <= value.of.size - length:
            raise HandleError(f"{call.name} would leave its allocation of {value.of.size} bytes")


class Observer(Layer):
    """`tell` gets each call before it is made. It may raise, and the call is then not made."""

    depth = Depth.OBSERVER

    def __init__(self, tell: Callable[[Call], object], *, launches: bool = True) -> None:
        self.tell, self.minds_launches = tell, launches

    def make(self, call: Call) -> None:
        self.tell(call)
        self.inner.make(call)


class Failing(Layer):
    """The next `times` calls of this name fail with `code`, and never reach the driver."""

    depth = Depth.INJECTED

    def __init__(self, name: str, code: int, times: float = 1) -> None:
        self._name, self._code, self._times = name, code, times

    def make(self, call: Call) -> None:
        if call.name == self._name and self._times > 0:
            self._times -= 1
            raise call.error(self._code)
        self.inner.make(call)
