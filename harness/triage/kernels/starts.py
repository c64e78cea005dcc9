"""Finds the launch, or the build, in which a trace's fault lies."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from clproof.engine.opencl.trace import Step, builds
from clproof.harness.search.kernels.candidate import Candidate, Wrong
from clproof.harness.triage.deep.ledger import launches_in
from clproof.harness.triage.deep.snapshot import Results, Snapshot
from clproof.harness.triage.deep.spread import Arithmetic
from clproof.harness.triage.deep.witnesses import Clock, Lost, Witness
from clproof.harness.triage.kernels.snapshots import launch_of, program_of, recipe_of
from clproof.reference.language.launch import Launch, is_output
from clproof.reference.language.memory import Memory
from clproof.reference.language.preprocessing import SourceError
from clproof.reference.math.allowed import Claims
from clproof.reference.shapes import Array

_MAX_DOUBTFUL = 3


@dataclass(frozen=True)
class Start:
    """A launch that goes otherwise on the device than on `control`."""

    candidate: Candidate
    control: Witness
    lost: Lost | None = None


class Starts:
    """`why_none` is the last reason for which a launch was passed over."""

    def __init__(self, own: Witness, controls: Sequence[Witness], clock: Clock) -> None:
        self._own, self._controls, self._clock = own, controls, clock
        self._claims = Claims(own.device.arithmetic, own.device.half_arithmetic)
        self.why_none = "no launch or build fails by itself"

    def of_builds(self, steps: Sequence[Step]) -> Iterator[Start]:
        for source, options in list(builds(steps))[-1:]:
            recipe = recipe_of(source, options)
            try:
                self._own.replay(recipe.steps, self._clock)
            except Lost as lost:
                launch = Launch(program_of(source, options, self._own.device), "", options)
                self.why_none = "no control builds the program"
                for control in self._controls if lost.kind != "time" else ():
                    with suppress(Lost):
                        control.replay(recipe.steps, self._clock)
                        yield Start(Candidate(launch, self._claims), control, lost)
                        return

    def of_launches(self, steps: Sequence[Step], *, fatal: bool) -> Iterator[Start]:
        """Any that differs from a control may be the one, but most do only by rounding."""
        doubtful: list[Start] = []
        for snapshot in self._snapshots(steps):
            try:
                start, is_sure = self._examined(snapshot, fatal)
            except SourceError as error:
                self.why_none = f"clproof cannot read {snapshot.launch.kernel}: {error}"
                continue
            if start and is_sure:
                yield start
            elif start and len(doubtful) < _MAX_DOUBTFUL:
                doubtful.append(start)
        yield from doubtful

    def _snapshots(self, steps: Sequence[Step]) -> Iterator[Snapshot]:
        """Of the device's own memory, in which all is right up to the first wrong launch."""
        with suppress(Lost):
            self._own.begin(steps, self._clock)
            for launch in launches_in(steps):
                spans = [each.span for each in launch.stores]
                if (contents := self._own.look(launch.index, spans, self._clock)) is not None:
                    yield Snapshot(launch, tuple(contents))

    def _examined(self, snapshot: Snapshot, fatal: bool) -> tuple[Start | None, bool]:
        launch, script, got = snapshot.launch, snapshot.script(), Results()
        lost = None
        try:
            got = self._own.run(launch, script, self._clock).results
        except Lost as error:
            lost = error
        if bool(lost) != fatal or (lost and lost.kind == "time"):
            return None, False
        why_none = f"no control can run {launch.kernel}"
        for control in self._controls:
            try:
                due = control.run(launch, script, self._clock).results
            except Lost:
                continue
            if not lost and all(np.array_equal(got[at], due[at]) for at in due):
                # Only a driver that is not this one under layers may share its fault.
                if control.listing.library == self._own.listing.library:
                    return None, False
                why_none = self.why_none
                continue
            return self._start(snapshot, control, got, due, lost)
        self.why_none = why_none
        return None, False

    def _start(
        self, snapshot: Snapshot, control: Witness, got: Results, due: Results, lost: Lost | None
    ) -> tuple[Start, bool]:
        launch, views = launch_of(snapshot, self._own.device)
        candidate = Candidate(launch, self._claims)
        if lost:
            return Start(candidate, control, lost), True
        outputs = {x: views[x] for x, parameter in launch.memories.items() if is_output(parameter)}
        own, others = (
            {
                x: side[view.store][view.span.start :][: view.span.size]
                for x, view in outputs.items()
            }
            for side in (got, due)
        )
        if differing := _most_different(launch, own, others):
            candidate.near = (
                differing.position * differing.got.itemsize / differing.memory.data.size
            )
        wrong = None if candidate.run.flaw else candidate.first_wrong(own)
        candidate.wrong = wrong or differing
        arithmetic = Arithmetic(snapshot.launch, embedded=self._claims.single.embedded)
        return Start(candidate, control), bool(wrong or arithmetic.difference(snapshot, got, due))


def _most_different(
    launch: Launch, got: dict[Memory, Array], due: dict[Memory, Array]
) -> Wrong | None:
    for memory in (each for each in got if not np.array_equal(got[each], due[each])):
        dtype = launch.scalar_of(memory).dtype
        a, b = (
            x[memory][: memory.data.size // dtype.itemsize * dtype.itemsize] for x in (got, due)
        )
        differs = (a != b).reshape(-1, dtype.itemsize).any(axis=1)
        with np.errstate(all="ignore"):
            x, y = a.view(dtype).astype(float), b.view(dtype).astype(float)
            gaps = np.nan_to_num(np.abs(x - y) / np.fmax(np.abs(x), np.abs(y)), nan=2)
        at = int(np.argmax(gaps * (differs & ~(np.isnan(x) & np.isnan(y)))))
        return Wrong(memory, at, a.view(dtype)[at])
    return None
