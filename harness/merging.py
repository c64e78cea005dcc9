"""`clproof report`: the reports of one run again, or of several runs as one."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from clproof.harness import pack, record
from clproof.harness.baseline import read_baseline
from clproof.harness.errors import Exit, InputError
from clproof.harness.folder import Folder
from clproof.harness.pack.results import read_runner_results, unpack_findings
from clproof.harness.record import EndRecord, Finding, Results, RunRecord
from clproof.harness.screen import Screen
from clproof.harness.settings import DEFAULT_OUT
from clproof.harness.wording import FINDINGS_FOLDER


def load(folder: Path) -> Results:
    """The results in a folder that the user has named."""
    if (folder / pack.RESULTS_FILE).exists():
        return read_runner_results(folder / pack.RESULTS_FILE)
    results = record.read(folder / record.RESULTS_FILE)
    for run in results.runs:
        # Format 1 has no id.
        run.id = run.id or f"{run.host} {run.started} {run.seed} {run.device.labels[-1]}"
    return results


def folder_of(path: Path) -> Path:
    return path.parent if path.is_file() else path


def report(paths: Sequence[Path], out: str | None, baseline: str | None) -> Exit:
    sources = {folder: load(folder) for folder in map(folder_of, paths)}
    results = merged(list(sources.values()))
    if len(engines := {run.engine.name if run.engine else "clproof" for run in results.runs}) > 1:
        raise InputError(
            f"runs of {' and '.join(sorted(engines))} cannot be merged; try `clproof diff`"
        )
    if baseline:
        chosen = None if baseline.lower() == "none" else read_baseline(Path(baseline))
        for run in results.runs:
            run.baseline = chosen
    target = out or str(next(iter(sources)) if len(sources) == 1 else DEFAULT_OUT)
    for run in results.runs:
        run.out = target
    folder = Folder(target)
    try:
        if not out and folder.earlier and not _ids(load(folder.path)) <= _ids(results):
            raise InputError(f"{target} holds another run; pass --out")
        _gather_findings(results, sources, folder)
        for source in sources:
            unpack_findings(results, source, folder.findings)
        folder.restart(results)
        folder.write_reports(results)
    except OSError as error:
        raise InputError(f"cannot write the report to {target}: {error}") from None
    finally:
        folder.release()
    Screen().summary(results)
    return results.exit_status()


def merged(records: Sequence[Results]) -> Results:
    """A run that is there twice, as by itself and in an earlier merger, counts once."""
    parts: dict[str, Results] = {}
    for results in records:
        for id_ in dict.fromkeys(run.id for run in results.runs):
            part = results.part(n for n, run in enumerate(results.runs) if run.id == id_)
            parts[id_] = max(parts.get(id_, part), part, key=_progress)
    runs: list[RunRecord] = []
    tests = []
    for part in parts.values():
        tests += [replace(test, run=test.run + len(runs)) for test in part.tests]
        runs += [replace(run) for run in part.runs]
    losses = {id(loss): loss for part in parts.values() for loss in part.losses}
    end = _last([part.end for part in parts.values()])
    return Results(runs[0], tests, end, runs[1:], list(losses.values()))


def _progress(results: Results) -> tuple[int, bool]:
    return sum(test.finished for test in results.tests), results.complete


def _ids(results: Results) -> set[str]:
    return {run.id for run in results.runs}


def _last(ends: Sequence[EndRecord | None]) -> EndRecord | None:
    known = [end for end in ends if end]
    if len(known) < len(ends):
        return None
    return EndRecord(
        max(end.seconds for end in known),
        any(end.interrupted for end in known),
        "\n".join(dict.fromkeys(end.error for end in known if end.error)),
    )


def _gather_findings(results: Results, sources: dict[Path, Results], folder: Folder) -> None:
    origins: dict[tuple[str, record.Model, str], tuple[Finding, Path]] = {}
    for path, source in sources.items():
        for name, (finding, test) in source.findings().items():
            run = source.run_of(test)
            origins[run.id, run.device.model, finding.name] = finding, path / FINDINGS_FOLDER / name
    for name, (finding, test) in results.findings().items():
        run, target = results.run_of(test), folder.findings / name
        saved, origin = origins.get((run.id, run.device.model, finding.name), (None, target))
        if saved == finding and origin.is_dir() and origin.resolve() != target.resolve():
            # The folder that is replaced may be all that is left of an earlier run.
            with tempfile.TemporaryDirectory(dir=folder.path) as scratch:
                copy = Path(shutil.copytree(origin, Path(scratch, name), symlinks=True))
                shutil.rmtree(target, ignore_errors=True)
                folder.findings.mkdir(exist_ok=True)
                copy.rename(target)
        folder.describe(name, finding, test, run)
