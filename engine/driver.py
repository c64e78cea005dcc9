"""The one module that calls pyopencl. No pyopencl object leaves it.

Callers hold plain handles, which are checked before the driver sees them. Every call goes through
`Driver._call`, where it can be watched or made to fail.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import count
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np

from clproof.engine.cache import cache_dir
from clproof.engine.device import Device
from clproof.engine.embedded import is_embedded, name_unknown_cpu
from clproof.engine.errors import DeviceError, DriverError, HandleError
from clproof.reference.arithmetic import Arithmetic
from clproof.reference.shapes import Array, Shape

_Result = TypeVar("_Result")
_PLATFORM_NOT_FOUND = -1001
_numbers = count(1)
_discovery = threading.Lock()


@dataclass(frozen=True)
class Buffer:
    number: int
    size: int


@dataclass(frozen=True)
class Program:
    number: int
    options: str


@dataclass(frozen=True)
class Kernel:
    number: int
    name: str
    options: str


Handle: TypeAlias = Buffer | Program | Kernel
Argument: TypeAlias = Buffer | np.generic | Array


@cache
def _opencl() -> ModuleType:
    """Import pyopencl only when a device is wanted, so that pytest's process never holds it."""
    # A damaged file in PoCL's cache can crash it, so other programs' files are kept out.
    os.environ.setdefault("POCL_CACHE_DIR", str(cache_dir() / "pocl" / "shared"))
    # Otherwise pyopencl keeps a cache of its own for each kernel's argument setter.
    os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    try:
        import pyopencl
    except ImportError as error:
        raise DeviceError(f"pyopencl or its OpenCL loader cannot be loaded: {error}") from None
    return pyopencl


def devices() -> list[Device]:
    with _discovery:
        return [_describe(index, raw) for index, raw in enumerate(_raw_devices())]


@cache
def _raw_devices() -> list[Any]:
    cl, found = _opencl(), []
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        if error.code == _PLATFORM_NOT_FOUND:
            return []
        raise DeviceError(f"the OpenCL loader failed: {error}") from None
    for platform in platforms:
        with suppress(cl.Error):
            found += platform.get_devices()
    return found


def _describe(index: int, raw: Any) -> Device:
    cl = _opencl()
    # A simulator may claim every type; it is not the GPU that a user asks for.
    kinds = {"cpu": cl.device_type.CPU, "gpu": cl.device_type.GPU}
    return Device(
        index=index,
        name=raw.name.strip(),
        kind=next((kind for kind, bit in kinds.items() if raw.type & bit), "accelerator"),
        platform=raw.platform.name.strip(),
        version=raw.version.strip(),
        driver_version=raw.driver_version.strip(),
        embedded=is_embedded(raw.platform.version, raw.driver_version),
        arithmetic=Arithmetic(
            denormals=bool(raw.single_fp_config & cl.device_fp_config.DENORM),
            rounds_to_nearest=bool(raw.single_fp_config & cl.device_fp_config.ROUND_TO_NEAREST),
            embedded=raw.profile == "EMBEDDED_PROFILE",
        ),
        extensions=tuple(raw.extensions.split()),
        max_group_size=min(raw.max_work_group_size, raw.max_work_item_sizes[0]),
        max_allocation=raw.max_mem_alloc_size,
        global_memory=raw.global_mem_size,
        local_memory=raw.local_mem_size,
        base_alignment=raw.mem_base_addr_align // 8,
    )


class Driver:
    """A context and an in-order queue on one device."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.watcher: Callable[[str, object], None] | None = None
        """Told the name and subject of each call, before it is made."""
        self._cl: Any = _opencl()
        self._objects: dict[Handle, Any] = {}
        self._faults: dict[str, int] = {}
        self._raw = _raw_devices()[device.index]
        if device.embedded:
            # If this cannot be done, a build that needs it fails with the compiler's own message.
            with suppress(OSError):
                name_unknown_cpu(self._raw.int_ptr)
        self._context = self._call("clCreateContext", "", self._cl.Context, [self._raw])
        self._queue = self._call("clCreateCommandQueue", "", self._cl.CommandQueue, self._context)

    def fail_next(self, call: str, code: int) -> None:
        """Make the next call of this name fail with `code`, without reaching the driver."""
        self._faults[call] = code

    def live(self, kind: type[Handle]) -> int:
        return sum(isinstance(handle, kind) for handle in self._objects)

    def create_buffer(self, size: int, host: Array | None = None) -> Buffer:
        """With `host`, the buffer uses that memory (CL_MEM_USE_HOST_PTR)."""
        flags = self._cl.mem_flags.READ_WRITE
        if host is not None:
            flags |= self._cl.mem_flags.USE_HOST_PTR
        raw = self._call("clCreateBuffer", size, self._cl.Buffer, self._context, flags, size, host)
        return self._keep(Buffer(next(_numbers), size), raw)

    def create_sub_buffer(self, parent: Buffer, offset: int, size: int) -> Buffer:
        raw = self._call("clCreateSubBuffer", size, self._get(parent).get_sub_region, offset, size)
        return self._keep(Buffer(next(_numbers), size), raw)

    def write(self, buffer: Buffer, data: Array, offset: int = 0) -> None:
        self._transfer("clEnqueueWriteBuffer", self._get(buffer), data, dst_offset=offset)

    def read(self, buffer: Buffer, into: Array, offset: int = 0) -> None:
        self._transfer("clEnqueueReadBuffer", into, self._get(buffer), src_offset=offset)

    def copy(self, source: Buffer, target: Buffer, size: int) -> None:
        self._transfer("clEnqueueCopyBuffer", self._get(target), self._get(source), byte_count=size)

    def build(self, source: str, options: str) -> Program:
        # pyopencl's Program class adds options and a cache of its own; a report must show neither.
        raw = self._call("clCreateProgramWithSource", "", self._cl._Program, self._context, source)
        program = Program(next(_numbers), options)
        try:
            self._call("clBuildProgram", program, raw._build, options.encode(), [self._raw])
        except DriverError as error:
            log = ""
            with suppress(self._cl.Error, UnicodeDecodeError):
                log = raw.get_build_info(self._raw, self._cl.program_build_info.LOG)
            raise DriverError(error.call, error.code, error.status, log) from None
        return self._keep(program, raw)

    def create_kernel(self, program: Program, name: str) -> Kernel:
        raw = self._call("clCreateKernel", name, self._cl.Kernel, self._get(program), name)
        return self._keep(Kernel(next(_numbers), name, program.options), raw)

    def max_group_size(self, kernel: Kernel) -> int:
        query = self._cl.kernel_work_group_info.WORK_GROUP_SIZE
        ask = self._get(kernel).get_work_group_info
        return self._call("clGetKernelWorkGroupInfo", kernel.name, ask, query, self._raw)

    def set_arguments(self, kernel: Kernel, *arguments: Argument) -> None:
        raw = self._get(kernel)
        for index, argument in enumerate(arguments):
            value = self._get(argument) if isinstance(argument, Buffer) else argument.tobytes()
            self._call("clSetKernelArg", kernel.name, raw.set_arg, index, value)

    def launch(self, kernel: Kernel, size: Shape, group: Shape | None) -> None:
        enqueue, raw = self._cl.enqueue_nd_range_kernel, self._get(kernel)
        self._call("clEnqueueNDRangeKernel", kernel, enqueue, self._queue, raw, size, group)

    def finish(self) -> None:
        self._call("clFinish", "", self._queue.finish)

    def release(self, handle: Handle) -> None:
        """Never raises for the driver's sake: clean-up must not hide the error that led to it."""
        raw = self._get(handle)
        del self._objects[handle]
        if isinstance(handle, Buffer):
            with suppress(DriverError):
                self._call("clReleaseMemObject", handle.size, raw.release)

    def _transfer(self, call: str, target: Any, source: Any, **options: Any) -> None:
        self._call(call, "", lambda: self._cl.enqueue_copy(self._queue, target, source, **options))

    def _keep(self, handle: Any, raw: Any) -> Any:
        self._objects[handle] = raw
        return handle

    def _get(self, handle: Handle) -> Any:
        try:
            return self._objects[handle]
        except (KeyError, TypeError):
            what = repr(handle) if isinstance(handle, Handle) else f"a {type(handle).__name__}"
            raise HandleError(f"{what} is not a live object of this context") from None

    def _call(
        self, call: str, subject: object, function: Callable[..., _Result], *arguments: Any
    ) -> _Result:
        if self.watcher:
            self.watcher(call, subject)
        if call in self._faults:
            raise self._error(call, self._faults.pop(call))
        try:
            return function(*arguments)
        except self._cl.Error as error:
            raise self._error(call, error.code) from None

    def _error(self, call: str, code: int) -> DriverError:
        return DriverError(call, code, "CL_" + self._cl.status_code.to_string(code, "ERROR_%d"))
