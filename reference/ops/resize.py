"""Resize: each output is a weighted sum of inputs, one axis after another."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from clproof.reference.arithmetic import FLOAT_MAX
from clproof.reference.graph import Node
from clproof.reference.interval import Interval, Values, rearrange
from clproof.reference.ops.record import Op
from clproof.reference.sampling import Taps, resize_taps
from clproof.reference.shapes import Array, DType, limited
from clproof.reference.sums import weighted_sum


def resize(
    x: Values, *sizing: Array | None, extrapolation_value: float, dtype: DType, **attributes: Any
) -> Values:
    axes = resize_taps(x.shape, *sizing, **attributes)
    if attributes["mode"] == "nearest":
        y = rearrange(lambda array: array[np.ix_(*(taps.indices[:, 0] for taps in axes))], x)
    else:
        y = _interpolated(x, axes)
        if dtype.kind != "f":
            y = np.clip(np.rint(y), np.iinfo(dtype).min, np.iinfo(dtype).max)
    outside = reduce(np.logical_or.outer, (taps.outside for taps in axes))
    if not outside.any():
        return y
    filler: Values = np.array(extrapolation_value)
    filler = Interval.exactly(filler, y.arithmetic) if isinstance(y, Interval) else filler
    return rearrange(
        lambda inner, outer: np.where(outside, outer.astype(inner.dtype), inner), y, filler
    )


def _interpolated(x: Values, axes: Sequence[Taps]) -> Values:
    def apply(array: Array, signed: bool) -> Array:
        for axis, taps in reversed(list(enumerate(axes))):
            weights = taps.weights if signed else np.abs(taps.weights)
            limited((*np.moveaxis(array, axis, -1).shape[:-1], *taps.indices.shape))
            near = np.moveaxis(array, axis, -1)[..., taps.indices]
            # A tap of no weight is not read, so an infinity stays out of its neighbours.
            array = np.moveaxis(np.where(weights == 0, 0, near * weights).sum(-1), -1, axis)
            if not signed:
                # A row's sum may overflow, however little it then weighs.
                array = np.where(array * (1 + roundings * 2.0**-23) > FLOAT_MAX, np.inf, array)
        return array

    # One addition for each tap; on each axis, a weight is rounded to float and then multiplied.
    roundings = prod(taps.indices.shape[1] for taps in axes) + 2 * len(axes)
    return weighted_sum(
        lambda array: apply(array, signed=True),
        x,
        roundings=roundings,
        absolute=lambda array: apply(array, signed=False),
    )


def _asymmetric_before_11(node: Node) -> Node:
    """ONNX did not say where Upsample and the first Resize sample. This is onnxruntime's way."""
    if node.op == "Resize" and node.version >= 11:
        return node
    how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    attributes = {**node.attributes, **how, "ceil_when_shrinking": True}
    inputs = (node.inputs[0], "", *node.inputs[1:])
    return replace(node, op="Resize", version=13, inputs=inputs, attributes=attributes)


_RESIZE = Op(resize, static=(1, 2, 3), typed=True, upgrade=_asymmetric_before_11)
OPS = {"Resize": _RESIZE, "Upsample": replace(_RESIZE, moved={"scales": 2})}
