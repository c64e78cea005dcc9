"""The order of the passes. A try costs a compilation, so those that cut the most come first."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from clproof.harness.core.case import Pass
from clproof.harness.search.kernels import edits, excerpts, launches
from clproof.harness.search.kernels.candidate import Candidate
from clproof.harness.search.reducer import OutOfTime, reduce
from clproof.reference.language.preprocessing import SourceError


def _excerpts(of: Candidate) -> Iterator[Candidate]:
    yield from excerpts.one_sample(of)
    yield from excerpts.statements(of)


_IN_PLACE: Sequence[Pass[Candidate]] = (
    excerpts.one_sample,
    launches.fewer_options,
    launches.fewer_work_items,
    edits.fewer_functions,
    edits.only_what_ran,
    edits.fewer_statements,
    edits.fewer_branches,
    edits.inlined_calls,
    edits.inlined_variables,
    launches.one_lane,
    launches.shorter_buffers,
    edits.simpler_expressions,
)


def reduced(start: Candidate, fails: Callable[[Candidate], bool]) -> tuple[Candidate, bool]:
    """`fails` raises `OutOfTime` to end it. With the result comes whether it ran to its end."""
    best, verdicts = start, dict[object, bool]()

    def settled(offered: Candidate) -> Candidate | None:
        with suppress(SourceError):
            if (candidate := offered.settled()) and candidate.size < best.size:
                return candidate
        return None

    def tried(candidate: Candidate) -> bool:
        nonlocal best
        if candidate.key in verdicts:
            return False
        verdicts[candidate.key] = fails(candidate)
        best = candidate if verdicts[candidate.key] else best
        return best is candidate

    run = partial(reduce, fails=tried, key=lambda each: each.key, settled=settled)
    try:
        run(best, [excerpts.operations])
        run(best, [_excerpts], afresh=True)
        run(best, _IN_PLACE)
    except OutOfTime:
        return best, False
    return best, True
