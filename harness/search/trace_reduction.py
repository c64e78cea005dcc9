"""Cuts a watched trace down to the calls and bytes that a fault needs."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from clproof.harness.cases.watched.slices import Cut, Dependencies
from clproof.harness.core.case import Pass, Signature
from clproof.harness.search import trace_passes
from clproof.harness.search.reducer import OutOfTime, reduce
from clproof.harness.validation.result import Breach, Validation
from clproof.harness.validation.validator import validate

SHRUNK, CUT_SHORT = "shrunk", "shrunk as far as time allowed"
# A mistake keeps its sizes, which its finding quotes.
_OF_A_MISTAKE = (trace_passes.fewer_steps, trace_passes.zeroed_data, trace_passes.shorter_sources)
_OF_A_REPLAY: Sequence[Pass[Cut]] = (
    partial(trace_passes.fewer_steps, fed=True),
    *map(trace_passes.unless_launching, (trace_passes.halved_buffers, trace_passes.zeroed_data)),
    trace_passes.shorter_sources,
)


def first_failing(cuts: Iterable[Cut], fails: Callable[[Cut], bool], deadline: float) -> Cut | None:
    tried = set()
    for cut in cuts:
        if cut.key not in tried and fails(cut):
            return cut
        if time.monotonic() > deadline:
            break
        tried.add(cut.key)
    return None


def reduced(
    start: Cut,
    fails: Callable[[Cut], bool],
    deadline: float,
    passes: Sequence[Pass[Cut]] = _OF_A_REPLAY,
) -> tuple[Cut, str]:
    """With it comes how far it was shrunk."""
    best = start

    def fails_in_time(cut: Cut) -> bool:
        nonlocal best
        if time.monotonic() > deadline:
            raise OutOfTime
        best = cut if (failed := fails(cut)) else best
        return failed

    try:
        return reduce(start, passes, fails_in_time, lambda cut: cut.key), SHRUNK
    except OutOfTime:
        return best, CUT_SHORT


def reduced_breach(
    dependencies: Dependencies, validation: Validation, breach: Breach, seconds: float
) -> tuple[Cut, str]:
    """It must stay between the same steps: with a wait or a retain left out, others would show it
    too, and be blamed for what the program never did."""
    marks, deadline = marks_of(breach), time.monotonic() + seconds
    allowed: set[Signature] = {each.signature for each in validation.breaches}

    def fails(cut: Cut) -> bool:
        found = validate(cut.steps).breaches
        same = (b.signature == breach.signature and marks_of(b) == cut.marks for b in found)
        return any(same) and all(each.signature in allowed for each in found)

    if start := first_failing(dependencies.slices(marks), fails, deadline):
        cut, shrinking = reduced(start, fails, deadline, _OF_A_MISTAKE)
    else:
        cut, shrinking = Cut(tuple(dependencies.steps), marks), CUT_SHORT
    bare = without_results(cut)
    return bare if shrinking == SHRUNK and fails(bare) else cut, shrinking


def marks_of(breach: Breach) -> tuple[int, ...]:
    return breach.place, *(related.place for related in breach.related)


def without_results(cut: Cut) -> Cut:
    """What the program has read is its own affair."""
    steps = (
        replace(step, seen=replace(step.seen, answer=None))
        if step.seen and step.function.is_command
        else step
        for step in cut.steps
    )
    return replace(cut, steps=tuple(steps))
