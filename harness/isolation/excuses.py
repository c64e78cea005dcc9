"""Whether a failure that looks like a known defect is that defect.

The case is run again with the defect's trigger taken out. Any other fault is still there then.
"""

from collections.abc import Callable, Iterable
from itertools import chain

from clproof.harness.core.case import Case, Signature
from clproof.harness.core.outcome import Outcome, Suspect
from clproof.harness.core.wrapper import Wrapper

_MAX_RERUNS = 8


def excuse(case: Case, outcome: Outcome, run: Callable[[Case], Outcome]) -> None:
    """Moves each failure that vanishes with a suspect's trigger to the known ones."""
    for signature in outcome.suspects:
        if cause := _cause(case, outcome, signature, run):
            outcome.known.setdefault(cause.defect, outcome.failures.pop(signature))
            if cause.other_trigger and (lead := case.without(cause.other_trigger)) != case:
                outcome.leads.append(lead)


def may_be_excused(case: Case, suspects: Iterable[Suspect]) -> bool:
    return any(not each.trigger or case.without(each.trigger) != case for each in suspects)


def _cause(
    case: Case, outcome: Outcome, signature: Signature, run: Callable[[Case], Outcome]
) -> Suspect | None:
    """One case may meet several defects, so each trigger that has been taken out stays out."""
    suspects: Iterable[Suspect] = outcome.suspects[signature]
    cause, shows = None, True
    for _ in range(_MAX_RERUNS):
        suspect = next((each for each in suspects if may_be_excused(case, [each])), None)
        if suspect is None:
            break
        cause = suspect if shows else cause
        case = case.without(suspect.trigger)
        rerun = run(case)
        # A modifier may learn only after the launches that it has changed none of them.
        while rerun.unsupported and isinstance(case, Wrapper):
            rerun = run(case := case.case)
        if rerun.unsupported:
            break
        if shows := signature in rerun.failures:
            # The suspects of another failure in the same case cannot explain this one.
            suspects = rerun.suspects.get(signature, ())
            continue
        suspects = dict.fromkeys(chain(*rerun.suspects.values()))
        # A crash that may be another known defect says nothing yet of the first failure.
        if not (rerun.fatal and may_be_excused(case, suspects)):
            outcome.leads += [case] if rerun.failures else []
            return cause
    return None
