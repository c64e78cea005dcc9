"""Cases that are small enough for Oclgrind."""

from collections.abc import Mapping
from functools import partial

from hypothesis import strategies as st
from msgspec.structs import replace

from clproof.harness.cases.graph import GraphCase
from clproof.harness.cases.op import OpCase
from clproof.harness.cases.simulated import SimulatedCase
from clproof.harness.core.case import Case
from clproof.harness.core.wrapper import Wrapper, innermost
from clproof.harness.prover import Prover
from clproof.reference.shapes import Array

_MAX_ELEMENTS, _MAX_ELEMENTS_AT_NIGHT = 400, 1500
# Each of a graph's layers goes over them, twice.
_MAX_ELEMENTS_OF_A_GRAPH = 300


def simulate(prover: Prover, cases: st.SearchStrategy[Case], quick: int, nightly: int = 20) -> None:
    """Run as many of `cases` under Oclgrind as is given for the profile."""
    effort = prover.profile.effort
    most, examples = (_MAX_ELEMENTS_AT_NIGHT, nightly) if effort > 1 else (_MAX_ELEMENTS, quick)
    small = cases.map(_with_one_run).filter(partial(_is_small, most))
    prover.search(small.map(SimulatedCase), -(-examples // effort))


def _with_one_run(case: Case) -> Case:
    if isinstance(case, Wrapper):
        return case.around(_with_one_run(case.case))
    if isinstance(case, GraphCase):
        return replace(case, runs=[min(case.runs, key=_elements)])
    return case


def _is_small(most: int, case: Case) -> bool:
    match innermost(case):
        case OpCase(inputs=inputs):
            return sum(given.data.size for given in inputs if given) <= most
        case GraphCase(runs=runs):
            return _elements(runs[0]) <= _MAX_ELEMENTS_OF_A_GRAPH
    return True


def _elements(feeds: Mapping[str, Array]) -> int:
    return sum(array.size for array in feeds.values())
