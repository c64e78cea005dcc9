"""Writes a run's output folder. Only the xdist controller has one."""

import os
import platform
import shlex
import shutil
import sys
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock, Timeout

from clproof.engine.device import Device
from clproof.engine.diagnosis import Problem
from clproof.harness import record, wording
from clproof.harness.errors import InputError
from clproof.harness.junit import JUNIT_FILE, write_junit
from clproof.harness.record import DeviceRecord, EndRecord, Results, RunRecord, TestRecord
from clproof.harness.saved import CASE_FILE
from clproof.harness.settings import Settings
from clproof.harness.text import printable
from clproof.kernels import OVERLAY_VARIABLE


class Recorder:
    """The last run's results stay until `begin`, so that a mistyped command loses nothing."""

    def __init__(
        self, settings: Settings, device: Device, problems: Sequence[Problem] = ()
    ) -> None:
        self.results: Results | None = None
        self._settings, self._device, self._problems = settings, device, list(problems)
        self._out = Path(settings.out).absolute()
        self._path = self._out / record.RESULTS_FILE
        self._started = time.monotonic()
        self._lock = FileLock(self._out / ".lock", timeout=0)
        try:
            self._out.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise InputError(f"another run is writing to {settings.out}; pass --out") from None
        except OSError as error:
            raise InputError(f"cannot write to {settings.out}: {error.strerror}") from None
        try:
            if self._path.exists() and self._path.stat().st_size:
                record.read(self._path)
        except InputError as error:
            self._lock.release()
            raise InputError(f"{error}\nIt was left as it is; pass another --out.") from None

    def begin(self, planned: int) -> Results:
        for case in self._out.glob(f"{wording.FINDINGS_FOLDER}/*/{CASE_FILE}"):
            shutil.rmtree(case.parent)
        (self._out / JUNIT_FILE).unlink(missing_ok=True)
        self._path.unlink(missing_ok=True)
        self.results = Results(self._run_record(planned))
        record.append(self._path, self.results.run)
        return self.results

    def add(self, test: TestRecord, files: dict[str, dict[str, bytes]]) -> None:
        assert self.results
        self.results.tests.append(test)
        for finding, finder in self.results.findings().values() if files else ():
            if finder is test:
                folder = self._out / wording.FINDINGS_FOLDER / finding.name
                shutil.rmtree(folder, ignore_errors=True)
                text = printable(wording.finding_text(finding, test, self.results.run))
                contents = {**files[finding.name], "finding.txt": f"{text}\n".encode()}
                for name, content in contents.items():
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / name).write_bytes(content)
        record.append(self._path, test)

    def end(self, *, interrupted: bool, error: str) -> None:
        if self.results and not self.results.end:
            self.results.end = EndRecord(time.monotonic() - self._started, interrupted, error)
            record.append(self._path, self.results.end)
            write_junit(record.read(self._path), self._out / JUNIT_FILE)
        self._lock.release()

    def _run_record(self, planned: int) -> RunRecord:
        settings, device = self._settings, self._device
        return RunRecord(
            format=record.FORMAT,
            clproof=version("clproof"),
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            host=platform.node(),
            device=DeviceRecord(
                description=str(device),
                selector=device.selector,
                name=device.name,
                kind=device.kind,
                platform=device.platform,
                version=device.version,
                driver_version=device.driver_version,
                library=device.library,
                imitation=device.imitation,
            ),
            seed=settings.seed,
            profile=settings.profile,
            timeout=settings.timeout,
            planned=planned,
            out=settings.out,
            command=_own_command(),
            kernel_overlay=os.environ.get(OVERLAY_VARIABLE, ""),
            problems=self._problems,
        )


def _own_command() -> str:
    """How the user's shell can start this clproof. tox's PATH is not the user's."""
    script = Path(sys.executable).with_name("clproof")
    if not script.exists():
        return shlex.join([sys.executable, "-m", "clproof.harness"])
    if shutil.which("clproof") == str(script) and "TOX_ENV_NAME" not in os.environ:
        return "clproof"
    inside = script.is_relative_to(Path.cwd())
    return shlex.quote(str(script.relative_to(Path.cwd()) if inside else script))
