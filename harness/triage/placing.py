"""Find what a finding comes down to, by its reduced call or by what makes it vanish."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from operator import methodcaller

from clproof.engine.opencl.calls import CALLS, LAUNCHES
from clproof.harness.cases.math.builtin import BuiltinCase
from clproof.harness.cases.math.calls.case import CallsCase
from clproof.harness.cases.math.plain import FlushingCase, plain_sums, product_of_denormals
from clproof.harness.core.case import Case
from clproof.harness.core.outcome import Failure
from clproof.harness.core.wrapper import innermost
from clproof.harness.results.placing import Placing
from clproof.harness.search.confirm import Confirmed
from clproof.harness.triage.cures import Cure, Cures, OutOfTime
from clproof.harness.workarounds.builds import HINTS, PERMISSIONS
from clproof.harness.workarounds.builtins import avoided_by
from clproof.harness.workarounds.workaround import Workaround

# These report what has gone wrong in any earlier command.
_WAITS = ("clFinish", "clFlush", "clWaitForEvents")
_KINDS_OF_CALL = {"SVM": "SVM calls", "Image": "image calls", "Buffer": "buffer calls"}
_OF_BYTES = ("wrong-bytes", "stray-write")
_DENORMALS = "the device's claim of denormals"
# It hides most faults of a compiler, so it tells nothing of which one this is.
_ANY_MISCOMPILATION = "optimisation"
# Taking these triggers out only does without a built-in.
_BUILT_INS = {"sub-group-size": "get_sub_group_size", "write-imageh": "write_imageh"}


@dataclass
class Placed:
    placing: Placing = field(default_factory=Placing)
    workaround: str = ""
    rows: list[tuple[str, str]] = field(default_factory=list)


def place(
    placed: Placed,
    confirmed: Confirmed,
    cures: Cures,
    suspects: Container[str],
    lead_for: Callable[[Placing], object] = lambda placing: None,
) -> None:
    """`suspects` are the culprits of other findings, and are tried first. A way round that places
    nothing is not sought for a cause that has a lead.

    What has gone into `placed` stands if time runs out, or the device is lost.
    """
    try:
        if confirmed.hits:
            _Placer(placed, confirmed, cures).run(suspects, lead_for)
    except OutOfTime:
        placed.rows.append(("Workarounds", "not all tried: time ran out"))
    if cures.unanswered and not placed.placing.culprits:
        placed.rows.append(("Workarounds", f"{cures.unanswered} of the tries took too long"))


class _Placer:
    def __init__(self, placed: Placed, confirmed: Confirmed, cures: Cures) -> None:
        self._case, self._failure, self._cures = confirmed.cases[-1], confirmed.failure, cures
        self._manner = "refused" if self._failure.unbuilt else self._failure.error
        self._alone = len(confirmed.cases) == 1
        self.placed = placed

    def run(self, suspects: Container[str], lead_for: Callable[[Placing], object]) -> None:
        failure, own = self._failure, _reduced_call(self._case, self._failure) * self._alone
        subject, variant, rule = failure.signature
        if failure.severity == "invalid call accepted":
            self._is_call(missing_check(subject, variant), "")
            return
        if refused := _refused_call(failure):
            self._is_call(refused, failure.error)
        elif own:
            self._is_call(own, self._manner)
        candidates = self._cures.candidates()
        narrow = [each for each in candidates if each.narrow]
        if own in CALLS and not failure.fatal and own not in {each.avoids for each in narrow}:
            # Nothing can show that two ways in which this call goes wrong have one cause.
            self._is_call(own, self._manner or rule)
        if self._flushes():
            return
        if self._advise(self._cures.among(narrow, [refused or own])):
            return
        if refused:
            self._advise(self._cures.search(narrow))
        else:
            self._look_further([each for each in narrow if each.avoids != own], suspects)
        if not (self.placed.workaround or lead_for(self.placed.placing)):
            self._advise(self._cures.search([each for each in candidates if not each.narrow]))

    def _look_further(self, others: Sequence[Workaround], suspects: Container[str]) -> None:
        incidental = [each for each in others if _is_incidental(each.avoids)]
        if self._blame([each for each in others if each not in incidental], suspects):
            return
        if self._try_triggers():
            return
        # A probe keeps its own built-in, unless the plainest kernel fails too.
        if not self.placed.placing.culprits or (incidental and self._cures.fails(plain_sums())):
            self._blame(incidental, suspects)

    def _is_call(self, call: str, manner: str) -> None:
        probe = self._case.verdict == "driver"
        traits = tuple(sorted(self._case.traits())) if probe else None
        rule = self._failure.signature.rule
        of_bytes = self._failure.fatal or rule in _OF_BYTES or call not in CALLS
        self.placed.placing = Placing((call,), manner, traits, "" if of_bytes else rule)

    def _advise(self, found: Iterator[Cure]) -> bool:
        if cure := next(found, ()):
            self._note(cure)
        return bool(cure)

    def _blame(self, candidates: Sequence[Workaround], suspects: Container[str]) -> bool:
        culprits, known = list[str](), list(self._cures.among(candidates, suspects))
        for cure in known or self._cures.search(candidates):
            self._note(cure)
            # It meets several faults if it needs several workarounds, and goes with one of them.
            culprits.append(min((x.avoids for x in cure), key=lambda x: (x not in suspects, x)))
            self.placed.placing = Placing(tuple(culprits), self._manner)
        return bool(culprits)

    def _note(self, cure: Sequence[Workaround]) -> None:
        self.placed.rows.append((f"Without {' and '.join(x.avoids for x in cure)}", "passes"))
        self.placed.workaround = self.placed.workaround or ", and ".join(x.advice for x in cure)

    def _flushes(self) -> bool:
        """Built-ins that each mishandle denormals have one cause only if a product does so too."""
        if self._failure.fatal or self._failure.error or not self._cures.vanishes(FlushingCase):
            return False
        self.placed.rows.append(("If denormals may be flushed", "passes"))
        if not self._cures.fails(product_of_denormals()):
            return False
        self.placed.placing = Placing((_DENORMALS,))
        self.placed.workaround = "do not rely on denormal floats"
        return True

    def _try_triggers(self) -> bool:
        """Only the whole set tells a fault, since many faults need, say, a barrier."""
        needed = [
            trigger
            for trigger in self._case.triggers()
            if self._alone
            and self._case.without(trigger) != self._case
            and self._cures.vanishes(methodcaller("without", trigger))
        ]
        self.placed.rows += [(f"Without its {trigger}", "passes") for trigger in needed]
        if telling := bool(set(needed) - {_ANY_MISCOMPILATION}):
            culprit = " with ".join(needed)
            self.placed.placing = Placing((_BUILT_INS.get(culprit, culprit),), self._manner)
        return telling


def missing_check(call: str, mistake: str) -> str:
    """The calls on one kind of memory are held to one rule, and cured by one change: its check."""
    if mistake == "overlap" and "Map" in call:
        return "the check for overlapping maps"
    where = next((calls for part, calls in _KINDS_OF_CALL.items() if part in call), call)
    return f"the check for {mistake} in {where}"


def _is_incidental(avoids: str) -> bool:
    """Without these a compiler makes other code of the whole kernel, and may miss another fault."""
    return avoids in ("vloadn", "vstoren", *PERMISSIONS, *HINTS) or avoids.startswith("get_")


def _reduced_call(case: Case, failure: Failure) -> str:
    """The one call or built-in that a probe is about, if it is about one."""
    subject, variant, _ = failure.signature
    if case.verdict != "driver" or subject in (*LAUNCHES, *_WAITS):
        return ""
    if subject in CALLS:
        return subject
    of_one_function = isinstance(innermost(case), BuiltinCase | CallsCase)
    return avoided_by(subject, variant) or subject * of_one_function


def _refused_call(failure: Failure) -> str:
    """The call that returned an error of its own."""
    subject = failure.signature.subject
    if not failure.error or failure.unbuilt or failure.may_be_shortage:
        return ""
    call = failure.call or subject * (subject in CALLS)
    earlier = call in _WAITS or failure.error == "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST"
    return "" if earlier else call
