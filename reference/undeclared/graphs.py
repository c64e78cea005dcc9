"""The allowed outputs of a whole graph. Intervals pass from op to op, until they say nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from clproof.reference.dtypes import output_dtypes
from clproof.reference.graph import Body, Graph, Node
from clproof.reference.interval import Interval, Values, ideal, is_open
from clproof.reference.ops import OPS
from clproof.reference.ops.control_flow import branch_taken
from clproof.reference.oracle import Comparison, compare
from clproof.reference.shapes import Array, DType
from clproof.reference.undeclared.choices import left_open, shape_is_open
from clproof.reference.undeclared.normwise import Loosest, allowed, peak, size, widened

_PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
_FOLDED = {"Add", "BatchNormalization", "Div", "Mul", "Sub", "Sum"}


@dataclass(frozen=True)
class Due:
    """One tensor. Where `anything` is set, every value is allowed."""

    values: Values
    anything: Array
    dtype: DType

    @property
    def vague(self) -> Array:
        """Where the bound would pass an error as large as the results themselves."""
        if not isinstance(y := self.values, Interval):
            return self.anything
        with np.errstate(invalid="ignore"):
            return self.anything | (y.high - y.low > max(peak(y.ideal), 1.0))

    def settled(self, got: Array) -> Array:
        """`got`, with an allowed value wherever anything is allowed."""
        with np.errstate(all="ignore"):
            return np.where(self.anything, ideal(self.values).astype(got.dtype), got)

    def compare(self, got: Array) -> Comparison:
        """A vague element can still fail, as with NaN, but passing it does not count."""
        unjudged = int(np.count_nonzero(self.vague))
        comparison = compare(self.settled(got), self.values, self.dtype)
        return replace(comparison, judged=got.size - unjudged, unjudged=unjudged)


def dues(
    graph: Graph, feeds: Mapping[str, Array], *, halves: bool, rounds_to_nearest: bool = True
) -> dict[str, Due]:
    """With `halves`, floats too may be stored and computed as halves.

    An output of which not even the shape is certain is left out, as is what follows from a loop.
    """
    given = {**graph.constants, **feeds}
    known = {name: Due(x, np.zeros(x.shape, bool), x.dtype) for name, x in given.items()}
    several = len(graph.nodes) > 1 or any(node.bodies for node in graph.nodes)
    terms = _longest_sum(graph.nodes, given) if several else None

    def through(body: Graph | Body, known: dict[str, Due]) -> list[Due | None]:
        last_reader = {name: node for node in body.nodes for name in node.inputs}
        for node in body.nodes:
            inputs = [known.get(name) for name in node.inputs]
            if node.op == "If" and (condition := inputs[0]) and _is_certain(condition):
                branch = node.attributes[branch_taken(ideal(condition.values) > 0)]
                results = zip(node.outputs, through(branch, dict(known)), strict=True)
                known |= {name: y for name, y in results if name and y}
            elif not node.bodies and all(x in known for x in filter(None, node.inputs)):
                known |= _of_node(node, inputs, halves, rounds_to_nearest, terms)
            for name in node.inputs:
                if last_reader[name] is node and name not in body.outputs:
                    known.pop(name, None)
        return [known.get(name) for name in body.outputs]

    with np.errstate(all="ignore"):
        return {name: y for name, y in zip(graph.outputs, through(graph, known), strict=True) if y}


def _longest_sum(nodes: Sequence[Node], given: Mapping[str, Array]) -> int:
    weights = (given.get(node.inputs[1]) for node in nodes if node.op in _PRODUCTS)
    own = (w.size // max(min(w.shape[:2], default=1), 1) for w in weights if w is not None)
    inner = (_longest_sum(body.nodes, given) for node in nodes for body in node.bodies.values())
    return max((*own, *inner), default=0)


def _of_node(
    node: Node, inputs: list[Due | None], halves: bool, nearest: bool, terms: int | None
) -> dict[str, Due]:
    """In a graph, a node may be folded into a sum of so many `terms`, as its bias or factor."""
    with node.named_in_errors():
        dtypes = output_dtypes(node, [x.dtype if x else None for x in inputs])
    types = {*dtypes, *(x.dtype for x in inputs if x)}
    half = halves or np.dtype(np.float16) in types
    # OpenCL lets half arithmetic round toward zero.
    loosest, operands = Loosest(rounds_to_nearest=nearest and not half, half=half), list[Values]()
    if any(x and x.vague.size and x.vague.all() for x in inputs):
        return {}
    for position, x in enumerate(inputs):
        if x is None:
            operands.append(None)
        elif position not in OPS[node.op].static and x.dtype.kind == "f":
            operand = _interval(x, loosest)
            if terms is not None and node.op in _FOLDED:
                sizes = size(operand)
                operand = widened(
                    operand, loosest.of_division(sizes) + loosest.growth(terms) * sizes
                )
            operands.append(operand)
        elif _is_certain(x):
            operands.append(ideal(x.values).astype(x.dtype))
        else:
            return {}
    if shape_is_open(node, operands):
        return {}
    try:
        results = allowed(node, operands, loosest, dtypes, inputs[0].dtype if inputs[0] else None)
    except OverflowError:
        # The bound of a very long sum in half.
        return {}
    if OPS[node.op].shaped_by_data and any(map(is_open, results)):
        return {}
    found = {}
    for number, (name, y, dtype) in enumerate(zip(node.outputs, results, dtypes, strict=True)):
        anything = left_open(node, operands, y, number, dtype, loosest)
        y = y.or_anything(anything) if isinstance(y, Interval) else np.asarray(y).astype(dtype)
        found[name] = Due(y, anything | getattr(y, "unbounded", False), dtype)
    found.pop("", None)
    return found


def _is_certain(x: Due) -> bool:
    spread = isinstance(x.values, Interval) and (x.values.low < x.values.high).any()
    return not (spread or x.anything.any())


def _interval(x: Due, loosest: Loosest) -> Interval:
    if isinstance(x.values, Interval):
        return replace(x.values, arithmetic=loosest).rounded()
    return Interval.exactly(x.values, loosest).rounded()
