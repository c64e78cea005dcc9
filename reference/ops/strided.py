"""Ops whose result is their input, read from some start with other strides."""

from collections.abc import Sequence

import numpy as np

from clproof.reference.errors import require, require_choice
from clproof.reference.interval import Values, rearrange
from clproof.reference.ops.record import Op
from clproof.reference.shapes import (
    Array,
    Shape,
    broadcast,
    format_shape,
    integers,
    limited,
    positive_axes,
    positive_axis,
)


def permutation(rank: int, perm: Sequence[int] | None) -> Shape:
    order = tuple(reversed(range(rank)) if perm is None else perm)
    require(sorted(order) == list(range(rank)), f"perm {perm} is not an order of {rank} axes")
    return order


def slice_ranges(
    shape: Shape, starts: Array, ends: Array, axes: Array | None, steps: Array | None
) -> list[range]:
    """The positions that Slice keeps along each axis."""
    first, last = integers("starts", starts), integers("ends", ends)
    named = list(range(len(first))) if axes is None else integers("axes", axes)
    strides = [1] * len(first) if steps is None else integers("steps", steps)
    require(
        len(first) == len(last) == len(named) == len(strides),
        "starts, ends, axes and steps must have one length",
    )
    require(0 not in strides, "a step is 0")
    kept = [range(length) for length in shape]
    for i, axis in enumerate(positive_axes(named, len(shape))):
        length, backward = shape[axis], strides[i] < 0
        start, end = (at + length if at < 0 else at for at in (first[i], last[i]))
        # Unlike Python, a backward slice that starts before the axis keeps the first element.
        start = min(max(start, 0), length - backward)
        kept[axis] = range(start, min(max(end, -backward), length - backward), strides[i])
    return kept


def split_lengths(
    length: int, split: Array | None, outputs: int, num_outputs: int | None
) -> list[int]:
    if split is not None:
        require(num_outputs is None, "split and num_outputs exclude each other")
        lengths = integers("split", split)
    elif num_outputs is None:
        lengths = [length // outputs] * outputs
    else:
        require(num_outputs == outputs, f"num_outputs is {num_outputs}, with {outputs} outputs")
        part = -(-length // outputs)
        lengths = [part] * (outputs - 1) + [length - part * (outputs - 1)]
    require(len(lengths) == outputs, f"split has {len(lengths)} lengths for {outputs} outputs")
    require(
        min(lengths) >= 0 and sum(lengths) == length,
        f"an axis of length {length} cannot be split into {lengths}",
    )
    return lengths


def tile_shape(shape: Shape, repeats: Array) -> Shape:
    counts = integers("repeats", repeats)
    require(
        len(counts) == len(shape) and min(counts, default=0) >= 0,
        f"repeats {counts} must be {len(shape)} counts, none negative",
    )
    return limited(tuple(length * count for length, count in zip(shape, counts, strict=True)))


def expand_shape(shape: Shape, wanted: Array) -> Shape:
    return broadcast(shape, limited(tuple(integers("the shape", wanted))))


def block_shuffle(
    shape: Shape, blocksize: int, mode: str, to_space: bool
) -> tuple[Shape, Shape, Shape]:
    """A view of the input in six axes, their new order, and the result's shape."""
    require_choice("mode", mode, ("DCR", "CRD"))
    require(len(shape) == 4, f"the input has shape {format_shape(shape)}; it needs four axes")
    require(blocksize > 0, f"blocksize is {blocksize}; it must be positive")
    (n, c, h, w), b = shape, blocksize
    if to_space:
        require(c % (b * b) == 0, f"{c} channels do not divide into blocks of {b}x{b}")
        c //= b * b
        if mode == "DCR":
            return (n, b, b, c, h, w), (0, 3, 4, 1, 5, 2), (n, c, h * b, w * b)
        return (n, c, b, b, h, w), (0, 1, 4, 2, 5, 3), (n, c, h * b, w * b)
    require(h % b == w % b == 0, f"an image of {h}x{w} does not divide into blocks of {b}x{b}")
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return (n, c, h // b, b, w // b, b), order, (n, c * b * b, h // b, w // b)


def transpose(x: Values, *, perm: Sequence[int] | None = None) -> Values:
    order = permutation(x.ndim, perm)
    return rearrange(lambda array: np.transpose(array, order), x)


def slice_(
    x: Values, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None
) -> Values:
    return _kept(x, slice_ranges(x.shape, starts, ends, axes, steps))


def _kept(x: Values, ranges: Sequence[range]) -> Values:
    index = tuple(
        slice(r.start, None if r.stop < 0 else r.stop, r.step) if r else slice(0) for r in ranges
    )
    return rearrange(lambda array: array[(*index, ...)], x)


def split_ranges(shape: Shape, axis: int, lengths: Sequence[int]) -> list[list[range]]:
    """For each output of Split, the positions that it keeps along each axis."""
    parts, start = [], 0
    for length in lengths:
        parts.append([range(n) for n in shape])
        parts[-1][axis] = range(start, start := start + length)
    return parts


def split(
    x: Values,
    given: Array | None = None,
    *,
    axis: int,
    outputs: int,
    num_outputs: int | None = None,
) -> Values:
    lengths = split_lengths(x.shape[positive_axis(axis, x.ndim)], given, outputs, num_outputs)
    return tuple(_kept(x, ranges) for ranges in split_ranges(x.shape, axis, lengths))


def tile(x: Values, repeats: Array) -> Values:
    tile_shape(x.shape, repeats)
    return rearrange(lambda array: np.tile(array, repeats), x)


def expand(x: Values, wanted: Array) -> Values:
    shape = expand_shape(x.shape, wanted)
    return rearrange(lambda array: np.broadcast_to(array, shape), x)


def _shuffling(to_space: bool) -> Op:
    def compute(x: Values, *, blocksize: int, mode: str = "DCR") -> Values:
        view, order, shape = block_shuffle(x.shape, blocksize, mode, to_space)
        return transpose(x.reshape(view), perm=order).reshape(shape)

    return Op(compute)


OPS = {
    "DepthToSpace": _shuffling(to_space=True),
    "Expand": Op(expand, static=(1,)),
    "Slice": Op(slice_, static=(1, 2, 3, 4), picks=True, moved={"starts": 1, "ends": 2, "axes": 3}),
    "SpaceToDepth": _shuffling(to_space=False),
    "Split": Op(split, static=(1,), moved={"split": 1}, counted=True),
    "Tile": Op(tile, static=(1,)),
    "Transpose": Op(transpose),
}
