"""A case that runs under Oclgrind in the device's place, which sees what no result shows."""

from collections.abc import Callable
from functools import cache
from itertools import count
from typing import Any

from clproof.engine.devices.device import Device
from clproof.engine.opencl.tracer import Tracer
from clproof.engine.support.child_process import Died, Hung
from clproof.engine.support.errors import DeviceLimitError
from clproof.harness.cases.watched.replay import ReplayCase
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Facts, Judgement, Place, Rig, Rule, Violation
from clproof.harness.core.demand import PROCESS_BYTES, Demand
from clproof.harness.core.wrapper import Wrapper
from clproof.harness.isolation.case_process import CaseProcess
from clproof.harness.isolation.oclgrind import complaint_in, find_oclgrind, settings

_SOUND = Rule(
    "invalid-access",
    "A kernel stays within its buffers and arrays, has no data race, and all its work-items reach "
    'the same barriers (OpenCL C, "Synchronization Functions"; OpenCL API, "Memory Model").',
)
_MAX_SECONDS = 30.0


class SimulatedCase(Wrapper, tag="simulated", frozen=True):
    """Its results are not judged, so none of Oclgrind's own defects in arithmetic can show.

    A replay keeps its rule, and its expectations: those are what Oclgrind itself has given.
    """

    # Time goes by the simulator's own limit, since a slow simulation is no hang.
    timed_by_step = True
    verdict = "undetermined"

    def demand(self) -> Demand:
        return Demand(PROCESS_BYTES)

    def execute(self, rig: Rig) -> tuple[str, Place]:
        steps = count()
        complaint, breadcrumbs = _simulator(rig.runtime.device).run(
            self.case.unguarded(), lambda: rig.mark(next(steps))
        )
        return complaint, self.case.place(breadcrumbs)

    def judge(self, observed: tuple[str, Place], device: Device) -> Judgement:
        complaint, place = observed
        rule = self.case.rule if isinstance(self.case, ReplayCase) else _SOUND
        violations = [Violation(rule, f"under Oclgrind: {complaint}", place, "engine")]
        return Judgement(violations if complaint else [], judged=1)

    def describe(self) -> str:
        return f"{self.case.describe()}\nunder Oclgrind, and not on the device"

    # The case makes no call on the device, so there is nothing to match, trace or vary there.

    def facts(self, breadcrumbs: Breadcrumbs) -> Facts:
        return {}

    def hazards(self) -> tuple[()]:
        return ()

    def expect(self, observed: Any, device: Device, tracer: Tracer) -> None:
        pass

    def variants(self, device: Device) -> dict[str, Case]:
        return {}

    def unguarded(self) -> Case:
        return self

    def portable(self) -> None:
        return None


class _Simulator:
    """A process holds one driver, so Oclgrind gets a child of its own."""

    def __init__(self, like: Device) -> None:
        if not (listing := find_oclgrind(like)):
            raise DeviceLimitError("Oclgrind is not installed")
        self._environment = settings(like, blind=True) | {
            "OCL_ICD_VENDORS": listing.library,
            "OCLGRIND_UNIFORM_WRITES": "1",
            # So that the first complaint is still in what is kept of the output.
            "OCLGRIND_MAX_ERRORS": "2",
        }
        self._child: CaseProcess | None = None

    def run(self, case: Case, keep_alive: Callable[[], None]) -> tuple[str, Breadcrumbs]:
        def give_up(waited: float) -> bool:
            keep_alive()
            return waited > _MAX_SECONDS

        child, self._child = self._child or self._started(give_up), None
        reply, printed, breadcrumbs = (
            child.execute(case, give_up),
            child.output(),
            child.breadcrumbs(),
        )
        complaint, proof = complaint_in(printed)
        unfit = isinstance(reply, DeviceLimitError)
        lost = isinstance(reply, Died | Hung | Exception) and not unfit
        # It can give up on a kernel, and still let the launch succeed.
        gave_up = complaint or "a fatal error of its own" * ("FATAL ERROR" in printed)
        if gave_up or lost:
            child.stop()
        else:
            self._child = child
        if unfit and not proof:
            raise reply
        if (lost or gave_up) and not proof:
            cause = _cause(reply) if lost else gave_up
            raise DeviceLimitError(f"Oclgrind did not finish a case: {cause}")
        wrong = reply if isinstance(case, ReplayCase) and isinstance(reply, list) else ()
        return complaint or str(next(iter(wrong), "")), breadcrumbs

    def _started(self, give_up: Callable[[float], bool]) -> CaseProcess:
        # A server here would take memory, and no sign of life is given while it starts.
        child = CaseProcess(self._environment, layout=None)
        if not isinstance(reply := child.open_device("oclgrind", give_up), Device):
            child.stop()
            raise DeviceLimitError(f"Oclgrind cannot be opened: {_cause(reply)}")
        return child


_simulator = cache(_Simulator)


def _cause(reply: object) -> str:
    if isinstance(reply, Hung):
        return f"it took over {_MAX_SECONDS:.0f} s"
    return reply.how if isinstance(reply, Died) else str(reply).strip().rpartition("\n")[2]
