"""What changed between two drivers, or two nights."""

from collections.abc import Iterator
from typing import NamedTuple

from clproof.harness.core.severity import Severity
from clproof.harness.results.causes import causes
from clproof.harness.results.record import FINGERPRINT_TEST, Drift, Results, TestRecord

_GROWTH = 2.0
# A share of over a half cannot double.
_NEARLY_ALL = 0.9
# Below these, growth is the luck of the draw, or a build that was not cached.
_MIN_SHARE_GROWTH = 0.1
_MIN_DRIFT = 1e-5
_MIN_SECONDS_GROWTH = 2.0

BROKE, FIXED = "Broke", "Fixed"
NOT_COMPARED = "Found on one side, by a test that did not run on the other"
FLAKY = "Not seen again, but they did not show every time before"
STOPPED, STARTED = "No longer run", "Now run"
ERROR_GREW, DRIFT_GREW, TIME_GREW = "Error grew", "Drift grew", "Time grew"
FINGERPRINT = "Fingerprint changed"


class Change(NamedTuple):
    kind: str
    name: str
    detail: str
    severity: Severity | None = None
    """Of its cause, if it is a finding or a known defect."""


class _Fault(NamedTuple):
    """A finding or a known defect, and the tests that met it."""

    headline: str
    flaky: bool
    severity: Severity
    tests: set[str]


def changes(old: Results, new: Results) -> Iterator[Change]:
    before, after = old.worst_tests(), new.worst_tests()
    old_faults, new_faults = _faults(old), _faults(new)
    for name, fault in new_faults.items():
        if name not in old_faults:
            luck = " (it does not show in every run, so it may be older)" * fault.flaky
            if any(_ran(before.get(test)) for test in fault.tests):
                yield Change(BROKE, name, fault.headline + luck, fault.severity)
            else:
                yield Change(
                    NOT_COMPARED, name, f"only in the new: {fault.headline}", fault.severity
                )
    for name, fault in old_faults.items():
        if name not in new_faults and any(_ran(after.get(test)) for test in fault.tests):
            yield Change(FLAKY if fault.flaky else FIXED, name, fault.headline, fault.severity)
        elif name not in new_faults:
            yield Change(NOT_COMPARED, name, f"only in the old: {fault.headline}", fault.severity)
    # A share that counts rounding would seem to have grown beside one that does not.
    inflated = any(r.net_shares for r in old.runs) and not all(r.net_shares for r in new.runs)
    for name in sorted(before.keys() & after.keys()):
        found = _changes_of_a_test(before[name], after[name])
        yield from (change for change in found if not (inflated and change.kind == ERROR_GREW))


def _ran(test: TestRecord | None) -> bool:
    return test is not None and test.status in ("passed", "failed")


def _faults(results: Results) -> dict[str, _Fault]:
    """In the order of their causes."""
    faults = {}
    for cause in causes(results):
        if cause.defect:
            faults[f"known[{cause.name}]"] = _Fault(cause.title, False, cause.severity, set())
        for name, (finding, _) in cause.findings.items():
            flaky = finding.flaky or finding.rare
            faults[name] = _Fault(finding.headline, flaky, cause.severity, set())
    for test in results.tests:
        known_names = (f"known[{name}]" for name, known in test.known.items() if known.seen)
        for name in (*(finding.name for finding in test.findings), *known_names):
            faults[name].tests.add(test.name)
    return faults


def _changes_of_a_test(old: TestRecord, new: TestRecord) -> Iterator[Change]:
    name = new.name
    if _ran(old) and new.status in ("no-device", "no-engine", "broken"):
        cause = new.message.strip().rpartition("\n")[2]
        yield Change(BROKE, name, f"{new.status}: {cause}")
    elif _ran(old) and new.status in ("skipped", "unsupported"):
        yield Change(STOPPED, name, new.message)
    elif _ran(new) and old.status not in ("passed", "failed", "out-of-time"):
        yield Change(STARTED, name, f"it was {old.status}")
    if _ran(old) and _ran(new):
        yield from _drift(name, old.drift, new.drift)
        for figure, value in new.figures.items() if name == FINGERPRINT_TEST else ():
            if old.figures.get(figure, value) != value:
                yield Change(FINGERPRINT, figure, f"{old.figures[figure]} -> {value}")
    # A failing test's time is that of its shrinking.
    if not (old.status == new.status == "passed" and old.cases and new.cases):
        return
    if new.share >= max(min(_GROWTH * old.share, _NEARLY_ALL), old.share + _MIN_SHARE_GROWTH):
        yield Change(ERROR_GREW, name, f"{old.share:.0%} -> {new.share:.0%} of the allowed error")
    was, now = old.seconds / old.cases, new.seconds / new.cases
    lost = min(new.seconds - old.seconds, (now - was) * new.cases)
    if now >= _GROWTH * was and lost >= _MIN_SECONDS_GROWTH:
        yield Change(TIME_GREW, name, f"{1000 * was:,.1f} -> {1000 * now:,.1f} ms a case")


def _drift(name: str, old: list[Drift], new: list[Drift]) -> Iterator[Change]:
    """Only the first step that got worse: the later ones inherit it."""
    before = {drift.step: drift for drift in old}
    for now in new:
        was = before.get(now.step, now)
        if now.overflows and not was.overflows:
            yield Change(DRIFT_GREW, name, f"{now.step} now overflows")
            return
        if not was.overflows and now.relative > max(_GROWTH * was.relative, _MIN_DRIFT):
            yield Change(DRIFT_GREW, name, f"{now.step}: {was.relative:.2g} -> {now.relative:.2g}")
            return
