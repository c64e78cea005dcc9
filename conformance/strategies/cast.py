"""Conversions between element types."""

import numpy as np
from onnx import helper

from clproof.conformance.strategies.drawing import ALL_TYPES, Call, Drawer, OpStrategy
from clproof.reference.shapes import DType

_BIT_CAST = 26


def _target(d: Drawer) -> DType:
    return np.dtype(d.one_of(["float16", "float32", *ALL_TYPES]))


def cast(d: Drawer) -> Call:
    return Call([d.tensor(d.shape())], {"to": helper.np_dtype_to_tensor_dtype(_target(d))})


def cast_like(d: Drawer) -> Call:
    return Call([d.tensor(d.shape()), np.zeros(d.integer(0, 2), _target(d))])


def bit_cast(d: Drawer) -> Call:
    """No byte becomes a bool, which has only two values."""
    size = d.dtype.itemsize
    target = np.dtype(f"{d.one_of('iuf' if size in (2, 4) else 'iu')}{size}")
    to = helper.np_dtype_to_tensor_dtype(target)
    return Call([d.tensor(d.shape())], {"to": to}, opset=_BIT_CAST)


STRATEGIES = {
    "BitCast": OpStrategy(bit_cast, ALL_TYPES, examples=10),
    "Cast": OpStrategy(cast, ALL_TYPES),
    "CastLike": OpStrategy(cast_like, examples=25),
}
