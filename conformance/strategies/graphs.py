"""Graphs over tensors of N, C, H, W, of which only C is fixed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import onnx
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from clproof.conformance.strategies.drawing import NEWEST_OPSET, Drawer
from clproof.engine.memory.guards import Guarding
from clproof.engine.memory.storage import FLOAT, Layout, Precision
from clproof.harness.cases.graph import GraphCase
from clproof.reference.shapes import Array, Shape
from clproof.reference.subgraphs import all_nodes

_MAX_CHANNELS = 20
_ACTIVATIONS = ("Relu", "Sigmoid", "HardSwish", "HardSigmoid", "LeakyRelu", "Tanh", "Erf", "Elu")


@dataclass(frozen=True)
class Value:
    name: str
    channels: int
    plane: tuple[str, ...] = ()
    """What has been done to the input's height and width. Equal histories give equal sizes."""


class GraphDrawer:
    def __init__(self, d: Drawer) -> None:
        self.d = d
        self.nodes: list[onnx.NodeProto] = []
        self.count = 0
        """Of all nodes so far, those in other nodes too."""
        self.constants: dict[str, Array] = {}
        self.fed: dict[str, Shape] = {}
        """The inputs besides x."""
        self.values = [Value("x", d.length(_MAX_CHANNELS // 2))]

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op.lower()}{self.count}"
        self.count += 1
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def constant(self, array: Array) -> str:
        self.constants[name := f"c{len(self.constants)}"] = array
        return name

    def whole(self, *numbers: int) -> str:
        return self.constant(np.array(numbers, np.int64))

    def parameter(self, *shape: int) -> str:
        """A constant; one that must first be folded; or an input."""
        kind = self.d.one_of(["constant"] * 4 + ["folded", "fed"])
        if kind == "fed":
            self.fed[name := f"p{len(self.fed)}"] = shape
            return name
        name = self.constant(self.d.tensor(shape))
        if kind == "folded":
            name = self.add("Squeeze", self.add("Unsqueeze", name, self.whole(0)), self.whole(0))
            name = self.add("Neg", name)
        return name

    def peer(self, x: Value, *, channels: bool = True) -> Value:
        """A value of the same size, and perhaps the same value."""
        fitting = (v for v in self.values if v.plane == x.plane)
        return self.d.one_of([v for v in fitting if not channels or v.channels == x.channels][::-1])


def activation(g: GraphDrawer, x: Value) -> Value:
    return replace(x, name=g.add(g.d.one_of(_ACTIVATIONS), x.name))


def clip(g: GraphDrawer, x: Value) -> Value:
    ends = (g.parameter() if g.d.flag() else "" for _ in range(2))
    return replace(x, name=g.add("Clip", x.name, *ends))


def arithmetic(g: GraphDrawer, x: Value) -> Value:
    op = g.d.one_of(["Add", "Mul", "Sub", "Div", "PRelu"])
    shapes = [(), (1,), (x.channels, 1, 1), (1, x.channels, 1, 1)]
    other = g.peer(x).name if g.d.flag() else g.parameter(*g.d.one_of(shapes))
    operands = [x.name, other] if op == "PRelu" else g.d.permutation([x.name, other])
    return replace(x, name=g.add(op, *operands))


def batch_normalization(g: GraphDrawer, x: Value) -> Value:
    scale, bias, mean = (g.parameter(x.channels) for _ in range(3))
    variance = g.constant(np.abs(g.d.tensor((x.channels,))))
    return replace(x, name=g.add("BatchNormalization", x.name, scale, bias, mean, variance))


def conv(g: GraphDrawer, x: Value) -> Value:
    groups = g.d.one_of([1, x.channels, 2 - x.channels % 2])
    channels = x.channels if groups == x.channels > 1 else groups * g.d.length(_MAX_CHANNELS // 2)
    size, stride = g.d.one_of([1, 3]), g.d.one_of([1, 1, 2])
    weights = g.parameter(channels, x.channels // groups, size, size)
    bias = [g.parameter(channels)] if g.d.flag() else []
    attributes = {"group": groups, "strides": [stride] * 2, "auto_pad": "SAME_UPPER"}
    name = g.add("Conv", x.name, weights, *bias, **attributes)
    return Value(name, channels, x.plane + ("halved",) * (stride == 2))


def upsampling(g: GraphDrawer, x: Value) -> Value:
    if x.plane.count("doubled") > x.plane.count("halved"):
        return pool(g, x)
    if x.channels <= _MAX_CHANNELS // 2 and g.d.rarely():
        # No kernel for images does this.
        scales = g.constant(np.array([1, 2, 1, 1], FLOAT))
        return Value(g.add("Resize", x.name, "", scales), 2 * x.channels, x.plane)
    plane = (*x.plane, "doubled")
    if g.d.flag():
        scales, mode = g.constant(np.array([1, 1, 2, 2], FLOAT)), g.d.one_of(["nearest", "linear"])
        return Value(g.add("Resize", x.name, "", scales, mode=mode), x.channels, plane)
    channels = g.d.length(_MAX_CHANNELS // 2)
    weights = g.parameter(x.channels, channels, 2, 2)
    return Value(g.add("ConvTranspose", x.name, weights, strides=[2, 2]), channels, plane)


def pool(g: GraphDrawer, x: Value) -> Value:
    op, window = g.d.one_of(["MaxPool", "AveragePool"]), [2, 2]
    name = g.add(op, x.name, kernel_shape=window, strides=window, auto_pad="SAME_UPPER")
    return Value(name, x.channels, (*x.plane, "halved"))


def gate(g: GraphDrawer, x: Value) -> Value:
    weights = g.add("HardSigmoid", g.add("GlobalAveragePool", x.name))
    return replace(x, name=g.add("Mul", *g.d.permutation([x.name, weights])))


def concat(g: GraphDrawer, x: Value) -> Value:
    other = g.peer(x, channels=False)
    if x.channels + other.channels > _MAX_CHANNELS:
        return conv(g, x)
    name = g.add("Concat", x.name, other.name, axis=1)
    return Value(name, x.channels + other.channels, x.plane)


def dense(g: GraphDrawer, x: Value) -> Value:
    """A GEMM over the channels, in a shape that is worked out from the input's."""
    channels = g.d.length(_MAX_CHANNELS)
    last = g.add("Transpose", x.name, perm=[0, 2, 3, 1])
    rows = g.add("Reshape", last, g.whole(-1, x.channels))
    y = g.add(g.d.one_of(["MatMul", "Gemm"]), rows, g.parameter(x.channels, channels))
    for _ in range(g.d.integer(0, 2)):
        y = g.add("Add", g.parameter(channels), y) if g.d.flag() else g.add("Relu", y)
    shape = g.add("Concat", g.add("Shape", last, end=3), g.whole(channels), axis=0)
    return Value(
        g.add("Transpose", g.add("Reshape", y, shape), perm=[0, 3, 1, 2]), channels, x.plane
    )


def layer_norm(g: GraphDrawer, x: Value) -> Value:
    """Spelt out over the channels, as exporters do. Sometimes it is not quite one."""
    d, flaw = g.d, g.d.one_of([""] * 4 + ["axis", "power", "order", "shape"])
    last, axes = g.add("Transpose", x.name, perm=[0, 2, 3, 1]), g.whole(d.one_of([-1, 3]))
    width = x.channels * d.one_of([1, 32])
    last = g.add("Tile", last, g.whole(1, 1, 1, width // x.channels))
    scale, bias = g.parameter(width), g.parameter(1 if flaw == "shape" else width)
    exponent = g.constant(np.array(4 if flaw == "power" else 2, FLOAT))
    centred = g.add("Sub", last, g.add("ReduceMean", last, axes))
    squares = g.add("Pow", centred, exponent)
    variance = g.add("ReduceMean", squares, g.whole(2) if flaw == "axis" else axes)
    spread = g.add("Sqrt", g.add("Add", variance, g.constant(np.array(1e-3, FLOAT))))
    y = g.add("Div", *[centred, spread][:: -1 if flaw == "order" else 1])
    y = g.add("Add", *d.permutation([g.add("Mul", *d.permutation([y, scale])), bias]))
    y = g.add("Slice", y, g.whole(0), g.whole(x.channels), g.whole(3))
    return replace(x, name=g.add("Transpose", y, perm=[0, 3, 1, 2]))


def residual(g: GraphDrawer, x: Value) -> Value:
    """A convolution that keeps the shape, and meets its own input."""
    size = g.d.one_of([1, 3])
    weights = g.parameter(x.channels, x.channels, size, size)
    y = g.add("Conv", x.name, weights, auto_pad="SAME_UPPER")
    op = g.d.one_of(["Add", "Mul", "Sub", "Div"])
    return replace(x, name=g.add(op, *g.d.permutation([y, x.name])))


def detour(g: GraphDrawer, x: Value) -> Value:
    """Ops that keep the shape, but leave images, the device or memory of their own."""
    match g.d.one_of(["alias", "softmax", "mask", "double", "by shape"]):
        case "alias":
            name = g.add("Reshape", g.add("Flatten", x.name), g.add("Shape", x.name))
        case "softmax":
            name = g.add("Softmax", x.name, axis=g.d.axis(4))
        case "mask":
            other = g.peer(x).name
            name = g.add("Where", g.add("Less", x.name, other), x.name, g.parameter())
        case "double":
            name = g.add("Neg", g.add("Cast", x.name, to=TensorProto.DOUBLE))
            name = g.add("Cast", name, to=TensorProto.FLOAT)
        case _:
            width = g.add("Cast", g.add("Shape", x.name, start=3), to=TensorProto.FLOAT)
            name = g.add("Add", x.name, width)
    return replace(x, name=name)


_Layer = Callable[[GraphDrawer, Value], Value]
LINKS: list[_Layer] = [activation, arithmetic, arithmetic, clip, batch_normalization]
_HEADS: list[_Layer] = [activation, conv, conv, upsampling, dense, residual]
_LAYERS: list[_Layer] = [*LINKS, conv, pool, upsampling, gate, concat, dense, detour, detour]
_LAYERS += [layer_norm, residual]
KEEPING_SHAPES: list[_Layer] = [*LINKS, residual, residual, gate, detour]


@st.composite
def graph_cases(draw: st.DrawFn, precision: Precision, layout: Layout, chains: bool) -> GraphCase:
    """With `chains`, one kernel is followed by elementwise ops, as fusion likes them."""
    d = Drawer(draw, FLOAT, precision, large=False)
    g = GraphDrawer(d)
    for number in range(d.integer(1, 9)):
        x = g.values[-1] if chains or not d.rarely(3) else d.one_of(g.values)
        g.values.append(d.one_of(_LAYERS if not chains else LINKS if number else _HEADS)(g, x))
    return as_case(g, precision, layout, one_output_in=6 if chains else 3, runs=[1, 2, 2, 2, 5])


def as_case(
    g: GraphDrawer,
    precision: Precision,
    layout: Layout,
    one_output_in: int,
    runs: list[int],
    longest: int = 9,
) -> GraphCase:
    d = g.d
    outputs = [g.values[-1].name, *(v.name for v in g.values[:-1] if d.rarely(one_output_in))]
    shapes: dict[str, Any] = {"x": ("n", g.values[0].channels, "h", "w"), **g.fed}
    graph = helper.make_graph(
        g.nodes,
        "generated",
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in shapes.items()],
        list(map(helper.make_empty_tensor_value_info, outputs)),
        [numpy_helper.from_array(array, name) for name, array in g.constants.items()],
    )
    opsets = [helper.make_opsetid("", NEWEST_OPSET)]
    return GraphCase.of(
        helper.make_model(graph, opset_imports=opsets, ir_version=10),
        *(
            {n: d.tensor(s) for n, s in (shapes | {"x": x}).items()}
            for x in _series(g, runs, longest)
        ),
        precision=precision,
        layout=layout,
        fusion=not d.rarely(),
        guarding=d.one_of(get_args(Guarding)) if d.rarely(3) else None,
        on_host=tuple(node.name for node in all_nodes(g.nodes) if d.rarely(12))
        if d.rarely(3)
        else (),
    )


def _series(g: GraphDrawer, runs: list[int], longest: int) -> list[Shape]:
    """It may return to its first shape, also after more others than a session keeps plans for."""
    d, channels = g.d, g.values[0].channels
    count = d.one_of(runs)
    shapes: list[Shape] = [
        (d.integer(1, 2), channels, d.length(longest), d.length(longest)) for _ in range(count)
    ]
    return shapes + shapes[: d.integer(0, 1)]
