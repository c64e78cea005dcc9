"""`clproof report`: the reports of one run again, or of several runs as one."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from clproof.harness import pack
from clproof.harness.core.errors import Exit, InputError
from clproof.harness.core.settings import DEFAULT_OUT
from clproof.harness.pack.results import packed_files, read_runner_results
from clproof.harness.reports.publishing import write_reports
from clproof.harness.reports.terminal import Screen
from clproof.harness.results import record
from clproof.harness.results.baseline import read_baseline
from clproof.harness.results.folder import Folder, finding_files
from clproof.harness.results.merging import merged
from clproof.harness.results.record import Finding, Results


def load(path: Path) -> Results:
    """The results that the user has named, by their folder or by a file in it."""
    stored, runners = (folder_of(path) / name for name in (record.RESULTS_FILE, pack.RESULTS_FILE))
    if path == runners or (runners.exists() and not stored.exists()):
        return read_runner_results(runners)
    own = _with_ids(record.read(stored))
    if path == stored or not runners.exists():
        return own
    if not any(run.pack for run in own.runs):
        Screen().say(f"{runners} is no part of the run in its folder, and was left out", "yellow")
        return own
    later = read_runner_results(runners)
    if later.run.id in _ids(own):
        return merged([later, own])
    if _repeats(later, own, stored.parent):
        return later
    raise InputError(f"{stored} and {runners} are of different runs; name one of the two files")


def folder_of(path: Path) -> Path:
    return path.parent if path.is_file() else path


def report(paths: Sequence[Path], out: str | None, baseline: str | None) -> Exit:
    sources = [(folder_of(path), load(path)) for path in dict.fromkeys(paths)]
    results = merged([source for _, source in sources])
    results.whole = True
    if len(engines := {run.engine.name if run.engine else "clproof" for run in results.runs}) > 1:
        raise InputError(
            f"runs of {' and '.join(sorted(engines))} cannot be merged; try `clproof diff`"
        )
    chosen = read_baseline(Path(baseline)) if baseline and baseline.lower() != "none" else None
    folders = list(dict.fromkeys(folder for folder, _ in sources))
    target = out or str(folders[0] if len(folders) == 1 else DEFAULT_OUT)
    for run in results.runs:
        run.out = target
    record.require_storable(target, chosen)
    folder = Folder(target)
    try:
        earlier = folder.earlier and _with_ids(folder.earlier)
        in_place = any(map(folder.path.samefile, folders))
        kept = (
            not earlier or _ids(earlier) <= _ids(results) or _repeats(results, earlier, folder.path)
        )
        if not kept and (in_place or not out):
            raise InputError(f"{target} holds another run; pass {'another ' * bool(out)}--out")
        if baseline and not in_place:
            _judge_by(chosen, results)
        _gather_findings(results, sources, folder)
        if not (earlier and in_place and _is_same(earlier, results)):
            folder.restart(results)
        # A run that is stored here keeps the baseline that it was made with.
        if baseline:
            _judge_by(chosen, results)
        write_reports(folder, results)
    finally:
        folder.release()
    Screen().summary(results)
    return results.exit_status()


def _with_ids(results: Results) -> Results:
    for run in results.runs:
        # Format 1 has no id.
        run.id = run.id or f"{run.host} {run.started} {run.seed} {run.device.labels[-1]}"
    return results


def _repeats(later: Results, earlier: Results, folder: Path) -> bool:
    """Whether the runner of a pack was started anew, so that its last report is outdated."""
    new, old = later.run, earlier.run
    if later.further_runs or earlier.further_runs or not (new.pack and old.pack):
        return False
    alike = (new.pack, new.device.model) == (old.pack, old.device.model)
    return alike or (folder / pack.INDEX_FILE).exists()


def _is_same(one: Results, other: Results) -> bool:
    return (_ids(one), one.tests, one.end) == (_ids(other), other.tests, other.end)


def _judge_by(baseline: record.Baseline | None, results: Results) -> None:
    for run in results.runs:
        run.baseline = baseline


def _ids(results: Results) -> set[str]:
    return {run.id for run in results.runs}


def _gather_findings(
    results: Results, sources: Sequence[tuple[Path, Results]], folder: Folder
) -> None:
    origins: dict[tuple[str, record.Model, str], tuple[Finding, Path, str]] = {}
    for path, source in sources:
        for name, (finding, test) in source.findings().items():
            run = source.run_of(test)
            key = run.id, run.device.model, finding.name
            # A folder that is already in its place stays there.
            if key not in origins or not folder.path.samefile(origins[key][1]):
                origins[key] = replace(finding, spare=0), path, finding.folder(name)
    for name, (finding, test) in results.findings().items():
        run = results.run_of(test)
        files: dict[str, bytes] = {}
        saved, path, own = origins[run.id, run.device.model, finding.name]
        for source_path, _ in sources:
            files |= packed_files(source_path, finding, run)
        stays = folder.path.samefile(path) and own == finding.folder(name)
        if not files and not stays and saved == replace(finding, spare=0):
            files = finding_files(path, own)
        if files or not stays:
            placed = replace(finding, spare=folder.write_finding(name, files))
            test.findings = [placed if each is finding else each for each in test.findings]
