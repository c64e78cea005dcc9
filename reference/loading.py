"""Read an ONNX model into a `Graph`, checking it and normalising old opsets once."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import checker, defs, helper, numpy_helper

from clproof.reference.errors import ModelError, UnsupportedError, require
from clproof.reference.expansion import DEFAULT_DOMAINS, expanded, refuse_other_domains
from clproof.reference.files import read_file
from clproof.reference.graph import Graph, InputType, Node
from clproof.reference.ops import OPS
from clproof.reference.shapes import Array, limited

Model: TypeAlias = str | os.PathLike[str] | onnx.ModelProto

OLDEST_OPSET = 11


def read(model: Model) -> onnx.ModelProto:
    """The model with its weights, in terms of the ops that clproof implements."""
    proto = model if isinstance(model, onnx.ModelProto) else read_file(Path(model))
    require(proto.graph.output, "the model has no outputs")
    return expanded(proto, _opset(proto))


def load(model: Model) -> Graph:
    proto = read(model)
    opset = _opset(proto)
    constants = {tensor.name: _array(tensor) for tensor in proto.graph.initializer}
    constants |= {sparse.values.name: _dense(sparse) for sparse in proto.graph.sparse_initializer}
    inputs = {v.name: _input_type(v) for v in proto.graph.input if v.name not in constants}

    nodes, defined = [], {"", *constants, *inputs}
    for raw in proto.graph.node:
        node = _node(raw, opset)
        for name in node.inputs:
            require(
                name in defined,
                f"{node} reads {name!r} before anything has made it: "
                "the graph is cyclic, out of order or incomplete",
            )
        for name in filter(None, node.outputs):
            require(name not in defined, f"{node} makes {name!r}, which already exists")
            defined.add(name)
        if node.op == "Constant":
            constants[node.outputs[0]] = _constant(node)
        else:
            nodes.append(_normalised(node, constants))

    outputs = tuple(value.name for value in proto.graph.output)
    for name in outputs:
        require(name and name in defined, f"nothing makes the model's output {name!r}")
    return Graph(inputs, constants, _needed(nodes, outputs), outputs)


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
    name = raw.name or next(iter(raw.output), "")
    context = checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    # The checker refuses a version that ONNX has since replaced, though models still hold it.
    replaced = defs.has(raw.op_type, opset) and defs.get_schema(raw.op_type, opset).deprecated
    checked_as = defs.onnx_opset_version() if replaced else opset
    context.opset_imports = dict.fromkeys(DEFAULT_DOMAINS, checked_as)
    try:
        checker.check_node(raw, context)
    except checker.ValidationError as error:
        raise ModelError(f"{raw.op_type} node {name!r}: {str(error).splitlines()[0]}") from None
    version, defaults = _schema(raw.op_type, opset)
    given = {attribute.name: _attribute(attribute) for attribute in raw.attribute}
    return Node(raw.op_type, name, version, tuple(raw.input), tuple(raw.output), defaults | given)


@cache
def _schema(op: str, opset: int) -> tuple[int, dict[str, Any]]:
    """The version of `op` in `opset`, and its attributes' defaults."""
    version = defs.get_schema(op, opset).since_version
    if opset < OLDEST_OPSET and op != "Constant" and version != _schema(op, OLDEST_OPSET)[0]:
        raise UnsupportedError(
            f"{op} of opset {opset} is too old; convert the model to opset {OLDEST_OPSET} or later"
        )
    # The newest schema supplies the defaults of attributes that came later.
    attributes = defs.get_schema(op).attributes | defs.get_schema(op, opset).attributes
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


def _normalised(node: Node, constants: dict[str, Array]) -> Node:
    """Rewrite a node of an old opset in the newest form; `constants` may gain an entry."""
    op = OPS[node.op]
    with node.named_in_errors():
        node = op.upgrade(node) if op.upgrade else node
    inputs, attributes = dict(enumerate(node.inputs)), dict(node.attributes)
    for attribute in op.moved.keys() & attributes.keys():
        value = np.array(attributes.pop(attribute))
        whole = value.dtype.kind != "f" or not value.size
        inputs[op.moved[attribute]] = name = f"{node.outputs[0]}\0{attribute}"
        constants[name] = value.astype(np.int64 if whole else np.float32)
    if len(attributes) == len(node.attributes):
        return node
    names = tuple(inputs.get(position, "") for position in range(max(inputs) + 1))
    newest = defs.get_schema(node.op).since_version
    return replace(node, inputs=names, attributes=attributes, version=newest)


def _needed(nodes: list[Node], outputs: tuple[str, ...]) -> tuple[Node, ...]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if wanted.intersection(node.outputs):
            wanted.update(filter(None, node.inputs))
            kept.append(node)
    return tuple(reversed(kept))
