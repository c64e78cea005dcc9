"""Whether a saved failure still shows on a driver. Nothing is shrunk or triaged."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from clproof.harness.core.case import Case, Signature
from clproof.harness.core.errors import Exit
from clproof.harness.core.outcome import HANG, Failure, Outcome
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.results.known import Defect

State: TypeAlias = Literal["still shows", "fails in another way", "not tried", "fixed"]
# At most this often may a fault that is still there pass all its tries.
_MISSED = 0.01
# A failure that has shown in every try is not worth more than this of further ones.
_SECONDS_OF_REPEATS = 2.0


@dataclass(frozen=True)
class Answer:
    state: State
    detail: str = ""
    status: Exit = Exit.NO_DEVICE
    """If it was not tried: whether the driver, the input or clproof stood in the way."""
    tries: int = 0


@dataclass(frozen=True)
class Expectation:
    """How a case failed when it was saved. With no signature and no defect, any failure is it."""

    signatures: frozenset[Signature] = frozenset()
    defect: Defect | None = None
    hits: int = 5
    tries: int = 5
    excusing: tuple[Defect, ...] = ()
    """The known defects that its driver had then."""
    met: frozenset[str] = frozenset()
    """The names of those that its run knew of. A newer one may be this very failure."""
    baseline: frozenset[Signature] = frozenset()
    """Of the findings that its run's baseline lists."""
    on_device: bool = False
    """Whether another engine did not leave it to the host."""
    packed: bool = False
    """A pack's runner does not know which call failed, and has one rule for all wrong results."""

    @property
    def hangs(self) -> bool:
        rules = [signature.rule for signature in self.signatures]
        for match in self.defect.matches if self.defect else ():
            rules += [match.rule] if isinstance(match.rule, str) else match.rule
        return HANG.name in rules

    @property
    def tries_needed(self) -> int:
        return passes_needed(self.hits, self.tries)

    def shown_in(self, outcome: Outcome) -> Failure | None:
        if self.defect:
            return outcome.known.get(self.defect.name)
        unexcused = [f for name, f in outcome.known.items() if name not in self.met]
        return next(filter(self._is_it, [*outcome.failures.values(), *unexcused]), None)

    def _is_it(self, failure: Failure) -> bool:
        return not self.signatures or any(self._is_like(failure, own) for own in self.signatures)

    def _is_like(self, failure: Failure, own: Signature) -> bool:
        now = failure.signature
        if self.packed and own.rule == "wrong-value":
            return not (failure.fatal or failure.error)
        # Memory that is overwritten ends a process by now one signal and now another.
        alike = now.rule == own.rule or (_is_crash(now) and _is_crash(own))
        return alike and (self.packed or now[:2] == own[:2])


def passes_needed(hits: int, tries: int) -> int:
    """The rate is taken as if one more try had passed, since five tries say little."""
    rate = max(hits, 1) / (max(tries, hits, 1) + 1)
    return math.ceil(math.log(_MISSED) / math.log(1 - rate))


def _is_crash(signature: Signature) -> bool:
    return signature.rule.startswith("SIG") and signature.rule != "SIGKILL"


def recheck(
    supervisor: Supervisor, cases: Sequence[Case], expected: Expectation, *, afresh: bool
) -> Answer:
    """`cases` run in order in one child. With `afresh`, only a new child's pass counts as a fix."""
    supervisor.defects = (expected.defect,) if expected.defect else expected.excusing
    tries = 0
    for fresh in _tries(supervisor, expected, afresh, alone=len(cases) > 1):
        answer, tries = _try(supervisor, cases, expected), tries + 1
        if answer.state == "fails in another way" and not fresh:
            # What another finding's case has left behind must not be laid to this one.
            supervisor.retire_child()
            answer = _try(supervisor, cases, expected)
        if answer.state != "fixed":
            if answer.state != "not tried" and expected.defect and expected.defect.corrupts:
                supervisor.retire_child()
            return answer
    if expected.defect and expected.defect.rare:
        return Answer("not tried", "it is too rare for a few passes to show that it is fixed")
    return Answer("fixed", tries=tries)


def _tries(
    supervisor: Supervisor, expected: Expectation, afresh: bool, *, alone: bool
) -> Iterator[bool]:
    """Readies the child for each try, and gives whether it is new. Those in a used one are quick,
    but a rate was measured in new ones, and some faults show only there."""
    flaky = 0 < expected.hits < expected.tries
    wanted = expected.tries_needed if flaky else int(afresh or alone)
    # Forks share an address layout, so their tries are not independent.
    supervisor.layout = None if flaky else 0
    if alone:
        supervisor.retire_child()
    wanted -= (fresh := not supervisor.history)
    yield fresh
    deadline = time.monotonic() + _SECONDS_OF_REPEATS
    for _ in range(expected.tries_needed - 1):
        if time.monotonic() < deadline:
            yield False
    for _ in range(wanted):
        supervisor.retire_child()
        yield True


def _try(supervisor: Supervisor, cases: Sequence[Case], expected: Expectation) -> Answer:
    hangs = {signature for signature in expected.signatures if signature.rule == HANG.name}
    for case in cases:
        outcome = supervisor.run(case, known_hangs=hangs)
        if failure := expected.shown_in(outcome):
            return Answer("still shows", failure.detail)
        if outcome.unsupported:
            return Answer("not tried", outcome.unsupported)
        if outcome.fatal:
            break
    failures = list(outcome.failures.values())
    # A known defect has explained a failure, and the case without its trigger may have another.
    for lead in () if expected.defect else outcome.leads:
        if failure := expected.shown_in(further := supervisor.run(lead, known_hangs=hangs)):
            return Answer("still shows", failure.detail)
        failures += further.failures.values()
    for failure in failures:
        if failure.fatal or failure.signature not in expected.baseline:
            return Answer("fails in another way", failure.detail)
    for name, failure in outcome.known.items():
        if failure.fatal:
            return Answer("not tried", f"its case does not get past the known defect {name}")
    if supervisor.engine and not outcome.judgement.judged:
        return Answer("not tried", "any result is allowed here")
    if expected.on_device and outcome.placement == "host":
        return Answer("not tried", "the engine no longer runs it on the device")
    return Answer("fixed")
