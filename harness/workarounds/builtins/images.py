"""Does without read_imagef or write_imagef, for 2-D RGBA images of floats and halves.

For its launch, the kernel gets a twin of each such image: the same bytes as unsigned integers. The
substitute tells a twin by its type, and leaves every other image to the driver's function.
"""

from collections import defaultdict
from math import prod
from typing import Any

from clproof.engine.opencl.constants import CHANNEL_ORDER, CHANNEL_TYPE, MEMORY_FLAGS, MEMORY_TYPE
from clproof.engine.opencl.handles import CONTEXT, HANDLE_SIZE, Buffer, Handle, Image, Kernel
from clproof.engine.opencl.transport import Call
from clproof.harness.validation.kernel_source import Source
from clproof.harness.workarounds.builtins.overloads import (
    Definitions,
    Macro,
    Overload,
    joined,
    lanes,
    own,
    single,
)
from clproof.harness.workarounds.builtins.rewriting import pasted, rewritten
from clproof.harness.workarounds.calls.objects import CORNER, MemorySubstitution
from clproof.harness.workarounds.calls.substitution import Part, ended_by, unchanged
from clproof.harness.workarounds.programs import Code, code_of, rewrite_source
from clproof.reference.memory import program
from clproof.reference.memory.pixels import pixel_size

_TWINS = {("RGBA", "FLOAT"): "UNSIGNED_INT32", ("RGBA", "HALF_FLOAT"): "UNSIGNED_INT16"}
_TYPE = "get_image_channel_data_type(image)"
_IS_TWIN = f"({_TYPE} == CLK_UNSIGNED_INT32 || {_TYPE} == CLK_UNSIGNED_INT16)"


def _substitute(name: str) -> Definitions:
    """Macros, since several drivers fail on an image that passes through a helper."""
    reads, texel = name == "read_imagef", own(f"{name}_texel")
    given, result = ("uint4", "float4") if reads else ("float4", "uint4")
    lane = (
        "y == CLK_UNSIGNED_INT16 ? @widened({0}) : @from_bits({0})"
        if reads
        else "y == CLK_UNSIGNED_INT16 ? @narrowed({0}, @TO_EVEN) : @bits({0})"
    )
    converted = joined(result, map(lane.format, lanes("x", "4")))
    yield Overload(f"{name}_texel", result, [given, "int"], converted)
    if reads:
        rest, passed = "...", "__VA_ARGS__"
        of_twin = f"{texel}(read_imageui(image, {passed}), {_TYPE})"
    else:
        rest = passed = "at, value"
        of_twin = f"write_imageui(image, at, {texel}(value, {_TYPE}))"
    yield Macro(name, f"image, {rest}", f"({_IS_TWIN} ? {of_twin} : {name}(image, {passed}))")


SUBSTITUTES = [
    single("read_imagef", _substitute, "keep floats in images of integers, for read_imageui"),
    single("write_imagef", _substitute, "keep floats in images of integers, for write_imageui"),
]
NAMES = {each.avoids: each for each in SUBSTITUTES}


def takes_twins(name: str, code: Code) -> bool:
    """Integers cannot be filtered, read as halves, or told from what the kernel was to get."""
    others = {name.removesuffix("f") + "h", "get_image_channel_data_type"}
    filters = name == "read_imagef" and "CLK_FILTER_LINEAR" in code.text
    if pasted([name], code.source, code.options):
        return False
    return name in code.calls and others.isdisjoint(code.calls) and not filters


class TwinImages(MemorySubstitution):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name
        self._arguments: dict[Handle, dict[int, Any]] = defaultdict(dict)

    def take(self, call: Call) -> None:
        if call.name == "clCreateProgramWithSource":
            rewrite_source(call, lambda *given: rewritten(NAMES[self._name], *given))
        elif call.name == "clSetKernelArg":
            value = call["value"]
            self._arguments[call["kernel"]][call["index"]] = type(value) is tuple and value[0]
        elif call.name == "clEnqueueNDRangeKernel" and (images := self._images(call["kernel"])):
            self._launch(call, images)
            return
        elif ended := ended_by(call):
            self._arguments.pop(ended, None)
        self.inner.make(call)

    def _images(self, kernel: Kernel) -> dict[int, tuple[Handle, program.Image]]:
        """Those that get a twin, by the number of their argument."""
        given = {
            index: (known.handle, image)
            for index, value in self._arguments[kernel].items()
            if (known := self.known.get(value))
            and isinstance(image := known.described, program.Image)
            and image.type == "2D"
            and image.channels in _TWINS
        }
        if not (given and kernel.program):
            return {}
        code = code_of(kernel.program.source, kernel.program.options, frozenset([kernel.name]))
        parameters, _ = Source(code.text, "").parameters(kernel.name)
        if not takes_twins(self._name, code) or any(p.kind == "sampler" for p in parameters):
            return {}
        writes = self._name == "write_imagef"
        return {
            index: given[index]
            for index, parameter in enumerate(parameters)
            if index in given
            and "read_write" not in parameter.qualifiers
            and ("write_only" in parameter.qualifiers) == writes
        }

    def _launch(self, call: Call, images: dict[int, tuple[Handle, program.Image]]) -> None:
        before, after, flags = [], [], MEMORY_FLAGS["READ_WRITE"]
        for index, (handle, image) in images.items():
            size, region = prod(image.shape) * pixel_size(image.channels), (*image.shape, 1)
            between = self.create(Buffer(size), "clCreateBuffer", CONTEXT, flags, size, None)
            format = CHANNEL_ORDER["RGBA"], CHANNEL_TYPE[_TWINS[image.channels]]
            description = MEMORY_TYPE["IMAGE2D"], *region, 0, 0, 0, 0, 0, None
            twin = Image(image.shape)
            self.create(twin, "clCreateImage", CONTEXT, flags, format, description, None)
            self.spend(between), self.spend(twin)
            self.call("clSetKernelArg", call["kernel"], index, HANDLE_SIZE, (twin,))
            before += _copy(handle, between, twin, region)
            after += _copy(twin, between, handle, region) * (self._name == "write_imagef")
        try:
            self.instead(call, [*before, unchanged(call), *after])
        finally:
            for index, (handle, _) in images.items():
                self.call("clSetKernelArg", call["kernel"], index, HANDLE_SIZE, (handle,))


def _copy(source: Handle, between: Buffer, target: Handle, region: tuple[int, ...]) -> list[Part]:
    """clEnqueueCopyImage takes only images of one format."""
    return [
        Part("CopyImageToBuffer", (source, between, CORNER, region, 0)),
        Part("CopyBufferToImage", (between, target, 0, CORNER, region)),
    ]
