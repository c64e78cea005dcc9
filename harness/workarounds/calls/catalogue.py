"""Every workaround for a call, and the calls that it suits.

What one enqueues passes those after it. So they go from the most involved calls to the plainest.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from clproof.engine.opencl.trace import Step
from clproof.engine.opencl.transport import Layer
from clproof.harness.workarounds.calls import transfers as by
from clproof.harness.workarounds.calls.maps import CopiedMaps
from clproof.harness.workarounds.workaround import Workaround

_Suits: TypeAlias = Callable[[Sequence[Step]], bool]


@dataclass(frozen=True)
class Entry:
    workaround: Workaround
    suits: _Suits


@dataclass(frozen=True)
class _Partial:
    """Unlike functools' own, it is equal to its copy in another process."""

    kind: Callable[..., Layer]
    arguments: tuple[Any, ...]

    def __call__(self) -> Layer:
        return self.kind(*self.arguments)


def _with(*names: str, where: Callable[[Step], object] = lambda step: True) -> _Suits:
    return lambda steps: any(step.name in names and where(step) for step in steps)


def _call(name: str, advice: str, kind: Callable[..., Layer], *arguments: Any) -> Entry:
    return Entry(Workaround(name, advice, _Partial(kind, arguments)), _with(name))


def _routes(command: str, *routes: tuple[Any, ...]) -> Iterator[Entry]:
    """Each is advice, a route, and those for the transfers that it cannot take."""
    name = f"clEnqueue{command}"
    for advice, *tried in routes:
        yield _call(name, advice, by.Rerouting, name, *tried)


def _maps() -> Iterator[Entry]:
    for kind in ("Image", "Buffer"):
        name, advice = f"clEnqueueMap{kind}", f"use clEnqueueRead{kind} and clEnqueueWrite{kind}"
        yield _call(name, advice, CopiedMaps, name)


def _transfers() -> Iterator[Entry]:
    from_buffer = "copy from a buffer that is made with CL_MEM_COPY_HOST_PTR"
    for kind, what in (("Image", "pixels"), ("Buffer", "pattern")):
        write = f"write the {what} with clEnqueueWrite{kind}"
        yield from _routes(
            f"Fill{kind}",
            (write, by.pattern_by_write, by.pattern_by_copy),
            (from_buffer, by.pattern_by_copy),
        )
    host = "read into host memory, and write from there", by.through_host
    buffer = "copy the pixels through a buffer", by.through_buffer
    yield from _routes("CopyImage", (*host, by.through_buffer), buffer)
    yield from _routes("CopyImageToBuffer", host)
    yield from _routes("CopyBufferToImage", host)
    for way in ("Write", "Read"):
        yield from _routes(
            f"{way}Image", ("map the image", by.through_map, by.through_buffer), buffer
        )
    mapped = "map the buffer", by.through_map
    for way, other in (("Copy", host), ("Write", mapped), ("Read", mapped)):
        rows = f"use clEnqueue{way}Buffer for each row", by.by_rows
        yield from _routes(f"{way}BufferRect", rows, (*other, by.by_rows))
    copy, write, read = (
        (f"use clEnqueue{way}BufferRect with one row", by.as_rectangle)
        for way in ("Copy", "Write", "Read")
    )
    yield from _routes("CopyBuffer", (*host, by.as_rectangle), copy)
    yield from _routes("WriteBuffer", write, (from_buffer, by.from_new_buffer))
    yield from _routes("ReadBuffer", read, (*mapped, by.as_rectangle))


CATALOGUE = [*_maps(), *_transfers()]
