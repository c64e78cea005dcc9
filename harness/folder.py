"""A folder of results: its lock, its findings, and the reports that are made from its record."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock, Timeout

from clproof.engine.cache import write_whole
from clproof.harness import record, wording
from clproof.harness.baseline import BASELINE_FILE, next_baseline
from clproof.harness.errors import HarnessError, InputError
from clproof.harness.junit import JUNIT_FILE, write_junit
from clproof.harness.page import PAGE_FILE, render_page
from clproof.harness.record import Finding, Results, RunRecord, TestRecord
from clproof.harness.saved import CASE_FILE
from clproof.harness.text import printable

_TEXT_FILE = "finding.txt"


class Folder:
    """Has one writer from its making until `release`. `earlier` is the record that it held."""

    def __init__(self, out: str) -> None:
        self.path = Path(out).absolute()
        self.record = self.path / record.RESULTS_FILE
        self.findings = self.path / wording.FINDINGS_FOLDER
        self._lock = FileLock(self.path / ".lock", timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise InputError(f"another run is writing to {out}; pass --out") from None
        except OSError as error:
            raise InputError(f"cannot write to {out}: {error.strerror}") from None
        try:
            has_record = self.record.exists() and self.record.stat().st_size
            self.earlier = record.read(self.record) if has_record else None
        except InputError as error:
            self.release()
            raise InputError(f"{error}\nIt was left as it is; pass another --out.") from None

    def release(self) -> None:
        self._lock.release()

    def restart(self, results: Results) -> None:
        """Replace the record, and drop the reports and findings that it does not bear out."""
        for name in (JUNIT_FILE, PAGE_FILE):
            (self.path / name).unlink(missing_ok=True)
        record.write(self.record, results)
        kept = results.findings()
        for mark in (CASE_FILE, _TEXT_FILE):
            for path in list(self.findings.glob(f"*/{mark}")):
                if path.parent.name not in kept:
                    shutil.rmtree(path.parent)

    def write_finding(self, name: str, files: Mapping[str, bytes]) -> None:
        folder = self.findings / name
        shutil.rmtree(folder, ignore_errors=True)
        for file, content in files.items():
            if not (path := (folder / file).resolve()).is_relative_to(folder.resolve()):
                raise HarnessError(f"the file {file} of {name} lies outside its folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def describe(self, name: str, finding: Finding, test: TestRecord, run: RunRecord) -> None:
        text = printable(wording.finding_text(name, finding, test, run))
        (self.findings / name).mkdir(parents=True, exist_ok=True)
        write_whole(self.findings / name / _TEXT_FILE, f"{text}\n".encode())

    def write_reports(self, results: Results) -> None:
        write_junit(results, self.path / JUNIT_FILE)
        write_whole(self.path / BASELINE_FILE, next_baseline(results).encode())
        write_whole(self.path / PAGE_FILE, render_page(results).encode())
