"""Every workaround for a call, and the calls that it suits.

What one enqueues passes those after it. So they go from the most involved calls to the plainest.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from clproof.engine.opencl.calls import CALLS, LAUNCHES
from clproof.engine.opencl.constants import MEMORY_FLAGS
from clproof.engine.opencl.trace import Step
from clproof.engine.opencl.transport import Layer
from clproof.harness.workarounds.calls import creation, launches, order, programs, svm
from clproof.harness.workarounds.calls import transfers as by
from clproof.harness.workarounds.calls.arguments import InBuffers
from clproof.harness.workarounds.calls.command_buffers import Unrecorded
from clproof.harness.workarounds.calls.kernels import FreshKernels
from clproof.harness.workarounds.calls.maps import CopiedMaps
from clproof.harness.workarounds.calls.objects import CREATIONS
from clproof.harness.workarounds.calls.sub_buffers import InParents
from clproof.harness.workarounds.calls.substitution import OUT_OF_ORDER, queue_properties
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


def _use(avoids: str, advice: str, suits: _Suits, *layer: Any, narrow: bool = True) -> Entry:
    """`layer` is a class and its arguments."""
    return Entry(Workaround(avoids, advice, _Partial(layer[0], layer[1:]), narrow), suits)


def _call(name: str, advice: str, *layer: Any) -> Entry:
    return _use(name, advice, _with(name), *layer)


def _replaced(name: str, advice: str, replacement: Callable[..., None]) -> Entry:
    return _call(name, advice, order.Replacing, replacement, name)


def _routes(command: str, *routes: tuple[Any, ...]) -> Iterator[Entry]:
    """Each is advice, a route, and those for the transfers that it cannot take."""
    name = f"clEnqueue{command}"
    for advice, *tried in routes:
        yield _call(name, advice, by.Rerouting, name, *tried)


def _programs() -> Iterator[Entry]:
    binary = "clCreateProgramWithBinary"
    yield _call(binary, "build each program from its source", programs.FromSource)
    whole = _with("clLinkProgram", where=lambda step: step["count"] == 1)
    yield _use("clLinkProgram", "build the source with clBuildProgram", whole, programs.Unlinked)
    yield _call("clEnqueueCommandBufferKHR", "enqueue the commands one by one", Unrecorded)


def _launches() -> Iterator[Entry]:
    def shape(avoids: str, advice: str, where: Callable[[Step], object], way: object) -> Entry:
        suits = _with("clEnqueueNDRangeKernel", where=where)
        return _use(avoids, advice, suits, launches.Reshaping, way)

    yield _replaced("clEnqueueTask", "launch a range of one work-item", order.by_range)
    yield _use(
        "a kernel that is used again",
        "make a new kernel for each launch",
        _reuses_a_kernel,
        FreshKernels,
    )
    yield shape(
        "a global offset",
        "add the offset in the kernel",
        lambda step: step["offset"],
        launches.without_offset,
    )
    yield shape(
        "a NULL local size",
        "give a local size",
        lambda step: not step["group"],
        launches.with_local_size,
    )
    yield shape(
        "a launch in several dimensions",
        "launch in one dimension, and work out the others in the kernel",
        lambda step: step["work_dim"] > 1,
        launches.in_one_dimension,
    )
    yield shape(
        "several work-groups in one launch",
        "launch the work-groups in pieces, with global offsets",
        lambda step: step["group"] not in (None, step["size"]),
        launches.in_pieces,
    )
    yield shape(
        "a given local size",
        "leave the local size to the driver",
        lambda step: step["group"],
        launches.without_local_size,
    )
    yield shape(
        "a launch in fewer than three dimensions",
        "give the other dimensions a size of 1",
        lambda step: step["work_dim"] < 3,
        launches.in_three_dimensions,
    )
    by_value = _with("clSetKernelArg", where=lambda step: isinstance(step["value"], np.ndarray))
    yield _use(
        "arguments by value", "pass numbers, vectors and structs in a buffer", by_value, InBuffers
    )


def _reuses_a_kernel(steps: Sequence[Step]) -> bool:
    """Whether one is launched twice, or has an argument set twice."""
    uses = [
        (step["kernel"], step["index"] if step.name == "clSetKernelArg" else None)
        for step in steps
        if step.name in ("clSetKernelArg", *LAUNCHES)
    ]
    return len(set(uses)) < len(uses)


def _objects() -> Iterator[Entry]:
    def flag(name: str, advice: str, layer: type[Layer]) -> Entry:
        suits = _with(*CREATIONS, where=lambda step: step["flags"] & MEMORY_FLAGS[name])
        return _use(f"CL_MEM_{name}", advice, suits, layer)

    yield _call("clCreateSubBuffer", "use the parent with an offset, or a copy", InParents)
    yield flag("COPY_HOST_PTR", "make the object empty, and then write it", creation.WrittenLater)
    yield flag("USE_HOST_PTR", "give the driver a copy of the memory", creation.Unhosted)
    yield flag("ALLOC_HOST_PTR", "leave the flag out", creation.Unallocated)
    for name in ("clEnqueueMigrateMemObjects", "clEnqueueSVMMigrateMem"):
        yield _replaced(name, "leave it to the driver to move the memory", order.by_nothing)


def _shared_memory() -> Iterator[Entry]:
    yield _replaced(
        "clEnqueueSVMMemFill", "copy the pattern with clEnqueueSVMMemcpy", svm.fill_by_copy
    )
    yield _call(
        "clEnqueueSVMMap", "copy to and from the host with clEnqueueSVMMemcpy", svm.Unmapped
    )
    yield _replaced("clEnqueueSVMMemcpy", "map the memory, and copy on the host", svm.copy_by_maps)


def _order() -> Iterator[Entry]:
    waiting = _with(*LAUNCHES, where=lambda step: step["events"])
    layer = order.Replacing, order.behind_a_marker, *LAUNCHES
    yield _use("the wait list of a launch", "give the list to a marker before it", waiting, *layer)
    for name in ("clEnqueueMarker", "clEnqueueBarrier"):
        yield _replaced(name, f"use {name}WithWaitList", order.by_newer_call)
    for name in order.FENCES:
        yield _call(
            name, "give each command all the events that it waits for", order.Unfenced, name
        )
    yield _replaced("clFinish", "wait for the event of a marker", order.by_waiting)
    yield _replaced(
        "clWaitForEvents",
        "finish a queue in which a marker waits for the events",
        order.by_finishing,
    )


def _broad() -> Iterator[Entry]:
    def taking(*parameters: str) -> list[str]:
        return [name for name, row in CALLS.items() if set(parameters) <= set(row.parameters)]

    names = [name for name in taking("queue", "events", "event") if name not in order.FENCES]
    suits = _with(*names, where=lambda step: step["events"])
    layer = order.Replacing, order.waiting_on_host, *names
    yield _use("wait lists", "wait for the events on the host", suits, *layer, narrow=False)
    suits = _with(*taking("blocking"), where=lambda step: not step["blocking"])
    layer = order.Replacing, order.blocking, *taking("blocking")
    yield _use("non-blocking transfers", "let each transfer block", suits, *layer, narrow=False)
    queues = "clCreateCommandQueue", "clCreateCommandQueueWithProperties"
    suits = _with(*queues, where=lambda step: queue_properties(step) & OUT_OF_ORDER)
    yield _use("out-of-order queues", "use in-order queues", suits, order.InOrder, narrow=False)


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
    copying, writing, reading = (
        (f"use clEnqueue{way}BufferRect with one row", by.as_rectangle)
        for way in ("Copy", "Write", "Read")
    )
    yield from _routes("CopyBuffer", (*host, by.by_kernel, by.as_rectangle), copying)
    yield from _routes("WriteBuffer", writing, (from_buffer, by.from_new_buffer))
    yield from _routes("ReadBuffer", reading, (*mapped, by.as_rectangle))


CATALOGUE = [
    entry
    for group in (_programs, _launches, _objects, _shared_memory, _maps, _transfers, _order, _broad)
    for entry in group()
]
