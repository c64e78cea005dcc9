"""Maps that the driver never sees: a read fills host memory, and a write takes it back."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from clproof.engine.opencl.handles import Cell, Handle, Map
from clproof.engine.opencl.transport import Call
from clproof.engine.support.errors import DriverError
from clproof.harness.workarounds.calls.objects import End, MemorySubstitution, Transfer, flat
from clproof.harness.workarounds.calls.substitution import MARKER, Part, blocks
from clproof.harness.workarounds.calls.transfers import carried, packed
from clproof.reference.memory.geometry import Box, box_in_store, host_box, store_of
from clproof.reference.memory.pixels import pixel_size
from clproof.reference.memory.program import Image
from clproof.reference.memory.refusals import refusal


@dataclass(frozen=True)
class _Standing:
    transfer: Transfer
    host: End


class CopiedMaps(MemorySubstitution):
    """`name` is that of the call that maps."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name
        self._standing: dict[Handle, _Standing] = {}

    def take(self, call: Call) -> None:
        if call.name == "clEnqueueUnmapMemObject" and call["map"] in self._standing:
            self._unmap(call)
        elif call.name != self._name or not (transfer := self.transfer(call)):
            self.inner.make(call)
        elif outer := self._overlapped(transfer):
            self._map_within(outer, call)
        elif transfer.is_valid and (host := place_of_map(transfer)):
            self._map(transfer, host)
        else:
            self.inner.make(call)

    def discard(self, handle: Handle) -> None:
        self._standing.pop(handle, None)
        self.inner.discard(handle)

    def _map(self, transfer: Transfer, host: End) -> None:
        call, parts = transfer.call, [MARKER]
        if "WRITE_INVALIDATE_REGION" not in transfer.command.flags:
            parts = self._carried(transfer, transfer.source, host, blocks(call))
        self.instead(call, parts)
        self._standing[show(transfer, host)] = _Standing(transfer, host)

    def _unmap(self, call: Call) -> None:
        standing, parts = self._standing[call["map"]], [MARKER]
        if call["map"].writable:
            parts = self._carried(standing.transfer, standing.host, standing.transfer.target)
        self.instead(call, parts)
        del self._standing[call["map"]]

    def _carried(
        self, transfer: Transfer, source: End, target: End, blocking: bool = False
    ) -> list[Part]:
        host, region = source if source.is_host else target, transfer.command.region
        if transfer.image and host.box.has_gaps:
            # No transfer of pixels is given a pitch, so those of host memory go row by row.
            source, target = (replace(end, open_to_host=False) for end in (source, target))
        return carried(self, source, target, region, blocking)

    def _overlapped(self, new: Transfer) -> Transfer | None:
        """The map that stands, and that makes the new one invalid."""
        for standing in list(self._standing.values()) if new.is_valid else ():
            outer = standing.transfer
            nested = structs.replace(new.command, within=outer.command)
            if outer.target.memory is new.target.memory and refusal(new.objects, nested, 1):
                return outer
        return None

    def _map_within(self, outer: Transfer, call: Call) -> None:
        """It is for the driver to refuse, so the driver must know of the other map."""
        real = Map(outer.target.memory, writable=False)
        arguments = [Cell() if type(each) is Cell else each for each in outer.call.arguments[3:-3]]
        name = outer.command.call
        self.enqueue(call["queue"], [Part(name, (real.of, 1, *arguments), gives=real)])
        try:
            self.inner.make(call)
            self.inner.settle()
        finally:
            with suppress(DriverError):
                self.enqueue(call["queue"], [Part("UnmapMemObject", (real.of, real))])


def place_of_map(transfer: Transfer) -> End | None:
    """In the memory that the object was made to use, or else in new memory.

    None, if it uses shared virtual memory.
    """
    objects, command, box = transfer.objects, transfer.command, transfer.target.box
    owner = store_of(objects, command.objects[0])
    host, described = transfer.known[owner].host, objects[owner]
    if host is None:
        return End(np.zeros(box.size, np.uint8), packed(box), lent=True)
    if not isinstance(host, np.ndarray):
        return None
    if isinstance(described, Image):
        layout, (x, y, z) = host_box(described), command.target.origin
        origin, region = (
            (x * pixel_size(described.channels), y, z),
            (box.width, box.rows, box.slices),
        )
        return End(
            flat(host), Box.at(origin, region, layout.row_pitch, layout.slice_pitch), lent=True
        )
    return End(flat(host), box_in_store(objects, command, command.target), lent=True)


def show(transfer: Transfer, host: End) -> Map:
    """Make the call's map stand for this memory."""
    mapped, box, image = transfer.call.gives, host.box, transfer.image
    assert isinstance(mapped, Map)
    mapped.reach = lambda size: host.memory[box.start : box.start + size]
    if image:
        slices = {"1D_ARRAY": box.row_pitch, "2D_ARRAY": box.slice_pitch, "3D": box.slice_pitch}
        pitches = box.row_pitch, slices.get(image.kind, 0)
        for cell, pitch in zip(mapped.pitches, pitches, strict=True):
            cell.value = pitch
    return mapped
