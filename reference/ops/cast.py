"""Conversions between element types."""

from typing import Any

import numpy as np

from clproof.reference.arithmetic import Arithmetic
from clproof.reference.element_types import dtype_of
from clproof.reference.interval import Interval, Values, as_interval, where
from clproof.reference.ops.elementwise import is_float
from clproof.reference.ops.record import Op
from clproof.reference.shapes import DType


def converted(x: Values, target: DType, arithmetic: Arithmetic | None) -> Values:
    if target.kind == "f":
        return as_interval(x, arithmetic).flushed() if arithmetic else x
    if not is_float(x):
        return x.astype(target)
    if target.kind == "b":
        return where(x == 0, False, True)
    whole, info = np.trunc(x), np.iinfo(target)
    low, past = float(info.min), float(info.max + 1)
    if isinstance(whole, Interval):
        # ONNX leaves NaN, and a number outside the type's range, undefined.
        return whole.or_anything(whole.nan | (whole.low < low) | (whole.high >= past))
    inside = np.where(whole < past, np.maximum(whole, low), 0).astype(target)
    return np.where(whole >= past, target.type(info.max), inside)


def cast(x: Values, *, to: int, arithmetic: Arithmetic | None, **for_float8: Any) -> Values:
    return converted(x, dtype_of(to), arithmetic)


def cast_like(
    x: Values, like: Values, *, arithmetic: Arithmetic | None, **for_float8: Any
) -> Values:
    return converted(x, np.dtype(float) if is_float(like) else like.dtype, arithmetic)


OPS = {
    "Cast": Op(cast, rounds=True, dtypes=lambda _, attributes: (dtype_of(attributes["to"]),)),
    "CastLike": Op(cast_like, rounds=True),
}
