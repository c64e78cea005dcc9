"""Conversions between element types."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from clproof.reference.arithmetic import Arithmetic, is_denormal
from clproof.reference.element_types import dtype_of
from clproof.reference.errors import require
from clproof.reference.interval import Interval, Values, as_interval, ideal, where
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


def bit_cast(x: Values, *, to: int, arithmetic: Arithmetic | None) -> Values:
    """A device keeps both sides in float, so a half may pass through one."""
    target, array = dtype_of(to), ideal(x)
    source = np.dtype(f"f{target.itemsize}") if array.dtype.kind == "f" else array.dtype
    y = array.astype(source).view(target)
    if not arithmetic or (source.kind != "f" and target.kind != "f"):
        return y
    # Conversions, and reads of images, may change the bits of a NaN or flush a denormal.
    floats = y if target.kind == "f" else array
    converts = target.itemsize == 2 or isinstance(x, Interval)
    changed = np.isnan(floats) | is_denormal(floats, np.dtype(f"f{target.itemsize}"))
    if isinstance(x, Interval):
        changed |= x.low < x.high
    return Interval.exactly(y, arithmetic).or_anything(changed & converts)


def _of_one_size(inputs: Sequence[DType | None], attributes: Mapping[str, Any]) -> tuple[DType]:
    source, target = np.dtype(inputs[0]), dtype_of(attributes["to"])
    require(source.itemsize == target.itemsize, f"{source} and {target} differ in size")
    return (target,)


OPS = {
    "BitCast": Op(
        bit_cast, wide=(0,), wide_outputs=(0,), raw=True, rounds=True, dtypes=_of_one_size
    ),
    "Cast": Op(cast, rounds=True, dtypes=lambda _, attributes: (dtype_of(attributes["to"]),)),
    "CastLike": Op(cast_like, rounds=True),
}
