"""Hypothesis strategies: for each op, its shapes, attributes, types and data."""

from typing import get_args

import numpy as np
from hypothesis import strategies as st

from clproof.conformance.strategies.drawing import NEWEST_OPSET, Drawer, OpStrategy
from clproof.engine.guards import Guarding
from clproof.harness.cases.op import Input, OpCase, Precision
from clproof.reference.families import by_family
from clproof.reference.loading import default_attributes

STRATEGIES: dict[str, OpStrategy] = {op: each for _, op, each in by_family(__name__, "STRATEGIES")}


@st.composite
def op_cases(draw: st.DrawFn, op: str, precision: Precision, large: bool = False) -> OpCase:
    """`fp16` runs models of floats and of halves; `fp32` runs floats and the op's other types."""
    strategy = STRATEGIES[op]
    others = ["float16"] if precision == "fp16" else list(strategy.other_types)
    dtype = np.dtype(draw(st.sampled_from(["float32"] * (len(others) * 2 or 1) + others)))
    call = strategy.draw(Drawer(draw, dtype, precision, large))
    opset = call.opset or NEWEST_OPSET
    defaults = default_attributes(op, opset)
    given = {
        name: Input(value) if isinstance(value, np.ndarray) else value
        for name, value in call.attributes.items()
        if isinstance(value, np.ndarray) or value not in (None, defaults.get(name))
    }
    arrays = list(call.inputs)
    while arrays[-1] is None:
        arrays.pop()
    # With the first input fed, the op cannot be folded away on the host.
    inputs = [
        None if array is None else Input(array, constant=i > 0 and draw(st.booleans()))
        for i, array in enumerate(arrays)
    ]
    guarding = draw(st.sampled_from(get_args(Guarding)))
    return OpCase(op, opset, inputs, given, call.outputs, precision, guarding)
