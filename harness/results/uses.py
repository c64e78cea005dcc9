"""What is safe on a device, of the things that an engine's author chooses between."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from clproof.harness.core import uses as named
from clproof.harness.core.text import counted
from clproof.harness.results.causes import Cause, causes
from clproof.harness.results.record import Finding, Results, RunRecord, TestRecord

Safety: TypeAlias = Literal["safe", "unsafe", "untested"]

_WHOLE_PROFILES = ("quick", "nightly")
_RESTS_ON = {
    named.FP16_STORAGE: named.FP32,
    named.RELAXED: named.FP32,
    named.MAPPING: named.BUFFERS,
    named.SUB_BUFFERS: named.BUFFERS,
}


@dataclass(frozen=True)
class Use:
    name: str
    tag: str
    """Of its model of device, as in `Results.tags`."""
    status: Safety
    tests: int = 0
    """How many of its tests ran in full."""
    causes: tuple[Cause, ...] = ()
    """Those that make it unsafe, the most severe first."""
    remark: str = ""
    """Why it is untested, or what limits its being safe."""


def uses(results: Results) -> list[Use]:
    """Each use, for each model of device."""
    found = causes(results)
    return [
        use
        for tag, part in results.by_device().items()
        for use in _of_device(part, tag, [cause for cause in found if cause.tag == tag])
    ]


def of_no_use(found: Sequence[Cause]) -> list[Cause]:
    """Those that can harm a valid program on the device, whatever it has chosen."""
    return [
        cause
        for cause in found
        if not cause.uses
        and cause.severity != "invalid call accepted"
        and (cause.defect or _is_the_devices(cause.lead[0]))
    ]


def _of_device(results: Results, tag: str, found: list[Cause]) -> Iterator[Use]:
    whole, why_not = _whole_run(results)
    unsafe = {name: tuple(c for c in found if name in c.uses) for name in named.USES}
    untestable = {k: v for run in results.runs for k, v in (run.untestable or {}).items()}
    for name in named.USES:
        tests = [test for test in whole.tests if name in test.uses] if whole else []
        count = len({test.name for test in tests if test.judged and not test.cut_short})
        if unsafe[name]:
            yield Use(name, tag, "unsafe", count, unsafe[name])
        elif remark := (
            untestable.get(name)
            or why_not
            or next(_doubts(name, tests, results), "")
            or "none of its tests can run on this device" * (not count)
        ):
            yield Use(name, tag, "untested", count, remark=remark)
        else:
            limits = []
            if unsafe.get(beneath := _RESTS_ON.get(name, "")):
                limits.append(f"it rests on {beneath}, which is unsafe")
            if others := of_no_use(found):
                limits.append(f"apart from {counted(len(others), 'cause')} of no one use")
            if left_out := sum(test.over_budget for test in tests):
                limits.append(f"without {counted(left_out, 'case')} over the budget")
            yield Use(name, tag, "safe", count, remark="; ".join(limits))


def _whole_run(results: Results) -> tuple[Results | None, str]:
    """The lines that together make one default run, or else why there are none."""
    alike = defaultdict[tuple[str, str], list[int]](list)
    for number, run in enumerate(results.runs):
        if not _falls_short(run):
            alike[run.clproof, run.profile].append(number)
    reason = _falls_short(results.run)
    for numbers in alike.values():
        part = replace(results.part(numbers), whole=True)
        if not (reason := _unfinished(part)):
            return part, ""
    return None, reason


def _falls_short(run: RunRecord) -> str:
    """Why it could not call anything safe, however it ended."""
    chosen = run.selection
    reasons = {
        "a watched program is no test of it": run.watched,
        "a pack holds only part of its tests": run.pack,
        "another engine ran in place of its tests": run.engine,
        "the smoke profile has only some of its tests": run.profile == "smoke",
        "only `clproof run` runs all of its tests": not chosen
        or run.profile not in _WHOLE_PROFILES,
        "this record is of a clproof that did not note each test's uses": run.untestable is None,
        "only some tests were selected": chosen and (chosen.suites or chosen.keyword),
        "pytest's arguments may have left tests out": chosen and chosen.pytest_arguments,
        "--cases cut its tests short": run.most_cases is not None,
        "--as-device hid the device's own limits": run.device.imitation,
        "other kernels replaced clproof's own": run.kernel_overlay,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def _unfinished(results: Results) -> str:
    """A test that did not end has not told all of its uses, so it could be any use's."""
    if missing := results.missing_shards():
        return "shard {}/{} is missing".format(*missing[0])
    if left := results.count("out-of-time"):
        return f"--budget left out {counted(left, 'test')}"
    if test := next((test for test in results.tests if not test.finished), None):
        lost = test.status == "no-device"
        return f"{'the device was lost' if lost else 'clproof itself failed'} in {test.name}"
    return "" if results.complete else "the run did not finish"


def _doubts(use: str, tests: list[TestRecord], results: Results) -> Iterator[str]:
    """What keeps a use from being safe, although no cause is known to need it."""
    reported, known = results.findings(), results.known()
    for test in results.tests:
        for finding in test.findings:
            # Only the smallest of one name is reported, and this one may be another fault.
            smallest = reported[finding.name][0]
            if use in finding.uses and not named.accounts_for(smallest.uses, finding.uses):
                yield f"{test.name} failed with it, as {finding.name}"
        for name in test.avoided:
            if name in known and use in known[name][0].uses:
                yield f"{test.name} left out cases that would meet the known defect {name}"
    for test in tests:
        for finding in test.findings:
            if not _is_the_devices(finding):
                why = f"the {finding.verdict}'s fault" if finding.hits else "only once"
                yield f"{test.name} failed, as {finding.name} ({why})"
        if test.cut_short:
            yield f"{test.name} was cut short"
        # The saved case of a known crash has nothing to judge.
        elif not test.judged and "/known[" not in test.name:
            yield f"{test.name} {'judged nothing' if test.cases else 'was over the budget'}"


def _is_the_devices(finding: Finding) -> bool:
    recurs = finding.hits > 0 or not finding.tries
    return recurs and finding.verdict in ("driver", "undetermined")
