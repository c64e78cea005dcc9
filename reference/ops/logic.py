"""Comparisons, logic, and operations on bits."""

import numpy as np

from clproof.reference.errors import require_choice
from clproof.reference.interval import Values, where
from clproof.reference.ops.elementwise import pointwise
from clproof.reference.shapes import Array


def is_inf(x: Values, *, detect_negative: int, detect_positive: int) -> Values:
    return where(x < 0, bool(detect_negative), bool(detect_positive)) * (np.abs(x) == np.inf)


def check_direction(direction: str) -> None:
    require_choice("direction", direction, ("LEFT", "RIGHT"))


def bit_shift(x: Array, by: Array, *, direction: str) -> Array:
    """numpy, like ONNX, leaves only the sign's fill after a negative or overlong shift."""
    check_direction(direction)
    return np.left_shift(x, by) if direction == "LEFT" else np.right_shift(x, by)


OPS = {
    "And": pointwise(np.logical_and),
    "BitShift": pointwise(bit_shift),
    "BitwiseAnd": pointwise(np.bitwise_and),
    "BitwiseNot": pointwise(np.invert),
    "BitwiseOr": pointwise(np.bitwise_or),
    "BitwiseXor": pointwise(np.bitwise_xor),
    "Equal": pointwise(np.equal),
    "Greater": pointwise(np.greater),
    "GreaterOrEqual": pointwise(np.greater_equal),
    "IsInf": pointwise(is_inf),
    "IsNaN": pointwise(np.isnan),
    "Less": pointwise(np.less),
    "LessOrEqual": pointwise(np.less_equal),
    "Not": pointwise(np.logical_not),
    "Or": pointwise(np.logical_or),
    "Where": pointwise(where, native=False),
    "Xor": pointwise(np.logical_xor),
}
