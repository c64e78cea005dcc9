"""Write small .tflite files, for the replays of reports whose models were in that format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import flatbuffers
import numpy as np
import onnx
import tflite
from onnx import helper

from clproof.harness.cases.op import OpCase
from clproof.reference import evaluate
from clproof.reference.loading import read
from clproof.reference.shapes import Array, Shape
from clproof.regressions.replays import op

_ALIGNMENT = 16
# Options are named for their operator, or for a part of its name, but for these.
_OPTIONS = {
    name.removesuffix("Options").upper(): name
    for name in vars(tflite.BuiltinOptions)
    if name.endswith("Options")
} | {
    **dict.fromkeys(("MEAN", "SUM", "REDUCE"), "ReducerOptions"),
    "COMPOSITE": "StableHLOCompositeOptions",
    "CONV3DTRANSPOSE": "Conv3DOptions",
}


@dataclass(frozen=True)
class Table:
    """One of the schema's tables. A field is a number, a text, an array, or more tables."""

    name: str
    fields: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Tensor:
    """`data` is written unless the tensor is an input. `fields` go into its table as they are."""

    shape: Shape = ()
    dtype: str = "float32"
    data: Array | None = None
    name: str = ""
    scale: float | Sequence[float] = ()
    zero: int | Sequence[int] = 0
    axis: int = 0
    fields: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Array, **more: Any) -> "Tensor":
        return cls(data.shape, data.dtype.name, data, **more)


@dataclass(frozen=True)
class Operator:
    """A `kind` that is not built in is a custom op."""

    kind: str
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    options: Mapping[str, Any] = field(default_factory=dict)
    intermediates: Sequence[Tensor] = ()


@dataclass(frozen=True)
class Subgraph:
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    operators: Sequence[Operator]


def written(*subgraphs: Subgraph, by_offset: bool = False) -> bytes:
    """`by_offset` puts the weights behind the FlatBuffer, as in a model of over 2 GiB."""
    kinds = list(dict.fromkeys(each.kind for graph in subgraphs for each in graph.operators))
    blocks: list[bytes] = []
    tables = [_subgraph(graph, kinds, blocks) for graph in subgraphs]

    def model(buffers: list[dict[str, Any]]) -> bytes:
        fields = {"version": 3, "operator_codes": list(map(_code, kinds)), "subgraphs": tables}
        return finished(Table("Model", fields | {"buffers": [Table("Buffer", x) for x in buffers]}))

    def behind(start: int) -> bytes:
        starts = np.cumsum([start, *(len(_aligned(block)) for block in blocks)]).tolist()
        places = [{"offset": at, "size": len(x)} for at, x in zip(starts, blocks, strict=False)]
        return _aligned(model([{}, *places]))

    if by_offset:
        return behind(len(behind(_ALIGNMENT))) + b"".join(map(_aligned, blocks))
    return model([{}, *({"data": np.frombuffer(block, np.uint8)} for block in blocks)])


def through_reader(*subgraphs: Subgraph) -> onnx.ModelProto:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "model.tflite")).write_bytes(written(*subgraphs))
        return read(path)


def op_case(kind: str, graph: Subgraph) -> OpCase:
    """The one node of this `kind` that the reader makes of a file, with what it is given there."""
    model = through_reader(graph)
    (node,) = (each for each in model.graph.node if each.op_type == kind)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, node.input))
    del model.graph.output[: len(graph.outputs)]
    values = evaluate(model, feeds_of(graph))
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    attributes |= {name: x.decode() for name, x in attributes.items() if isinstance(x, bytes)}
    return op(kind, *(values[name] for name in node.input), **attributes)


def feeds_of(graph: Subgraph) -> dict[str, Array]:
    return {x.name or f"tensor{i}": np.asarray(x.data) for i, x in enumerate(graph.inputs)}


def finished(model: Table) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(_built(builder, model, {}), b"TFL3")
    return bytes(builder.Output())


def _aligned(block: bytes) -> bytes:
    return block + bytes(-len(block) % _ALIGNMENT)


def _code(kind: str) -> Table:
    code = getattr(tflite.BuiltinOperator, kind, tflite.BuiltinOperator.CUSTOM)
    fields = {"builtin_code": code, "deprecated_builtin_code": min(code, 127)}
    # LiteRT never released its first version.
    fields["version"] = 2 if kind == "BROADCAST_TO" else 1
    custom = code == tflite.BuiltinOperator.CUSTOM
    return Table("OperatorCode", fields | ({"custom_code": kind} if custom else {}))


def _subgraph(graph: Subgraph, kinds: list[str], blocks: list[bytes]) -> Table:
    numbers: dict[Tensor, int] = {}

    def numbered(tensors: Sequence[Tensor | None]) -> Array:
        listed = [numbers.setdefault(x, len(numbers)) if x else -1 for x in tensors]
        return np.array(listed, np.int32)

    def operator(each: Operator) -> Table:
        fields: dict[str, Any] = {"opcode_index": kinds.index(each.kind)}
        for end in ("inputs", "outputs", "intermediates"):
            fields[end] = numbered(getattr(each, end))
        if each.options:
            name = _OPTIONS[max((x for x in _OPTIONS if x in each.kind.replace("_", "")), key=len)]
            later = "" if hasattr(tflite.BuiltinOptions, name) else "2"
            union = getattr(tflite, f"BuiltinOptions{later}")
            fields[f"builtin_options{later}_type"] = getattr(union, name)
            fields[f"builtin_options{later}"] = Table(name, each.options)
        return Table("Operator", fields)

    def tensor(x: Tensor) -> Table:
        fields = {
            "name": x.name or f"tensor{numbers[x]}",
            "shape": np.array(x.shape, np.int32),
            "type": getattr(tflite.TensorType, x.dtype.upper()),
        }
        if x.data is not None and x not in graph.inputs:
            blocks.append(x.data.tobytes())
            fields["buffer"] = len(blocks)
        if (scale := np.array(x.scale, np.float32).ravel()).size:
            zero = np.zeros(scale.shape, np.int64) + x.zero
            scaling = {"scale": scale, "zero_point": zero, "quantized_dimension": x.axis}
            fields["quantization"] = Table("QuantizationParameters", scaling)
        return Table("Tensor", fields | dict(x.fields))

    ends = {"inputs": numbered(graph.inputs), "outputs": numbered(graph.outputs)}
    operators = list(map(operator, graph.operators))
    return Table("SubGraph", ends | {"operators": operators, "tensors": list(map(tensor, numbers))})


def _built(builder: Any, value: Any, done: dict[int, int]) -> Any:
    """A table that stands in several places is written once, as FlatBuffers allows."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        builder.Prep(_ALIGNMENT, value.nbytes)
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [_built(builder, table, done) for table in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    if not isinstance(value, Table):
        return value
    if id(value) not in done:
        fields = {name: _built(builder, each, done) for name, each in value.fields.items()}
        getattr(tflite, f"{value.name}Start")(builder)
        for name, each in fields.items():
            getattr(tflite, f"{value.name}Add{name.title().replace('_', '')}")(builder, each)
        done[id(value)] = getattr(tflite, f"{value.name}End")(builder)
    return done[id(value)]
