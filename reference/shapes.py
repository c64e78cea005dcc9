"""Array types, and the shape rules that ops of several families share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from clproof.reference.errors import ModelError, require

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

# Kernels index with 32-bit integers, and step a little past the end before they check.
MAX_ELEMENTS = 2**30

_watcher: ContextVar[Callable[[int], None] | None] = ContextVar("watcher", default=None)


def format_shape(shape: tuple[object, ...]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def limited(shape: Shape) -> Shape:
    """`shape`, unless a tensor of it would be too large to make.

    An op that makes more elements than it reads passes their shape through here first.
    """
    if shape and min(shape) < 0:
        raise ModelError(f"a tensor cannot have the shape {list(shape)}")
    size = prod(map(int, shape))
    if (size or prod(map(int, filter(None, shape)))) > MAX_ELEMENTS:
        raise ModelError(
            f"a tensor of {format_shape(shape)} is past the limit of {MAX_ELEMENTS:,} elements"
        )
    if watcher := _watcher.get():
        watcher(size)
    return shape


@contextmanager
def watching_sizes(watcher: Callable[[int], None]) -> Iterator[None]:
    """`watcher` is told the elements of each shape that is `limited`, and may refuse it too."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def integers(name: str, vector: Array) -> list[int]:
    """A static input that lists numbers."""
    require(vector.ndim == 1, f"{name} must be a vector, not {format_shape(vector.shape)}")
    return list(vector.tolist())


def only_element(name: str, array: Array) -> Any:
    """A static input that is one number."""
    require(array.size == 1, f"{name} must have one element, not {array.size}")
    return array.item()


def positive_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ModelError(f"axis {axis} is out of range for {rank} dimensions")
    return axis % rank


def positive_axes(axes: list[int], rank: int) -> list[int]:
    positive = [positive_axis(axis, rank) for axis in axes]
    require(len(set(positive)) == len(positive), f"axes {axes} name one axis twice")
    return positive


def broadcast(*shapes: Shape) -> Shape:
    # numpy's function makes an array for each shape, which a decoder would feel at every token.
    lengths = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, length in enumerate(shape, -len(shape)):
            if lengths[axis] == 1:
                lengths[axis] = int(length)
            elif length != 1 and length != lengths[axis]:
                raise ModelError(
                    f"shapes {' and '.join(map(format_shape, shapes))} do not broadcast"
                )
    return limited(tuple(lengths))


def per_channel(rank: int) -> Shape:
    """The shape that lines a vector up with the channels of an N, C, ... tensor."""
    return (-1,) + (1,) * (rank - 2)
