"""Removes what plainly has no part in a program's results."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import partial

from clproof.reference.language.parsing import whole_number
from clproof.reference.language.syntax import (
    JUMPS,
    STATEMENTS,
    Node,
    block,
    functions,
    has_effect,
    number,
    only_reached,
    rewritten,
)
from clproof.reference.language.types import POINTER, VOID

_NEUTRAL = {"+": 0, "-": 0, "|": 0, "<<": 0, ">>": 0, "*": 1, "/": 1}


def tidied(program: Node, kernels: Collection[str]) -> Node:
    while True:
        defined = functions(program)
        smaller = program.having(_without_unread(each, defined) for each in program.parts)
        smaller = rewritten(smaller, partial(_simpler, defined))
        smaller = _without_unused_parameters(only_reached(smaller, kernels))
        if smaller.size == program.size:
            return smaller
        program = smaller


def _set_variable(node: Node) -> Node | None:
    """The variable of which an assignment sets all or a part."""
    if not node.changes:
        return None
    place = node.parts[0]
    while place.kind in ("index", "member"):
        place = place.parts[0]
    return place if place.kind == "name" else None


def _without_unread(function: Node, defined: Mapping[str, Node]) -> Node:
    if function.kind != "function":
        return function
    statements = [each for node in function.body if node.kind == "block" for each in node.parts]
    only_set = {_set_variable(each) for each in statements}
    read = {each.text for each in function.body if each.kind == "name" and each not in only_set}
    declared = [each for each in function.body if each.kind == "declare"]
    pointers = {each.text for each in declared if each.type.name == POINTER}
    unread = {each.text for each in declared} - read - {each.text for each in function.parameters}
    unread -= pointers & {each.text for each in only_set if each}

    def kept(node: Node) -> Node:
        variable = node if node.kind == "declare" else _set_variable(node)
        if not variable or variable.text not in unread:
            return node
        values = node.parts[node.kind != "declare" :]
        return block(each for each in values if has_effect(each, defined))

    return rewritten(function, lambda x: x.having(map(kept, x.parts)) if x.kind == "block" else x)


def _simpler(defined: Mapping[str, Node], node: Node) -> Node:
    parts = node.parts
    values = [whole_number(each.text) if each.kind == "number" else None for each in parts]
    match node.kind:
        case "block":
            return node.having(_statements(node, defined))
        case "function" if node.body.parts and node.body.parts[-1].kind == "return":
            return (
                node.having([parts[0], block(node.body.parts[:-1])]) if node.type == VOID else node
            )
        case "if" | "choice" if values[0] is not None:
            return parts[1 if values[0] else 2]
        case "binary" if node.text in _NEUTRAL:
            if values[1] == _NEUTRAL[node.text]:
                return parts[0]
            if values[0] == _NEUTRAL[node.text] and node.text in "+|*":
                return parts[1]
            if node.text == "*" and 0 in values and None not in values:
                return number(0)
        case "for" if parts[1].kind == "number" and not values[1]:
            return parts[0]
    return node


def _statements(node: Node, defined: Mapping[str, Node]) -> Iterator[Node]:
    """A block within it is opened, unless two variables would then share a name."""
    reached = True
    for each in node.parts:
        reached |= each.kind == "case"
        if not reached or _does_nothing(each, defined):
            continue
        reached = each.kind not in JUMPS
        own = {x.text for x in each.parts if x.kind == "declare"} if each.kind == "block" else None
        others = (x for other in node.parts if other is not each for x in other)
        if own is not None and not (own and any(x.text in own for x in others)):
            yield from each.parts
        else:
            yield each


def _does_nothing(node: Node, defined: Mapping[str, Node]) -> bool:
    if node.kind == "call" and node.text in defined and not defined[node.text].body.parts:
        return True
    if node.kind not in STATEMENTS:
        return not has_effect(node, defined)
    if node.kind == "for":
        counts = all(each.kind == "declare" for each in node.parts[0].parts)
        return not node.body.parts and counts
    if node.kind == "switch":
        return all(each.kind in ("case", "break") for each in node.body.parts)
    blocks = (each for each in node.parts if each.kind == "block")
    return node.kind in ("if", "do") and not any(each.parts for each in blocks)


def _without_unused_parameters(program: Node) -> Node:
    heads = Counter(each.text for each in program.parts if each.kind == "function")
    used = {
        name: [each.text in function.body.names for each in function.parameters]
        for name, function in functions(program).items()
    }

    def shortened(node: Node) -> Node:
        if node.kind not in ("call", "function") or node.text not in used or heads[node.text] > 2:
            return node
        listed = node.parts if node.kind == "call" else node.parameters
        kept = tuple(each for each, keeps in zip(listed, used[node.text], strict=False) if keeps)
        return node.having(kept if node.kind == "call" else (block(kept), node.body))

    return rewritten(program, shortened)
