"""Writes a run's output folder as tests end. Only the xdist controller has one."""

import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from clproof.engine.links.choice import link_to
from clproof.harness.core.errors import InputError
from clproof.harness.core.settings import Settings
from clproof.harness.reports.publishing import describe, write_reports
from clproof.harness.results import record
from clproof.harness.results.folder import Folder, finding_files
from clproof.harness.results.record import (
    EndRecord,
    LossRecord,
    Model,
    Results,
    RunRecord,
    TestRecord,
)
from clproof.harness.run.order import Order
from clproof.harness.run.targets import Target
from clproof.harness.triage.blame import untestable


class Recorder:
    """The last run's results stay until `begin`, so that a mistyped command loses nothing."""

    def __init__(
        self,
        settings: Settings,
        order: Order,
        targets: Sequence[Target],
        inputs: Sequence[Path] = (),
    ) -> None:
        self.results: Results | None = None
        self.losses: list[LossRecord] = []
        self._settings, self._order, self._targets = settings, order, targets
        self.drafts = [self._run_record(target, "", 0) for target in targets]
        """Each target's line of the record, as far as it is known before the run begins."""
        record.require_storable(*self.drafts)
        if sum(target.workers for target in targets) > 1:
            # xdist sends it to each worker.
            record.require_storable(str(Path.cwd()))
        self.folder = Folder(settings.out, inputs)
        self.failure: InputError | None = None
        """Why the folder could not be written. Nothing more is written after that."""
        self.resumed = self.folder.earlier if order.resume else None
        self._started = time.monotonic()
        self._runs: dict[int, int] = {}
        """The number of each target's line in the record."""
        self._smallest: dict[str, record.Finding] = {}
        if self.resumed and (mismatch := _mismatch(self.resumed, targets)):
            self.folder.release()
            raise InputError(f"the run in {settings.out} cannot be resumed: {mismatch}")

    def finished(self, model: Model) -> frozenset[str]:
        """The tests that the resumed run has behind it."""
        if not (earlier := self.resumed):
            return frozenset()
        own = {number for number, run in enumerate(earlier.runs) if run.device.model == model}
        return frozenset(test.name for test in earlier.tests if test.run in own and _stands(test))

    def begin(self, planned: Mapping[Model, int]) -> Results:
        earlier, out, baseline = self.resumed, self._settings.out, self._order.baseline
        runs = [replace(run, out=out, baseline=baseline) for run in earlier.runs] if earlier else []
        id_ = runs[0].id if runs else uuid.uuid4().hex
        for number, target in enumerate(self._targets):
            if (model := target.record.model) in planned:
                shares = any(run.device.model == model for run in runs)
                self._runs[number] = len(runs)
                runs.append(self._run_record(target, id_, 0 if shares else planned[model]))
        return self._start(runs)

    def begin_with(self, run: RunRecord) -> Results:
        """For a run without a target, whose device is known only once it is over."""
        self._runs[0] = 0
        return self._start([replace(run, id=uuid.uuid4().hex)])

    def _start(self, runs: Sequence[RunRecord]) -> Results:
        self.results = Results(runs[0], further_runs=list(runs[1:]), losses=self.losses)
        with self._writing():
            if self.resumed:
                self._take_over(self.resumed, self.results)
            self.folder.restart(self.results)
        return self.results

    def add(self, test: TestRecord, files: dict[str, dict[str, bytes]], target: int = 0) -> None:
        assert self.results
        test.run = self._runs[target]
        self.results.tests.append(test)
        with self._writing():
            for number, finding in enumerate(test.findings):
                name = finding.name + self.results.tags()[test.run]
                if name not in self._smallest or finding.rank < self._smallest[name].rank:
                    spare = self.folder.write_finding(name, files[finding.name])
                    test.findings[number] = self._smallest[name] = replace(finding, spare=spare)
                    describe(
                        self.folder, name, self._smallest[name], test, self.results.run_of(test)
                    )
            self.folder.append(test)

    def lose(self, loss: LossRecord) -> None:
        self.losses.append(loss)
        if self.results:
            with self._writing():
                self.folder.append(loss)

    def end(self, *, interrupted: bool, error: str) -> None:
        """Raises the `failure`, if there was one: the record then reads as a killed run's."""
        try:
            with self._writing():
                if self.results and not self.results.end:
                    before = self.resumed.end.seconds if self.resumed and self.resumed.end else 0.0
                    seconds = before + time.monotonic() - self._started
                    self.results.end = EndRecord(seconds, interrupted, error)
                    self.folder.append(self.results.end)
                    write_reports(self.folder, self.results)
        finally:
            self.folder.release()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        if self.failure:
            raise self.failure
        try:
            yield
        except InputError as error:
            self.failure = error
            raise

    def _take_over(self, earlier: Results, results: Results) -> None:
        tags = results.tags()
        for name, (finding, test) in earlier.findings().items():
            # A board that was absent before can bring another model, and so tags.
            if (new := finding.name + tags[test.run]) != name:
                files = finding_files(self.folder.path, finding.folder(name))
                moved = replace(finding, spare=self.folder.write_finding(new, files))
                test.findings[test.findings.index(finding)] = moved
                describe(self.folder, new, moved, test, results.run_of(test))
        results.tests = [test for test in earlier.tests if _stands(test)]
        results.losses[:0] = [loss for loss in earlier.losses if not loss.absent]
        self._smallest = {name: finding for name, (finding, _) in results.findings().items()}

    def _run_record(self, target: Target, id_: str, planned: int) -> RunRecord:
        settings = self._settings
        return RunRecord(
            format=record.FORMAT,
            clproof=target.clproof,
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            host=target.host,
            device=target.record,
            seed=settings.seed,
            profile=settings.profile,
            timeout=settings.timeout,
            planned=planned,
            out=settings.out,
            command=target.command,
            kernel_overlay=target.kernel_overlay,
            problems=target.problems,
            id=id_,
            remote=target.remote,
            selection=self._order.selection,
            baseline=self._order.baseline,
            known_defects=settings.defects is None,
            engine=target.engine,
            most_cases=settings.most_cases,
            stress=settings.stress,
            net_shares=True,
            via=target.device.via,
            machine=str(link_to(target.device.via).machine) if target.device.via else "",
            untestable=untestable(target.device, rechecks=settings.defects is None),
        )


def _stands(test: TestRecord) -> bool:
    """A finding outlives the loss of the device, which it may well have caused."""
    return test.finished or bool(test.findings)


def _mismatch(earlier: Results, targets: Sequence[Target]) -> str:
    pairs = [(r, s) for r in earlier.runs for s in targets if r.device.model == s.record.model]
    if not pairs:
        return f"it was on {earlier.run.device.description}, not on {targets[0].device}"
    for run, target in pairs:
        if run.engine != target.engine:
            return f"its engine was {run.engine or 'clproof'}, not {target.engine or 'clproof'}"
    if any(bool(run.kernel_overlay) != bool(target.kernel_overlay) for run, target in pairs):
        return "only one of the two replaces clproof's kernels"
    return ""
