"""Recognise the ops that models spell out in several nodes, and that one kernel can do.

Such a kernel does the nodes' arithmetic in their order, in float, and is judged as those nodes.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress

from clproof.engine.planning.spellings import attention, layer_norm, rms_norm, rotary
from clproof.engine.planning.spellings.matching import Match, Mismatch, Spelling, Wiring
from clproof.reference.graph import Node
from clproof.reference.shapes import Array

# By the op at which each search begins.
_FINDERS = {
    "MatMul": attention.find,
    "Mul": rms_norm.find,
    "Neg": rotary.find_whole,
    "Pow": rms_norm.find,
    "ReduceMean": layer_norm.find,
    "Sub": rotary.find_in_halves,
}


def spellings_in(
    nodes: Sequence[Node],
    readers: Mapping[str, Sequence[Node | None]],
    constants: Mapping[str, Array],
    known: Container[str],
) -> Iterator[Spelling]:
    """No node is in two. `known` has the values that follow from shapes and constants."""
    positions = {node: position for position, node in enumerate(nodes)}
    makers = {name: node for node in nodes for name in node.outputs if name not in known}
    wiring, taken = Wiring(positions, makers, readers, constants, known), set[Node]()
    for node in nodes:
        if node.op in _FINDERS and node not in taken and node.outputs[0] in makers:
            with suppress(Mismatch):
                spelling = _FINDERS[node.op](Match(wiring, node), node)
                if taken.isdisjoint(spelling.nodes):
                    taken.update(spelling.nodes)
                    yield spelling
