"""Matrix products whose weights are packed, at 2, 4 or 8 bits, in blocks with a scale each."""

import numpy as np

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy
from clproof.conformance.strategies.quantized import draw_scales
from clproof.reference.shapes import Array, Shape


def _bytes(d: Drawer, shape: Shape) -> Array:
    """With every bit in use, also those that only fill up a block."""
    return (256 * d.uniform(shape)).astype(np.uint8)


def matmul_nbits(d: Drawer) -> Call:
    bits, block_size = d.one_of([4, 4, 8, 2]), d.one_of([32, 16, 32, 16, 64, 128, 256])
    leading: Shape
    if d.large:
        rows, terms, columns = d.one_of([(512, 512, 128), (1, 1024, 1024), (8192, 64, 16)])
        leading, terms = (rows + d.integer(0, 3),), terms + d.integer(0, 17)
        columns += d.integer(0, 65)
    else:
        # A language model has one row while it writes, and many while it reads.
        rows = d.integer(1, 2) if d.few_rows else d.length_or_zero(70 if d.flag() else 4)
        leading = d.one_of([(rows,), (1, rows), (2, rows), ()])
        # On a GPU, sixteen work-items take turns at a line's blocks.
        long = block_size <= 32 and d.rarely(4) != d.few_rows
        terms = block_size * (16 + d.length(20) if long else d.length(max(128 // block_size, 2)))
        terms -= d.integer(0, block_size - 1) * (not d.rarely(3))
        columns = d.length(33 if long else 130)
    blocks, flat = -(-terms // block_size), d.rarely()

    def by_column(x: Array) -> Array:
        return x.ravel() if flat else x

    shape, zeros = (columns, blocks), None
    scales = d.tensor(shape) if d.flag() else draw_scales(d, shape, 1 / 64, d.dtype)
    if kind := d.one_of([None, "packed", "floats"]):
        floats = (d.uniform(shape) * 2**bits).astype(d.dtype)
        packed = _bytes(d, (columns, -(-blocks * bits // 8)))
        zeros = by_column(packed if kind == "packed" else floats)
    a, b = d.tensor((*leading, terms)), _bytes(d, (*shape, block_size * bits // 8))
    bias = d.tensor((columns,)) if d.flag() else None
    attributes = {"K": terms, "N": columns, "bits": bits, "block_size": block_size}
    return Call([a, b, by_column(scales), zeros, None, bias], attributes)


STRATEGIES = {"MatMulNBits": OpStrategy(matmul_nbits)}
