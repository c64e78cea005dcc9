"""GridSample, with points inside the image, on its pixels and far outside."""

import numpy as np

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy
from clproof.conformance.strategies.window import draw_lengths
from clproof.reference.ops.grid import PADDINGS

_OLD_NAMES = 16


def grid_sample(d: Drawer) -> Call:
    rank = 2 if d.large else d.one_of([2, 2, 3, 1])
    batch, mode = d.length_or_zero(2), d.one_of(["linear", "nearest", "cubic"])
    x = d.tensor((batch, d.length(5), *draw_lengths(d, rank, 512)))
    shape = (batch, *draw_lengths(d, rank, 64), rank)
    grid = np.random.default_rng(d.integer(0, 2**16)).uniform(-1, 1, shape) * d.one_of([1, 1.5, 9])
    if d.rarely(8):
        grid = d.tensor(shape)
    elif d.rarely():
        grid = np.rint(grid * 8) / 8
    old = rank == 2 and d.rarely()
    attributes = {
        "mode": f"bi{mode}" if old and mode != "nearest" else mode,
        "padding_mode": d.one_of(PADDINGS),
        "align_corners": d.integer(0, 1),
    }
    return Call([x, grid.astype(d.dtype)], attributes, opset=_OLD_NAMES if old else None)


STRATEGIES = {"GridSample": OpStrategy(grid_sample, examples=45)}
