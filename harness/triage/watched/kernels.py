"""What the replays of a program's kernels have found, as a case that shows it again."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from clproof.engine.opencl.trace import Step
from clproof.engine.support.errors import DeviceError
from clproof.harness.cases.simulated import SimulatedCase
from clproof.harness.cases.watched.listing import PRIVATE
from clproof.harness.cases.watched.replay import ReplayCase, driver_of
from clproof.harness.cases.watched.slices import is_launch
from clproof.harness.core.calls import Calls, Mark
from clproof.harness.isolation.oclgrind import AS_CONTROL
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.repro.making import about
from clproof.harness.search.confirm import Confirmed
from clproof.harness.search.trace_reduction import SHRUNK
from clproof.harness.triage.deep.found import DIFFERS, Found
from clproof.harness.triage.kernels.reduction import Reduced, is_of_a_kernel, reduce_kernel
from clproof.harness.triage.watched.conclusion import Concluded, caller_of, places_of
from clproof.harness.triage.watched.replays import Means

_UNDER_OCLGRIND = (
    "It shows under Oclgrind: run repro.c's program as `oclgrind --data-races --uninitialized "
    "--build-options -cl-opt-disable ./a.out`."
)


def reduced_kernel(concluded: Concluded, name: str, seconds: float) -> Reduced:
    """Of a wrong result or a crash that a replay has shown."""
    confirmed, device, case = concluded.confirmed, concluded.fails_on, concluded.case
    if not (seconds and confirmed and device and isinstance(case, ReplayCase)):
        return Reduced()
    failure = confirmed.failure
    of_a_kernel = failure.fatal or concluded.signature.rule == DIFFERS.name
    if not (of_a_kernel and is_of_a_kernel(case.steps, failure, concluded.verdict)):
        return Reduced()
    heading = about(name, concluded.detail, concluded.statement, str(device), case)
    heading += f"\nThis file {PRIVATE}. Read it before you share it."
    return reduce_kernel(case.steps, device, heading, seconds, fatal=failure.fatal)


def of_found(found: Found, watched: Sequence[Step], means: Means) -> Concluded:
    steps = found.steps
    launches = [at for at, step in enumerate(steps) if is_launch(step)]
    own = [at for at in launches if steps[at].seen == watched[found.place].seen] or launches
    mark = Mark("launched", own[-1] if own else 0, caller_of(watched[found.place]))
    driver = driver_of(means.device or found.device)
    case = ReplayCase(Calls(steps), *found.signature[:2], found.rule, (mark,), driver)
    concluded = Concluded(
        found.signature,
        found.rule.statement,
        found.detail,
        found.verdict,
        case,
        SHRUNK,
        found.evidence,
        places_of([mark]),
        found.seen,
    )
    if found.shown_by == "oclgrind":
        return replace(concluded, case=SimulatedCase(case), advice=_UNDER_OCLGRIND)
    if found.device != means.device:
        concluded.advice = f"It shows on {found.device}, which need not be so of every device."
    layers = AS_CONTROL if found.verdict == "engine" else {}
    supervisor = Supervisor(found.device, means.timeout, environment=layers)
    with suppress(DeviceError), supervisor:
        # The replays that found it have confirmed it. This one tells how the saved case fails.
        for failure in supervisor.run(case).failures.values():
            return concluded.replayed(
                Confirmed((case,), failure, concluded.shrinking), found.device
            )
    return concluded
