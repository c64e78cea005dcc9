"""From preprocessed OpenCL C to its tree. Names of types and enumerators are resolved."""

import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from clproof.reference.language import syntax, types
from clproof.reference.language.preprocessing import SourceError
from clproof.reference.language.syntax import NOTHING, PRECEDENCE, Node, block
from clproof.reference.language.types import ARRAY, Type

_TOKEN = re.compile(
    r"""#.*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])+'|\.?\d(?:[eEpP][-+]|[\w.])*|\w+"""
    r"|<<=|>>=|\+\+|--|->|&&|\|\||<<|>>|[-+*/%&|^<>=!]=|\S"
)
_QUALIFIERS = {"global", "local", "constant", "private", "const", "volatile", "restrict"}
_QUALIFIERS |= {"read_only", "write_only", "read_write"}
_SPECIFIERS = {"kernel", "static", "inline", "extern", "typedef"}
_OF_INTEGERS = {"unsigned", "signed", "char", "short", "int", "long"}
_TAGS = {"struct", "union", "enum"}
_ASSIGNMENTS = {f"{sign}=" for sign in ("", *"+-*/%&|^", "<<", ">>")}
_CONSTANT: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: int(a / b),
    "%": lambda a, b: a - int(a / b) * b,
    "<<": lambda a, b: a << min(b, 64),
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def parsed(text: str) -> Node:
    return _Parser(text).program()


def whole_number(text: str) -> int | None:
    """What an integer literal stands for."""
    if not (match := re.fullmatch(r"(0x[\da-f]+|0[0-7]*|[1-9]\d*)[ul]*", text.lower())):
        return None
    return int(match[1], 16 if "x" in match[1] else 8 if text[0] == "0" else 10)


def _constant(node: Node) -> int:
    if node.kind == "number" and (value := whole_number(node.text)) is not None:
        return value
    values = [_constant(part) for part in node.parts]
    if node.kind in ("binary", "unary") and node.text in _CONSTANT:
        return int(_CONSTANT[node.text](*[0, *values][-2:]))
    if node.kind == "choice":
        return values[1 if values[0] else 2]
    if node.kind == "cast":
        return values[0]
    raise SourceError("an array's length or an enumerator is no plain number")


def _keyword(token: str) -> str:
    bare = token.strip("_")
    return bare if token.startswith("__") and bare in _QUALIFIERS | _SPECIFIERS else token


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = [*map(_keyword, _TOKEN.findall(text)), "", ""]
        self._at = 0
        self._types: dict[str, Type] = {}
        self._enumerators: dict[str, int] = {}

    def program(self) -> Node:
        parts: list[Node] = []
        while self._next:
            if self._next.startswith("#"):
                parts.append(self._pragma())
            elif not self._takes(";"):
                parts += self._declarations()
        return Node("program", parts=tuple(parts))

    @property
    def _next(self) -> str:
        return self._tokens[self._at]

    def _take(self, due: str = "") -> str:
        token = self._next
        if not token or (due and token != due):
            raise self._unexpected()
        self._at += 1
        return token

    def _takes(self, token: str) -> bool:
        return self._next == token and bool(self._take())

    def _unexpected(self) -> SourceError:
        near = " ".join(self._tokens[max(self._at - 3, 0) : self._at + 3]).strip()
        return SourceError(f"its syntax is not understood near `{near[:80]}`")

    def _listed(self, item: Callable[[], Node], end: str) -> tuple[Node, ...]:
        items = []
        while not self._takes(end):
            items.append(item())
            if self._next != end:
                self._take(",")
        return tuple(items)

    def _pragma(self) -> Node:
        return Node("pragma", "#" + " ".join(self._take()[1:].split()))

    # Declarations

    def _is_type(self, token: str) -> bool:
        begins = _QUALIFIERS, _SPECIFIERS, _OF_INTEGERS, _TAGS, self._types, ("__attribute__",)
        return any(token in each for each in begins) or bool(types.named(token))

    def _attributes(self) -> Iterator[str]:
        while self._takes("__attribute__"):
            taken = [self._take("(")]
            while taken.count("(") > taken.count(")"):
                taken.append(self._take())
            yield "__attribute__" + "".join(taken).replace(",", ", ")

    def _specified(self) -> tuple[Type, list[str]]:
        """The type that starts a declaration, and its other words."""
        type, qualifiers, words, integer = None, list[str](), list[str](), list[str]()
        while self._is_type(token := self._next):
            if token == "__attribute__":
                words += self._attributes()
            elif token in _QUALIFIERS | _SPECIFIERS | _OF_INTEGERS:
                among = qualifiers if token in _QUALIFIERS else integer
                (words if token in _SPECIFIERS else among).append(self._take())
            elif type or integer:
                break
            elif self._take() in _TAGS:
                type = self._tagged(token)
            else:
                type = self._types.get(token) or types.named(token)
        if integer:
            size = next((each for each in ("char", "short", "long") if each in integer), "int")
            type = Type("u" * ("unsigned" in integer) + size)
        if not type:
            raise self._unexpected()
        return type.qualified(*qualifiers), words

    def _tagged(self, kind: str) -> Type:
        tag = self._take() if self._next != "{" else f"Anonymous{len(self._types)}"
        if kind == "enum":
            value = 0
            for each in self._listed(self._assignment, "}") if self._takes("{") else ():
                value = _constant(each.parts[1]) if each.parts else value
                self._enumerators[(each.parts or [each])[0].text], value = value, value + 1
            return types.INT
        if self._takes("{"):
            fields: list[tuple[str, Type]] = []
            while not self._takes("}"):
                fields += ((each.text, each.type) for each in self._declarations())
            self._types[f"{kind} {tag}"] = Type(tag, fields=(*fields,), is_union=kind == "union")
        if not (type := self._types.get(f"{kind} {tag}")) or self._next == "__attribute__":
            raise self._unexpected()
        return type

    def _declarator(self, type: Type) -> Node:
        while self._takes("*"):
            type = types.pointer_to(type)
            while self._next in _QUALIFIERS:
                type = type.qualified(self._take())
        points = self._tokens[self._at : self._at + 2] == ["(", "*"]
        self._at += 2 * points
        text = self._take() if self._next.isidentifier() else ""
        self._at += points
        lengths = []
        while self._takes("["):
            lengths.append(0 if self._next == "]" else _constant(self._assignment()))
            self._take("]")
        for length in reversed(lengths):
            type = Type(ARRAY, target=type, length=length)
        return syntax.declare(types.pointer_to(type) if points else type, text)

    def _parameter(self) -> Node:
        node = self._declarator(self._specified()[0])
        decays = node.type.name == ARRAY
        return replace(node, type=types.pointer_to(node.type.element)) if decays else node

    def _declarations(self) -> Iterator[Node]:
        type, words = self._specified()
        while not self._takes(";"):
            node = self._declarator(type)
            if not node.text:
                raise self._unexpected()
            if self._takes("("):
                parameters = block(x for x in self._listed(self._parameter, ")") if x.text)
                prefix = " ".join([*words, *self._attributes()])
                body = NOTHING if self._takes(";") else self._block()
                yield Node("function", node.text, (parameters, body), node.type, prefix)
                return
            node = replace(node, prefix=" ".join([*words, *self._attributes()]))
            if "typedef" in words:
                unnamed = node.type.fields and node.type.name.startswith("Anonymous")
                self._types[node.text] = (
                    replace(node.type, name=node.text) if unnamed else node.type
                )
            elif self._takes("="):
                first, own = self._first_value(), node.type
                if own.name == ARRAY and not own.length:
                    own = replace(own, length=len(first.parts))
                yield replace(node, parts=(first,), type=own)
            else:
                yield node
            self._takes(",")

    def _first_value(self) -> Node:
        if self._takes("{"):
            return Node("list", parts=self._listed(self._first_value, "}"))
        return self._assignment()

    # Statements

    def _block(self) -> Node:
        """A lone statement becomes one too."""
        if not self._takes("{"):
            return block(self._statements())
        parts: list[Node] = []
        while not self._takes("}"):
            parts += self._statements()
        return block(parts)

    def _statements(self) -> list[Node]:
        if self._next.startswith("#"):
            pragma = self._pragma()
            if self._next in ("for", "while", "do"):
                return [replace(self._statement(), prefix=pragma.text)]
            return [] if "unroll" in pragma.text else [pragma]
        if self._is_type(self._next):
            return list(self._declarations())
        return [] if self._takes(";") else [self._statement()]

    def _statement(self) -> Node:
        if self._next == "{":
            return self._block()
        if self._takes("if"):
            parts = self._in_parentheses(), self._block()
            return Node("if", parts=(*parts, self._block() if self._takes("else") else block()))
        if self._takes("for"):
            self._take("(")
            first, condition, step = block(self._statements()), self._until(";"), self._until(")")
            return Node("for", parts=(first, condition, step, self._block()))
        if self._takes("while"):
            return Node("for", parts=(block(), self._in_parentheses(), NOTHING, self._block()))
        if self._takes("do"):
            body = self._block()
            self._take("while")
            return Node("do", parts=(body, self._until(";")))
        if self._takes("switch"):
            return Node("switch", parts=(self._in_parentheses(), self._block()))
        if self._next in ("case", "default", *syntax.JUMPS):
            kind = self._take().replace("default", "case")
            value = self._until(":" if kind == "case" else ";")
            return Node(kind, parts=() if value is NOTHING else (value,))
        return self._until(";")

    def _until(self, end: str) -> Node:
        node = NOTHING if self._next == end else self._assignment()
        while self._takes(","):
            node = Node("binary", ",", (node, self._assignment()))
        self._take(end)
        return node

    def _in_parentheses(self) -> Node:
        self._take("(")
        return self._until(")")

    # Expressions

    def _assignment(self) -> Node:
        node = self._binary(0)
        if self._takes("?"):
            return Node("choice", parts=(node, self._until(":"), self._assignment()))
        if self._next in _ASSIGNMENTS:
            return Node("assign", self._take(), (node, self._assignment()))
        return node

    def _binary(self, above: int) -> Node:
        node = self._unary()
        while (level := PRECEDENCE.get(self._next, 0)) > above:
            node = Node("binary", self._take(), (node, self._binary(level)))
        return node

    def _type_in_parentheses(self) -> Type | None:
        if self._next != "(" or not self._is_type(self._tokens[self._at + 1]):
            return None
        self._take()
        type = self._parameter().type
        self._take(")")
        return type

    def _unary(self) -> Node:
        if self._next in ("++", "--", *"+-!~*&"):
            return Node("unary", self._take(), (self._unary(),))
        if self._takes("sizeof"):
            type = self._type_in_parentheses()
            return (
                Node("number", f"{type.size}UL")
                if type
                else Node("call", "sizeof", (self._unary(),))
            )
        if not (type := self._type_in_parentheses()):
            return self._postfix(self._primary())
        if type.width > 1 and self._next == "(" and not self._is_type(self._tokens[self._at + 1]):
            self._take()
            vector = Node("vector", parts=self._listed(self._assignment, ")"), type=type)
            return self._postfix(vector)
        operand = self._first_value() if self._next == "{" else self._unary()
        return Node("cast", parts=(operand,), type=type)

    def _primary(self) -> Node:
        if self._next == "(":
            return self._in_parentheses()
        token = self._take()
        if token in self._enumerators:
            return syntax.number(self._enumerators[token])
        if token.isidentifier():
            calls = self._takes("(")
            return (
                Node("call", token, self._listed(self._assignment, ")"))
                if calls
                else syntax.name(token)
            )
        if len(token) == 3 and token[0] == "'":
            return syntax.number(ord(token[1]))
        if not re.match(r'\.?\d|".', token):
            raise self._unexpected()
        return Node("string" if token[0] == '"' else "number", token)

    def _postfix(self, node: Node) -> Node:
        while self._next in ("[", ".", "->", "++", "--"):
            if (sign := self._take()) == "[":
                node = syntax.index(node, self._until("]"))
            elif sign in (".", "->"):
                node = Node("member" if sign == "." else "arrow", self._take(), (node,))
            else:
                node = Node("postfix", sign, (node,))
        return node
