"""A folder of results: its lock, its record, its findings and its reports."""

import fcntl
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from clproof.harness.core.errors import InputError
from clproof.harness.results import record
from clproof.harness.results.baseline import next_baseline
from clproof.harness.results.owned import OwnedFiles, is_plain, plain_files, writing_to
from clproof.harness.results.recognition import recognised_files
from clproof.harness.results.record import (
    BASELINE_FILE,
    BUG_REPORT_FILE,
    FINDINGS_FOLDER,
    JUNIT_FILE,
    PAGE_FILE,
    RESULTS_FILE,
    SUMMARY_FILE,
    Finding,
    Line,
    Results,
)

_TEXT_FILE = "finding.txt"
_MADE_ANEW = _TEXT_FILE, BUG_REPORT_FILE
_LOCK_FILE = ".lock"
_SUMMARIES = r"summary(\.\d+)?\.json"
_BUG_REPORTS = rf"{FINDINGS_FOLDER}/[^/]+/{re.escape(BUG_REPORT_FILE)}"


def finding_files(root: Path, name: str, only: Collection[str] = ()) -> dict[str, bytes]:
    """What the folder of a finding holds, but for links and the texts that are made anew."""
    folder = f"{FINDINGS_FOLDER}/{name}"
    try:
        return {
            own: (root / file).read_bytes()
            for file in plain_files(root, folder)
            if (own := file.removeprefix(f"{folder}/")) not in _MADE_ANEW
            and (own in only or not only)
        }
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None


class Folder:
    """Has one writer from its making until `release`. `earlier` is the record that it held.

    The command's `inputs` stay, even if clproof wrote them; so does a finding that holds one.
    """

    def __init__(self, out: str, inputs: Iterable[Path] = ()) -> None:
        self.path = Path(out).absolute()
        self._inputs = [Path(os.path.realpath(path)) for path in inputs]
        with writing_to(out), ExitStack() as stack:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock(out, stack)
            self._files = OwnedFiles(self.path, "--out")
            self.earlier = self._read_record()
            if self.earlier and not self._files.listed:
                for name in recognised_files(self.path, self.earlier):
                    self._files.adopt(name)
            self._files.require([RESULTS_FILE, JUNIT_FILE, PAGE_FILE])
            self._require_findings()
            self.release = stack.pop_all().close

    def restart(self, results: Results) -> None:
        """Replace the record, and drop the reports and findings that it does not bear out."""
        self._files.write({RESULTS_FILE: record.encode(results)})
        self._files.remove([JUNIT_FILE, PAGE_FILE, *self._files.matching(_SUMMARIES)])
        self._drop_bug_reports()
        kept = {finding.folder(name) for name, (finding, _) in results.findings().items()}
        self._files.remove(
            file
            for file in self._files.under(FINDINGS_FOLDER)
            if (name := file.split("/")[1]) not in kept
            and not self._holds_input(f"{FINDINGS_FOLDER}/{name}")
        )

    def append(self, line: Line) -> None:
        with writing_to(self.path):
            record.append(self.path / RESULTS_FILE, line)

    def write_finding(self, name: str, files: Mapping[str, bytes]) -> int:
        """Gives its `spare`: a finding moves aside for whatever is not clproof's to replace."""
        with writing_to(self.path):
            self._require_findings()
            folders = ((n, f"{FINDINGS_FOLDER}/{record.spare_name(name, n)}") for n in count())
            spare, folder = next((n, own) for n, own in folders if self._is_free(own, files))
        self._files.remove(self._files.under(folder))
        self._files.write({f"{folder}/{file}": content for file, content in files.items()})
        return spare

    def describe(self, name: str, finding: Finding, text: str) -> None:
        self._offer(f"{FINDINGS_FOLDER}/{finding.folder(name)}/{_TEXT_FILE}", f"{text}\n")

    def write_bug_reports(self, texts: Mapping[str, str]) -> None:
        """Each by the name of its finding's folder. They replace all earlier ones."""
        self._drop_bug_reports()
        for name, text in texts.items():
            self._offer(f"{FINDINGS_FOLDER}/{name}/{BUG_REPORT_FILE}", text)

    def write_reports(self, results: Results, render: Callable[[], Mapping[str, bytes]]) -> None:
        """`render` gives the other reports, which say where the baseline and summary went."""
        self._inputs += [
            Path(os.path.realpath(r.baseline.file)) for r in results.runs if r.baseline
        ]
        results.next_baseline = self._free_name(BASELINE_FILE)
        results.summary = self._free_name(SUMMARY_FILE)
        self._files.write({results.next_baseline: next_baseline(results).encode(), **render()})
        self._files.remove(set(self._files.matching(_SUMMARIES)) - {results.summary})

    def _drop_bug_reports(self) -> None:
        reports = self._files.matching(_BUG_REPORTS)
        self._files.remove(x for x in reports if not self._holds_input(x.rpartition("/")[0]))

    def _offer(self, file: str, text: str) -> None:
        with writing_to(self.path):
            # The other reports say as much, so a user's own version of it can stay.
            if not self._files.obstacle(file):
                self._files.write({file: text.encode()})

    def _free_name(self, file: str) -> str:
        stem, suffix = Path(file).stem, Path(file).suffix
        names = (record.spare_name(stem, n) + suffix for n in count())
        with writing_to(self.path):
            return next(n for n in names if not (self._files.obstacle(n) or self._holds_input(n)))

    def _is_free(self, folder: str, files: Iterable[str]) -> bool:
        blocked = any(self._files.obstacle(f"{folder}/{file}") for file in (*files, *_MADE_ANEW))
        return not blocked and not self._holds_input(folder)

    def _require_findings(self) -> None:
        path = self.path / FINDINGS_FOLDER
        if self._files.obstacle(f"{FINDINGS_FOLDER}/{_TEXT_FILE}") == path:
            raise self._files.refusal(path)

    def _holds_input(self, name: str) -> bool:
        place = self.path.resolve() / name
        return any(path.is_relative_to(place) for path in self._inputs)

    def _lock(self, out: str, stack: ExitStack) -> None:
        # filelock would empty a user's file of this name.
        if (path := self.path / _LOCK_FILE).is_symlink():
            raise InputError(f"{path} is a link; move it, or pass another --out")
        lock = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        stack.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another run is writing to {out}; pass --out") from None

    def _read_record(self) -> Results | None:
        """A record grows while it is written, so it is known by its content."""
        if not is_plain(path := self.path / RESULTS_FILE):
            return None
        try:
            earlier = record.read(path) if path.stat().st_size else None
        except InputError as error:
            raise InputError(f"{error}\nIt was left as it is; pass another --out.") from None
        self._files.adopt(RESULTS_FILE)
        return earlier
