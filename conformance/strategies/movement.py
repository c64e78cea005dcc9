"""Ops that only move elements."""

from math import prod

import numpy as np

from clproof.conformance.strategies.drawing import INTEGERS, Call, Drawer, OpStrategy

_ALL_TYPES = (*INTEGERS, "bool")


def concat(d: Drawer) -> Call:
    shape = d.shape(least_rank=1)
    axis = d.axis(len(shape))
    parts = [d.tensor(shape)]
    for _ in range(d.integer(0, 3)):
        dims = list(shape)
        dims[axis] = d.length_or_zero(min(shape[axis] + 1, 9))
        parts.append(d.tensor(tuple(dims)))
    return Call(d.permutation(parts), {"axis": axis})


def reshape(d: Drawer) -> Call:
    old = d.shape()
    lengths = d.permutation(old)
    start = d.integer(0, len(old))
    end = d.integer(start, len(old))
    new = [*lengths[:start], prod(lengths[start:end]), *lengths[end:]]
    allowzero = 0 in new or d.rarely()
    if 0 not in new and d.flag():
        new[d.integer(0, len(new) - 1)] = -1
    if not allowzero:
        new = [0 if old[i : i + 1] == (n,) and d.flag() else n for i, n in enumerate(new)]
    return Call([d.tensor(old), np.array(new, np.int64)], {"allowzero": int(allowzero)})


def unsqueeze(d: Drawer) -> Call:
    x = d.tensor(d.shape(most_rank=4))
    rank = x.ndim + d.integer(1, 3)
    axes = [a - rank if d.flag() else a for a in d.permutation(range(rank))[: rank - x.ndim]]
    if d.rarely():
        return Call([x], {"axes": axes}, opset=11)
    return Call([x, np.array(axes, np.int64)])


STRATEGIES = {
    "Concat": OpStrategy(concat, _ALL_TYPES),
    "Reshape": OpStrategy(reshape, _ALL_TYPES, examples=50),
    "Unsqueeze": OpStrategy(unsqueeze, _ALL_TYPES, examples=50),
}
