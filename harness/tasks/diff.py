"""`clproof diff`: pair the devices of two runs, and show what changed."""

from collections import defaultdict
from pathlib import Path

from clproof.harness.core.errors import Exit, InputError
from clproof.harness.core.severity import SEVERITIES
from clproof.harness.core.text import counted, one_line
from clproof.harness.reports import wording
from clproof.harness.reports.diff import (
    BROKE,
    DRIFT_GREW,
    ERROR_GREW,
    FINGERPRINT,
    FIXED,
    FLAKY,
    NOT_COMPARED,
    STARTED,
    STOPPED,
    TIME_GREW,
    changes,
)
from clproof.harness.reports.terminal import Screen
from clproof.harness.results.record import Results
from clproof.harness.tasks.report import load

_OF_FAULTS = (BROKE, FIXED, FLAKY, NOT_COMPARED)
_OF_TESTS = (STOPPED, STARTED, ERROR_GREW, DRIFT_GREW, TIME_GREW, FINGERPRINT)
_ORDER = (*SEVERITIES, None)


def diff(old_path: Path, new_path: Path) -> Exit:
    screen, broke = Screen(), 0
    sides = load(old_path), load(new_path)
    for results in sides:
        # A shard is complete beside the same shard, and not beside more.
        results.whole = _shards(sides[0]) != _shards(sides[1])
    gaps = [(p, gap) for p, r in zip((old_path, new_path), sides, strict=True) if (gap := _gap(r))]
    pairs, unpaired = _pairs(*sides)
    shared = [old.worst_tests().keys() & new.worst_tests().keys() for old, new in pairs]
    if not any(shared) and all(results.end and not results.end.interrupted for results in sides):
        raise InputError(f"{old_path} and {new_path} have no test in common on a like device")
    for (old, new), common in zip(pairs, shared, strict=True):
        for label, path, results in (("old", old_path, old), ("new", new_path, new)):
            run, unfinished = results.run, ", UNFINISHED" * bool(_gap(results))
            when = f"{run.started}, profile {run.profile}, seed {run.seed}{unfinished}"
            screen.say(f"{label}: {path}: {wording.devices(results)}, {when}", "bold")
        if not _same_cases(old, new):
            screen.say("The two drew different cases, so errors and times compare only roughly.")
        if len({run.net_shares for run in (*old.runs, *new.runs)}) > 1:
            screen.say("An older clproof counted rounding as error, so growth may go unseen.")
        by_kind = defaultdict(list)
        for change in sorted(changes(old, new), key=lambda c: _ORDER.index(c.severity)):
            by_kind[change.kind].append(change)
        for kind in (*_OF_FAULTS, *_OF_TESTS):
            if by_kind[kind]:
                screen.say(f"\n{kind}:", {BROKE: "bold red", FIXED: "bold green"}.get(kind, "bold"))
            for change in by_kind[kind]:
                severity = f" [{change.severity}]" if change.severity else ""
                screen.say(f"  {one_line(change.name)}: {one_line(change.detail)}{severity}")
        broke += len(by_kind[BROKE])
        tally = f"{len(by_kind[BROKE])} broke, {len(by_kind[FIXED])} fixed"
        screen.say(f"\n{tally}, in {counted(len(common), 'test')} that both have", "bold")
    for results in unpaired:
        screen.say(f"on one side only: {results.run.device.description}", "yellow")
    for path, gap in gaps:
        screen.say(f"INCOMPLETE: {path}: {gap}", "bold red")
    return Exit.FINDINGS if broke else Exit.INTERRUPTED if gaps else Exit.CLEAN


def _shards(results: Results) -> set[tuple[int, int]]:
    return {run.selection.shard for run in results.runs if run.selection}


def _gap(results: Results) -> str:
    """Why a run does not show all that it was to. A time budget is meant to leave tests out."""
    if not results.complete:
        return wording.unfinished(results)
    if absent := next((loss for loss in results.losses if loss.absent), None):
        return wording.lost(absent)
    lost = sum(not test.finished and test.status != "out-of-time" for test in results.tests)
    return f"{counted(lost, 'test')} did not run to the end" * bool(lost)


def _pairs(old: Results, new: Results) -> tuple[list[tuple[Results, Results]], list[Results]]:
    """Two single devices are compared whatever they are; those of a farm, with their like."""
    olds, news = list(old.by_device().values()), list(new.by_device().values())
    if len(olds) == len(news) == 1:
        return [(old, new)], []
    pairs = []
    for alike in (slice(None), slice(2), slice(1)):
        for one in list(olds):
            model = one.run.device.model[alike]
            if other := next((n for n in news if n.run.device.model[alike] == model), None):
                pairs.append((one, other))
                olds.remove(one)
                news.remove(other)
    return pairs, olds + news


def _same_cases(old: Results, new: Results) -> bool:
    return len({(run.seed, run.profile) for run in (*old.runs, *new.runs)}) == 1
