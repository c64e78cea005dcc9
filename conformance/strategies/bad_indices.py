"""Cases of ops that take indices, with one index that is out of range."""

import numpy as np
from hypothesis import strategies as st
from msgspec.structs import asdict, replace

from clproof.conformance.strategies.choices import Choices
from clproof.harness.cases.invalid import BadIndexCase
from clproof.harness.cases.op import OpCase
from clproof.reference import ModelError, evaluate

INDEXED = {
    "Gather": 1,
    "GatherElements": 1,
    "GatherND": 1,
    "MaxUnpool": 1,
    "ReverseSequence": 1,
    "RNN": 4,
    "RoiAlign": 2,
    "ScatterElements": 1,
    "ScatterND": 1,
    "TensorScatter": 2,
}
"""Which input holds the indices."""


def with_a_bad_index(cases: st.SearchStrategy[OpCase]) -> st.SearchStrategy[BadIndexCase]:
    return _spoiled(cases).filter(bool).map(lambda spoiled: spoiled[0])


@st.composite
def _spoiled(draw: st.DrawFn, cases: st.SearchStrategy[OpCase]) -> list[BadIndexCase]:
    """Just past either end of an axis, at the ends of its type, far from any buffer, or good in
    its low 32 bits."""
    case, choices = draw(cases), Choices(draw)
    inputs, position = list(case.inputs), INDEXED[case.op]
    x, given = inputs[0], inputs[position] if position < len(inputs) else None
    if not (x and x.data.size and given and given.data.size):
        return []
    limits = np.iinfo(given.data.dtype)
    near = [index for length in x.data.shape for index in (length, length + 1, -length - 1)]
    far = [limits.max, limits.min, 2**27 + 1, 2**30 + 1, *[2**32, -(2**32)] * (limits.bits == 64)]
    for index in choices.permutation([-1, *near, *far]):
        data = given.data.copy()
        data.flat[choices.integer(0, data.size - 1)] = index
        inputs[position] = replace(given, data=data)
        bad = BadIndexCase(**asdict(replace(case, inputs=inputs)))
        try:
            evaluate(bad.model(), bad.feeds())
        except ModelError:
            return [bad]
    return []
