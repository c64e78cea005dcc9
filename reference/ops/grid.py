"""GridSample. Each tap is padded by itself, and the grid stays in float in every precision."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import product
from operator import mul

import numpy as np

from clproof.reference.errors import require, require_choice
from clproof.reference.graph import Node
from clproof.reference.interval import Interval, Values, rearrange, where
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Array, Shape, format_shape, limited
from clproof.reference.sums import dot

# How many pixels each mode reads along an axis.
TAPS = {"nearest": 1, "linear": 2, "cubic": 4}
# In the order of the enum in kernels/grid.cl.
PADDINGS = ("zeros", "border", "reflection")
# Positions are held to this distance, where floats stop telling pixels apart. NaN is the lowest.
_FARTHEST = 2.0**24


def sampled_shape(x: Shape, grid: Shape, mode: str, padding_mode: str) -> Shape:
    require_choice("mode", mode, TAPS)
    require_choice("padding_mode", padding_mode, PADDINGS)
    require(len(x) > 2 and all(x[2:]), f"an input of {format_shape(x)} has no pixels")
    require(
        len(grid) == len(x) and (grid[0], grid[-1]) == (x[0], len(x) - 2),
        f"a grid of {format_shape(grid)} does not fit an input of {format_shape(x)}",
    )
    return limited((*x[:2], *grid[1:-1]))


def _position(coordinate: Values, length: int, align_corners: bool) -> Values:
    position = (coordinate + 1) * ((length - align_corners) / 2) - (0 if align_corners else 0.5)
    position = where(np.isnan(position), -_FARTHEST, position)
    if isinstance(position, Interval):
        position = replace(position, nan=np.zeros(position.shape, bool))
    return np.minimum(np.maximum(position, -_FARTHEST), _FARTHEST)


def pixel_of(step: Callable[[Array], Array], position: Values) -> tuple[Array, Array]:
    """The pixel that `position` rounds to, and where a device may find another."""
    if not isinstance(position, Interval):
        return step(position), np.zeros(position.shape, bool)
    pixel = step(position.ideal)
    return pixel, (step(position.low) != pixel) | (step(position.high) != pixel)


def _weights(t: Values, taps: int) -> list[Values]:
    """For a position that lies `t` past a pixel. The cubic is Keys's, with a = -0.75."""
    if taps == TAPS["linear"]:
        return [1 - t, t]
    near = [(1.25 * d - 2.25) * d * d + 1 for d in (t, 1 - t)]
    far = [((-0.75 * d + 3.75) * d - 6) * d + 3 for d in (t + 1, 2 - t)]
    return [far[0], *near, far[1]]


def _padded(pixel: Array, length: int, padding_mode: str, align_corners: bool) -> Array:
    """The pixel that stands in for each. `length` names a zero."""
    if padding_mode == "zeros":
        return np.where((pixel < 0) | (pixel >= length), length, pixel)
    if padding_mode == "border" or length == 1:
        return np.clip(pixel, 0, length - 1)
    period = 2 * (length - align_corners)
    pixel = pixel % period
    return np.where(pixel < length, pixel, period - pixel - (not align_corners))


def grid_sample(
    x: Values, grid: Values, *, mode: str, padding_mode: str, align_corners: int
) -> Values:
    shape, taps = sampled_shape(x.shape, grid.shape, mode, padding_mode), TAPS[mode]
    pixels, weights, undecided = [], [], np.zeros((), bool)
    for axis, length in enumerate(x.shape[2:]):
        # The grid lists the last axis first.
        coordinate = rearrange(lambda array, at=-1 - axis: array[:, None, ..., at], grid)
        position = _position(coordinate, length, bool(align_corners))
        pixel, doubt = pixel_of(np.rint if taps == 1 else np.floor, position)
        undecided = undecided | doubt
        if taps > 1:
            weights.append(_weights(position - pixel, taps))
        first = pixel.astype(np.int64) - (taps - 1) // 2
        pixels.append(
            [_padded(first + i, length, padding_mode, bool(align_corners)) for i in range(taps)]
        )

    def read(array: Array) -> Array:
        with_zeros = np.pad(array, [(0, 0)] * 2 + [(0, 1)] * len(pixels))
        lines = np.indices(shape, sparse=True)[:2]
        return np.stack([with_zeros[*lines, *tap] for tap in product(*pixels)])

    y = rearrange(read, x)
    if taps == 1:
        y = y.reshape(shape)
    else:
        each = [reduce(mul, tap) for tap in product(*weights)]
        stacked = rearrange(lambda *arrays: np.stack(arrays), *each)
        y = dot(lambda a, b: (a * b).sum(0), y, stacked, terms=len(each))
    return y.or_anything(undecided) if isinstance(y, Interval) else y


def _modes_renamed_in_20(node: Node) -> Node:
    mode = node.attributes["mode"]
    mode = mode.removeprefix("bi") if node.version < 20 else mode
    return replace(node, attributes={**node.attributes, "mode": mode})


OPS = {"GridSample": Op(grid_sample, wide=(1,), upgrade=_modes_renamed_in_20)}
