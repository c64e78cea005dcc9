"""Run a fault again in fresh processes, to learn whether it stands alone and how often it shows."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from clproof.engine.support.errors import DeviceError
from clproof.harness.core.case import Case, Signature
from clproof.harness.core.outcome import HANG, Failure
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.search.reducer import reduce, without_runs
from clproof.harness.search.search import Fault

_TRIES = 5
# Each try of a hang waits out the whole timeout.
_TRIES_OF_A_HANG = 2


@dataclass(frozen=True)
class Confirmed:
    """`cases` must run in order in one process; the last one fails."""

    cases: tuple[Case, ...]
    failure: Failure
    shrinking: str
    hits: int = 0
    tries: int = 0
    varies: bool = False
    """Whether the tries did not all give one wrong result."""


def confirm(fault: Fault, supervisor: Supervisor, seconds: float) -> Confirmed:
    """Try the smallest case, then the case as first seen, then that with the cases before it."""
    supervisor.retire_child()
    first, signature = fault.first, fault.first.failure.signature
    result = Confirmed((fault.smallest.case,), fault.smallest.failure, fault.shrinking)
    if losses := result.failure.losses:
        return replace(result, hits=losses, tries=losses)
    # A hang can leave the device unusable, and the finding must outlive that.
    with (
        suppress(DeviceError),
        Supervisor(
            supervisor.listing,
            supervisor.timeout,
            supervisor.defects,
            cold=True,
            engine=supervisor.engine,
        ) as fresh,
    ):

        def tried(cases: tuple[Case, ...], shrinking: str) -> Confirmed:
            return repeat(fresh, cases, first.failure, shrinking)

        result = tried(result.cases, fault.shrinking)
        if not result.hits and fault.smallest.case is not first.case:
            result = tried((first.case,), "as first seen; smaller cases did not fail alone")
        sequence = (*first.earlier, first.case)
        if not result.hits and first.earlier and _reproduce(fresh, sequence, signature):
            sequence = _fewest(fresh, sequence, signature, time.monotonic() + seconds)
            result = tried(sequence, "it fails only after the earlier cases")
    return result


def repeat(
    supervisor: Supervisor, cases: tuple[Case, ...], failure: Failure, shrinking: str
) -> Confirmed:
    tries = _TRIES_OF_A_HANG if failure.signature.rule == HANG.name else _TRIES
    hits: list[Failure] = []
    for done in range(tries):
        # A fault may depend on the address layout. Once tries differ, each gets a new one.
        supervisor.layout = done % 2 if not done or _steady(hits, done) else None
        hits += filter(None, [_reproduce(supervisor, cases, failure.signature)])
    supervisor.layout = 0
    varies = not _steady(hits, tries)
    return Confirmed(cases, hits[0] if hits else failure, shrinking, len(hits), tries, varies)


def _steady(hits: Sequence[Failure], tries: int) -> bool:
    return len(hits) == tries and len({hit.element for hit in hits}) == 1


def _reproduce(
    supervisor: Supervisor, cases: Sequence[Case], signature: Signature
) -> Failure | None:
    try:
        for case in cases[:-1]:
            if supervisor.run(case).fatal:
                return None
        return supervisor.run(cases[-1]).failures.get(signature)
    finally:
        supervisor.retire_child()


def _fewest(
    supervisor: Supervisor, cases: tuple[Case, ...], signature: Signature, deadline: float
) -> tuple[Case, ...]:
    """The earlier cases that the last one needs in order to fail."""

    def fails(earlier: tuple[Case, ...]) -> bool:
        in_time = time.monotonic() < deadline
        return in_time and bool(_reproduce(supervisor, (*earlier, cases[-1]), signature))

    needed = reduce(cases[:-1], [without_runs], fails, lambda earlier: tuple(map(id, earlier)))
    return *needed, cases[-1]
