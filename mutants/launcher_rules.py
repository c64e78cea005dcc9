"""Mechanical changes to a launcher's Python. What only refuses a bad model is left alone."""

import ast
import copy
from collections.abc import Iterator
from itertools import accumulate, pairwise

from mutants.mutant import Edit

_BOUNDS = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
_OPERATORS = {
    ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.FloorDiv: ast.Mult,
    ast.Div: ast.Mult, ast.Mod: ast.FloorDiv, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq,
    ast.And: ast.Or, ast.Or: ast.And,
}  # fmt: skip


def edits(text: str) -> Iterator[Edit]:
    lines = text.splitlines(keepends=True)
    starts = [0, *accumulate(map(len, lines))]

    def offset(line: int | None, column: int | None) -> int:
        assert line
        return starts[line - 1] + len(lines[line - 1].encode()[:column].decode())

    def span(node: ast.expr | ast.stmt) -> tuple[int, int]:
        return offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)

    for node in _walk(ast.parse(text)):
        for kind, old, new in _changes(node):
            written = ast.unparse(new)
            plain = isinstance(new, ast.Constant | ast.Name | ast.Pass)
            yield Edit(kind, *span(old), written if plain else f"({written})")
        for first, second in _neighbours(node):
            (a, b), (c, d) = span(first), span(second)
            yield Edit("swap", a, d, text[c:d] + text[b:c] + text[a:b])


def _walk(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.Raise() | ast.Assert() | ast.If(body=[ast.Raise()], orelse=[]) | ast.JoinedStr():
            return
        case ast.Expr(ast.Call(ast.Name(name))) if name.startswith(("check_", "require_")):
            return
        case ast.Call(ast.Attribute(attr="alarm")) | ast.keyword("strict"):
            return
        case ast.FunctionDef() | ast.ClassDef():
            children: list[ast.AST] = [*node.body]
        case ast.AnnAssign():
            children = [node.value] if node.value else []
        case _:
            children = [*ast.iter_child_nodes(node)]
    yield node
    for child in children:
        yield from _walk(child)


def _changes(node: ast.AST) -> Iterator[tuple[str, ast.expr | ast.stmt, ast.AST]]:
    match node:
        case ast.Compare(ops=[operator]) if type(operator) in _BOUNDS:
            yield "bound", node, _with(node, ops=[_BOUNDS[type(operator)]()])
        case ast.Compare(ops=[operator]) if type(operator) in _OPERATORS:
            yield "operator", node, _with(node, ops=[_OPERATORS[type(operator)]()])
        case ast.UnaryOp(ast.USub(), ast.BinOp(ast.UnaryOp(ast.USub(), a), ast.FloorDiv(), b)):
            yield "rounding", node, ast.BinOp(a, ast.FloorDiv(), b)
        case ast.Call(ast.Name("quads"), [length]):
            yield "rounding", node, ast.BinOp(length, ast.FloorDiv(), ast.Constant(4))
        case ast.Call(ast.Name("min" | "max"), [first, _]):
            yield "guard", node, first
        case ast.Constant(value) if type(value) is int:
            yield from (("off-by-one", node, ast.Constant(value + step)) for step in (1, -1))
        case ast.Constant(value) if type(value) is float:
            yield "constant", node, ast.Constant(value * 1.001 or 0.001)
        case ast.Constant(value) if type(value) is bool:
            yield "constant", node, ast.Constant(not value)
        case ast.Name("FLOAT"):
            yield "narrow", node, ast.parse("FLOAT.type().astype('float16').dtype")
        case ast.If(test) | ast.IfExp(test):
            yield from (("guard", test, ast.Constant(always)) for always in (True, False))
        case ast.AugAssign() | ast.Expr(ast.Call()):
            yield "statement", node, ast.Pass()
    if isinstance(node, ast.BinOp | ast.BoolOp) and type(node.op) in _OPERATORS:
        yield "operator", node, _with(node, op=_OPERATORS[type(node.op)]())
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        yield "term", node, node.left


def _neighbours(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Arguments or elements that stand side by side. A launch's first two name its kernel."""
    match node:
        case ast.Call(ast.Attribute(attr="launch" | "launch_groups"), arguments):
            items = arguments[2:]
        case ast.Call(ast.Name("min" | "max" | "isinstance")):
            return
        case ast.Call(args=items) | ast.Tuple(items) | ast.List(items):
            pass
        case _:
            return
    for pair in pairwise(items):
        texts = {ast.unparse(each) for each in pair}
        if len(texts) == 2 and not any(
            t == "builder" or t[0] in "'*" or "storage" in t for t in texts
        ):
            yield pair


def _with(node: ast.expr, **fields: object) -> ast.expr:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed
