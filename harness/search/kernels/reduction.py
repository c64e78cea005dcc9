"""The order of the passes. A try costs a compilation, so those that cut the most come first."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Protocol

from clproof.harness.core.case import Pass
from clproof.harness.search.kernels import edits, launches
from clproof.harness.search.kernels.candidate import Candidate
from clproof.harness.search.kernels.excerpt import one_sample
from clproof.harness.search.kernels.operations import one_operation
from clproof.harness.search.kernels.statements import few_statements, half_the_statements
from clproof.harness.search.kernels.work_groups import one_group_function
from clproof.harness.search.reducer import reduce
from clproof.reference.language.preprocessing import SourceError

# Below this many lines an excerpt's own loads and stores outweigh what it leaves out.
_FEW_LINES = 20
# For a kernel that is already that short.
_SPARE_TRIES = 30
_IN_PLACE: Sequence[Pass[Candidate]] = (
    one_sample,
    launches.fewer_options,
    launches.fewer_work_items,
    launches.smaller_counts,
    edits.fewer_functions,
    edits.only_what_ran,
    edits.inlined_variables,
    edits.fewer_statements,
    edits.fewer_branches,
    edits.inlined_calls,
    launches.one_lane,
    launches.shorter_buffers,
    edits.simpler_expressions,
)


class Judge(Protocol):
    """Both raise `OutOfTime` to end the reduction."""

    def shows(self, candidate: Candidate) -> bool | None:
        """Whether the device fails on it, if that can be told."""

    def fails(self, candidate: Candidate) -> bool:
        """Whether it shows the fault, and that is the driver's."""


def _is_long(candidate: Candidate) -> bool:
    return candidate.text.count("\n") > _FEW_LINES


def _bisection(in_place: bool, of: Candidate) -> Iterator[Candidate]:
    yield from one_sample(of)
    if _is_long(of):
        yield from half_the_statements(of, in_place=in_place)


def reduced(start: Candidate, judge: Judge) -> Candidate:
    best, seen, spare = start, set[object](), _SPARE_TRIES

    def settled(offered: Candidate) -> Candidate | None:
        with suppress(SourceError):
            if spare > 0 and (candidate := offered.settled()) and candidate.size < best.size:
                return candidate
        return None

    def fails(candidate: Candidate) -> bool:
        nonlocal best, spare
        spare -= not _is_long(best)
        if candidate.key not in seen and judge.fails(candidate):
            best = candidate
        seen.add(candidate.key)
        return best is candidate

    def first(offered: Iterator[Candidate]) -> None:
        next(filter(fails, filter(None, map(settled, offered))), None)

    run = partial(reduce, fails=fails, key=lambda each: each.key, settled=settled)
    # What these offer is as small as they can make it, so the first that fails will do.
    first(chain(one_operation(judge.shows, best), one_group_function(best)))
    # A program that is only built has no values to keep, so it is quicker to cut in place.
    ways = (False, True) if start.launch.size else ()
    for in_place in ways or (False,):
        if _is_long(best):
            first(few_statements(judge.shows, best, in_place=in_place))
    for in_place in ways:
        run(best, [partial(_bisection, in_place)], afresh=True)
    run(best, _IN_PLACE)
    spare = _SPARE_TRIES
    return run(best, [launches.shorter_buffers, edits.plainer_names])
