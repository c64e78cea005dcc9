"""The pytest plugin's side in each process that runs tests."""

import hashlib
import os
import time
from collections.abc import Callable, Generator
from functools import partial
from math import inf
from typing import Any, NoReturn

import msgspec
import pytest
from hypothesis.configuration import set_hypothesis_home_dir

from clproof.engine.devices.device import DEVICE_VARIABLE
from clproof.engine.links.choice import link_to
from clproof.engine.links.link import LinkLost
from clproof.engine.ops import LAUNCHERS
from clproof.engine.support.cache import cache_dir
from clproof.engine.support.errors import DeviceError
from clproof.harness.core.budget import Budget
from clproof.harness.core.errors import Exit, HarnessError, InputError, explanation
from clproof.harness.core.settings import VIA_VARIABLE, Settings
from clproof.harness.core.shares import likeliest_first, smoke_shares
from clproof.harness.core.suites import (
    DRIVER_SUITES,
    declare_markers,
    report_name,
    scope_of,
    suite_of,
)
from clproof.harness.core.text import printable
from clproof.harness.engines import EngineError
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.prover import Prover
from clproof.harness.results.known import known_defects
from clproof.harness.results.record import Status, TestRecord
from clproof.harness.run.controller import Controller, News, Parcel
from clproof.harness.search.confirm import Confirmed
from clproof.harness.triage.leads import Leads

_PROVER = pytest.StashKey[Prover]()
_SKIPPED_AS = pytest.StashKey[Status]()


def install(config: pytest.Config) -> None:
    """Called by each suite's conftest, under `clproof run` and under plain pytest alike."""
    plugins = config.pluginmanager
    if plugins.has_plugin("clproof"):
        return
    declare_markers(config)
    set_hypothesis_home_dir(cache_dir() / "hypothesis")
    if hasattr(config, "workerinput"):
        settings = msgspec.json.decode(config.workerinput["clproof"], type=Settings)
        announce = config.workerinput["clproof_news"].send
    elif given := [plugin for plugin in plugins.get_plugins() if isinstance(plugin, Controller)]:
        settings, announce = given[0].settings_for(0), partial(given[0].announce, 0)
    else:
        try:
            controller = Controller(_plain_settings())
        except (DeviceError, InputError) as error:
            status = Exit.NO_DEVICE if isinstance(error, DeviceError) else Exit.USAGE
            pytest.exit(printable(str(error)), status)
        plugins.register(controller)
        settings, announce = controller.settings_for(0), partial(controller.announce, 0)
    plugins.register(Runner(settings, announce), "clproof")


def _plain_settings() -> Settings:
    if via := os.environ.get(VIA_VARIABLE, ""):
        try:
            link_to(via)
        except ValueError as error:
            raise InputError(f"{VIA_VARIABLE}: {error}") from None
    return Settings(device=os.environ.get(DEVICE_VARIABLE, ""), via=via)


class Runner:
    """Keeps one supervisor, and sends each test's record to the controller on the test's report."""

    def __init__(self, settings: Settings, announce: Callable[[bytes], None]) -> None:
        self._settings, self._announce = settings, announce
        self._defects = [d for d in known_defects() if d.name in (settings.defects or ())]
        self._supervisor: Supervisor | None = None
        self._leads = Leads(settings.leads)
        self._deadline = time.monotonic() + (inf if settings.budget is None else settings.budget)

    @pytest.fixture
    def prover(self, request: pytest.FixtureRequest) -> Prover:
        item, settings = request.node, self._settings
        device = settings.chosen or settings.device
        budget = Budget(settings.case_memory, settings.stress)
        self._supervisor = self._supervisor or Supervisor(
            device, settings.timeout, self._defects, engine=settings.engine, budget=budget
        )
        # Only between tests, so that a fault that needs a test's earlier cases still shows.
        self._supervisor.retire_grown_child()
        if item.get_closest_marker("heavy") and self._supervisor.device.simulated:
            pytest.skip("too much arithmetic for a simulator")
        record = TestRecord(report_name(item.path, item.name))
        prover = Prover(self._supervisor, settings, record, scope_of(record.name))
        prover.leads = self._leads
        prover.on_confirmed = partial(self._confirmed, record.name)
        item.stash[_PROVER] = prover
        return prover

    def _confirmed(self, test: str, name: str, confirmed: Confirmed) -> None:
        failure, flaky = confirmed.failure, confirmed.hits < confirmed.tries
        news = News(test, name, failure.signature, printable(failure.detail), flaky)
        self._announce(msgspec.msgpack.encode(news))

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "defect" in metafunc.fixturenames:
            own = [d for d in self._defects if d.suite == suite_of(metafunc.definition.path)]
            metafunc.parametrize("defect", own or [None], ids=[d.name for d in own] or ["none"])

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        settings = self._settings
        # Where no known defect applies there is nothing to recheck, and nothing is skipped either.
        real = [item for item in items if _parameters(item).get("defect", True)]
        if settings.profile != "nightly":
            real = [item for item in real if not item.get_closest_marker("nightly")]
        if settings.engine:
            real = list(filter(_suits_other_engines, real))
        names = {item: report_name(item.path, item.name) for item in real}
        wanted = [n for n in names.values() if settings.profile != "smoke" or n in smoke_shares()]
        due = set(shard_of(wanted, *settings.shard)) - settings.finished
        real = [item for item in real if names[item] in due]
        if settings.budget is None:
            real.sort(key=_place)
        else:
            # So that it is not always the same tests that there is no time for.
            real.sort(key=lambda item: _digest(f"{settings.seed} {names[item]}"))
        items[:] = likeliest_first([(names[item], item) for item in real], settings.queues)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if time.monotonic() > self._deadline:
            _skip(item, "out-of-time", "the time budget was spent; --resume runs it")

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        item.extra_keyword_matches.add(report_name(item.path, item.name))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        yield
        if _PROVER not in item.stash:
            return
        record, refusal = item.stash[_PROVER].record, item.stash[_PROVER].first_refusal
        if record.findings:
            lines = [f"{f.name}: {f.headline}\n{f.case}" for f in record.findings]
            pytest.fail(printable("\n\n".join(lines)), pytrace=False)
        if self._settings.engine and not record.judged:
            if refusal and not record.cases:
                _skip(item, "unsupported", refusal)
            pytest.skip(_why_unjudged(record))
        if record.unsupported and not record.cases:
            pytest.skip("; ".join(record.notes))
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
        if isinstance(error, OSError) and (cause := explanation(error)):
            # A full disk: as with a lost device, --resume runs the test again.
            error = DeviceError(cause)
        if isinstance(error, DeviceError):
            record.status, record.message = "no-device", str(error)
            report.clproof_device_lost = str(error)
            report.clproof_found_nothing = not record.findings
            if isinstance(error, LinkLost):
                # It has been waited for, so all further tests would end alike.
                item.session.shouldfail = str(error)
        elif isinstance(error, EngineError):
            record.status, record.message = "no-engine", str(error)
        elif report.skipped and _SKIPPED_AS in item.stash:
            record.status, record.message = item.stash[_SKIPPED_AS], str(error)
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

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        yield
        # It has been sent, and an xdist worker keeps every report too.
        vars(report).pop("clproof", None)

    def pytest_unconfigure(self) -> None:
        if self._supervisor:
            self._supervisor.close()


def _skip(item: pytest.Item, status: Status, reason: str) -> NoReturn:
    item.stash[_SKIPPED_AS] = status
    pytest.skip(reason)


def _parameters(item: pytest.Item) -> dict[str, object]:
    return item.callspec.params if hasattr(item, "callspec") else {}


def _place(item: pytest.Item) -> tuple[bool, bool, str]:
    """Tests of the engine go last, and those of one family of ops together, to share its builds.

    Oclgrind's come after all that test the device, so that its process is not kept beside them.
    """
    family, _ = LAUNCHERS.get(str(_parameters(item).get("op")), ("", None))
    simulated = item.get_closest_marker("simulated") is not None
    return simulated, suite_of(item.path) not in DRIVER_SUITES, family


def _suits_other_engines(item: pytest.Item) -> bool:
    """They choose their own layout, arithmetic and buffers, so one such variant stands for all."""
    given = _parameters(item)
    own = {"layout": "image", "precision": "fp16-native", "guarding": "fenced"}
    declared = item.get_closest_marker("own_engine") is not None
    return not declared and all(given.get(name) != value for name, value in own.items())


def _why_unjudged(record: TestRecord) -> str:
    if record.cases:
        return "nothing could be judged: ONNX leaves these results open, or their bound is too wide"
    return next(iter(record.notes), "no case suits this engine")


def shard_of(names: list[str], number: int, count: int) -> list[str]:
    """The same on every device, although each has tests of its own for its known defects."""
    common = sorted((name for name in names if "/known[" not in name), key=_digest)
    places = {name: place for place, name in enumerate(common)}
    return [name for name in names if places.get(name, _digest(name)) % count == number - 1]


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])
