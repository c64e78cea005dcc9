"""A value of the ONNX graph that is being written, with numpy's operators to add nodes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike

from clproof.reference.errors import ModelError
from clproof.reference.readers.builder import GraphBuilder, declared
from clproof.reference.shapes import Array, DType, positive_axis

END = 2**63 - 1
"""Past the end of any axis."""
# Shapes and axes are worked out here, so that later ops can take them as attributes.
SMALL = 64

Part: TypeAlias = "int | Tensor | Sequence[int | Tensor]"


@dataclass(frozen=True, eq=False)
class Tensor:
    """`dims` are known for constants and the file's own variables, with -1 for any length."""

    builder: GraphBuilder
    name: str
    dtype: DType
    dims: tuple[int, ...] | None = None

    @classmethod
    def of(cls, builder: GraphBuilder, array: Array, name: str | None = None) -> Tensor:
        return cls(builder, builder.constant(array, name), array.dtype, array.shape)

    @property
    def value(self) -> Array | None:
        """If it is a small constant."""
        array = self.builder.constants.get(self.name)
        return array if array is not None and array.size <= SMALL else None

    @property
    def is_unset(self) -> bool:
        """An empty constant may stand for a value to come, whose type it then takes."""
        return self.value is not None and not self.value.size

    @property
    def shape(self) -> tuple[int, ...]:
        if self.dims is None:
            raise ModelError(f"the file does not give the rank of {self.name!r}")
        return self.dims

    @property
    def rank(self) -> int:
        return len(self.shape)

    def axis(self, axis: int) -> int:
        return positive_axis(axis, self.rank)

    def op(
        self, op: str, *others: Any, dtype: DTypeLike | None = None, **attributes: Any
    ) -> Tensor:
        """A node with this as its first input. Its result has this type, or else `dtype`."""
        return self.ops(op, [self.dtype if dtype is None else dtype], *others, **attributes)[0]

    def ops(
        self, op: str, dtypes: Sequence[DTypeLike], *others: Any, **attributes: Any
    ) -> list[Tensor]:
        inputs = [x.name if isinstance(x, Tensor) else x for x in (self, *others)]
        names = self.builder.ops(op, len(dtypes), *inputs, **attributes)
        return [Tensor(self.builder, y, np.dtype(t)) for y, t in zip(names, dtypes, strict=True)]

    def like(self, other: Any) -> Tensor:
        """A tensor, or a constant, in this one's type."""
        if isinstance(other, Tensor):
            return other.cast(self.dtype)
        return Tensor.of(self.builder, np.asarray(other).astype(self.dtype))

    def cast(self, dtype: DTypeLike) -> Tensor:
        if self.dtype == dtype:
            return self
        if self.value is not None:
            return Tensor.of(self.builder, self.value.astype(dtype))
        return replace(self, name=self.builder.cast(self.name, dtype), dtype=np.dtype(dtype))

    def ints(self, *parts: Part) -> Tensor:
        return vector(self.builder, *parts)

    def sizes(self, start: int = 0, end: int | None = None) -> Tensor:
        return self.op("Shape", dtype=np.int64, start=start or None, end=end).with_rank(1)

    def size(self, axis: int) -> Tensor:
        """As a vector of one number."""
        return self.sizes(axis, axis + 1 or None)

    def with_rank(self, rank: int) -> Tensor:
        return replace(self, dims=(-1,) * rank)

    def scalar(self) -> Tensor:
        if self.value is not None:
            return Tensor.of(self.builder, self.value.reshape(()))
        return self.reshape()

    def arange(self) -> Tensor:
        """The numbers from 0 up to this one."""
        return self.like(0).op("Range", self.scalar(), self.like(1)).with_rank(1)

    def reshape(self, *parts: Part) -> Tensor:
        """A length of 0 is just that, unless another one is -1."""
        inferred = any(isinstance(part, int) and part == -1 for part in parts)
        return self.op("Reshape", self.ints(*parts), allowzero=None if inferred else 1)

    def expand(self, *parts: Part) -> Tensor:
        return self.op("Expand", self.ints(*parts))

    def transpose(self, *perm: int) -> Tensor:
        return self.op("Transpose", perm=perm).with_rank(len(perm))

    def unsqueeze(self, *axes: int) -> Tensor:
        return self.op("Unsqueeze", list(axes)) if axes else self

    def squeeze(self, *axes: int) -> Tensor:
        return self.op("Squeeze", list(axes)) if axes else self

    def slice(self, axis: int, start: Part, end: Part = END) -> Tensor:
        return self.op("Slice", self.ints(start), self.ints(end), [axis])

    def split(self, axis: int, count: int) -> list[Tensor]:
        return self.ops("Split", [self.dtype] * count, axis=axis, num_outputs=count)

    def gather(self, indices: Any, axis: int = 0) -> Tensor:
        return self.op("Gather", indices, axis=axis)

    def reduce(self, op: str, *axes: int, keep: bool = False) -> Tensor:
        """Without `axes`, over all of them."""
        return self.op(f"Reduce{op}", list(axes) or None, keepdims=int(keep))

    def top(self, count: Part, axis: int = -1, largest: bool = True) -> list[Tensor]:
        """Sorted values, and their indices."""
        dtypes = [self.dtype, np.dtype(np.int64)]
        return self.ops("TopK", dtypes, self.ints(count), axis=axis, largest=int(largest))

    def where(self, chosen: Any, otherwise: Any) -> Tensor:
        typed: Tensor = chosen if isinstance(chosen, Tensor) else otherwise
        return self.op("Where", typed.like(chosen), typed.like(otherwise), dtype=typed.dtype)

    def binary(self, op: str, other: Any, **attributes: Any) -> Tensor:
        return self.op(op, self.like(other), **attributes)

    def compare(self, op: str, other: Any) -> Tensor:
        return self.op(op, self.like(other), dtype=bool)

    def clip(self, low: Any, high: Any) -> Tensor:
        return self.op("Clip", *(None if x is None else self.like(x).scalar() for x in (low, high)))

    def __add__(self, other: Any) -> Tensor:
        return self.binary("Add", other)

    def __sub__(self, other: Any) -> Tensor:
        return self.binary("Sub", other)

    def __rsub__(self, other: float) -> Tensor:
        return self.like(other) - self

    def __mul__(self, other: Any) -> Tensor:
        return self.binary("Mul", other)

    def __truediv__(self, other: Any) -> Tensor:
        """Whole numbers stay whole, and are rounded towards zero."""
        return self.binary("Div", other)

    def __lt__(self, other: Any) -> Tensor:
        return self.compare("Less", other)

    def __le__(self, other: Any) -> Tensor:
        return self.compare("LessOrEqual", other)

    def __gt__(self, other: Any) -> Tensor:
        return self.compare("Greater", other)

    def __ge__(self, other: Any) -> Tensor:
        return self.compare("GreaterOrEqual", other)

    def __and__(self, other: Tensor) -> Tensor:
        return self.op("And", other)

    def __invert__(self) -> Tensor:
        return self.op("Not")


class Complex(NamedTuple):
    """A complex tensor, which ONNX's ops do not take."""

    real: Tensor
    imaginary: Tensor


def concat(tensors: Sequence[Tensor], axis: int) -> Tensor:
    first, *others = tensors
    return first.op("Concat", *map(first.like, others), axis=axis) if others else first


def subgraph(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> onnx.GraphProto:
    """End the builder's subgraph. A loop's count and condition, which come first, are scalars."""
    builder = outputs[0].builder
    taken = [declared(x.name, x.dtype, () if at < 2 else None) for at, x in enumerate(inputs)]
    return builder.graph(
        taken, [(y.name, declared(builder.fresh(), y.dtype, None)) for y in outputs]
    )


def vector(builder: GraphBuilder, *parts: Part) -> Tensor:
    """An int64 vector of numbers, and of the elements of tensors. A constant, if they all are."""
    pieces: list[Tensor | list[int]] = []
    for item in (x for part in parts for x in (part if isinstance(part, Sequence) else [part])):
        if isinstance(item, Tensor) and item.value is None:
            flat = item if item.dims and item.rank == 1 else item.op("Reshape", [-1])
            dims = flat.dims or (1 if item.dims == () else -1,)
            pieces.append(replace(flat.cast(np.int64), dims=dims))
            continue
        numbers = np.ravel(np.asarray(item.value if isinstance(item, Tensor) else item)).tolist()
        if pieces and isinstance(pieces[-1], list):
            pieces[-1] += numbers
        else:
            pieces.append(numbers)
    tensors = [
        x if isinstance(x, Tensor) else Tensor.of(builder, np.array(x, np.int64))
        for x in pieces or [[]]
    ]
    lengths = [x.shape[0] for x in tensors]
    return replace(concat(tensors, 0), dims=(-1 if min(lengths) < 0 else sum(lengths),))
