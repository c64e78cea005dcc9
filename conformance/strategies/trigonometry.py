"""Circular and hyperbolic functions."""

import numpy as np

from clproof.conformance.strategies.drawing import OpStrategy
from clproof.conformance.strategies.elementwise import FEW, unary, within

STRATEGIES = {
    **{
        op: OpStrategy(unary, examples=FEW)
        for op in ("Asinh", "Atan", "Cos", "Cosh", "Sin", "Sinh", "Tan")
    },
    **{op: OpStrategy(within(np.sin), examples=FEW) for op in ("Acos", "Asin", "Atanh")},
    "Acosh": OpStrategy(within(lambda x: 1 + np.abs(x)), examples=FEW),
}
