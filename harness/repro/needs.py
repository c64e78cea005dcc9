"""What a trace takes for granted of a device, so that one that lacks it is not called wrong."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from clproof.engine.device import Device
from clproof.engine.steps import Constants, Sizes, Step
from clproof.reference.arithmetic import Arithmetic

# The least that any profile allows as the largest buffer.
_SAFE_BUFFER = 1 << 20
_ENABLES = re.compile(r"(?:#ifdef (\w+)\n)?#pragma OPENCL EXTENSION (\w+) *: *enable")


def with_needs(steps: Sequence[Step], claims: Device) -> list[Step]:
    needs = dict.fromkeys(need for step in steps for need in _of_device(step))
    if any(step.function == "expect_within" for step in steps):
        halves = Step("need_extension", ("cl_khr_fp16",)) in needs
        half = _bits(claims.half_arithmetic) if halves and claims.half_arithmetic else 0
        arguments = _bits(claims.arithmetic), half, int(not claims.arithmetic.embedded)
        needs[Step("assume_arithmetic", arguments)] = None
    result, groups = list(needs), set[Step]()
    for step in steps:
        if step.function == "clEnqueueNDRangeKernel" and step.arguments[5]:
            need = Step("need_group", (*step.arguments[1:3], step.arguments[5]))
            result += [] if need in groups else [need]
            groups.add(need)
        result.append(step)
    return result


def _of_device(step: Step) -> Iterator[Step]:
    given: Any = step.arguments
    match step.function:
        case "build":
            defined = ["", *re.findall(r"-D(\w+)", given[1])]
            for condition, extension in _ENABLES.findall(given[0].text):
                if condition in defined:
                    yield Step("need_extension", (extension,))
        case "clCreateBuffer" if given[2] > _SAFE_BUFFER and not step.refusal:
            yield Step("need_buffer", (given[2],))
        case "clCreateSubBuffer" if origin := given[3].values[0]:
            if not step.refusal or "MISALIGNED" in step.refusal:
                yield Step("need_alignment", (origin, int(not step.refusal)))
        case "create_image":
            yield Step("need_image", (*given[1:4], Sizes((1, 1, 1)) if step.refusal else given[4]))
        case "clCreateCommandQueue" if given[2].value & 1:
            yield Step("need_out_of_order", ())
        case "clEnqueueNDRangeKernel":
            offsets = given[3].values if given[3] else (0, 0, 0)
            if max(map(sum, zip(offsets, given[4].values, strict=False))) >= 2**32:
                yield Step("need_64_bit_ids", ())


def _bits(arithmetic: Arithmetic) -> Constants:
    named = [("CL_FP_DENORM", 1)] * arithmetic.denormals
    return Constants((*named, *[("CL_FP_ROUND_TO_NEAREST", 4)] * arithmetic.rounds_to_nearest))
