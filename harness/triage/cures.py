"""Look for the changes that make a failure vanish, in few tries."""

import os
import tempfile
import time
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from pathlib import Path

from clproof.engine.opencl.trace_file import read_trace
from clproof.engine.opencl.tracer import Tracer
from clproof.harness.cases.worked_around import WorkedAroundCase
from clproof.harness.core.case import Case, Signature
from clproof.harness.core.outcome import HANG, Outcome
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.search.confirm import Confirmed
from clproof.harness.search.recheck import passes_needed
from clproof.harness.search.reducer import reduce, without_runs
from clproof.harness.workarounds import calls, workarounds_for
from clproof.harness.workarounds.workaround import Workaround

Cure = tuple[Workaround, ...]


class OutOfTime(Exception):
    pass


class Cures:
    """Tries of one finding's cases. None starts once `seconds` have passed."""

    def __init__(self, confirmed: Confirmed, supervisor: Supervisor, seconds: float) -> None:
        self._confirmed, self._supervisor = confirmed, supervisor
        self._deadline = time.monotonic() + seconds
        self._signature = confirmed.failure.signature
        self._runs = passes_needed(confirmed.hits, confirmed.tries)
        self._others = set[Signature]()
        """What else the cases fail of, with no change."""
        self._outcomes: dict[Cure, Outcome] = {}
        self._verified: dict[Cure, bool] = {}
        self.unanswered = 0
        """The tries that were given up, and so say nothing of a failure that is no hang."""

    def candidates(self) -> list[Workaround]:
        """None, unless the failure shows in a context such as the workarounds get."""
        for _ in range(self._runs):
            with tempfile.TemporaryDirectory(prefix="clproof-") as folder:
                tracing = Workaround("", "", partial(_tracer_in, folder))
                outcome = self._outcomes[()] = self._run_with((tracing,))
                traces = [read_trace(path) for path in sorted(Path(folder).iterdir())]
            if self._signature in outcome.failures:
                self._others = set(outcome.failures) - {self._signature}
                device = self._supervisor.device
                found = [each for trace in traces for each in workarounds_for(trace.steps, device)]
                found += calls.EVERY if any(trace.flaw for trace in traces) else ()
                return list(dict.fromkeys(found))
        return []

    def vanishes(self, change: Callable[[Case], Case]) -> bool:
        return all(self._passes(self._run(change)) for _ in range(self._runs))

    def fails(self, other: Case) -> bool:
        return bool(self._supervisor.run(other).failures)

    def cures(self, *cure: Workaround) -> bool:
        if cure not in self._verified:
            again = (self._run_with(cure) for _ in range(self._runs - 1))
            self._verified[cure] = self._passes(self._with(cure)) and all(map(self._passes, again))
        return self._verified[cure]

    def among(self, candidates: Sequence[Workaround], wanted: Container[str]) -> Iterator[Cure]:
        """Of those that avoid one of `wanted`, each that cures it alone."""
        cured = set[str]()
        for each in candidates:
            if each.avoids in wanted and each.avoids not in cured and self.cures(each):
                cured.add(each.avoids)
                yield (each,)

    def search(self, candidates: Sequence[Workaround]) -> Iterator[Cure]:
        """Smallest cures that have nothing in common."""
        while cure := self._one(candidates):
            yield cure
            avoided = {each.avoids for each in cure}
            candidates = [each for each in candidates if each.avoids not in avoided]

    def _one(self, candidates: Sequence[Workaround]) -> Cure:
        best = {each.avoids: each for each in reversed(candidates)}
        firsts = tuple(each for each in candidates if best[each.avoids] is each)
        further = tuple(each for each in candidates if each not in firsts)
        return self._within(firsts) or self._within(further)

    def _within(self, some: Cure) -> Cure:
        """Together they may undo each other, as when one leans on the faulty part."""
        if not some:
            return ()
        if self._passes(outcome := self._with(some)):
            fewest = reduce(some, [without_runs], lambda c: self._passes(self._with(c)), tuple)
            return fewest if fewest and self.cures(*fewest) else ()
        if len(some) == 1 or self._is_unmoved(outcome):
            return ()
        half = len(some) // 2
        return self._within(some[:half]) or self._within(some[half:])

    def _is_unmoved(self, outcome: Outcome) -> bool:
        """A crash looks the same whatever leads to it, and a wrong result does not."""
        before = self._outcomes[()].failures[self._signature]
        now = outcome.failures.get(self._signature)
        return now is not None and not now.fatal and now.detail == before.detail

    def _with(self, cure: Cure) -> Outcome:
        if cure not in self._outcomes:
            self._outcomes[cure] = self._run_with(cure)
        return self._outcomes[cure]

    def _passes(self, outcome: Outcome) -> bool:
        judged = outcome.judgement.judged and not outcome.unsupported
        return bool(judged) and self._others.issuperset(outcome.failures)

    def _run_with(self, cure: Cure) -> Outcome:
        return self._run(partial(WorkedAroundCase, workarounds=cure))

    def _run(self, change: Callable[[Case], Case]) -> Outcome:
        if time.monotonic() >= self._deadline:
            raise OutOfTime
        hangs = [self._signature] * (self._signature.rule == HANG.name)
        for case in self._confirmed.cases:
            if (outcome := self._supervisor.run(change(case), 0, hangs)).fatal:
                break
        self.unanswered += not hangs and any(x.rule == HANG.name for x in outcome.failures)
        return outcome


def _tracer_in(folder: str) -> Tracer:
    """A case may open several drivers, and in several processes."""
    tracer = Tracer(os.fdopen(tempfile.mkstemp(dir=folder)[0], "wb"))
    tracer.expecting = False
    return tracer
