"""Runs one case at a time in the harness's own supervisor, with a mutant or without."""

import hashlib
import os
import pickle
import tempfile
import time
import traceback
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from clproof.engine.devices.device import Device, Listing
from clproof.engine.support.errors import DeviceError, DeviceLimitError, DriverError, HandleError
from clproof.harness.cases.simulated import SimulatedCase
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Judgement, Rig
from clproof.harness.core.errors import HarnessError
from clproof.harness.core.outcome import Outcome
from clproof.harness.core.settings import DEFAULT_TIMEOUT
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.results.known import known_defects
from mutants.mutant import Mutant
from mutants.planting import DoesNotImport, plant
from mutants.recording import SIMULATED, Tag, recorded

# Python's counterpart of a kernel that does not build: no suite is needed to find these.
_ILL_TYPED = (TypeError, AttributeError, NameError)
ERROR = "error"
_HERE = Path(__file__).parent


@dataclass(frozen=True)
class _Raised:
    text: str
    ill_typed: bool


@dataclass
class Ran:
    """`finding` is the rule that the case broke, or ERROR if the engine raised."""

    outcome: Outcome = field(default_factory=lambda: Outcome(Breadcrumbs()))
    finding: str = ""
    builds: bool = True
    observed: Any = None
    digest: bytes = b""
    met: frozenset[Tag] = frozenset()
    seconds: float = 0.0


@dataclass
class Probe:
    """Stands in for a case. What is the same as `passed`, bit for bit, need not be judged again."""

    case: Case
    mutant: Mutant | None
    records: bool = False
    judges: bool = True
    passed: bytes = b""
    ran: Ran = field(default_factory=Ran)
    notes: Path | None = None
    """A file for what the case met."""

    def execute(self, rig: Rig) -> tuple[Any, frozenset[Tag]]:
        if isinstance(self.case, SimulatedCase):
            return self._simulate(self.case, rig)
        try:
            plant(self.mutant, rig.runtime)
        except DoesNotImport as error:
            return _Raised(str(error), ill_typed=True), frozenset()
        try:
            if self.notes:
                observed, met = recorded(lambda: self.case.execute(rig), rig.runtime)
                self.notes.write_bytes(pickle.dumps(met))
                return observed, met
            if self.records:
                return recorded(lambda: self.case.execute(rig), rig.runtime)
            return self.case.execute(rig), frozenset()
        except (DeviceError, DeviceLimitError, DriverError, HandleError):
            raise
        except Exception as error:
            if Path(traceback.extract_tb(error.__traceback__)[-1].filename).parent == _HERE:
                # A fault in the planting must not pass for a kill.
                raise
            # A real run would call the test broken. Here the child need not be lost over it.
            return _Raised(repr(error), isinstance(error, _ILL_TYPED)), frozenset()

    def _simulate(self, case: SimulatedCase, rig: Rig) -> tuple[Any, frozenset[Tag]]:
        """The mutant belongs in the simulator's process, whose replies are not handed on."""
        with tempfile.NamedTemporaryFile() as file:
            inner = Probe(case.case, self.mutant, notes=Path(file.name) if self.records else None)
            observed, notes = SimulatedCase(cast(Case, inner)).execute(rig), file.read()
        met = pickle.loads(notes) if notes else ()
        return observed, frozenset([SIMULATED, *(tag for tag in met if tag[0] != "seam")])

    def judge(self, reply: Any, device: Device) -> Judgement:
        ran = self.ran
        ran.observed, ran.met = reply
        if isinstance(ran.observed, _Raised):
            ran.finding, ran.builds = ERROR, not ran.observed.ill_typed
            return Judgement()
        ran.digest = hashlib.sha1(pickle.dumps(ran.observed)).digest()
        if self.judges and ran.digest != self.passed:
            try:
                return self.case.judge(ran.observed, device)
            except (HarnessError, ValueError):
                # Outputs of the wrong shape or number.
                ran.finding = ERROR
        return Judgement()

    def unguarded(self) -> "Probe":
        return replace(self, case=self.case.unguarded())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.case, name)


class Bench:
    def __init__(self, device: Listing | str) -> None:
        paths = [str(_HERE.parent), os.environ.get("PYTHONPATH", "")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        self.supervisor = Supervisor(device, DEFAULT_TIMEOUT)
        self.device = self.supervisor.device
        self.supervisor.defects = [d for d in known_defects() if d.applies_to(self.device)]
        self._hosted: set[Mutant] = set()

    def run(self, probe: Probe, timeout: float = DEFAULT_TIMEOUT) -> Ran:
        if not self.supervisor.history:
            self._hosted.clear()
        self._hosted.update(filter(None, [probe.mutant]))
        self.supervisor.timeout, ran, started = timeout, probe.ran, time.monotonic()
        ran.outcome = self.supervisor.run(cast(Case, probe))
        for failure in ran.outcome.failures.values():
            ran.finding = failure.signature.rule
            ran.builds = ran.finding not in ("CL_BUILD_PROGRAM_FAILURE", "CL_INVALID_KERNEL_NAME")
        ran.seconds = time.monotonic() - started
        return ran

    @property
    def used(self) -> bool:
        """Whether the last case's child had also run another mutant, which may have damaged it."""
        return len(self._hosted) > 1
