"""The words that every report shares."""

import shlex
from collections.abc import Sequence
from pathlib import PurePath
from textwrap import indent

from clproof.engine.diagnosis import Problem
from clproof.harness.record import Finding, KnownRecord, Results, RunRecord, TestRecord
from clproof.harness.settings import DEFAULT_TIMEOUT
from clproof.harness.text import counted

FINDINGS_FOLDER = "findings"
_VERDICTS = {
    "driver": "driver: valid OpenCL calls, without the engine, break the rule",
    "engine": "engine: clproof's engine is at fault, not the driver",
    "environment": "environment: the machine lacks something, such as memory",
    "undetermined": "undetermined: this alone does not tell the driver from clproof's engine",
}


def headline(finding: Finding) -> str:
    return finding.detail.partition("\n")[0]


def untested(problems: Sequence[Problem]) -> str:
    """Goes before a line that names the device, so that nobody takes the line for the GPU's."""
    gpus = ", ".join(dict.fromkeys(problem.gpu for problem in problems if problem.gpu))
    return gpus and f"GPU NOT TESTED ({gpus}: present but unusable). "


def replay_command(finding: Finding, run: RunRecord) -> str:
    folder = PurePath(run.out, FINDINGS_FOLDER, finding.name)
    timeout = ["--timeout", f"{run.timeout:g}"] if run.timeout != DEFAULT_TIMEOUT else []
    imitation = run.device.imitation
    limits = ["--as-device", imitation.selector] if imitation else []
    words = ["replay", str(folder), "--device", run.device.selector, *limits, *timeout]
    return f"{run.command} {shlex.join(words)}" + "  # imitates only its limits" * bool(imitation)


def imitated(run: RunRecord) -> str:
    if not (imitation := run.device.imitation):
        return ""
    return f"only the limits of {imitation.name} were imitated; that device itself was not tested"


def finding_text(finding: Finding, test: TestRecord, run: RunRecord) -> str:
    repeats = f"{finding.hits} of {finding.tries} times in a fresh process"
    return labelled(
        {
            "What": finding.detail,
            "Rule": finding.statement,
            "Case": f"{finding.case}\n({finding.shrinking})",
            "Seen": f"in {counted(finding.seen, 'case')} of {test.name}, seed {run.seed}",
            "Again": repeats if finding.tries else "not tried: the device no longer opened",
            "Verdict": _VERDICTS[finding.verdict],
            "Device": f"{run.device.name} ({run.device.platform}, {run.device.version})",
            "Driver": run.device.driver_version,
            "Limits": imitated(run),
            "Options": "\n".join(finding.options) or "no program was built",
            "Kernels": run.kernel_overlay and f"not clproof's own: from {run.kernel_overlay}",
            "Printed": finding.output,
            "Replay": replay_command(finding, run),
        }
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


def test_summary(test: TestRecord) -> str:
    lines = [
        f"{counted(test.cases, 'case')}; {test.judged:,} results judged, {test.unjudged:,} "
        f"unjudged; at most {test.share:.0%} of the allowed error used"
    ]
    if test.kernels:
        lines.append(f"kernels: {', '.join(test.kernels)}")
    lines += [f"{name}: {value}" for name, value in test.figures.items()]
    return "\n".join(lines + [f"note: {note}" for note in test.notes])


def unfinished(results: Results) -> str:
    progress = f"after {len(results.tests)} of {counted(results.run.planned, 'test')}"
    if results.end and results.end.error:
        return f"clproof itself failed {progress}\n{results.end.error}"
    return f"the run was stopped {progress}"
