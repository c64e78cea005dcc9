"""Ops that fill a border or a triangle."""

from typing import Any

import numpy as np

from clproof.reference.errors import require, require_choice
from clproof.reference.interval import Values, rearrange
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Array, Shape, integers, limited, only_element, positive_axes

PAD_MODES = ("constant", "edge", "reflect", "wrap")


def pad_axes(
    shape: Shape, pads: Array, axes: Array | None, mode: str
) -> list[tuple[int, range, int]]:
    """For each axis: the padding before, the positions that negative pads leave, and that after."""
    require_choice("mode", mode, PAD_MODES)
    rank, amounts = len(shape), integers("pads", pads)
    named = range(rank) if axes is None else positive_axes(integers("axes", axes), rank)
    require(
        len(amounts) == 2 * len(named), f"pads {amounts} must be two for each of {len(named)} axes"
    )
    padded = [(0, range(length), 0) for length in shape]
    for i, axis in enumerate(named):
        before, after, length = amounts[i], amounts[i + len(named)], shape[axis]
        kept = range(length)[max(-before, 0) : max(length + min(after, 0), 0)]
        total = before + length + after
        require(
            total >= 0, f"pads {before} and {after} remove more than axis {axis} has ({length})"
        )
        require(
            kept or not total or mode == "constant",
            f"{mode} padding finds no element in axis {axis}",
        )
        before = min(max(before, 0), total)
        padded[axis] = (before, kept, total - before - len(kept))
    return padded


def padded_shape(axes: list[tuple[int, range, int]]) -> Shape:
    return limited(tuple(before + len(kept) + after for before, kept, after in axes))


def check_pad_value(shape: Shape) -> None:
    require(shape in ((), (1,)), "constant_value must be a scalar")


def pad(
    x: Values, pads: Array, value: Values = None, axes: Array | None = None, *, mode: str
) -> Values:
    padded = pad_axes(x.shape, pads, axes, mode)
    padded_shape(padded)
    values = [] if value is None or mode != "constant" else [value]
    for given in values:
        check_pad_value(given.shape)

    def move(array: Array, fill: Array | None = None) -> Array:
        if not padded:
            return array
        options: dict[str, Any] = {"mode": mode}
        if fill is not None:
            options["constant_values"] = fill.reshape(())
        cropped = array[tuple(slice(kept.start, kept.stop) for _, kept, _ in padded)]
        return np.pad(cropped, [(before, after) for before, _, after in padded], **options)

    return rearrange(move, x, *values)


def diagonal(shape: Shape, k: Array | None) -> int:
    """Trilu's diagonal, moved to just outside the matrix if it lies further out."""
    require(len(shape) >= 2, "the input needs at least two axes")
    return 0 if k is None else min(max(only_element("k", k), -shape[-2]), shape[-1])


def trilu(x: Values, k: Array | None = None, *, upper: int) -> Values:
    offset = diagonal(x.shape, k)
    return rearrange(lambda array: (np.triu if upper else np.tril)(array, offset), x)


OPS = {
    "Pad": Op(pad, static=(1, 3), moved={"pads": 1, "value": 2}),
    "Trilu": Op(trilu, static=(1,)),
}
