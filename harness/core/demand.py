"""What a case will take, estimated before it runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

import onnx
from onnx import numpy_helper, shape_inference

from clproof.harness.core.budget import MIB
from clproof.reference.shapes import Array, Shape

# A further process with the driver in it, less what it shares with the others.
PROCESS_BYTES = 128 * MIB
# Measured over both processes. Most of it is the reference's intervals, in float64.
_BYTES_AN_OPERAND, _BYTES_A_RESULT, _BYTES_KEPT = 80, 170, 8
_MAX_ELEMENTS_OF_A_SHAPE = 16
# With the position of the weights.
_CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "ConvTranspose": 1, "QLinearConv": 3}
# A read of an image feeds 16 multiply-adds of the timed convolution, but 4 or 1 of these.
_DEPTHWISE_COST, _GROUPED_COST = 4, 16
_GEMMS = ("Gemm", "MatMul", "MatMulInteger", "MatMulNBits", "QLinearMatMul")
# What a pool's result costs, and each element that it reads, in multiply-adds of a convolution.
_POOLS = {
    **dict.fromkeys(("AveragePool", "MaxPool"), (0, 16)),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool"), (512, 16)),
    "GlobalLpPool": (512, 256),
    "LpPool": (256, 256),
}


@dataclass(frozen=True)
class Demand:
    memory: int = 0
    """Bytes, of the host and the device together, since on a board they are one."""
    multiply_adds: int = 0
    """What its longest launch amounts to."""


def demand_of(model: onnx.ModelProto, feeds: Mapping[str, Array]) -> Demand:
    """Of running a valid model and judging it node by node. `model` is used up."""
    shapes = _shapes(model, feeds)
    for node in model.graph.node:
        if node.op_type == "MatMulNBits":
            # ONNX cannot infer this result.
            columns = next(each.i for each in node.attribute if each.name == "N")
            shapes[node.output[0]] = (*shapes.get(node.input[0], ())[:-1], columns)
    sizes = {name: prod(shape) for name, shape in shapes.items()}
    judging = (
        _BYTES_AN_OPERAND * sum(sizes.get(name, 0) for name in node.input)
        + _BYTES_A_RESULT * sum(sizes.get(name, 0) for name in node.output)
        for node in model.graph.node
    )
    return Demand(
        max(judging, default=0) + _BYTES_KEPT * sum(sizes.values()),
        max((_multiply_adds(node, shapes) for node in model.graph.node), default=0),
    )


def _shapes(model: onnx.ModelProto, feeds: Mapping[str, Array]) -> dict[str, Shape]:
    """A length that only a run can tell counts as 1."""
    graph = model.graph
    for declared in graph.input:
        if (array := feeds.get(declared.name)) is not None:
            kind = declared.type.tensor_type.elem_type
            declared.type.CopyFrom(onnx.helper.make_tensor_type_proto(kind, array.shape))
            if array.size <= _MAX_ELEMENTS_OF_A_SHAPE:
                graph.initializer.append(numpy_helper.from_array(array, declared.name))
    for tensor in graph.initializer:
        # Inference copies the model twice, and has no use for weights.
        if prod(tensor.dims) > _MAX_ELEMENTS_OF_A_SHAPE:
            tensor.ClearField("raw_data")
    inferred = shape_inference.infer_shapes(model).graph
    return {
        value.name: tuple(max(dim.dim_value, 1) for dim in value.type.tensor_type.shape.dim)
        for value in (*inferred.input, *inferred.value_info, *inferred.output)
    } | {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}


def _multiply_adds(node: onnx.NodeProto, shapes: Mapping[str, Shape]) -> int:
    op, operands = node.op_type, [shapes.get(name, ()) for name in node.input]
    results = prod(shapes.get(node.output[0], ()))
    if op in _CONVOLUTIONS:
        weights = operands[_CONVOLUTIONS[op]]
        groups = next((each.i for each in node.attribute if each.name == "group"), 1)
        # In images, each result of a transposed one visits every tap, whatever the strides.
        inputs = (
            prod(weights[:1]) // max(groups, 1) if op == "ConvTranspose" else prod(weights[1:2])
        )
        cost = 1 if groups == 1 else _DEPTHWISE_COST if inputs == 1 else _GROUPED_COST
        return results * inputs * prod(weights[2:]) * cost
    if op in _GEMMS:
        transposed = any(each.name == "transA" and each.i for each in node.attribute)
        return results * prod(operands[0][:1] if transposed else operands[0][-1:])
    if op in _POOLS:
        window = next((a.ints for a in node.attribute if a.name == "kernel_shape"), operands[0][2:])
        return results * (_POOLS[op][0] + _POOLS[op][1] * prod(window))
    return 0
