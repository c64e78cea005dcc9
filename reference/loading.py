"""Read an ONNX model into a `Graph`, checking it and normalising old opsets once."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import checker, defs, helper, numpy_helper, shape_inference

from clproof.reference.contrib import converter_for
from clproof.reference.contrib.converter import OPSET, Writer
from clproof.reference.errors import ModelError, UnsupportedError, require
from clproof.reference.expansion import DEFAULT_DOMAINS, expanded, refuse_other_domains
from clproof.reference.files import read_file
from clproof.reference.graph import Body, Graph, InputType, Node
from clproof.reference.ops import OPS
from clproof.reference.schemas import domain_of, schema_of
from clproof.reference.shapes import Array, limited
from clproof.reference.subgraphs import all_nodes, name_of, subgraphs

Model: TypeAlias = str | os.PathLike[str] | onnx.ModelProto

OLDEST_OPSET = 7
_CAST_LIKE = 15
_OTHER_FLOATS = {onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE}


def read(model: Model) -> onnx.ModelProto:
    """The model with its weights, in order, and in terms of the ops that clproof implements."""
    proto = model if isinstance(model, onnx.ModelProto) else read_file(Path(model))
    require(proto.graph.output, "the model has no outputs")
    _opset(proto)
    return expanded(proto)


def load(model: Model) -> Graph:
    proto = read(model)
    if any(map(_stacks_without_a_type, all_nodes(proto.graph.node))):
        with suppress(checker.ValidationError, shape_inference.InferenceError):
            proto = shape_inference.infer_shapes(proto)
    loader = _Loader(proto)
    body = loader.body(proto.graph)
    inputs = {v.name: _input_type(v) for v in proto.graph.input if v.name not in loader.constants}
    return Graph(inputs, loader.constants, body.nodes, body.outputs)


class _Loader:
    """Gathers the constants of all of a model's graphs."""

    def __init__(self, proto: onnx.ModelProto) -> None:
        self._proto, self._opset = proto, _opset(proto)
        self.constants: dict[str, Array] = {}

    def body(self, graph: onnx.GraphProto) -> Body:
        constants = self.constants
        constants |= {tensor.name: _array(tensor) for tensor in graph.initializer}
        constants |= {sparse.values.name: _dense(sparse) for sparse in graph.sparse_initializer}
        inputs, nodes = tuple(v.name for v in graph.input if v.name not in constants), []
        for raw, node in self._nodes(graph):
            if node.op == "Constant":
                constants[node.outputs[0]] = _constant(node)
            elif OPS[node.op].nests:
                bodies = {a.name: self.body(a.g) for a in raw.attribute if a.HasField("g")}
                (node,) = self._normalised(replace(node, attributes={**node.attributes, **bodies}))
                nodes.append(node.capturing())
            else:
                nodes += self._normalised(node)
        outputs = tuple(value.name for value in graph.output)
        require(all(outputs), f"graph {graph.name!r} has an output without a name")
        types = tuple(_input_type(y) if _has_type(y) else None for y in graph.output)
        return Body(inputs, _needed(nodes, outputs), outputs, types)

    def _nodes(self, graph: onnx.GraphProto) -> Iterator[tuple[onnx.NodeProto, Node]]:
        """Each of onnxruntime's own ops gives the nodes that it stands for."""
        for raw in graph.node:
            if converter := converter_for(raw, self._opset):
                with self._writer.converting(raw.op_type, name_of(raw)):
                    given = {attribute.name: _attribute(attribute) for attribute in raw.attribute}
                    written = converter.nodes(self._writer, raw, given)
                yield from ((each, _node(each, OPSET)) for each in written)
            else:
                yield raw, _node(raw, self._opset)

    @cached_property
    def _writer(self) -> Writer:
        nodes = list(all_nodes(self._proto.graph.node))
        names = [name for node in nodes for name in (*node.input, *node.output)]
        for graph in (self._proto.graph, *(graph for node in nodes for graph in subgraphs(node))):
            names += [each.name for each in (*graph.input, *graph.initializer, *graph.output)]
        writer = Writer(names)
        writer.constants, writer.only_float32 = self.constants, not self._has_other_floats
        return writer

    def _normalised(self, node: Node) -> list[Node]:
        """A node of an old opset in the newest form, after any nodes that this form needs."""
        op, old = OPS[node.op], node
        with node.named_in_errors():
            node = op.upgrade(node) if op.upgrade else node
        if node.op == "DequantizeLinear":
            node = replace(node, inputs=tuple(map(self._writer.widened, node.inputs)))
        inputs, attributes, casts = dict(enumerate(node.inputs)), dict(node.attributes), []
        for attribute in sorted(op.moved.keys() & attributes.keys()):
            value, position = np.array(attributes.pop(attribute)), op.moved[attribute]
            whole = value.dtype.kind != "f" or not value.size
            inputs[position] = name = f"{node.outputs[0]}\0{attribute}"
            if position not in op.static and self._has_other_floats:
                # It must have the type of the first input, which only a run can tell.
                name, defaults = f"{name} as float", default_attributes("CastLike", _CAST_LIKE)
                wiring = (name, node.inputs[0]), (inputs[position],)
                casts.append(Node("CastLike", node.name, _CAST_LIKE, *wiring, defaults))
            self.constants[name] = value.astype(np.int64 if whole else np.float32)
        if len(attributes) == len(node.attributes) and node.op == old.op:
            return [node]
        names = tuple(inputs.get(position, "") for position in range(max(inputs) + 1))
        newest = defs.get_schema(node.op).since_version
        if node.op != old.op:
            attributes = default_attributes(node.op, newest) | attributes
        return [*casts, replace(node, inputs=names, attributes=attributes, version=newest)]

    @cached_property
    def _has_other_floats(self) -> bool:
        """Whether any value of the model may be a half or a double."""
        attributes = [a for node in all_nodes(self._proto.graph.node) for a in node.attribute]
        graphs = [self._proto.graph, *(attribute.g for attribute in attributes)]
        types = {a.i if a.name in ("to", "dtype") else a.t.data_type for a in attributes}
        types |= {x.type.tensor_type.elem_type for graph in graphs for x in graph.input}
        types |= {tensor.data_type for graph in graphs for tensor in graph.initializer}
        return bool(types & _OTHER_FLOATS)


def _has_type(value: onnx.ValueInfoProto) -> bool:
    return value.type.tensor_type.elem_type in helper.get_all_tensor_dtypes()


def _stacks_without_a_type(node: onnx.NodeProto) -> bool:
    """A loop that never runs must still give its scan outputs a type."""
    if node.op_type not in ("Loop", "Scan"):
        return False
    scanned = sum(a.i for a in node.attribute if a.name == "num_scan_inputs")
    carried = len(node.input) - (scanned or 1)
    return not all(_has_type(y) for graph in subgraphs(node) for y in graph.output[carried:])


def _opset(proto: onnx.ModelProto) -> int:
    if proto.ir_version > onnx.IR_VERSION:
        raise UnsupportedError(
            f"the model has IR version {proto.ir_version}; the installed onnx package ends at "
            f"{onnx.IR_VERSION}"
        )
    versions = [entry.version for entry in proto.opset_import if entry.domain in DEFAULT_DOMAINS]
    if not versions:
        refuse_other_domains(proto)
    require(versions, "the model names no opset")
    if versions[0] > defs.onnx_opset_version():
        raise UnsupportedError(
            f"the model has opset {versions[0]}; the installed onnx package ends at "
            f"{defs.onnx_opset_version()}"
        )
    return versions[0]


def _node(raw: onnx.NodeProto, opset: int) -> Node:
    name = name_of(raw)
    context = checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    # The checker refuses a version that ONNX has since replaced, though models still hold it.
    replaced = defs.has(raw.op_type, opset) and defs.get_schema(raw.op_type, opset).deprecated
    checked_as = defs.onnx_opset_version() if replaced else opset
    context.opset_imports = dict.fromkeys(DEFAULT_DOMAINS, checked_as)
    try:
        # It knows only ONNX's ops. A converter has checked any other.
        if not domain_of(raw.op_type):
            checker.check_node(_without_bodies(raw), context)
    except checker.ValidationError as error:
        raise ModelError(f"{raw.op_type} node {name!r}: {str(error).splitlines()[0]}") from None
    version, defaults = _schema(raw.op_type, opset)
    given = {attribute.name: _attribute(attribute) for attribute in raw.attribute}
    return Node(raw.op_type, name, version, tuple(raw.input), tuple(raw.output), defaults | given)


def _without_bodies(raw: onnx.NodeProto) -> onnx.NodeProto:
    """The checker knows no name from outside a graph. The nodes in it are checked in their turn."""
    if not subgraphs(raw):
        return raw
    bare, empty = helper.make_node(raw.op_type, raw.input, raw.output), onnx.GraphProto(name="g")
    for a in raw.attribute:
        bare.attribute.append(helper.make_attribute(a.name, empty) if a.HasField("g") else a)
    return bare


@cache
def _schema(op: str, opset: int) -> tuple[int, dict[str, Any]]:
    """The version of `op` in `opset`, and its attributes' defaults."""
    version = schema_of(op, opset).since_version
    if opset < OLDEST_OPSET and version != _schema(op, OLDEST_OPSET)[0]:
        raise UnsupportedError(
            f"{op} of opset {opset} is too old; convert the model to opset {OLDEST_OPSET} or later"
        )
    # The newest schema supplies the defaults of attributes that came later.
    attributes = schema_of(op).attributes | schema_of(op, opset).attributes
    return version, {
        name: _attribute(attribute.default_value)
        for name, attribute in attributes.items()
        if attribute.default_value.type != onnx.AttributeProto.UNDEFINED
    }


def default_attributes(op: str, opset: int) -> dict[str, Any]:
    return dict(_schema(op, opset)[1])


def _attribute(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, onnx.TensorProto):
        return _array(value)
    return _dense(value) if isinstance(value, onnx.SparseTensorProto) else value


def _array(tensor: onnx.TensorProto) -> Array:
    require(
        tensor.data_location != onnx.TensorProto.EXTERNAL,
        f"tensor {tensor.name!r} is stored in another file: pass the model's path instead",
    )
    try:
        return np.array(numpy_helper.to_array(tensor))
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"tensor {tensor.name!r} is damaged: {error}") from None


def _dense(sparse: onnx.SparseTensorProto) -> Array:
    values, indices = _array(sparse.values), _array(sparse.indices)
    dense = np.zeros(limited(tuple(sparse.dims)), values.dtype)
    try:
        if indices.ndim == 1:
            dense.flat[indices] = values
        else:
            dense[tuple(indices.T)] = values
    except (IndexError, ValueError) as error:
        raise ModelError(f"sparse tensor {sparse.values.name!r} is damaged: {error}") from None
    return dense


def _constant(node: Node) -> Array:
    require(len(node.attributes) == 1, f"{node} must have exactly one value")
    ((kind, value),) = node.attributes.items()
    if kind.startswith("value_string"):
        raise UnsupportedError(f"{node}: clproof does not implement strings")
    dtype = {"value_float": np.float32, "value_int": np.int64}.get(kind.removesuffix("s"))
    return np.asarray(value, dtype)


def _input_type(value: onnx.ValueInfoProto) -> InputType:
    tensor = value.type.tensor_type
    if not tensor.elem_type:
        raise UnsupportedError(f"input {value.name!r} is not a tensor")
    dims = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else "?"
        for dim in tensor.shape.dim
    )
    known = tensor.elem_type in helper.get_all_tensor_dtypes()
    require(known, f"input {value.name!r} has type {tensor.elem_type}, which is not one of ONNX's")
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    names = tuple(dim.dim_param for dim in tensor.shape.dim)
    return InputType(dtype, dims if tensor.HasField("shape") else None, names)


def _needed(nodes: list[Node], outputs: tuple[str, ...]) -> tuple[Node, ...]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if wanted.intersection(node.outputs):
            wanted.update(filter(None, node.inputs))
            kept.append(node)
    return tuple(reversed(kept))
