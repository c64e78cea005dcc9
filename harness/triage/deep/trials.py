"""The tries that one launch gets, alone, and what they find."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property

from clproof.harness.core.case import Signature
from clproof.harness.triage.deep import accesses, unset
from clproof.harness.triage.deep.comparison import Comparison
from clproof.harness.triage.deep.coverage import Coverage, Try
from clproof.harness.triage.deep.fences import slack_read, stray_of
from clproof.harness.triage.deep.found import Found
from clproof.harness.triage.deep.launches import Launch
from clproof.harness.triage.deep.ledger import Ledger
from clproof.harness.triage.deep.simulator import Simulation, Simulator, groups_of, simulator_for
from clproof.harness.triage.deep.snapshot import Snapshot
from clproof.harness.triage.deep.witnesses import Clock, Lost, Panel

# For what a suspect calls for, even once the budget is spent.
_SECONDS_FOR_A_SUSPECT = 30.0
# Two work-groups overstate the time of the others, as they bear what is fixed.
_OVERSTATED = 4


@dataclass
class Subject:
    """`simulation` is the fullest that it has had."""

    snapshot: Snapshot
    simulation: Simulation | None = None
    tried: set[Try] = field(default_factory=set)

    @property
    def launch(self) -> Launch:
        return self.snapshot.launch

    @property
    def seconds_for_whole(self) -> float:
        if not self.simulation or self.simulation.whole:
            return 0
        return self.simulation.seconds * groups_of(self.launch) / 2 / _OVERSTATED


class Trials:
    """A kernel's first finding is the one to mend, so one that is `guilty` gets no more tries."""

    def __init__(self, ledger: Ledger, panel: Panel, stack: ExitStack) -> None:
        self._ledger, self._panel, self._stack = ledger, panel, stack
        self.coverage = Coverage(ledger)
        self.found: dict[Signature, Found] = {}
        self.guilty: set[object] = set()
        self.wrong_on_a_control: list[int] = []
        """The places from which snapshots may hold what no sound driver would give."""
        self._open_counts: list[Launch] = []

    def add(self, found: Found | None, launch: Launch | None = None) -> None:
        if found and not (launch and self.is_guilty(launch)):
            self.found.setdefault(found.signature, found)
            self.guilty.update([launch.code] if launch else [])

    @property
    def doubtful(self) -> list[int]:
        """The places at which the watched driver's results may have misled the program."""
        places = [each.place for each in self.found.values() if not each.replays.undefined]
        return places + [each.place for each in self._open_counts if not self.is_guilty(each)]

    def is_guilty(self, launch: Launch) -> bool:
        return launch.code in self.guilty

    def fence(self, subject: Subject, clock: Clock, what: Try = "fences") -> None:
        snapshot, launch = subject.snapshot, subject.launch
        self.coverage.missed(what, launch, "no CPU driver is at hand")
        for witness in self._panel.on_cpus:
            try:
                stray = stray_of(snapshot, witness, clock)
            except Lost as lost:
                self.coverage.missed(what, launch, f"{witness.name} {lost}")
                if lost.kind == "time" or (
                    lost.kind == "crash" and self._oclgrind_explains(subject)
                ):
                    return
                continue
            self.coverage.did(what, launch)
            if stray and not self._oclgrind_explains(subject):
                more = _more(clock)
                self.add(
                    accesses.of_fences(snapshot, stray, witness, subject.simulation, more), launch
                )
            elif not stray and what == "fences":
                with suppress(Lost):
                    self.coverage.note(
                        slack_read(snapshot, self._ledger.filled, witness, clock), about=launch
                    )
            return

    def simulate(self, subject: Subject, clock: Clock, *, whole: bool) -> None:
        launch, earlier = subject.launch, subject.simulation
        if not self._simulator:
            self.coverage.missed("sample", launch, "Oclgrind is not at hand")
            return
        if earlier and (earlier.whole or earlier.unfinished or not whole):
            return
        if self.is_guilty(launch) or subject.seconds_for_whole > clock.left:
            return
        simulation = self._simulator.run(subject.snapshot, clock, whole=whole)
        self.coverage.simulated(launch, simulation)
        if not (earlier and simulation.unfinished):
            subject.simulation = simulation
        if simulation.complaints:
            means = self._simulator, self._panel, _more(clock)
            self.add(accesses.of_simulation(subject.snapshot, simulation, *means), launch)

    def compare(self, subject: Subject, clock: Clock, *, simulated: bool = False) -> None:
        """With a control's results, or else with those of a whole simulation."""
        launch, simulation = subject.launch, subject.simulation
        comparing = self._panel.own.name
        try:
            comparison = Comparison(subject.snapshot, self._panel, clock)
            comparing = "Oclgrind" if simulated else "the last control"
            if not simulated:
                difference = comparison.with_control(clock)
            elif simulation and simulation.results and self._simulator:
                difference = comparison.with_simulation(simulation.results, self._simulator, clock)
        except Lost as lost:
            self.coverage.missed("comparison", launch, f"{comparing} {lost}")
            return
        self.coverage.did("comparison", launch)
        if difference and not self._oclgrind_explains(subject):
            self.poison(subject, _more(clock))
            if not self.is_guilty(launch):
                means = subject.simulation, self._simulator, _more(clock)
                self.add(comparison.found(difference, *means), launch)
                self.wrong_on_a_control += [launch.place] * comparison.control_is_wrong
        if why := comparison.left_open:
            self._open_counts += [launch] * comparison.is_of_integers
            self.coverage.note(
                f"{launch.kernel} gives other results elsewhere, but {why}", about=launch
            )

    def poison(self, subject: Subject, clock: Clock, *, variables: bool = True) -> None:
        """In its local memory, and in its variables."""
        snapshot, launch = subject.snapshot, subject.launch
        for witness in self._panel.on_cpus if unset.has_local_memory(snapshot) else ():
            try:
                found = unset.of_local_memory(snapshot, witness, clock)
            except Lost as lost:
                self.coverage.missed("local", launch, f"{witness.name} {lost}")
                continue
            self.coverage.did("local", launch)
            if found:
                self._add_if_oclgrind_agrees(found, snapshot)
            break
        if variables and self._simulator and subject.simulation and not self.is_guilty(launch):
            found = unset.of_variables(snapshot, subject.simulation, self._simulator, clock)
            if found:
                self._add_if_a_driver_agrees(found, snapshot)

    def _add_if_a_driver_agrees(self, found: Found, snapshot: Snapshot) -> None:
        """Oclgrind gets some sound kernels wrong, and then differently with junk."""
        for witness in (each for each in self._panel.on_cpus if each.trusted):
            with suppress(Lost):
                if unset.changes_with_optimisation(
                    snapshot, witness, Clock(_SECONDS_FOR_A_SUSPECT)
                ):
                    found.rows.append(witness.row("Unoptimised", "the results change too"))
                    self.add(found, snapshot.launch)
                    return
        what = "may read a variable that it has not set: Oclgrind says so, and no driver shows it"
        self.coverage.note(f"{snapshot.launch.kernel} {what}", snapshot.launch)

    def _add_if_oclgrind_agrees(self, found: Found, snapshot: Snapshot) -> None:
        """PoCL miscompiles some barriers, and a sound kernel then reads what it has not written."""
        launch, said = snapshot.launch, None
        for whole in (False, True):
            if self._simulator and not said:
                said = self._simulator.unset_value(
                    snapshot, Clock(_SECONDS_FOR_A_SUSPECT), whole=whole
                )
        if said:
            found.rows.append(("Under Oclgrind", said))
            self.add(found, launch)
        elif said is None:
            what = "results change with what local memory held; only Oclgrind could tell why"
            self.coverage.note(f"{launch.kernel}'s {what}", launch)

    def _oclgrind_explains(self, subject: Subject) -> bool:
        for whole in (False, True):
            self.simulate(subject, Clock(_SECONDS_FOR_A_SUSPECT), whole=whole)
        return self.is_guilty(subject.launch)

    @cached_property
    def _simulator(self) -> Simulator | None:
        return simulator_for(self._panel.own, self._stack)


def _more(clock: Clock) -> Clock:
    return Clock(max(clock.left, _SECONDS_FOR_A_SUSPECT))
