"""The shortest trace that is to be had in a few tries, and still fails as its finding does."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from clproof.engine.devices.device import Listing
from clproof.engine.opencl.host_steps import LOOP
from clproof.engine.opencl.trace import Step
from clproof.engine.support.c_programs import BuildError
from clproof.harness.core.element import Element
from clproof.harness.core.outcome import HANG, Failure
from clproof.harness.repro.cutting import CUTTERS, OF_KERNELS, Cutter, cut_by, up_to
from clproof.harness.repro.likeness import Likeness, likeness
from clproof.harness.repro.printing import repro_files
from clproof.harness.repro.reproducer import Ran, Reproducer

# Without its place, which a cut moves.
_COMPLAINT = re.compile(r"error:.*?([^:\n]*)$", re.MULTILINE)


@dataclass(frozen=True)
class Shortened:
    steps: Sequence[Step]
    likeness: Likeness | None = None
    """Of its failure to the finding's, if it was tried."""
    check: int = 0
    """Which expectation of the whole trace fails, from 1. It is 0 if none is known to."""
    wrong: Sequence[Element] = ()
    """What that one found."""
    cutters: Sequence[Cutter] = ()


def shortened(
    steps: Sequence[Step], failure: Failure, device: Listing, seconds: float
) -> Shortened:
    """No try starts once `seconds` have passed. A hang or a leak is too slow to be tried."""
    slow = failure.signature.rule == HANG.name or any(step.name == LOOP for step in steps)
    if slow or failure.losses or seconds <= 0:
        return Shortened(steps)
    deadline = time.monotonic() + seconds

    def run(files: dict[str, bytes]) -> Ran:
        with Reproducer(files) as program:
            return program.run(device, seconds)

    try:
        whole = run(repro_files(steps, ""))
    except BuildError:
        return Shortened(steps)
    if (like := likeness(whole, failure)) == "other":
        return Shortened(steps, like)
    check = _failed_check(whole, failure)
    wrong = [each for each, of in zip(whole.wrong, whole.checks, strict=False) if of == check]
    alike = {repro_files(steps, "")["repro.c"]: True}

    def fails_alike(cut: Sequence[Step]) -> bool:
        files = repro_files(cut, "")
        if (text := files["repro.c"]) not in alike and time.monotonic() < deadline:
            ran = run(files)
            shows = ran.wrong[0].index == wrong[0].index if wrong and ran.wrong else not wrong
            ends = bool(wrong) or _ending(ran) == _ending(whole)
            alike[text] = shows and ends and likeness(ran, failure) in (like, "same")
        return alike.get(text, False)

    start = up_to(steps, check)
    # Mostly all will do. If not, it is mostly those that change what a compiler makes of a kernel.
    kept: list[Cutter] = []
    for group in (CUTTERS, [each for each in CUTTERS if each not in OF_KERNELS[1:]]):
        if not kept and fails_alike(cut_by(start, group)):
            kept = [*group]
    if not kept and not fails_alike(start):
        start = list(steps)
    for cutter in CUTTERS:
        kept += [cutter] * (cutter not in kept and fails_alike(cut_by(start, [*kept, cutter])))
    return Shortened(cut_by(start, kept), like, check, wrong, kept)


def _failed_check(ran: Ran, failure: Failure) -> int:
    if ran.kind != "failed" or failure.error or (ran.rule == failure.signature.rule):
        return ran.checks[-1] if ran.kind == "failed" else 0
    matching = (
        at for at, each in enumerate(ran.wrong) if failure.element and failure.element.matches(each)
    )
    return ran.checks[next(matching, 0)]


def _ending(ran: Ran) -> tuple[str, ...]:
    """Every build that fails has the same error, so the compiler's first complaint counts too."""
    complaint = _COMPLAINT.findall(ran.output)[:1] if ran.call == "clBuildProgram" else []
    return ran.kind, ran.rule, ran.call, ran.said * (ran.kind == "crashed"), *complaint
