"""Which uses each kind of case puts to the test. A test has the uses of the cases that it runs."""

from collections.abc import Iterable, Iterator
from functools import singledispatch

import numpy as np

from clproof.engine.devices.device import Device
from clproof.engine.memory.storage import NATIVE, storage_type
from clproof.engine.opencl.trace import builds
from clproof.harness.cases.builds import BuildCase
from clproof.harness.cases.compiler import KernelCase
from clproof.harness.cases.device import DeviceCase
from clproof.harness.cases.graph import GraphCase
from clproof.harness.cases.invalid import InvalidCase
from clproof.harness.cases.lifetime import LifetimeCase
from clproof.harness.cases.math.builtin import BuiltinCase
from clproof.harness.cases.math.calls import groups, lanewise
from clproof.harness.cases.math.calls.call import met_by
from clproof.harness.cases.math.calls.case import CallsCase
from clproof.harness.cases.math.image import PixelCase, SamplerCase
from clproof.harness.cases.memory.bandwidth import BandwidthCase
from clproof.harness.cases.memory.image_queries import ImageQueryCase
from clproof.harness.cases.memory.program import MemoryCase
from clproof.harness.cases.memory.soak import DeviceSoakCase, SoakCase
from clproof.harness.cases.memory.texels import TexelCase
from clproof.harness.cases.model import ModelCase
from clproof.harness.cases.op import OpCase
from clproof.harness.cases.order.script import OrderCase
from clproof.harness.cases.runtime import caching, crowding, mishaps
from clproof.harness.cases.runtime.case import SCENARIOS, RuntimeCase
from clproof.harness.cases.svm.program import SvmCase
from clproof.harness.cases.third_party import ThirdPartyCase
from clproof.harness.cases.watched.replay import ReplayCase
from clproof.harness.core import uses
from clproof.harness.core.case import Case
from clproof.harness.core.wrapper import innermost
from clproof.reference.builds.linking import Linking
from clproof.reference.builds.options import Options
from clproof.reference.compiler.needs import needs
from clproof.reference.compiler.syntax import walk
from clproof.reference.math import options
from clproof.reference.math.allowed import HALF, TYPE_NAMES
from clproof.reference.math.conversions import HalfAccess
from clproof.reference.memory.program import Buffer, Image, MemoryObject, SubBuffer
from clproof.reference.ops import OPS
from clproof.reference.shapes import DType
from clproof.reference.svm.program import Allocate, CreateSubBuffer, Map

_COMPUTED = {
    "float": uses.FP32,
    "half": uses.FP16_ARITHMETIC,
    "char": uses.INT8,
    "uchar": uses.INT8,
}
_PRECISIONS = {"fp32": uses.FP32, "fp16": uses.FP16_STORAGE, NATIVE: uses.FP16_ARITHMETIC}
_LAYOUTS = {"buffer": uses.BUFFERS, "image": uses.IMAGES}
_OBJECTS = {Buffer: uses.BUFFERS, SubBuffer: uses.SUB_BUFFERS, Image: uses.IMAGES}
_RELAXING = {options.RELAXED, options.UNSAFE, options.FINITE}
_RELAXING |= {options.MAD, options.NO_SIGNED_ZEROS, options.FLUSH}
_PROBES = {
    "allocation_size": uses.BUFFERS,
    "base_alignment": uses.BUFFERS,
    "binary": uses.BINARIES,
    "cl_khr_byte_addressable_store": uses.INT8,
    "cl_khr_fp16": uses.FP16_ARITHMETIC,
    "image_arguments": uses.IMAGES,
    "image_functions": uses.IMAGES,
    "image_in_helper": uses.IMAGES,
    "image_size": uses.IMAGES,
    "samplerless_in_helper": uses.IMAGES,
}
_CYCLES = {"sub-buffer": uses.SUB_BUFFERS, "image": uses.IMAGES, "map": uses.MAPPING}
_CYCLES |= {"queue": uses.QUEUES}
_LOADING_BINARIES = (
    *caching.SCENARIOS,
    *crowding.SCENARIOS,
    mishaps.driver_update,
    mishaps.half_written_caches,
)
# Parts of the names of calls.
_CALLS = {
    "CreateBuffer": uses.BUFFERS,
    "CreateImage": uses.IMAGES,
    "CreateSubBuffer": uses.SUB_BUFFERS,
    "EnqueueMap": uses.MAPPING,
    "WithBinary": uses.BINARIES,
}


def uses_of(case: Case) -> frozenset[str]:
    return frozenset(filter(None, declared(innermost(case))))


def types_of(case: Case) -> frozenset[str]:
    """The uses that a failure needs although its case has not been shrunk: a built-in's type."""
    is_call = isinstance(innermost(case), BuiltinCase | CallsCase)
    return uses_of(case) & {uses.FP16_ARITHMETIC, uses.INT8} if is_call else frozenset()


def lacks(device: Device) -> dict[str, str]:
    """Each use that the device does not offer, with what it lacks."""
    offers = {
        uses.FP16_ARITHMETIC: (device.half_arithmetic, "the device lacks cl_khr_fp16"),
        uses.IMAGES: (device.images, "the device has no images"),
        uses.SUB_GROUPS: (met_by(groups.ANY_SUB_GROUPS, device), "the device has no sub-groups"),
    }
    return {use: lack for use, (offered, lack) in offers.items() if not offered}


@singledispatch
def declared(case: Case) -> Iterable[str | None]:
    """Each kind of case that a suite runs registers here, as a test checks. None is no use."""
    return ()


@declared.register
def _op(case: OpCase) -> Iterator[str | None]:
    yield _LAYOUTS[case.layout]
    # The other inputs of a float op may be indices or a mask, and of a quantised one its scales.
    dtypes = [given.data.dtype for given in case.inputs if given]
    if "Quantize" in case.op or any(_computed(dtype) == uses.INT8 for dtype in dtypes):
        yield uses.INT8
    for stored in {storage_type(dtype, case.precision) for dtype in dtypes if dtype.kind == "f"}:
        native = case.precision == NATIVE and OPS[case.op].native
        yield uses.FP16_STORAGE if stored == HALF and not native else _computed(stored)


@declared.register
def _invalid(case: InvalidCase) -> Iterable[str]:
    return ()


@declared.register
def _graph(case: GraphCase | ModelCase) -> Iterable[str]:
    return _PRECISIONS[case.precision], _LAYOUTS[case.layout]


@declared.register
def _third_party(case: ThirdPartyCase) -> Iterator[str | None]:
    """Whether the engine computes in halves, and in which layout, is its own choice."""
    for x in case.feeds.values():
        halves = x.dtype == HALF or (case.halves and x.dtype.kind == "f")
        yield uses.FP16_STORAGE if halves else _computed(x.dtype)


@declared.register
def _builtin(case: BuiltinCase) -> Iterator[str | None]:
    yield _relaxed(case.options.split())
    if isinstance(case.builtin, HalfAccess):
        yield uses.FP16_STORAGE
    else:
        yield from map(_computed, (case.operands.dtype, case.builtin.result))


@declared.register
def _calls(case: CallsCase) -> Iterator[str | None]:
    if case.family in (groups.SUB_GROUPS.subject, groups.INTEL_SUB_GROUPS.subject):
        yield uses.SUB_GROUPS
    elif case.family == lanewise.DOT_PRODUCTS.subject:
        yield uses.INT8
    else:
        yield _computed(case.operands.dtype)


@declared.register
def _pixels(case: PixelCase | SamplerCase) -> Iterator[str]:
    yield uses.IMAGES
    if "half" in (case.stored, case.texel):
        yield uses.FP16_ARITHMETIC if case.texel == "half" else uses.FP16_STORAGE


@declared.register
def _texels(case: TexelCase) -> Iterator[str]:
    yield from _objects(case.objects)
    if case.suffix == "h" or case.image.channels[1] == "HALF_FLOAT":
        yield uses.FP16_ARITHMETIC if case.suffix == "h" else uses.FP16_STORAGE


@declared.register
def _image_query(case: ImageQueryCase) -> Iterable[str]:
    return _objects(case.objects)


@declared.register
def _memory(case: MemoryCase) -> Iterator[str]:
    yield from _objects(case.program.objects)
    yield from (uses.MAPPING for command in case.program.commands if command.maps)
    yield from (uses.QUEUES for command in case.program.commands if command.queue)


@declared.register
def _svm(case: SvmCase) -> Iterator[str]:
    """Shared virtual memory is none of the uses, so only a program without it has any."""
    kinds = set(map(type, case.program.steps))
    if Allocate not in kinds:
        yield uses.BUFFERS
        yield from [uses.SUB_BUFFERS] * (CreateSubBuffer in kinds) + [uses.MAPPING] * (Map in kinds)


@declared.register
def _order(case: OrderCase) -> Iterator[str]:
    """An out-of-order queue is the other way to let commands overlap."""
    used = {command.queue for command in case.script.commands}
    if len(used) > 1 or any(case.script.queues[queue].out_of_order for queue in used):
        yield uses.QUEUES


@declared.register
def _soak(case: SoakCase) -> Iterable[str | None]:
    return uses.BUFFERS, _CYCLES.get(case.cycle)


@declared.register
def _whole_buffers(case: DeviceSoakCase | BandwidthCase) -> Iterable[str]:
    return [uses.BUFFERS]


@declared.register
def _lifetime(case: LifetimeCase) -> Iterator[str]:
    yield uses.BUFFERS
    acts = {step.act for program in case.programs for step in program}
    yield from [uses.MAPPING] * bool(acts & {"view", "view_read_only"})


@declared.register
def _kernel(case: KernelCase) -> Iterator[str | None]:
    kernel = case.kernel
    yield _relaxed(kernel.build.flags)
    wanted = needs(kernel)
    yield from [uses.IMAGES] * ("images" in wanted) + [uses.SUB_GROUPS] * ("sub-groups" in wanted)
    yield from [uses.FP16_ARITHMETIC] * ("halves" in wanted)
    yield from (uses.FP16_STORAGE for memory in kernel.memories if memory.stored == "half")
    for node in walk((kernel.variables, kernel.functions, kernel.body, kernel.memories)):
        yield _COMPUTED.get(getattr(node, "element", ""))


@declared.register
def _build(case: BuildCase) -> Iterator[str | None]:
    match case.plan:
        case Options(variants=variants):
            yield from (_relaxed(variant.flags) for variant in variants)
        case Linking(units=units, link_flags=flags):
            yield from map(_relaxed, (flags, *(unit.flags for unit in units)))


@declared.register
def _probe(case: DeviceCase) -> Iterable[str | None]:
    return [_PROBES.get(case.probe)]


@declared.register
def _scenario(case: RuntimeCase) -> Iterator[str]:
    yield uses.FP32
    yield from (uses.IMAGES for workload in case.workloads if workload.layout == "image")
    yield from [uses.BINARIES] * (SCENARIOS[case.scenario] in _LOADING_BINARIES)


@declared.register
def _replay(case: ReplayCase) -> Iterator[str | None]:
    """Only its calls tell. A kernel's fault is not put down to the buffers that it is given."""
    names = [step.name for step in case.steps]
    launches = any("Kernel" in name for name in names)
    for part, use in _CALLS.items():
        if any(part in name for name in names) and not (launches and use == uses.BUFFERS):
            yield use
    commands = (step for step in case.steps if step.function.is_command)
    queues = {step["queue"] for step in commands if "queue" in step.function.parameters}
    yield from [uses.QUEUES] * (len(queues) > 1)
    yield from (_relaxed(str(flags).split()) for _, flags in builds(case.steps))


def _objects(objects: Iterable[MemoryObject]) -> Iterator[str]:
    return (_OBJECTS[type(each)] for each in objects)


def _computed(dtype: DType) -> str | None:
    return _COMPUTED.get(TYPE_NAMES.get(np.dtype(dtype), ""))


def _relaxed(flags: Iterable[str]) -> str | None:
    return uses.RELAXED if _RELAXING.intersection(flags) else None
