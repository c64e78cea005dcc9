"""`clproof replay`: run a saved case again."""

from pathlib import Path
from textwrap import indent

from clproof.engine.device import Device
from clproof.harness import wording
from clproof.harness.case import Case
from clproof.harness.confirm import repeat
from clproof.harness.errors import Exit, HarnessError, InputError
from clproof.harness.outcome import Outcome
from clproof.harness.saved import CASE_FILE, load_cases
from clproof.harness.screen import Screen
from clproof.harness.text import slug
from clproof.harness.triage.inquiry import triage
from clproof.harness.worker import Worker, usable_device

_TRIAGE_SECONDS = 600


def replay(
    folder: Path, selector: str, timeout: float, as_device: str, out: Path | None = None
) -> Exit:
    cases = load_cases(folder.parent if folder.name == CASE_FILE else folder)
    device, screen = usable_device(selector, timeout, as_device), Screen()
    screen.say(f"replaying {folder} on {device}", "bold")
    with Worker(device, timeout, cold=True) as worker:
        for case in cases:
            try:
                description, outcome = case.describe(), worker.run(case)
            except (HarnessError, LookupError, ValueError) as error:
                # clproof ran this case before it saved it, so it has been changed since.
                raise InputError(f"the case in {folder} cannot be run: {_cause(error)}") from None
            if outcome.fatal:
                break
    screen.say(indent(wording.labelled({"Case": description}), "  "))
    if outcome.unsupported:
        screen.say(f"NOT RUN on {device}: {outcome.unsupported}", "bold red")
        return Exit.NO_DEVICE
    for failure in outcome.failures.values():
        fields = {
            "What": failure.detail,
            "Rule": failure.statement,
            "Options": "\n".join(failure.trail.options),
            "Printed": failure.output,
        }
        screen.say(indent(wording.labelled(fields), "  "))
    if outcome.failures:
        if out:
            screen.say(indent(_triaged(cases, outcome, device, timeout, out), "  "))
        rules = ", ".join(signature.rule for signature in outcome.failures)
        screen.say(f"FAILED ({rules}) on {device}", "bold red")
        return Exit.FINDINGS
    screen.say(f"PASSED on {device}", "bold green")
    return Exit.CLEAN


def _triaged(cases: list[Case], outcome: Outcome, device: Device, timeout: float, out: Path) -> str:
    failure = next(iter(outcome.failures.values()))
    with Worker(device, timeout, cold=True) as worker:
        confirmed = repeat(worker, tuple(cases), failure, "as saved")
        triaged = triage(confirmed, worker, slug(*failure.signature), _TRIAGE_SECONDS)
    try:
        for name, content in triaged.files.items():
            out.mkdir(parents=True, exist_ok=True)
            (out / name).write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write to {out}: {error.strerror}") from None
    fields = {
        "Verdict": triaged.verdict,
        "Tried": "\n".join(f"{what}: {result}" for what, result in triaged.evidence),
        "repro.c": triaged.reproducer + f"; in {out}" * bool(triaged.files),
    }
    return wording.labelled(fields)


def _cause(error: Exception) -> str:
    """The last line of a child's traceback."""
    return str(error).partition("\nwhile running:")[0].strip().rpartition("\n")[2]
