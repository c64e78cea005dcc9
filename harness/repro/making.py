"""The repro.c of one failure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from clproof.engine.devices.device import Device
from clproof.engine.opencl.trace import Step, builds
from clproof.harness.core.case import Case, Verdict
from clproof.harness.core.outcome import HANG, Failure
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.repro.cutting import OF_KERNELS, checks, cut_by, up_to
from clproof.harness.repro.launches import Launches, Unstatable
from clproof.harness.repro.likeness import Likeness
from clproof.harness.repro.piglit import PIGLIT_FILE, loosest, piglit_files
from clproof.harness.repro.printing import DATA_FILE, SOURCE_FILE, repro_files
from clproof.harness.repro.recording import record, states_results
from clproof.harness.repro.shortening import Shortened, shortened
from clproof.harness.saved import fingerprint

REPRO_FILES = (SOURCE_FILE, DATA_FILE, PIGLIT_FILE)
_MAX_LINES, _MAX_DETAILS = 60, 3
_BELOW = "// The source is below."


@dataclass(frozen=True)
class Repro:
    """Without `steps`, `why_none` says why there is none. `files` may hold fewer steps."""

    device: Device | None = None
    steps: Sequence[Step] = ()
    files: dict[str, bytes] = field(default_factory=dict)
    why_none: str = ""
    likeness: Likeness | None = None
    """Of repro.c's failure to the finding's, if it was tried to shorten it."""
    piglit: dict[str, bytes] = field(default_factory=dict)

    def files_for(self, verdict: Verdict) -> dict[str, bytes]:
        """Until the driver is to blame, the kernel may be one that a correct driver fails."""
        return self.files | (self.piglit if verdict == "driver" else {})


def make_repro(
    supervisor: Supervisor, cases: Sequence[Case], failure: Failure, title: str, seconds: float = 0
) -> Repro:
    """For so many `seconds`, shorter programs are tried on the device."""
    try:
        return _repro(supervisor, cases, failure, title, seconds)
    finally:
        supervisor.retire_child()


def _repro(
    supervisor: Supervisor, cases: Sequence[Case], failure: Failure, title: str, seconds: float
) -> Repro:
    device, hangs = supervisor.device, failure.signature.rule == HANG.name
    trace, _ = record(supervisor, cases, stuck_at=failure.breadcrumbs if hangs else None)
    if trace.flaw:
        return Repro(device, why_none=f"the case cannot be traced, as {trace.flaw}")
    if not trace.steps:
        return Repro(device, why_none="the case makes no call that a trace holds")
    if not (failure.fatal or failure.error or states_results(trace.steps)):
        return Repro(device, why_none="what went wrong is no result of a call that a trace holds")
    heading = about(title, failure.detail, failure.statement, str(device), cases[-1], trace.steps)
    short = shortened(trace.steps, failure, device, seconds)

    def for_claims(claims: Device) -> Sequence[Step]:
        """The same trace with the results that such a device is allowed. Empty if it is another."""
        if not _assumes(trace.steps) or failure.fatal:
            return trace.steps
        steps = record(supervisor, cases, claims)[0].steps
        return steps if len(checks(steps)) == len(checks(trace.steps)) else ()

    files = repro_files(
        _without_needless_claims(short, partial(for_claims, _weakest(device))), heading
    )
    piglit: dict[str, bytes] = {}
    if (_suits_any_device(cases[-1]) or not checks(trace.steps)) and _only_launches(trace.steps):
        steps = for_claims(loosest(device))
        steps = up_to(steps, 0) if failure.fatal or failure.error else steps
        steps = cut_by(steps, {*short.cutters} & {*OF_KERNELS})
        wrong = short.wrong or [*filter(None, [failure.element])]
        piglit = piglit_files(steps, heading, wrong, short.check)
    return Repro(device, trace.steps, files, likeness=short.likeness, piglit=piglit)


def _suits_any_device(case: Case) -> bool:
    return (small := case.portable()) is not None and fingerprint(small) == fingerprint(case)


def _assumes(steps: Sequence[Step]) -> bool:
    return any(step.name == "assume_arithmetic" for step in steps)


def _weakest(device: Device) -> Device:
    floats = replace(device.arithmetic, denormals=False, rounds_to_nearest=False, embedded=True)
    halves = loosest(device).half_arithmetic
    return replace(
        device, arithmetic=floats, half_arithmetic=halves and replace(halves, embedded=True)
    )


def _without_needless_claims(
    short: Shortened, weakest: Callable[[], Sequence[Step]]
) -> Sequence[Step]:
    """Many a rule holds whatever a device claims of its arithmetic."""
    if not (short.check and _assumes(short.steps) and len(checks(short.steps)) == 1):
        return short.steps
    if not (others := weakest()):
        return short.steps
    own, other = short.steps[checks(short.steps)[0]], others[checks(others)[short.check - 1]]
    if own.name != other.name or own.name != "expect_within":
        return short.steps
    same = all(
        np.asarray(own[end]).tobytes() == np.asarray(other[end]).tobytes()
        for end in ("low", "high")
    )
    return [step for step in short.steps if not (same and step.name == "assume_arithmetic")]


def _only_launches(steps: Sequence[Step]) -> bool:
    try:
        return bool(Launches(steps).build)
    except Unstatable:
        return False


def about(
    title: str, detail: str, statement: str, device: str, case: Case, steps: Sequence[Step] = ()
) -> str:
    described = case.describe()
    for source, _ in builds(steps):
        described = described.replace(source.strip() or _BELOW, _BELOW)
    parts = {"What": detail, "Rule": statement, "Seen on": device, "Case": described}
    lines = [title]
    for label, text in parts.items():
        first, *rest = text.split("\n")
        most = _MAX_DETAILS if label == "What" else _MAX_LINES
        rest[most:] = ["..."] * (len(rest) > most)
        lines += [f"{label + ':':<9}{first}", *(" " * 9 + line for line in rest)]
    return "\n".join(lines)
