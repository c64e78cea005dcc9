"""`clproof replay`: run a saved case again."""

from dataclasses import replace
from pathlib import Path
from textwrap import indent

from google.protobuf.message import DecodeError

from clproof.engine.devices.device import Device
from clproof.harness.cases.adapting import Unfit, whole
from clproof.harness.cases.readiness import require_compatible, usable_device, usable_engine
from clproof.harness.cases.third_party import ThirdPartyCase
from clproof.harness.cases.watched.kinds import caveat
from clproof.harness.cases.watched.recorded import RecordedCase
from clproof.harness.core.case import Case
from clproof.harness.core.errors import Exit, HarnessError, InputError, cause_of
from clproof.harness.core.outcome import Failure, Outcome
from clproof.harness.core.text import slug
from clproof.harness.engines import EngineError
from clproof.harness.engines.registry import find, named
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.reports import wording
from clproof.harness.reports.terminal import Screen
from clproof.harness.repro.making import REPRO_FILES
from clproof.harness.repro.printing import DATA_FILE, SOURCE_FILE
from clproof.harness.results.owned import OwnedFiles
from clproof.harness.results.saved_failure import SavedFailure, load_failure
from clproof.harness.saved import CASE_FILE, load_cases
from clproof.harness.search.confirm import repeat
from clproof.harness.triage.inquiry import Triaged
from clproof.harness.triage.investigation import triage
from clproof.harness.triage.kernels.writing import KERNEL_FILE
from clproof.harness.triage.third_party import CALLS_FOLDER
from clproof.harness.triage.watched import again
from clproof.harness.triage.watched.conclusion import places_of

_TRIAGE_SECONDS = 600
_REQUIRED = (SOURCE_FILE, DATA_FILE)
_OPTIONAL = {*REPRO_FILES, KERNEL_FILE} - {*_REQUIRED}
"""A user's own file of such a name stays, and is no reason to refuse."""


def replay(
    folder: Path,
    selector: str,
    timeout: float,
    as_device: str,
    out: Path | None = None,
    engine: str | None = None,
    via: str = "",
) -> Exit:
    """Without `engine`, the case runs on the one that it was saved from."""
    source = folder.parent if folder.name == CASE_FILE else folder
    cases, found = load_cases(source), load_failure(source)
    owned = OwnedFiles(out, "--triage") if out else None
    if owned:
        owned.require(_REQUIRED)
    if isinstance(cases[-1], RecordedCase) and not engine:
        return _check_record(cases[-1], folder, owned, out)
    saved = cases[-1].engine if isinstance(cases[-1], ThirdPartyCase) else None
    if engine is None:
        engine = named(saved) if saved else ""
    require_compatible(engine, as_device, via)
    if engine:
        # A mistyped name need not wait for the device.
        find(engine)
    # A watched program had no such test, so its finding may be the very fault that would fail it.
    device = usable_device(selector, timeout, as_device, via, tried=not caveat(cases[-1]))
    screen = Screen()
    record = usable_engine(device, engine, timeout)
    tested = wording.tested(str(device), record)
    screen.say(f"replaying {folder} on {tested}", "bold")
    if saved and str(saved) != str(record):
        screen.say(f"it was found in {saved}", "yellow")
    with Supervisor(device, timeout, cold=True, engine=engine) as supervisor:
        try:
            cases = [each for case in cases for each in whole(case, record)]
            for case in cases:
                description, outcome = case.describe(), supervisor.run(case)
                if outcome.fatal:
                    break
        except EngineError:
            raise
        except (DecodeError, HarnessError, LookupError, Unfit, ValueError) as error:
            # clproof ran this case before it saved it, so it has been changed since.
            cause = cause_of(error).rpartition("\n")[2]
            raise InputError(f"the case in {folder} cannot be run: {cause}") from None
    screen.say(indent(wording.labelled({"Case": description, "Note": caveat(case)}), "  "))
    if outcome.unsupported:
        screen.say(f"NOT RUN on {tested}: {outcome.unsupported}", "bold red")
        return Exit.USAGE if engine else Exit.NO_DEVICE
    if engine:
        screen.say(f"  {wording.ran_on({outcome.placement: 1})}")
    for failure in outcome.failures.values():
        fields = {
            "What": failure.detail,
            "Rule": failure.statement,
            "Options": "\n".join(failure.breadcrumbs.options),
            "Printed": failure.output,
            "Log": failure.log,
        }
        screen.say(indent(wording.labelled(fields), "  "))
    if outcome.failures:
        # Each engine's failures have names of their own.
        comparable = found if (saved and saved.name) == (record and record.name) else None
        failure = _closest(comparable, outcome)
        same = not comparable or _is_same(comparable, failure)
        if comparable:
            was = f"not reproduced; it was: {comparable.detail}"
            screen.say(indent(wording.labelled({"Finding": "reproduced" if same else was}), "  "))
        if owned:
            triaged = _triaged(cases, failure, device, timeout, engine)
            if triaged.files and not same:
                label = "of this failure, which is not the finding's"
                triaged = replace(triaged, reproducer=label)
            _hand_over(triaged, owned, out)
        rules = ", ".join(signature.rule for signature in outcome.failures)
        screen.say(f"FAILED ({rules}) on {tested}", "bold red")
        return Exit.FINDINGS
    if engine and not outcome.judgement.judged:
        screen.say(f"NOT JUDGED on {tested}: any result is allowed here", "bold red")
        return Exit.USAGE
    screen.say(f"PASSED on {tested}", "bold green")
    return Exit.CLEAN


def _check_record(
    case: RecordedCase, folder: Path, owned: OwnedFiles | None, out: Path | None
) -> Exit:
    screen = Screen()
    screen.say(f"checking the recorded calls of {folder}", "bold")
    screen.say(indent(wording.labelled({"Case": case.describe()}), "  "))
    if not (violations := case.judge(None, None).violations):
        screen.say(
            f"PASSED: this clproof finds no {case.signature.rule} in these calls", "bold green"
        )
        return Exit.CLEAN
    fields = {
        "What": violations[0].detail,
        "Place": wording.table(places_of(case.marks)),
        "Rule": violations[0].rule.statement,
        "Finding": "reproduced",
        "Note": caveat(case),
    }
    screen.say(indent(wording.labelled(fields), "  "))
    if owned:
        _hand_over(again.of_record(case, violations[0], slug(*case.signature)), owned, out)
    screen.say(f"FAILED ({case.signature.rule}) in the recorded calls", "bold red")
    return Exit.FINDINGS


def _hand_over(triaged: Triaged, owned: OwnedFiles, out: Path | None) -> None:
    taken = sorted(filter(owned.obstacle, _OPTIONAL & triaged.files.keys()))
    owned.write({name: content for name, content in triaged.files.items() if name not in taken})
    owned.remove({*_REQUIRED, *_OPTIONAL, *owned.under(CALLS_FOLDER)} - triaged.files.keys())
    fields = {
        "Verdict": triaged.verdict,
        "Tried": "\n".join(f"{what}: {result}" for what, result in triaged.evidence),
        "repro.c": triaged.reproducer + f"; in {out}" * bool(triaged.files),
        "Note": "\n".join(f"{name} is not clproof's, and was left as it is" for name in taken),
    }
    Screen().say(indent(wording.labelled(fields), "  "))


def _closest(found: SavedFailure | None, outcome: Outcome) -> Failure:
    first = next(iter(outcome.failures.values()))
    return outcome.failures.get(found.signature, first) if found else first


def _is_same(found: SavedFailure, failure: Failure) -> bool:
    return (found.signature, found.element) == (failure.signature, failure.element)


def _triaged(
    cases: list[Case], failure: Failure, device: Device, timeout: float, engine: str
) -> Triaged:
    with Supervisor(device, timeout, cold=True, engine=engine) as supervisor:
        confirmed = repeat(supervisor, tuple(cases), failure, "as saved")
        return triage(confirmed, supervisor, slug(*failure.signature), _TRIAGE_SECONDS)
