"""What can be settled about a graph before any shape is known."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, pairwise
from math import inf

from clproof.engine.launch.epilogue import HEADS, LINKS
from clproof.engine.planning.jumps import Jump, Merge, Role, laid_out, may_fold
from clproof.engine.planning.pairs import pairs_in
from clproof.engine.planning.spellings import spellings_in
from clproof.engine.planning.spellings.matching import Spelling
from clproof.reference import ModelError
from clproof.reference.evaluation import run_node
from clproof.reference.graph import Graph, Node
from clproof.reference.ops import OPS, shape
from clproof.reference.room import FoldingRoom, Room
from clproof.reference.shapes import Array

# The time to choose among a chain's beginnings grows with the square of its length.
_MAX_LINKS = 24


class Schedule:
    """`graph` has its constants folded, and each fusable node straight after the one it follows.

    The nodes of a spelling are neighbours too. It is `laid_out`, so it has jumps in place of If,
    Loop and Scan.
    """

    def __init__(self, graph: Graph) -> None:
        constants, nodes = dict(graph.constants), []
        self.folded: list[Node] = []
        row, outermost = list(laid_out(graph.nodes)), set(graph.nodes)
        room, last_reader = FoldingRoom(constants), {x: n for n in row for x in n.inputs}
        kept_inputs = set(graph.outputs)
        for node in row:
            if _follows_from(node, constants) and (
                results := _folded(node, constants, node in outermost, room)
            ):
                constants |= results
                self.folded.append(node)
                for name in set(node.inputs) - kept_inputs:
                    if last_reader[name] is node:
                        constants.pop(name, None)
                        room.let_go(name)
            else:
                kept_inputs.update(node.inputs)
                nodes.append(node)
        self.on_shapes: set[Node] = set()
        """The nodes that depend only on shapes and constants, which the planner computes."""
        known, by_data = set(constants), set[str]()
        for node in nodes:
            merges = isinstance(node, Merge) and node.inputs[0] in known
            if node.op in shape.OPS or merges or _follows_from(node, known):
                self.on_shapes.add(node)
                known.update(name for name in node.outputs if name not in by_data)
            elif isinstance(node, Merge):
                # Whatever the other branch gives.
                by_data.update(node.outputs)
                known.difference_update(node.outputs)
        self.deciding = known | {name for node in nodes for name in static_inputs(node)}
        """The values whose elements, and not only shapes, a plan depends on."""

        readers: dict[str, list[Node | None]] = defaultdict(
            list, {y: [None] for y in graph.outputs}
        )
        for node in nodes:
            for name in set(node.inputs):
                readers[name].append(node)
        self.spellings: dict[Node, Spelling] = {}
        """By their first nodes."""
        self.links: dict[Node, list[Node]] = {}
        ordered: list[Node] = []
        for _, between_jumps in groupby(nodes, lambda node: isinstance(node, Jump)):
            part = list(between_jumps)
            spellings = list(spellings_in(part, readers, constants, known))
            self.spellings |= {spelling.nodes[0]: spelling for spelling in spellings}
            part = _gathered(part, {s.nodes[-1]: s.nodes for s in spellings})
            self.links |= (chains := _links(part, spellings))
            ordered += _gathered(part, {head: [head, *x] for head, x in chains.items()})
        # If a kernel takes only some links, the next one is a head in its turn.
        for links in list(self.links.values()):
            self.links |= {link: links[i + 1 :] for i, link in enumerate(links)}

        self.last_use: dict[str, float] = defaultdict(lambda: -1)
        """The position of each value's last reader; infinite for an output."""
        self.last_use |= {name: i for i, node in enumerate(ordered) for name in node.inputs}
        self.jumps = {(x.source, x.role): i for i, x in enumerate(ordered) if isinstance(x, Jump)}
        """The position of each."""
        self._keep_through_loops(ordered)
        self.last_use |= dict.fromkeys(graph.outputs, inf)
        self.pairs = dict(pairs_in(ordered, self.links, self.last_use))
        """For a Conv, the depthwise one that its kernel might take on."""
        kept = {name: array for name, array in constants.items() if name in self.last_use}
        self.graph = replace(graph, constants=kept, nodes=tuple(ordered))

    def _keep_through_loops(self, nodes: Sequence[Node]) -> None:
        """What a body reads from outside must outlive the jump back to its start."""
        for (source, role), end in self.jumps.items():
            if role is Role.REPEAT:
                inside = nodes[self.jumps[source, Role.ENTER] + 1 : end + 1]
                own = {name for node in inside for name in node.outputs}
                for name in {name for node in inside for name in node.inputs} - own:
                    self.last_use[name] = max(self.last_use[name], end + 0.5)


def _folded(
    node: Node, constants: Mapping[str, Array], sure_to_run: bool, room: Room
) -> dict[str, Array]:
    """The node's results; or none if it fails in a body, which a run may never enter."""
    with suppress(*[] if sure_to_run else [ModelError]):
        return run_node(node, constants, room)
    return {}


def static_inputs(node: Node) -> list[str]:
    return [name for i, name in enumerate(node.inputs) if name and i in OPS[node.op].static]


def _follows_from(node: Node, known: Container[str]) -> bool:
    return may_fold(node) and all(name in known for name in filter(None, node.inputs))


def _gathered(nodes: list[Node], runs: Mapping[Node, Sequence[Node]]) -> list[Node]:
    """Each run takes the place of that node of it which is its key."""
    moved = {node for run in runs.values() for node in run}
    return [x for node in nodes for x in runs.get(node, [node] * (node not in moved))]


def _links(nodes: list[Node], spellings: Sequence[Spelling]) -> dict[Node, list[Node]]:
    """For each head, the nodes that each read the one before, and else only what is ready.

    No link leaves its place in a spelling.
    """
    before = {b: a for s in spellings for a, b in pairwise((None, *s.nodes))}
    made_at = {name: position for position, node in enumerate(nodes) for name in node.outputs}
    readers = defaultdict(list)
    for node in nodes:
        for name in dict.fromkeys(node.inputs):
            readers[name].append(node)
    chains: dict[Node, list[Node]] = {}
    claimed: set[Node] = set()
    for position, head in enumerate(nodes):
        if head.op not in HEADS or head in claimed:
            continue
        links, own = chains.setdefault(head, []), ["", head.outputs[0]]
        while len(links) < _MAX_LINKS:
            latest = links[-1] if links else head
            ready = [
                node
                for node in readers[own[-1]]
                if node.op in LINKS
                and node not in claimed
                and before.get(node, latest) is latest
                and all(x in own or made_at.get(x, -1) < position for x in node.inputs)
            ]
            if not ready:
                break
            links.append(ready[0])
            own.append(ready[0].outputs[0])
        claimed.update(links)
        made_at |= dict.fromkeys(own[1:], position)
    return chains
