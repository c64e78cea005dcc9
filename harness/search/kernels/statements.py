"""The pass that takes runs of statements out of a kernel, and so bisects it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod

from clproof.harness.search.kernels.candidate import Candidate
from clproof.harness.search.kernels.excerpt import Excerpt, Piece, Shows, excerpt_of, suspects
from clproof.harness.search.kernels.launches import as_work_item, retyped
from clproof.harness.search.kernels.profile import Window
from clproof.reference.language import syntax
from clproof.reference.language.machine import ACCESS, WORK_ITEM
from clproof.reference.language.syntax import Node, binary, block, declare, index, name, number
from clproof.reference.language.types import ARRAY, INT, Type, pointer_to

_MAX_BYTES, _MAX_COPIED = 1 << 18, 1 << 11
# Of the widest vector, as which a pointer may be read.
_ALIGNMENT = 128
_SHARES = 0.55, 0.2
# In expressions that ran.
_LIGHT = 60


def few_statements(shows: Shows, of: Candidate, *, in_place: bool) -> Iterator[Candidate]:
    """Each light statement by itself, the lightest first.

    Local memory moves to global memory, where it needs no copying. So do private arrays, unless
    they stay `in_place`.
    """
    runs, program = _Runs(of), _alone(of.launch.program, of)
    found = [
        (function, [each])
        for function in syntax.functions(of.launch.program).values()
        for node in function.body
        for each in (node.parts if node.kind == "block" else ())
        if each in of.profile.states and 2 < runs.weight([each]) <= _LIGHT
        # It would take the pieces after it along.
        if not any(x.kind == "return" for x in each if x is not each)
    ]
    found.sort(key=lambda each: (each[1][0].kind == "declare", runs.weight(each[1])))
    return suspects(of, program, (x for each in found for x in _piece(of, *each, in_place)), shows)


def half_the_statements(of: Candidate, *, in_place: bool) -> Iterator[Candidate]:
    """Runs of about half of the work, then shorter ones, and at last those that hold others."""
    runs, program = _Runs(of), _alone(of.launch.program, of)
    found = [
        x for share in _SHARES for x in sorted(runs.within(share), key=lambda x: -runs.weight(x[1]))
    ]
    found += sorted(((y, [x]) for x, y in runs.holders.items()), key=lambda x: runs.weight(x[1]))
    for each in found:
        yield from (excerpt_of(of, program, [x])[0] for x in _piece(of, *each, in_place))


class _Runs:
    def __init__(self, of: Candidate) -> None:
        self._of, self._defined = of, syntax.functions(of.launch.program)
        self._weights: dict[Node, int] = {}
        self.holders: dict[Node, Node] = {}
        """The statements that were too heavy for a run, with their functions."""

    def weight(self, nodes: Sequence[Node]) -> int:
        """How many expressions ran in them, and in what they call."""
        called = syntax.reached_from(self._of.launch.program, block(nodes).names)
        everything = [*nodes, *(self._defined[each] for each in called & self._defined.keys())]
        for node in (each for each in everything if each not in self._weights):
            self._weights[node] = sum(each in self._of.profile.types for each in node)
        return sum(self._weights[each] for each in everything)

    def within(self, share: float) -> Iterator[tuple[Node, list[Node]]]:
        """Each with its function."""
        profile, kernels = self._of.profile, [x for x in self._defined.values() if x.is_kernel]
        waiting, limit = [(each, each.body) for each in kernels], share * self.weight(kernels)
        for function, body in waiting:
            run: list[Node] = []
            for each in body.parts:
                if each not in profile.states:
                    continue
                if run and self.weight([*run, each]) > limit:
                    yield function, run
                    run = []
                if self.weight([each]) <= limit:
                    run.append(each)
                else:
                    self.holders[each] = function
                    waiting += [x for x in self._inner(function, each) if x not in waiting]
            if run:
                yield function, run

    def _inner(self, function: Node, statement: Node) -> Iterator[tuple[Node, Node]]:
        holds = statement.kind in syntax.STATEMENTS and statement.kind != "block"
        parts = statement.parts if holds else [statement]
        yield from ((function, each) for each in parts if each.kind == "block")
        called = block(x for x in parts if x.kind != "block").names & self._defined.keys()
        yield from ((self._defined[each], self._defined[each].body) for each in sorted(called))


def _leaves_its_loop(node: Node) -> bool:
    within = node.kind in ("if", "block") and any(map(_leaves_its_loop, node.parts))
    return within or node.kind in ("break", "continue", "case")


def _in_global(type: Type) -> Type:
    return replace(type, qualifiers=tuple(x.replace("local", "global") for x in type.qualifiers))


def _alone(node: Node, of: Candidate) -> Node:
    """The program, or a part of it, for a work-item that runs without its group."""
    return retyped(as_work_item(node, of) if of.launch.size else node, _in_global)


def _piece(of: Candidate, function: Node, run: list[Node], in_place: bool) -> Iterator[Piece]:
    """None in place, unless it has arrays to keep there, and those are quick to copy."""
    state, program = of.profile.states[run[0]], of.launch.program
    unset = {each.text: each.type for each in run if each.kind == "declare" and not each.parts}
    body = block(x for x in run if not _leaves_its_loop(x) and (x.kind != "declare" or x.parts))
    others = {x.text for x in (*body.parts, *program.parts) if x.kind == "declare"}
    variables = (state.types | unset).items()
    free = block(declare(type, x) for x, type in variables if x in body.names - others)
    samples = [*state.focused, *state.others]
    if any(map(WORK_ITEM.fullmatch, syntax.reached_from(program, body.names))):
        samples = state.focused or samples[:1]
    held = (samples[0].get(each.text) for each in free.parts if samples)
    size = sum(each.used.size for each in held if isinstance(each, Window))
    arrays = [x for x in free.parts if x.type.target and x.type.target.space == "private"]
    windows = (each.get(x.text) for each in samples[:1] for x in arrays)
    if in_place and (
        not arrays or sum(x.used.size for x in windows if isinstance(x, Window)) > _MAX_COPIED
    ):
        return
    body, free = (_alone(each, of) for each in (body, free))
    yield Piece(
        samples[: max(_MAX_BYTES // max(size, 1), 1)],
        partial(_statements, function.type.plain, free.parts, body, in_place),
        frozenset(each.text for each in body),
    )


def _statements(
    gives: Type, free: Sequence[Node], body: Node, in_place: bool, excerpt: Excerpt
) -> list[Node]:
    opaque = (x for x in free if not (x.type.is_number or x.type.fields or x.type.target))
    body = syntax.substituted(
        body, {x.text: excerpt.image_or_sampler(x.text, x.type, x.text) for x in opaque}
    )
    first, written = (
        [x for each in free for x in _loading(excerpt, each, body, in_place)],
        _written(body),
    )
    results = [x for x in first if x.text.removesuffix("_all") in written] + list(body.parts)
    last = [line for x in results if x.kind == "declare" for line in _storing(excerpt, x)]
    if returns := [x for x in body if x.kind == "return" and x.parts]:
        result = excerpt.own(excerpt.buffer("result", gives))
        ends = {x: [binary(result, "=", *x.parts), Node("return")] for x in returns}
        body = syntax.replaced(
            body, {x: block(y[:1] if x in body.parts else y) for x, y in ends.items()}
        )
    return [*first, *body.parts, *last]


def _written(body: Node) -> set[str]:
    """The variables that it assigns to, or hands to a function that gives nothing."""
    places = [x.parts[0] for x in body if x.changes or (x.kind, x.text) == ("unary", "&")]
    calls = (x for node in body if node.kind == "block" for x in node.parts if x.kind == "call")
    return {each.root.text for each in (*places, *(x for call in calls for x in call.parts))}


def _is_only_indexed(variable: str, body: Node) -> bool:
    """Whether no pointer to it has a type that names its address space."""
    harmless = {x.parts[0] for x in body if x.kind in ("index", "arrow")}
    harmless |= {x.parts[-1].root for x in body if x.kind == "call" and ACCESS.fullmatch(x.text)}
    harmless -= {x.parts[0].root for x in body if (x.kind, x.text) == ("unary", "&")}
    return all(x in harmless for x in body if (x.kind, x.text) == ("name", variable))


def _loading(excerpt: Excerpt, free: Node, body: Node, in_place: bool) -> Iterator[Node]:
    """The statements that give a variable its sample's value."""
    variable, type, target = free.text, free.type, free.type.target
    if type.is_number or type.fields:
        buffer = excerpt.buffer(f"{variable}_in", type.plain.qualified("const"), 1, variable)
        yield declare(type.plain, variable, excerpt.own(buffer))
        return
    if not target:
        return
    length = excerpt.length(variable, target)
    if not any(variable in each for each in excerpt.samples):
        length = type.length or length
    if target.space == "private" and not in_place and _is_only_indexed(variable, body):
        target = target.qualified("global")
    if target.space in ("global", "constant"):
        length += -length % (_ALIGNMENT // target.size or 1) * (len(excerpt.samples) > 1)
        buffer = excerpt.buffer(f"{variable}_all", target, length, variable)
        start = binary(buffer, "+", excerpt.own(buffer, length).parts[1])
        yield declare(pointer_to(target), variable, start)
        return
    moves = any(x.changes and x.parts[0].text == variable for x in body)
    whole, scalar = Type(ARRAY, target=_writable(target), length=length), target.innermost.plain
    array = declare(whole, excerpt.fresh(f"{variable}_all") if moves else variable)
    count = whole.size // scalar.size
    buffer = excerpt.buffer(f"{variable}_in", scalar.qualified("const"), count, variable)
    yield from (array, _copying(excerpt, array, buffer, inward=True))
    if moves:
        yield declare(type, variable, name(array.text))


def _writable(type: Type) -> Type:
    return replace(type, target=_writable(type.element)) if type.name == ARRAY else type.plain


def _storing(excerpt: Excerpt, variable: Node) -> Iterator[Node]:
    type, scalar = variable.type, variable.type.innermost.plain
    if scalar.is_number or scalar.fields:
        buffer = excerpt.buffer(f"{variable.text}_out", scalar, type.size // scalar.size)
        yield _copying(excerpt, variable, buffer, inward=False)


def _copying(excerpt: Excerpt, variable: Node, buffer: Node, *, inward: bool) -> Node:
    """Between a variable and the work-item's part of a buffer."""
    type, lengths = variable.type, []
    while type.name == ARRAY:
        lengths.append(type.length)
        type = type.element
    total, element = prod(lengths), name(variable.text)
    at = excerpt.counter if total > 1 else number(0)
    for axis, length in enumerate(lengths):
        along = binary(at, "/", number(prod(lengths[axis + 1 :])))
        along = binary(along, "%", number(length)) if any(x > 1 for x in lengths[:axis]) else along
        element = index(element, along if length > 1 else number(0))
    sides = element, excerpt.own(buffer, total, at)
    copy = binary(sides[not inward], "=", sides[inward])
    if total == 1:
        return copy
    head = block([declare(INT, at.text, number(0))]), binary(at, "<", number(total))
    return Node("for", parts=(*head, Node("postfix", "++", (at,)), block([copy])))
