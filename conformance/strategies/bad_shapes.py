"""Cases of ops with one input whose shape does not fit the others'."""

import numpy as np
from hypothesis import strategies as st
from msgspec.structs import asdict, replace

from clproof.conformance.strategies.choices import Choices
from clproof.harness.cases.invalid import BadShapeCase
from clproof.harness.cases.op import OpCase
from clproof.reference import ModelError, evaluate
from clproof.reference.ops import OPS
from clproof.reference.schemas import schema_of
from clproof.reference.shapes import Shape


def can_misfit(op: str) -> bool:
    """Gather and CastLike take any two shapes."""
    several = schema_of(op).max_input - len(OPS[op].static) > 1
    return several and op not in ("CastLike", "Gather")


def with_a_bad_shape(cases: st.SearchStrategy[OpCase]) -> st.SearchStrategy[BadShapeCase]:
    return _spoiled(cases).filter(bool).map(lambda spoiled: spoiled[0])


@st.composite
def _spoiled(draw: st.DrawFn, cases: st.SearchStrategy[OpCase]) -> list[BadShapeCase]:
    """One axis is longer or shorter by one, or there is one axis more or less."""
    case, choices = draw(cases), Choices(draw)
    tensors = [
        (position, given)
        for position, given in enumerate(case.inputs)
        if given and given.data.size and position not in OPS[case.op].static
    ]
    if len(tensors) < 2:
        return []
    position, given = choices.one_of(tensors[1:])
    for shape in choices.permutation(_near(given.data.shape))[:3]:
        inputs = list(case.inputs)
        inputs[position] = replace(given, data=np.resize(given.data, shape))
        bad = BadShapeCase(**asdict(replace(case, inputs=inputs)))
        try:
            evaluate(bad.model(), bad.feeds())
        except ModelError:
            return [bad]
    return []


def _near(shape: Shape) -> list[Shape]:
    changed = [
        (*shape[:axis], length + step, *shape[axis + 1 :])
        for axis, length in enumerate(shape)
        for step in (1, -1)
    ]
    return [*changed, (2, *shape), *[shape[1:]] * bool(shape)]
