"""The calls of a run that cannot be prepared, made with little Python to a local driver."""

import struct
from collections.abc import Callable, Mapping
from typing import Any

from clproof.engine.opencl.calls import CALLS
from clproof.engine.opencl.constants import status_name
from clproof.engine.opencl.handles import QUEUE, Buffer, Handle, Kernel
from clproof.engine.opencl.parameters import Function
from clproof.engine.opencl.surroundings import address_of
from clproof.engine.support.errors import DriverError
from clproof.reference.shapes import Array

_pack = struct.Struct("N").pack


class Direct:
    """For when no layer is to see them. `pointers` has only the objects that are live."""

    def __init__(self, bound: Callable[[Function], Any], pointers: Mapping[Handle, int]) -> None:
        self._pointers = pointers
        names = "SetKernelArg", "EnqueueNDRangeKernel", "EnqueueReadBuffer", "EnqueueWriteBuffer"
        self._set, self._launch, self._read, self._write = (bound(CALLS[f"cl{x}"]) for x in names)

    def set_argument(self, kernel: Kernel, index: int, argument: Any) -> None:
        """`argument` is an object, or numpy's number or array."""
        data = (
            _pack(self._pointers[argument]) if isinstance(argument, Handle) else argument.tobytes()
        )
        if status := self._set(self._pointers[kernel], index, len(data), data):
            raise _error("clSetKernelArg", status)

    def launch(self, kernel: Kernel, size: int, group: int) -> None:
        queue, sizes = self._pointers[QUEUE], (_pack(size), _pack(group))
        if status := self._launch(queue, self._pointers[kernel], 1, None, *sizes, 0, None, None):
            raise _error("clEnqueueNDRangeKernel", status)

    def transfer(self, buffer: Buffer, data: Array, reads: bool, blocks: bool) -> None:
        """`data` is contiguous."""
        function, ends = self._read if reads else self._write, (0, None, None)
        queue, memory = self._pointers[QUEUE], self._pointers[buffer]
        if status := function(queue, memory, blocks, 0, data.nbytes, address_of(data), *ends):
            raise _error(f"clEnqueue{'Read' if reads else 'Write'}Buffer", status)


def _error(call: str, status: int) -> DriverError:
    return DriverError(call, status, status_name(status))
