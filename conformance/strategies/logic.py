"""Comparisons, logic, and operations on bits."""

import numpy as np

from clproof.conformance.strategies.drawing import ALL_TYPES, INTEGERS, Call, Drawer, OpStrategy
from clproof.conformance.strategies.elementwise import FEW, binary, broadcasting_shapes, unary


def _with_specials(d: Drawer) -> Call:
    x = d.tensor(d.shape())
    special = np.array([np.inf, -np.inf, np.nan], x.dtype)[d.indices(x.shape, 3)]
    return Call([np.where(d.indices(x.shape, 1), special, x)])


def is_inf(d: Drawer) -> Call:
    wanted = {"detect_negative": d.integer(0, 1), "detect_positive": d.integer(0, 1)}
    return Call(_with_specials(d).inputs, wanted)


def bit_shift(d: Drawer) -> Call:
    shape, by_shape = broadcasting_shapes(d, 2)
    by, direction = d.indices(by_shape, 8 * d.dtype.itemsize + 2), d.one_of(["LEFT", "RIGHT"])
    # Opset 28 brought signed types, and a meaning for every distance.
    return Call([d.tensor(shape), by.astype(d.dtype)], {"direction": direction}, opset=28)


def where(d: Drawer) -> Call:
    condition, *shapes = broadcasting_shapes(d, 3)
    return Call([d.tensor(condition, np.dtype(bool)), *map(d.tensor, shapes)])


STRATEGIES = {
    **{op: OpStrategy(binary, ("bool",), FEW, floats=False) for op in ("And", "Or", "Xor")},
    **{
        op: OpStrategy(binary, INTEGERS, FEW, floats=False)
        for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")
    },
    **{
        op: OpStrategy(binary, INTEGERS, FEW)
        for op in ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")
    },
    "BitShift": OpStrategy(bit_shift, INTEGERS, 50, floats=False),
    "BitwiseNot": OpStrategy(unary, INTEGERS, FEW, floats=False),
    "Equal": OpStrategy(binary, ALL_TYPES, 50),
    "IsInf": OpStrategy(is_inf, examples=FEW),
    "IsNaN": OpStrategy(_with_specials, examples=FEW),
    "Not": OpStrategy(unary, ("bool",), FEW, floats=False),
    "Where": OpStrategy(where, ALL_TYPES, 50),
}
