"""Memory objects that are made without one of the flags for host memory."""

from dataclasses import replace

import numpy as np

from clproof.engine.opencl.constants import MEMORY_FLAGS
from clproof.engine.opencl.handles import Handle, Map
from clproof.engine.opencl.surroundings import owner_of, surroundings_of
from clproof.engine.opencl.transport import Call
from clproof.harness.workarounds.calls.maps import place_of_map, show
from clproof.harness.workarounds.calls.objects import (
    CORNER,
    End,
    Known,
    MemorySubstitution,
    Transfer,
    flat,
)
from clproof.harness.workarounds.calls.substitution import changed, ended_by
from clproof.harness.workarounds.calls.transfers import carried, in_map, packed
from clproof.reference.memory.geometry import host_box, store_of
from clproof.reference.memory.program import Image, SubBuffer
from clproof.reference.memory.refusals import host_may, refusal
from clproof.reference.shapes import Array

_USE, _ALLOCATE, _COPY = (MEMORY_FLAGS[f"{way}_HOST_PTR"] for way in ("USE", "ALLOC", "COPY"))


class _WithoutFlag(MemorySubstitution):
    def flagged(self, call: Call, flag: int) -> Known | None:
        """The object that a valid call makes with this flag."""
        new = self.new_object(call)
        if not new or new.parent or not call["flags"] & flag or refusal([], new.described, 1):
            return None
        has_host = isinstance(call["host"], np.ndarray)
        return new if has_host == bool(call["flags"] & (_USE | _COPY)) else None


class Unallocated(_WithoutFlag):
    def take(self, call: Call) -> None:
        if self.flagged(call, _ALLOCATE):
            call = changed(call, flags=call["flags"] ^ _ALLOCATE)
        self.inner.make(call)


class WrittenLater(_WithoutFlag):
    def take(self, call: Call) -> None:
        if not (new := self.flagged(call, _COPY)):
            self.inner.make(call)
            return
        assert not isinstance(new.described, SubBuffer)
        box, given = host_box(new.described), call.function.parameters
        # Only host memory may have pitches.
        plain: dict[str, object] = {key: 0 for key in given if key.endswith("pitch")}
        if "description" in given:
            plain["description"] = (*call["description"][:5], 0, 0, *call["description"][7:])
        data = End(box.of(flat(call["host"])).flatten(), packed(box))
        self.inner.make(changed(call, flags=call["flags"] ^ _COPY, host=None, **plain))
        target = End(new.handle, data.box, CORNER, host_may([new.described], 0, write=True))
        region = new.described.extent if isinstance(new.described, Image) else CORNER
        self.at_once(carried(self, data, target, region, blocking=True))


class Unhosted(_WithoutFlag):
    """The driver gets a copy of the memory. Its maps are copied to the host's, and back."""

    def __init__(self) -> None:
        super().__init__()
        self._copied: set[Handle] = set()
        self._maps: dict[Handle, Map] = {}
        self._views: dict[Handle, tuple[Array, Array]] = {}
        """The driver's bytes and the host's, of each map that the case has looked at."""

    def take(self, call: Call) -> None:
        if (new := self.flagged(call, _USE)) and not _is_fence(call["host"]):
            self.inner.make(changed(call, flags=call["flags"] ^ _USE | _COPY))
            self._copied.add(new.handle)
        elif call.name == "clEnqueueUnmapMemObject" and call["map"] in self._maps:
            self._unmap(call)
        elif call.gives and (transfer := self.transfer(call)) and self._is_copied(transfer):
            self._map(transfer)
        else:
            self._copied.discard(ended_by(call))
            self.inner.make(call)

    def discard(self, handle: Handle) -> None:
        self._views.pop(handle, None)
        self.inner.discard(self._maps.pop(handle, handle))

    def _is_copied(self, transfer: Transfer) -> bool:
        owner = transfer.known[store_of(transfer.objects, transfer.command.objects[0])]
        return owner.handle in self._copied and transfer.is_valid

    def _map(self, transfer: Transfer) -> None:
        call, host, box = transfer.call, place_of_map(transfer), transfer.target.box
        assert host
        mapped = show(transfer, host)
        real, reach = Map(mapped.of, mapped.writable, size=mapped.size), mapped.reach
        pitches = dict(zip(("row_pitch", "slice_pitch"), real.pitches, strict=True))
        self.inner.make(replace(changed(call, **pitches) if transfer.image else call, gives=real))
        self._maps[mapped] = real

        def copy_and_reach(size: int) -> Array:
            there = in_map(transfer.image, box, real) if transfer.image else packed(box)
            real.size = there.end
            driven, own = self._views[mapped] = there.of(real.data), host.box.of(host.memory)
            if own.flags.writeable:
                np.copyto(own, driven)
            return reach(size)

        mapped.reach = copy_and_reach

    def _unmap(self, call: Call) -> None:
        mapped = call["map"]
        if mapped.writable and mapped in self._views:
            np.copyto(*self._views[mapped])
        self.inner.make(changed(call, map=self._maps[mapped]))
        del self._maps[mapped]
        self._views.pop(mapped, None)


def _is_fence(host: Array) -> bool:
    """Such memory is there to catch a kernel's stray access, which a copy would only hide."""
    around = surroundings_of(owner_of(host))
    return bool(around and around.fenced)
