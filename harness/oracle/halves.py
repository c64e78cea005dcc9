"""Run a model on the reference with some of its tensors stored as halves.

Each op computes exactly and nothing is fused, so the result is the model's own and no device's.
"""

from collections import ChainMap
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from clproof.reference import ModelError
from clproof.reference.evaluation import run_graph, run_node
from clproof.reference.graph import Graph, Node
from clproof.reference.ops import OPS, shape
from clproof.reference.room import FoldingRoom, Room
from clproof.reference.shapes import Array

Outputs: TypeAlias = dict[str, Array]
Watcher: TypeAlias = Callable[[Node, Mapping[str, Array], Outputs], None]
"""Is shown each node that has run, with what it read and what it made."""

_HALF_DIGITS = 11
# A counter in halves stops at 2,048, and its loop then never ends.
_MAX_GROWTH, _SPARE_NODES = 4, 1000


class Site(NamedTuple):
    """A tensor, where a node reads or makes it."""

    node: Node
    name: str


def all_nodes(nodes: Sequence[Node]) -> Iterator[Node]:
    """With those in their bodies."""
    for node in nodes:
        for body in node.bodies.values():
            yield from all_nodes(body.nodes)
        yield node


def as_halves(x: Array) -> Array:
    with np.errstate(over="ignore"):
        return x.astype(np.float16).astype(x.dtype)


def with_digits_of_halves(x: Array) -> Array:
    """As if halves had the range of floats."""
    with np.errstate(all="ignore"):
        fraction, exponent = np.frexp(x)
        digits = np.rint(np.ldexp(fraction, _HALF_DIGITS))
        y = np.asarray(np.ldexp(digits, exponent - _HALF_DIGITS), x.dtype)
    # The largest float, which is many a model's mask, would be rounded up.
    return np.where(np.isinf(y), x, y)


def _folded(graph: Graph) -> Graph:
    """Weights that are dequantised or transposed are so only once, as in an engine."""
    constants, nodes, room = dict(graph.constants), [], FoldingRoom(graph.constants)
    for node in graph.nodes:
        known = all(name in constants for name in filter(None, node.inputs))
        if known and not (OPS[node.op].varies or node.bodies):
            constants |= run_node(node, constants, room)
        else:
            nodes.append(node)
    read = {*graph.outputs, *(name for node in nodes for name in node.inputs)}
    kept = {name: x for name, x in constants.items() if name in read}
    return replace(graph, constants=kept, nodes=tuple(nodes))


class Halves:
    """`sites` are all the places where an engine in fp16 rounds, in the order of a run."""

    def __init__(self, graph: Graph) -> None:
        self.graph = _folded(graph)
        self.nodes = list(all_nodes(self.graph.nodes))
        self.sites: list[Site] = []
        # Engines work these out on the host, in the model's own types.
        settled = {"", *self.graph.constants}
        for node in self.nodes:
            op = OPS[node.op]
            if node.op in shape.OPS or (settled.issuperset(node.inputs) and not op.varies):
                settled.update(node.outputs)
            elif not node.bodies:
                read = (x for i, x in enumerate(node.inputs) if i not in (*op.wide, *op.static))
                made = (y for i, y in enumerate(node.outputs) if i not in op.wide_outputs)
                self.sites += [Site(node, name) for name in dict.fromkeys([*read, *made]) if name]
        self._constants: dict[str, Array] = {}

    def rounded(self, name: str, x: Array) -> Array:
        if self.graph.constants.get(name) is not x:
            return as_halves(x)
        if name not in self._constants:
            self._constants[name] = as_halves(x)
        return self._constants[name]


class Trial:
    """Runs of one sample, which all draw the same random numbers. `due` is the one in floats."""

    def __init__(
        self, halves: Halves, feeds: Mapping[str, Array], watch: Watcher | None = None
    ) -> None:
        self.halves, self.feeds = halves, feeds
        self._drawn: dict[Node, Outputs] = {}
        self._nodes_run, self._max_nodes = 0, float("inf")
        self.due = self.run((), watch)
        self._max_nodes = _MAX_GROWTH * self._nodes_run + _SPARE_NODES

    def run(
        self,
        sites: Container[Site],
        watch: Watcher | None = None,
        special: Mapping[str, Callable[[Array], Array]] = {},
    ) -> Outputs:
        """The tensors that `special` names are rounded by its functions instead."""
        halves, stored = self.halves, set[str]()
        self._nodes_run = 0

        def rounded(node: Node, values: Mapping[str, Array], names: Sequence[str]) -> Outputs:
            return {
                name: special[name](x) if name in special else halves.rounded(name, x)
                for name in names
                if Site(node, name) in sites and (x := values[name]).dtype == np.float32
            }

        def step(node: Node, values: Mapping[str, Array], room: Room) -> Outputs:
            self._nodes_run += 1
            if self._nodes_run > self._max_nodes:
                raise ModelError(f"the loop around {node} does not end")
            read = rounded(node, values, [name for name in node.inputs if name not in stored])
            inputs = ChainMap(read, values)  # type: ignore[arg-type]
            outputs = self._as_drawn_before(node, run_node(node, inputs, room))
            outputs |= (made := rounded(node, outputs, list(outputs)))
            stored.update(made)
            if watch is not None:
                watch(node, inputs, outputs)
            return outputs

        return run_graph(halves.graph, self.feeds, step)

    def _as_drawn_before(self, node: Node, outputs: Outputs) -> Outputs:
        if not OPS[node.op].varies:
            return outputs
        drawn = self._drawn.setdefault(node, outputs)
        return {n: drawn[n] if drawn[n].shape == y.shape else y for n, y in outputs.items()}
