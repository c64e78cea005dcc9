"""The call table: one row for each OpenCL call that clproof makes or watches.

Transports, layers, the trace, the C printer, the agent and the capture library all derive from it.
What a call means is in `reference/`. Khronos's registry has no lengths for pointers, so the table
is ours.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from clproof.engine.opencl import constants as names
from clproof.engine.opencl.parameters import (
    Added,
    Callback,
    Extent,
    Function,
    Kind,
    List,
    Memory,
    Note,
    Null,
    Number,
    Object,
    Out,
    Properties,
    Struct,
    Text,
)

CALLS: dict[str, Function] = {}
LAUNCHES = ("clEnqueueNDRangeKernel", "clEnqueueTask")
BUILDS = ("clBuildProgram", "clCompileProgram", "clLinkProgram")
POINTER_CALLS: dict[str, Function] = {}
"""Those of shared virtual memory, and of Intel's unified shared memory, which is only watched.
A watched program's are never made again, since such memory may hold pointers."""

SIZE, UINT, ULONG = Number("size_t"), Number("cl_uint"), Number("cl_ulong")
INT = Number("cl_int")
PLATFORM, DEVICE = Object("cl_platform_id", "platform"), Object("cl_device_id", "device")
CONTEXT, QUEUE = Object("cl_context", "context"), Object("cl_command_queue", "queue")
BUFFER, IMAGE = Object("cl_mem", "buffer"), Object("cl_mem", "image")
PROGRAM, KERNEL = Object("cl_program", "program"), Object("cl_kernel", "kernel")
EVENT, MAP = Object("cl_event", "event"), Object("void *", "map")
SAMPLER = Object("cl_sampler", "sampler")
COMMAND_BUFFER = Object("cl_command_buffer_khr", "command_buffer")
LOOKUP = Function(
    "clGetExtensionFunctionAddressForPlatform",
    {"platform": PLATFORM, "name": Text()},
    returns="void *",
)
"""Whatever makes the call of an extension makes this one first. It is in no trace."""
TRIPLE = List(SIZE, 3)
IMAGE_TYPE = Number("cl_uint", names.MEMORY_TYPE)
IMAGE_FORMAT = Struct(
    "cl_image_format",
    {
        "image_channel_order": Number("cl_uint", names.CHANNEL_ORDER),
        "image_channel_data_type": Number("cl_uint", names.CHANNEL_TYPE),
    },
)
_SIDES = ("width", "height", "depth", "array_size", "row_pitch", "slice_pitch")
IMAGE_DESCRIPTION = Struct(
    "cl_image_desc",
    {
        "image_type": IMAGE_TYPE,
        **{f"image_{side}": SIZE for side in _SIDES},
        **{"num_mip_levels": UINT, "num_samples": UINT, "buffer": BUFFER},
    },
)

_BOOL = Number("cl_uint", names.BOOLEAN)
_MEMORY_FLAGS = Number("cl_ulong", names.MEMORY_FLAGS)
_MAP_FLAGS = Number("cl_ulong", names.MAP_FLAGS)
_RECTANGLE = Extent("rectangle", ("host_origin", "region", "host_row_pitch", "host_slice_pitch"))
_PIXELS = Extent("pixels", ("image", "region", "row_pitch", "slice_pitch"))
_RANGE = List(SIZE, "work_dim")
_PROPERTIES, _DATA = Properties(ULONG), Null("void *")


def _call(name: str, gives: Object | None = None, waits: bool = False, /, **kinds: Kind) -> None:
    CALLS[name] = Function(name, kinds, gives, waits)


def _waiting(name: str, /, **kinds: Kind) -> None:
    _call(name, None, True, **kinds)


def _command(name: str, gives: Object | None = None, /, **kinds: Kind) -> None:
    order: dict[str, Kind] = {"num_events": UINT, "events": List(EVENT, "num_events")}
    _call(f"clEnqueue{name}", gives, queue=QUEUE, **kinds, **order, event=Out(EVENT))


def _without_status(name: str, gives: Object | None = None, /, **kinds: Kind) -> None:
    CALLS[name] = Function(name, kinds, gives, returns=gives.c if gives else "void")


def _recording(name: str, /, **kinds: Kind) -> None:
    # A launch has always had properties.
    listed = Null("const cl_ulong *") if "kernel" in kinds else Added("const cl_ulong *", (0, 9, 5))
    _call(
        f"clCommand{name}KHR",
        command_buffer=COMMAND_BUFFER,
        queue=Null(QUEUE.c),
        properties=listed,
        **kinds,
        num_sync_points=UINT,
        sync_points=List(UINT, "num_sync_points"),
        sync_point=Out(UINT),
        mutable=Null("void *"),
    )


def _query(name: str, keys: names.Family, /, **kinds: Kind) -> None:
    answer: dict[str, Kind] = {"size": SIZE, "value": Memory("size", "out"), "needed": Out(SIZE)}
    _call(f"clGet{name}Info", **kinds, key=Number("cl_uint", keys), **answer)


def _listing(name: str, element: str, /, **kinds: Kind) -> None:
    found = Memory(Extent("entries", ("num_entries",)), "out", element)
    _call(f"clGet{name}", **kinds, num_entries=UINT, entries=found, count=Out(UINT))


def _counting(name: str, kind: Object, noun: str = "") -> None:
    _call(f"clRetain{name}", **{noun or kind.noun: replace(kind, effect="retains")})
    _call(f"clRelease{name}", **{noun or kind.noun: replace(kind, effect="releases")})


@contextmanager
def _needing(needs: str, table: dict[str, Function] = CALLS) -> Iterator[None]:
    known = len(CALLS)
    yield
    table.update({name: replace(CALLS.pop(name), needs=needs) for name in list(CALLS)[known:]})


def _rectangles(first: str, second: str) -> dict[str, Kind]:
    pitches = (f"{side}_{of}_pitch" for side in (first, second) for of in ("row", "slice"))
    box = (f"{first}_origin", f"{second}_origin", "region")
    return {**dict.fromkeys(box, TRIPLE), **dict.fromkeys(pitches, SIZE)}


_DEVICES: dict[str, Kind] = {"num_devices": UINT, "devices": List(DEVICE, "num_devices")}
_REGION: dict[str, Kind] = {"origin": TRIPLE, "region": TRIPLE}
_SPAN: dict[str, Kind] = {"offset": SIZE, "size": SIZE}
_PITCHES: dict[str, Kind] = {"row_pitch": SIZE, "slice_pitch": SIZE}
_NOTIFY_ERROR: dict[str, Kind] = {
    "notify": Callback("void (*)(const char *, const void *, size_t, void *)"),
    "data": _DATA,
}
_NOTIFY_BUILT: dict[str, Kind] = {"notify": Callback("void (*)(cl_program, void *)"), "data": _DATA}
_CONTEXT_PROPERTIES = Properties(Number("intptr_t"))
_DEVICE_TYPE = Number("cl_ulong", names.DEVICE_TYPE)
_NEW_BUFFER: dict[str, Kind] = {
    "flags": _MEMORY_FLAGS,
    "size": SIZE,
    "host": Memory("size", "kept"),
}
_NEW_IMAGE: dict[str, Kind] = {
    "flags": _MEMORY_FLAGS,
    "format": IMAGE_FORMAT,
    "description": IMAGE_DESCRIPTION,
    "host": Memory(Extent("image", ("format", "description")), "kept"),
}
_POINTER, _SOURCE = Number("void *"), Number("const void *")
_SHARED = Object(_POINTER.c, "shared")
_PATTERN: dict[str, Kind] = {"pattern": Memory("pattern_size", "copied"), "pattern_size": SIZE}
_SVM_IN, _SVM_OUT = Memory("size", "in", shared="used"), Memory("size", "out", shared="used")
_SVM_FREED = Memory(0, "kept", shared="freed")
_NEW_SHARED: dict[str, Kind] = {"properties": _PROPERTIES, "size": SIZE, "alignment": UINT}

# The formatter would give each parameter a line of its own.
# fmt: off
_listing("PlatformIDs", PLATFORM.c)
_listing("DeviceIDs", DEVICE.c, platform=PLATFORM, type=_DEVICE_TYPE)
_listing("SupportedImageFormats", IMAGE_FORMAT.name, context=CONTEXT, flags=_MEMORY_FLAGS,
         type=IMAGE_TYPE)
_query("Platform", names.PLATFORM_INFO, platform=PLATFORM)
_query("Device", names.DEVICE_INFO, device=DEVICE)
_query("Program", names.PROGRAM_INFO, program=PROGRAM)
_query("ProgramBuild", names.BUILD_INFO, program=PROGRAM, device=DEVICE)
_query("KernelWorkGroup", names.GROUP_INFO, kernel=KERNEL, device=DEVICE)
_query("EventProfiling", names.PROFILING_INFO, event=EVENT)
_query("Context", names.CONTEXT_INFO, context=CONTEXT)
_query("CommandQueue", names.QUEUE_INFO, queue=QUEUE)
_query("MemObject", names.MEMORY_INFO, memory=BUFFER)
_query("Image", names.IMAGE_INFO, image=IMAGE)
_query("Sampler", names.SAMPLER_INFO, sampler=SAMPLER)
_query("Kernel", names.KERNEL_INFO, kernel=KERNEL)
_query("KernelArg", names.ARGUMENT_INFO, kernel=KERNEL, index=UINT)
_query("Event", names.EVENT_INFO, event=EVENT)

_call("clCreateContext", CONTEXT, properties=_CONTEXT_PROPERTIES, **_DEVICES, **_NOTIFY_ERROR)
_call("clCreateContextFromType", CONTEXT, properties=_CONTEXT_PROPERTIES, type=_DEVICE_TYPE,
      **_NOTIFY_ERROR)
_call("clCreateCommandQueue", QUEUE, context=CONTEXT, device=DEVICE,
      properties=Number("cl_ulong", names.QUEUE_PROPERTIES))
_call("clCreateBuffer", BUFFER, context=CONTEXT, **_NEW_BUFFER)
_call("clCreateSubBuffer", BUFFER, parent=BUFFER, flags=_MEMORY_FLAGS,
      type=Number("cl_uint", names.BUFFER_CREATE_TYPE), region=List(SIZE, 2, "const void *"))
_call("clCreateImage", IMAGE, context=CONTEXT, **_NEW_IMAGE)
_call("clCreateImage2D", IMAGE, context=CONTEXT, flags=_MEMORY_FLAGS, format=IMAGE_FORMAT,
      width=SIZE, height=SIZE, row_pitch=SIZE,
      host=Memory(Extent("plane", ("format", "width", "height", "row_pitch")), "kept"))
_call("clCreateImage3D", IMAGE, context=CONTEXT, flags=_MEMORY_FLAGS, format=IMAGE_FORMAT,
      width=SIZE, height=SIZE, depth=SIZE, **_PITCHES,
      host=Memory(Extent("solid", ("format", "width", "height", "depth", *_PITCHES)), "kept"))
_call("clCreateSampler", SAMPLER, context=CONTEXT, normalized=_BOOL,
      addressing=Number("cl_uint", names.ADDRESSING), filter=Number("cl_uint", names.FILTER))

_call("clCreateProgramWithSource", PROGRAM, context=CONTEXT, count=UINT,
      strings=List(Text(is_source=True), "count", "const char **"),
      lengths=Null("const size_t *"))
_call("clCreateProgramWithBinary", PROGRAM, context=CONTEXT, **_DEVICES,
      lengths=List(SIZE, "num_devices"),
      binaries=List(Memory("lengths", "copied"), "num_devices", "const unsigned char **"),
      statuses=Null("cl_int *"))
_waiting("clBuildProgram", program=PROGRAM, **_DEVICES, options=Text(), **_NOTIFY_BUILT)
_waiting("clCompileProgram", program=PROGRAM, **_DEVICES, options=Text(), num_headers=UINT,
         headers=List(PROGRAM, "num_headers"),
         header_names=List(Text(), "num_headers", "const char **"), **_NOTIFY_BUILT)
_call("clLinkProgram", PROGRAM, True, context=CONTEXT, **_DEVICES, options=Text(), count=UINT,
      programs=List(PROGRAM, "count"), **_NOTIFY_BUILT)
_call("clCreateKernelsInProgram", program=PROGRAM, num_entries=UINT,
      entries=Memory(Extent("entries", ("num_entries",)), "out", KERNEL.c), count=Out(UINT))
_call("clCreateKernel", KERNEL, program=PROGRAM, name=Text())
_call("clSetKernelArg", kernel=KERNEL, index=UINT, size=SIZE, value=Memory("size", "copied"))
_command("NDRangeKernel", kernel=KERNEL, work_dim=UINT, offset=_RANGE, size=_RANGE, group=_RANGE)
_command("Task", kernel=KERNEL)

_command("ReadBuffer", buffer=BUFFER, blocking=_BOOL, **_SPAN, host=Memory("size", "out"))
_command("WriteBuffer", buffer=BUFFER, blocking=_BOOL, **_SPAN, host=Memory("size", "in"))
_command("CopyBuffer", src=BUFFER, dst=BUFFER, src_offset=SIZE, dst_offset=SIZE, size=SIZE)
_command("FillBuffer", buffer=BUFFER, **_PATTERN, **_SPAN)
_command("ReadBufferRect", buffer=BUFFER, blocking=_BOOL, **_rectangles("buffer", "host"),
         host=Memory(_RECTANGLE, "out"))
_command("WriteBufferRect", buffer=BUFFER, blocking=_BOOL, **_rectangles("buffer", "host"),
         host=Memory(_RECTANGLE, "in"))
_command("CopyBufferRect", src=BUFFER, dst=BUFFER, **_rectangles("src", "dst"))
_command("ReadImage", image=IMAGE, blocking=_BOOL, **_REGION, **_PITCHES,
         host=Memory(_PIXELS, "out"))
_command("WriteImage", image=IMAGE, blocking=_BOOL, **_REGION, **_PITCHES,
         host=Memory(_PIXELS, "in"))
_command("FillImage", image=IMAGE, colour=Memory(16, "copied"), **_REGION)
_command("CopyImage", src=IMAGE, dst=IMAGE, src_origin=TRIPLE, dst_origin=TRIPLE, region=TRIPLE)
_command("CopyImageToBuffer", src=IMAGE, dst=BUFFER, **_REGION, offset=SIZE)
_command("CopyBufferToImage", src=BUFFER, dst=IMAGE, offset=SIZE, **_REGION)
_command("MapBuffer", MAP, buffer=BUFFER, blocking=_BOOL, flags=_MAP_FLAGS, **_SPAN)
_command("MapImage", MAP, image=IMAGE, blocking=_BOOL, flags=_MAP_FLAGS, **_REGION,
         row_pitch=Out(SIZE), slice_pitch=Out(SIZE))
_command("UnmapMemObject", memory=BUFFER, map=replace(MAP, effect="releases"))
_command("MigrateMemObjects", count=UINT, objects=List(BUFFER, "count"),
         flags=Number("cl_ulong", names.MIGRATION_FLAGS))
_command("MarkerWithWaitList")
_command("BarrierWithWaitList")
_call("clEnqueueMarker", queue=QUEUE, event=Out(EVENT))
_call("clEnqueueBarrier", queue=QUEUE)
_call("clEnqueueWaitForEvents", queue=QUEUE, num_events=UINT, events=List(EVENT, "num_events"))
_call("clCreateUserEvent", EVENT, context=CONTEXT)
_call("clSetUserEventStatus", event=EVENT, state=INT)
_call("clSetEventCallback", event=EVENT, state=INT,
      notify=Callback("void (*)(cl_event, cl_int, void *)", "note_event"), data=Note(_DATA.c))
_call("clSetMemObjectDestructorCallback", memory=BUFFER,
      notify=Callback("void (*)(cl_mem, void *)"), data=_DATA)

_call("clFlush", queue=QUEUE)
_waiting("clFinish", queue=QUEUE)
_waiting("clWaitForEvents", num_events=UINT, events=List(EVENT, "num_events"))
_counting("Program", PROGRAM)
_counting("Kernel", KERNEL)
_counting("MemObject", BUFFER, "memory")
_counting("Sampler", SAMPLER)
_counting("Event", EVENT)
_counting("CommandQueue", QUEUE)
_counting("Context", CONTEXT)
_counting("Device", DEVICE)

with _needing("2.0"):
    _call("clCreateCommandQueueWithProperties", QUEUE, context=CONTEXT, device=DEVICE,
          properties=_PROPERTIES)
    _call("clCreateSamplerWithProperties", SAMPLER, context=CONTEXT, properties=_PROPERTIES)
with _needing("cl_khr_command_buffer"):
    _call("clCreateCommandBufferKHR", COMMAND_BUFFER, num_queues=UINT,
          queues=List(QUEUE, "num_queues"), properties=_PROPERTIES)
    _recording("NDRangeKernel", kernel=KERNEL, work_dim=UINT, offset=_RANGE, size=_RANGE,
               group=_RANGE)
    _recording("CopyBuffer", src=BUFFER, dst=BUFFER, src_offset=SIZE, dst_offset=SIZE, size=SIZE)
    _recording("CopyBufferRect", src=BUFFER, dst=BUFFER, **_rectangles("src", "dst"))
    _recording("FillBuffer", buffer=BUFFER, **_PATTERN, **_SPAN)
    _recording("BarrierWithWaitList")
    _call("clFinalizeCommandBufferKHR", command_buffer=COMMAND_BUFFER)
    _call("clEnqueueCommandBufferKHR", num_queues=UINT,
          queues=List(QUEUE, "num_queues", "cl_command_queue *"), command_buffer=COMMAND_BUFFER,
          num_events=UINT, events=List(EVENT, "num_events"), event=Out(EVENT))
    _counting("CommandBufferKHR", COMMAND_BUFFER)
with _needing("2.1"):
    _call("clCreateProgramWithIL", PROGRAM, context=CONTEXT, il=Memory("size", "copied"), size=SIZE)
    _call("clCloneKernel", KERNEL, kernel=KERNEL)
with _needing("cl_khr_il_program"):
    _call("clCreateProgramWithILKHR", PROGRAM, context=CONTEXT, il=Memory("size", "copied"),
          size=SIZE)
with _needing("3.0"):
    _call("clCreateBufferWithProperties", BUFFER, context=CONTEXT, properties=_PROPERTIES,
          **_NEW_BUFFER)
    _call("clCreateImageWithProperties", IMAGE, context=CONTEXT, properties=_PROPERTIES,
          **_NEW_IMAGE)

with _needing("2.0", POINTER_CALLS):
    _without_status("clSVMAlloc", _SHARED, context=CONTEXT,
                    flags=Number("cl_ulong", names.SVM_FLAGS), size=SIZE, alignment=UINT)
    _without_status("clSVMFree", context=CONTEXT, pointer=_SVM_FREED)
    _call("clSetKernelArgSVMPointer", kernel=KERNEL, index=UINT,
          pointer=Memory(0, "in", shared="used"))
    _call("clSetKernelExecInfo", kernel=KERNEL, key=Number("cl_uint", names.EXEC_INFO), size=SIZE,
          value=Memory("size", "copied", shared="listed"))
    _command("SVMFree", count=UINT, pointers=List(_SVM_FREED, "count", "void **"),
             free=Null("void (*)(cl_command_queue, cl_uint, void **, void *)"), data=_DATA)
    _command("SVMMemcpy", blocking=_BOOL, dst=_SVM_OUT, src=_SVM_IN, size=SIZE)
    _command("SVMMemFill", dst=_SVM_OUT, **_PATTERN, size=SIZE)
    _command("SVMMap", blocking=_BOOL, flags=_MAP_FLAGS, pointer=_SVM_OUT, size=SIZE)
    _command("SVMUnmap", pointer=Memory(0, "kept", shared="used"))
with _needing("2.1", POINTER_CALLS):
    _command("SVMMigrateMem", count=UINT,
             pointers=List(Memory(0, "in", shared="used"), "count", "const void **"),
             sizes=List(SIZE, "count"), flags=Number("cl_ulong", names.MIGRATION_FLAGS))
CALLS.update(POINTER_CALLS)
with _needing("cl_intel_unified_shared_memory", POINTER_CALLS):
    _call("clHostMemAllocINTEL", _SHARED, context=CONTEXT, **_NEW_SHARED)
    _call("clDeviceMemAllocINTEL", _SHARED, context=CONTEXT, device=DEVICE, **_NEW_SHARED)
    _call("clSharedMemAllocINTEL", _SHARED, context=CONTEXT, device=DEVICE, **_NEW_SHARED)
    _call("clMemFreeINTEL", context=CONTEXT, pointer=_POINTER)
    _waiting("clMemBlockingFreeINTEL", context=CONTEXT, pointer=_POINTER)
    _call("clGetMemAllocInfoINTEL", context=CONTEXT, pointer=_SOURCE, key=UINT, size=SIZE,
          value=Memory("size", "out"), needed=Out(SIZE))
    _call("clSetKernelArgMemPointerINTEL", kernel=KERNEL, index=UINT, pointer=_SOURCE)
    _command("MemcpyINTEL", blocking=_BOOL, dst=_POINTER, src=_SOURCE, size=SIZE)
    _command("MemFillINTEL", dst=_POINTER, **_PATTERN, size=SIZE)
    _command("MemsetINTEL", dst=_POINTER, value=INT, size=SIZE)
# fmt: on
