"""From the paths that `clproof replay` is given to causes, each with its saved cases."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory

from clproof.harness import pack
from clproof.harness.core.case import Case, Signature
from clproof.harness.core.errors import InputError
from clproof.harness.core.severity import SEVERITIES, Severity
from clproof.harness.pack.results import packed_files
from clproof.harness.results.causes import Cause, Found, causes
from clproof.harness.results.known import Defect, known_defects
from clproof.harness.results.record import (
    FINDINGS_FOLDER,
    RESULTS_FILE,
    DeviceRecord,
    Finding,
    Results,
    RunRecord,
)
from clproof.harness.results.saved_failure import load_failure
from clproof.harness.saved import CASE_FILE, load_cases
from clproof.harness.search.recheck import Expectation
from clproof.harness.tasks.report import folder_of, load

_RECORDS = (RESULTS_FILE, pack.RESULTS_FILE)


@dataclass(frozen=True)
class Saved:
    """A finding, or a known defect. Without a record beside it, only its folder tells of it."""

    name: str
    folder: Path
    expected: Expectation
    finding: Finding | None = None
    in_baseline: bool = False
    unproven: bool = False
    """Whether its case passed in the run too, so that a pass says nothing."""


@dataclass(frozen=True)
class SavedCause:
    name: str
    title: str
    severity: Severity | None
    parts: tuple[Saved, ...]
    run: RunRecord | None = None
    defect: bool = False
    named: bool = False
    """Whether the user has asked for it by itself."""
    farm: tuple[DeviceRecord, ...] = ()
    """All devices of its results folder, whether or not they have a cause."""

    @property
    def in_baseline(self) -> bool:
        return all(part.in_baseline for part in self.parts)


def holds_several(path: Path) -> bool:
    return _is_results(path) or bool(_folders_in(path))


def saved_causes(paths: Sequence[Path], patterns: Sequence[str]) -> list[SavedCause]:
    """The most severe are first."""
    records: dict[Path, Results] = {}
    found = [each for path in dict.fromkeys(paths) for each in _at(path, records)]
    for pattern in patterns:
        if not any(_matches(cause, pattern) for cause in found):
            listed = "".join(f"\n  {cause.name}" for cause in found) or " none"
            raise InputError(f"no cause or finding is named {pattern!r}. The causes:{listed}")
    if patterns:
        found = [replace(c, named=True) for c in found if any(_matches(c, p) for p in patterns)]
    return sorted(found, key=lambda cause: (*SEVERITIES, None).index(cause.severity))


def cases_of(saved: Saved, run: RunRecord | None) -> list[Case]:
    if (saved.folder / CASE_FILE).exists():
        return load_cases(saved.folder)
    if not saved.finding:
        raise InputError("this clproof has no such known defect, and so no case of it")
    # Until `clproof report` has read a runner's results, their cases lie in the pack.
    if not (run and (files := packed_files(saved.folder.parents[1], saved.finding, run))):
        raise InputError(f"{saved.folder / CASE_FILE} is missing")
    with TemporaryDirectory(prefix="clproof-") as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        return load_cases(Path(folder))


def _matches(cause: SavedCause, pattern: str) -> bool:
    names = [cause.name, *(part.name for part in cause.parts)]
    names += [name.partition("@")[0] for name in names]
    return any(fnmatchcase(name.casefold(), pattern.casefold()) for name in names)


def _is_results(path: Path) -> bool:
    if path.is_dir():
        return not (path / CASE_FILE).exists() and any((path / n).exists() for n in _RECORDS)
    return path.name in (*_RECORDS, "summary.json")


def _folders_in(path: Path) -> list[Path]:
    """Of findings/, or of a results folder that has lost its record."""
    inner = path / FINDINGS_FOLDER if (path / FINDINGS_FOLDER).is_dir() else path
    files = [] if (path / CASE_FILE).exists() else sorted(inner.glob(f"*/{CASE_FILE}"))
    return [file.parent for file in files]


def _at(path: Path, records: dict[Path, Results]) -> Iterator[SavedCause]:
    if not _is_results(path):
        for folder in _folders_in(path) or [path.parent if path.name == CASE_FILE else path]:
            yield _named(folder, records)
    elif not path.exists():
        raise InputError(f"there is no {path}")
    else:
        results = load(path)
        farm = tuple(run.device for run in results.runs)
        for cause in causes(results):
            yield replace(_of_cause(cause, results, folder_of(path)), farm=farm)


def _of_cause(cause: Cause, results: Results, root: Path) -> SavedCause:
    if cause.defect:
        return _of_known(cause, results, root)
    parts = [_of_finding(name, found, results, root) for name, found in cause.findings.items()]
    # One cause may show in a finding's case as it did in another's.
    signatures = frozenset[Signature]().union(*(part.expected.signatures for part in parts))
    new = frozenset[Signature]().union(*(p.expected.signatures for p in parts if not p.in_baseline))
    parts = [
        replace(p, expected=replace(p.expected, signatures=signatures if p.in_baseline else new))
        for p in parts
    ]
    run = results.run_of(cause.lead[1])
    return SavedCause(cause.name, cause.title, cause.severity, tuple(parts), run)


def _of_known(cause: Cause, results: Results, root: Path) -> SavedCause:
    name, run = cause.name.removesuffix(cause.tag), results.run_of(results.known()[cause.name][1])
    defect = _defect(name)
    tests = results.by_device()[cause.tag].tests
    rechecks = [t for t in tests if t.name == f"{t.suite}/known[{name}]" and name in t.known]
    saved = Saved(
        cause.name,
        defect.folder if defect else root / "known",
        Expectation(defect=defect),
        unproven=bool(rechecks) and not any(test.known[name].seen for test in rechecks),
    )
    return SavedCause(cause.name, cause.title, cause.severity, (saved,), run, defect=True)


def _of_finding(name: str, found: Found, results: Results, root: Path) -> Saved:
    finding, test = found
    run, folder = results.run_of(test), root / FINDINGS_FOLDER / finding.folder(name)
    signatures = {_signature(finding)}
    with suppress(InputError):
        # A watched program's finding may have a name of its own for what its replay does.
        signatures |= {failure.signature} if (failure := load_failure(folder)) else set()
    own = [t for t in results.tests if results.run_of(t).device.model == run.device.model]
    excusing = run.known_defects and not run.engine
    expected = Expectation(
        frozenset(signatures),
        hits=finding.hits,
        tries=finding.tries,
        excusing=tuple(d for d in known_defects() if excusing and d.applies_to(run.device)),
        met=frozenset(defect for t in own for defect in t.known),
        baseline=frozenset(
            _signature(f) for t in own for f in t.findings if results.standing(f, t) == "known"
        ),
        on_device=bool(run.engine) and "host" not in test.ran_on,
        packed=bool(run.pack),
    )
    # A hang that left the device unusable had no try, and was real.
    unproven = not finding.hits and bool(finding.tries or run.watched)
    listed = results.standing(finding, test) == "known"
    return Saved(name, folder, expected, finding, listed, unproven)


def _named(folder: Path, records: dict[Path, Results]) -> SavedCause:
    """The record beside a finding's folder tells how flaky it is, and on what it was found."""
    load_cases(folder)
    place = folder.resolve()
    root = place.parent.parent
    if place.parent.name == FINDINGS_FOLDER and (root / RESULTS_FILE).exists():
        results = records[root] = records.get(root) or load(root / RESULTS_FILE)
        for name, (finding, test) in results.findings().items():
            if finding.folder(name) == place.name:
                saved = _of_finding(name, (finding, test), results, root)
                title, run = f"{finding.subject}: {finding.headline}", results.run_of(test)
                return SavedCause(name, title, finding.severity, (saved,), run, named=True)
    failure, defect = load_failure(folder), _defect(place.name)
    if failure:
        title, expected = failure.detail, Expectation(frozenset([failure.signature]))
    else:
        title, expected = defect.title if defect else "", Expectation(defect=defect)
    saved = Saved(place.name, folder, expected)
    return SavedCause(place.name, title, None, (saved,), defect=bool(expected.defect), named=True)


def _defect(name: str) -> Defect | None:
    return next((defect for defect in known_defects() if defect.name == name), None)


def _signature(finding: Finding) -> Signature:
    return Signature(finding.subject, finding.variant, finding.rule)
