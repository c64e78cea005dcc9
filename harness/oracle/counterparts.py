"""Match the layers of a converted model with its original's, by the values that they make."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from math import inf
from typing import NamedTuple

import numpy as np

from clproof.harness.oracle.drift import relative
from clproof.harness.oracle.halves import Outputs, all_nodes
from clproof.reference.evaluation import run_graph, run_node
from clproof.reference.graph import Graph, Node
from clproof.reference.room import Room
from clproof.reference.shapes import Array, Shape

_PROBED = 512
_MAX_ORDERS = 24
# Two unrelated tensors of one size differ by about the square root of 2, or by 1 after a Relu.
_ALIKE = 0.5
_CLEARLY_NEARER = 2.0
_MEANS = ("ReduceMean", "ReduceSum")
_ROUNDING = ("Cast", "DequantizeLinear", "QuantizeLinear")
_LAYERS = ("Conv", "ConvTranspose", "DequantizeLinear", "Gemm", "MatMul")


class Pair(NamedTuple):
    """With no drift, the two have only their size and their place in common."""

    node: Node
    original: Node | None
    drift: float | None


def arrangements(x: Array, shape: Shape) -> Iterator[Array]:
    """Views of `x` with its axes in each order that gives `shape`; the first is as it lies."""
    if x.size != np.prod(shape):
        return
    bare, wanted = x.squeeze(), [length for length in shape if length != 1]
    yield bare
    if sorted(bare.shape) == sorted(wanted):
        orders = (
            order for order in _orders(bare.shape, wanted, ()) if list(order) != sorted(order)
        )
        yield from map(bare.transpose, islice(orders, _MAX_ORDERS))


def _orders(lengths: Shape, wanted: list[int], taken: Shape) -> Iterator[Shape]:
    if len(taken) == len(wanted):
        yield taken
        return
    for axis, length in enumerate(lengths):
        if axis not in taken and length == wanted[len(taken)]:
            yield from _orders(lengths, wanted, (*taken, axis))


class _Made(NamedTuple):
    node: Node
    value: Array


class _Match(NamedTuple):
    """`distance` is of the two tensors as wholes, and `drift` of their worst elements."""

    original: str
    distance: float
    drift: float


class _Own(NamedTuple):
    """A tensor of the model's, and the original's that it may stand for."""

    node: Node
    size: int
    nearest: _Match | None = None
    namesake: _Match | None = None
    source: str = ""
    """The tensor of which it is a rounded copy."""
    inherited: _Match | None = None
    """That one's nearest."""


class Layers:
    """The original's tensors are all kept, and the model's are matched as they are made.

    Past a drift of `limit`, a layer has parted.
    """

    def __init__(
        self,
        graph: Graph,
        feeds: Mapping[str, Array],
        original: Graph,
        original_feeds: Mapping[str, Array],
        limit: float,
    ) -> None:
        self._graph, self._original, self._limit = graph, original, limit
        self._makers = {name: node for node in all_nodes(graph.nodes) for name in node.outputs}
        self._theirs: dict[str, _Made] = {}
        self._by_size: dict[int, list[str]] = defaultdict(list)
        self._candidates: dict[Shape, tuple[list[tuple[str, Array]], Array]] = {}
        self._nearest: dict[str, float] = defaultdict(lambda: inf)
        """For each of the original's tensors, the distance to the nearest of the model's."""
        self._ours: dict[str, _Own] = {}
        _run(original, original_feeds, self._keep)
        _run(graph, feeds, self._match)
        self._paired = self._pairs()

    @property
    def pairs(self) -> list[Pair]:
        return [self._pair(name) for name in self._ours if name in self._paired]

    def parting(self) -> Pair | None:
        """The first that is past the limit, or that has no counterpart, nor any node after it."""
        matched = _leading_to(self._graph, self._paired)
        taken = _leading_to(self._original, (match.original for match in self._paired.values()))
        lone = {
            made.value.size: made.node
            for name, made in reversed(self._theirs.items())
            if name not in taken and self._nearest[name] > self._limit
        }
        stray = None
        for name, own in self._ours.items():
            if name in self._paired and self._paired[name].drift > self._limit:
                return self._pair(name)
            # A copy of a tensor that is matched is not, and is right all the same.
            if name not in matched and not (own.nearest and own.nearest.drift <= self._limit):
                if own.size in lone:
                    return Pair(own.node, lone[own.size], None)
                stray = stray or Pair(own.node, None, None)
        return stray

    def _pair(self, name: str) -> Pair:
        match = self._paired[name]
        return Pair(self._ours[name].node, self._theirs[match.original].node, match.drift)

    def _keep(self, node: Node, name: str, y: Array, room: Room) -> None:
        if name not in self._theirs:
            room.hold({f"\0{name}": y})
            self._theirs[name] = _Made(node, y)
            self._by_size[y.size].append(name)

    def _match(self, node: Node, name: str, y: Array, room: Room) -> None:
        if name in self._ours:
            return
        if y.shape not in self._candidates:
            views = [
                (their, view)
                for their in self._by_size[y.size]
                for view in arrangements(self._theirs[their].value, y.shape)
            ]
            self._candidates[y.shape] = views, np.array([_probe(view) for _, view in views])
        views, probes = self._candidates[y.shape]
        if not views:
            self._ours[name] = _Own(node, y.size)
            return
        probe = _probe(y)
        sizes = np.maximum(np.linalg.norm(probes, axis=1), np.linalg.norm(probe))
        distances = np.linalg.norm(probes - probe, axis=1) / np.where(sizes, sizes, 1)
        best: dict[str, tuple[float, Array]] = {}
        for index in np.argsort(distances, kind="stable"):
            their, view = views[index]
            best.setdefault(their, (float(distances[index]), view))
            self._nearest[their] = min(self._nearest[their], best[their][0])

        def match(their: str) -> _Match | None:
            if their not in best:
                return None
            distance, view = best[their]
            return _Match(their, distance, relative(y, view.reshape(y.shape)))

        source = self._source(node)
        before = self._ours[source].nearest if source else None
        inherited = match(before.original) if before else None
        nearest = match(next(iter(best)))
        self._ours[name] = _Own(node, y.size, nearest, match(name), source, inherited)

    def _source(self, node: Node | None) -> str:
        while node and node.op in _ROUNDING:
            if node.inputs[0] in self._ours:
                return node.inputs[0]
            node = self._makers.get(node.inputs[0])
        return ""

    def _pairs(self) -> dict[str, _Match]:
        """By name, if no third tensor is clearly nearer: converters also hand out names like "t1".

        Else two are a pair if each is the other's nearest.
        """
        paired, suitors = {}, defaultdict(list)
        for name, own in self._ours.items():
            if own.nearest and own.namesake:
                rival = min(self._nearest[name], own.nearest.distance)
                if rival >= _ALIKE or own.namesake.distance <= _CLEARLY_NEARER * rival:
                    paired[name] = own.namesake
            if own.nearest and own.nearest.distance < _ALIKE and name not in paired:
                suitors[own.nearest.original].append((name, own.node.op, own.nearest))
        taken = {match.original for match in paired.values()}
        for their, near in suitors.items():
            least, op = self._nearest[their], self._theirs[their].node.op
            # Once both are wrong, a layer's activation may be nearer to it than the layer is.
            wide = _CLEARLY_NEARER * least if least > self._limit else least
            fitting = [(n, m) for n, own_op, m in near if own_op == op and m.distance <= wide]
            fitting += [(n, m) for n, _, m in near if m.distance <= least]
            paired |= dict(fitting[:1] if their not in taken else ())
        for name, own in self._ours.items():
            before = paired.get(own.source)
            if before and own.inherited and own.inherited.original == before.original:
                paired.setdefault(name, own.inherited)
        # A mean near zero drifts far by its own size. It counts only if what reads it drifts too.
        parted = (self._ours[n].node for n, match in paired.items() if match.drift > self._limit)
        felt = {*self._graph.outputs, *(name for node in parted for name in node.inputs)}
        return {
            name: match
            for name, match in paired.items()
            if name in felt or match.drift <= self._limit or self._ours[name].node.op not in _MEANS
        }


def _run(
    graph: Graph, feeds: Mapping[str, Array], take: Callable[[Node, str, Array, Room], None]
) -> None:
    settled = {"", *graph.constants}

    def step(node: Node, values: Mapping[str, Array], room: Room) -> Outputs:
        outputs = run_node(node, values, room)
        if settled.issuperset(node.inputs):
            settled.update(outputs)
            return outputs
        for name, y in outputs.items():
            # A mask of ones would match anything. A layer that is the same throughout is dead.
            if y.dtype.kind == "f" and y.size > 1 and (node.op in _LAYERS or np.ptp(y) != 0):
                take(node, name, y, room)
        return outputs

    with np.errstate(all="ignore"):
        run_graph(graph, feeds, step)


def _leading_to(graph: Graph, names: Iterable[str]) -> set[str]:
    """With all that they are computed from."""
    found = set(names)
    for node in reversed(list(all_nodes(graph.nodes))):
        if found.intersection(node.outputs):
            found.update(node.inputs, *(body.outputs for body in node.bodies.values()))
    return found


def _probe(x: Array) -> Array:
    places = np.random.default_rng(0).integers(x.size, size=_PROBED)
    some = x.flat[places if x.size > _PROBED else slice(None)].astype(np.float32)
    return np.nan_to_num(some).astype(np.float64)
