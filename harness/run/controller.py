"""The pytest plugin's side in the one process that records the run."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import msgspec
import pytest
from msgspec.structs import replace

from clproof.engine.support.errors import DeviceError
from clproof.harness.cases.readiness import require_compatible
from clproof.harness.core.budget import case_memory
from clproof.harness.core.case import Signature
from clproof.harness.core.errors import Exit, InputError
from clproof.harness.core.settings import Settings
from clproof.harness.core.suites import report_name
from clproof.harness.core.text import printable
from clproof.harness.reports import wording
from clproof.harness.results.known import known_defects
from clproof.harness.results.record import LossRecord, Model, Results, Standing, TestRecord
from clproof.harness.run.gateways import examine_remotes
from clproof.harness.run.order import Order
from clproof.harness.run.recorder import Recorder
from clproof.harness.run.targets import Target, examine

# pytest's options that show something in place of running the tests. --setup-plan sets the second.
_DRY_RUNS = ("collectonly", "setuponly", "showfixtures", "show_fixtures_per_test")


class Parcel(msgspec.Struct):
    """A test's record, and the files of each of its findings."""

    record: TestRecord
    files: dict[str, dict[str, bytes]]


class News(msgspec.Struct):
    """A finding that has been confirmed, and whose triage has only begun."""

    test: str
    name: str
    signature: Signature
    detail: str
    flaky: bool


def target_of(node: Any) -> int:
    """A farm writes the number into the gateway's specification. Other runs have one target."""
    return int(node.gateway.spec.target or 0) if node else 0


class Controller:
    """Chooses the devices once, so that each worker tests the one that the record names."""

    def __init__(self, settings: Settings, order: Order | None = None) -> None:
        self._started, self._settings = time.monotonic(), settings
        order = order or Order()
        self.targets, absent = _find_targets(settings, order)
        self.problems = list(dict.fromkeys(p for own in self.targets for p in own.problems))
        self.recorder = Recorder(settings, order, self.targets)
        self.recorder.losses += absent
        self.on_progress: Callable[[Results], None] = lambda results: None
        self.on_confirmed: Callable[[str, str, Standing], None] = lambda name, detail, _: None
        """Gets a name, the detail and the standing. It may be called in another thread."""
        self.errors: list[str] = []
        self._interrupted = self._dry_run = False
        self._planned: dict[Model, int] = {}
        self._announced: set[tuple[str, Model]] = set()
        self._leads = tempfile.TemporaryDirectory(prefix="clproof-")

    @property
    def devices(self) -> str:
        return " and ".join(
            dict.fromkeys(wording.tested(str(s.device), s.engine) for s in self.targets)
        )

    def settings_for(self, number: int, workers: int = 1) -> Settings:
        """What each of that target's `workers` is told."""
        settings, target = self._settings, self.targets[number]
        # A known defect describes what clproof's own kernels meet, and could hide another's fault.
        defects = () if settings.engine else settings.defects
        if defects is None:
            defects = tuple(d.name for d in known_defects() if d.applies_to(target.device))
        spent = time.monotonic() - self._started
        return replace(
            settings,
            chosen=target.device,
            defects=defects,
            finished=self.recorder.finished(target.record.model),
            budget=None if settings.budget is None else settings.budget - spent,
            case_memory=case_memory(target.memory, workers),
            leads="" if target.remote else str(Path(self._leads.name, str(number))),
        )

    def pytest_report_header(self) -> str:
        return printable("\n".join([self._headline(), *map(str, self.problems)]))

    def _headline(self) -> str:
        untested = wording.untested(self.problems)
        return f"{untested}clproof: {self.devices}, seed {self._settings.seed}"

    def pytest_configure(self, config: pytest.Config) -> None:
        self._dry_run = any(config.getoption(name, False) for name in _DRY_RUNS)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        number, in_farm = target_of(node), node.gateway.spec.target is not None
        # Outside a farm, pytest's own -n has the last word.
        workers = self.targets[number].workers if in_farm else node.workerinput["workercount"]
        settings = replace(self.settings_for(number, workers), queues=1 if in_farm else workers)
        node.workerinput["clproof"] = msgspec.json.encode(settings)
        # xdist's own channel takes only what pytest would show or count.
        node.workerinput["clproof_news"] = channel = node.gateway.newchannel()
        channel.setcallback(partial(self.announce, number))

    def announce(self, number: int, encoded: bytes) -> None:
        news, run = msgspec.msgpack.decode(encoded, type=News), self.recorder.drafts[number]
        if (news.name, run.device.model) in self._announced:
            return
        self._announced.add((news.name, run.device.model))
        standing = run.standing(news.test, news.name, news.signature, flaky=news.flaky)
        alike = all(target.record.model == run.device.model for target in self.targets)
        # An exception would end the test or the gateway's thread. rich exits if nobody reads.
        with suppress(OSError, SystemExit):
            self.on_confirmed(
                news.name + f" on {run.device.name}" * (not alike), news.detail, standing
            )

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._planned[self.targets[0].record.model] = len(session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any, ids: Sequence[str]) -> None:
        self._planned[self.targets[target_of(node)].record.model] = len(ids)

    def pytest_runtest_logstart(self) -> None:
        if not self._dry_run:
            with _stopping_if_unwritable():
                self._begin()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.errors.append(report.longreprtext)

    def pytest_internalerror(self, excrepr: object) -> None:
        self.errors.append(str(excrepr))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest and xdist raise subclasses to stop a run, as for -x.
        self._interrupted = excinfo.type is KeyboardInterrupt or "keyboard" in str(excinfo.value)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "clproof"):
            parcel = msgspec.msgpack.decode(report.clproof, type=Parcel)
            # pytest keeps every report, and the files can be large.
            del report.clproof
        elif report.when not in ("setup", "call", "teardown"):
            parcel = Parcel(TestRecord(_name(report.nodeid), "broken", report.longreprtext), {})
        else:
            return
        self._add(parcel, target_of(getattr(report, "node", None)))

    def give_up(self, number: int, nodeid: str, message: str) -> None:
        self._add(Parcel(TestRecord(_name(nodeid), "no-device", message), {}), number)

    def lose(self, number: int, message: str, *, absent: bool) -> None:
        with _stopping_if_unwritable():
            self.recorder.lose(LossRecord(str(self.targets[number]), message, absent))

    def _add(self, parcel: Parcel, number: int) -> None:
        if self._dry_run:
            return
        with _stopping_if_unwritable():
            results = self._begin()
            self.recorder.add(parcel.record, parcel.files, number)
        self.on_progress(results)

    def _begin(self) -> Results:
        if not self.recorder.results:
            self.on_progress(self.recorder.begin(self._planned))
        assert self.recorder.results
        return self.recorder.results

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        with _stopping_if_unwritable():
            self.finish()
        results = self.recorder.results
        if results and results.exit_status() == Exit.USAGE and not session.exitstatus:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        where = f"; results in {self._settings.out}" if self.recorder.results else ""
        terminalreporter.line(printable(self._headline() + where))

    def finish(self, *, interrupted: bool = False) -> None:
        self._leads.cleanup()
        error = "\n".join(self.errors)
        interrupted |= self._interrupted
        nothing_to_run = self._planned and not any(self._planned.values()) and not self._dry_run
        # Even so a resumed run must end, and a merger needs a record of each shard.
        new_shard = self._settings.shard != (1, 1) and not self.recorder.folder.earlier
        if nothing_to_run and (self.recorder.resumed or new_shard) and not (error or interrupted):
            self._begin()
        self.recorder.end(interrupted=interrupted, error=error)


@contextmanager
def _stopping_if_unwritable() -> Iterator[None]:
    """pytest would show an error in a hook as a failure of its own."""
    try:
        yield
    except InputError as error:
        pytest.exit(printable(str(error)), Exit.USAGE)


def _name(nodeid: str) -> str:
    path, _, function = nodeid.partition("::")
    return report_name(PurePath(path), function)


def _find_targets(settings: Settings, order: Order) -> tuple[list[Target], list[LossRecord]]:
    selectors = order.devices or (settings.device,)
    timeout, as_device, engine = settings.timeout, settings.as_device, settings.engine
    require_compatible(engine, as_device, settings.via)
    if order.remotes and settings.via:
        raise InputError(
            "--remote runs clproof itself on a board, and --via only its agent; give one of them"
        )
    if not order.remotes:
        found = (
            examine(selector, timeout, as_device, engine, settings.via) for selector in selectors
        )
        distinct = {target.device: target for target in found}.values()
        return [target.staffed(order.workers, len(distinct)) for target in distinct], []
    targets, absent = examine_remotes(
        order.remotes, selectors, timeout, as_device, order.workers, engine
    )
    if not targets:
        raise DeviceError("\n".join(map(wording.lost, absent)))
    return targets, absent
