"""Search first, shrink afterwards.

Raising inside `@given` would let a common fault hide the rarer ones, and would turn a race into
hypothesis's Flaky error. So the search only records failures. Each one is then shrunk by running
hypothesis again from the same seed, with outcomes remembered and only that failure raising.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TypeAlias

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.internal.conjecture import providers
from hypothesis.strategies import SearchStrategy

from clproof.engine.support.errors import DeviceError
from clproof.harness.cases.third_party import ThirdPartyCase
from clproof.harness.cases.uses import types_of, uses_of
from clproof.harness.core.case import Case, Signature
from clproof.harness.core.outcome import HANG, Failure, Outcome, Suspect
from clproof.harness.core.settings import Profile
from clproof.harness.core.severity import Severity, worst
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.saved import fingerprint
from clproof.harness.search.reducer import reduce_case
from clproof.harness.search.steering import Steering

SHRUNK = "shrunk"
_REPEATED = "not shrunk further, since another test has a small case of it"
_MAX_FAULTS_IN_A_SIGNATURE = 3
_MAX_SIGHTINGS_KEPT = 32
# hypothesis keeps some 14 KB of each case until it returns, so a long search is cut into rounds.
_CASES_IN_A_ROUND = 400

# hypothesis also draws the numbers that it finds in modules outside site-packages, and has no
# setting against it. In a checkout, a seed's cases would then depend on what has been imported.
if (_no_constants := getattr(providers, "_local_constants", None)) is not None:
    vars(providers)["_get_local_constants"] = lambda: _no_constants

Round: TypeAlias = Callable[[Callable[[Case], object]], None]
"""Gives the same cases to each function that it is called with, and shrinks one that fails."""
Reported: TypeAlias = Callable[[Signature, Case], bool]
"""Whether another test has reported a small case that stands for this one, which ends shrinking."""


@dataclass(frozen=True)
class Sighting:
    """A case that failed, and the cases that its child had run before it."""

    case: Case
    size: int
    failure: Failure
    earlier: tuple[Case, ...]
    round: Round | None = None

    @property
    def rank(self) -> tuple[int, int]:
        return len(self.case.traits()), self.size


@dataclass(frozen=True)
class Fault:
    smallest: Sighting
    first: Sighting
    seen: int
    shrinking: str
    fixed_case: bool = False
    """Whether the case was given as it is, so that every run meets it."""


class _Stop(BaseException):
    """Leaves hypothesis at once; it would catch an Exception."""


class _Fails(Exception):
    pass


class Search:
    """The cases of one test. `count` is told each outcome of the search, but not of shrinking."""

    def __init__(
        self, supervisor: Supervisor, profile: Profile, count: Callable[[Outcome], None]
    ) -> None:
        self.cut_short = ""
        """When the search stopped early, if it did."""
        self.avoided: Counter[str] = Counter()
        """How many cases were not run because they would meet a known crash, by its name."""
        self.uses: set[str] = set()
        """Those of the cases that were run, or were over the budget."""
        self.over_budget = 0
        self.known_types = defaultdict[str, set[str]](set)
        """For each known defect, the types of number in which it showed, as uses."""
        self._severities: dict[Signature, Severity] = {}
        self._known_crashes: Counter[str] = Counter()
        self._supervisor, self._profile, self._count = supervisor, profile, count
        self._failures: dict[bytes, dict[Signature, Failure]] = {}
        self._sightings: dict[Signature, dict[frozenset[str], Sighting]] = {}
        self._seen: Counter[Signature] = Counter()
        self._hangs: set[Signature] = set()
        self._lost = 0
        self._round: Round | None = None

    def generate(self, strategy: SearchStrategy[Case], examples: int, seed: int) -> None:
        for start in range(0, examples, _CASES_IN_A_ROUND):
            if not self.cut_short:
                count = min(_CASES_IN_A_ROUND, examples - start)
                self._round = partial(_run_hypothesis, strategy, count, seed + start)
                self._round(self._visit)

    def steer(self, strategy: SearchStrategy[Case], steering: Steering, seed: int) -> None:
        """For a third-party engine: draw on, in ever longer rounds, until it has taken enough."""

        def visit(case: Case) -> None:
            assert isinstance(case, ThirdPartyCase)
            if (key := fingerprint(case)[0]) not in met:
                met.add(key)
                for offer in steering.offers(case):
                    if outcome := self._visit(offer):
                        steering.learn(offer, outcome)
            if steering.is_over:
                raise _Stop

        # hypothesis starts each round with its plainest cases, so a round is no longer than needed.
        met, count, before = set[bytes](), steering.wanted, -1
        while len(met) > before and not (steering.is_over or self.cut_short):
            count, before = min(count, _CASES_IN_A_ROUND), len(met)
            _run_hypothesis(strategy, count, seed + before, visit)
            count *= 2

    def check(self, cases: Iterable[Case]) -> None:
        with suppress(_Stop):
            for case in cases:
                self._visit(case)

    def faults(
        self, is_reported: Reported = lambda signature, case: False
    ) -> Iterator[list[Fault]]:
        """For each signature, the smallest case of each fault that seems to lie behind it."""
        for signature, sightings in self._sightings.items():
            faults: list[Fault] = []
            unexplained = list(sightings.values())
            shrinks = self._round or _shrinks_itself(unexplained[0].case)
            for _ in range(_MAX_FAULTS_IN_A_SIGNATURE if shrinks else 1):
                if unexplained := [s for s in unexplained if not _explains(faults, s.case)]:
                    first = min(unexplained, key=lambda s: s.rank)
                    new = self._shrunk(signature, first, faults, is_reported)
                    faults = [f for f in faults if not _explains([new], f.smallest.case)] + [new]
            yield sorted(faults, key=lambda fault: fault.smallest.rank)

    def severity(self, failure: Failure) -> Severity:
        """The worst of its signature, since shrinking may end where a gross fault barely shows."""
        return worst(failure.severity, self._severities.get(failure.signature, failure.severity))

    def _visit(self, case: Case) -> Outcome | None:
        """None if the case was not run."""
        key, size = fingerprint(case)
        if key in self._failures:
            return None
        if crash := self._known_crash_ahead(case):
            self._failures[key] = {}
            if crash.trigger and (cleared := case.without(crash.trigger)) != case:
                return self._visit(cleared)
            self.avoided[crash.defect] += 1
            return None
        earlier = self._supervisor.history
        outcome = self._supervisor.run(case, size, self._hangs)
        self._count(outcome)
        self.over_budget += outcome.over_budget
        if outcome.over_budget or not outcome.unsupported:
            self.uses |= uses_of(case)
        for name in outcome.known:
            self.known_types[name] |= types_of(case)
        self._failures[key] = outcome.failures
        self._known_crashes.update(name for name, f in outcome.known.items() if f.fatal)
        for signature, failure in outcome.failures.items():
            self._seen[signature] += 1
            self._severities[signature] = self.severity(failure)
            if signature.rule == HANG.name:
                self._hangs.add(signature)
            kept = self._sightings.setdefault(signature, {})
            known = kept.get(case.traits())
            if known is None or size < known.size:
                round_ = self._round if case.shrunk_by_hypothesis else None
                kept[case.traits()] = Sighting(case, size, failure, earlier, round_)
            if len(kept) > _MAX_SIGHTINGS_KEPT:
                del kept[max(kept, key=lambda traits: kept[traits].rank)]
        if outcome.failures and outcome.judgement.narrowed:
            self._visit(outcome.judgement.narrowed)
        self._lost += outcome.fatal and not outcome.known
        if self._lost >= self._profile.lost_children:
            self.cut_short = f"after {self._lost} crashes or hangs"
        elif any(failure.losses for failure in outcome.failures.values()):
            self.cut_short = "at a case that took the machine down"
        if self.cut_short:
            raise _Stop
        for lead in outcome.leads:
            self._visit(lead)
        return outcome

    def _known_crash_ahead(self, case: Case) -> Suspect | None:
        """A known defect that has crashed this test's child or may, and that `case` would meet."""
        feared = [
            defect
            for defect in self._supervisor.defects
            # A given case still runs, so that a defect's own shows whether it is fixed.
            if (defect.corrupts and self._round is not None)
            or self._known_crashes[defect.name] >= self._profile.known_crashes
        ]
        hazards = list(case.hazards()) if feared else []
        for defect in feared:
            for (place, facts), match in product(hazards, defect.matches):
                if match.covers(place, facts):
                    return Suspect(defect.name, match.without)
        return None

    def _shrunk(
        self,
        signature: Signature,
        first: Sighting,
        others: list[Fault],
        is_reported: Reported,
    ) -> Fault:
        if first.round is None and not _shrinks_itself(first.case):
            return Fault(first, first, self._seen[signature], "a fixed case", fixed_case=True)
        if first.failure.losses:
            return Fault(first, first, self._seen[signature], "as first seen")
        deadline, failing = time.monotonic() + self._profile.shrink_seconds, [first]

        def adds_nothing() -> bool:
            return is_reported(signature, failing[-1].case)

        def test(case: Case) -> None:
            if _explains(others, case) or self._known_crash_ahead(case):
                return
            key, size = fingerprint(case)
            if key not in self._failures:
                if time.monotonic() > deadline:
                    raise _Stop
                self._failures[key] = self._supervisor.run(case, size, self._hangs).failures
            if failure := self._failures[key].get(signature):
                sighting = Sighting(case, size, failure, ())
                failing[:] = [min(failing[0], sighting, key=lambda s: s.size), sighting]
                raise _Stop if adds_nothing() else _Fails

        def fails(case: Case) -> bool:
            with suppress(_Fails):
                test(case)
                return False
            return True

        try:
            with suppress(DeviceError, _Stop):
                if adds_nothing():
                    raise _Stop
                if first.round:
                    first.round(test)
                else:
                    reduce_case(first.case, fails)
                    raise _Fails
        except _Fails:
            # Either way of shrinking ends on its smallest case.
            return Fault(failing[-1], first, self._seen[signature], SHRUNK)
        if adds_nothing():
            return Fault(failing[-1], first, self._seen[signature], _REPEATED)
        return Fault(failing[0], first, self._seen[signature], "shrunk as far as time allowed")


def drawn(strategy: SearchStrategy[Case], examples: int, seed: int) -> list[Case]:
    """The cases that a search would run."""
    cases: list[Case] = []
    _run_hypothesis(strategy, examples, seed, cases.append)
    return cases


def _shrinks_itself(case: Case) -> bool:
    return case.reduction() is not None


def _explains(faults: list[Fault], case: Case) -> bool:
    return any(fault.smallest.case.traits() <= case.traits() for fault in faults)


def _run_hypothesis(
    strategy: SearchStrategy[Case], examples: int, seed: int, visit: Callable[[Case], object]
) -> None:
    errors: list[Exception] = []

    # Every setting is explicit: under CI=true, hypothesis would draw the same cases every night.
    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples,
        derandomize=False,
        database=None,
        deadline=None,
        phases=(Phase.generate, Phase.shrink),
        report_multiple_bugs=False,
        print_blob=False,
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    @hypothesis.given(strategy)
    def test(case: Case) -> None:
        try:
            visit(case)
        except _Fails:
            raise
        except Exception as error:
            # A lost device or a fault of clproof's own is not something to shrink.
            errors.append(error)
            raise _Stop from None

    with suppress(_Stop):
        test()
    if errors:
        raise errors[0]
