"""The words that every report shares."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from textwrap import indent

from clproof.engine.devices.diagnosis import Problem
from clproof.harness.core.case import Verdict
from clproof.harness.core.errors import Exit
from clproof.harness.core.outcome import Placement
from clproof.harness.core.settings import DEFAULT_TIMEOUT
from clproof.harness.core.text import counted, one_line
from clproof.harness.reports.watched import gpu_unused, watch_fields
from clproof.harness.results.causes import Cause, causes
from clproof.harness.results.record import (
    BUG_REPORT_FILE,
    FINDINGS_FOLDER,
    EngineRecord,
    Finding,
    KnownRecord,
    LossRecord,
    Results,
    RunRecord,
    TestRecord,
)
from clproof.harness.results.watched import WatchRecord

_VERDICTS = {
    "driver": "the driver is at fault, and breaks the rule",
    "engine": "{engine} is at fault, not the driver",
    "environment": "the machine lacks something, such as memory",
    "undetermined": "this alone does not tell the driver from {engine}",
}
_TROUBLES = {
    "broken": "clproof itself failed",
    "no-device": "the device was lost",
    "no-engine": "the engine could not be used",
}
_PLACEMENTS: dict[Placement, str] = {
    "device": "ran on the device",
    "host": "did not run on the device",
    "unknown": "not known to have run on the device",
}


def verdict(name: Verdict, run: RunRecord) -> str:
    engine = "the program" if run.watched else run.engine or "clproof's engine"
    return _VERDICTS[name].format(engine=engine)


def tested(device: str, engine: EngineRecord | None) -> str:
    return f"{device}, through {engine}" if engine else device


def ran_on(counts: Mapping[Placement, int]) -> str:
    """Where another engine ran its cases."""
    return "; ".join(
        f"{text}: {counted(counts[place], 'case')}"
        for place, text in _PLACEMENTS.items()
        if counts.get(place)
    )


def engine_tally(tests: Sequence[TestRecord]) -> str:
    places = sum((Counter(test.ran_on) for test in tests), Counter[Placement]())
    refused = sum(test.unsupported for test in tests)
    return "; ".join(
        filter(None, [ran_on(places), f"unsupported: {counted(refused, 'case')}" * bool(refused)])
    )


def untested(problems: Sequence[Problem]) -> str:
    """Goes before a line that names the device, so that nobody takes the line for the GPU's."""
    gpus = ", ".join(dict.fromkeys(problem.gpu for problem in problems if problem.gpu))
    return gpus and f"GPU NOT TESTED ({gpus}: present but unusable). "


def problems(results: Results) -> list[Problem]:
    return list(dict.fromkeys(problem for run in results.runs for problem in run.problems))


def devices(results: Results) -> str:
    return " and ".join(
        dict.fromkeys(tested(run.device.description, run.engine) for run in results.runs)
    )


def target(run: RunRecord) -> str:
    return f"{run.remote or run.host}, device {run.device.selector}"


def outcome(results: Results) -> str:
    return {Exit.CLEAN: "PASSED", Exit.FINDINGS: "FAILED"}.get(results.exit_status(), "INCOMPLETE")


def tally(results: Results) -> str:
    new = "new " * any(run.baseline for run in results.runs)
    calls = [run.watched.calls for run in results.runs if run.watched]
    cases = sum(test.cases for test in results.tests if not results.run_of(test).watched)
    parts = [counted(cases, "case")] * (len(calls) < len(results.runs))
    parts += [counted(sum(calls), "call")] * bool(calls)
    parts.append(counted(len(results.findings_that_are("new")), f"{new}finding"))
    if any(run.watched and run.watched.unseen for run in results.runs):
        parts.append("not all of the program seen")
    if flakes := len(results.findings_that_are("flake")):
        parts.append(counted(flakes, "new flake"))
    if listed := len(results.findings_that_are("known")):
        parts.append(f"{listed:,} in the baseline")
    if known := sum(defect.seen > 0 for defect, _ in results.known().values()):
        parts.append(counted(known, "known defect"))
    if left := results.count("out-of-time"):
        parts.append(f"{counted(left, 'test')} left out for lack of time")
    if count := sum(cause.standing == "new" for cause in causes(results)):
        parts.append(counted(count, f"{new}cause"))
    return ", ".join(parts)


def replay_command(name: str, run: RunRecord) -> str:
    """`name` is that of the finding's folder."""
    folder = name if run.remote else PurePath(run.out, FINDINGS_FOLDER, name)
    words = ["replay", str(folder), *["--via", run.via] * bool(run.via), *replay_options(run)]
    remarks = "  # imposes only its limits" * bool(run.device.imitation)
    if run.remote:
        remarks += f"  # on {run.remote}, with the finding's folder copied there"
    return f"{run.command} {shlex.join(words)}{remarks}"


def replay_options(run: RunRecord) -> list[str]:
    """Those that hold on any machine that has the device."""
    timeout = ["--timeout", f"{run.timeout:g}"] if run.timeout != DEFAULT_TIMEOUT else []
    profile = run.device.imitation
    limits = ["--as-device", profile.selector] if profile else []
    command = ["--engine", "exec:COMMAND"] if run.engine and run.engine.name == "exec" else []
    device = ["--device", run.device.selector] * bool(run.device.selector)
    return [*device, *limits, *command, *timeout]


def reported_in(cause: Cause) -> str:
    """The name of the finding's folder that holds the bug report. A known cause has none."""
    if cause.known or not cause.findings:
        return ""
    name, (finding, _) = next(iter(cause.findings.items()))
    return finding.folder(name)


def bug_report_of(cause: Cause) -> str:
    """Its path in the results folder."""
    return (name := reported_in(cause)) and f"{FINDINGS_FOLDER}/{name}/{BUG_REPORT_FILE}"


def imposed_limits(run: RunRecord) -> str:
    if not (profile := run.device.imitation):
        return ""
    return f"only the limits of {profile.name} were imposed; that device itself was not tested"


def repeats(finding: Finding) -> str:
    if not finding.tries:
        return "not tried: the device no longer opened"
    return f"{finding.hits} of {finding.tries} times in a fresh process"


def cause_text(cause: Cause) -> str:
    """For one of its findings."""
    size = f", which has {counted(len(cause.findings), 'finding')}" * (len(cause.findings) > 1)
    return f"{cause.name} ({cause.severity}){size}" + f"\n{cause.link}" * bool(cause.link)


def finding_fields(
    name: str, finding: Finding, test: TestRecord, run: RunRecord, cause: Cause | None = None
) -> dict[str, str]:
    seen = f"in {counted(finding.seen, 'case')} of {test.name}, seed {run.seed}"
    if run.watched:
        seen = f"{counted(finding.seen, 'time')} in {run.watched.command}"
    others = bool(run.engine or run.watched)
    return {
        "What": finding.detail,
        "Cause": cause_text(cause) if cause else "",
        "Place": table(finding.places),
        "Rule": finding.statement,
        "Case": f"{finding.case}\n({finding.shrinking})",
        "Where": "\n".join([*finding.wrong, "(# is wrong, in the case as first found)"])
        * bool(finding.wrong),
        "Seen": seen,
        "Again": repeats(finding) * bool(finding.tries or not run.watched),
        "Verdict": f"{finding.verdict}: {verdict(finding.verdict, run)}",
        "Tried": table(finding.evidence),
        "Instead": finding.workaround,
        "repro.c": finding.reproducer,
        "Engine": str(run.engine or ""),
        "Device": run.device.name
        and f"{run.device.name} ({run.device.platform}, {run.device.version})",
        "Board": run.remote or run.machine,
        "Driver": run.device.driver_version,
        "Limits": imposed_limits(run),
        "Options": "\n".join(each or "none" for each in finding.options)
        or "no program was built" * (not others),
        "Kernels": run.kernel_overlay and f"not clproof's own: from {run.kernel_overlay}",
        "Printed": finding.output,
        "Log": finding.log,
        "Model": "model.onnx and test_data_set_0/, as in ONNX's own tests" * bool(run.engine),
        "Replay": replay_command(finding.folder(name), run),
    }


def finding_text(
    name: str, finding: Finding, test: TestRecord, run: RunRecord, cause: Cause | None = None
) -> str:
    return labelled(finding_fields(name, finding, test, run, cause))


def table(rows: Sequence[tuple[str, str]]) -> str:
    width = max((len(one_line(left)) for left, _ in rows), default=0) + 2
    return "\n".join(
        f"{one_line(left):<{width}}{indent(right, ' ' * width).lstrip()}" for left, right in rows
    )


def known_text(name: str, known: KnownRecord) -> str:
    if known.seen:
        return f"{name}: {known.title} ({counted(known.seen, 'case')})"
    return f"{name}: NO LONGER SHOWS: {known.title}"


def labelled(fields: dict[str, str]) -> str:
    return "\n".join(
        f"{label + ':':<9}{indent(text, ' ' * 9).lstrip()}"
        for label, text in fields.items()
        if text
    )


def troubles(results: Results) -> dict[str, list[TestRecord]]:
    """The tests that have no result, by the cause."""
    found: dict[str, list[TestRecord]] = {}
    for test in results.tests:
        # The report on a watched program says why it used no device.
        if test.status in _TROUBLES and not (
            results.run_of(test).watched and test.status == "no-device"
        ):
            found.setdefault(_TROUBLES[test.status], []).append(test)
    return found


def watch_summary(watched: WatchRecord, test: TestRecord) -> str:
    unused = {"No GPU": gpu_unused(watched)}
    return labelled(watch_fields(watched) | unused | {"Notes": "\n".join(test.notes)})


def test_summary(test: TestRecord) -> str:
    lines = [
        f"{counted(test.cases, 'case')}; {test.judged:,} results judged, {test.unjudged:,} "
        f"unjudged; at most {test.share:.0%} of the allowed error used"
    ]
    if test.ran_on:
        lines.append(engine_tally([test]))
    if test.kernels:
        lines.append(f"kernels: {', '.join(test.kernels)}")
    lines += [f"{name}: {value}" for name, value in test.figures.items()]
    if test.drift:
        worst = max(test.drift, key=lambda drift: (drift.overflows, drift.relative))
        how = "overflows" if worst.overflows else f"{worst.relative:.2g}"
        lines.append(f"largest drift from fp32: {worst.step} ({how})")
    return "\n".join(lines + [f"note: {note}" for note in test.notes])


def unfinished(results: Results) -> str:
    progress = f"after {len(results.tests)} of {counted(results.planned, 'test')}"
    if results.end and results.end.error:
        return f"clproof itself failed {progress}\n{results.end.error}"
    if missing := results.missing_shards():
        return f"shards are missing: {', '.join(f'{i}/{count}' for i, count in missing)}"
    if results.run.watched:
        return "the program was stopped before its end"
    return f"the run was stopped {progress}"


def lost(loss: LossRecord) -> str:
    return f"{loss.target} {'was NOT TESTED' if loss.absent else 'was lost'}: {loss.message}"
