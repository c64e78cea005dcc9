"""Col2Im: each pixel is the sum of what the blocks that cover it hold there."""

from math import prod
from typing import Any

import numpy as np

from clproof.reference.errors import require
from clproof.reference.interval import Values
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Array, Shape, format_shape, integers, limited
from clproof.reference.sums import weighted_sum
from clproof.reference.window import Window


def folding(x: Shape, image: Array, block: Array, **attributes: Any) -> tuple[Window, Shape]:
    """The window that cut the blocks out, and the shape of the result."""
    sides = limited(tuple(integers("image_shape", image)))
    window = Window.over(sides, tuple(integers("block_shape", block)), **attributes)
    taps, blocks = prod(window.kernel), prod(window.positions)
    require(
        len(x) == 3 and x[1] % taps == 0 and x[2] == blocks,
        f"the input is {format_shape(x)}; expected a batch, a multiple of {taps}, and {blocks}",
    )
    return window, limited((x[0], x[1] // taps, *sides))


def col2im(x: Values, image: Array, block: Array, **attributes: Any) -> Values:
    window, shape = folding(x.shape, image, block, **attributes)

    def fold(array: Array) -> Array:
        y = np.zeros(shape, array.dtype)
        blocks = array.reshape((*shape[:2], *window.kernel, *window.positions))
        for tap, positions, covered in window.overlaps():
            y[covered] += blocks[*tap, *positions[1:]]
        return y

    return weighted_sum(fold, x, roundings=prod(window.kernel) - 1)


OPS = {"Col2Im": Op(col2im, static=(1, 2))}
