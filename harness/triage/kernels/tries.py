"""Whether a cut kernel still shows the fault, and shows that it is the driver's."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from clproof.harness.search.kernels.candidate import Candidate
from clproof.harness.search.reducer import OutOfTime
from clproof.harness.triage.deep.simulator import Simulator
from clproof.harness.triage.deep.witnesses import Clock, Lost, Witness
from clproof.harness.triage.kernels.halves import with_floats
from clproof.harness.triage.kernels.snapshots import by_memory, recipe_of, snapshot_of
from clproof.reference.language.launch import Launch
from clproof.reference.language.memory import Memory
from clproof.reference.language.printing import printed
from clproof.reference.language.syntax import block
from clproof.reference.shapes import Array

_SECONDS_FOR_A_TRY = 30.0
_UNBUILT = "cannot build it, and "
# What changes in a compiler's message as its source is cut.
_PARTICULARS = re.compile(r"\S*[/:]\d+\S*|\S*/\S*|\d+|'[^']*'")


def symptom_of(lost: Lost) -> str:
    return " ".join(_PARTICULARS.sub("", str(lost).removeprefix(_UNBUILT)).split())


def results_on(witness: Witness, launch: Launch, clock: Clock) -> dict[Memory, Array]:
    """A program that is only built has none."""
    if not launch.size:
        witness.replay(recipe_of(printed(launch.program), launch.options).steps, clock)
        return {}
    snapshot = snapshot_of(launch)
    return by_memory(launch, witness.run(snapshot.launch, snapshot.script(), clock).results)


@dataclass
class Tries:
    """`lost` is how the device crashes or refuses. Without it, the fault is a wrong result."""

    own: Witness
    control: Witness
    simulator: Simulator
    clock: Clock
    lost: Lost | None = None
    count: int = 0
    proven: Candidate | None = None
    """The last that has passed every check."""

    def shows(self, candidate: Candidate) -> bool | None:
        """None if the candidate is flawed, or fails in another way."""
        if not self.clock.left:
            raise OutOfTime
        if candidate.launch.size and candidate.run.flaw:
            return None
        if not (self.lost or any(x.writers.any() for x in candidate.run.memories.values())):
            return False
        self.count += 1
        try:
            results = results_on(self.own, candidate.launch, self._patience)
        except Lost as lost:
            return (self.lost and symptom_of(lost) == symptom_of(self.lost)) or None
        candidate.wrong = None if self.lost else candidate.first_wrong(results)
        return bool(candidate.wrong)

    def fails(self, candidate: Candidate) -> bool:
        """The check that most candidates fail comes first."""
        with suppress(Lost):
            if self.shows(candidate) and self._is_right(candidate) and self._is_clean(candidate):
                self.proven = candidate
        return self.proven is candidate

    def fails_without_code(self, launch: Launch) -> bool:
        """Then the fault lies in the calls round the kernel."""
        if not launch.size:
            return False
        empty = launch.function.having([launch.function.parts[0], block()])
        others = (each for each in launch.program.parts if each.kind == "pragma")
        hollow = replace(launch, program=launch.program.having([*others, empty]))
        try:
            results = results_on(self.own, hollow, self._patience)
        except Lost as lost:
            return lost.kind != "time" and not str(lost).startswith(_UNBUILT)
        return any(not np.array_equal(data, memory.data) for memory, data in results.items())

    @property
    def symptom(self) -> str:
        """Without a line and a column, which are those of the whole source."""
        return re.sub(r" \d+:\d+:", "", str(self.lost or "").removeprefix(_UNBUILT))

    @property
    def _patience(self) -> Clock:
        return Clock(min(self.clock.left, _SECONDS_FOR_A_TRY))

    def _is_right(self, candidate: Candidate) -> bool:
        return not candidate.first_wrong(results_on(self.control, candidate.launch, self._patience))

    def _is_clean(self, candidate: Candidate) -> bool:
        launch = with_floats(candidate)
        if not launch.size:
            return not results_on(self.simulator.witness, launch, self._patience)
        simulation = self.simulator.run(snapshot_of(launch), self._patience, whole=True)
        return not (simulation.complaints or simulation.unfinished)
