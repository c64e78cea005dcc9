"""Between a snapshot, which drivers run, and a launch with its source as a tree."""

from collections.abc import Iterator

import numpy as np

from clproof.engine.devices.device import Device
from clproof.engine.opencl.constants import (
    ADDRESSING,
    CHANNEL_ORDER,
    CHANNEL_TYPE,
    FILTER,
    MEMORY_FLAGS,
    MEMORY_TYPE,
)
from clproof.engine.opencl.trace import CONTEXT, DEVICE, GIVEN, Ref, Step
from clproof.harness.triage.deep import launches
from clproof.harness.triage.deep.launches import Picture, Recipe, Span, Store, View
from clproof.harness.triage.deep.snapshot import Results, Snapshot
from clproof.reference.language.launch import Argument, Launch, is_output
from clproof.reference.language.memory import Memory, Pixels
from clproof.reference.language.parsing import parsed
from clproof.reference.language.preprocessing import SourceError, preprocessed
from clproof.reference.language.printing import printed
from clproof.reference.language.syntax import Node, functions
from clproof.reference.math.allowed import FLOAT, HALF
from clproof.reference.math.options import RELAXED, Options
from clproof.reference.math.sampler import Sampler
from clproof.reference.shapes import Array, DType

_PROGRAM = Ref(len(GIVEN) + 1)
_CHANNELS = {CHANNEL_ORDER["R"]: 1, CHANNEL_ORDER["RG"]: 2, CHANNEL_ORDER["RGBA"]: 4}
_DTYPES: dict[int, DType] = {CHANNEL_TYPE["FLOAT"]: FLOAT, CHANNEL_TYPE["HALF_FLOAT"]: HALF}


def program_of(source: str, options: str, device: Device) -> Node:
    return parsed(preprocessed(source, options, _macros(options, device)))


def _macros(options: str, device: Device) -> Iterator[str]:
    versions = {"": device.language.api, "C_": Options.among(options).version}
    yield from (f"__OPENCL_{x}VERSION__={major}{minor}0" for x, (major, minor) in versions.items())
    yield from ("__ENDIAN_LITTLE__", *device.extensions)
    yield from device.language.features if versions["C_"] >= (3, 0) else ()
    yield from ["__IMAGE_SUPPORT__"] * device.images
    yield from ["__EMBEDDED_PROFILE__"] * device.arithmetic.embedded
    yield from ["__FAST_RELAXED_MATH__"] * (RELAXED in options)


def launch_of(snapshot: Snapshot, device: Device) -> tuple[Launch, dict[Memory, View]]:
    """With it comes where each of its memories lies in the snapshot."""
    given, recipe = snapshot.launch, snapshot.launch.recipe
    if recipe.is_binary or not recipe.text:
        raise SourceError("its program has no source")
    program = program_of(recipe.text, recipe.options, device)
    if not (function := functions(program).get(given.kernel)):
        raise SourceError(f"its source does not define {given.kernel}")
    memories: dict[View, Memory] = {}

    def argument(value: View | Step | bytes | int | None, parameter: Node) -> Argument:
        if isinstance(value, View):
            data = snapshot.contents[value.store][value.span.start :][: value.span.size]
            return memories.setdefault(value, Memory(data, _pixels(value.span.picture)))
        if isinstance(value, Step):
            coordinates = "normalized" if value["normalized"] else "int"
            modes = ADDRESSING.name(value["addressing"]), FILTER.name(value["filter"])
            return Sampler(coordinates, *modes)
        is_null = isinstance(value, int) and parameter.type.element.space != "local"
        return 0 if value is None or is_null else value

    pairs = zip(given.arguments, function.parameters, strict=True)
    arguments = {parameter.text: argument(value, parameter) for value, parameter in pairs}
    geometry = given.size, given.group, given.geometry[1]
    launch = Launch(program, given.kernel, recipe.options, arguments, *geometry)
    return launch, {memory: view for view, memory in memories.items()}


def _pixels(picture: Picture | None) -> Pixels | None:
    if not picture:
        return None
    (order, type), (kind, width, height, _, _, pitch, *_) = picture
    if kind != MEMORY_TYPE["IMAGE2D"] or order not in _CHANNELS or type not in _DTYPES or pitch:
        raise SourceError("it takes an image other than a packed 2-D one of floats or halves")
    return Pixels(width, height, _CHANNELS[order], _DTYPES[type])


def recipe_of(source: str, options: str) -> Recipe:
    create = Step("clCreateProgramWithSource", (CONTEXT, 1, (source,), None), _PROGRAM)
    build = Step("clBuildProgram", (_PROGRAM, 1, (DEVICE,), options, None, None))
    return Recipe((create, build), _PROGRAM)


def snapshot_of(launch: Launch) -> Snapshot:
    """Its stores are the launch's memories, in their order."""
    memories = launch.memories
    stores = [
        Store(_span(memory, each), each.text, not is_output(each), str(each.type))
        for memory, each in memories.items()
    ]

    def argument(value: Argument, parameter: Node) -> View | Step | bytes | int:
        if isinstance(value, Memory):
            return View(at := list(memories).index(value), stores[at].span)
        if isinstance(value, Sampler):
            modes = ADDRESSING[value.addressing], FILTER[value.filter]
            return Step(
                "clCreateSampler", (CONTEXT, int(value.coordinates == "normalized"), *modes)
            )
        return value or np.dtype(np.uintp).itemsize

    parameters = launch.function.parameters
    made = launches.Launch(
        0,
        0,
        recipe_of(printed(launch.program), launch.options),
        launch.kernel,
        (len(launch.size), launch.offset, launch.size, launch.group),
        tuple(argument(launch.arguments[each.text], each) for each in parameters),
        tuple(each.text for each in parameters),
        tuple(stores),
    )
    return Snapshot(made, tuple(each.data for each in memories))


def _span(memory: Memory, parameter: Node) -> Span:
    span = Span(Ref(0), 0, memory.data.size, MEMORY_FLAGS["READ_WRITE"])
    if not (pixels := memory.pixels):
        return span
    order = next(order for order, count in _CHANNELS.items() if count == pixels.channels)
    type = next(type for type, dtype in _DTYPES.items() if dtype == pixels.dtype)
    description = MEMORY_TYPE["IMAGE2D"], pixels.width, pixels.height, 0, 0, 0, 0, 0, 0
    return span._replace(picture=Picture((order, type), description))


def by_memory(launch: Launch, results: Results) -> dict[Memory, Array]:
    memories = list(launch.memories)
    return {memories[at]: data for at, data in results.items()}
