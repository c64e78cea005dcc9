"""Array types, and the shape rules that ops of several families share."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from clproof.reference.errors import ModelError, require

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]


def format_shape(shape: tuple[object, ...]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def positive_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} is out of range for {rank} dimensions")
    return axis % rank


def positive_axes(axes: list[int], rank: int) -> list[int]:
    positive = [positive_axis(axis, rank) for axis in axes]
    require(len(set(positive)) == len(positive), f"axes {axes} name one axis twice")
    return positive


def broadcast(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(format_shape, shapes))
        raise ModelError(f"shapes {listed} do not broadcast") from None


def per_channel(rank: int) -> Shape:
    """The shape that lines a vector up with the channels of an N, C, ... tensor."""
    return (-1,) + (1,) * (rank - 2)
