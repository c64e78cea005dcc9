"""A Paddle program, whichever form it was saved in."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from clproof.reference.element_types import DTYPES
from clproof.reference.errors import UnsupportedError, require
from clproof.reference.readers.builder import MAX_NODES
from clproof.reference.shapes import DType

MAX_PROGRAM_BYTES = 128 << 20
MAX_VARIABLES = 1_000_000
_MAX_NESTING = 16
# Paddle's own tensors end at 9.
_MAX_RANK = 16
# Every node of an op repeats its name, and those of what it reads.
MAX_NAME = 256

ELEMENT_TYPES = {
    **dict(enumerate(["bool", "int16", "int32", "int64", "float16", "float32", "float64"])),
    **dict(enumerate(["uint8", "int8", "bfloat16", "complex64", "complex128"], 20)),
}
"""By the numbers that .pdmodel and .pdiparams give them."""
_IMPLEMENTED = {dtype.name: dtype for dtype in DTYPES.values()}

Slots: TypeAlias = dict[str | int, list[str]]
"""An op's variables: by the slot's name in a .pdmodel, and by its position in a .json."""


@dataclass(frozen=True)
class Type:
    """A dimension of -1 has any length. An array's type is that of its elements."""

    element: str
    dims: tuple[int, ...]
    is_array: bool = False

    def __post_init__(self) -> None:
        require(len(self.dims) <= _MAX_RANK, f"a tensor has more than {_MAX_RANK} dimensions")
        require(all(abs(n) < 2**63 for n in self.dims), "a dimension does not fit 64 bits")


@dataclass(frozen=True)
class Op:
    """It may write a variable that already has a value, also from within one of its `blocks`."""

    type: str
    name: str
    inputs: Slots
    outputs: Slots
    attributes: dict[str, Any] = field(default_factory=dict)
    blocks: Sequence[Sequence["Op"]] = ()


@dataclass
class Program:
    is_pir: bool
    ops: Sequence[Op] = ()
    types: dict[str, Type] = field(default_factory=dict)
    weights: dict[str, str] = field(default_factory=dict)
    """Like `inputs` and `outputs`, from the name that users know to its variable."""
    inputs: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)


def dtype_of(element: str | int) -> DType:
    name = ELEMENT_TYPES.get(element, f"type {element}") if isinstance(element, int) else element
    if name not in _IMPLEMENTED:
        raise UnsupportedError(f"clproof does not implement tensors of {name}")
    return np.dtype(name)


def within(ops: Iterable[Op]) -> Iterator[Op]:
    """The ops, and those of their blocks."""
    for op in ops:
        yield op
        for block in op.blocks:
            yield from within(block)


def variables(slots: Slots) -> list[str]:
    return [name for names in slots.values() for name in names]


def require_bounded(ops: int, declared: int, depth: int) -> None:
    require(ops <= MAX_NODES, f"it is past the limit of {MAX_NODES:,} ops")
    require(declared <= MAX_VARIABLES, f"it is past the limit of {MAX_VARIABLES:,} variables")
    require(depth <= _MAX_NESTING, f"its blocks nest past the limit of {_MAX_NESTING} levels")
