"""Resize. The host works out where to sample; the device gathers and sums."""

from functools import reduce
from typing import Any

import numpy as np

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.launch.geometry import contiguous_strides, require_floats, vector_width
from clproof.engine.launch.views import bits
from clproof.reference.sampling import Taps, resize_taps
from clproof.reference.shapes import Array

_NO_AXIS = Taps(np.zeros((1, 1), int), np.ones((1, 1)), np.zeros(1, bool))
# For each width of vectors, how many elements a work-item copies.
_RUNS = {4: 2, 16: 128}


def resize(
    builder: Builder,
    x: Operand,
    *sizing: Array | None,
    extrapolation_value: float,
    **attributes: Any,
) -> Operand:
    axes = resize_taps(x.shape, *sizing, **attributes)
    y = builder.output(tuple(len(taps.indices) for taps in axes), x.storage)
    if not y.size:
        return y
    in_elements = [
        Taps(taps.indices * stride, taps.weights, taps.outside)
        for taps, stride in zip(axes, contiguous_strides(x.shape), strict=True)
    ]
    *leading, rows, columns = _NO_AXIS, _NO_AXIS, *in_elements
    box = (reduce(_merged, leading), rows, columns)
    offsets = list(map(tap_table, box))
    parameters = (
        x,
        y,
        builder.constant(np.concatenate(offsets)),
        builder.constant(extrapolation_value, x.storage),
        tuple(len(taps.indices) for taps in box),
        (0, offsets[0].size, offsets[0].size + offsets[1].size),
    )
    if attributes["mode"] == "nearest":
        width, run = len(columns.indices), _RUNS[vector_width(builder)]
        items = y.size // width * -(-width // run)
        builder.launch(
            "resize_nearest", bits(x), items, *parameters, run, alone=builder.in_bulk(y.size)
        )
    else:
        require_floats(x)
        weights = builder.constant(np.concatenate([t.weights.ravel() for t in box]), np.float32)
        counts = tuple(taps.indices.shape[1] for taps in box)
        builder.launch("resize_filtered", x.storage, y.size, *parameters, weights, counts)
    return y


def tap_table(taps: Taps) -> Array:
    """The indices as a kernel reads them, with -1 where the filler is due."""
    return np.where(taps.outside[:, None], -1, taps.indices).ravel()


def _merged(outer: Taps, inner: Taps) -> Taps:
    """Two neighbouring axes as one: every pair of their places, with every pair of their taps."""

    def pairs(combine: np.ufunc, a: Array, b: Array) -> Array:
        return combine(a[:, None, :, None], b[None, :, None, :]).reshape(len(a) * len(b), -1)

    return Taps(
        pairs(np.add, outer.indices, inner.indices),
        pairs(np.multiply, outer.weights, inner.weights),
        np.logical_or.outer(outer.outside, inner.outside).ravel(),
    )


LAUNCHERS = {"Resize": resize}
