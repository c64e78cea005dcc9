"""Ops that only move elements."""

from math import prod

import numpy as np

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.launch.views import bits
from clproof.engine.ops.creation import filled
from clproof.reference.ops.movement import (
    concat_shape,
    flatten_shape,
    refuse_dropping,
    reshape_shape,
    squeeze_shape,
    unsqueeze_shape,
)
from clproof.reference.shapes import Array

# A GPU's neighbouring work-items copy neighbouring quads.
_RUN_ON_A_CPU = 256


def concat(builder: Builder, *parts: Operand, axis: int) -> Operand:
    y = builder.output(concat_shape([x.shape for x in parts], axis), parts[0].storage)
    offset, run = 0, _RUN_ON_A_CPU if builder.runtime.device.kind == "cpu" else 4
    alone = builder.in_bulk(y.size)
    for first in range(0, len(parts), 2):
        pair = parts[first : first + 2]
        widths = (*(prod(x.shape[axis:]) for x in pair), 0)[:2]
        items = prod(y.shape[:axis]) * sum(-(-width // run) for width in widths)
        sizes = *widths, prod(y.shape[axis:]), offset
        builder.launch("concat", bits(y), items, pair[0], pair[-1], y, sizes, run, alone=alone)
        offset += sum(widths)
    return y


def reshape(builder: Builder, x: Operand, shape: Array, *, allowzero: int) -> Operand:
    return x.reshaped(reshape_shape(x.shape, shape, allowzero))


def unsqueeze(builder: Builder, x: Operand, axes: Array) -> Operand:
    return x.reshaped(unsqueeze_shape(x.shape, axes))


def squeeze(builder: Builder, x: Operand, axes: Array | None = None) -> Operand:
    return x.reshaped(squeeze_shape(x.shape, axes))


def flatten(builder: Builder, x: Operand, *, axis: int) -> Operand:
    return x.reshaped(flatten_shape(x.shape, axis))


def dropout(
    builder: Builder,
    x: Operand,
    ratio: Array | float | None = None,
    training_mode: Array | None = None,
    *,
    seed: int | None = None,
) -> tuple[Operand, ...]:
    refuse_dropping(ratio, training_mode)
    return (x, filled(builder, x.shape, np.array(True))) if builder.wants(1) else (x,)


LAUNCHERS = {
    "Concat": concat,
    "Dropout": dropout,
    "Flatten": flatten,
    "Identity": lambda _, x: x,
    "Reshape": reshape,
    "Squeeze": squeeze,
    "Unsqueeze": unsqueeze,
}
