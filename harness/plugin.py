"""The pytest plugin's side in each process that runs tests."""

import os
from collections.abc import Generator
from typing import Any

import msgspec
import pytest
from hypothesis.configuration import set_hypothesis_home_dir

from clproof.engine.cache import cache_dir
from clproof.engine.device import DEVICE_VARIABLE
from clproof.engine.errors import DeviceError
from clproof.harness import wording
from clproof.harness.controller import Controller, Parcel
from clproof.harness.errors import Exit, HarnessError, InputError
from clproof.harness.known import known_defects
from clproof.harness.prover import Prover
from clproof.harness.record import TestRecord
from clproof.harness.settings import Settings
from clproof.harness.suites import REGRESSIONS, report_name, suite_of
from clproof.harness.text import printable
from clproof.harness.worker import Worker

_PROVER = pytest.StashKey[Prover]()


def install(config: pytest.Config) -> None:
    """Called by each suite's conftest, under `clproof run` and under plain pytest alike."""
    plugins = config.pluginmanager
    if plugins.has_plugin("clproof"):
        return
    config.addinivalue_line("markers", "heavy: too much arithmetic for a simulated device")
    set_hypothesis_home_dir(cache_dir() / "hypothesis")
    if hasattr(config, "workerinput"):
        settings = msgspec.json.decode(config.workerinput["clproof"], type=Settings)
    elif given := [plugin for plugin in plugins.get_plugins() if isinstance(plugin, Controller)]:
        settings = given[0].settings
    else:
        try:
            controller = Controller(Settings(device=os.environ.get(DEVICE_VARIABLE, "")))
        except (DeviceError, InputError) as error:
            status = Exit.NO_DEVICE if isinstance(error, DeviceError) else Exit.USAGE
            pytest.exit(printable(str(error)), status)
        plugins.register(controller)
        settings = controller.settings
    plugins.register(Runner(settings), "clproof")


class Runner:
    """Keeps one worker, and sends each test's record to the controller on the test's report."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._defects = [d for d in known_defects() if d.name in (settings.defects or ())]
        self._worker: Worker | None = None

    @pytest.fixture
    def prover(self, request: pytest.FixtureRequest) -> Prover:
        item, settings = request.node, self._settings
        device = settings.chosen or settings.device
        self._worker = self._worker or Worker(device, settings.timeout, self._defects)
        if item.get_closest_marker("heavy") and self._worker.device.simulated:
            pytest.skip("too much arithmetic for a simulator")
        record = TestRecord(report_name(item.path, item.name))
        # A regression case answers for its own report; generated tests pool their findings.
        suite = suite_of(item.path)
        scope = item.originalname.removeprefix("test_") if suite == REGRESSIONS else suite
        item.stash[_PROVER] = Prover(self._worker, settings, record, scope)
        return item.stash[_PROVER]

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "defect" in metafunc.fixturenames:
            own = [d for d in self._defects if d.suite == suite_of(metafunc.definition.path)]
            metafunc.parametrize("defect", own or [None], ids=[d.name for d in own] or ["none"])

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        # Where no known defect applies there is nothing to recheck, and nothing is skipped either.
        items[:] = [item for item in items if not item.name.endswith("_known[none]")]

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        item.extra_keyword_matches.add(report_name(item.path, item.name))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        yield
        if _PROVER not in item.stash:
            return
        record = item.stash[_PROVER].record
        if record.findings:
            lines = [f"{f.name}: {wording.headline(f)}\n{f.case}" for f in record.findings]
            pytest.fail(printable("\n\n".join(lines)), pytrace=False)
        if record.unsupported and not record.cases:
            pytest.skip(record.notes[0])
        if not record.judged and not record.known:
            raise HarnessError("the test judged nothing, so it cannot pass")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, Any]:
        report = yield
        ends_test = report.when == "call" or (report.when == "setup" and not report.passed)
        if not ends_test or "prover" not in getattr(item, "fixturenames", ()):
            return report
        prover = item.stash.get(_PROVER, None)
        record = prover.record if prover else TestRecord(report_name(item.path, item.name))
        record.seconds = report.duration
        error = call.excinfo.value if call.excinfo else None
        if isinstance(error, DeviceError):
            record.status, record.message = "no-device", str(error)
        elif error and not isinstance(error, pytest.fail.Exception | pytest.skip.Exception):
            record.status, record.message = "broken", report.longreprtext
        elif record.findings:
            record.status = "failed"
        elif error:
            record.status, record.message = "skipped" if report.skipped else "broken", str(error)
        report.clproof = msgspec.msgpack.encode(Parcel(record, prover.files if prover else {}))
        if prover:
            del item.stash[_PROVER]
        return report

    def pytest_unconfigure(self) -> None:
        if self._worker:
            self._worker.close()
