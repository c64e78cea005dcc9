"""Ways to shorten a trace that leave its calls valid and its allowed results right.

Any of them may hide a driver's fault, so each is kept only if the program still fails alike.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import reduce
from itertools import dropwhile
from math import prod
from typing import TypeAlias

import numpy as np

from clproof.engine.opencl.calls import LAUNCHES
from clproof.engine.opencl.constants import MEMORY_FLAGS
from clproof.engine.opencl.host_steps import LOOP
from clproof.engine.opencl.trace import QUEUE, Ref, Step, Value
from clproof.harness.repro.pruning import pruned
from clproof.harness.repro.specialising import with_chosen_cases

Cutter: TypeAlias = Callable[[Sequence[Step]], list[Step]]
_WAITS = ("clFlush", "clFinish", "clWaitForEvents")
_FILLS = ("memcpy", "repeat")
_READS = ("clEnqueueReadBuffer", "clEnqueueReadImage")
_WRITES = ("clEnqueueWriteBuffer", "clEnqueueWriteImage")
_MADE_IDLY = ("clCreateBuffer", "clCreateSubBuffer", "clCreateImage", "host_memory")
_ALLOCATING = ("clCreateBuffer", "clCreateImage", "clSVMAlloc")
_BUILDS = ("clBuildProgram", "clCompileProgram")
_ABOUT_ORDER = re.compile(r"UserEvent|Callback|CommandQueue|CommandBuffer|Map|SVM")
_OF_GROUPS = re.compile(r"local|group|barrier|fence")
_KERNELS_ACCESS = MEMORY_FLAGS.joined(["READ_WRITE", "READ_ONLY", "WRITE_ONLY"])


def checks(steps: Sequence[Step]) -> list[int]:
    """The places of the expectations, which `Ran.checks` counts."""
    return [at for at, s in enumerate(steps) if s.name.startswith("expect_") and s.name != LOOP]


def up_to(steps: Sequence[Step], check: int) -> list[Step]:
    """With no expectation but this one, which ends it. 0 stands for a failure of a call."""
    places = checks(steps)
    last = places[check - 1] if check else len(steps)
    kept = [step for at, step in enumerate(steps[: last + 1]) if at == last or at not in places]
    if all(step.name != "expect_within" for step in kept):
        kept = [step for step in kept if step.name != "assume_arithmetic"]
    return kept


def without_leftovers(steps: Sequence[Step]) -> list[Step]:
    """Without what only other expectations needed, and the releases at the end."""
    kept = [step for at, step in enumerate(steps) if not _is_idle_release(steps, at)]
    # A kernel that is never launched still forbids its program to be built again.
    idly = _MADE_IDLY + ("clCreateKernel",) * all(not step.refusal for step in steps)
    in_order, last = _is_in_order(kept), max(_calls(kept), default=0)
    needed: set[int] = set()
    result: list[Step] = []
    for at, step in reversed(list(enumerate(kept))):
        # Unless an expectation ends the trace, its last call is what fails.
        if at != last or checks(kept):
            if (
                step.name in _READS
                and not step.refusal
                and _is_own_memory(step["host"], kept, needed)
            ):
                waited = kept[at - 1] == Step("clFinish", (step["queue"],))
                if (in_order or waited) and not _is_needed(step["event"], needed):
                    continue
            if step.name in _FILLS and _is_own_memory(step["to"], kept, needed):
                continue
            if step.name in idly and not (step.refusal or _is_needed(step.gives, needed)):
                continue
        if step.function.is_command and "event" in step.function.parameters:
            optional = step.name != "clEnqueueMarker" and not _is_needed(step["event"], needed)
            step = step.changed(event=None) if optional else step
        needed.update(step.used())
        result.append(step)
    return result[::-1]


def _is_idle_release(steps: Sequence[Step], at: int) -> bool:
    """A release can also flush a queue, call back, free memory, or let a program be built again."""
    step = steps[at]
    if not step.function.is_release or step.refusal or step.name == "clReleaseCommandQueue":
        return False
    awaiting = _ALLOCATING if step.name == "clReleaseMemObject" else _BUILDS
    calls_back = any("Callback" in each.name for each in steps)
    return not (calls_back or any(each.name.startswith(awaiting) for each in steps[at:]))


def _is_own_memory(target: Value, steps: Sequence[Step], needed: set[int]) -> bool:
    """Whether it is plain host memory that no later step is given, and no object lies in."""
    if not isinstance(target, Ref) or target.number in needed:
        return False
    plain = any(s.name == "host_memory" and s.gives == Ref(target.number) for s in steps)
    users = (step for step in steps if step.function.is_opencl and target.number in step.used())
    return plain and all(map(_is_done_with_memory, users))


def without_waits(steps: Sequence[Step]) -> list[Step]:
    """One queue keeps its commands in order by itself. On others, a clFinish also flushes."""
    if _is_in_order(steps):
        busy = any(step.function.is_command for step in steps)
        last = len(steps) - 1 if busy and not any(step.refusal for step in steps) else None
        kept = [s for at, s in enumerate(steps) if s.name not in _WAITS or s.refusal or at == last]
    else:
        following = [*steps[1:], None]
        kept = [
            step
            for step, after in zip(steps, following, strict=True)
            if not (step.name in _WAITS[:2] and after == Step("clFinish", step.arguments))
        ]
    return without_leftovers(kept)


def with_data_from_the_start(steps: Sequence[Step]) -> list[Step]:
    """A buffer or an image that is first written whole is made with that data."""
    kept = list(steps)
    for made in (step for step in steps if step.name in ("clCreateBuffer", "clCreateImage")):
        assert made.gives
        at = next((at for at, step in enumerate(kept) if made.gives.number in step.used()), None)
        if at is not None and not made["flags"] & ~_KERNELS_ACCESS and _writes_all(kept[at], made):
            flags = made["flags"] | MEMORY_FLAGS["COPY_HOST_PTR"]
            kept[at] = made.changed(flags=flags, host=kept[at]["host"])
            kept = [step for step in kept if step is not made]
    return kept


def _writes_all(write: Step, made: Step) -> bool:
    if write.name not in _WRITES or write.refusal or made.refusal:
        return False
    if not write["blocking"] or write["events"] or write["event"]:
        return False
    if made.name == "clCreateBuffer":
        return write.name == _WRITES[0] and (write["offset"], write["size"]) == (0, made["size"])
    _, *sides, row_pitch, slice_pitch, _, _, buffer = made["description"]
    packed = write.name == _WRITES[1] and not (write["row_pitch"] or write["slice_pitch"])
    whole = packed and prod(write["region"]) == prod(side or 1 for side in sides)
    return whole and not (row_pitch or slice_pitch or buffer)


def with_memory_anywhere(steps: Sequence[Step]) -> list[Step]:
    """Host memory that is only copied from and to needs no place within a page."""

    def is_free(host: Ref | None) -> bool:
        users = (step for step in steps if host and host.number in step.used())
        return all(_is_done_with_memory(step) for step in users if step.function.is_opencl)

    return [
        s.changed(shift=0) if s.name == "host_memory" and is_free(s.gives) else s for s in steps
    ]


def with_pruned_sources(steps: Sequence[Step]) -> list[Step]:
    return _with_sources(
        steps, lambda text, options, made: pruned(text, options, [each["name"] for each in made])
    )


def with_specialised_kernels(steps: Sequence[Step]) -> list[Step]:
    """For a kernel whose arguments are set once."""

    def specialised(source: str, options: str, made: Sequence[Step]) -> str:
        users = [
            s
            for s in steps
            if len(made) == 1 and made[0].gives and made[0].gives.number in s.used()
        ]
        given = [(s["index"], s["value"]) for s in users if s.name == "clSetKernelArg"]
        if not given or len(dict(given)) < len(given):
            return source
        words = ((at, value) for at, value in given if getattr(value, "nbytes", 0) == 4)
        numbers = {at: int(np.frombuffer(value.tobytes(), "<i4")[0]) for at, value in words}
        return with_chosen_cases(source, options, made[0]["name"], numbers)

    return _with_sources(steps, specialised)


def _with_sources(
    steps: Sequence[Step], change: Callable[[str, str, Sequence[Step]], str]
) -> list[Step]:
    """`change` gets a source that is built once, its options, and what makes its kernels."""

    def changed(step: Step) -> Step:
        if step.name != "clCreateProgramWithSource" or not step.gives or step["count"] != 1:
            return step
        if not (isinstance(step["strings"], tuple) and isinstance(step["strings"][0], str)):
            return step
        users = [each for each in steps if step.gives.number in each.used()]
        built = [each for each in users if each.name == "clBuildProgram"]
        made = [each for each in users if each.name == "clCreateKernel"]
        idle = sum(each.function.is_query or bool(each.change_of_count) for each in users)
        others = len(users) - idle - len(built) - len(made)
        if len(built) != 1 or others or any(each.refusal for each in users):
            return step
        return step.changed(strings=(change(step["strings"][0], built[0]["options"] or "", made),))

    return [*map(changed, steps)]


def with_any_groups(steps: Sequence[Step]) -> list[Step]:
    """Where no kernel knows of its work-group, the driver may choose."""
    texts = [text for s in steps if s.name == "clCreateProgramWithSource" for text in s["strings"]]
    unseen = any(s.name.startswith("clCreateProgramWithIL") or s.refusal for s in steps)
    options = [s["options"] or "" for s in steps if "options" in s.function.parameters]
    if unseen or any(_OF_GROUPS.search(text) for text in (*texts, *options)):
        return list(steps)
    kept = (step for step in steps if step.name != "need_group")
    return [s.changed(group=None) if s.name == LAUNCHES[0] else s for s in kept]


OF_KERNELS: tuple[Cutter, ...] = (with_pruned_sources, with_specialised_kernels, with_any_groups)
CUTTERS = (
    without_leftovers,
    without_waits,
    *OF_KERNELS,
    with_data_from_the_start,
    with_memory_anywhere,
)


def cut_by(steps: Sequence[Step], cutters: Collection[Cutter] = CUTTERS) -> list[Step]:
    return reduce(lambda cut, each: each(cut) if each in cutters else cut, CUTTERS, [*steps])


def _calls(steps: Sequence[Step]) -> Iterator[int]:
    return (at for at, s in enumerate(steps) if s.function.is_opencl and s.name not in _WAITS)


def _is_needed(value: Value, needed: set[int]) -> bool:
    return isinstance(value, Ref) and value.number in needed


def _is_done_with_memory(call: Step) -> bool:
    """Whether the driver has no more use for the host's memory once this call has returned."""
    if "blocking" in call.function.parameters:
        return bool(call["blocking"])
    made = call.name.startswith("clCreate") and "host" in call.function.parameters
    return made and not call["flags"] & MEMORY_FLAGS["USE_HOST_PTR"]


def _is_in_order(steps: Sequence[Step]) -> bool:
    """Whether the host sees the device's work only through blocking reads on the one queue."""
    busy = dropwhile(lambda step: not step.function.is_command, steps)
    return all(step.name not in _BUILDS for step in busy) and all(
        not _ABOUT_ORDER.search(step.name)
        and (step.function.is_opencl or {"event", "earlier"}.isdisjoint(step.function.parameters))
        and ("queue" not in step.function.parameters or step["queue"] == QUEUE)
        and ("host" not in step.function.parameters or _is_done_with_memory(step))
        for step in steps
    )
