"""What the search for a spelling works with, and what it gives."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from clproof.engine.launch.builder import Builder, Operand
from clproof.reference.graph import Node
from clproof.reference.ops import OPS
from clproof.reference.shapes import Array

# Takes the values that the nodes read from outside: arrays if they decide a shape.
Launcher: TypeAlias = Callable[[Builder, Mapping[str, Operand], Mapping[str, Array]], Operand]


class Mismatch(Exception):
    """The nodes then run one by one, which is also where an invalid one is refused."""


def need(condition: object) -> None:
    if not condition:
        raise Mismatch


@dataclass(frozen=True)
class Spelling:
    """Only the last node's result is read by others. The launcher may still find a `Mismatch`."""

    nodes: tuple[Node, ...]
    file: str
    launcher: Launcher
    operands: tuple[str, ...]
    """What the kernel reads. The first has the type of all the floats."""

    @property
    def static(self) -> list[str]:
        inputs = ((node, i, name) for node in self.nodes for i, name in enumerate(node.inputs))
        return [name for node, i, name in inputs if name and i in OPS[node.op].static]


@dataclass(frozen=True)
class Wiring:
    """Of a row of nodes without jumps. Among `readers`, None stands for the model's caller."""

    positions: Mapping[Node, int]
    makers: Mapping[str, Node]
    readers: Mapping[str, Sequence[Node | None]]
    constants: Mapping[str, Array]
    known: Container[str]


class Match:
    """Gathers nodes from `first` on. It passes over casts, which must then keep the type."""

    def __init__(self, wiring: Wiring, first: Node) -> None:
        self._wiring, self._nodes = wiring, {first}
        self.constants, self.known = wiring.constants, wiring.known
        self.latest = first.outputs[0]
        """The value from which `then` goes on."""
        self.read = ""
        """The value by which it came to the last node."""

    def then(self, *ops: str) -> Node:
        """The only reader of the latest value."""
        if not (node := self.perhaps(*ops)):
            raise Mismatch
        return node

    def perhaps(self, *ops: str, only_if: Callable[[str], object] | None = None) -> Node | None:
        """`only_if` is asked about the node's other operand."""
        name, casts = self.latest, list[Node]()
        while len(readers := self._wiring.readers.get(name, ())) == 1:
            if not (node := readers[0]) or node not in self._wiring.positions:
                break
            if node.op in ops and (not only_if or only_if(beside(node, name))):
                self._nodes.update(casts, [node])
                self.read, self.latest = name, node.outputs[0]
                return node
            if node.op != "Cast":
                break
            casts.append(node)
            name = node.outputs[0]
        return None

    def other(self, node: Node) -> str:
        """The operand of the node that `then` gave last, besides the value that led there."""
        need(other := beside(node, self.read))
        return other

    def maker(self, name: str, *ops: str, readers: int = 1) -> Node | None:
        """If the value has no more `readers` than that. `take` adds it."""
        node, count = self._wiring.makers.get(name), len(self._wiring.readers.get(name, ()))
        return node if node and node.op in ops and count <= readers else None

    def reader(self, name: str, op: str) -> Node:
        for node in self._wiring.readers[name]:
            if node and node.op == op and node in self._wiring.positions:
                return self.take(node)
        raise Mismatch

    def take(self, node: Node | None) -> Node:
        if not node:
            raise Mismatch
        self._nodes.add(node)
        return node

    def number(self, name: str) -> float:
        need(name in self.constants and self.constants[name].shape in ((), (1,)))
        return self.constants[name].item()

    def spelling(self, file: str, launcher: Launcher, *operands: str) -> Spelling:
        nodes = sorted(self._nodes, key=self._wiring.positions.__getitem__)
        inner = {name for node in nodes[:-1] for name in node.outputs}
        need(nodes[-1].outputs[0] == self.latest and inner.isdisjoint(operands))
        need(all(self._nodes.issuperset(self._wiring.readers.get(name, ())) for name in inner))
        return Spelling(tuple(nodes), file, launcher, tuple(filter(None, operands)))


def beside(node: Node, value: str) -> str:
    """The other operand of a node that reads `value` once."""
    others = [name for name in node.inputs if name != value]
    return others[0] if len(others) == 1 else ""


def over_last_axis(mean: Node, arrays: Mapping[str, Array], rank: int) -> bool:
    axes = arrays[mean.inputs[1]].tolist() if any(mean.inputs[1:]) else []
    return rank > 0 and bool(mean.attributes["keepdims"]) and axes in ([-1], [rank - 1])
