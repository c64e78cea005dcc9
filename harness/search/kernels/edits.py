"""Passes on a kernel's code. Each finds edits, and offers all at once, then ever fewer."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import wraps

from clproof.harness.core.case import Pass
from clproof.harness.search.kernels.candidate import Candidate
from clproof.harness.search.reducer import without_runs
from clproof.reference.language import syntax
from clproof.reference.language.constants import literal
from clproof.reference.language.syntax import JUMPS, LOOPS, STATEMENTS, Node, block, has_effect
from clproof.reference.language.types import named

Edit = Mapping[Node, Node]
# In nodes. A longer expression is easier to read in two statements.
_LONGEST_EXPRESSION = 12


def _offered(find: Callable[[Candidate], Iterator[Edit]]) -> Pass[Candidate]:
    @wraps(find)
    def smaller(of: Candidate) -> Iterator[Candidate]:
        edits = list(find(of))
        every = tuple(range(len(edits)))
        for spared in ((), *without_runs(every)) if edits else ():
            made = {a: b for at in set(every) - set(spared) for a, b in edits[at].items()}
            yield of.with_program(syntax.replaced(of.launch.program, made))

    return smaller


def _statements(program: Node) -> Iterator[Node]:
    bodies = (each.body for each in syntax.functions(program).values())
    return (each for body in bodies for node in body if node.kind == "block" for each in node.parts)


def _is_plain_loop(node: Node) -> bool:
    return node.kind in LOOPS and not any(each.kind in ("break", "continue") for each in node)


def _opened(loop: Node) -> Node:
    return block([*loop.parts[0].parts, *loop.body.parts]) if loop.kind == "for" else loop.body


@_offered
def only_what_ran(of: Candidate) -> Iterator[Edit]:
    """Fixes the arguments and all whole numbers that never vary, and takes the ways that were."""
    launch, profile = of.launch, of.profile
    defined = syntax.functions(launch.program)
    given = {x for x, each in launch.arguments.items() if isinstance(each, bytes)}
    variables = {
        x.text for x in launch.program if x.kind == "declare" and x.type.name != "sampler_t"
    }
    if not launch.size or of.run.flaw or len(list(_statements(launch.program))) < 2:
        return

    def within(node: Node) -> Iterator[Edit]:
        if node in profile.first and node not in profile.varying and not has_effect(node, defined):
            type, is_input = profile.types[node], node.kind == "index" and node.parts[1].text == "0"
            if (not type.is_float and not is_input) or node.root.text in given:
                if node.names & variables or (node.kind == "binary" and not node.names):
                    yield {node: literal(type, profile.first[node])}
                return
        parts, ways = node.parts, profile.branches.get(node.parts[0], ()) if node.parts else ()
        if node.kind in ("if", "choice") and len(ways) == 1:
            parts = (parts[1 if True in ways else 2],)
            yield {node: parts[0]}
        elif _is_plain_loop(node) and profile.times[node.body] <= profile.times[node]:
            yield {node: _opened(node)}
        for each in parts:
            if node.kind == "block" and not profile.times[each] and each.kind != "case":
                yield {each: block()}
            else:
                yield from within(each)

    for function in defined.values():
        yield from within(function.body)


@_offered
def fewer_functions(of: Candidate) -> Iterator[Edit]:
    """For a program that is only built, or whose dead code matters."""
    program = of.launch.program
    used = {name for each in program.parts for name in each.names}
    for each in program.parts:
        if each.text not in used and not (of.launch.size and each.text == of.launch.kernel):
            yield {each: syntax.NOTHING}


@_offered
def fewer_statements(of: Candidate) -> Iterator[Edit]:
    for function in syntax.functions(of.launch.program).values():
        for each in _statements(of.launch.program.having([function])):
            declares = each.kind == "declare" and each.text in function.names
            if not declares and not (each.kind == "return" and each.parts):
                yield {each: block()}


@_offered
def fewer_branches(of: Candidate) -> Iterator[Edit]:
    for each in _statements(of.launch.program):
        if _is_plain_loop(each):
            yield {each: _opened(each)}
        elif each.kind == "if" and not any(x.kind in JUMPS for x in each.parts[1].parts):
            yield {each: each.parts[1]}


@_offered
def inlined_calls(of: Candidate) -> Iterator[Edit]:
    """A function of one expression goes anywhere, and a longer one before its only call."""
    program = of.launch.program
    defined = syntax.functions(program)
    times = Counter(each.text for each in program if each.kind == "call")
    for statement in _statements(program):
        heads = block(each for each in statement.parts if each.kind != "block")
        within = heads if statement.kind in STATEMENTS else statement
        for call in (each for each in within if each.kind == "call" and each.text in defined):
            function = defined[call.text]
            pairs = list(zip(function.parameters, call.parts, strict=False))
            body = [each for each in function.body.parts if each.kind != "return"]
            result = [x for each in function.body.parts[len(body) :] for x in each.parts]
            if result and not body:
                yield {call: syntax.substituted(result[0], {x.text: value for x, value in pairs})}
            elif times[call.text] == 1 and all(each.kind != "return" for each in block(body)):
                given = (x.having([value]) for x, value in pairs if value.text != x.text)
                rest = syntax.replaced(statement, {call: result[0] if result else block()})
                if rest.kind != "declare":
                    yield {statement: block([*given, *body, rest])}


@_offered
def inlined_variables(of: Candidate) -> Iterator[Edit]:
    defined = syntax.functions(of.launch.program)
    for scope in (each for each in of.launch.program if each.kind == "block"):
        for at, each in enumerate(scope.parts):
            if each.kind != "declare" or not (type := of.profile.types.get(*each.parts or [each])):
                continue
            nodes, value = list(block(scope.parts[at + 1 :])), each.parts[0]
            uses = [x for x in nodes if (x.kind, x.text) == ("name", each.text)]
            places = [x.parts[0] for x in nodes if x.changes or (x.kind, x.text) == ("unary", "&")]
            changes = any((x if each.type.target else x.root) in uses for x in places)
            if (
                changes
                or not uses
                or any((x.kind, x.text) == ("declare", each.text) for x in nodes)
            ):
                continue
            if each.type.is_number and type != each.type.plain:
                value = Node("cast", parts=(value,), type=each.type.plain)
            short = value.size <= (_LONGEST_EXPRESSION if len(uses) == 1 else 2)
            if short and not has_effect(value, defined):
                yield dict.fromkeys(uses, value) | {each: block()}


def simpler_expressions(of: Candidate) -> Iterator[Candidate]:
    """The largest first: an operand in its place, or the value that it first had."""
    program, profile = of.launch.program, of.profile
    statements = set(_statements(program))
    expressions = (x for x in program if x in profile.types and x.parts and x not in statements)
    # The values of a sampler's and a barrier's flags are up to each driver.
    expressions = (x for x in expressions if not any(y.startswith("CLK_") for y in x.names))
    for node in sorted(expressions, key=lambda each: -each.size):
        type = profile.types[node]
        others = [x for x in node.parts if profile.types.get(x) == type and x.kind != "number"]
        if node in profile.first and len(statements) > 1 and node.size > 3 and type.width <= 4:
            others.insert(0, literal(type, profile.first[node]))
        for other in others:
            yield of.with_program(syntax.replaced(program, {node: other}))


def plainer_names(of: Candidate) -> Iterator[Candidate]:
    """Without the endings of an excerpt's parameters, nor pointers that only rename those."""
    launch, kernel = of.launch, of.launch.function
    uses = Counter(each.text for each in kernel if each.kind == "name")
    given = {each.text for each in kernel.parameters if uses[each.text] == 1}
    aliases = [
        x
        for x in kernel.body.parts
        if x.kind == "declare" and x.type.target and x.parts and x.parts[0].text in given
    ]
    names, taken = {x.parts[0].text: x.text for x in aliases}, {x.text for x in launch.program}
    for old in (each.text for each in kernel.parameters if each.text not in names):
        stem, *endings = re.split(r"(_in|_out|_all)\d*(?![a-z])", old)
        plain = stem, "".join([stem, *endings[-2:]])
        names[old] = next((x for x in plain if x not in taken and not named(x)), old)
        taken.add(names[old])
    plainer = syntax.renamed(syntax.replaced(kernel, {x: block() for x in aliases}), names)
    arguments = {names.get(x, x): each for x, each in launch.arguments.items()}
    program = syntax.replaced(launch.program, {kernel: plainer})
    yield of.but(replace(launch, program=program, arguments=arguments))
