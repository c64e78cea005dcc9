"""The repro.c of a watched program's calls."""

import re
import textwrap
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from clproof.engine.opencl.replayable import as_made, has_binaries
from clproof.engine.opencl.trace import Step, Value, builds
from clproof.harness.cases.watched.kinds import WatchedCase
from clproof.harness.cases.watched.recorded import RecordedCase
from clproof.harness.core.outcome import Failure
from clproof.harness.repro.cutting import checks, with_pruned_sources
from clproof.harness.repro.piglit import piglit_files
from clproof.harness.repro.printing import repro_files

MARK = "THE RULE IS BROKEN HERE"
_MAX_STEPS = 20_000
_PRIVATE = (
    "This file, and repro.bin if there is one, hold kernels and data of the watched program. "
    "Read them before you share them."
)
_PRIVATE_KERNEL = "It holds a kernel and data of the watched program. Read it before you share it."
_BINARY = "It loads a program's binary, which only the driver that it was seen on can take."
_MISTAKE = (
    "A comment in capitals marks the call that breaks the rule. A driver may refuse it, crash, or "
    "seem to do no harm, so this program fails on every device. It shows what marked calls return."
)
_OF_THE_HOST = {
    **dict.fromkeys(("memcpy", "repeat", "write_map"), "The host changes this memory"),
    "seen_unreadable": "By now the watched program had freed that memory, which this one keeps",
}
_STILL_BROKEN = "The marked call breaks a rule, whatever this driver has made of it."


def watched_repro(
    case: WatchedCase,
    heading: str,
    advice: str = "",
    *,
    mistaken: bool = False,
    pruned: bool = False,
) -> tuple[dict[str, bytes], str]:
    """The files, or else why there are none. It is `mistaken` if the calls break a rule."""
    steps, marks = with_pruned_sources(case.steps) if pruned else case.steps, case.marks
    if len(steps) > _MAX_STEPS:
        return {}, f"the case has over {_MAX_STEPS:,} steps"
    places = [mark.step for mark in marks]
    mistaken &= isinstance(case, RecordedCase)
    if isinstance(case, RecordedCase):
        if case.crash or not marks:
            return {}, "the calls alone do not show it"
        made = as_made(steps, places)
        if steps[places[0]].function.is_opencl and places[0] not in made.origins:
            return {}, f"it cannot make {made.omitted[0] if made.omitted else 'the call'}"
        steps, places = made.steps, [_place_in(made.origins, place) for place in places]
        if not mistaken:
            steps = [replace(s, status=0) if at in places else s for at, s in enumerate(steps)]
    remarks: dict[int, str] = {}
    for number, (place, mark) in enumerate(zip(places, marks, strict=True)):
        what = _OF_THE_HOST.get(case.steps[mark.step].name, mark.what[:1].upper() + mark.what[1:])
        what = MARK if mistaken and not number else what
        remark = _filled(f"{what}{mark.caller and ': '}{mark.caller}")
        remarks[place] = f"{remarks.get(place, '')}\n{remark}".strip()
    notes = [advice, _MISTAKE * mistaken, _BINARY * has_binaries(steps), _PRIVATE]
    about = "\n\n".join([heading, *map(_filled, filter(None, notes))])
    return repro_files([*map(_in_words, steps)], about, remarks, _STILL_BROKEN * mistaken), ""


def watched_piglit(case: WatchedCase, heading: str, failure: Failure) -> dict[str, bytes]:
    """For a fault of the driver."""
    steps = case.steps
    # Bytes that are due come from another driver, which may round floats otherwise.
    rounds = any(re.search("float|half|double|imagef", " ".join(each)) for each in builds(steps))
    if rounds and any(step.name == "expect_equal" for step in steps):
        return {}
    if not (checks(steps) or failure.fatal):
        return {}
    about = f"{heading}\n{_PRIVATE_KERNEL}"
    # A stranger's calls may hold anything, and repro.c must not be lost over them.
    with suppress(LookupError, TypeError, ValueError):
        return piglit_files(steps, about, [*filter(None, [failure.element])])
    return {}


def _place_in(origins: Sequence[int], origin: int) -> int:
    """Of the last step that stands for it, or else of the next."""
    own = [at for at, each in enumerate(origins) if each == origin]
    return own[-1] if own else min(bisect_left(origins, origin), len(origins) - 1)


def _filled(text: str) -> str:
    return textwrap.fill(text, 92)


def _in_words(step: Step) -> Step:
    """A program's bytes have no type, and most are of numbers that take four."""

    def viewed(value: Value) -> Value:
        if isinstance(value, np.ndarray) and value.dtype == np.uint8 and not value.size % 4:
            return np.ascontiguousarray(value).view("<u4")
        return value

    if not step.function.is_opencl and step.name != "memcpy":
        return step
    return replace(step, arguments=tuple(map(viewed, step.arguments)))
