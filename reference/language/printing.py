"""A program's tree as a person would write it."""

import textwrap
from collections.abc import Iterable, Iterator

from clproof.reference.language.syntax import NOTHING, PRECEDENCE, Node
from clproof.reference.language.types import Type

WIDTH = 100
_INDENT = "    "
_COMMA, _ASSIGNMENT, _CHOICE, _UNARY, _POSTFIX = 0, 1, 2, 20, 21
_LEVELS = {"assign": _ASSIGNMENT, "choice": _CHOICE, "unary": _UNARY, "cast": _UNARY}
# A space at which a long line had better not break.
_TIE = "\0"


def printed(program: Node) -> str:
    parts = [*map(_struct, _structs(each.type for each in program))]
    lines: list[str] = []
    for part in (*parts, *(list(_statement(each, "")) for each in program.parts)):
        lines += [""] * bool(lines and (len(part) > 1 or lines[-1].startswith("}"))) + part
    return "".join(f"{_wrapped(line)}\n" for line in lines).replace(_TIE, " ")


def _wrapped(line: str) -> str:
    if len(line) <= WIDTH or line.lstrip().startswith("#") or '"' in line:
        return line
    hanging = " " * (len(line) - len(line.lstrip())) + 2 * _INDENT
    return textwrap.fill(
        line, WIDTH, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
    )


def _structs(types: Iterable[Type]) -> list[Type]:
    """Each after those that it holds."""
    found: dict[str, Type] = {}
    for type in types:
        if inner := [type.target] if type.target else [each for _, each in type.fields]:
            found |= {each.name: each for each in _structs(inner)}
        if type.fields:
            found[type.name] = type
    return list(found.values())


def _struct(type: Type) -> list[str]:
    fields = (f"{_INDENT}{each.declaring(name)};" for name, each in type.fields)
    return [f"typedef {'union' if type.is_union else 'struct'} {{", *fields, f"}} {type.name};"]


def _statement(node: Node, indent: str) -> Iterator[str]:
    parts = node.parts
    if node.kind in ("for", "do") and node.prefix:
        yield node.prefix
    match node.kind:
        case "pragma":
            yield node.text
        case "function":
            listed = ", ".join(_declaration(x).replace(" ", _TIE) for x in node.parameters)
            head = f"{node.prefix} {node.type.declaring(node.text)}({listed or 'void'})".lstrip()
            yield from [f"{head};"] if node.body is NOTHING else _braced(head, node.body, indent)
        case "block":
            yield from _braced("", node, indent)
        case "if":
            yield from _if(node, indent)
        case "for":
            yield from _governed(_loop(node), node.body, indent)
        case "do":
            yield from _braced("do", node.body, indent, f" while ({_expression(parts[1])});")
        case "switch":
            yield from _braced(f"switch ({_expression(parts[0])})", node.body, indent)
        case "case":
            yield indent[2:] + (f"case {_expression(parts[0])}:" if parts else "default:")
        case "return" | "break" | "continue":
            yield indent + " ".join([node.kind, *map(_expression, parts)]) + ";"
        case "declare":
            yield f"{indent}{_declaration(node)};"
        case _:
            yield f"{indent}{_expression(node)};"


def _braced(head: str, body: Node, indent: str, tail: str = "") -> Iterator[str]:
    yield indent + f"{head} {{".lstrip()
    for each in body.parts:
        yield from _statement(each, indent + _INDENT)
    yield f"{indent}}}{tail}"


def _governed(head: str, body: Node, indent: str) -> list[str]:
    """One short and simple statement follows on the same line."""
    lines = list(_braced(head, body, indent))
    simple = len(lines) == 3 and body.parts[0].kind not in ("if", "for", "declare", "pragma")
    joined = f"{indent}{head} {lines[1].strip()}"
    return [joined] if simple and len(joined) <= WIDTH else lines


def _if(node: Node, indent: str, before: str = "") -> Iterator[str]:
    condition, then, otherwise = node.parts
    head = f"{before}if ({_expression(condition)})"
    if not otherwise.parts:
        yield from (_braced if before else _governed)(head, then, indent)
        return
    yield from list(_braced(head, then, indent))[:-1]
    if [each.kind for each in otherwise.parts] == ["if"]:
        yield from _if(otherwise.parts[0], indent, "} else ")
    else:
        yield from _braced("} else", otherwise, indent)


def _loop(node: Node) -> str:
    first, condition, step, _ = node.parts
    if not first.parts and step is NOTHING and condition is not NOTHING:
        return f"while ({_expression(condition)})"
    starts = [_declaration(x) if x.kind == "declare" else _expression(x) for x in first.parts]
    for at, each in enumerate(first.parts[1:], 1):
        if each.kind == "declare":
            starts[at] = starts[at].removeprefix(f"{each.type.target or each.type} ")
    rest = "".join(f"; {_expression(each)}".rstrip() for each in (condition, step))
    return f"for ({', '.join(starts)}{rest})"


def _declaration(node: Node) -> str:
    first = (f"= {_expression(each, _ASSIGNMENT)}" for each in node.parts)
    return " ".join([node.prefix, node.type.declaring(node.text), *first]).lstrip()


def _level(node: Node) -> int:
    if node.kind == "binary":
        return PRECEDENCE.get(node.text, _COMMA)
    return _LEVELS.get(node.kind, _POSTFIX)


def _expression(node: Node, least: int = _COMMA) -> str:
    text = _bare(node)
    return f"({text})" if _level(node) < least else text


def _bare(node: Node) -> str:
    parts, level = node.parts, _level(node)
    if node.kind in ("call", "vector", "list"):
        listed = ", ".join(_expression(each, _ASSIGNMENT) for each in parts)
        head = f"({node.type})" if node.kind == "vector" else node.text
        return f"{{{listed}}}" if node.kind == "list" else f"{head}({listed})"
    match node.kind:
        case "unary":
            operand = _expression(parts[0], _UNARY)
            return node.text + (f"({operand})" if operand[0] in "+-&" else operand)
        case "cast":
            return f"({node.type}){_expression(parts[0], _UNARY)}"
        case "index":
            return f"{_expression(parts[0], _POSTFIX)}[{_expression(parts[1])}]"
        case "postfix" | "member" | "arrow":
            operand = _expression(parts[0], _POSTFIX + (parts[0].kind in ("vector", "number")))
            return operand + {"member": ".", "arrow": "->"}.get(node.kind, "") + node.text
        case "choice":
            condition, chosen = (_expression(each, _CHOICE + 1) for each in parts[:2])
            return f"{condition} ? {chosen} : {_expression(parts[2], _CHOICE)}"
        case "assign":
            return f"{_expression(parts[0], _UNARY)} {node.text} {_expression(parts[1], level)}"
        case "binary":
            left, right = _operand(parts[0], node, level), _operand(parts[1], node, level + 1)
            return f"{left}{' ' * (node.text != ',')}{node.text} {right}"
    return node.text


def _operand(node: Node, of: Node, least: int) -> str:
    """With the parentheses that a compiler would ask for."""
    mixed = node.kind == "binary" and node.text != of.text
    unclear = of.text in ("&", "|", "^", "<<", ">>") or (of.text, node.text) == ("||", "&&")
    return _expression(node, _UNARY if mixed and unclear else least)
