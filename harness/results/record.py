"""`results.jsonl`, the record of a run. Every report is a function of it."""

import contextlib
import hashlib
import math
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

import msgspec

from clproof.engine.devices.device import DeviceProfile
from clproof.engine.devices.diagnosis import Problem
from clproof.engine.support.text_files import decoded
from clproof.harness.core.case import Signature, Verdict
from clproof.harness.core.errors import Exit, InputError, explanation
from clproof.harness.core.outcome import Placement
from clproof.harness.core.severity import Severity
from clproof.harness.core.suites import scope_of
from clproof.harness.core.text import slug
from clproof.harness.core.uses import in_order
from clproof.harness.results import upgrades
from clproof.harness.results.model_check import ModelRecord
from clproof.harness.results.placing import Placing
from clproof.harness.results.watched import WatchRecord

FORMAT = 3
RESULTS_FILE = "results.jsonl"
BASELINE_FILE = "next-baseline.csv"
FINGERPRINT_TEST = "device/probe[fingerprint]"

Status: TypeAlias = Literal[
    "passed", "failed", "skipped", "unsupported", "no-device", "no-engine", "broken", "out-of-time"
]
Mark: TypeAlias = Literal["Fail", "Crash", "Timeout", "Flake"]
Standing: TypeAlias = Literal["new", "known", "flake"]
Model: TypeAlias = tuple[str, str, str, str]
"""What devices have in common if either can stand for the other."""

# By chance alone, a search misses a fault that it meets five times on average in under 1% of runs.
_RARE_BELOW = 5
_GRAVITY = (
    "out-of-time",
    "skipped",
    "unsupported",
    "passed",
    "failed",
    "no-device",
    "no-engine",
    "broken",
)
FINDINGS_FOLDER = "findings"
JUNIT_FILE = "junit.xml"
PAGE_FILE = "report.html"
SUMMARY_FILE = "summary.json"
BUG_REPORT_FILE = "bug-report.md"


def spare_name(name: str, spare: int) -> str:
    """For what clproof writes where something that it may not replace has taken `name`."""
    return f"{name}.{spare}" if spare else name


class Finding(msgspec.Struct, frozen=True):
    name: Annotated[str, msgspec.Meta(pattern=r"\A[\w+-][\w+.-]*\Z")]
    """Also its folder's."""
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
    spare: int = 0
    fixed_case: bool = False
    """Whether its case was given as it is, and not drawn."""
    pack_case: int = 0
    """Its case's number, if a pack's runner found it."""
    log: str = ""
    """What the logs of a phone or board say of it."""
    places: list[tuple[str, str]] = []
    """In a watched program: what happened, such as "released", each with the caller's place."""
    severity: Severity = "silent wrong result"
    uses: list[str] = []
    """Those that it makes unsafe."""
    placing: Placing = Placing()
    workaround: str = ""
    """What made it vanish, as advice to an engine's author."""
    brief: bool = False
    """Whether triage stopped once it had placed it with a cause that it knew."""

    def folder(self, name: str) -> str:
        """`name` is its own, with the device's tag."""
        return spare_name(name, self.spare)

    @property
    def headline(self) -> str:
        return self.detail.partition("\n")[0]

    @property
    def flaky(self) -> bool:
        return self.hits < self.tries

    @property
    def rank(self) -> tuple[bool, bool, bool, int]:
        """Of two with one name, the lower is the one to report."""
        return self.hits == 0, self.flaky, self.brief, self.size

    @property
    def rare(self) -> bool:
        """Whether a run with another seed may well miss it."""
        return not self.fixed_case and self.seen < _RARE_BELOW


class KnownRecord(msgspec.Struct):
    """A known defect, and how many cases showed it. With none, its saved case has passed."""

    title: str
    rule: str
    seen: int = 0
    severity: Severity = "silent wrong result"
    uses: list[str] = []
    workaround: str = ""


class Drift(msgspec.Struct, frozen=True):
    """How far one step of a model strays from the same step in fp32."""

    step: str
    relative: float
    """The largest difference from the fp32 run, over the largest fp32 magnitude."""
    overflows: bool

    def __post_init__(self) -> None:
        # JSON has no such numbers.
        if not math.isfinite(self.relative):
            msgspec.structs.force_setattr(self, "relative", sys.float_info.max)


class DeviceRecord(msgspec.Struct, frozen=True):
    description: str
    selector: str
    name: str
    kind: str
    platform: str
    version: str
    driver_version: str
    library: str = ""
    imitation: DeviceProfile | None = None

    @property
    def model(self) -> Model:
        profile = self.imitation.name if self.imitation else ""
        return self.name, self.platform, self.driver_version, profile

    @property
    def labels(self) -> tuple[str, ...]:
        """What may follow the `@` in a name, from the shortest to the most exact."""
        name = slug(self.name) or "device"
        digest = hashlib.sha256(ascii(self.model).encode()).hexdigest()[:8]
        return name, slug(name, self.driver_version), slug(name, digest)


class EngineRecord(msgspec.Struct, frozen=True):
    """A third-party engine. `name` is what `--engine` takes; for a command, only `exec`."""

    name: str
    version: str
    halves: bool = False
    """Whether it can be asked to compute floats in halves."""
    watched: bool = False
    """Whether its OpenCL calls are seen."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Expected(msgspec.Struct, frozen=True):
    """A line of a baseline, and the comments above it."""

    name: str
    mark: Mark
    comments: tuple[str, ...] = ()

    def applies_to(self, device: DeviceRecord) -> bool:
        return self.name.partition("@")[2].casefold() in ("", *map(str.casefold, device.labels))


class Baseline(msgspec.Struct, frozen=True):
    file: str
    entries: tuple[Expected, ...]
    heading: tuple[str, ...] = ()
    """The comments that belong to no line."""


class Selection(msgspec.Struct, frozen=True):
    """Which tests were asked for."""

    suites: tuple[str, ...] = ()
    keyword: str = ""
    pytest_arguments: tuple[str, ...] = ()
    shard: tuple[int, int] = (1, 1)


class _Line(msgspec.Struct, tag_field="record"):
    pass


class RunRecord(_Line, tag="run"):
    """One device's part in a run. A farm, a resumed run and a merger have several."""

    format: int
    clproof: str
    started: str
    host: str
    device: DeviceRecord
    seed: int
    profile: str
    timeout: float
    planned: int
    """The tests that this line adds to the plan: none if it only shares an earlier line's."""
    out: str
    command: str
    """How clproof is started on that machine."""
    kernel_overlay: str = ""
    problems: list[Problem] = []
    """The machine's GPUs and drivers that could not be used."""
    id: str = ""
    """The same on all lines of one run, resumed or not."""
    remote: str = ""
    """The board, as ssh knows it."""
    selection: Selection | None = None
    baseline: Baseline | None = None
    known_defects: bool = True
    engine: EngineRecord | None = None
    """None for clproof's own."""
    most_cases: int | None = None
    stress: bool = False
    net_shares: bool = False
    """Whether its tests' shares leave out correct rounding. Those that do not are larger."""
    pack: str = ""
    """The id of the pack whose runner made this run, if one did."""
    via: str = ""
    """The link through which the device was reached, as --via takes it."""
    machine: str = ""
    """The model and build of the phone or board at its other end."""
    watched: WatchRecord | None = None
    untestable: dict[str, str] | None = None
    """The uses that it cannot call safe, each with the reason. None if its tests tell no uses."""

    def standing(self, test: str, name: str, signature: Signature, *, flaky: bool) -> Standing:
        """Of the finding that has this name and signature."""
        if self.baseline is None:
            return "new"
        # The traits that end the name of a signature's further faults vary with the seed.
        names = name.casefold(), slug(scope_of(test), *signature).casefold()
        for entry in self.baseline.entries:
            if entry.name.partition("@")[0].casefold() in names and entry.applies_to(self.device):
                return "known"
        return "flake" if flaky else "new"


class TestRecord(_Line, tag="test"):
    """`broken` is a failure of clproof's own; `no-device` means that the device was lost.

    Another engine may refuse all cases, which is `unsupported`, or break its protocol: `no-engine`.
    """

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
    run: int = 0
    """Which of the record's `run` lines it belongs to."""
    ran_on: dict[Placement, int] = {}
    """Of another engine: how many cases ran where."""
    uses: list[str] = []
    """Those of its cases."""
    cut_short: bool = False
    over_budget: int = 0
    """How many of its `unsupported` cases the device could have run, with more memory or time."""
    avoided: list[str] = []
    """The known crashes for which it left out cases."""
    model: ModelRecord | None = None
    """Of `clproof check`."""

    @property
    def finished(self) -> bool:
        return self.status in ("passed", "failed", "skipped", "unsupported")

    @property
    def suite(self) -> str:
        return self.name.partition("/")[0]


class LossRecord(_Line, tag="loss"):
    """A board or a device of a farm was lost. If it was `absent`, it never ran a test."""

    target: str = msgspec.field(name="station")
    message: str
    absent: bool = False


class EndRecord(_Line, tag="end"):
    seconds: float
    interrupted: bool = False
    error: str = ""


Line: TypeAlias = RunRecord | TestRecord | LossRecord | EndRecord


@dataclass
class Results:
    run: RunRecord
    tests: list[TestRecord] = field(default_factory=list)
    end: EndRecord | None = None
    further_runs: list[RunRecord] = field(default_factory=list)
    losses: list[LossRecord] = field(default_factory=list)
    whole: bool = False
    """Whether it is asked to stand for all shards, and not for one by itself."""
    next_baseline: str = BASELINE_FILE
    """The file that the next baseline went to."""
    summary: str = SUMMARY_FILE
    """Likewise for the summary."""

    @property
    def runs(self) -> list[RunRecord]:
        return [self.run, *self.further_runs]

    @property
    def planned(self) -> int:
        return sum(run.planned for run in self.runs)

    def run_of(self, test: TestRecord) -> RunRecord:
        return self.further_runs[test.run - 1] if test.run else self.run

    def tags(self) -> list[str]:
        """For each run, `@` and its device's label; or nothing, if all devices are alike."""
        devices = {run.device.model: run.device for run in self.runs}
        if len(devices) == 1:
            return [""] * len(self.runs)
        uses = Counter(label for device in devices.values() for label in set(device.labels))
        return ["@" + min(run.device.labels, key=lambda label: uses[label]) for run in self.runs]

    def by_device(self) -> dict[str, "Results"]:
        """The results of each model of device, by its tag."""
        tags = self.tags()
        numbers = {tag: [n for n, own in enumerate(tags) if own == tag] for tag in tags}
        return {tag: self.part(own) for tag, own in numbers.items()}

    def part(self, numbers: Iterable[int]) -> "Results":
        """Only these `run` lines, and their tests."""
        new = {old: new for new, old in enumerate(numbers)}
        first, *further = (self.runs[old] for old in new)
        tests = [msgspec.structs.replace(t, run=new[t.run]) for t in self.tests if t.run in new]
        return Results(first, tests, self.end, further, self.losses, self.whole)

    def findings(self) -> dict[str, tuple[Finding, TestRecord]]:
        """One for each name and model of device: the smallest, if several tests came upon it."""
        best: dict[str, tuple[Finding, TestRecord]] = {}
        tags = self.tags()
        for test in self.tests:
            for finding in test.findings:
                name = finding.name + tags[test.run]
                if name not in best or finding.rank < best[name][0].rank:
                    best[name] = finding, test
        return dict(sorted(best.items()))

    def standing(self, finding: Finding, test: TestRecord) -> Standing:
        """Only a new finding fails a run. Without a baseline, all are new."""
        signature = Signature(finding.subject, finding.variant, finding.rule)
        return self.run_of(test).standing(test.name, finding.name, signature, flaky=finding.flaky)

    def findings_that_are(self, standing: Standing) -> dict[str, tuple[Finding, TestRecord]]:
        return {
            n: found for n, found in self.findings().items() if self.standing(*found) == standing
        }

    def known(self) -> dict[str, tuple[KnownRecord, TestRecord]]:
        """Each known defect with its cases from all tests, and the first test that met it."""
        merged: dict[str, tuple[KnownRecord, TestRecord]] = {}
        tags = self.tags()
        for test in sorted(self.tests, key=lambda test: test.name):
            for name, known in test.known.items():
                unseen = msgspec.structs.replace(known, seen=0), test
                total = merged.setdefault(name + tags[test.run], unseen)[0]
                total.seen += known.seen
                total.uses = in_order({*total.uses, *known.uses})
        return dict(sorted(merged.items()))

    def worst_tests(self) -> dict[str, TestRecord]:
        """Of one model of device: each test by its name, at its worst if it ran more than once."""
        tests = sorted(self.tests, key=lambda t: (t.name, _GRAVITY.index(t.status), t.share))
        return {test.name: test for test in tests}

    def count(self, status: Status) -> int:
        return sum(test.status == status for test in self.tests)

    def missing_shards(self) -> list[tuple[int, int]]:
        if not self.whole and len({run.id for run in self.runs}) == 1:
            return []
        shards = {run.selection.shard for run in self.runs if run.selection}
        return sorted({(i + 1, count) for _, count in shards for i in range(count)} - shards)

    @property
    def complete(self) -> bool:
        ended_well = self.end is not None and not self.end.interrupted and not self.end.error
        return ended_well and len(self.tests) >= self.planned and not self.missing_shards()

    def exit_status(self) -> Exit:
        if self.end is None or self.end.interrupted:
            return Exit.INTERRUPTED
        if self.count("broken") or self.end.error:
            return Exit.OWN_FAILURE
        if self.count("no-engine"):
            return Exit.USAGE
        unexplained = any(test.status == "failed" and not test.findings for test in self.tests)
        if unexplained or self.findings_that_are("new"):
            return Exit.FINDINGS
        if self.count("no-device") or any(loss.absent for loss in self.losses):
            return Exit.NO_DEVICE
        # A second signal can stop pytest before it has told anyone of the first.
        if not self.complete:
            return Exit.INTERRUPTED
        return Exit.CLEAN if self.count("passed") or self.count("failed") else Exit.USAGE


def require_storable(*values: object) -> None:
    """A name on Linux may be any bytes, and JSON holds only Unicode."""
    try:
        msgspec.json.encode(values)
    except UnicodeEncodeError as error:
        raise InputError(explanation(error)) from None


def append(path: Path, line: Line) -> None:
    with path.open("ab") as file:
        file.write(msgspec.json.encode(line) + b"\n")


def encode(results: Results) -> bytes:
    runs = [msgspec.structs.replace(run, format=FORMAT) for run in results.runs]
    lines = [*runs, *results.tests, *results.losses, *filter(None, [results.end])]
    return msgspec.json.Encoder().encode_lines(lines)


def _line(text: str) -> Line:
    return msgspec.convert(upgrades.record_line(msgspec.json.decode(text)), Line, str_keys=True)


def read(path: Path) -> Results:
    """A last line that was cut off, as by a kill, is left out."""

    class Header(msgspec.Struct):
        format: int

    try:
        *whole, last = decoded(path.read_bytes(), "replace").split("\n")
        found = msgspec.json.decode(whole[0] if whole else last, type=Header).format
        if found > FORMAT:
            raise InputError(
                f"{path} has format {found}, from a newer clproof; this one reads up to {FORMAT}"
            )
        lines = [_line(text) for text in whole if text.strip()]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not a record of clproof's: {error}") from None
    with contextlib.suppress(msgspec.DecodeError):
        lines.append(_line(last))
    if not lines or not isinstance(lines[0], RunRecord):
        raise InputError(f"{path} does not start with a run")
    if any(isinstance(line, EndRecord) for line in lines[:-1]):
        raise InputError(f"{path} goes on after its end; `clproof report` joins runs")
    runs = [line for line in lines if isinstance(line, RunRecord)]
    tests = [line for line in lines if isinstance(line, TestRecord)]
    if stray := next((test for test in tests if test.run not in range(len(runs))), None):
        raise InputError(f"{path} lacks the run that {stray.name} belongs to")
    losses = [line for line in lines if isinstance(line, LossRecord)]
    end = lines[-1] if isinstance(lines[-1], EndRecord) else None
    return Results(runs[0], tests, end, runs[1:], losses)
