"""OpenCL in Python's terms: each method puts a call of the table together, and sends it down
through the layers to the transport. Flags and formats go by their names, without the prefix."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

import numpy as np

from clproof.engine.devices.device import Device
from clproof.engine.opencl import constants, queries
from clproof.engine.opencl.calls import CALLS
from clproof.engine.opencl.handles import (
    CONTEXT,
    DEVICE,
    HANDLE_SIZE,
    IN_ORDER,
    QUEUE,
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
    SystemMemory,
)
from clproof.engine.opencl.host_steps import HOST_STEPS
from clproof.engine.opencl.layers import HandleChecks, implicit_layers
from clproof.engine.opencl.loader import connect
from clproof.engine.opencl.profile_layer import ProfileLayer
from clproof.engine.opencl.tracer import Tracer
from clproof.engine.opencl.transport import Call, Layer, Terminal, Transport
from clproof.engine.support.errors import DriverError
from clproof.reference.shapes import Array, Shape

_Handle = TypeVar("_Handle", bound=Handle)
_Layer = TypeVar("_Layer", bound=Layer)


class _Batching(threading.local):
    on = overlaps = False


class Driver:
    """A context and an in-order queue on one device."""

    def __init__(
        self, device: Device, layers: Iterable[Layer] = (), transport: Terminal | None = None
    ) -> None:
        self._transport, self._checks = transport or connect(device), HandleChecks()
        self.process, self._batching = self._transport.process, _Batching()
        self._in_transit: list[Array] = []
        self._layers: list[Layer] = [self._checks, *implicit_layers(), *layers]
        self.keep_to(device)
        self._create(CONTEXT, "clCreateContext", None, 1, (DEVICE,), None, None)
        self._create(QUEUE, "clCreateCommandQueue", CONTEXT, DEVICE, 0)
        self.settle()

    # Layers

    def add(self, layer: Layer) -> None:
        self._stack([*self._layers, layer])

    @contextmanager
    def through(self, layer: _Layer) -> Iterator[_Layer]:
        self.add(layer)
        try:
            yield layer
        finally:
            self._stack([each for each in self._layers if each is not layer])

    def layers(self, kind: type[_Layer]) -> list[_Layer]:
        return [layer for layer in self._layers if isinstance(layer, kind)]

    @property
    def tracer(self) -> Tracer | None:
        """For a case to say what it expects, and what the host does between the calls."""
        return next(iter(self.layers(Tracer)), None)

    @property
    def is_direct(self) -> bool:
        """Whether the driver is in this process, with no layer before it but the handle checks."""
        return self._direct is not None

    @property
    def unchecked(self) -> Transport:
        """The way past the handle checks, for calls that misuse handles on purpose."""
        return self._checks.inner

    def keep_to(self, device: Device) -> None:
        """From now on, keep to the limits of this description of the same device."""
        self.device = device
        others = [layer for layer in self._layers if not isinstance(layer, ProfileLayer)]
        self._stack([*others, ProfileLayer(device.imitation)] if device.imitation else others)

    # Any call

    def call(self, name: str, *arguments: Any, gives: Handle | None = None) -> None:
        """Its error may come later, from another call or from `settle`, unless it answers."""
        function = CALLS[name]
        self._checks.make(Call(function, arguments, gives))
        if function.answers and not self._batching.on:
            self._checks.inner.settle()

    def on_host(self, name: str, *arguments: Any) -> None:
        """`memcpy` or `store_pointer`, in the driver's process, where shared memory lies."""
        self._checks.make(Call(HOST_STEPS[name], arguments))
        if not self._batching.on:
            self.settle()

    def system_memory(self, size: int) -> SystemMemory:
        """It starts at a page. Release it only when no command uses it."""
        self._checks.make(Call(HOST_STEPS["host_memory"], (size, 0), memory := SystemMemory(size)))
        return memory

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Nothing inside uses what a read brings, or relies on a wait. All is settled at the end,
        so over a link these calls take one round trip."""
        outer, self._batching.on = self._batching.on, True
        try:
            yield
        finally:
            self._batching.on = outer
        if not outer:
            self.settle()

    def settle(self) -> None:
        """Raise now the error of any call so far. It does not wait for the device."""
        self._checks.settle()

    def command(self, name: str, place: Order, *arguments: Any, gives: Map | None = None) -> None:
        """`name` is without clEnqueue, and `arguments` without the queue and the events."""
        events = len(place.after), place.after or None, place.signals
        try:
            self.call(f"clEnqueue{name}", place.queue or QUEUE, *arguments, *events, gives=gives)
        except KeyboardInterrupt:
            # Nobody else would know of the map, and its buffer could never be used again.
            if gives:
                self._checks.discard(gives)
            raise

    def live(self, kind: type[Handle]) -> int:
        held = self._checks.live - {DEVICE, CONTEXT, QUEUE}
        return sum(isinstance(handle, kind) for handle in held)

    def query(self, name: str) -> Any:
        """A number, text or list from clGetDeviceInfo."""
        return queries.info(self._checks, "Device", name, DEVICE)

    # Memory objects

    def create_buffer(
        self, size: int, host: Array | None = None, flags: Sequence[str] | None = None
    ) -> Buffer:
        """Without `flags`, a buffer that is given `host` uses that memory.

        The caller keeps that array until all sub-buffers are released and all commands are done.
        """
        bits = _memory_flags(flags, host)
        return self._create(Buffer(size), "clCreateBuffer", CONTEXT, bits, size, host)

    def create_sub_buffer(
        self, parent: Buffer, offset: int, size: int, flags: Sequence[str] = ()
    ) -> Buffer:
        bits, region = _memory_flags(flags, None), constants.BUFFER_CREATE_TYPE["REGION"]
        return self._create(Buffer(size), "clCreateSubBuffer", parent, bits, region, (offset, size))

    def image_formats(self, kind: str = "2D", access: str = "READ_WRITE") -> set[tuple[str, str]]:
        """The channel orders and types of the images that kernels can both read and write.

        `kind` is what follows CL_MEM_OBJECT_IMAGE.
        """
        return queries.image_formats(self._checks, kind, access)

    def query_image(self, image: Image, name: str) -> Any:
        return queries.info(self._checks, "Image", name, image)

    def create_image(
        self,
        size: Shape,
        channels: tuple[str, str],
        host: Array | None = None,
        pitches: Shape | None = None,
        flags: Sequence[str] | None = None,
        kind: str = "",
        buffer: Buffer | None = None,
        legacy: bool = False,
    ) -> Image:
        """`channels` is an order and a type, such as ("RGBA", "HALF_FLOAT").

        The last length of an array counts its layers. `legacy` takes OpenCL 1.1's calls.
        """
        format = constants.CHANNEL_ORDER[channels[0]], constants.CHANNEL_TYPE[channels[1]]
        kind, bits = kind or f"{len(size)}D", _memory_flags(flags, host)
        pitches = _three(pitches or ())[:2]
        if legacy:
            layout = *size, *pitches[: len(size) - 1], host
            return self._create(Image(size), f"clCreateImage{kind}", CONTEXT, bits, format, *layout)
        sides = (*_three(size[:-1], 1), size[-1]) if "ARRAY" in kind else (*_three(size, 1), 0)
        description = constants.MEMORY_TYPE[f"IMAGE{kind}"], *sides, *pitches, 0, 0, buffer
        return self._create(Image(size), "clCreateImage", CONTEXT, bits, format, description, host)

    # Transfers

    def write(self, buffer: Buffer, data: Array, offset: int = 0, order: Order = IN_ORDER) -> None:
        self.command("WriteBuffer", order, buffer, _blocks(order), offset, data.nbytes, data)

    def read(self, buffer: Buffer, into: Array, offset: int = 0, order: Order = IN_ORDER) -> None:
        self.command("ReadBuffer", order, buffer, _blocks(order), offset, into.nbytes, into)

    @contextmanager
    def overlapping(self) -> Iterator[None]:
        """Each `transfer` may end only with the block, which spares a wait for each.

        Until then, nothing may change their arrays or use what they bring.
        """
        self._batching.overlaps = True
        try:
            yield
        finally:
            self._batching.overlaps = False
            if self._in_transit:
                self.finish()
                # Not after an error or Ctrl-C, when the driver may still be using them.
                self._in_transit.clear()

    def transfer(self, buffer: Buffer, data: Array, *, reads: bool) -> None:
        usable = data.flags.carray if reads else data.flags.c_contiguous
        if self._direct and self._batching.overlaps and usable and buffer in self._checks.live:
            # NVIDIA's driver takes up to 70 µs longer over a read that does not block.
            blocks = reads and self.device.kind != "cpu"
            self._in_transit.append(data)
            self._direct.transfer(buffer, data, reads, blocks)
            if blocks:
                self._in_transit.clear()
        else:
            (self.read if reads else self.write)(buffer, data)

    def copy(
        self,
        source: Buffer,
        target: Buffer,
        size: int,
        source_offset: int = 0,
        target_offset: int = 0,
        order: Order = IN_ORDER,
    ) -> None:
        self.command("CopyBuffer", order, source, target, source_offset, target_offset, size)

    def fill(
        self, buffer: Buffer, pattern: Array, offset: int, size: int, order: Order = IN_ORDER
    ) -> None:
        self.command("FillBuffer", order, buffer, pattern, pattern.nbytes, offset, size)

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
            box = _rectangles(at_target, at_source, region)
            self.command("WriteBufferRect", order, target, _blocks(order), *box, source)
        elif not isinstance(target, Buffer):
            box = _rectangles(at_source, at_target, region)
            self.command("ReadBufferRect", order, source, _blocks(order), *box, target)
        else:
            box = _rectangles(at_source, at_target, region)
            self.command("CopyBufferRect", order, source, target, *box)

    def write_image(
        self, image: Image, data: Array, region: Shape, at: Rectangle, order: Order = IN_ORDER
    ) -> None:
        """`at` holds the origin in the image and the pitches of `data`."""
        box = _three(at.origin), _three(region, 1), *at.pitches
        self.command("WriteImage", order, image, _blocks(order), *box, data)

    def read_image(
        self, image: Image, into: Array, region: Shape, at: Rectangle, order: Order = IN_ORDER
    ) -> None:
        box = _three(at.origin), _three(region, 1), *at.pitches
        self.command("ReadImage", order, image, _blocks(order), *box, into)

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
        start, end = (_three(x) if isinstance(x, Sequence) else x for x in (at_source, at_target))
        if isinstance(target, Buffer):
            self.command("CopyImageToBuffer", order, source, target, start, _three(region, 1), end)
        else:
            name = "CopyBufferToImage" if isinstance(source, Buffer) else "CopyImage"
            self.command(name, order, source, target, start, end, _three(region, 1))

    def fill_image(
        self, image: Image, colour: Array, origin: Shape, region: Shape, order: Order = IN_ORDER
    ) -> None:
        """`colour` is four 32-bit values, however many channels the image has."""
        self.command("FillImage", order, image, colour, _three(origin), _three(region, 1))

    # Maps

    def map(
        self, buffer: Buffer, flags: Sequence[str], offset: int, size: int, order: Order = IN_ORDER
    ) -> Map:
        mapped = Map(buffer, set(flags) != {"READ"}, size=size)
        blocks, bits = int(order.blocking), constants.MAP_FLAGS.joined(flags)
        self.command("MapBuffer", order, buffer, blocks, bits, offset, size, gives=mapped)
        return mapped

    def map_image(
        self,
        image: Image,
        flags: Sequence[str],
        origin: Shape,
        region: Shape,
        pixel_size: int,
        order: Order = IN_ORDER,
    ) -> Map:
        mapped, bits = Map(image, set(flags) != {"READ"}), constants.MAP_FLAGS.joined(flags)
        box = _three(origin), _three(region, 1), *mapped.pitches
        self.command("MapImage", order, image, int(order.blocking), bits, *box, gives=mapped)
        self.settle()
        width, height, depth = _three(region, 1)
        size = (depth - 1) * mapped.slice_pitch + (height - 1) * mapped.row_pitch
        mapped.size = size + width * pixel_size if all(region) else 0
        return mapped

    def unmap(self, mapped: Map, order: Order = IN_ORDER) -> None:
        """If this fails, the map still stands."""
        self.command("UnmapMemObject", order, mapped.of, mapped)
        if not self._batching.on:
            try:
                self.settle()
            except DriverError:
                self._checks.live.add(mapped)
                raise

    # Programs

    def build(self, source: str | bytes, options: str) -> Program:
        """`source` is OpenCL C, or a binary that this driver gave."""
        if isinstance(source, str):
            program = Program(options, source)
            self._create(program, "clCreateProgramWithSource", CONTEXT, 1, (source,), None)
        else:
            binary = 1, (DEVICE,), (len(source),), (np.frombuffer(source, np.uint8),), None
            program = self._create(Program(options), "clCreateProgramWithBinary", CONTEXT, *binary)
        try:
            self.call("clBuildProgram", program, 1, (DEVICE,), options, None, None)
            self.settle()
        except DriverError as error:
            if error.call != "clBuildProgram":
                self._checks.discard(program)
                raise
            log = self.build_log(program)
            self._checks.discard(program)
            raise DriverError(error.call, error.code, error.status, log) from None
        return program

    def build_log(self, program: Program) -> str:
        # Past the layers, so that the build stays the last call that they saw.
        with suppress(DriverError):
            return queries.info(self._transport, "ProgramBuild", "LOG", program, DEVICE)
        return ""

    def binary(self, program: Program) -> bytes:
        return queries.binary_of(self._checks, program)

    def create_kernel(self, program: Program, name: str) -> Kernel:
        return self._create(Kernel(name, program.options, program), "clCreateKernel", program, name)

    def query_kernel(self, kernel: Kernel, name: str) -> Any:
        return queries.info(self._checks, "KernelWorkGroup", name, kernel, DEVICE)

    def query_argument(self, kernel: Kernel, index: int, name: str) -> Any:
        return queries.info(self._checks, "KernelArg", name, kernel, index)

    def max_group_size(self, kernel: Kernel) -> int:
        return self.query_kernel(kernel, "WORK_GROUP_SIZE")

    def set_argument(self, kernel: Kernel, index: int, argument: Argument) -> None:
        live = self._checks.live
        sound = argument in live if isinstance(argument, Handle) else type(argument) is not Local
        if self._direct and sound and kernel in live:
            self._direct.set_argument(kernel, index, argument)
        else:
            self.set_arguments(kernel, argument, first=index)

    def set_arguments(self, kernel: Kernel, *arguments: Argument, first: int = 0) -> None:
        make, function = self._checks.make, CALLS["clSetKernelArg"]
        for index, argument in enumerate(arguments, first):
            given: tuple[object, object]
            if isinstance(argument, np.generic):
                given = argument.nbytes, argument
            elif isinstance(argument, Handle):
                given = HANDLE_SIZE, (argument,)
            elif isinstance(argument, Local):
                given = argument.size, None
            else:
                given = argument.nbytes, np.ascontiguousarray(argument)
            make(Call(function, (kernel, index, *given)))

    def launch(
        self,
        kernel: Kernel,
        size: Shape,
        group: Shape | None,
        offset: Shape | None = None,
        order: Order = IN_ORDER,
    ) -> None:
        self.command("NDRangeKernel", order, *_range(kernel, size, group, offset))

    def launch_in_line(self, kernel: Kernel, size: int, group: int) -> None:
        """In one dimension and in order, and so with less work for the host."""
        if self._direct and kernel in self._checks.live:
            self._direct.launch(kernel, size, group)
        else:
            self.launch(kernel, (size,), (group,))

    def launcher(self, launches: Sequence[tuple[Kernel, Shape, Shape]]) -> Callable[[], None]:
        """Makes these launches in turn, with as little as can be between them.

        The caller keeps the kernels for as long as it uses the result.
        """
        name = "clEnqueueNDRangeKernel"

        @cache
        def direct() -> Callable[[], None]:
            for kernel, *_ in launches:
                self._checks.require(kernel)
            calls = [Call.of(name, QUEUE, *_range(*launch), 0, None, None) for launch in launches]
            return self._transport.prepare(calls)

        def launch_all() -> None:
            if self._unminded:
                direct()()
            else:
                for launch in launches:
                    self.launch(*launch)

        return launch_all

    # Queues and lifetime

    def create_queue(self, properties: Sequence[str] = ()) -> Queue:
        bits = constants.QUEUE_PROPERTIES.joined(properties)
        return self._create(Queue(), "clCreateCommandQueue", CONTEXT, DEVICE, bits)

    def flush(self, queue: Queue | None = None) -> None:
        self.call("clFlush", queue or QUEUE)

    def finish(self, queue: Queue | None = None) -> None:
        self.call("clFinish", queue or QUEUE)

    def wait(self, *events: Event) -> None:
        self.call("clWaitForEvents", len(events), events)

    def seconds_of(self, event: Event) -> float:
        """How long a finished command of a profiling queue ran."""
        start, end = (
            queries.info(self._checks, "EventProfiling", key, event) for key in ("START", "END")
        )
        return (end - start) / 1e9

    def release(self, handle: Handle) -> None:
        """Never raises for the driver's sake: clean-up must not hide the error that led to it."""
        self._checks.require(handle)
        if handle.released_by:
            with suppress(DriverError):
                self.call(handle.released_by, handle)
                return
        self._checks.discard(handle)

    def close(self) -> None:
        """Release the context and all that is left in it. No call may follow."""
        self._checks.live.clear()
        self._transport.close()

    def _create(self, handle: _Handle, name: str, *arguments: Any) -> _Handle:
        self.call(name, *arguments, gives=handle)
        return handle

    def _stack(self, layers: list[Layer]) -> None:
        self._layers = sorted(layers, key=lambda layer: layer.depth)
        self._unminded = not any(layer.minds_launches for layer in layers)
        self._direct = self._transport.direct if len(layers) == 1 else None
        for layer, inner in zip(self._layers, [*self._layers[1:], self._transport], strict=True):
            layer.inner = inner


def _memory_flags(flags: Sequence[str] | None, host: Array | None) -> int:
    if flags is None:
        flags = ["READ_WRITE"] if host is None else ["READ_WRITE", "USE_HOST_PTR"]
    return constants.MEMORY_FLAGS.joined(flags)


def _blocks(order: Order) -> int:
    """Without an event, nothing could tell when the host's memory is free again."""
    return int(order.blocking or not order.signals)


def _three(values: Sequence[int], rest: int = 0) -> Shape:
    return (*values, rest, rest, rest)[:3]


def _rectangles(first: Rectangle, second: Rectangle, region: Shape) -> tuple[object, ...]:
    origins = _three(first.origin), _three(second.origin)
    return *origins, _three(region, 1), *first.pitches, *second.pitches


def _range(
    kernel: Kernel, size: Shape, group: Shape | None, offset: Shape | None = None
) -> tuple[object, ...]:
    return kernel, len(size), *(tuple(shape) if shape else None for shape in (offset, size, group))
