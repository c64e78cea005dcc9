"""Other routes for reads, writes, copies and fills."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from clproof import kernels
from clproof.engine.opencl.constants import MAP_FLAGS, MEMORY_FLAGS
from clproof.engine.opencl.handles import CONTEXT, DEVICE, HANDLE_SIZE, Buffer, Kernel, Map, Program
from clproof.engine.opencl.transport import Call
from clproof.harness.workarounds.calls.objects import (
    CORNER,
    End,
    MemorySubstitution,
    Transfer,
    flat,
)
from clproof.harness.workarounds.calls.substitution import Part, Substitution, blocks
from clproof.reference.memory.geometry import Box, store_of, strides
from clproof.reference.memory.pixels import ORDERS, TYPES
from clproof.reference.memory.program import Image, Triple
from clproof.reference.memory.refusals import access_flags
from clproof.reference.shapes import Array

Route: TypeAlias = Callable[["Rerouting", Transfer], list[Part]]
"""Gives no parts for a transfer that it cannot take."""
_MAX_PATTERN = 1 << 20


class Rerouting(MemorySubstitution):
    """Each valid call of this name takes the first of the routes that can take it."""

    def __init__(self, name: str, *routes: Route) -> None:
        super().__init__()
        self._name, self._routes = name, routes

    def take(self, call: Call) -> None:
        if call.name == self._name and (transfer := self.transfer(call)) and transfer.is_valid:
            for route in self._routes:
                if parts := route(self, transfer):
                    self.instead(call, parts)
                    return
        self.inner.make(call)

    @cached_property
    def copier(self) -> Program:
        program = Program("", kernels.source("memory"))
        self.create(program, "clCreateProgramWithSource", CONTEXT, 1, (program.source,), None)
        self.call("clBuildProgram", program, 1, (DEVICE,), "", None, None)
        return program


def as_rectangle(layer: Substitution, transfer: Transfer) -> list[Part]:
    """Of one row."""
    source, target, command = transfer.source, transfer.target, transfer.command

    def row(first: End, second: End) -> tuple[object, ...]:
        return (first.box.start, 0, 0), (second.box.start, 0, 0), command.region, 0, 0, 0, 0

    if source.is_host or target.is_host:
        own, host = (target, source) if source.is_host else (source, target)
        arguments = own.memory, transfer.call["blocking"], *row(own, host), host.memory
        return [Part(f"{command.call}Rect", arguments)]
    ends = [source, target]
    # Drivers misjudge whether two rectangles in one buffer overlap.
    if len({store_of(transfer.objects, index) for index in command.objects}) == 1:
        ends.insert(1, _staging(layer, source.box))
    return [Part("CopyBufferRect", (x.memory, y.memory, *row(x, y))) for x, y in pairwise(ends)]


def by_kernel(layer: Rerouting, transfer: Transfer) -> list[Part]:
    """For a copy between buffers."""
    read, written = (access_flags(transfer.objects, index) for index in transfer.command.objects)
    source, target = transfer.source, transfer.target
    if "WRITE_ONLY" in read or "READ_ONLY" in written or max(source.box.end, target.box.end) >> 32:
        return []
    values = [(HANDLE_SIZE, (end.memory,)) for end in (source, target)]
    numbers = [(4, np.uint32(x)) for x in (source.box.start, target.box.start, source.box.size)]
    kernel = Kernel("copy_bytes", "", layer.copier)
    layer.spend(layer.create(kernel, "clCreateKernel", layer.copier, kernel.name))
    for index, value in enumerate([*values, *numbers]):
        layer.call("clSetKernelArg", kernel, index, *value)
    # One local size, since a driver may compile anew for each.
    return [Part("NDRangeKernel", (kernel, 1, None, (source.box.size,), (1,)))]


def by_rows(layer: Substitution, transfer: Transfer) -> list[Part]:
    return moved(transfer.source, transfer.target, CORNER, blocks(transfer.call))


def through_host(layer: Substitution, transfer: Transfer) -> list[Part]:
    source, target, region = transfer.source, transfer.target, transfer.command.region
    # What the host may not reach would take the very call that is to be avoided.
    closed = [end for end in (source, target) if not end.open_to_host]
    if any(end.is_image or not transfer.image for end in closed):
        return []
    between = End(np.empty(source.box.size, np.uint8), packed(source.box), lent=True)
    return [*carried(layer, source, between, region), *carried(layer, between, target, region)]


def through_buffer(layer: Substitution, transfer: Transfer) -> list[Part]:
    source, target, region = transfer.source, transfer.target, transfer.command.region
    between, blocking = _staging(layer, source.box), blocks(transfer.call)
    return [*moved(source, between, region, blocking), *moved(between, target, region, blocking)]


def from_new_buffer(layer: Substitution, transfer: Transfer) -> list[Part]:
    """For a write. The host's bytes are taken at once."""
    source = transfer.source
    between = _staging(layer, source.box, source.box.of(source.memory).flatten())
    return moved(between, transfer.target, transfer.command.region)


def through_map(layer: Substitution, transfer: Transfer) -> list[Part]:
    """For a read or a write. It blocks."""
    if layer.held:
        return []
    reads = transfer.target.is_host
    ends = transfer.source, transfer.target
    own, host = ends if reads else ends[::-1]
    mapped, flags = Map(own.memory, not reads), MAP_FLAGS["READ" if reads else "WRITE"]
    box = replace(own.box, start=0)

    def copy() -> None:
        there = in_map(transfer.image, box, mapped) if own.is_image else box
        mapped.size = there.end
        views = host.box.of(host.memory), there.of(mapped.data)
        np.copyto(*(views if reads else views[::-1]))

    span: tuple[object, ...]
    if own.is_image:
        name, span = "MapImage", (own.origin, transfer.command.region, *mapped.pitches)
    else:
        name, span = "MapBuffer", (own.box.start, box.end)
    return [
        Part(name, (own.memory, 1, flags, *span), gives=mapped, then=copy),
        Part("UnmapMemObject", (own.memory, mapped)),
    ]


def pattern_by_write(layer: Substitution, transfer: Transfer) -> list[Part]:
    if not transfer.target.open_to_host:
        return []
    data = _pattern(transfer)
    return _repeated(End(data, Box.at(CORNER, (data.size, 1, 1)), lent=True), transfer)


def pattern_by_copy(layer: Substitution, transfer: Transfer) -> list[Part]:
    data = _pattern(transfer)
    return _repeated(_staging(layer, Box.at(CORNER, (data.size, 1, 1)), data), transfer)


def carried(
    layer: Substitution, source: End, target: End, region: Triple, blocking: bool = False
) -> list[Part]:
    """To or from the host, through a buffer if the object's flags keep the host out."""
    if source.open_to_host and target.open_to_host:
        return moved(source, target, region, blocking)
    between = _staging(layer, source.box)
    return [*moved(source, between, region, blocking), *moved(between, target, region, blocking)]


def moved(source: End, target: End, region: Triple, blocking: bool = False) -> list[Part]:
    """By the plainest calls. `region` matters only for an image, and at most one end is that."""
    if source.is_image or target.is_image:
        return [_pixels_moved(source, target, region, blocking)]
    parts, lends = [], (source.lent or target.lent) and not blocking
    for start, end, size in _runs(source.box, target.box):
        if source.is_host:
            name, rest = "Write", (int(blocking), end, size, source.memory[start : start + size])
        elif target.is_host:
            name, rest = "Read", (int(blocking), start, size, target.memory[end : end + size])
        else:
            parts.append(Part("CopyBuffer", (source.memory, target.memory, start, end, size)))
            continue
        buffer = target.memory if source.is_host else source.memory
        parts.append(Part(f"{name}Buffer", (buffer, *rest), lends))
    return parts


def packed(box: Box) -> Box:
    return Box.at(CORNER, (box.width, box.rows, box.slices))


def in_map(image: Image | None, box: Box, mapped: Map) -> Box:
    """Where the pixels lie behind the pointer that a map has returned."""
    pitches = strides(image, mapped.row_pitch, mapped.slice_pitch)
    return Box.at(CORNER, (box.width, box.rows, box.slices), *pitches)


def _pixels_moved(source: End, target: End, region: Triple, blocking: bool) -> Part:
    """The other end has no gaps."""
    image, other = (source, target) if source.is_image else (target, source)
    assert not other.box.has_gaps
    if other.is_host:
        host = other.memory[other.box.start : other.box.end]
        arguments = image.memory, int(blocking), image.origin, region, 0, 0, host
        name = "ReadImage" if source.is_image else "WriteImage"
        return Part(name, arguments, other.lent and not blocking)
    both = source.memory, target.memory
    if source.is_image:
        return Part("CopyImageToBuffer", (*both, image.origin, region, other.box.start))
    return Part("CopyBufferToImage", (*both, other.box.start, image.origin, region))


def _runs(source: Box, target: Box) -> Iterator[tuple[int, int, int]]:
    """Where each run of bytes starts in both, and its length."""
    if not (source.has_gaps or target.has_gaps):
        yield source.start, target.start, source.size
        return
    for z, y in np.ndindex(source.slices, source.rows):
        start, end = (
            box.start + z * box.slice_pitch + y * box.row_pitch for box in (source, target)
        )
        yield start, end, source.width


def _staging(layer: Substitution, like: Box, data: Array | None = None) -> End:
    flags = 0 if data is None else MEMORY_FLAGS["COPY_HOST_PTR"]
    buffer = layer.create(Buffer(like.size), "clCreateBuffer", CONTEXT, flags, like.size, data)
    return End(layer.spend(buffer), packed(like))


def _pattern(transfer: Transfer) -> Array:
    """All of an image's region, or the start of a buffer's."""
    size = transfer.target.box.size
    if transfer.image:
        one = _pixel(transfer.image, flat(transfer.call["colour"]))
    else:
        one = flat(transfer.call["pattern"])[: transfer.command.pattern_size]
        size = min(size, _MAX_PATTERN)
    return np.tile(one, size // one.size)


def _repeated(pattern: End, transfer: Transfer) -> list[Part]:
    target = transfer.target
    if target.is_image:
        return moved(pattern, target, transfer.command.region)
    parts = []
    for start in range(target.box.start, target.box.end, pattern.box.size):
        box = Box.at(CORNER, (min(pattern.box.size, target.box.end - start), 1, 1))
        parts += moved(replace(pattern, box=box), replace(target, box=box.moved(start)), CORNER)
    return parts


def _pixel(image: Image, colour: Array) -> Array:
    """Rounded to nearest, and saturated."""
    order, kind = image.channels
    type = np.dtype(TYPES[kind])
    values = colour[:16].view("f4" if "NORM" in kind else f"{type.kind}4")[list(ORDERS[order])]
    if type.kind != "f":
        limits = np.iinfo(type)
        scaled = np.nan_to_num(values.astype("f8")) * (limits.max if "NORM" in kind else 1)
        values = np.clip(np.rint(scaled), limits.min, limits.max)
    with np.errstate(over="ignore"):
        return values.astype(type).view(np.uint8)
