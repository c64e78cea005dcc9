"""Which tensors each node can have as halves, and the ONNX model in which some nodes do."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, defs, helper, numpy_helper, shape_inference

from clproof.harness.oracle.drift import HALF_MAX
from clproof.harness.oracle.halves import Halves, Site, all_nodes, as_halves
from clproof.harness.oracle.hazards import GUARDS, vanishes
from clproof.reference import subgraphs
from clproof.reference.contrib import converter_for
from clproof.reference.expansion import DEFAULT_DOMAINS
from clproof.reference.graph import Graph, Node
from clproof.reference.ops import OPS, shape
from clproof.reference.quantisation import REARRANGING
from clproof.reference.shapes import Array

_BOUNDING = {"Clip", "Max", "Min"}
_MASKING = {*_BOUNDING, "Add", "Mul", "Pad", "Sub", "Sum", "Where"}
# No model means such a number for what it is. Masks are written as -1e9, or as the lowest float.
_STANDS_FOR_INFINITY = 1e8
# Two of them, and a score, still add up to a half.
_MASK = 30_000
_LEAST = float(np.finfo(np.float16).smallest_subnormal)
# From this version on, a constant need not be an input too.
_IR_VERSION = 4


class Mend(NamedTuple):
    value: Array
    reason: str


class Conversion:
    """`graph` is `proto` as loaded."""

    def __init__(self, proto: onnx.ModelProto, graph: Graph) -> None:
        self._proto, self.halves = proto, Halves(graph)
        self._given = graph.constants
        self._opset = next(e.version for e in proto.opset_import if e.domain in DEFAULT_DOMAINS)
        self._floats = _floats(proto, graph)
        self._weights = self._stored_weights(graph)
        rounding = {site.node for site in self.halves.sites}
        self._nodes = {name: node for node in rounding for name in node.outputs if name}
        self._narrow: dict[Node, tuple[set[int], set[int]]] = {}
        """The positions of each node's inputs and outputs that are halves if the node is."""
        self.sites: dict[Node, list[Site]] = {}
        """Of each node that can run in halves."""
        for raw in subgraphs.all_nodes(proto.graph.node):
            if (node := self._node(raw)) and (narrow := self._positions(raw, node))[0]:
                self._narrow[node] = narrow
                names = [raw.input[i] for i in narrow[0]] + [raw.output[i] for i in narrow[1]]
                self.sites[node] = [Site(node, name) for name in names]
        self.mends = dict(self._mends())

    def weights_of(self, node: Node) -> Iterator[tuple[str, Array]]:
        """As they would be in halves."""
        for _, name in self.sites[node]:
            if (x := self.halves.graph.constants.get(name)) is not None:
                yield (
                    name,
                    self.mends[name].value if name in self.mends else self.halves.rounded(name, x),
                )

    def model(self, in_halves: Collection[Node]) -> onnx.ModelProto:
        """Each float gets a second name, for its halves. What nothing reads is then dropped."""
        model = onnx.ModelProto()
        model.CopyFrom(self._proto)
        model.ir_version = max(model.ir_version, _IR_VERSION)
        names = _HalfNames(model)
        weights = {
            name: x
            for node in in_halves
            for name, x in self.weights_of(node)
            if name in self._weights
        }
        self._convert(model.graph, in_halves, names, set())
        model.graph.initializer.extend(
            numpy_helper.from_array(x.astype(np.float16), names[name])
            for name, x in weights.items()
        )
        _keep(model.graph.input, lambda value: value.name not in self._given)
        _drop_unread(model.graph)
        return model

    def _convert(
        self,
        graph: onnx.GraphProto,
        in_halves: Collection[Node],
        names: "_HalfNames",
        made: set[str],
    ) -> None:
        def narrowed(floats: Iterable[str]) -> Iterator[onnx.NodeProto]:
            for name in floats:
                if name in self._floats and name not in self._weights:
                    yield _cast(name, names[name], TensorProto.FLOAT16, names)

        nodes = list(narrowed(value.name for value in graph.input))
        for raw in graph.node:
            for inner in subgraphs.subgraphs(raw):
                self._convert(inner, in_halves, names, made)
            node, outputs = self._node(raw), list(raw.output)
            read, written = self._narrow[node] if node and node in in_halves else (set(), set())
            if raw.op_type in shape.OPS and raw.input[0] in made:
                read = {0}
            for position in read:
                raw.input[position] = names[raw.input[position]]
            nodes.append(raw)
            for position, name in enumerate(outputs):
                if position in written:
                    made.add(name)
                    raw.name = raw.name or subgraphs.name_of(raw)
                    raw.output[position] = names[name]
                    nodes.append(_cast(names[name], name, TensorProto.FLOAT, names))
                else:
                    nodes += narrowed([name])
        graph.CopyFrom(_with_nodes(graph, nodes))

    def _node(self, raw: onnx.NodeProto) -> Node | None:
        return self._nodes.get(next(filter(None, raw.output), ""))

    def _positions(self, raw: onnx.NodeProto, node: Node) -> tuple[set[int], set[int]]:
        """All that have one type by the op's schema change it together."""
        if converter_for(raw, self._opset):
            return set(), set()
        schema, op = defs.get_schema(raw.op_type, self._opset), OPS[node.op]
        allowed = {
            rule.type_param_str
            for rule in schema.type_constraints
            if "tensor(float16)" in rule.allowed_type_strs
        }
        inputs, outputs = (
            {i: formal[min(i, len(formal) - 1)].type_str for i, name in enumerate(names) if name}
            for formal, names in ((schema.inputs, raw.input), (schema.outputs, raw.output))
        )
        variables = allowed & {
            variable
            for i, variable in inputs.items()
            if raw.input[i] in self._floats and i not in (*op.wide, *op.static)
        }
        read = {i for i, variable in inputs.items() if variable in variables}
        written = {i for i, variable in outputs.items() if variable in variables}
        known = self._floats.issuperset(raw.input[i] for i in read)
        # The result of a random op, unless told otherwise, has its input's type under another name.
        return (
            (read, written)
            if known and not op.varies and raw.op_type != "EyeLike"
            else (set(), set())
        )

    def _stored_weights(self, graph: Graph) -> set[str]:
        """Those to write as halves. What is dequantised or filled in is smaller as it is."""
        stored, folded = set(graph.constants), self.halves.graph.constants
        for node in all_nodes(graph.nodes):
            if node.op in (*REARRANGING, "Cast") and stored.issuperset(filter(None, node.inputs)):
                stored.update(node.outputs)
        return {name for name, x in folded.items() if name in stored or x.size == 1}

    def _mends(self) -> Iterator[tuple[str, Mend]]:
        readers = defaultdict(set)
        for node, sites in self.sites.items():
            for _, name in sites:
                readers[name].add(node.op)
        for name in filter(self._weights.__contains__, readers):
            x, ops = self.halves.graph.constants[name], readers[name]
            if x.size == 1 and ops <= set(GUARDS) and vanishes(x):
                least = np.copysign(_LEAST, x).astype(x.dtype)
                yield (
                    name,
                    Mend(
                        least, f"{x.item():.3g} is now {least.item():.3g}: as a half it would be 0"
                    ),
                )
            elif ops <= _MASKING and (large := np.isinf(as_halves(x)) & np.isfinite(x)).any():
                bounds = ops <= _BOUNDING
                if bounds or np.abs(x[large]).min() >= _STANDS_FOR_INFINITY:
                    y = np.where(large, np.copysign(HALF_MAX if bounds else _MASK, x), x).astype(
                        x.dtype
                    )
                    change = f"{x[large][0]:.3g} is now {y[large][0]:.0f}"
                    yield name, Mend(as_halves(y), f"{change}: as a half it would be infinite")


class _HalfNames(dict[str, str]):
    def __init__(self, model: onnx.ModelProto) -> None:
        self._taken = set(_names(model.graph))

    def __missing__(self, name: str) -> str:
        self[name] = self.fresh(f"{name}_fp16")
        return self[name]

    def fresh(self, wanted: str) -> str:
        name = next(
            n for n in (wanted + f"_{i}" * bool(i) for i in count()) if n not in self._taken
        )
        self._taken.add(name)
        return name


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in subgraphs.all_nodes(graph.node):
        yield from subgraphs.subgraphs(node)


def _names(outermost: onnx.GraphProto) -> Iterator[str]:
    for graph in _graphs(outermost):
        yield from (each.name for each in (*graph.input, *graph.initializer, *graph.node))
        yield from (sparse.values.name for sparse in graph.sparse_initializer)
        yield from (name for node in graph.node for name in node.output)


def _floats(proto: onnx.ModelProto, graph: Graph) -> set[str]:
    """A tensor whose type cannot be inferred is left as it is, with the nodes that read it."""
    inferred = _graphs(shape_inference.infer_shapes(proto).graph)
    values = (value for each in inferred for value in (*each.input, *each.value_info, *each.output))
    return {v.name for v in values if v.type.tensor_type.elem_type == TensorProto.FLOAT} | {
        name for name, x in graph.constants.items() if x.dtype == np.float32
    }


def _cast(source: str, target: str, to: int, names: _HalfNames) -> onnx.NodeProto:
    return helper.make_node("Cast", [source], [target], names.fresh(f"{target}_cast"), to=to)


def _with_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> onnx.GraphProto:
    """Without the types of inner values, which have changed."""
    return onnx.GraphProto(
        name=graph.name,
        doc_string=graph.doc_string,
        node=nodes,
        input=graph.input,
        output=graph.output,
        initializer=graph.initializer,
        sparse_initializer=graph.sparse_initializer,
    )


def _drop_unread(graph: onnx.GraphProto) -> None:
    wanted = {value.name for value in graph.output}
    for node in reversed(graph.node):
        if wanted.intersection(node.output):
            for inner in subgraphs.subgraphs(node):
                _drop_unread(inner)
            wanted.update(subgraphs.reads(node))
    _keep(graph.node, lambda node: not wanted.isdisjoint(node.output))
    _keep(graph.initializer, lambda tensor: tensor.name in wanted)
    _keep(graph.sparse_initializer, lambda sparse: sparse.values.name in wanted)


def _keep(items: Any, wanted: Callable[[Any], bool]) -> None:
    for position in reversed(range(len(items))):
        if not wanted(items[position]):
            del items[position]
