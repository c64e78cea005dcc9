"""DeformConv: a convolution whose taps are moved by offsets, and read between pixels."""

from functools import reduce
from itertools import product
from math import prod
from operator import mul
from typing import Any

import numpy as np

from clproof.reference.errors import require
from clproof.reference.interval import Interval, Values, ideal, rearrange
from clproof.reference.ops.conv import conv_window
from clproof.reference.ops.grid import pixel_of
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Array, Shape, format_shape, limited, per_channel
from clproof.reference.sums import dot
from clproof.reference.window import Window

# Offsets are held to this distance, which leaves any image and fits an int.
_FARTHEST = 2.0**29


def deformed_window(
    x: Shape,
    w: Shape,
    offsets: Shape,
    bias: Shape | None = None,
    mask: Shape | None = None,
    *,
    offset_group: int,
    **attributes: Any,
) -> Window:
    window = conv_window(x, w, bias, **attributes)
    require(
        offset_group > 0 and x[1] % offset_group == 0,
        f"{x[1]} channels do not divide into {offset_group} offset groups",
    )
    taps = offset_group * prod(window.kernel)
    for name, given, count in (("offset", offsets, taps * len(w[2:])), ("mask", mask, taps)):
        due = (x[0], count, *window.positions)
        require(given in (None, due), f"{name} must have the shape {format_shape(due)}")
    return window


def deform_conv(
    x: Values,
    w: Values,
    offsets: Values,
    bias: Values = None,
    mask: Values = None,
    **attributes: Any,
) -> Values:
    shapes = (getattr(each, "shape", None) for each in (bias, mask))
    window = deformed_window(x.shape, w.shape, offsets.shape, *shapes, **attributes)
    (batch, channels), rank, group = x.shape[:2], len(window.kernel), attributes["group"]
    sets, taps, places = attributes["offset_group"], prod(window.kernel), prod(window.positions)
    limited((2**rank, batch, channels, taps, places))
    shape = limited((batch, w.shape[0], *window.positions))
    # From here on the axes are: batch, offset group, channel in it, tap, position.
    offsets = offsets.reshape((batch, sets, 1, taps, rank, places))
    pixels, weights, undecided = [], [], ~np.isfinite(ideal(offsets)).all((1, 2, 3, 4))
    for axis, length in enumerate(window.image):
        offset = rearrange(lambda array, at=axis: array[..., at, :], offsets)
        offset = np.minimum(np.maximum(offset, -_FARTHEST), _FARTHEST)
        whole, doubt = pixel_of(np.floor, offset)
        undecided |= doubt.any((1, 2, 3))
        tap, position = (np.indices(box)[axis].ravel() for box in (window.kernel, window.positions))
        first = tap[:, None] * window.dilations[axis] + position * window.strides[axis]
        first = first - window.before[axis] + np.nan_to_num(whole).astype(np.int64)
        pixels.append(
            [np.where((at >= 0) & (at < length), at, length) for at in (first, first + 1)]
        )
        weights.append([1 - (offset - whole), offset - whole])

    def read(array: Array) -> Array:
        with_zeros = np.pad(array, [(0, 0)] * 3 + [(0, 1)] * rank)
        lines = np.indices((*array.shape[:3], 1, 1), sparse=True)[:3]
        return np.stack([with_zeros[*lines, *corner] for corner in product(*pixels)])

    corners = rearrange(read, x.reshape((batch, sets, channels // sets, *window.image)))
    shares = rearrange(lambda *each: np.stack(each), *(reduce(mul, c) for c in product(*weights)))
    samples = dot(lambda a, b: (a * b).sum(0), corners, shares, terms=2**rank)
    if mask is not None:
        samples = samples * mask.reshape((batch, sets, 1, taps, places))
    terms = prod(w.shape[1:])
    y = dot(
        lambda a, b: (b @ a).reshape(shape),
        samples.reshape((batch, group, terms, places)),
        w.reshape((group, w.shape[0] // group, terms)),
        None if bias is None else bias.reshape(per_channel(x.ndim)),
        terms=terms,
    )
    return y.or_anything(undecided.reshape(batch, 1, *shape[2:])) if isinstance(y, Interval) else y


OPS = {"DeformConv": Op(deform_conv, wide=(2,))}
