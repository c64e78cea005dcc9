"""The `prover` fixture: what a test in a suite hands its cases to."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice

from hypothesis.errors import Unsatisfiable
from hypothesis.strategies import SearchStrategy

from clproof.engine.devices.device import Device
from clproof.harness.cases.adapting import Unfit, whole, with_steps
from clproof.harness.core.budget import Budget
from clproof.harness.core.case import Case
from clproof.harness.core.outcome import Outcome
from clproof.harness.core.settings import PROFILES, Settings, triage_seconds
from clproof.harness.core.severity import Severity
from clproof.harness.core.shares import smoke_shares
from clproof.harness.core.text import counted, slug
from clproof.harness.core.uses import in_order
from clproof.harness.isolation.speed import SpeedCase
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.results.known import Defect
from clproof.harness.results.record import EngineRecord, Finding, KnownRecord, TestRecord
from clproof.harness.results.saved_failure import failure_files
from clproof.harness.saved import case_files, fingerprint, load_cases
from clproof.harness.search.confirm import Confirmed, confirm
from clproof.harness.search.search import Fault, Search
from clproof.harness.search.steering import Steering
from clproof.harness.triage import blame
from clproof.harness.triage.investigation import triage
from clproof.harness.triage.leads import Leads

_MAX_NOTES = 20
# Some engines name a kernel for its shapes.
_MAX_KERNELS = 64


class Prover:
    """Findings gather in `record`, and their files in `files`. `scope` starts each one's name."""

    def __init__(
        self, supervisor: Supervisor, settings: Settings, record: TestRecord, scope: str
    ) -> None:
        self.record = record
        self.leads = Leads()
        self.files: dict[str, dict[str, bytes]] = {}
        self.first_refusal = ""
        """The note on the first case that was unsupported."""
        self.profile = PROFILES[settings.profile]
        self.on_outcome: Callable[[Outcome], None] = lambda outcome: None
        self.on_confirmed: Callable[[str, Confirmed], None] = lambda name, confirmed: None
        """Told of each finding before its triage, which can take minutes."""
        self._supervisor, self._scope, self._most_cases = supervisor, scope, settings.most_cases
        self._share = smoke_shares().get(record.name) if self.profile.smoke else None
        self._seeds = hashlib.sha256(f"{settings.seed} {record.name}".encode())

    @property
    def device(self) -> Device:
        return self._supervisor.device

    @property
    def budget(self) -> Budget:
        return self._supervisor.budget

    def work_in_a_launch(self, case: SpeedCase) -> int:
        return self._supervisor.work_in_a_launch(case)

    def scaled(self, what: str, make: Callable[[int], Case], most: int, least: int) -> int:
        """`most`, halved until the case that is made of it is within the budget."""
        size = most
        while size > least and self._supervisor.objection(make(size)):
            size = max(size // 2, least)
        if size < most:
            self.note(f"to keep to the budget of memory and time, {size:,} {what} for {most:,}")
        return size

    def next_seed(self) -> int:
        """A number that depends only on the run's seed, the test's name and the calls so far."""
        self._seeds.update(b"+")
        return int.from_bytes(self._seeds.digest()[:8])

    def search(self, strategy: SearchStrategy[Case], examples: int) -> None:
        """Run `examples` generated cases in the quick profile, and more or fewer in others."""
        limits = filter(None, (self._most_cases, self._share))
        examples = min([examples * self.profile.effort, *limits])
        with self._searching() as search:
            if self._supervisor.engine:
                self._steer(search, strategy, examples, self.next_seed())
            else:
                search.generate(strategy, examples, self.next_seed())

    def _steer(
        self, search: Search, strategy: SearchStrategy[Case], examples: int, seed: int
    ) -> None:
        adapted = strategy.map(self._adapted).filter(bool).map(lambda cases: cases[0])
        with suppress(Unsatisfiable):
            search.steer(adapted, steering := Steering(examples, seed), seed)
        if steering.shortfall and not search.cut_short:
            self.record.notes.insert(0, steering.shortfall)

    def check(self, cases: Iterable[Case]) -> None:
        """Run given cases. Only those that can shrink themselves are shrunk."""
        cases = islice(cases, self._share)
        with self._searching() as search:
            search.check(each for case in cases for each in self._adapted(case, with_steps))

    def _adapted(
        self, case: Case, adapt: Callable[[Case, EngineRecord | None], Iterable[Case]] = whole
    ) -> list[Case]:
        try:
            return list(adapt(case, self._supervisor.engine_record))
        except Unfit as unfit:
            self.note(f"left out: {unfit}")
            return []

    def recheck(self, defect: Defect) -> None:
        """Run a known defect's saved case, to learn whether it still shows."""
        if not defect.rare:
            self._known(defect.name)
        self.check(load_cases(defect.folder))

    def note(self, text: str) -> None:
        if text not in self.record.notes and len(self.record.notes) < _MAX_NOTES:
            self.record.notes.append(text)

    def _count(self, outcome: Outcome) -> None:
        self.on_outcome(outcome)
        record, judgement = self.record, outcome.judgement
        if outcome.unsupported:
            record.unsupported += 1
            label = "unsupported" if self._supervisor.engine else "not run"
            refusal = f"{label}: {outcome.unsupported}"
            # An engine's many refusals must leave room for the other notes.
            if not self._supervisor.engine or len(record.notes) < _MAX_NOTES // 2:
                self.note(refusal)
            self.first_refusal = self.first_refusal or refusal
            return
        record.cases += 1
        if self._supervisor.engine:
            record.ran_on[outcome.placement] = record.ran_on.get(outcome.placement, 0) + 1
        record.judged += judgement.judged
        record.unjudged += judgement.unjudged
        record.share = max(record.share, judgement.share)
        record.figures |= judgement.figures
        record.kernels = sorted({*record.kernels, *outcome.breadcrumbs.kernels})[:_MAX_KERNELS]
        for text in judgement.notes:
            self.note(text)
        for name in outcome.known:
            self._known(name).seen += 1

    def _known(self, name: str) -> KnownRecord:
        defect = next(defect for defect in self._supervisor.defects if defect.name == name)
        if name not in self.record.known:
            self.record.known[name] = KnownRecord(
                defect.title,
                defect.rule,
                severity=defect.severity,
                uses=blame.of_defect(defect),
                workaround=defect.workaround,
            )
        return self.record.known[name]

    @contextmanager
    def _searching(self) -> Iterator[Search]:
        search = Search(self._supervisor, self.profile, self._count)
        try:
            yield search
        except Exception:
            # What was found before the device was lost still counts.
            self._conclude(search)
            raise
        self._conclude(search)

    def _conclude(self, search: Search) -> None:
        record = self.record
        record.uses = in_order({*record.uses, *search.uses})
        record.over_budget += search.over_budget
        record.avoided = sorted({*record.avoided, *search.avoided})
        for name, types in search.known_types.items():
            self._known(name).uses = in_order({*self._known(name).uses, *types})
        if search.cut_short:
            record.cut_short = True
            self.note(f"the search stopped {search.cut_short}")
        for name, count in search.avoided.items():
            self.note(f"not run: {counted(count, 'case')} that would meet the known crash {name}")
        for faults in search.faults(partial(self.leads.has_shrunk, self._scope)):
            plainest = faults[0].smallest.case.traits()
            for fault in faults:
                confirmed = confirm(fault, self._supervisor, self.profile.shrink_seconds)
                # Further faults of one signature are named for what sets them apart.
                traits = sorted(fault.smallest.case.traits() - plainest)
                self._add(fault, confirmed, traits, search.severity(confirmed.failure))

    def _add(
        self, fault: Fault, confirmed: Confirmed, traits: list[str], severity: Severity
    ) -> None:
        failure, (*earlier, case) = confirmed.failure, confirmed.cases
        name = slug(self._scope, *failure.signature, "+".join(traits))
        if name in self.files:
            return
        self.on_confirmed(name, confirmed)
        description = case.describe()
        if earlier:
            description += f"\nafter {counted(len(earlier), 'earlier case')}, saved with it"
        triaged = triage(
            confirmed, self._supervisor, name, triage_seconds(self.profile), self.leads
        )
        self.files[name] = case_files(confirmed.cases) | case.exports() | triaged.files
        self.files[name] |= failure_files(failure.signature, failure.detail, failure.element)
        self.record.findings.append(
            Finding(
                name=name,
                subject=failure.signature.subject,
                variant=failure.signature.variant,
                rule=failure.signature.rule,
                statement=failure.statement,
                detail=failure.detail,
                verdict=triaged.verdict,
                fatal=failure.fatal,
                case=description,
                size=fingerprint(case)[1],
                shrinking=confirmed.shrinking,
                seen=fault.seen,
                hits=confirmed.hits,
                tries=confirmed.tries,
                options=failure.breadcrumbs.options,
                output=failure.output,
                log=failure.log,
                evidence=triaged.evidence,
                reproducer=triaged.reproducer,
                wrong=list(fault.first.failure.wrong),
                fixed_case=fault.fixed_case and not earlier,
                severity=severity,
                uses=blame.of_finding(confirmed, triaged.verdict, severity, self._supervisor),
                placing=triaged.placing,
                workaround=triaged.workaround,
                brief=triaged.brief,
            )
        )
