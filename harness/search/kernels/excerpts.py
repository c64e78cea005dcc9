"""Makes a kernel of one operation, or of a few statements, with the values that they met.

Each work-item gets one sample of those values, from buffers, so that no compiler can fold them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import count
from math import prod

import numpy as np

from clproof.harness.search.kernels.candidate import Candidate
from clproof.harness.search.kernels.launches import as_work_item
from clproof.harness.search.kernels.profile import Held, Samples, Window
from clproof.reference.language import syntax
from clproof.reference.language.launch import Argument, Launch
from clproof.reference.language.machine import ACCESS, WORK_ITEM
from clproof.reference.language.memory import Memory
from clproof.reference.language.syntax import Node, binary, block, declare, index, name, number
from clproof.reference.language.types import ARRAY, INT, POINTER, VOID, Type, of_dtype, pointer_to
from clproof.reference.math.sampler import Sampler
from clproof.reference.shapes import Array

_MAX_BYTES = 1 << 20


class _Excerpt:
    def __init__(self, samples: Sequence[Mapping[str, Held]], taken: set[str]) -> None:
        self._samples, self._taken = samples, taken
        self._parameters: list[Node] = []
        self._arguments: dict[str, Argument] = {}
        self.item, self.counter = name(self.fresh("i")), self.fresh("n")

    def fresh(self, stem: str) -> str:
        found = next(x for n in count(1) if (x := f"{stem}{n if n > 1 else ''}") not in self._taken)
        self._taken.add(found)
        return found

    def rows(self, variable: str) -> list[Array]:
        held = (each.get(variable) for each in self._samples)
        rows = (each.used if isinstance(each, Window) else each for each in held)
        return [each if isinstance(each, np.ndarray) else np.zeros(0, np.uint8) for each in rows]

    def length(self, variable: str, element: Type) -> int:
        """How many elements hold all that was used of it."""
        return max([1, *(-(-each.size // element.size) for each in self.rows(variable))])

    def buffer(self, stem: str, element: Type, length: int = 1, variable: str = "") -> Node:
        """With `length` elements for each sample: those of `variable`, or else zeros."""
        if element.is_number:
            element = replace(element, name=of_dtype(element.dtype).name)
        data = np.zeros((len(self._samples), length * element.size), np.uint8)
        for row, given in zip(data, self.rows(variable), strict=True):
            row[: given.size] = given[: row.size]
        in_memory = element if element.space == "constant" else element.qualified("global")
        return self._parameter(self.fresh(stem), pointer_to(in_memory), Memory(data.ravel()))

    def object(self, text: str, type: Type, variable: str) -> Node:
        """An image or a sampler."""
        held = self._samples[0].get(variable) if self._samples else 0
        return self._parameter(text, type, held if isinstance(held, Memory | Sampler) else 0)

    def _parameter(self, text: str, type: Type, argument: Argument) -> Node:
        self._parameters.append(declare(type, text))
        self._arguments[text] = argument
        return name(text)

    def own(self, buffer: Node, length: int = 1, at: Node | None = None) -> Node:
        """An element of the work-item's part of a buffer."""
        start = binary(self.item, "*", number(length)) if length > 1 else self.item
        return index(buffer, binary(start, "+", at) if at else start)

    def candidate(self, of: Candidate, program: Node, body: Sequence[Node]) -> Candidate:
        launch = of.launch
        first = declare(INT, self.item.text, Node("call", "get_global_id", (number(0),)))
        parts = block(self._parameters), block([first, *body])
        kernel = Node("function", launch.kernel, parts, VOID, "kernel")
        others = (each for each in program.parts if not each.is_kernel)
        program = syntax.only_reached(program.having([*others, kernel]), [launch.kernel])
        size = (len(self._samples),) if launch.size else ()
        cut = Launch(program, launch.kernel, launch.options, self._arguments, size, (1,))
        return of.but(cut, self.item.text)


def one_sample(of: Candidate) -> Iterator[Candidate]:
    launch = of.launch
    for item in (
        dict.fromkeys([of.focus, launch.items - 1][: 2 - bool(of.wrong)]) if of.sample else ()
    ):
        parts = {
            each: each if each.pixels else Memory(each.data.reshape(launch.items, -1)[item])
            for each in launch.memories
        }
        given = {
            x: parts.get(each, each) if isinstance(each, Memory) else each
            for x, each in launch.arguments.items()
        }
        body = launch.function.body
        rest = syntax.substituted(block(body.parts[1:]), {of.sample: number(0)})
        program = syntax.replaced(launch.program, {body: rest})
        yield of.but(
            replace(launch, program=program, arguments=given, size=(1,) * bool(launch.size))
        )


# One operation


def operations(of: Candidate) -> Iterator[Candidate]:
    """Built-ins first, and then what has to do with floats."""

    def rank(found: tuple[Node, Samples]) -> tuple[bool, ...]:
        node, samples = found
        floats = node.type.is_float or any(each.is_float for each in samples.types.values())
        return node.kind in ("member", "vector"), node.kind != "call", not floats

    for node, samples in sorted(of.profile.operations.values(), key=rank):
        if _is_worth_a_try(node, samples, of):
            yield _operation(of, node, samples)


def _is_worth_a_try(node: Node, samples: Samples, of: Candidate) -> bool:
    types, result = list(samples.types.values()), of.profile.types.get(node)
    if not result or (of.launch.size and not (samples.focused or samples.others)):
        return False
    if node.kind == "call" and (ACCESS.fullmatch(node.text) or (types[:1] and types[0].is_image)):
        return True
    changes_nothing = node.text == "," or (node.kind in ("cast", "vector") and types == [result])
    of_numbers = all(each.is_number for each in (*types, result))
    return of_numbers and not changes_nothing and not WORK_ITEM.fullmatch(node.text)


def _operation(of: Candidate, node: Node, samples: Samples) -> Candidate:
    program, kept = of.launch.program, [*samples.focused, *samples.others]
    # One kernel takes one image, so the samples must agree in that.
    objects = [x for x, type in samples.types.items() if not (type.is_number or type.target)]
    kept = [each for each in kept if all(each[x] == kept[0][x] for x in objects)]
    constants = {each.text for each in program.parts}
    excerpt, operands = _Excerpt(kept, set(constants)), list[Node]()
    access, result = ACCESS.fullmatch(node.text), of.profile.types[node]
    for at, (variable, type) in enumerate(samples.types.items()):
        if access and at == len(node.parts) - 2:
            operands.append(excerpt.item)
        elif type.name == POINTER:
            element, length = type.element.plain, excerpt.length(variable, type.element)
            if result == VOID:
                operands.append(excerpt.buffer("result", element, length))
            else:
                operands.append(excerpt.buffer("a", element.qualified("const"), length, variable))
        elif type.is_number:
            operands.append(
                excerpt.own(excerpt.buffer(variable, type.qualified("const"), 1, variable))
            )
        elif node.parts[at].text in constants:
            operands.append(node.parts[at])
        else:
            use = "write_only" if result == VOID else "read_only"
            declared = type.qualified(use) if type.is_image else type
            text = excerpt.fresh("image" if type.is_image else "sampler")
            operands.append(excerpt.object(text, declared, variable))
    statement = node.having(operands)
    if result != VOID:
        statement = binary(excerpt.own(excerpt.buffer("result", result)), "=", statement)
    return excerpt.candidate(of, program, [statement])


# Some statements


def statements(of: Candidate) -> Iterator[Candidate]:
    """Pieces of about half of the work, then smaller ones, and at last those that hold others."""
    program, profile = of.launch.program, of.profile
    defined = syntax.functions(program)

    def ran(node: Node) -> bool:
        return node in profile.states and bool(profile.times[node] or not of.launch.size)

    @cache
    def own_weight(node: Node) -> int:
        return sum(each in profile.types for each in node)

    def weight(nodes: Sequence[Node]) -> int:
        called = syntax.reached_from(program, block(nodes).names) & defined.keys()
        return sum(map(own_weight, [*nodes, *(defined[each] for each in called)]))

    def pieces(limit: float) -> Iterator[tuple[Node, Sequence[Node]]]:
        waiting, seen = (
            [(each, each.body) for each in defined.values() if each.is_kernel],
            set[str](),
        )
        for function, body in waiting:
            run: list[Node] = []
            for each in filter(ran, body.parts):
                if run and weight([*run, each]) > limit:
                    yield function, run
                    run = []
                if weight([each]) <= limit:
                    run.append(each)
                    continue
                holders.setdefault(each, function)
                inner = (
                    [each] if each.kind == "block" else [x for x in each.parts if x.kind == "block"]
                )
                waiting += ((function, x) for x in inner)
                heads = block(x for x in each.parts if x.kind != "block")
                for called in sorted(
                    (each.names if not inner else heads.names) & defined.keys() - seen
                ):
                    seen.add(called)
                    waiting.append((defined[called], defined[called].body))
            if run:
                yield function, run

    holders: dict[Node, Node] = {}
    whole = sum(map(own_weight, defined.values()))
    for share in (0.55, 0.2):
        for function, run in sorted(pieces(share * whole), key=lambda x: -weight(x[1])):
            yield from _statements(of, function, run)
    for each, function in sorted(holders.items(), key=lambda x: weight([x[0]])):
        yield from _statements(of, function, [each])


def _leaves_its_loop(node: Node) -> bool:
    within = node.kind in ("if", "block") and any(map(_leaves_its_loop, node.parts))
    return within or node.kind in ("break", "continue", "case")


def _statements(of: Candidate, function: Node, run: Sequence[Node]) -> Iterator[Candidate]:
    state, program = of.profile.states[run[0]], of.launch.program
    unset = {each.text: each.type for each in run if each.kind == "declare" and not each.parts}
    run = [x for x in run if not _leaves_its_loop(x) and (x.kind != "declare" or x.parts)]
    own = {each.text: each.type for each in run if each.kind == "declare"}
    body, constants = block(run), {each.text for each in program.parts}
    free = {
        variable: type
        for variable, type in (state.types | unset).items()
        if variable in body.names and variable not in own and variable not in constants
    }
    samples = [*state.focused, *state.others]
    if any(map(WORK_ITEM.fullmatch, syntax.reached_from(program, body.names))) and samples:
        samples = state.focused or samples[:1]
        body, program = (as_work_item(each, of) for each in (body, program))
    size = sum(_Excerpt(samples, set()).length(x, Type("uchar")) for x in free)
    excerpt = _Excerpt(samples[: max(_MAX_BYTES // max(size, 1), 1)], {x.text for x in program})
    first = [line for each in free.items() for line in _loading(excerpt, *each, body)]
    written = {
        x.parts[0].root.text for x in body if x.changes or (x.kind, x.text) == ("unary", "&")
    }
    written |= {
        x.root.text
        for call in body
        if call.kind == "call"
        for x in call.parts
        if x.root.text in free and free[x.root.text].target
    }
    types = {each.text: each.type for each in first if each.kind == "declare"}
    results = {
        x: type
        for x, type in types.items()
        if x in written or f"{x}".removesuffix("_all") in written
    } | own
    last = [line for each in results.items() for line in _storing(excerpt, *each)]
    if function.type != VOID and (returns := [x for x in body if x.kind == "return"]):
        result = excerpt.own(excerpt.buffer("result", function.type.plain))
        ends = {x: [binary(result, "=", *x.parts), Node("return")] for x in returns}
        body = syntax.replaced(
            body, {x: block(y[:1] if x in body.parts else y) for x, y in ends.items()}
        )
    if body.parts:
        yield excerpt.candidate(of, program, [*first, *body.parts, *last])


def _loading(excerpt: _Excerpt, variable: str, type: Type, body: Node) -> Iterator[Node]:
    if type.is_number or type.fields:
        buffer = excerpt.buffer(f"{variable}_in", type.plain.qualified("const"), 1, variable)
        yield declare(type.plain, variable, excerpt.own(buffer))
    elif not type.target:
        excerpt.object(variable, type, variable)
    elif type.target.space in ("global", "constant"):
        length = excerpt.length(variable, type.target)
        buffer = excerpt.buffer(f"{variable}_all", type.target, length, variable)
        yield declare(type, variable, binary(buffer, "+", excerpt.own(buffer, length).parts[1]))
    else:
        length, scalar = excerpt.length(variable, type.target), type.target.innermost
        element = _writable(type.target)
        moves = any(x.changes and x.parts[0].text == variable for x in body)
        array = declare(
            Type(ARRAY, target=element, length=length),
            excerpt.fresh(f"{variable}_all") if moves else variable,
        )
        total = array.type.size // scalar.size
        buffer = excerpt.buffer(f"{variable}_in", scalar.plain.qualified("const"), total, variable)
        yield from (array, _copying(excerpt, array.text, array.type, buffer, inward=True))
        if moves:
            yield declare(type, variable, name(array.text))


def _writable(type: Type) -> Type:
    if type.name == ARRAY:
        return replace(type, target=_writable(type.element))
    return replace(type, qualifiers=tuple(x for x in type.qualifiers if x == "local"))


def _storing(excerpt: _Excerpt, variable: str, type: Type) -> Iterator[Node]:
    scalar = type.innermost
    if scalar.is_number or scalar.fields:
        buffer = excerpt.buffer(f"{variable}_out", scalar.plain, type.size // scalar.size)
        if type.name == ARRAY:
            yield _copying(excerpt, variable, type, buffer, inward=False)
        else:
            yield binary(excerpt.own(buffer), "=", name(variable))


def _copying(excerpt: _Excerpt, variable: str, type: Type, buffer: Node, *, inward: bool) -> Node:
    """A loop between an array and the work-item's part of a buffer."""
    lengths = []
    while type.name == ARRAY:
        lengths.append(type.length)
        type = type.element
    total, element = prod(lengths), name(variable)
    at = name(excerpt.counter) if total > 1 else number(0)
    for axis, length in enumerate(lengths):
        along = binary(at, "/", number(prod(lengths[axis + 1 :])))
        element = index(element, binary(along, "%", number(length)) if axis else along)
    sides = element, excerpt.own(buffer, total, at)
    copy = binary(sides[not inward], "=", sides[inward])
    head = block([declare(INT, at.text, number(0))]), binary(at, "<", number(total))
    return (
        Node("for", parts=(*head, Node("postfix", "++", (at,)), block([copy])))
        if total > 1
        else copy
    )
