"""Lay the bodies of If, Loop and Scan out in one row of nodes, with jumps between them.

    If:          TEST  then_branch  merges  SKIP  else_branch  merges  JOIN
    Loop, Scan:  ENTER  body  REPEAT

So one schedule and one set of plans serve a whole model, and a plan can run through a branch.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from clproof.reference.graph import Node
from clproof.reference.ops import OPS
from clproof.reference.ops.control_flow import BRANCHES, Iteration
from clproof.reference.shapes import Array

_IDENTITY_OPSET = 13


class Role(Enum):
    TEST = auto()
    SKIP = auto()
    JOIN = auto()
    ENTER = auto()
    REPEAT = auto()


@dataclass(frozen=True, eq=False)
class Jump(Node):
    """A place where `source`, the model's node, decides what runs next."""

    source: Node
    role: Role


class Merge(Node):
    """An Identity from a branch's result to the If's. The other branch makes the same name."""


def laid_out(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        if node.op == "If":
            yield _jump(node, Role.TEST, node.inputs[:1])
            for branch, role in zip(BRANCHES, (Role.SKIP, Role.JOIN), strict=True):
                yield from laid_out((body := node.attributes[branch]).nodes)
                for x, y in zip(body.outputs, node.outputs, strict=True):
                    if y:
                        yield Merge("Identity", node.name, _IDENTITY_OPSET, (x,), (y,), {})
                yield _jump(node, role, ())
        elif body := node.attributes.get("body"):
            made = (*body.inputs, *node.outputs)
            yield _jump(node, Role.ENTER, node.inputs, made)
            yield from laid_out(body.nodes)
            yield _jump(node, Role.REPEAT, body.outputs, made)
        else:
            yield node


def _jump(node: Node, role: Role, inputs: tuple[str, ...], outputs: tuple[str, ...] = ()) -> Jump:
    return Jump(node.op, node.name, node.version, inputs, outputs, {}, node, role)


def may_fold(node: Node) -> bool:
    """Whether the node's outputs are the same in every run in which its inputs are."""
    return not (isinstance(node, Jump | Merge) or OPS[node.op].varies)


class Loops:
    """The loops that a run is in. `read` gives a value as an array."""

    def __init__(self, read: Callable[[Any], Array]) -> None:
        self._read = read
        self._open: dict[tuple[str, ...], Iteration] = {}

    def __bool__(self) -> bool:
        return bool(self._open)

    def arrive(self, jump: Jump, values: Mapping[str, Any]) -> Iteration:
        """At ENTER or REPEAT. `leave` follows."""
        if jump.role is Role.ENTER:
            within = next(reversed(self._open.values()), None)
            self._open[jump.outputs] = Iteration(jump.source, values, within, self._read)
        else:
            self._open[jump.outputs].take([values[name] for name in jump.inputs])
        return self._open[jump.outputs]

    def leave(self, jump: Jump, again: bool) -> dict[str, Any]:
        """The body's inputs, or the loop's outputs."""
        if again:
            iteration = self._open[jump.outputs]
            return dict(zip(iteration.body.inputs, iteration.arguments(), strict=True))
        results = zip(jump.source.outputs, self._open.pop(jump.outputs).results(), strict=True)
        return {name: y for name, y in results if name}
