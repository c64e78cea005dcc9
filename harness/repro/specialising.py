"""A kernel with only those cases of a switch that its arguments choose."""

from collections.abc import Mapping
from functools import partial

from clproof.reference.language.parsing import parsed, whole_number
from clproof.reference.language.preprocessing import SourceError, preprocessed
from clproof.reference.language.printing import printed
from clproof.reference.language.syntax import Node, functions, only_reached, rewritten


def with_chosen_cases(source: str, options: str, kernel: str, numbers: Mapping[int, int]) -> str:
    """`numbers` are the arguments of four bytes, by their places. Macros are expanded.

    The source itself, unless that is longer.
    """
    if "switch" not in source or "#if" in source:
        return source
    try:
        program = parsed(preprocessed(source, options))
    except SourceError:
        return source
    function = functions(program).get(kernel)
    if not function or any(kernel in part.names for part in program.parts):
        return source
    changed = {x.text for x in function.body if x.kind == "declare"}
    changed |= {x.parts[0].root.text for x in function.body if x.changes or _is_address(x)}
    values = {
        parameter.text: numbers[at]
        for at, parameter in enumerate(function.parameters)
        if at in numbers
        and parameter.type.name in ("int", "uint")
        and parameter.text not in changed
    }
    chosen = rewritten(function, partial(_without_switches, values))
    parts = (chosen if part is function else part for part in program.parts)
    text = printed(only_reached(program.having(parts), [kernel]))
    return text if chosen is not function and text.count("\n") < source.count("\n") else source


def _is_address(node: Node) -> bool:
    return (node.kind, node.text) == ("unary", "&")


def _without_switches(values: Mapping[str, int], node: Node) -> Node:
    if node.kind != "block":
        return node
    return node.having(each for part in node.parts for each in _taken(part, values))


def _taken(node: Node, values: Mapping[str, int]) -> tuple[Node, ...]:
    """What runs of a switch whose case is plain: it has a number, and ends with its only break."""
    if node.kind != "switch" or node.parts[0].kind != "name" or node.parts[0].text not in values:
        return (node,)
    body, value = node.body.parts, values[node.parts[0].text]
    labels = ((at, x.parts[0].text) for at, x in enumerate(body) if x.kind == "case" and x.parts)
    start = next((at for at, text in labels if whole_number(text) == value), None)
    if start is None or any(each.kind == "declare" for each in body):
        return (node,)
    end = next((at for at in range(start, len(body)) if body[at].kind == "break"), len(body))
    taken = tuple(each for each in body[start:end] if each.kind != "case")
    return (node,) if any(x.kind == "break" for each in taken for x in each) else taken
