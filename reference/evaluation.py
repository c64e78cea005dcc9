"""Run nodes and whole models on the reference."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from clproof.reference.arithmetic import Arithmetic, Memory
from clproof.reference.dtypes import output_dtypes
from clproof.reference.graph import Body, Graph, Node
from clproof.reference.interval import Interval, Values
from clproof.reference.loading import Model, load
from clproof.reference.ops import OPS, shape
from clproof.reference.ops.control_flow import Iteration
from clproof.reference.room import Room
from clproof.reference.shapes import Array, DType

Step: TypeAlias = Callable[[Node, Mapping[str, Array], Room], dict[str, Array]]


def evaluate(model: Model, feeds: Mapping[str, Array]) -> dict[str, Array]:
    """Run an ONNX model in numpy, and return its outputs by name.

    `model` is a path or an `onnx.ModelProto`. Each op is computed in float64, and its result is
    rounded once, to the type that the model gives it.
    """
    return run_graph(load(model), feeds)


def run_graph(
    graph: Graph, feeds: Mapping[str, Array], step: Step | None = None
) -> dict[str, Array]:
    """`step` stands in for `run_node`. It gets the nodes in If, Loop and Scan, and not those."""
    values = {**graph.constants, **graph.checked_feeds(feeds)}
    _run_nodes(graph.nodes, values, graph.outputs, Room(), None, step or run_node)
    return graph.results(values)


def _run_nodes(
    nodes: Sequence[Node],
    values: dict[str, Array],
    outputs: Collection[str],
    room: Room,
    within: Iteration | None,
    step: Step,
) -> None:
    last_reader = {name: node for node in nodes for name in node.inputs}
    own = {name for node in nodes for name in node.outputs}
    for node in nodes:
        if OPS[node.op].nests:
            values |= _run_nesting(node, values, room, within, step)
        else:
            values |= step(node, values, room)
        for name in node.inputs:
            if last_reader[name] is node and name not in outputs:
                values.pop(name, None)
                if name in own:
                    room.let_go(name)


def _run_nesting(
    node: Node, values: Mapping[str, Array], room: Room, within: Iteration | None, step: Step
) -> dict[str, Array]:
    outer = {name: values[name] for name in node.inputs if name}

    def run(body: Body, arguments: Sequence[Array], loop: Iteration | None) -> list[Array]:
        inner = outer | dict(zip(body.inputs, arguments, strict=True))
        _run_nodes(body.nodes, inner, body.outputs, room, loop, step)
        for name in inner.keys() - outer.keys():
            room.let_go(name)
        return [inner[name] for name in body.outputs]

    results = zip(node.outputs, OPS[node.op].compute(node, outer, run, within), strict=True)
    room.hold(outputs := {name: y for name, y in results if name})
    return outputs


def run_node(
    node: Node, values: Mapping[str, Array], room: Room | None = None, step: Step | None = None
) -> dict[str, Array]:
    """The node's outputs by name, with its inputs taken from `values`. They are held in `room`.

    `step` runs the nodes of its bodies.
    """
    inputs, room = [values[name] if name else None for name in node.inputs], room or Room()
    if OPS[node.op].nests:
        return _run_nesting(node, values, room, None, step or run_node)
    if node.op in shape.OPS:
        # Converted to float64, they would take room for nothing.
        inputs = [np.broadcast_to(np.uint8(0), values[name].shape) for name in node.inputs]
    read = [] if node.op in shape.OPS else [x for x in inputs if x is not None]
    with node.named_in_errors(), room.for_node(read), np.errstate(all="ignore"):
        dtypes = output_dtypes(node, [None if x is None else x.dtype for x in inputs])
        results = zip(node.outputs, _compute(node, inputs), dtypes, strict=True)
        outputs = {
            name: np.asarray(y).astype(dtype, order="C") for name, y, dtype in results if name
        }
    room.hold(outputs)
    return outputs


def run_again(node: Node, inputs: Sequence[Array | None], dtypes: Iterable[DType]) -> list[Array]:
    """For a node that has run on inputs of these types, and gave `dtypes`.

    The caller watches the sizes, and has numpy ignore errors.
    """
    results = compress(_compute(node, inputs), node.outputs)
    return [
        np.asarray(y).astype(dtype, order="C") for y, dtype in zip(results, dtypes, strict=True)
    ]


def compute(
    node: Node,
    inputs: Sequence[Values],
    arithmetic: Arithmetic | None = None,
    memory: Memory | None = None,
    dtype: DType | None = None,
) -> tuple[Values, ...]:
    """The node's results before they are stored: intervals if `arithmetic` is given.

    An input is an array in `memory`, or an interval that was never stored and stands for a `dtype`.
    """
    with node.named_in_errors():
        return _compute(node, inputs, arithmetic, memory, dtype)


def _compute(
    node: Node,
    inputs: Sequence[Values],
    arithmetic: Arithmetic | None = None,
    memory: Memory | None = None,
    dtype: DType | None = None,
) -> tuple[Values, ...]:
    op = OPS[node.op]

    def operand(position: int, array: Values) -> Values:
        if op.raw or position in op.static or not _holds_floats(array):
            return array
        if arithmetic:
            return Interval.load(array, arithmetic, memory)
        return array if op.picks else array.astype(np.float64)

    extras: dict[str, Any] = {"outputs": len(node.outputs)} if op.counted else {}
    if op.rounds:
        extras["arithmetic"] = arithmetic
    if op.typed:
        extras["dtype"] = getattr(inputs[0], "dtype", dtype)
    with np.errstate(all="ignore"):
        results = op.compute(*map(operand, range(len(inputs)), inputs), **node.attributes, **extras)
    return tuple(
        Interval.exactly(np.asarray(y), arithmetic) if arithmetic and _holds_floats(y) else y
        for y in (results if isinstance(results, tuple) else (results,))[: len(node.outputs)]
    )


def _holds_floats(value: Values) -> bool:
    return isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind == "f"
