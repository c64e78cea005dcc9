"""Gather the evidence on one finding, the decisive kinds first, for as long as time allows."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from clproof.engine.devices.device import Device, Listing
from clproof.engine.devices.discovery import survey
from clproof.engine.opencl.agent.opening import LOCAL
from clproof.engine.opencl.calls import CALLS
from clproof.engine.opencl.loader import survey_at
from clproof.engine.opencl.trace import Step, builds
from clproof.engine.support.c_programs import BuildError
from clproof.engine.support.errors import DeviceError
from clproof.harness.cases.uses import uses_of
from clproof.harness.core.case import Case, Verdict
from clproof.harness.core.errors import cause_of
from clproof.harness.core.outcome import HANG, Outcome
from clproof.harness.core.text import printable
from clproof.harness.core.uses import needed
from clproof.harness.isolation.oclgrind import AS_CONTROL, find_oclgrind
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.repro.likeness import likeness
from clproof.harness.repro.making import Repro, about, make_repro
from clproof.harness.repro.printing import repro_files
from clproof.harness.repro.recording import record
from clproof.harness.repro.reproducer import Ran, Reproducer
from clproof.harness.results.placing import Placing
from clproof.harness.search.confirm import Confirmed
from clproof.harness.search.search import SHRUNK
from clproof.harness.triage import halves, variations
from clproof.harness.triage.cures import Cures
from clproof.harness.triage.kernels.reduction import Reduced, is_of_a_kernel, reduce_kernel
from clproof.harness.triage.kernels.writing import KERNEL_FILE
from clproof.harness.triage.leads import Lead, Leads
from clproof.harness.triage.placing import Placed, place
from clproof.harness.triage.simulation import simulate
from clproof.harness.triage.verdict import Evidence, decide
from clproof.kernels import OVERLAY_VARIABLE, is_part_of

# Elsewhere than on its own device, a hang is not worth the whole timeout.
_SECONDS_FOR_A_HANG = 10.0
_LONGEST_RESULT = 200


@dataclass(frozen=True)
class Triaged:
    verdict: Verdict
    evidence: list[tuple[str, str]]
    reproducer: str
    files: dict[str, bytes]
    placing: Placing = field(default_factory=Placing)
    workaround: str = ""
    brief: bool = False


def triage(
    confirmed: Confirmed,
    supervisor: Supervisor,
    name: str,
    seconds: float,
    leads: Leads | None = None,
) -> Triaged:
    """No try starts once `seconds` have passed, and none but repro.c's own takes over a third.

    Among a run's `leads` it is first placed, for which it has `seconds` again.
    """
    with ExitStack() as stack:
        inquiry = _Inquiry(confirmed, supervisor, seconds, stack)
        return inquiry.place(name, leads) if leads else inquiry.conclude(name)


class _Inquiry:
    def __init__(
        self, confirmed: Confirmed, supervisor: Supervisor, seconds: float, stack: ExitStack
    ) -> None:
        self._confirmed, self._failure, self._stack = confirmed, confirmed.failure, stack
        *self._earlier, self._case = confirmed.cases
        self._hangs = self._failure.signature.rule == HANG.name
        self._deadline = time.monotonic() + seconds
        self._patience = min(
            supervisor.timeout, _SECONDS_FOR_A_HANG if self._hangs else seconds / 3
        )
        self._seconds = seconds
        self._ways_round: list[str] = []
        self._of_a_call = False
        self._supervisor = stack.enter_context(supervisor.understudy(supervisor.timeout))
        self._evidence = Evidence(confirmed.hits > 0, self._case.verdict == "driver")
        hits, tries = confirmed.hits, confirmed.tries
        self._is_steady = 0 < hits == tries
        again = f"fails {hits} of {tries} times" if tries else "not tried: the device was lost"
        self._rows = [("In fresh processes", again)]

    def place(self, name: str, leads: Leads) -> Triaged:
        placed = Placed()
        # Many substitutes at once are slow to build.
        patience = self._patience if self._hangs else min(self._supervisor.timeout, self._seconds)
        # A probe's hang, say, proves less than its wrong result.
        follows = self._seconds and self._failure.verdict == self._case.verdict

        def lead_for(placing: Placing) -> Lead | None:
            return leads.standing_for(placing, self._evidence.probe) if follows else None

        with self._supervisor.understudy(patience) as supervisor:
            cures = Cures(self._confirmed, supervisor, self._seconds)
            try:
                place(placed, self._confirmed, cures, leads.culprits(), lead_for)
            except Exception as error:
                placed.rows.append(("Workarounds", f"could not be tried: {_cause(error)}"))
        self._rows += placed.rows if self._seconds else []
        self._deadline = time.monotonic() + self._seconds
        lead = lead_for(placed.placing)
        self._of_a_call = any(culprit in CALLS for culprit in placed.placing.culprits)
        triaged = self._follow(name, lead) if lead else self.conclude(name)
        if placed.placing.culprits:
            triaged = replace(triaged, placing=placed.placing)
        if not lead and triaged.placing.culprits:
            settled = self._is_steady and self._confirmed.shrinking == SHRUNK and not self._earlier
            signature = self._failure.signature if settled else None
            uses = needed(uses_of(self._case))
            leads.add(Lead(name, triaged.placing, triaged.verdict, signature, uses))
        return replace(triaged, workaround=placed.workaround or triaged.workaround)

    def _follow(self, name: str, lead: Lead) -> Triaged:
        repro = self._repro(name, shorten=False)
        label = f"none: {repro.why_none}" if repro.why_none else f"not run: see {lead.finding}"
        reason = f"it has the cause of {lead.finding}, which was triaged in depth"
        rows = [*self._rows, (f"So: {lead.verdict}", reason)]
        return Triaged(lead.verdict, rows, label, repro.files_for(lead.verdict), brief=True)

    def _repro(self, name: str, *, shorten: bool = True) -> Repro:
        if not self._failure.breadcrumbs.call:
            return Repro(why_none="the case makes no OpenCL call of its own")
        # One failure of a shorter program says little if the case itself does not always fail.
        cases, seconds = self._confirmed.cases, (shorten and self._is_steady) * self._seconds / 3
        try:
            return make_repro(self._supervisor, cases, self._failure, name, seconds)
        # Whatever goes wrong here or in a try, the finding must not be lost with it.
        except Exception as error:
            return Repro(why_none=f"it could not be recorded: {_cause(error)}")

    def conclude(self, name: str) -> Triaged:
        hits, repro = self._confirmed.hits, self._repro(name)
        if self._failure.breadcrumbs.options and _uses_overlay(repro.steps):
            self._evidence.probe = False
        label = f"none: {repro.why_none}"
        if not repro.why_none:
            label = self._replay(repro) if self._seconds else "not run: triage is switched off"
        if hits and self._case.verdict != "driver" and not self._hangs:
            self._vary_case(repro)
        verdict, reason = decide(self._failure, self._evidence)
        cut = self._reduce(repro, verdict, name)
        rows = [*self._rows, *cut.rows, (f"So: {verdict}", reason)]
        label = "reproduced" if cut.has_repro else label
        files = cut.over(repro.files_for(verdict))
        return Triaged(verdict, rows, label, files, cut.placing, self._way_round())

    def _reduce(self, repro: Repro, verdict: Verdict, name: str) -> Reduced:
        """It has as long again. The compiler suite reduces its own kernels."""
        failure, elsewhere = self._failure, {ran.kind for ran in self._evidence.unrelated}
        if (
            not (self._seconds and self._confirmed.hits and repro.device)
            or (verdict != "driver" and elsewhere & {"failed", "crashed"})
            or self._of_a_call
            or KERNEL_FILE in self._case.exports()
            or not is_of_a_kernel(repro.steps, failure, verdict)
        ):
            return Reduced()
        heading = about(name, failure.detail, failure.statement, str(repro.device), self._case)
        return reduce_kernel(repro.steps, repro.device, heading, self._seconds, fatal=failure.fatal)

    def _way_round(self) -> str:
        """A pass tells nothing of a failure that does not always show."""
        if self._confirmed.hits < self._confirmed.tries:
            return ""
        ways = [what[0].lower() + what[1:] for what in self._ways_round]
        return f"it passes {', or '.join(ways)}" * bool(ways)

    def _replay(self, repro: Repro) -> str:
        device = repro.device
        assert device
        self._evidence.embedded_profile = device.arithmetic.embedded
        program = self._stack.enter_context(Reproducer(repro.files))
        try:
            own = self._evidence.own = program.run(device, self._supervisor.timeout)
        except BuildError as error:
            return f"not run: {error}"
        self._rows.append(("repro.c on this device", str(own)))
        self._evidence.likeness = likeness(own, self._failure, self._confirmed.varies)
        shows = self._evidence.likeness != "other"
        if self._confirmed.hits:
            if plain := halves.without_native_halves(repro.steps):
                self._try_without_halves(repro.steps, plain, device)
            else:
                self._try("Under Oclgrind", partial(self._simulate, repro.steps, device, program))
            for other in other_drivers(device):
                self._try(f"On {other}", partial(self._elsewhere, program, other, device))
        for what, steps in variations.of_trace(repro.steps) if shows and not self._hangs else ():
            self._vary(what, partial(self._run, steps, device))
        return self._label(own)

    def _label(self, own: Ran) -> str:
        if self._evidence.likeness == "same":
            return "reproduced"
        if self._evidence.likeness == "similar":
            return f"not known to be the same failure: it {own}"
        otherwise = "in another way, " * (own.kind in ("failed", "crashed"))
        return f"not reproduced: {otherwise}it {own}"

    def _try_without_halves(
        self, steps: Sequence[Step], plain: Sequence[Step], device: Device
    ) -> None:
        evidence, op = self._evidence, self._failure.signature.subject
        evidence.native_halves = True
        evidence.halves_only_in_built_ins = halves.differ_only_in_built_ins(steps, op)

        def here() -> str:
            ran, failure = self._run(plain, device), self._failure
            # Floats round otherwise, so the element is known by where repro.c found it.
            if failure.element and evidence.own:
                placed = next(filter(failure.element.matches, evidence.own.wrong), failure.element)
                failure = replace(failure, element=placed)
            evidence.fails_without_halves = likeness(ran, failure) != "other"
            return str(ran)

        self._try("Under Oclgrind, without native halves", partial(self._simulate, plain, device))
        self._try("Here, without native halves", here)

    def _simulate(
        self, steps: Sequence[Step], device: Device, program: Reproducer | None = None
    ) -> str:
        if not (oclgrind := find_oclgrind(device)):
            return "not tried: Oclgrind is not installed"
        evidence, bare = self._evidence, self._case.unguarded()
        run = partial(simulate, oclgrind=oclgrind, like=device, seconds=self._patience)
        program = program or self._stack.enter_context(Reproducer(repro_files(steps, "")))
        evidence.simulations.append(first := run(program, steps))
        if not (device.simulated or evidence.native_halves):
            evidence.unrelated.append(first.ran)
        if bare is self._case or first.proof or first.ran.kind == "hung":
            evidence.fully_simulated = True
            return str(first)
        trace, outcome = record(self._supervisor, [*self._earlier, bare])
        self._supervisor.retire_child()
        steps = halves.without_native_halves(trace.steps) or trace.steps
        with Reproducer(repro_files(steps, "")) as exact:
            evidence.simulations.append(second := run(exact, steps))
        # A trace that a crash cut short leaves out calls that the first one has.
        evidence.fully_simulated = not trace.flaw and (self._failure.fatal or not outcome.fatal)
        return f"{second}, with exact-size buffers" if second.proof or first.clean else str(first)

    def _elsewhere(self, program: Reproducer, other: Listing, device: Device) -> str:
        if self._failure.fatal and other.kind != "cpu":
            return "not tried: a crash could take down a device that was not asked for"
        ran = program.run(other, self._patience, AS_CONTROL)
        if related(other, device):
            return f"{ran} (a related driver)"
        self._evidence.unrelated.append(ran)
        return str(ran)

    def _run(self, steps: Sequence[Step], device: Device) -> Ran:
        with Reproducer(repro_files(steps, "")) as program:
            return program.run(device, self._patience)

    def _vary_case(self, repro: Repro) -> None:
        if not (device := repro.device):
            return
        self._supervisor.timeout = self._patience
        for what, case in self._case.variants(device).items():
            self._vary(what, partial(self._rerun, case, self._supervisor))
        if smaller := variations.with_smaller_groups(repro.steps, device):
            what = f"With work-groups of at most {smaller.max_group_size}"
            limited = self._stack.enter_context(
                self._supervisor.understudy(self._patience, smaller)
            )
            self._vary(what, partial(self._rerun, self._case, limited))

    def _rerun(self, case: Case, supervisor: Supervisor) -> str:
        return told([supervisor.run(each) for each in (*self._earlier, case)][-1])

    def _vary(self, what: str, attempt: Callable[[], object]) -> None:
        self._try(what, attempt)
        if self._rows[-1][1] == "passes":
            self._ways_round.append(what)

    def _try(self, what: str, attempt: Callable[[], object]) -> None:
        result: object = "not tried: time ran out"
        if time.monotonic() < self._deadline:
            try:
                result = attempt()
            except Exception as error:
                result = f"could not be tried: {_cause(error)}"
        self._rows.append((printable(what), _first_line(result)))


def told(outcome: Outcome) -> str:
    """What came of a try. One that gives no answer may only have run out of triage's time."""
    if outcome.unsupported:
        return f"cannot run: {outcome.unsupported}"
    for signature, failure in outcome.failures.items():
        return failure.detail if signature.rule == HANG.name else f"fails: {failure.detail}"
    return "passes"


def _cause(error: Exception) -> str:
    return _first_line(cause_of(error) or type(error).__name__)


def _first_line(text: object) -> str:
    return printable(str(text).partition("\n")[0])[:_LONGEST_RESULT]


def other_drivers(device: Listing) -> list[Listing]:
    """The controls, but for Oclgrind: this machine's drivers, and the others beside the device."""
    here, beside = list(survey().devices), list[Listing]()
    if device.via in ("", LOCAL):
        beside, here = here, []
    else:
        with suppress(DeviceError):
            beside += survey_at(device.via).devices
    others = [x for x in beside if (x.library, x.name) != (device.library, device.name)]
    return [other for other in (*here, *others) if not other.simulated]


def related(other: Listing, device: Listing) -> bool:
    """One vendor's drivers share code, and so do all that are built on PoCL."""
    if "PoCL" in other.version or "PoCL" in device.version:
        return "PoCL" in other.version and "PoCL" in device.version
    return other.platform == device.platform or other.vendor == device.vendor


def _uses_overlay(steps: Sequence[Step]) -> bool:
    """Whether a kernel that is not clproof's own may have run."""
    if not (overlay := os.environ.get(OVERLAY_VARIABLE)):
        return False
    texts = [text for text, _ in builds(steps)]
    for path in Path(overlay).glob("*.cl"):
        with suppress(OSError, ValueError):
            if not texts or any(is_part_of(path.stem, text) for text in texts):
                return True
    return False
