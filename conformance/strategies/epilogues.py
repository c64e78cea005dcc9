"""An op that takes an epilogue, followed by an operand of each shape that could be fused."""

from collections.abc import Iterator

import numpy as np
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from clproof.conformance.strategies.drawing import NEWEST_OPSET, Drawer
from clproof.engine.memory.storage import Layout, Precision
from clproof.harness.cases.graph import GraphCase
from clproof.harness.cases.op import Input, OpCase
from clproof.reference import evaluate
from clproof.reference.element_types import value_info

HEADS = ("Add", "Conv", "ConvTranspose", "Gemm", "MatMul")
_MAX_OUTPUTS = 20_000


def with_epilogues(cases: st.SearchStrategy[OpCase]) -> st.SearchStrategy[GraphCase]:
    return _followed(cases).filter(bool).map(lambda followed: followed[0])


def ending_in_activations(precision: Precision, layout: Layout) -> Iterator[GraphCase]:
    """In a drawn chain an activation is seldom last, and later steps can hide its error."""
    x = np.linspace(-6, 6, 252, dtype=np.float32).reshape(1, 4, 7, 9)
    for op in ("Erf", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Sigmoid", "Tanh"):
        head = OpCase("Add", NEWEST_OPSET, [Input(x), Input(x)])
        model = head.model()
        made = model.graph.output.pop().name
        model.graph.node.append(helper.make_node(op, [made], ["activated"], "link"))
        model.graph.output.append(helper.make_empty_tensor_value_info("activated"))
        yield GraphCase.of(model, head.feeds(), precision=precision, layout=layout)


@st.composite
def _followed(draw: st.DrawFn, cases: st.SearchStrategy[OpCase]) -> list[GraphCase]:
    """The op runs once for each operand: a constant along each axis, and a whole tensor.

    The last result is then squared, for a step whose operand is the chain's latest value.
    """
    case = draw(cases)
    precision, layout = case.precision, case.layout
    model, feeds = case.model(), case.feeds()
    (y,) = evaluate(model, feeds).values()
    if y.dtype.kind != "f" or not 0 < y.size <= _MAX_OUTPUTS:
        return []
    d, graph = Drawer(draw, y.dtype, precision, large=False), model.graph
    head = graph.node.pop()
    del graph.output[:]
    along = [(length, *[1] * (y.ndim - axis - 1)) for axis, length in enumerate(y.shape)]
    for i, shape in enumerate([*along, y.shape]):
        name, operand = f"operand{i}", np.asarray(d.tensor(shape))
        if i < y.ndim:
            graph.initializer.append(numpy_helper.from_array(operand, name))
        else:
            graph.input.append(value_info(name, operand))
            feeds[name] = operand
        head.name = head.output[0] = f"head{i}"
        op = d.one_of(["Add", "Sub", "Mul", "PRelu"])
        operands = [head.name, name] if op == "PRelu" else d.permutation([head.name, name])
        graph.node.extend([head, helper.make_node(op, operands, [f"y{i}"], f"link{i}")])
        graph.output.append(helper.make_empty_tensor_value_info(f"y{i}"))
    graph.node.append(helper.make_node("Mul", [graph.output.pop().name] * 2, ["square"], "square"))
    graph.output.append(helper.make_empty_tensor_value_info("square"))
    return [GraphCase.of(model, feeds, precision=precision, layout=layout, guarding=case.guarding)]
