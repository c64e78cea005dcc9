"""`clproof replay`: run a saved case again."""

from pathlib import Path
from textwrap import indent

from google.protobuf.message import DecodeError

from clproof.engine.device import Device
from clproof.harness import wording
from clproof.harness.case import Case
from clproof.harness.cases.foreign import ForeignCase
from clproof.harness.confirm import repeat
from clproof.harness.engines import EngineError
from clproof.harness.engines.adapting import Unfit, whole
from clproof.harness.engines.choosing import find, named
from clproof.harness.errors import Exit, HarnessError, InputError
from clproof.harness.outcome import Outcome
from clproof.harness.saved import CASE_FILE, load_cases
from clproof.harness.screen import Screen
from clproof.harness.text import slug
from clproof.harness.triage.choosing import triage
from clproof.harness.worker import Worker, usable_device, usable_engine

_TRIAGE_SECONDS = 600


def replay(
    folder: Path,
    selector: str,
    timeout: float,
    as_device: str,
    out: Path | None = None,
    engine: str | None = None,
) -> Exit:
    """Without `engine`, the case runs on the one that it was saved from."""
    cases = load_cases(folder.parent if folder.name == CASE_FILE else folder)
    saved = cases[-1].engine if isinstance(cases[-1], ForeignCase) else None
    if engine is None:
        engine = named(saved) if saved else ""
    if engine:
        # A mistyped name need not wait for the device.
        find(engine)
    device, screen = usable_device(selector, timeout, as_device), Screen()
    record = usable_engine(device, engine, timeout)
    tested = wording.tested(str(device), record)
    screen.say(f"replaying {folder} on {tested}", "bold")
    if saved and str(saved) != str(record):
        screen.say(f"it was found in {saved}", "yellow")
    with Worker(device, timeout, cold=True, engine=engine) as worker:
        try:
            cases = [each for case in cases for each in whole(case, record)]
            for case in cases:
                description, outcome = case.describe(), worker.run(case)
                if outcome.fatal:
                    break
        except EngineError:
            raise
        except (DecodeError, HarnessError, LookupError, Unfit, ValueError) as error:
            # clproof ran this case before it saved it, so it has been changed since.
            raise InputError(f"the case in {folder} cannot be run: {_cause(error)}") from None
    screen.say(indent(wording.labelled({"Case": description}), "  "))
    if outcome.unsupported:
        screen.say(f"NOT RUN on {tested}: {outcome.unsupported}", "bold red")
        return Exit.USAGE if engine else Exit.NO_DEVICE
    if engine:
        screen.say(f"  {wording.ran_on({outcome.placement: 1})}")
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
            screen.say(indent(_triaged(cases, outcome, device, timeout, out, engine), "  "))
        rules = ", ".join(signature.rule for signature in outcome.failures)
        screen.say(f"FAILED ({rules}) on {tested}", "bold red")
        return Exit.FINDINGS
    if engine and not outcome.judgement.judged:
        screen.say(f"NOT JUDGED on {tested}: any result is allowed here", "bold red")
        return Exit.USAGE
    screen.say(f"PASSED on {tested}", "bold green")
    return Exit.CLEAN


def _triaged(
    cases: list[Case], outcome: Outcome, device: Device, timeout: float, out: Path, engine: str
) -> str:
    failure = next(iter(outcome.failures.values()))
    with Worker(device, timeout, cold=True, engine=engine) as worker:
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
