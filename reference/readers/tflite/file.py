"""The tables of a .tflite file, as plain data.

A FlatBuffer may point at one table or vector any number of times, so all that is read is counted.
"""

import re
import struct
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import tflite

from clproof.reference.errors import ModelError, UnsupportedError, require
from clproof.reference.shapes import Array

MAX_OPERATORS = 50_000
MAX_NESTING = 16
_MAX_LINKS = 8 * MAX_OPERATORS
_MAX_RANK = 16
_SCHEMA_VERSION = 3
# The options by which an operator calls subgraphs, and how often each is written out.
_CALLS = {
    "CALL_ONCE": ("init_subgraph_index",),
    "IF": ("then_subgraph_index", "else_subgraph_index"),
    "STABLEHLO_COMPOSITE": ("decomposition_subgraph_index",),
    "WHILE": ("cond_subgraph_index", "cond_subgraph_index", "body_subgraph_index"),
}


def _names(enum: type) -> dict[int, str]:
    return {code: name for name, code in vars(enum).items() if not name.startswith("_")}


_OPERATORS = _names(tflite.BuiltinOperator)
_TYPES = _names(tflite.TensorType) | {19: "INT2", 20: "UINT4"}
_OPTIONS, _MORE_OPTIONS = _names(tflite.BuiltinOptions), _names(tflite.BuiltinOptions2)
_INDEX_VECTORS = _names(tflite.SparseIndexVector)


class Allowance:
    """The bytes that reading a file may make of it."""

    def __init__(self, file_size: int) -> None:
        self._left = self._limit = 2**27 + 64 * file_size

    def spend(self, size: int) -> None:
        self._left -= size
        require(
            self._left >= 0,
            f"the file unpacks to more than {self._limit >> 20:,} MiB, the limit for its size",
        )


@dataclass(frozen=True, eq=False)
class Quantization:
    """`axis` is None if the whole tensor has one scale and zero point, which are then scalars."""

    scale: Array
    zero: Array
    axis: int | None


@dataclass(frozen=True)
class Level:
    """One axis of a sparse tensor, as it is stored. A dense one has only a size."""

    size: int
    segments: Array | None = None
    indices: Array | None = None


@dataclass(frozen=True)
class Sparsity:
    order: list[int]
    blocked: list[int]
    levels: list[Level]


@dataclass(frozen=True, eq=False)
class Tensor:
    """`dims` has None for a length that may change. No dims may also mean an unknown rank."""

    name: str
    type: str
    shape: tuple[int, ...]
    dims: tuple[int | None, ...]
    data: Array | None
    quantization: Quantization | None
    sparsity: Sparsity | None
    is_variable: bool


@dataclass(frozen=True)
class Operator:
    """An option that the file leaves out is 0. So is an input None."""

    kind: str
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    options: defaultdict[str, Any]


@dataclass(frozen=True)
class Subgraph:
    inputs: list[Tensor]
    outputs: list[Tensor]
    operators: list[Operator]


def parse(contents: bytes, allowance: Allowance) -> dict[int, Subgraph]:
    """The first subgraph, and those that it calls."""
    require(contents[4:8] == b"TFL3", "it is not a TensorFlow Lite model: it lacks the mark TFL3")
    try:
        parser = _Parser(contents, allowance)
        parser.follow(0, ())
    except ModelError:
        raise
    except (struct.error, OverflowError, TypeError, ValueError):
        raise ModelError("this TensorFlow Lite model is cut short or damaged") from None
    return parser.subgraphs


class _Parser:
    def __init__(self, contents: bytes, allowance: Allowance) -> None:
        self._contents, self._allowance = contents, allowance
        self._model = tflite.Model.GetRootAs(contents, 0)
        if (version := self._model.Version()) != _SCHEMA_VERSION:
            raise UnsupportedError(f"its schema has version {version}, not {_SCHEMA_VERSION}")
        self.subgraphs: dict[int, Subgraph] = {}
        self._kind = cache(self._kind_of)
        self._operators = self._links = 0

    def follow(self, index: int, callers: tuple[int, ...]) -> None:
        """Count a subgraph once for each call, as it will be written out."""
        require(index not in callers, f"subgraph {index} calls itself")
        require(len(callers) <= MAX_NESTING, f"its subgraphs nest more than {MAX_NESTING} deep")
        if subgraph := self.subgraphs.get(index):
            self._count(len(subgraph.operators), sum(map(_links, (subgraph, *subgraph.operators))))
        else:
            subgraph = self.subgraphs[index] = self._subgraph(index)
        for operator in subgraph.operators:
            for option in _CALLS.get(operator.kind, ()):
                self.follow(operator.options[option], (*callers, index))

    def _count(self, operators: int, links: int) -> None:
        self._operators += operators
        self._links += links
        require(
            self._operators <= MAX_OPERATORS and self._links <= _MAX_LINKS,
            f"it is past the limit of {MAX_OPERATORS:,} operators, "
            f"or of {_MAX_LINKS:,} inputs and outputs of them",
        )

    def _subgraph(self, index: int) -> Subgraph:
        table = _item(self._model, "Subgraphs", index, "subgraph")

        @cache
        def tensor(number: int) -> Tensor:
            return self._tensor(_item(table, "Tensors", number, "tensor"), f"tensor_{number}")

        def numbers(owner: Any, field: str) -> list[int]:
            vector = self._vector(owner, field)
            self._count(0, len(vector))
            return list(vector.tolist())

        self._count(table.OperatorsLength(), 0)
        operators = [
            Operator(
                self._kind(each.OpcodeIndex()),
                [None if number == -1 else tensor(number) for number in numbers(each, "Inputs")],
                list(map(tensor, numbers(each, "Outputs"))),
                self._options(each),
            )
            for each in map(table.Operators, range(table.OperatorsLength()))
        ]
        inputs, outputs = (list(map(tensor, numbers(table, end))) for end in ("Inputs", "Outputs"))
        return Subgraph(inputs, outputs, operators)

    def _kind_of(self, index: int) -> str:
        code = _item(self._model, "OperatorCodes", index, "operator code")
        number = code.BuiltinCode()
        if number == tflite.BuiltinOperator.CUSTOM:
            return f"{self._text(code.CustomCode())[:200]} (custom)"
        return _OPERATORS.get(number, f"builtin op {number}")

    def _options(self, operator: Any) -> defaultdict[str, Any]:
        options: defaultdict[str, Any] = defaultdict(int)
        for name, union in (
            (_OPTIONS.get(operator.BuiltinOptionsType()), operator.BuiltinOptions),
            (_MORE_OPTIONS.get(operator.BuiltinOptions2Type()), operator.BuiltinOptions2),
        ):
            if table := _member(name, union()):
                for key, field, is_vector in _fields(name):
                    value = self._vector(table, field) if is_vector else getattr(table, field)()
                    options[key] = self._text(value) if isinstance(value, bytes) else value
        return options

    def _tensor(self, table: Any, unnamed: str) -> Tensor:
        name = self._text(table.Name()) or unnamed
        shape, signature = self._axes(table, "Shape"), self._axes(table, "ShapeSignature")
        dims = signature if len(signature) == len(shape) else shape
        return Tensor(
            name,
            _TYPES.get(table.Type(), f"type {table.Type()}"),
            tuple(shape),
            tuple(None if length < 0 else length for length in dims),
            self._data(table.Buffer()),
            self._quantization(table.Quantization(), name, len(shape)),
            self._sparsity(table.Sparsity()),
            table.IsVariable(),
        )

    def _data(self, index: int) -> Array | None:
        if not index:
            return None
        buffer = _item(self._model, "Buffers", index, "buffer")
        # Weights may lie behind the FlatBuffer. An offset of 1 is a writer's placeholder.
        if buffer.Offset() > 1:
            data = np.frombuffer(self._contents, np.uint8, buffer.Size(), buffer.Offset())
            return data if data.size else None
        return buffer.DataAsNumpy() if buffer.DataLength() else None

    def _quantization(self, table: Any, name: str, rank: int) -> Quantization | None:
        if table is None:
            return None
        if table.DetailsType():
            raise UnsupportedError(
                f"tensor {name!r} is quantised in blocks, along several axes or in a custom way, "
                "which clproof does not implement"
            )
        scale, zero = self._vector(table, "Scale"), self._vector(table, "ZeroPoint")
        if not scale.any():
            return None
        require(
            len(zero) in (0, 1, len(scale)),
            f"tensor {name!r} has {len(scale)} scales and {len(zero)} zero points",
        )
        zero = np.broadcast_to(zero if zero.size else 0, scale.shape)
        if len(scale) == 1:
            return Quantization(scale.reshape(()), zero.reshape(()), None)
        # Old converters gave a bias the axis of its weights.
        axis = 0 if rank == 1 else table.QuantizedDimension()
        require(0 <= axis < rank, f"tensor {name!r} is quantised along axis {axis}, which it lacks")
        return Quantization(scale, zero, axis)

    def _sparsity(self, table: Any) -> Sparsity | None:
        if table is None:
            return None
        order, blocked = self._axes(table, "TraversalOrder"), self._axes(table, "BlockMap")
        levels = [_item(table, "DimMetadata", i, "sparse axis") for i in range(len(order))]
        self._count(0, len(levels))
        return Sparsity(order, blocked, list(map(self._level, levels)))

    def _level(self, table: Any) -> Level:
        if table.Format() == tflite.DimensionType.DENSE:
            return Level(table.DenseSize())
        vectors = (
            _member(_INDEX_VECTORS.get(table.ArraySegmentsType()), table.ArraySegments()),
            _member(_INDEX_VECTORS.get(table.ArrayIndicesType()), table.ArrayIndices()),
        )
        require(all(vectors), "a sparse axis lacks its indices")
        return Level(0, *(self._vector(vector, "Values") for vector in vectors))

    def _axes(self, table: Any, field: str) -> list[int]:
        vector = self._vector(table, field)
        require(len(vector) <= _MAX_RANK, f"a tensor has more than {_MAX_RANK} axes")
        return list(vector.tolist())

    def _vector(self, table: Any, field: str) -> Array:
        vector = getattr(table, f"{field}AsNumpy")()
        # The generated code gives 0 for a vector that is left out.
        vector = np.zeros(0, np.int32) if isinstance(vector, int) else vector
        self._allowance.spend(vector.nbytes)
        return vector

    def _text(self, text: bytes | None) -> str:
        self._allowance.spend(4 * len(text or b""))
        return (text or b"").decode(errors="replace")


def _links(owner: Any) -> int:
    return len(owner.inputs) + len(owner.outputs)


def _item(table: Any, field: str, index: int, what: str) -> Any:
    """The generated code checks no index."""
    count = getattr(table, f"{field}Length")()
    require(0 <= index < count, f"it is damaged: it names {what} {index}, and has {count}")
    return getattr(table, field)(index)


def _member(name: str | None, union: Any) -> Any:
    """A union's table, as the class that `name` says."""
    if union is None or name in (None, "NONE"):
        return None
    table = getattr(tflite, str(name))()
    table.Init(union.Bytes, union.Pos)
    return table


@cache
def _fields(table_name: str) -> list[tuple[str, str, bool]]:
    """Each field's name in the schema and in the generated class, and whether it is a vector."""
    table = getattr(tflite, table_name)
    others = re.compile(r"_|Init$|GetRootAs|.*(AsNumpy|Length|IsNone|BufferHasIdentifier)$")
    return [
        (re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower(), name, hasattr(table, f"{name}AsNumpy"))
        for name in vars(table)
        if not others.match(name)
    ]
