"""Mechanical changes to OpenCL C, in which each binary operator has spaces around it."""

import re
from collections.abc import Iterator
from itertools import pairwise

from mutants.mutant import Edit

# Comments, directives other than #define, a macro's head and attributes are left alone.
_UNTOUCHED = re.compile(
    r"//.*|/\*(?s:.*?)\*/|^[ \t]*#(?!define)(?:.*\\\n)*.*|#define \w+(?:\([^)]*\))?"
    r"|__attribute__\(\(.*?\)\)+|\\$",
    re.MULTILINE,
)
_BOUNDS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
_OPERATORS = {
    "+": "-", "-": "+", "*": "+", "/": "*", "%": "/", "==": "!=", "!=": "==", "&&": "||",
    "||": "&&", "+=": "=", "*=": "=", "&": "|", "|": "&", "^": "|", "<<": ">>", ">>": "<<",
}  # fmt: skip
_OPPOSITES = {"min": "max", "max": "min", "fmin": "fmax", "fmax": "fmin"}
_ROUNDINGS = {"rint": ["round", "floor"], "floor": ["trunc"], "ceil": ["floor"]}
_LANES = {"x": "y", "y": "z", "z": "y", "w": "z"}
_LIMITS = r"f?min|f?max|clamp|larger|smaller"
_BUILT_INS = r"exp|expm1|exp2|log|log1p|r?sqrt|pow|erf|a?(?:sin|cos|tan)h?|fma|mad"
_OPENS, _CLOSES = "([{", ")]}"
# What ends an operand, for operators that bind less and less tightly.
_ENDS_CONDITION = r"[,;?:]|(?<![=!<>])=(?!=)|\breturn\b|\belse\b|\n\n"
_ENDS_CLAUSE = rf"{_ENDS_CONDITION}|&&|\|\|"
_ENDS_TERM = rf"{_ENDS_CLAUSE}|\s(?:[-+<>&|^]|[<>=!]=|<<|>>)\s"


def edits(text: str) -> Iterator[Edit]:
    code = _UNTOUCHED.sub(lambda match: _blanked(match[0]), text)
    for rule in (_biases, _tokens, _numbers, _swaps, _guards, _statements, _terms, _precisions):
        yield from rule(code)


def _blanked(text: str) -> str:
    """A directive ends whatever came before it."""
    return re.sub(r".", " ", text)[1:].rjust(len(text), ";" if "#" in text[:9] else " ")


def _tokens(code: str) -> Iterator[Edit]:
    for match in re.finditer(r"(?<=\s)[-+*/%<>=!&|^]+(?=\s)", code):
        for kind, table in (("bound", _BOUNDS), ("operator", _OPERATORS)):
            if match[0] in table:
                yield Edit(kind, *match.span(), table[match[0]])
    for match in re.finditer(r"\b\w+(?=\()", code):
        if match[0] in _OPPOSITES:
            yield Edit("operator", *match.span(), _OPPOSITES[match[0]])
        yield from (Edit("rounding", *match.span(), new) for new in _ROUNDINGS.get(match[0], ()))
    for match in re.finditer(r"_rte\b|_sat\b", code):
        yield Edit("rounding", *match.span(), "_rtz" * (match[0] == "_rte"))


def _numbers(code: str) -> Iterator[Edit]:
    for match in re.finditer(r"(?<![\w.])(?<!p-)(?<!e-)\d+(?=u?\b)(?!\.)", code):
        for new in (int(match[0]) + 1, int(match[0]) - 1):
            if new >= 0:
                yield Edit("off-by-one", *match.span(), str(new))
    for match in re.finditer(r"(?<![\w.])\d+\.\d+(?=f\b)", code):
        yield Edit("constant", *match.span(), f"{float(match[0]) * 1.001 or 0.001:#.9g}")


def _swaps(code: str) -> Iterator[Edit]:
    """Another lane, or two ints of one line in each other's place."""
    for match in re.finditer(r"(?<=[\w)\]]\.)(?:[xyzw]{1,3}|s[0-9a-f])\b", code):
        old = match[0]
        other = f"s{int(old[1], 16) ^ 1:x}" if old[0] == "s" else _LANES.get(old, old[::-1])
        yield Edit("swap", *match.span(), other)
    ints = _declared(code, "int")
    for line in re.finditer(r".+", code):
        uses = [
            match
            for match in re.compile(r"(?<![\w.>])(?<!int )\w+\b(?![.(]| [-+*/]?= |\+\+)").finditer(
                code, *line.span()
            )
            if match[0] in ints
        ]
        for first, second in pairwise(uses):
            between = code[first.end() : second.start()]
            if first[0] != second[0] and between not in (" + ", " * ", " == ", " != "):
                yield Edit("swap", first.start(), second.end(), second[0] + between + first[0])


def _guards(code: str) -> Iterator[Edit]:
    for match in re.finditer(r"\bif \(", code):
        end = _right(code, match.end(), "")
        leaves = re.match(r"\)\s*(return;|continue|break)", code[end:])
        yield Edit("guard", match.end(), end, "0" if leaves else "1")
    for match in re.finditer(r" \? ", code):
        start = _left(code, match.start(), _ENDS_CONDITION)
        yield from (Edit("guard", start, match.start(), constant) for constant in "01")
    for match in re.finditer(r" (&&|\|\|)\s+", code):
        yield Edit("guard", match.start(), _right(code, match.end(), _ENDS_CLAUSE), "")
        start = _left(code, match.start(), _ENDS_CLAUSE)
        if not code[:start].rstrip().endswith(match[1]):
            yield Edit("guard", start, match.end(), "")
    for match in re.finditer(rf"(?<![\w#])(?:{_LIMITS})\(", code):
        first, end = (_right(code, match.end(), stop) for stop in (",", ""))
        if not code[end + 1 :].lstrip().startswith("{"):
            yield Edit("guard", match.start(), end + 1, f"({code[match.end() : first]})")


def _statements(code: str) -> Iterator[Edit]:
    start = r"(?:(?<=[;{}])|(?<=\) )|(?<=else ))\s*"
    statement = r"(\*?[a-z][\w.>-]*(?:\[[^;=]*\])?(?: [-+*/|]?= |\(|\+\+;))"
    for match in re.finditer(start + statement, code):
        end = _right(code, match.start(1), ";")
        if code[end : end + 1] == ";" and "{" not in code[match.start(1) : end]:
            kind = "barrier" if match[1].startswith("barrier") else "statement"
            yield Edit(kind, match.start(1), end, "")


def _terms(code: str) -> Iterator[Edit]:
    for match in re.finditer(r" [-+]\s+", code):
        end = _right(code, match.end(), _ENDS_TERM)
        yield Edit("bias" if "bias" in code[match.end() : end] else "term", match.start(), end, "")


def _biases(code: str) -> Iterator[Edit]:
    for match in re.finditer(r"\b\w*load\w*\((?:0, )?bias\b|\bbias\[", code):
        end = _right(
            code, match.end() if match[0].endswith("[") else code.index("(", match.start()) + 1, ""
        )
        yield Edit("bias", match.start(), end + 1, f"(0 * {code[match.start() : end + 1]})")


def _precisions(code: str) -> Iterator[Edit]:
    """An accumulator, or a built-in's result, with no more than a half's precision."""
    ints = _declared(code, r"int\d?")
    for match in re.finditer(r"([a-z][\w.>-]*(?:\[[^;=]*?\])?) ([+*]?)= ", code):
        name, end = match[1], _right(code, match.end(), "[;,]")
        value = code[match.end() : end]
        again = re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.(])", value)
        if name not in ints and (match[2] or again):
            whole = f"{name} {match[2]} ({value})" if match[2] else value
            yield Edit("narrow", match.end(1), end, f" = narrowed({whole})")
    for match in re.finditer(rf"\b(?:{_BUILT_INS})\(", code):
        end = _right(code, match.end(), "") + 1
        yield Edit("narrow", match.start(), end, f"narrowed({code[match.start() : end]})")


def _declared(code: str, type_: str) -> set[str]:
    names = set()
    for match in re.finditer(rf"\b{type_} (\w+)(?=[ ,;)])", code):
        names.add(match[1])
        names.update(re.findall(r", (\w+) = ", code[match.end() : _right(code, match.end(), ";")]))
    return names


def _right(code: str, start: int, stop: str) -> int:
    """Where `stop` comes outside brackets, or else where the enclosing bracket closes."""
    depth = 0
    for match in re.compile(rf"[][(){{}}]{'|' * bool(stop)}{stop}").finditer(code, start):
        if match[0] in _OPENS:
            depth += 1
        elif depth == 0:
            return start + len(code[start : match.start()].rstrip()) if stop else match.start()
        elif match[0] in _CLOSES:
            depth -= 1
    return len(code)


def _left(code: str, end: int, stop: str) -> int:
    depth = 0
    for match in reversed(list(re.compile(rf"[][(){{}}]|{stop}").finditer(code, 0, end))):
        if match[0] in ")]":
            depth += 1
        elif depth == 0:
            return end - len(code[match.end() : end].lstrip())
        elif match[0] in "([":
            depth -= 1
    return 0
