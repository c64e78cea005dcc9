"""`results.jsonl`, the record of a run. Every report is a function of it."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec

from clproof.engine.device import Imitation
from clproof.engine.diagnosis import Problem
from clproof.harness.case import Verdict
from clproof.harness.errors import Exit, InputError

FORMAT = 1
RESULTS_FILE = "results.jsonl"

Status: TypeAlias = Literal["passed", "failed", "skipped", "no-device", "broken"]


class Finding(msgspec.Struct, frozen=True):
    name: str
    subject: str
    variant: str
    rule: str
    statement: str
    detail: str
    verdict: Verdict
    fatal: bool
    case: str
    size: int
    shrinking: str
    seen: int
    hits: int
    tries: int
    options: list[str]
    output: str
    evidence: list[tuple[str, str]] = []
    """What triage tried, each with what came of it."""
    reproducer: str = ""
    """What became of repro.c."""
    wrong: list[str] = []
    """Where the wrong elements lie: rows of `#` for wrong, `.` for right, of the case as found."""


class KnownRecord(msgspec.Struct):
    """A known defect, and how many cases showed it. With none, its saved case has passed."""

    title: str
    rule: str
    seen: int = 0


class Drift(msgspec.Struct, frozen=True):
    """How far one step of a model strays from the same step in fp32."""

    step: str
    relative: float
    """The largest difference from the fp32 run, over the largest fp32 magnitude."""
    overflows: bool


class DeviceRecord(msgspec.Struct, frozen=True):
    description: str
    selector: str
    name: str
    kind: str
    platform: str
    version: str
    driver_version: str
    library: str = ""
    imitation: Imitation | None = None


class _Line(msgspec.Struct, tag_field="record"):
    pass


class RunRecord(_Line, tag="run"):
    format: int
    clproof: str
    started: str
    host: str
    device: DeviceRecord
    seed: int
    profile: str
    timeout: float
    planned: int
    out: str
    command: str
    """How clproof is started on that machine."""
    kernel_overlay: str = ""
    problems: list[Problem] = []
    """The machine's GPUs and drivers that could not be used."""


class TestRecord(_Line, tag="test"):
    """`broken` is a failure of clproof's own; `no-device` means that the device was lost."""

    __test__ = False

    name: str
    status: Status = "passed"
    message: str = ""
    seconds: float = 0.0
    cases: int = 0
    unsupported: int = 0
    judged: int = 0
    unjudged: int = 0
    share: float = 0.0
    kernels: list[str] = []
    notes: list[str] = []
    figures: dict[str, str] = {}
    findings: list[Finding] = []
    known: dict[str, KnownRecord] = {}
    drift: list[Drift] = []
    """For a model: each of its steps, in order."""

    @property
    def suite(self) -> str:
        return self.name.partition("/")[0]


class EndRecord(_Line, tag="end"):
    seconds: float
    interrupted: bool = False
    error: str = ""


Line: TypeAlias = RunRecord | TestRecord | EndRecord


@dataclass
class Results:
    run: RunRecord
    tests: list[TestRecord] = field(default_factory=list)
    end: EndRecord | None = None

    def findings(self) -> dict[str, tuple[Finding, TestRecord]]:
        """One finding for each name: the smallest, if several tests came upon it."""
        best: dict[str, tuple[Finding, TestRecord]] = {}
        for test in self.tests:
            for finding in test.findings:
                if finding.name not in best or _rank(finding) < _rank(best[finding.name][0]):
                    best[finding.name] = finding, test
        return dict(sorted(best.items()))

    def known(self) -> dict[str, tuple[KnownRecord, TestRecord]]:
        """Each known defect with its cases from all tests, and the first test that met it."""
        merged: dict[str, tuple[KnownRecord, TestRecord]] = {}
        for test in sorted(self.tests, key=lambda test: test.name):
            for name, known in test.known.items():
                total, _ = merged.setdefault(name, (KnownRecord(known.title, known.rule), test))
                total.seen += known.seen
        return dict(sorted(merged.items()))

    def count(self, status: Status) -> int:
        return sum(test.status == status for test in self.tests)

    @property
    def complete(self) -> bool:
        ended_well = self.end is not None and not self.end.interrupted and not self.end.error
        return ended_well and len(self.tests) >= self.run.planned

    def exit_status(self) -> Exit:
        if self.end is None or self.end.interrupted:
            return Exit.INTERRUPTED
        if self.count("broken") or self.end.error:
            return Exit.OWN_FAILURE
        if self.count("failed") or any(test.findings for test in self.tests):
            return Exit.FINDINGS
        if self.count("no-device"):
            return Exit.NO_DEVICE
        # A second signal can stop pytest before it has told anyone of the first.
        if not self.complete:
            return Exit.INTERRUPTED
        return Exit.CLEAN if self.count("passed") else Exit.USAGE


def _rank(finding: Finding) -> tuple[bool, int]:
    return finding.hits == 0, finding.size


def append(path: Path, line: Line) -> None:
    with path.open("ab") as file:
        file.write(msgspec.json.encode(line) + b"\n")


def read(path: Path) -> Results:
    """A last line that was cut off, as by a kill, is left out."""

    class Header(msgspec.Struct):
        format: int

    try:
        *whole, last = path.read_text(encoding="utf-8-sig").split("\n")
        found = msgspec.json.decode(whole[0] if whole else last, type=Header).format
        if found > FORMAT:
            raise InputError(
                f"{path} has format {found}, from a newer clproof; this one reads up to {FORMAT}"
            )
        decoder = msgspec.json.Decoder(Line)
        lines = [decoder.decode(text) for text in whole if text.strip()]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a record of clproof's: {error}") from None
    with contextlib.suppress(msgspec.DecodeError):
        lines.append(decoder.decode(last))
    if not lines or not isinstance(lines[0], RunRecord):
        raise InputError(f"{path} does not start with a run")
    ends = [line for line in lines if isinstance(line, EndRecord)]
    tests = [line for line in lines if isinstance(line, TestRecord)]
    return Results(lines[0], tests, ends[-1] if ends else None)
