"""Other routes for the commands of shared virtual memory."""

from functools import partial
from typing import Any

import numpy as np

from clproof.engine.opencl.constants import MAP_FLAGS
from clproof.engine.opencl.handles import Address, SystemMemory
from clproof.engine.opencl.host_steps import HOST_STEPS
from clproof.engine.opencl.transport import Call
from clproof.harness.workarounds.calls.objects import flat
from clproof.harness.workarounds.calls.substitution import MARKER, Part, Substitution, changed
from clproof.reference.memory.refusals import PATTERN_SIZES


def fill_by_copy(layer: Substitution, call: Call) -> None:
    target, period, size = call["dst"], call["pattern_size"], call["size"]
    valid = type(target) is Address and period in PATTERN_SIZES and size
    if not valid or size % period or target.offset % period:
        layer.inner.make(call)
        return
    data = np.tile(flat(call["pattern"])[:period], size // period)
    layer.instead(call, [Part("SVMMemcpy", (0, target, data, size), lends=True)])


def copy_by_maps(layer: Substitution, call: Call) -> None:
    """It blocks. The system's own memory needs no map, and some drivers refuse one."""
    source, target, size = call["src"], call["dst"], call["size"]
    shared = [end for end in (source, target) if type(end) is Address]
    overlap = (
        len(shared) == 2 and source.of is target.of and abs(source.offset - target.offset) < size
    )
    is_system = any(isinstance(end.of, SystemMemory) for end in shared)
    if layer.held or overlap or is_system or not (shared and size):
        layer.inner.make(call)
        return

    def copy(to: Any, data: Any) -> None:
        layer.inner.make(Call(HOST_STEPS["memcpy"], (to, data, size)))
        layer.inner.settle()

    parts = []
    host = next((end for end in (source, target) if type(end) is not Address), np.empty(size, "u1"))
    for end, flag, ends in ((source, "READ", (host, source)), (target, "WRITE", (target, host))):
        if type(end) is Address:
            parts.append(Part("SVMMap", (1, MAP_FLAGS[flag], end, size), then=partial(copy, *ends)))
            parts.append(Part("SVMUnmap", (end,)))
    layer.instead(call, parts)


class Unmapped(Substitution):
    """The host reaches what it believes to be mapped with clEnqueueSVMMemcpy."""

    def __init__(self) -> None:
        super().__init__()
        self._standing: list[Address] = []

    def take(self, call: Call) -> None:
        if call.name == "clEnqueueSVMMap" and call["size"] and type(call["pointer"]) is Address:
            self.instead(call, [MARKER])
            self._standing.append(call["pointer"])
        elif call.name == "clEnqueueSVMUnmap" and call["pointer"] in self._standing:
            self.instead(call, [MARKER])
            self._standing.remove(call["pointer"])
        elif call.name == "memcpy" and any(map(self._is_mapped, call.arguments[:2])):
            self._copy(*call.arguments)
        elif call.name == "store_pointer" and self._is_mapped(call["to"]):
            self.inner.make(changed(call, to=(pointer := np.zeros(1, np.uint64))))
            self.inner.settle()
            self._copy(call["to"], pointer, pointer.nbytes)
        else:
            self.inner.make(call)

    def _is_mapped(self, memory: object) -> bool:
        return type(memory) is Address and any(memory.of is each.of for each in self._standing)

    def _copy(self, to: object, data: object, size: int) -> None:
        if size:
            self.enqueue(self.own_queue, [Part("SVMMemcpy", (1, to, data, size))])
