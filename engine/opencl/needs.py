"""What a trace takes for granted of a device, so that one that lacks it is not called wrong."""

import re
from collections.abc import Iterator, Sequence

from clproof.engine.devices.device import Device
from clproof.engine.opencl.constants import (
    CHANNEL_ORDER,
    CHANNEL_TYPE,
    EXEC_INFO,
    FP_CONFIG,
    MEMORY_TYPE,
    QUEUE_PROPERTIES,
    SVM_CAPABILITIES,
    SVM_FLAGS,
)
from clproof.engine.opencl.plain_calls import plain
from clproof.engine.opencl.trace import Step, builds
from clproof.reference.arithmetic import Arithmetic

# The least that any profile allows as the largest buffer.
_SAFE_BUFFER = 1 << 20
_SAFE_SIDE = 2048
_REQUIRED_TYPES = re.compile(r"UNORM_INT(8|16)|(UN)?SIGNED_INT\d+|(HALF_)?FLOAT")
_ALLOCATING = ("clCreateBuffer", "clCreateBufferWithProperties", "clSVMAlloc")
_ENABLES = re.compile(r"(?:#ifdef (\w+)\n)?#pragma OPENCL EXTENSION (\w+) *: *enable")
_STATED = re.compile(r"^// needs (.+)", re.MULTILINE)
_STD = re.compile(r"-cl-std=CL([2-9])\.(\d)")


def needing(*names: str) -> str:
    """A line for a kernel's source, so that its traces need these features and extensions."""
    return f"// needs {' '.join(names)}\n" if names else ""


def with_needs(steps: Sequence[Step], claims: Device) -> list[Step]:
    """A case states a need that its calls do not show. That holds only if the call was traced."""
    stated = {step for step in steps if step.name == "need_alignment"}
    steps = [step for step in steps if step.name != "need_alignment"]
    needs = dict.fromkeys(need for build in builds(steps) for need in needs_of_build(*build))
    needs |= dict.fromkeys(need for step in steps for need in _of_call(step, stated))
    if any(step.name == "expect_within" for step in steps):
        halves = Step("need_extension", ("cl_khr_fp16",)) in needs
        half = _bits(claims.half_arithmetic) if halves and claims.half_arithmetic else 0
        arguments = _bits(claims.arithmetic), half, int(not claims.arithmetic.embedded)
        needs[Step("assume_arithmetic", arguments)] = None
    result, groups = list(needs), set[Step]()
    for step in steps:
        if step.name == "clEnqueueNDRangeKernel" and step["group"]:
            need = Step("need_group", (step["kernel"], step["work_dim"], step["group"]))
            result += [] if need in groups else [need]
            groups.add(need)
        result.append(step)
    return result


def needs_only_images(need: Step) -> bool:
    """Whether every device with images meets this `need_image`. An embedded one may lack 3-D."""
    return (
        need["type"] != MEMORY_TYPE["IMAGE3D"]
        and need["order"] == CHANNEL_ORDER["RGBA"]
        and bool(_REQUIRED_TYPES.fullmatch(CHANNEL_TYPE.name(need["channel_type"])))
        and max(need["size"]) <= _SAFE_SIDE
    )


def needs_of_build(source: str, options: str) -> Iterator[Step]:
    defined = ["", *re.findall(r"-D(\w+)", options)]
    for condition, extension in _ENABLES.findall(source):
        if condition in defined:
            yield Step("need_extension", (extension,))
    for major, minor in _STD.findall(options):
        yield Step("need_language", (int(major), int(minor)))
    for name in " ".join(_STATED.findall(source)).split():
        yield Step("need_feature" if name.startswith("__") else "need_extension", (name,))


def _of_call(step: Step, stated: set[Step]) -> Iterator[Step]:
    if step.function.needs[:1].isdigit():
        yield Step("need_version", tuple(map(int, step.function.needs.split("."))))
    if step.name in _ALLOCATING and step["size"] > _SAFE_BUFFER and not step.refusal:
        yield Step("need_buffer", (step["size"],))
    match step.name:
        case "clCreateSubBuffer" if origin := step["region"][0]:
            need = Step("need_alignment", (origin, int(not step.refusal)))
            if not step.refusal or need in stated:
                yield need
        case "clCreateImage":
            type, size = step["description"][0], step["description"][1:4]
            yield Step("need_image", (type, *step["format"], (1, 1, 1) if step.refusal else size))
        case "clCreateImage2D" | "clCreateImage3D":
            type = MEMORY_TYPE[f"IMAGE{step.name[-2:]}"]
            size = step["width"], step["height"], step["depth"] if "3D" in step.name else 1
            yield Step("need_image", (type, *step["format"], (1, 1, 1) if step.refusal else size))
        case "clSVMAlloc":
            flags = SVM_FLAGS.names(0 if step.refusal else step["flags"])
            kinds = [flag.removeprefix("SVM_") for flag in flags if flag.startswith("SVM_")]
            yield Step("need_svm", (SVM_CAPABILITIES.joined(["COARSE_GRAIN_BUFFER", *kinds]),))
        case "clSetKernelExecInfo" if step["key"] == EXEC_INFO["SVM_FINE_GRAIN_SYSTEM"]:
            yield Step("need_svm", (SVM_CAPABILITIES["FINE_GRAIN_SYSTEM"],))
        case "clCreateCommandQueue" | "clCreateCommandQueueWithProperties":
            if plain(step)["properties"] & QUEUE_PROPERTIES["OUT_OF_ORDER_EXEC_MODE_ENABLE"]:
                yield Step("need_out_of_order")
        case "clEnqueueNDRangeKernel":
            ends = map(sum, zip(step["offset"] or (0, 0, 0), step["size"], strict=False))
            if max(ends) >= 2**32:
                yield Step("need_64_bit_ids")


def _bits(arithmetic: Arithmetic) -> int:
    names = ["DENORM"] * arithmetic.denormals + ["ROUND_TO_NEAREST"] * arithmetic.rounds_to_nearest
    return FP_CONFIG.joined(names)
