"""The tree of a program, and what can be seen in it or done to it without running it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from clproof.reference.language.types import VOID, Type

PRECEDENCE = {
    sign: level
    for level, signs in enumerate(
        ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %"), 3
    )
    for sign in signs.split()
}
LOOPS = ("for", "do")
JUMPS = ("return", "break", "continue")
STATEMENTS = ("block", "declare", "if", "switch", "case", "pragma", *LOOPS, *JUMPS)
_EFFECTS = re.compile(r"vstore|write_image|atom|async|wait_|printf|.*(barrier|fence)$")


@dataclass(frozen=True, eq=False)
class Node:
    """Its `parts`, by its `kind`:

    program: functions, declarations and pragmas
    function: a block of declarations for its parameters, and its body or `NOTHING`
    declare: the first value, if it has one; list: the values between braces
    if: the condition and two blocks; switch: the value and a block; case: its value, if any
    for: a block of what comes first, the condition, the step and a block
    do: a block and the condition
    call, vector, cast, unary, postfix, binary, assign, choice, index, member, arrow: the operands

    A name, a number and a string have only `text`. An expression may stand as a statement.
    """

    kind: str
    text: str = ""
    parts: tuple["Node", ...] = ()
    type: Type = VOID
    prefix: str = ""
    """A function's or a variable's specifiers and attributes, or a loop's pragma."""

    def __iter__(self) -> Iterator["Node"]:
        """Itself and all within it."""
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack += reversed(node.parts)

    @cached_property
    def size(self) -> int:
        return 1 + sum(part.size for part in self.parts)

    @cached_property
    def names(self) -> frozenset[str]:
        """Of the variables and functions that it uses."""
        own = [self.text] * (self.kind in ("name", "call"))
        return frozenset(own).union(*(part.names for part in self.parts))

    @property
    def is_kernel(self) -> bool:
        return self.kind == "function" and "kernel" in self.prefix.split()

    @property
    def parameters(self) -> tuple["Node", ...]:
        return self.parts[0].parts

    @property
    def body(self) -> "Node":
        return self.parts[0 if self.kind == "do" else -1]

    @property
    def changes(self) -> bool:
        """Whether it assigns to its first part."""
        steps = self.kind in ("unary", "postfix") and self.text in ("++", "--")
        return self.kind == "assign" or steps

    @property
    def root(self) -> "Node":
        """The variable that a place such as `a[i].x` is reached from."""
        within = self.kind in ("index", "member", "arrow", "unary", "cast", "binary")
        return self.parts[0].root if within else self

    def having(self, parts: Iterable["Node"]) -> "Node":
        return self if (given := tuple(parts)) == self.parts else replace(self, parts=given)


NOTHING = Node("nothing")


def block(statements: Iterable[Node] = ()) -> Node:
    return Node("block", parts=tuple(statements))


def name(text: str) -> Node:
    return Node("name", text)


def number(value: int) -> Node:
    return Node("number", str(value)) if value >= 0 else Node("unary", "-", (number(-value),))


def binary(left: Node, sign: str, right: Node) -> Node:
    return Node("assign" if sign == "=" else "binary", sign, (left, right))


def index(array: Node, at: Node) -> Node:
    return Node("index", parts=(array, at))


def declare(type: Type, text: str, *first: Node) -> Node:
    return Node("declare", text, first, type)


def rewritten(node: Node, change: Callable[[Node], Node]) -> Node:
    """From the leaves up."""
    return change(node.having(rewritten(part, change) for part in node.parts))


def replaced(node: Node, edits: Mapping[Node, Node]) -> Node:
    """What replaces a node is edited too."""
    while node in edits:
        node = edits[node]
    return node.having(replaced(part, edits) for part in node.parts)


def substituted(node: Node, values: Mapping[str, Node]) -> Node:
    return rewritten(node, lambda x: values.get(x.text, x) if x.kind == "name" else x)


def renamed(node: Node, names: Mapping[str, str]) -> Node:
    kinds = "declare", "function", "name", "call"
    return rewritten(
        node, lambda x: replace(x, text=names.get(x.text, x.text)) if x.kind in kinds else x
    )


def functions(program: Node) -> dict[str, Node]:
    return {x.text: x for x in program.parts if x.kind == "function" and x.body.kind == "block"}


def reached_from(program: Node, names: Iterable[str]) -> set[str]:
    """Those names, and all that the functions and constants among them use in turn."""
    reached = set(names)
    while more := {n for x in program.parts if x.text in reached for n in x.names} - reached:
        reached |= more
    return reached


def only_reached(program: Node, names: Iterable[str]) -> Node:
    reached = reached_from(program, names)
    return program.having(x for x in program.parts if x.kind == "pragma" or x.text in reached)


def has_effect(node: Node, defined: Mapping[str, Node]) -> bool:
    """A function that gives a value is taken to do nothing else."""
    return any(
        each.changes
        or (each.kind == "call" and _EFFECTS.match(each.text))
        or (each.kind == "call" and each.text in defined and defined[each.text].type == VOID)
        for each in node
    )
