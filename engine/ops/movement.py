"""Ops that only move elements."""

from math import prod

import numpy as np

from clproof.engine.builder import Builder, Operand
from clproof.engine.geometry import quads
from clproof.reference.ops.movement import concat_shape, reshape_shape, unsqueeze_shape
from clproof.reference.shapes import Array


def concat(builder: Builder, *parts: Operand, axis: int) -> Operand:
    y = builder.output(concat_shape([x.shape for x in parts], axis), parts[0].storage)
    bits, offset = np.dtype(f"u{y.storage.itemsize}"), 0
    for x in parts:
        width = prod(x.shape[axis:])
        items = prod(x.shape[:axis]) * quads(width)
        builder.launch("concat", bits, items, x, y, width, prod(y.shape[axis:]), offset)
        offset += width
    return y


def reshape(builder: Builder, x: Operand, shape: Array, *, allowzero: int) -> Operand:
    return x.reshaped(reshape_shape(x.shape, shape, allowzero))


def unsqueeze(builder: Builder, x: Operand, axes: Array) -> Operand:
    return x.reshaped(unsqueeze_shape(x.shape, axes))


LAUNCHERS = {"Concat": concat, "Reshape": reshape, "Unsqueeze": unsqueeze}
