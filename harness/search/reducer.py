"""The one reducer. Each kind of data brings its own passes."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from clproof.harness.core.case import Case, Pass
from clproof.harness.saved import fingerprint

_T = TypeVar("_T")


class OutOfTime(Exception):
    """What `fails` raises to end a reduction."""


def reduce(
    start: _T,
    passes: Sequence[Pass[_T]],
    fails: Callable[[_T], bool],
    key: Callable[[_T], Hashable],
    settled: Callable[[_T], _T | None] = lambda candidate: candidate,
    *,
    afresh: bool = False,
) -> _T:
    """What `fails`, while nothing new that a pass makes of it does. Nothing is tried twice.

    With `afresh`, a pass starts over after each success, as a bisection must.
    """
    best, tried, progress = start, {key(start)}, True

    def first_failing(smaller: Pass[_T], skipped: int) -> tuple[int, _T] | None:
        for place, offered in islice(enumerate(smaller(best)), skipped, None):
            if (candidate := settled(offered)) is not None and (
                seen := key(candidate)
            ) not in tried:
                tried.add(seen)
                if fails(candidate):
                    return place, candidate
        return None

    while progress:
        progress = False
        for smaller in passes:
            # After a success, go on from the same place: the candidates before it have just passed.
            place = 0
            while found := first_failing(smaller, 0 if afresh else place):
                (place, best), progress = found, True
    return best


def reduce_case(case: Case, fails: Callable[[Case], bool]) -> Case:
    if not (way := case.reduction()):
        return case
    smallest = reduce(
        way.start,
        way.passes,
        lambda data: fails(way.case(data)),
        lambda data: fingerprint(way.case(data)),
        way.settled,
    )
    return way.case(smallest)


def without_runs(items: tuple[_T, ...]) -> Iterator[tuple[_T, ...]]:
    """A pass for any sequence: it leaves out ever shorter runs."""
    for run in sorted({-(-len(items) >> n) for n in range(1, len(items).bit_length() + 1)})[::-1]:
        for start in range(0, len(items), run):
            yield items[:start] + items[start + run :]
