"""The pytest plugin's side in the one process that records the run."""

from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import Any

import msgspec
import pytest
from msgspec.structs import replace

from clproof.engine.discovery import survey
from clproof.harness import wording
from clproof.harness.errors import Exit
from clproof.harness.known import known_defects
from clproof.harness.record import Results, TestRecord
from clproof.harness.recorder import Recorder
from clproof.harness.settings import Settings
from clproof.harness.suites import report_name
from clproof.harness.text import printable
from clproof.harness.worker import usable_device


class Parcel(msgspec.Struct):
    """A test's record, and the files of each of its findings."""

    record: TestRecord
    files: dict[str, dict[str, bytes]]


class Controller:
    """Chooses the device once, so that every worker tests the same one."""

    def __init__(self, settings: Settings) -> None:
        self.device = usable_device(settings.device, settings.timeout, settings.as_device)
        defects = settings.defects
        if defects is None:
            defects = tuple(d.name for d in known_defects() if d.applies_to(self.device))
        self.settings = replace(settings, chosen=self.device, defects=defects)
        self.problems = [p for p in survey().problems if p.cause != "no-icd-file"]
        self.recorder = Recorder(self.settings, self.device, self.problems)
        self.on_progress: Callable[[Results], None] = lambda results: None
        self.errors: list[str] = []
        self._interrupted = False
        self._planned = 0

    def pytest_report_header(self) -> str:
        return printable("\n".join([self._headline(), *map(str, self.problems)]))

    def _headline(self) -> str:
        return f"{wording.untested(self.problems)}clproof: {self.device}, seed {self.settings.seed}"

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["clproof"] = msgspec.json.encode(self.settings)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._planned = len(session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._planned = len(ids)

    def pytest_runtest_logstart(self) -> None:
        if not self.recorder.results:
            self.on_progress(self.recorder.begin(self._planned))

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
            path, _, function = report.nodeid.partition("::")
            name = report_name(PurePath(path), function)
            parcel = Parcel(TestRecord(name, "broken", report.longreprtext), {})
        else:
            return
        self.recorder.add(parcel.record, parcel.files)
        if self.recorder.results:
            self.on_progress(self.recorder.results)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.finish()
        results = self.recorder.results
        if results and results.exit_status() == Exit.USAGE and not session.exitstatus:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.line(printable(f"{self._headline()}; results in {self.settings.out}"))

    def finish(self, *, interrupted: bool = False) -> None:
        error = "\n".join(self.errors)
        self.recorder.end(interrupted=interrupted or self._interrupted, error=error)
