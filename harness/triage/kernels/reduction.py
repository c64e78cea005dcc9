"""Reduces the kernel of one finding, within a time of its own."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import chain

from clproof.engine.devices.device import Device, Listing
from clproof.engine.opencl.trace import Step, builds
from clproof.engine.support.c_programs import BuildError
from clproof.harness.core.case import Verdict
from clproof.harness.core.element import Element
from clproof.harness.core.errors import cause_of
from clproof.harness.core.outcome import HANG, Failure
from clproof.harness.core.text import counted, one_line
from clproof.harness.isolation.oclgrind import AS_CONTROL, find_oclgrind
from clproof.harness.repro.cutting import cut_by
from clproof.harness.repro.piglit import loosest, piglit_files
from clproof.harness.repro.printing import DATA_FILE, SOURCE_FILE, repro_files
from clproof.harness.repro.reproducer import Reproducer
from clproof.harness.results.placing import Placing
from clproof.harness.search.kernels.candidate import Candidate
from clproof.harness.search.kernels.reduction import reduced
from clproof.harness.search.reducer import OutOfTime
from clproof.harness.triage.deep.launches import LAUNCH
from clproof.harness.triage.deep.simulator import simulator_for
from clproof.harness.triage.deep.witnesses import Clock, panel_for
from clproof.harness.triage.kernels import writing
from clproof.harness.triage.kernels.starts import Start, Starts
from clproof.harness.triage.kernels.tries import Tries, symptom_of
from clproof.reference.language.preprocessing import SourceError
from clproof.reference.math.allowed import Claims
from clproof.reference.math.options import FINITE, RELAXED, UNSAFE

TRIED = "Its kernel, reduced"
_LONGEST_REASON = 200
_SECONDS_FOR_REPRO = 60
# With these a kernel may wait for the host, or follow pointers that no snapshot holds.
_NOT_ALONE = {"clCreateUserEvent", "clSVMAlloc"}
_MEETS_A_KERNEL = re.compile(
    r"cl(Build|CreateProgram|CreateKernel|Finish|Flush|Wait|Enqueue(NDRange|Read|Map))"
)
_NO_OCLGRIND = "only Oclgrind could keep each step free of undefined behaviour"


@dataclass(frozen=True)
class Reduced:
    """`files` are kernel.cl, and a repro.c of it that fails on the device and not on a control."""

    result: str = ""
    """Empty if there was nothing to try."""
    files: dict[str, bytes] = field(default_factory=dict)
    placing: Placing = field(default_factory=Placing)
    """Equal for kernels that differ only in their names and data, and fail in the same way."""

    @property
    def rows(self) -> list[tuple[str, str]]:
        return [(TRIED, self.result)] * bool(self.result)

    @property
    def has_repro(self) -> bool:
        return SOURCE_FILE in self.files

    def over(self, files: Mapping[str, bytes]) -> dict[str, bytes]:
        """Its own files, with those of the whole trace that it does not replace."""
        kept = {x: data for x, data in files.items() if not (self.has_repro and x == DATA_FILE)}
        return kept | self.files


def is_of_a_kernel(steps: Sequence[Step], failure: Failure, verdict: Verdict) -> bool:
    """Whether a kernel's source may be what the driver fails on."""
    if verdict not in ("driver", "undetermined") or failure.signature.rule == HANG.name:
        return False
    names = {step.name for step in steps}
    if not any(builds(steps)) or names & _NOT_ALONE:
        return False
    if failure.fatal:
        return bool(_MEETS_A_KERNEL.match(failure.breadcrumbs.call))
    return LAUNCH in names and not failure.error


def reduce_kernel(
    steps: Sequence[Step], device: Listing, heading: str, seconds: float, *, fatal: bool
) -> Reduced:
    """Of replayable `steps` that give a wrong result, or if `fatal` crash or are refused."""
    if not find_oclgrind(device):
        return _not_reduced(_NO_OCLGRIND)
    try:
        with ExitStack() as stack:
            return _reduce(steps, device, heading, Clock(seconds), fatal, stack)
    except SourceError as error:
        return _not_reduced(f"clproof cannot read its source: {error}")
    # Whatever a kernel holds, its finding must not be lost over it.
    except Exception as error:
        return _not_reduced(f"it could not be tried: {cause_of(error) or repr(error)}")


def _not_reduced(why: str) -> Reduced:
    return Reduced(f"not reduced: {one_line(why)[:_LONGEST_REASON]}")


def _reduce(
    steps: Sequence[Step],
    device: Listing,
    heading: str,
    clock: Clock,
    fatal: bool,
    stack: ExitStack,
) -> Reduced:
    panel = panel_for(device, os.environ.get("OPENCL_LAYERS", ""), stack)
    if not (simulator := simulator_for(panel.own, stack)):
        return _not_reduced(_NO_OCLGRIND)
    starts = Starts(panel.own, [*panel.controls, simulator.witness], clock)
    found = chain(starts.of_builds(steps) if fatal else (), starts.of_launches(steps, fatal=fatal))
    for start in found:
        tries = Tries(panel.own, start.control, simulator, clock, start.lost)
        if tries.fails_without_code(start.candidate.launch):
            return _not_reduced("it goes wrong with an empty kernel too")
        with suppress(OutOfTime):
            for beginning in _beginnings(start):
                if not tries.proven:
                    _cut(beginning, tries)
        if tries.proven:
            return _written(tries.proven, tries, heading)
        fails = "fails in this way" if fatal else "gives a result that the specification rules out"
        starts.why_none = f"no cut kernel {fails}, and passes on {start.control.name}"
    return _not_reduced(starts.why_none if clock.left else "time ran out")


def _beginnings(start: Start) -> Iterator[Candidate]:
    """Relaxed maths leaves few results to judge. A crash may need dead code."""
    given, options = start.candidate, start.candidate.launch.options.split()
    if (strict := [x for x in options if x not in (RELAXED, UNSAFE, FINITE)]) != options:
        yield replace(given, launch=replace(given.launch, options=" ".join(strict)))
    yield given
    yield from [replace(given, tidy=False)] * bool(start.lost)


def _cut(given: Candidate, tries: Tries) -> None:
    """A whole launch is slow to simulate, so it is proved only if no part of it is."""
    if not (start := given.settled()) or (tries.lost and tries.shows(start) is False):
        return
    if given.wrong:
        start.focus = given.focus
    reduced(start, tries)
    if not tries.proven:
        tries.fails(start)


def _written(candidate: Candidate, tries: Tries, heading: str) -> Reduced:
    text = writing.kernel_file(candidate, tries.symptom)
    extent = "" if tries.clock.left else ", as far as time allowed"
    result = (
        f"{counted(text.count(chr(10)), 'line')} after {tries.count} tries{extent}; it fails here, "
        f"passes on {tries.control.name}, and is clean under Oclgrind"
    )
    files = {writing.KERNEL_FILE: text.encode()}
    heading += f"\nReduced: {writing.due_and_got(candidate, tries.symptom)}"
    with suppress(BuildError):
        files |= _repro(candidate, tries, tries.own.device, heading)
    files |= _piglit(candidate, loosest(tries.own.device), heading)
    if not (normal := writing.normal_text(candidate)):
        return Reduced(result, files)
    culprit = f"kernel {hashlib.sha256(normal.encode()).hexdigest()[:8]}"
    return Reduced(result, files, Placing((culprit,), symptom_of(tries.lost) if tries.lost else ""))


def _repro(candidate: Candidate, tries: Tries, device: Device, heading: str) -> dict[str, bytes]:
    steps, control = writing.trace_of(candidate, device), tries.control.listing
    due = "crashed" if "dies of" in tries.symptom else "failed"
    for files in (repro_files(each, heading) for each in (cut_by(steps), steps)):
        with Reproducer(files) as program:
            shows = program.run(device, _SECONDS_FOR_REPRO).kind == due
            if shows and program.run(control, _SECONDS_FOR_REPRO, AS_CONTROL).kind == "passed":
                return files
    return {}


def _piglit(candidate: Candidate, device: Device, heading: str) -> dict[str, bytes]:
    """With the results that such a device is allowed."""
    loose = replace(candidate, claims=Claims(device.arithmetic, device.half_arithmetic))
    if loose.launch.size and loose.run.flaw:
        return {}
    wrong = [Element.of(each.got, each.position) for each in [candidate.wrong] if each]
    return piglit_files(writing.trace_of(loose, device), heading, wrong)
