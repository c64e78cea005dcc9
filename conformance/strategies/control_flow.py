"""Graphs with If, Loop and Scan, whose bodies are layers of the other graphs."""

from collections.abc import Callable
from dataclasses import replace
from itertools import starmap

import numpy as np
import onnx
from hypothesis import strategies as st
from onnx import TensorProto, helper

from clproof.conformance.strategies.drawing import Drawer
from clproof.conformance.strategies.graphs import KEEPING_SHAPES, GraphDrawer, Value, as_case, conv
from clproof.engine.memory.storage import FLOAT, Layout, Precision
from clproof.harness.cases.graph import GraphCase

_MAX_DEPTH = 2
_TENSOR = helper.make_tensor_type_proto(TensorProto.FLOAT, [None] * 4)
_NUMBER, _COUNT, _TRUTH = (
    helper.make_tensor_type_proto(element, [])
    for element in (TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL)
)
_Typed = dict[str, onnx.TypeProto]


def _graph(g: GraphDrawer, inputs: _Typed, fill: Callable[[], _Typed]) -> onnx.GraphProto:
    """`fill` adds the nodes and gives the outputs."""
    outer, values, g.nodes = g.nodes, list(g.values), []
    taken, made = (list(starmap(helper.make_value_info, x.items())) for x in (inputs, fill()))
    graph, g.nodes, g.values = helper.make_graph(g.nodes, "body", taken, made), outer, values
    return graph


def _layers(g: GraphDrawer, x: Value, depth: int) -> str:
    """They may read any earlier value of the graphs round them."""
    g.values.append(x)
    for _ in range(g.d.integer(0, 2)):
        nests = depth < _MAX_DEPTH and g.d.rarely(3)
        x = g.d.one_of(_NESTING)(g, x, depth + 1) if nests else g.d.one_of(KEEPING_SHAPES)(g, x)
        g.values.append(x)
    return g.add("Identity", x.name) if g.d.flag() else g.add("Neg", x.name)


def _condition(g: GraphDrawer, x: Value) -> str:
    """It follows from the data, from a shape, or from a parameter."""
    match g.d.one_of(["data", "shape", "parameter"]):
        case "data":
            mean = g.add("ReduceMean", x.name, keepdims=0)
            return g.add("Less", mean, g.constant(np.array(0, FLOAT)))
        case "shape":
            width = g.add("Squeeze", g.add("Shape", x.name, start=3))
            return g.add("Less", width, g.constant(np.array(g.d.integer(1, 9), np.int64)))
        case _:
            return g.add("Less", g.parameter(), g.parameter())


def if_(g: GraphDrawer, x: Value, depth: int) -> Value:
    condition = _condition(g, x)
    then, otherwise = (_graph(g, {}, lambda: {_layers(g, x, depth): _TENSOR}) for _ in range(2))
    return replace(x, name=g.add("If", condition, then_branch=then, else_branch=otherwise))


def loop(g: GraphDrawer, x: Value, depth: int) -> Value:
    """It ends by its trip count, by its condition, or by the first of both."""
    d, (number, going, state) = g.d, (f"{name}{g.count}" for name in ("number", "going", "state"))
    end, most = d.one_of(["trips", "condition", "both"]), np.array(d.integer(0, 3), np.int64)
    trips = "" if end == "condition" else g.constant(most)
    first = "" if end == "trips" else _condition(g, x) if d.flag() else g.constant(np.array(True))

    def fill() -> _Typed:
        y = _layers(g, replace(x, name=state), depth)
        if d.flag():
            y = g.add("Add", y, g.add("Cast", number, to=TensorProto.FLOAT))
        if end == "condition":
            again = g.add("Less", number, g.constant(most))
        else:
            again = _condition(g, replace(x, name=y)) if end == "both" else g.add("Identity", going)
        return {again: _TRUTH, y: _TENSOR, g.add("ReduceMax", y, keepdims=0): _NUMBER}

    body = _graph(g, {number: _COUNT, going: _TRUTH, state: _TENSOR}, fill)
    y = g.add("Loop", trips, first, x.name, body=body)
    g.nodes[-1].output.append(peaks := f"{y}_peaks")
    return replace(x, name=g.add("Add", y, g.add("ReduceSum", peaks)))


def scan(g: GraphDrawer, x: Value, depth: int) -> Value:
    d, (state, part) = g.d, (f"{name}{g.count}" for name in ("state", "part"))
    taken, made = d.axis(5), d.axis(5)
    parts = [g.add("Unsqueeze", g.peer(x).name, g.whole(taken)) for _ in range(d.integer(1, 3))]
    stack = g.add("Concat", *parts, axis=taken)

    def fill() -> _Typed:
        y = _layers(g, replace(x, name=g.add("Sub", state, part)), depth)
        return {y: _TENSOR, g.add("Mul", y, part): _TENSOR}

    y = g.add(
        "Scan",
        x.name,
        stack,
        body=_graph(g, {state: _TENSOR, part: _TENSOR}, fill),
        num_scan_inputs=1,
        scan_input_axes=[taken],
        scan_input_directions=[d.integer(0, 1)],
        scan_output_axes=[made],
        scan_output_directions=[d.integer(0, 1)],
    )
    g.nodes[-1].output.append(steps := f"{y}_steps")
    first = g.add("Gather", steps, g.constant(np.array(0, np.int64)), axis=made)
    return replace(x, name=g.add("Add", y, first))


_NESTING: list[Callable[[GraphDrawer, Value, int], Value]] = [if_, loop, scan]


@st.composite
def control_flow_cases(draw: st.DrawFn, precision: Precision, layout: Layout) -> GraphCase:
    d = Drawer(draw, FLOAT, precision, large=False)
    g = GraphDrawer(d)
    for _ in range(d.integer(1, 2)):
        if d.flag():
            g.values.append(conv(g, g.values[-1]))
        g.values.append(d.one_of(_NESTING)(g, g.values[-1], 1))
    return as_case(g, precision, layout, one_output_in=3, runs=[1, 2])
