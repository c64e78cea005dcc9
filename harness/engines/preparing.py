"""Models in the plain form that most engines need."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from clproof.reference.element_types import value_info
from clproof.reference.evaluation import run_graph
from clproof.reference.expansion import DEFAULT_DOMAINS
from clproof.reference.loading import load
from clproof.reference.ops import OPS
from clproof.reference.shapes import Array
from clproof.reference.subgraphs import reads

Feeds = dict[str, Array]
# Before this version, each constant had to be listed as an input too.
_MIN_IR_VERSION = 4
_WEIGHTS = {"Conv": 1, "ConvInteger": 1, "ConvTranspose": 1, "QLinearConv": 3}


def prepared(model: onnx.ModelProto, feeds: Mapping[str, Array]) -> tuple[onnx.ModelProto, Feeds]:
    """Inputs get fixed shapes, and those that decide shapes become constants.

    Outputs get a type and a rank, but no lengths, which an engine might copy or check.
    """
    outputs = [y.name for y in model.graph.output]
    constants = constants_of(model)
    model, feeds = assembled(model, model.graph.node, feeds, constants, outputs)
    for node in model.graph.node:
        _state_kernel(node, constants | feeds)
    graph = load(model)
    results = run_graph(graph, feeds)
    static = {
        name
        for node in graph.nodes
        for i, name in enumerate(node.inputs)
        if i in OPS[node.op].static
    }
    constants |= {name: x for name, x in feeds.items() if name in static}
    feeds = {name: np.asarray(x) for name, x in feeds.items() if name not in static}
    plain, feeds = assembled(model, model.graph.node, feeds, constants, results)
    for declared, y in zip(plain.graph.output, results.values(), strict=True):
        element = helper.np_dtype_to_tensor_dtype(y.dtype)
        declared.CopyFrom(helper.make_tensor_value_info(declared.name, element, [None] * y.ndim))
    return plain, feeds


def _state_kernel(node: onnx.NodeProto, tensors: Mapping[str, Array]) -> None:
    """A convolution's `kernel_shape` is optional, but exporters write it and engines expect it."""
    if (
        node.op_type in _WEIGHTS
        and (w := tensors.get(node.input[_WEIGHTS[node.op_type]])) is not None
    ):
        others = [attribute for attribute in node.attribute if attribute.name != "kernel_shape"]
        node.ClearField("attribute")
        node.attribute.extend([*others, helper.make_attribute("kernel_shape", w.shape[2:])])


def opset_of(model: onnx.ModelProto) -> int:
    return max(each.version for each in model.opset_import if each.domain in DEFAULT_DOMAINS)


def constants_of(model: onnx.ModelProto) -> Feeds:
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def assembled(
    like: onnx.ModelProto,
    nodes: Sequence[onnx.NodeProto],
    feeds: Mapping[str, Array],
    constants: Mapping[str, Array],
    outputs: Iterable[str],
) -> tuple[onnx.ModelProto, Feeds]:
    """A model in the opsets of `like`, with only what `outputs` need."""
    outputs = list(outputs)
    needed, kept = set(outputs), list[onnx.NodeProto]()
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(reads(node))
            kept.insert(0, node)
    feeds = {name: x for name, x in feeds.items() if name in needed}
    graph = helper.make_graph(
        kept,
        like.graph.name or "model",
        [value_info(name, x) for name, x in feeds.items()],
        list(map(helper.make_empty_tensor_value_info, outputs)),
        [numpy_helper.from_array(x, name) for name, x in constants.items() if name in needed],
        sparse_initializer=[s for s in like.graph.sparse_initializer if s.values.name in needed],
    )
    model = onnx.ModelProto(ir_version=max(like.ir_version, _MIN_IR_VERSION), graph=graph)
    model.opset_import.extend(like.opset_import)
    model.functions.extend(like.functions)
    return model, feeds
