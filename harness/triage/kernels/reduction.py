"""Reduces the kernel of one finding, within a time of its own."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import chain

from clproof.engine.devices.device import Listing
from clproof.engine.opencl.trace import Step
from clproof.harness.core.errors import cause_of
from clproof.harness.core.text import counted, one_line
from clproof.harness.search.kernels.candidate import Candidate
from clproof.harness.search.kernels.reduction import reduced
from clproof.harness.search.reducer import OutOfTime
from clproof.harness.triage.deep.simulator import simulator_for
from clproof.harness.triage.deep.witnesses import Clock, panel_for
from clproof.harness.triage.kernels import writing
from clproof.harness.triage.kernels.starts import Start, Starts
from clproof.harness.triage.kernels.tries import Tries
from clproof.reference.language.preprocessing import SourceError
from clproof.reference.math.options import FINITE, RELAXED, UNSAFE

TRIED = "Its kernel, reduced"
_LONGEST_REASON = 200


@dataclass(frozen=True)
class Reduced:
    """Without `files` it was not reduced, and `result` says why."""

    result: str
    files: dict[str, bytes] = field(default_factory=dict)
    steps: Sequence[Step] = ()
    """The reduced launch, with what is due."""
    kernel: str = ""
    """The source with its names normalised, unless that would say nothing about the cause."""

    @property
    def row(self) -> tuple[str, str]:
        return TRIED, self.result


def reduce_kernel(
    steps: Sequence[Step], device: Listing, seconds: float, *, fatal: bool
) -> Reduced:
    """Of replayable `steps` that give a wrong result, or if `fatal` crash or are refused."""
    try:
        with ExitStack() as stack:
            return _reduce(steps, device, Clock(seconds), fatal, stack)
    except SourceError as error:
        return _not_reduced(f"clproof cannot read its source: {error}")
    # Whatever a kernel holds, its finding must not be lost over it.
    except Exception as error:
        return _not_reduced(f"it could not be tried: {cause_of(error) or repr(error)}")


def _not_reduced(why: str) -> Reduced:
    return Reduced(f"not reduced: {one_line(why)[:_LONGEST_REASON]}")


def _reduce(
    steps: Sequence[Step], device: Listing, clock: Clock, fatal: bool, stack: ExitStack
) -> Reduced:
    panel = panel_for(device, os.environ.get("OPENCL_LAYERS", ""), stack)
    if not (simulator := simulator_for(panel.own, stack)):
        return _not_reduced("only Oclgrind could keep each step free of undefined behaviour")
    starts = Starts(panel.own, [*panel.controls, simulator.witness], clock)
    found = chain(starts.of_builds(steps) if fatal else (), starts.of_launches(steps, fatal=fatal))
    for start in found:
        tries = Tries(panel.own, start.control, simulator, clock, start.lost)
        finished = any(
            _cut(each, start.candidate.focus, tries) for each in _beginnings(start, tries)
        )
        if tries.proven:
            return _written(tries.proven, tries, finished)
        starts.why_none = (
            "no cut kernel fails in the same way"
            if fatal
            else "no cut kernel gives a result that the specification rules out"
        ) + f", while it passes on {start.control.name} and under Oclgrind"
    return _not_reduced(starts.why_none if clock.left else "time ran out")


def _beginnings(start: Start, tries: Tries) -> Iterator[Candidate]:
    """Each is tried only if those before it have come to nothing."""
    given, launch = start.candidate, start.candidate.launch
    strict = " ".join(x for x in launch.options.split() if x not in (RELAXED, UNSAFE, FINITE))
    if strict.split() != launch.options.split():
        yield replace(given, launch=replace(given.launch, options=strict))
    if not tries.proven:
        yield given
    if not tries.proven and start.lost:
        yield replace(start.candidate, tidy=False)


def _cut(start: Candidate, focus: int, tries: Tries) -> bool:
    """Whether it came to a proof, and had the time to finish."""
    if not (settled := start.settled()):
        return False
    settled.focus = focus
    if tries.lost:
        try:
            if not (tries.fails(settled) or settled.run.flaw):
                return False
        except OutOfTime:
            return False
    best, finished = reduced(settled, tries)
    if finished and not tries.proven:
        with suppress(OutOfTime):
            tries.fails(best)
    return finished and bool(tries.proven)


def _written(candidate: Candidate, tries: Tries, finished: bool) -> Reduced:
    symptom = str(tries.lost).removeprefix("cannot build it, and ")
    text = writing.kernel_file(candidate, symptom)
    extent = "" if finished else ", as far as time allowed"
    result = (
        f"{counted(text.count(chr(10)), 'line')} after {tries.count} tries{extent}; it fails here, "
        f"passes on {tries.control.name}, and is clean under Oclgrind"
    )
    steps = writing.trace_of(candidate, tries.own.device)
    return Reduced(
        result, {writing.KERNEL_FILE: text.encode()}, steps, writing.normal_text(candidate)
    )
