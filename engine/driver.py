"""The one module that calls pyopencl. No pyopencl object leaves it.

Callers hold plain handles, which are checked before the driver sees them. Every call goes through
`Driver._call`, where it can be watched or made to fail.
"""

import atexit
import ctypes
import os
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import fields
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from clproof.engine import icd
from clproof.engine.cache import driver_cache
from clproof.engine.device import Device, Listing
from clproof.engine.embedded import name_unknown_cpu
from clproof.engine.errors import DeviceError, DriverError, HandleError
from clproof.engine.handles import (
    IN_ORDER,
    Argument,
    Buffer,
    Event,
    Handle,
    Image,
    Kernel,
    Local,
    Map,
    Order,
    Program,
    Queue,
    Rectangle,
)
from clproof.engine.imitation import Imitator
from clproof.reference.arithmetic import Arithmetic
from clproof.reference.shapes import Array, Shape

_Handle = TypeVar("_Handle", bound=Handle)
# The names under which pyopencl refuses a call itself, with an error code of OpenCL's.
_OWN_REFUSALS = ("Buffer", "Image", "transfer", "enqueue_nd_range_kernel", "Kernel.set_arg")
_loading, _loaded = threading.Lock(), threading.Event()


@cache
def _opencl() -> ModuleType:
    """Import pyopencl only when a device is wanted, so that pytest's process never holds it."""
    # Otherwise pyopencl keeps a cache of its own for each kernel's argument setter.
    os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    try:
        import pyopencl
    except ImportError as error:
        raise DeviceError(f"pyopencl or its OpenCL loader cannot be loaded: {error}") from None
    return pyopencl


def load(listings: Sequence[Listing]) -> None:
    """Give the loader these devices' drivers and no others. It listens only once in a process."""
    cl = _opencl()
    with _loading:
        if _loaded.is_set():
            return
        with tempfile.TemporaryDirectory(prefix="clproof-") as folder:
            own = icd.list_in(Path(folder), list(dict.fromkeys(x.library for x in listings)))
            if "POCL_CACHE_DIR" not in os.environ and any("PoCL" in x.version for x in listings):
                atexit.register((held := ExitStack()).close)
                own["POCL_CACHE_DIR"] = str(held.enter_context(driver_cache()))
            with icd.in_place_of_users(own), suppress(cl.Error):
                for platform in cl.get_platforms():
                    with suppress(cl.Error):
                        platform.get_devices()
        _loaded.set()


def _raw_device(listing: Listing) -> Any:
    load([listing])
    cl, alike = _opencl(), []
    with suppress(cl.Error):
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                alike += [raw for raw in platform.get_devices() if _is(raw, listing)]
    if len(alike) <= listing.twin:
        raise DeviceError(
            f"{listing} was found, but this process does not see it. If the process used OpenCL "
            f"before clproof did, start it with OCL_ICD_FILENAMES={listing.library}"
        )
    return alike[listing.twin]


def _is(raw: Any, listing: Listing) -> bool:
    texts = [text.strip() for text in (raw.platform.name, raw.name, raw.driver_version)]
    return texts == [listing.platform, listing.name, listing.driver_version]


def describe(listing: Listing) -> Device:
    raw = _raw_device(listing)
    halves = "cl_khr_fp16" in raw.extensions.split()
    return Device(
        **{field.name: getattr(listing, field.name) for field in fields(Listing)},
        arithmetic=_arithmetic(raw, raw.single_fp_config),
        extensions=tuple(raw.extensions.split()),
        max_group_size=min(raw.max_work_group_size, raw.max_work_item_sizes[0]),
        max_allocation=raw.max_mem_alloc_size,
        global_memory=raw.global_mem_size,
        local_memory=raw.local_mem_size,
        base_alignment=raw.mem_base_addr_align // 8,
        images=bool(raw.image_support),
        max_image_size=(raw.image2d_max_width, raw.image2d_max_height),
        half_arithmetic=_arithmetic(raw, raw.half_fp_config, half=True) if halves else None,
    )


def _arithmetic(raw: Any, config: int, half: bool = False) -> Arithmetic:
    bits = _opencl().device_fp_config
    return Arithmetic(
        denormals=bool(config & bits.DENORM),
        rounds_to_nearest=bool(config & bits.ROUND_TO_NEAREST),
        embedded=raw.profile == "EMBEDDED_PROFILE",
        half=half,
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
        self._raw = _raw_device(device)
        self._imitator = Imitator(device)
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
        return sum(isinstance(handle, kind) for handle in list(self._objects))

    def query(self, name: str) -> Any:
        """A number, text or list from clGetDeviceInfo, by its name without CL_DEVICE_."""
        key = getattr(self._cl.device_info, name)
        value = self._call("clGetDeviceInfo", name, self._raw.get_info, key)
        return self._imitator.claim(name, value)

    # Memory objects. Flags and formats go by their OpenCL names, without the prefix.

    def create_buffer(
        self, size: int, host: Array | None = None, flags: Sequence[str] | None = None
    ) -> Buffer:
        """Without `flags`, a buffer that is given `host` uses that memory.

        The caller keeps that array until all sub-buffers are released and all commands are done.
        """
        bits = self._bits("mem_flags", _memory_flags(flags, host))
        self._imitator.check_buffer(size)
        raw = self._call("clCreateBuffer", size, self._cl.Buffer, self._context, bits, size, host)
        return self._keep(Buffer(size), raw)

    def create_sub_buffer(
        self, parent: Buffer, offset: int, size: int, flags: Sequence[str] = ()
    ) -> Buffer:
        create, bits = self._get(parent).get_sub_region, self._bits("mem_flags", flags)
        self._imitator.check_sub_buffer(offset)
        return self._keep(
            Buffer(size), self._call("clCreateSubBuffer", size, create, offset, size, bits)
        )

    def image_formats(self, dimensions: int = 2) -> set[tuple[str, str]]:
        """The channel orders and types of the images that kernels can both read and write."""
        if self.device.imitation and not self.device.images:
            return set()
        cl, call = self._cl, "clGetSupportedImageFormats"
        kind = getattr(cl.mem_object_type, f"IMAGE{dimensions}D")
        ask, bits = cl.get_supported_image_formats, cl.mem_flags.READ_WRITE
        return {
            (
                cl.channel_order.to_string(found.channel_order, "%d"),
                cl.channel_type.to_string(found.channel_data_type, "%d"),
            )
            for found in self._call(call, "", ask, self._context, bits, kind)
        }

    def create_image(
        self,
        size: Shape,
        channels: tuple[str, str],
        host: Array | None = None,
        pitches: Shape | None = None,
        flags: Sequence[str] | None = None,
    ) -> Image:
        """`channels` is an order and a type, such as ("RGBA", "HALF_FLOAT")."""
        cl, bits = self._cl, self._bits("mem_flags", _memory_flags(flags, host))
        self._imitator.check_image(size)
        layout = cl.ImageFormat(
            getattr(cl.channel_order, channels[0]), getattr(cl.channel_type, channels[1])
        )
        arguments = self._context, bits, layout, size, pitches, host
        return self._keep(
            Image(size), self._call("clCreateImage", size, cl.create_image, *arguments)
        )

    # Transfers

    def write(self, buffer: Buffer, data: Array, offset: int = 0, order: Order = IN_ORDER) -> None:
        self._transfer("WriteBuffer", order, buffer, data, dst_offset=offset)

    def read(self, buffer: Buffer, into: Array, offset: int = 0, order: Order = IN_ORDER) -> None:
        self._transfer("ReadBuffer", order, into, buffer, src_offset=offset)

    def copy(
        self,
        source: Buffer,
        target: Buffer,
        size: int,
        source_offset: int = 0,
        target_offset: int = 0,
        order: Order = IN_ORDER,
    ) -> None:
        # An array here would otherwise turn the copy into a read or a write.
        self._get(source), self._get(target)
        offsets = {"src_offset": source_offset, "dst_offset": target_offset}
        self._transfer("CopyBuffer", order, target, source, byte_count=size, **offsets)

    def fill(
        self, buffer: Buffer, pattern: Array, offset: int, size: int, order: Order = IN_ORDER
    ) -> None:
        fill = self._cl.enqueue_fill_buffer
        self._enqueue("FillBuffer", order, fill, self._get(buffer), pattern, offset, size)

    def transfer_rectangle(
        self,
        source: Buffer | Array,
        target: Buffer | Array,
        region: Shape,
        at_source: Rectangle,
        at_target: Rectangle,
        order: Order = IN_ORDER,
    ) -> None:
        """A read, a write or a copy, by which side is an array."""
        if not isinstance(source, Buffer):
            call, sides = "WriteBufferRect", ("host", "buffer")
        elif not isinstance(target, Buffer):
            call, sides = "ReadBufferRect", ("buffer", "host")
        else:
            call, sides = "CopyBufferRect", ("src", "dst")
        options: dict[str, Any] = {"region": region}
        for side, at in zip(sides, (at_source, at_target), strict=True):
            options |= {f"{side}_origin": at.origin, f"{side}_pitches": at.pitches}
        self._transfer(call, order, target, source, **options)

    def write_image(
        self, image: Image, data: Array, region: Shape, at: Rectangle, order: Order = IN_ORDER
    ) -> None:
        """`at` holds the origin in the image and the pitches of `data`."""
        # pyopencl's public enqueue_copy does not know 1-D images.
        write, arguments = self._cl._cl._enqueue_write_image, (at.origin, region, data, *at.pitches)
        self._enqueue(
            "WriteImage", order, write, self._get(image), *arguments, is_blocking=order.blocking
        )

    def read_image(
        self, image: Image, into: Array, region: Shape, at: Rectangle, order: Order = IN_ORDER
    ) -> None:
        read, arguments = self._cl._cl._enqueue_read_image, (at.origin, region, into, *at.pitches)
        self._enqueue(
            "ReadImage", order, read, self._get(image), *arguments, is_blocking=order.blocking
        )

    def copy_image(
        self,
        source: Image | Buffer,
        target: Image | Buffer,
        region: Shape,
        at_source: Shape | int,
        at_target: Shape | int,
        order: Order = IN_ORDER,
    ) -> None:
        """A place in an image is an origin; in a buffer, an offset."""
        cl, sides = self._cl._cl, (self._get(source), self._get(target))
        if isinstance(source, Buffer):
            call, copy = "CopyBufferToImage", cl._enqueue_copy_buffer_to_image
            self._enqueue(call, order, copy, *sides, at_source, at_target, region)
        elif isinstance(target, Buffer):
            call, copy = "CopyImageToBuffer", cl._enqueue_copy_image_to_buffer
            self._enqueue(call, order, copy, *sides, at_source, region, at_target)
        else:
            call, copy = "CopyImage", cl._enqueue_copy_image
            self._enqueue(call, order, copy, *sides, at_source, at_target, region)

    def fill_image(
        self, image: Image, colour: Array, origin: Shape, region: Shape, order: Order = IN_ORDER
    ) -> None:
        """`colour` is four 32-bit values, however many channels the image has."""
        if colour.nbytes != 16:
            raise HandleError(f"a fill colour has 16 bytes, not {colour.nbytes}")
        fill = self._cl.enqueue_fill_image
        self._enqueue("FillImage", order, fill, self._get(image), colour, origin, region)

    # Maps

    def map(
        self, buffer: Buffer, flags: Sequence[str], offset: int, size: int, order: Order = IN_ORDER
    ) -> Map:
        arguments = self._get(buffer), self._bits("map_flags", flags), offset, (size,), np.uint8
        enqueue = self._cl.enqueue_map_buffer
        array, _ = self._enqueue(
            "MapBuffer", order, enqueue, *arguments, is_blocking=order.blocking
        )
        return self._keep(Map(_bytes_at(array, size)), array.base)

    def map_image(
        self,
        image: Image,
        flags: Sequence[str],
        origin: Shape,
        region: Shape,
        pixel_size: int,
        order: Order = IN_ORDER,
    ) -> Map:
        arguments = self._get(image), self._bits("map_flags", flags), origin, region, (1,), np.uint8
        array, _, row_pitch, slice_pitch = self._enqueue(
            "MapImage", order, self._cl.enqueue_map_image, *arguments, is_blocking=order.blocking
        )
        width, height, depth = (*region, 1, 1)[:3]
        size = (depth - 1) * slice_pitch + (height - 1) * row_pitch + width * pixel_size
        return self._keep(
            Map(_bytes_at(array, size if all(region) else 0), row_pitch, slice_pitch), array.base
        )

    def unmap(self, mapped: Map, order: Order = IN_ORDER) -> None:
        """If this fails, the map still stands."""
        self._enqueue("UnmapMemObject", order, self._get(mapped).release)
        del self._objects[mapped]

    # Programs

    def build(self, source: str | bytes, options: str) -> Program:
        """`source` is OpenCL C, or a binary that this driver gave."""
        # pyopencl's Program class adds options and a cache of its own; a report must show neither.
        create, program = self._cl._Program, Program(options)
        if isinstance(source, str):
            source = self._imitator.restricted(source)
            raw = self._call("clCreateProgramWithSource", "", create, self._context, source)
        else:
            raw = self._call(
                "clCreateProgramWithBinary", "", create, self._context, [self._raw], [source]
            )
        try:
            self._call("clBuildProgram", program, raw._build, options.encode(), [self._raw])
        except DriverError as error:
            log = ""
            with suppress(self._cl.Error, UnicodeDecodeError):
                log = raw.get_build_info(self._raw, self._cl.program_build_info.LOG)
            raise DriverError(error.call, error.code, error.status, log) from None
        return self._keep(program, raw)

    def binary(self, program: Program) -> bytes:
        ask = self._get(program).get_info
        return self._call("clGetProgramInfo", "", ask, self._cl.program_info.BINARIES)[0]

    def create_kernel(self, program: Program, name: str) -> Kernel:
        raw = self._call("clCreateKernel", name, self._cl.Kernel, self._get(program), name)
        return self._keep(Kernel(name, program.options), raw)

    def query_kernel(self, kernel: Kernel, name: str) -> Any:
        """A value from clGetKernelWorkGroupInfo, by its name without CL_KERNEL_."""
        ask, key = (
            self._get(kernel).get_work_group_info,
            getattr(self._cl.kernel_work_group_info, name),
        )
        value = self._call("clGetKernelWorkGroupInfo", kernel.name, ask, key, self._raw)
        return self._imitator.claim(f"MAX_{name}", value)

    def max_group_size(self, kernel: Kernel) -> int:
        return self.query_kernel(kernel, "WORK_GROUP_SIZE")

    def set_arguments(self, kernel: Kernel, *arguments: Argument) -> None:
        raw = self._get(kernel)
        for index, argument in enumerate(arguments):
            if isinstance(argument, Handle):
                value = self._get(argument)
            elif isinstance(argument, Local):
                value = self._cl.LocalMemory(argument.size)
            else:
                value = argument.tobytes()
            self._call("clSetKernelArg", kernel.name, raw.set_arg, index, value)

    def launch(
        self,
        kernel: Kernel,
        size: Shape,
        group: Shape | None,
        offset: Shape | None = None,
        order: Order = IN_ORDER,
    ) -> None:
        enqueue, raw = self._cl.enqueue_nd_range_kernel, self._get(kernel)
        if self.device.imitation:
            self._imitator.check_launch(group, self.query_kernel(kernel, "LOCAL_MEM_SIZE"))
        self._enqueue("NDRangeKernel", order, enqueue, raw, size, group, offset, subject=kernel)

    # Queues and lifetime

    def create_queue(self, properties: Sequence[str] = ()) -> Queue:
        arguments = self._context, self._raw, self._bits("command_queue_properties", properties)
        return self._keep(
            Queue(), self._call("clCreateCommandQueue", "", self._cl.CommandQueue, *arguments)
        )

    def flush(self, queue: Queue | None = None) -> None:
        self._call("clFlush", "", self._queue_of(queue).flush)

    def finish(self, queue: Queue | None = None) -> None:
        self._call("clFinish", "", self._queue_of(queue).finish)

    def wait(self, *events: Event) -> None:
        self._call("clWaitForEvents", "", self._cl.wait_for_events, list(map(self._get, events)))

    def release(self, handle: Handle) -> None:
        """Never raises for the driver's sake: clean-up must not hide the error that led to it."""
        raw = self._get(handle)
        del self._objects[handle]
        if isinstance(handle, Buffer | Image):
            with suppress(DriverError):
                self._call("clReleaseMemObject", handle.size, raw.release)

    def _transfer(
        self, command: str, order: Order, target: Any, source: Any, **options: Any
    ) -> None:
        sides = [
            side if isinstance(side, np.ndarray) else self._get(side) for side in (target, source)
        ]
        if not command.startswith("Copy"):
            options["is_blocking"] = order.blocking
        self._enqueue(command, order, self._cl.enqueue_copy, *sides, **options)

    def _enqueue(
        self,
        command: str,
        order: Order,
        function: Callable[..., Any],
        *arguments: Any,
        subject: object = "",
        **options: Any,
    ) -> Any:
        """pyopencl waits for a transfer whose event is dropped, so one that must not block needs
        `order.signals`."""
        if order.after:
            options["wait_for"] = list(map(self._get, order.after))
        queue = self._queue_of(order.queue)
        result = self._call(f"clEnqueue{command}", subject, function, queue, *arguments, **options)
        if order.signals:
            self._keep(order.signals, result[1] if isinstance(result, tuple) else result)
        return result

    def _queue_of(self, queue: Queue | None) -> Any:
        return self._get(queue) if queue else self._queue

    def _bits(self, family: str, names: Sequence[str]) -> int:
        return sum(getattr(getattr(self._cl, family), name) for name in set(names))

    def _keep(self, handle: _Handle, raw: Any) -> _Handle:
        self._objects[handle] = raw
        return handle

    def _get(self, handle: Handle) -> Any:
        try:
            return self._objects[handle]
        except (KeyError, TypeError):
            what = repr(handle) if isinstance(handle, Handle) else f"a {type(handle).__name__}"
            raise HandleError(f"{what} is not a live object of this context") from None

    def _call(
        self,
        call: str,
        subject: object,
        function: Callable[..., Any],
        *arguments: Any,
        **options: Any,
    ) -> Any:
        if self.watcher:
            self.watcher(call, subject)
        if (code := self._faults.pop(call, None)) is not None:
            raise self._error(call, code)
        try:
            return function(*arguments, **options)
        except self._cl.Error as error:
            # The driver must not be blamed for a call that never reached it.
            if isinstance(error.args[0], str) or error.routine in _OWN_REFUSALS:
                raise HandleError(f"pyopencl refused to call {call}: {error}") from None
            raise self._error(call, error.code) from None

    def _error(self, call: str, code: int) -> DriverError:
        return DriverError(call, code, "CL_" + self._cl.status_code.to_string(code, "ERROR_%d"))


def _memory_flags(flags: Sequence[str] | None, host: Array | None) -> Sequence[str]:
    if flags is not None:
        return flags
    return ["READ_WRITE"] if host is None else ["READ_WRITE", "USE_HOST_PTR"]


def _bytes_at(array: Array, size: int) -> Array:
    """The same memory, without the pyopencl object that `array` has as its base."""
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(array.ctypes.data))
