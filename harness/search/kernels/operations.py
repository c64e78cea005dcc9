"""The pass that takes single operations out of a kernel. Most faults lie in one."""

from collections.abc import Iterator
from functools import partial

from clproof.harness.search.kernels.candidate import Candidate
from clproof.harness.search.kernels.excerpt import Excerpt, Piece, Shows, suspects
from clproof.harness.search.kernels.profile import Samples
from clproof.reference.language.machine import ACCESS, WORK_ITEM
from clproof.reference.language.syntax import Node, binary
from clproof.reference.language.types import POINTER, VOID


def one_operation(shows: Shows, of: Candidate) -> Iterator[Candidate]:
    """Built-ins first, and then what has to do with floats."""

    def rank(found: tuple[Node, Samples]) -> tuple[bool, ...]:
        node, samples = found
        floats = node.type.is_float or any(each.is_float for each in samples.types.values())
        return node.kind in ("member", "vector"), node.kind != "call", not floats

    def piece(node: Node, samples: Samples) -> Piece:
        kept = [*samples.focused, *samples.others]
        # All work-items get one image and one sampler.
        fixed = [x for x, type in samples.types.items() if not (type.is_number or type.target)]
        kept = [each for each in kept if all(each[x] == kept[0][x] for x in fixed)]
        return Piece(kept, partial(_statement, of, node, samples))

    found = sorted(of.profile.operations.values(), key=rank)
    pieces = (piece(*each) for each in found if _can_stand_alone(*each, of))
    return suspects(of, of.launch.program, pieces, shows)


def _can_stand_alone(node: Node, samples: Samples, of: Candidate) -> bool:
    types, result = list(samples.types.values()), of.profile.types.get(node)
    if not result or (of.launch.size and not (samples.focused or samples.others)):
        return False
    if node.kind == "call" and (ACCESS.fullmatch(node.text) or any(x.is_image for x in types)):
        return True
    changes_nothing = node.text == "," or (node.kind in ("cast", "vector") and types == [result])
    of_numbers = all(each.is_number for each in (*types, result))
    return of_numbers and not changes_nothing and not WORK_ITEM.fullmatch(node.text)


def _statement(of: Candidate, node: Node, samples: Samples, excerpt: Excerpt) -> list[Node]:
    constants, operands = {each.text for each in of.launch.program.parts}, list[Node]()
    access, result = ACCESS.fullmatch(node.text), of.profile.types[node]
    for at, (variable, type) in enumerate(samples.types.items()):
        if access and at == len(node.parts) - 2:
            operand = excerpt.item
        elif type.name == POINTER:
            element, length = type.element.plain, excerpt.length(variable, type.element)
            if result == VOID:
                operand = excerpt.buffer("result", element, length)
            else:
                operand = excerpt.buffer("a", element.qualified("const"), length, variable)
        elif type.is_number:
            operand = excerpt.own(excerpt.buffer(variable, type.qualified("const"), 1, variable))
        elif node.parts[at].text in constants:
            operand = node.parts[at]
        elif type.is_image:
            used = type.qualified("write_only" if result == VOID else "read_only")
            operand = excerpt.image_or_sampler("image", used, variable)
        else:
            operand = excerpt.image_or_sampler("sampler", type, variable)
        operands.append(operand)
    if result == VOID:
        return [node.having(operands)]
    return [binary(excerpt.own(excerpt.buffer("result", result)), "=", node.having(operands))]
