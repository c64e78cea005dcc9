"""Cases of ops whose `axis` attribute names no axis of their input."""

from hypothesis import strategies as st
from msgspec.structs import asdict, replace

from clproof.conformance.strategies.choices import Choices
from clproof.harness.cases.invalid import BadAxisCase
from clproof.harness.cases.op import OpCase
from clproof.reference import ModelError, evaluate
from clproof.reference.schemas import schema_of


def has_an_axis(op: str) -> bool:
    return "axis" in schema_of(op).attributes


def with_a_bad_axis(cases: st.SearchStrategy[OpCase]) -> st.SearchStrategy[BadAxisCase]:
    return _spoiled(cases).filter(bool).map(lambda spoiled: spoiled[0])


@st.composite
def _spoiled(draw: st.DrawFn, cases: st.SearchStrategy[OpCase]) -> list[BadAxisCase]:
    """The nearest axis that the reference refuses. Some ops count one more than their input has."""
    case = draw(cases)
    if "axis" not in schema_of(case.op, case.opset).attributes:
        return []
    rank = max(given.data.ndim for given in case.inputs if given)
    for axis in Choices(draw).one_of([(rank, rank + 1), (-rank - 1, -rank - 2)]):
        bad = BadAxisCase(**asdict(replace(case, attributes={**case.attributes, "axis": axis})))
        try:
            evaluate(bad.model(), bad.feeds())
        except ModelError:
            return [bad]
    return []
