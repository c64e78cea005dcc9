"""`clproof pack`: the suites hand their cases to a prover that only records them."""

import io
import os
import secrets
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, redirect_stderr, redirect_stdout
from dataclasses import replace
from importlib.metadata import version
from itertools import islice
from pathlib import Path

import pytest
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.strategies import SearchStrategy

from clproof.engine.devices.device import Device
from clproof.engine.devices.profiles import standing_in
from clproof.engine.support.cache import cache_dir
from clproof.engine.support.errors import DeviceError
from clproof.harness.cases.readiness import usable_device
from clproof.harness.cases.uses import uses_of
from clproof.harness.core.case import Case
from clproof.harness.core.errors import Exit, HarnessError, InputError
from clproof.harness.core.settings import Settings
from clproof.harness.core.suites import declare_markers, pytest_arguments, report_name, suite_of
from clproof.harness.core.text import counted
from clproof.harness.core.uses import in_order, needed
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.pack import FINDINGS_ARCHIVE, RUNNER_FILE
from clproof.harness.pack.index import AboutCase, AboutPack
from clproof.harness.pack.writing import PackWriter
from clproof.harness.prover import Prover
from clproof.harness.reports.terminal import Screen
from clproof.harness.repro.recording import record, states_results
from clproof.harness.results.record import TestRecord
from clproof.harness.saved import fingerprint
from clproof.harness.search.search import drawn
from clproof.kernels import OVERLAY_VARIABLE

# Hypothesis starts with its plainest examples, so more are drawn than are kept.
_DRAWN_FOR_EACH = 5
_MAX_CONSIDERED = 200
_SECONDS_BETWEEN_LINES = 15


def pack(settings: Settings, suites: Sequence[str], keyword: str, cases: int) -> Exit:
    out, screen = Path(settings.out), Screen()
    try:
        if out.exists() and any(out.iterdir()):
            raise InputError(f"{out} is not empty, and was left as it is; pass another --out")
        device = usable_device(settings.device, settings.timeout, settings.as_device)
        screen.say(f"recording on {device}, seed {settings.seed}", "bold")
        for line in _fidelity(device):
            screen.say(line)
        out.mkdir(parents=True, exist_ok=True)
        # A pack that was stopped halfway must not pass for a whole one.
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=out) as scratch:
            writer = PackWriter(Path(scratch), _about(settings, device))
            with closing(writer), Supervisor(standing_in(device), settings.timeout) as supervisor:
                packer = Packer(supervisor, writer, settings, cases, screen)
                if not _collect(packer, suites, keyword):
                    return Exit.INTERRUPTED
            for why, count in packer.left_out.most_common():
                screen.say(f"left out: {count:,}, as {why}")
            if not writer.cases:
                raise InputError("none of the chosen tests has a case that can be packed")
            for path in Path(scratch).iterdir():
                path.rename(out / path.name)
    except OSError as error:
        raise InputError(f"cannot write to {out}: {error.strerror}") from None
    size = sum(p.stat().st_size for p in out.rglob("*") if p.name != FINDINGS_ARCHIVE)
    screen.say(f"{counted(writer.cases, 'case')} in {out}, {size / 2**20:.1f} MiB", "bold green")
    screen.say(
        f"On the device, in that folder: cc -O2 {RUNNER_FILE} -o runner -ldl -lm && ./runner"
    )
    return Exit.CLEAN


def _fidelity(device: Device) -> Iterator[str]:
    """Whose kernels the pack will hold, and which of them the recording device cannot run."""
    if not (profile := device.imitation):
        if device.kind == "cpu":
            yield "with a CPU's kernels and work-groups; for a GPU's, name it with --as-device"
        return
    units = counted(standing_in(device).compute_units, "compute unit")
    target = f"{profile.name}: a {profile.kind.upper()} of {units}"
    yield f"with the kernels and work-groups for {target}"
    if not device.half_arithmetic and "cl_khr_fp16" not in profile.lacks:
        yield "without half arithmetic, which the recording device lacks"
    if not device.images and "IMAGES" not in profile.lacks:
        yield "without images, which the recording device lacks"


def _about(settings: Settings, device: Device) -> AboutPack:
    overlay = os.environ.get(OVERLAY_VARIABLE, "")
    origin = version("clproof"), settings.seed, str(device), device.imitation
    return AboutPack(secrets.token_hex(8), *origin, overlay)


def _collect(packer: "Packer", suites: Sequence[str], keyword: str) -> bool:
    """False after Ctrl-C."""
    os.environ.pop("PYTEST_ADDOPTS", None)
    set_hypothesis_home_dir(cache_dir() / "hypothesis")
    log = io.StringIO()
    with redirect_stdout(log), redirect_stderr(log):
        status = pytest.main([*pytest_arguments(suites, keyword), "--exitfirst"], [packer])
    if packer.error:
        raise packer.error
    if status == pytest.ExitCode.NO_TESTS_COLLECTED:
        raise InputError(f"no test that can be packed matches -k {keyword!r}")
    if status == pytest.ExitCode.USAGE_ERROR:
        raise InputError(
            f"pytest refused its arguments: {log.getvalue().partition('ERROR:')[2].strip()}"
        )
    if status and "KeyboardInterrupt" not in log.getvalue():
        raise HarnessError(log.getvalue())
    return not status


class Packer:
    """A pytest plugin. By its name, the suites take it for the one that runs them."""

    __name__ = "clproof"

    def __init__(
        self,
        supervisor: Supervisor,
        writer: PackWriter,
        settings: Settings,
        cases: int,
        screen: Screen,
    ) -> None:
        self._screen, self._last_line, self._done = screen, time.monotonic(), 0
        self.supervisor, self.settings, self.cases = supervisor, settings, cases
        self.left_out: Counter[str] = Counter()
        self.error: BaseException | None = None
        self._writer, device = writer, supervisor.device
        # Few mobile GPUs keep denormals, and one that does stays within these bounds too.
        halves = device.half_arithmetic and replace(device.half_arithmetic, denormals=False)
        floats = replace(device.arithmetic, denormals=False)
        self._claims = replace(device, arithmetic=floats, half_arithmetic=halves)

    def add(self, test: str, case: Case) -> None:
        trace, outcome = record(self.supervisor, [case], self._claims)
        about = AboutCase(
            *case.place(outcome.breadcrumbs),
            "undetermined" if os.environ.get(OVERLAY_VARIABLE) else case.verdict,
            case.describe(),
            outcome.breadcrumbs.options,
            fingerprint(case)[1],
            in_order(needed(uses_of(case))),
        )
        if outcome.unsupported:
            self.left_out["the recording device or the limits lack something for them"] += 1
        elif outcome.fatal:
            self.left_out["they crash or hang the recording driver, or fail to build there"] += 1
        elif trace.flaw or not states_results(trace.steps):
            self.left_out["a trace cannot hold their checks"] += 1
        elif not self._writer.add(test, case, trace.steps, about):
            self.left_out["they are too large for a small board"] += 1

    @pytest.fixture
    def prover(self, request: pytest.FixtureRequest) -> Prover:
        return _RecordingProver(self, report_name(request.node.path, request.node.name))

    def pytest_configure(self, config: pytest.Config) -> None:
        declare_markers(config)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        item.extra_keyword_matches.add(report_name(item.path, item.name))

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [
            item
            for item in items
            if "defect" not in getattr(item, "fixturenames", ())
            and not any(map(item.get_closest_marker, ("heavy", "nightly", "simulated")))
        ]

    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        self._done += 1
        if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            tests = f"{self._done:,} of {len(item.session.items):,} tests"
            self._screen.say(f"{tests}, {counted(self._writer.cases, 'case')}")

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        if call.excinfo and call.excinfo.errisinstance(pytest.skip.Exception):
            self.left_out[f"these tests of {suite_of(item.path)} say: {call.excinfo.value}"] += 1
        elif call.excinfo and isinstance(call.excinfo.value, DeviceError | OSError):
            self.error = call.excinfo.value


class _RecordingProver(Prover):
    def __init__(self, packer: Packer, test: str) -> None:
        super().__init__(packer.supervisor, packer.settings, TestRecord(test), "")
        self._packer = packer

    def search(self, strategy: SearchStrategy[Case], examples: int) -> None:
        self.check(
            drawn(strategy, min(examples, _DRAWN_FOR_EACH * self._packer.cases), self.next_seed())
        )

    def check(self, cases: Iterable[Case]) -> None:
        wanted = self._packer.cases
        considered = islice(cases, max(_MAX_CONSIDERED, wanted))
        portable = filter(None, (case.portable() for case in considered))
        distinct = [*{fingerprint(case)[0]: case for case in portable}.values()]
        # Evenly spread, and ending with the last.
        for place in sorted(
            {len(distinct) - 1 - n * len(distinct) // wanted for n in range(wanted)}
        ):
            if distinct:
                self._packer.add(self.record.name, distinct[place])
