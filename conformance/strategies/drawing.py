"""The draws that every op's strategy is made of. Each shrinks toward its plainest value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import ceil, prod
from typing import Any

import numpy as np
from hypothesis import strategies as st

from clproof.conformance.strategies.choices import Choices
from clproof.reference.shapes import Array, DType, Shape

# Fixed, so that a seed gives the same cases whatever onnx is installed.
NEWEST_OPSET = 22
INTEGERS = ("int32", "int64", "int8", "uint8")
ALL_TYPES = (*INTEGERS, "bool")
# Around the multiples at which vectors, tiles and work-groups end.
_EDGES = [n + step for n in (4, 8, 16, 32, 64, 128, 256, 512, 1024) for step in (-1, 0, 1)]
_SMALL_ELEMENTS = 4096
_LARGE_ELEMENTS = 1 << 19
_FILLS = ("whole", "normal", "scattered", "offset")


@dataclass(frozen=True)
class Call:
    """An attribute that is None or at its default is left out of the node."""

    inputs: Sequence[Array | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int | None = None
    leaves_images: bool = False
    """Whether the image layout may rightly run it in buffers."""


@dataclass(frozen=True)
class OpStrategy:
    draw: Callable[["Drawer"], Call]
    other_types: Sequence[str] = ()
    """The types that the op's kernels take besides floats and halves."""
    examples: int = 60
    floats: bool = True
    """Whether the op takes floats at all."""


class Drawer(Choices):
    """Draws for one case. With `large`, its main tensor should take a MiB or more.

    With `images`, the case should be one that the image layout takes. With `few_rows`, a matrix
    product should be one of a decoder's.
    """

    def __init__(
        self,
        draw: st.DrawFn,
        dtype: DType,
        precision: str,
        large: bool,
        images: bool = False,
        few_rows: bool = False,
    ) -> None:
        super().__init__(draw)
        self.dtype, self.large, self.images, self.few_rows = dtype, large, images, few_rows
        self._storage = dtype if precision == "fp32" else np.dtype(np.float16)
        self._fill = self.one_of(_FILLS)
        self._random = np.random.default_rng(self.integer(0, 2**16))
        self._specials = self.rarely()

    def factor(self, default: float) -> float:
        """A float attribute, as the model will hold it."""
        return float(
            np.float32(self.one_of([default, 1.0, 0.0, -1.0, 2.0, 0.5, -0.3, 1 / 6, 7.25]))
        )

    def length(self, most: int) -> int:
        """From 1 to `most`, often at an edge."""
        edges = [edge for edge in _EDGES if edge <= most]
        if edges and self.rarely(3):
            return self.one_of(edges)
        return self.integer(1, max(most, 1))

    def length_or_zero(self, most: int) -> int:
        return 0 if not (self.large or self.images) and self.rarely(30) else self.length(most)

    def axis(self, rank: int) -> int:
        axis = self.integer(0, rank - 1)
        return axis - rank if self.flag() else axis

    def axes(self, rank: int, least: int = 0) -> list[int]:
        """Some distinct axes in any order, each counted from either end."""
        chosen = self.permutation(range(rank))[: self.integer(min(least, rank), rank)]
        return [axis - rank if self.flag() else axis for axis in chosen]

    def indices(self, shape: Shape, length: int) -> Array:
        """Positions in an axis of `length`, counted from either end."""
        return np.asarray(self._random.integers(-length, max(length, 1), shape, np.int64))

    def uniform(self, shape: Shape) -> Array:
        """Doubles from 0 to 1."""
        return np.asarray(self._random.random(shape))

    def shape(self, min_rank: int = 0, max_rank: int = 5) -> Shape:
        """Any one axis may be long. A large shape has about half a million elements."""
        if self.images and self.large:
            return (1, *(least + self.integer(0, 5) for least in (29, 128, 128)))
        rank = 4 if self.images else self.integer(max(min_rank, self.large), max_rank)
        dims: list[int] = []
        for _ in range(rank):
            # An empty axis counts as 1, which broadcasting or a reduction can make of it.
            room = _SMALL_ELEMENTS // prod(max(length, 1) for length in dims)
            dims.append(self.length_or_zero(min(room, 1025 if self.rarely() else 9)))
        if self.large:
            grown = self.integer(0, rank - 1)
            dims[grown] *= ceil(_LARGE_ELEMENTS / prod(dims))
            dims[grown] += self.integer(0, 3)
        return tuple(dims)

    def shape_with_lines(self, min_rank: int = 0) -> Shape:
        """Often with an axis so long that several work-items share each line along it."""
        if self.large or self.flag():
            return self.shape(min_rank)
        short = [self.length(5) for _ in range(self.integer(0, 2))]
        return tuple(self.permutation([62 + self.length(1025), *short]))

    def broadcast_from(self, shape: Shape) -> Shape:
        """A shape that broadcasts to `shape`."""
        kept = shape[self.integer(0, len(shape)) :] if self.rarely(3) else shape
        return tuple(1 if self.rarely(3) else length for length in kept)

    def tensor(self, shape: Shape, dtype: DType | None = None) -> Array:
        """Bulk data comes from the drawn seed; special values are strewn over it, or drawn."""
        storage, dtype = dtype or self._storage, dtype or self.dtype
        with np.errstate(over="ignore"):
            data = np.asarray(self._bulk(shape, storage)).astype(storage)
        if self._specials and data.size and self.flag():
            # So that a test of few cases still meets each of them.
            specials = self._random.permutation(np.array(_special_values(storage), storage))
            places = self._random.choice(data.size, min(data.size // 2, specials.size), False)
            data.flat[places] = specials[: places.size]
        elif self._specials and data.size:
            for _ in range(self.integer(0, 3)):
                data.flat[self.integer(0, data.size - 1)] = self.one_of(_special_values(storage))
        return data.astype(dtype)

    def _bulk(self, shape: Shape, storage: DType) -> Array:
        random = self._random
        if storage.kind == "b":
            return random.integers(0, 2, shape)
        if self._fill == "whole":
            # Without zeros, so that every term of a sum counts; such sums must be exact.
            return random.choice([1, 2, 3] if storage.kind == "u" else [1, -1, 2, -2, 3], shape)
        if storage.kind != "f":
            return random.integers(
                np.iinfo(storage).min, np.iinfo(storage).max, shape, storage, True
            )
        normal = random.standard_normal(shape)
        if self._fill == "scattered":
            reach = 8 if storage == np.float16 else 24
            return normal * np.exp2(random.integers(-reach, reach // 2, shape))
        if self._fill == "offset":
            return normal + random.choice([-1, 1]) * (30 if storage == np.float16 else 1000)
        return normal


def _special_values(dtype: DType) -> list[Any]:
    if dtype.kind == "b":
        return [False, True]
    if dtype.kind != "f":
        whole = np.iinfo(dtype)
        return [0, whole.max, whole.min, *([-1] if dtype.kind == "i" else [])]
    info = np.finfo(dtype)
    sizes = [0.0, np.inf, info.max, info.smallest_normal, info.smallest_subnormal, 20.0, 100.0]
    return [np.nan, *(sign * size for size in sizes for sign in (1, -1))]
