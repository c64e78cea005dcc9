"""Walk an ONNX graph with the graphs in its nodes; sort their nodes, and keep their names apart."""

import heapq
from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

import onnx

from clproof.reference.errors import ModelError, UnsupportedError, require

# Protocol buffers read 100 levels, of which each graph takes three.
MAX_DEPTH = 24
_CYCLE_SHOWN = 8


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [g for a in node.attribute for g in ([a.g] if a.HasField("g") else a.graphs)]


def all_nodes(nodes: Iterable[onnx.NodeProto], depth: int = 0) -> Iterator[onnx.NodeProto]:
    """Each of `nodes`, followed by those in its graphs."""
    if depth > MAX_DEPTH:
        raise UnsupportedError(f"the model's graphs are nested more than {MAX_DEPTH} deep")
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node, depth + 1)


def reads(node: onnx.NodeProto) -> list[str]:
    """The node's inputs, and what its graphs read from outside."""
    names = list(node.input)
    for graph in subgraphs(node):
        own = set(_defined(graph))
        used = [*(x for inner in graph.node for x in reads(inner)), *(y.name for y in graph.output)]
        names += [name for name in used if name not in own]
    return list(dict.fromkeys(filter(None, names)))


def name_of(node: onnx.NodeProto) -> str:
    return node.name or next(iter(node.output), "")


def in_order(model: onnx.ModelProto) -> onnx.ModelProto:
    """Each node follows those that it reads, and no two graphs use one name for two values.

    A flat model that is sorted is returned as it is. Any other is left unchanged.
    """
    nodes = model.graph.node
    flat = sum(1 for _ in all_nodes(nodes)) == len(nodes) and not any(map(subgraphs, nodes))
    if _order(model.graph, outermost=True) == list(range(len(nodes))) and flat:
        return model
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    _arrange(copy.graph, {}, Counter())
    return copy


def _given(graph: onnx.GraphProto) -> list[str]:
    sparse = (tensor.values for tensor in graph.sparse_initializer)
    return [each.name for each in (*graph.input, *graph.initializer, *sparse)]


def _defined(graph: onnx.GraphProto) -> list[str]:
    return [*_given(graph), *(name for node in graph.node for name in node.output if name)]


def _described(node: onnx.NodeProto) -> str:
    return f"{node.op_type} node {name_of(node)!r}"


def _order(graph: onnx.GraphProto, outermost: bool) -> list[int]:
    """Of the nodes that are ready, the earliest goes first, so a sorted graph stays as it is."""
    nodes, given, makers = graph.node, set(_given(graph)), dict[str, int]()
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in given or name in makers:
                raise ModelError(f"{_described(node)} makes {name!r}, which already exists")
            makers[name] = position
    for y in graph.output if outermost else ():
        require(y.name in given or y.name in makers, f"nothing makes the model's output {y.name!r}")
    awaited, readers = list[set[int]](), defaultdict(list)
    for position, node in enumerate(nodes):
        names = reads(node)
        for name in names if outermost else ():
            if name not in given and name not in makers:
                raise ModelError(f"{_described(node)} reads {name!r}, which nothing makes")
        awaited.append({makers[name] for name in names if name in makers})
        for maker in awaited[-1]:
            readers[maker].append(position)
    ready, order = [position for position, makers in enumerate(awaited) if not makers], []
    while ready:
        order.append(done := heapq.heappop(ready))
        for reader in readers[done]:
            awaited[reader].remove(done)
            if not awaited[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(nodes):
        cycle = [_described(nodes[position]) for position in _cycle(awaited)]
        shown = [*cycle[:_CYCLE_SHOWN], *["..."] * (len(cycle) > _CYCLE_SHOWN), cycle[0]]
        raise ModelError(
            f"the graph is cyclic: {shown[0]} reads {', which reads '.join(shown[1:])}"
        )
    return order


def _cycle(awaited: list[set[int]]) -> list[int]:
    """Each node that is left awaits another, so a walk must come back to one."""
    position, path = next(i for i, makers in enumerate(awaited) if makers), dict[int, int]()
    while position not in path:
        path[position] = len(path)
        position = min(awaited[position])
    return list(path)[path[position] :]


def _arrange(graph: onnx.GraphProto, outer: Mapping[str, str], uses: Counter[str]) -> None:
    """`outer` has the new names of the graphs round this one, and `uses` all names so far."""
    nodes = list(graph.node)
    places = {id(nodes[old]): new for new, old in enumerate(_order(graph, outermost=False))}
    graph.node.sort(key=lambda node: places[id(node)])
    require("" not in _given(graph), "an input or a constant of the model has no name")
    own = {}
    for name in dict.fromkeys(_defined(graph)):
        own[name] = name
        while uses[own[name]]:
            uses[name] += 1
            own[name] = f"{name}#{uses[name]}"
        uses[own[name]] += 1
    names = ChainMap(own, outer)  # type: ignore[arg-type]
    sparse = (tensor.values for tensor in graph.sparse_initializer)
    for each in (*graph.input, *graph.output, *graph.value_info, *graph.initializer, *sparse):
        each.name = names.get(each.name, each.name)
    for node in nodes:
        for listed in (node.input, node.output):
            listed[:] = [names.get(name, name) for name in listed]
        for inner in subgraphs(node):
            _arrange(inner, names, uses)
