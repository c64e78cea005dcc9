"""From a child's reply to the outcome of its case."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from clproof.engine.devices.device import Device
from clproof.engine.support.child_process import Died, Hung
from clproof.engine.support.errors import (
    DeviceLimitError,
    DriverError,
    HandleError,
    ProfileRefusal,
)
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Judgement, Rule, Signature, Verdict, Violation
from clproof.harness.core.errors import HarnessError, InputError, cause_of
from clproof.harness.core.outcome import HANG, SUCCEEDS, Failure, Outcome, Suspect
from clproof.harness.results.known import Defect

# With less than this free, a driver's compiler may really have run out.
_SHORT_BYTES = 512 << 20
_WITHIN_LIMITS = (
    "A call must keep to the limits that the device reports (OpenCL API specification, "
    '"Device Queries").'
)
_BAD_HANDLE = Rule(
    "bad-handle",
    "Only live objects of the same context may be passed to OpenCL (OpenCL API specification, "
    '"Contexts").',
)


def interpret(
    case: Case,
    reply: Any,
    device: Device,
    breadcrumbs: Breadcrumbs,
    output: str,
    defects: Sequence[Defect],
) -> Outcome:
    if isinstance(reply, DeviceLimitError):
        return Outcome(breadcrumbs, unsupported=str(reply))
    if isinstance(reply, InputError):
        raise reply
    mishap = _mishap(case, reply, breadcrumbs, device)
    if mishap is None and isinstance(reply, Exception):
        raise HarnessError(f"{reply}\nwhile running:\n{case.describe()}", cause_of(reply))
    outcome = Outcome(breadcrumbs, Judgement([mishap]) if mishap else case.judge(reply, device))
    for violation in outcome.judgement.violations:
        signature = Signature(*(violation.place or case.place(breadcrumbs)), violation.rule.name)
        verdict = violation.verdict or case.verdict
        failure = Failure(
            signature,
            violation.rule.statement,
            violation.detail,
            verdict,
            bool(mishap),
            breadcrumbs,
            output,
            violation.wrong,
            violation.element,
            violation.status,
            reply.call if isinstance(reply, DriverError) else "",
            isinstance(reply, Died),
            slight=violation.slight,
        )
        if verdict == "driver" and failure.may_be_shortage:
            failure = replace(failure, verdict="undetermined")
        facts = case.facts(breadcrumbs) if violation.facts is None else violation.facts
        _file(outcome, failure, [s for d in defects for s in d.suspects(signature, facts)])
    return outcome


def _file(outcome: Outcome, failure: Failure, suspects: list[Suspect]) -> None:
    """A signature is suspect only as long as a predicate covers each of its failures."""
    signature = failure.signature
    if certain := [suspect for suspect in suspects if not suspect.trigger]:
        outcome.known.setdefault(certain[0].defect, failure)
    elif signature not in outcome.failures:
        outcome.failures[signature] = failure
        if suspects:
            outcome.suspects[signature] = suspects
    elif signature in outcome.suspects:
        if suspects:
            outcome.suspects[signature] += suspects
        else:
            del outcome.suspects[signature]
            outcome.failures[signature] = failure
    elif not (suspects or failure.slight) and outcome.failures[signature].slight:
        outcome.failures[signature] = failure


def _mishap(case: Case, reply: Any, breadcrumbs: Breadcrumbs, device: Device) -> Violation | None:
    call = breadcrumbs.last_call or "none"
    match reply:
        case Hung(seconds):
            detail = f"no answer after {seconds:.0f} s; last OpenCL call: {call}"
            return Violation(HANG, detail, verdict="undetermined")
        case Died(how):
            # SIGKILL comes from outside, most often from the kernel when memory runs out.
            detail = f"the process died ({how}); last OpenCL call: {call}"
            verdict: Verdict | None = "environment" if how == "SIGKILL" else None
            return Violation(Rule(how, case.survival), detail, verdict=verdict)
        case ProfileRefusal():
            return Violation(Rule(reply.status, _WITHIN_LIMITS), str(reply), verdict="engine")
        case DriverError():
            detail, verdict = str(reply), None
            if reply.free_bytes is not None:
                first, _, log = detail.partition("\n")
                machine = "The device's machine" if device.via else "The host"
                free = f"{machine} had {reply.free_bytes >> 20:,} MiB free."
                detail = f"{first}\n{free}\n{log}".strip()
                verdict = "environment" if reply.free_bytes < _SHORT_BYTES else None
            return Violation(Rule(reply.status, SUCCEEDS), detail, verdict=verdict)
        case HandleError():
            return Violation(_BAD_HANDLE, str(reply), verdict="engine")
    return None
