"""What a kernel is made of, in the terms that a known defect's predicate can use."""

from collections.abc import Callable, Iterator
from types import UnionType
from typing import NamedTuple, TypeAlias

from clproof.reference.compiler.ceilings import ceiling
from clproof.reference.compiler.operators import CHOICE, CONNECTIVES
from clproof.reference.compiler.syntax import (
    GID,
    LID,
    Apply,
    Assign,
    Barrier,
    Block,
    Constant,
    Expression,
    Field,
    Gather,
    If,
    Input,
    Jump,
    Kernel,
    Launch,
    Load,
    Loop,
    Memory,
    Name,
    Query,
    Statement,
    Store,
    Switch,
    Swizzle,
    Vector,
    blocks_of,
    names_in,
    type_of,
    walk,
    width_of,
)

_WORD = 4
_Control: TypeAlias = If | Loop | Switch


class _Placed(NamedTuple):
    statement: Statement
    around: tuple[_Control, ...]


def launch_facts(kernel: Kernel, launch: Launch) -> dict[str, int]:
    sizes = kernel.global_size(launch)
    offset = launch.offset or (0,) * len(sizes)
    return {
        "largest_offset": max(offset),
        "largest_global_size": max(sizes),
        "largest_global_id": max(map(sum, zip(sizes, offset, strict=True))) - 1,
    }


def program_facts(kernels: tuple[Kernel, ...]) -> dict[str, bool]:
    """What a failure of the build can be put down to."""
    return {
        "swizzled_constant_in_vector_literal": any(
            swizzles_among_constants(node, kernel) for kernel in kernels for node in walk(kernel)
        ),
        "get_global_id_in_helper": any(
            isinstance(node, Query) and node.function == "get_global_id"
            for kernel in kernels
            for node in walk(kernel.functions)
        ),
        "shifts_joined_by_or": any(map(_joins_shifts, walk(kernels))),
        "relaxed_fmin_or_fmax_of_halves": any(
            is_fmin_or_fmax_of_halves(node, kernel)
            for kernel in kernels
            if "-cl-fast-relaxed-math" in kernel.build.flags
            for node in walk(kernel)
        ),
    }


def loading_facts(kernels: tuple[Kernel, ...]) -> dict[str, bool]:
    """What in any kernel of a program can spoil the launches of the others."""
    unoptimised = [k for k in kernels if "-cl-opt-disable" in k.build.flags]
    return {
        "work_item_function_in_unoptimised_helper": any(
            isinstance(node, Query) for k in unoptimised for node in walk(k.functions)
        ),
        "unoptimised_constant_halves": any(
            holds_constant_halves(memory) for k in unoptimised for memory in k.memories
        ),
    }


def is_written_as_halves(memory: Memory) -> bool:
    return memory.image and not memory.read_only and memory.element == "half"


def holds_constant_halves(memory: Memory) -> bool:
    stored = memory.stored_as, *(member.stored for member in memory.members)
    return memory.space == "constant" and "half" in stored


def vectors_subtracted_in_loops(kernel: Kernel) -> set[Assign]:
    """Assignments such as `x = 1 - x`."""
    looped = (n for loop in walk(kernel) if isinstance(loop, Loop) for n in walk(loop.body))
    return {
        node
        for node in looped
        if isinstance(node, Assign)
        and not node.selector
        and kernel.declared[node.variable].width > 1
        and any(
            isinstance(n, Apply) and n.operator == "-" and node.variable in names_in(n.operands[1])
            for n in walk(node.value)
        )
    }


def _joins_shifts(node: object) -> bool:
    match node:
        case Apply("|", parts):
            return {"<<", ">>"} <= {n.operator for n in walk(parts) if isinstance(n, Apply)}
    return False


def is_fmin_or_fmax_of_halves(node: object, kernel: Kernel) -> bool:
    match node:
        case Apply("fmin" | "fmax"):
            return type_of(node, kernel) == "half"
    return False


def swizzles_among_constants(node: object, kernel: Kernel) -> list[int]:
    """The parts of a vector literal that are components of a constant, or that follow a constant
    vector at its start and are components of one as wide as the literal."""
    if not (isinstance(node, Vector) and len(node.parts) > 1):
        return []
    after_constant = _is_constant(node.parts[0]) and width_of(node.parts[0], kernel) > 1
    return [
        i
        for i, part in enumerate(node.parts)
        if isinstance(part, Swizzle)
        and (
            _is_constant(part)
            or (i == 1 and after_constant and width_of(part.vector, kernel) == node.width)
        )
    ]


def _is_constant(expression: Expression) -> bool:
    return not any(isinstance(n, Name | Query | Input | Load | Field) for n in walk(expression))


def structure(kernel: Kernel) -> dict[str, bool | int]:
    """A barrier is `conditional` if it is in an `if` or in a loop that amounts to one, or follows a
    jump. It is `skippable` if it is conditional or in a loop. Sub-group functions count too."""
    placed, nodes = list(_placed(kernel.body, ())), list(walk(kernel))
    varying = _Varying(kernel, placed)

    def where(kind: type | UnionType) -> list[int]:
        return [i for i, p in enumerate(placed) if isinstance(p.statement, kind)]

    def follows(later: int, earlier: int) -> bool:
        shared = {placed[later].statement, *placed[later].around} & set(placed[earlier].around)
        return later > earlier or any(isinstance(outer, Loop) for outer in shared)

    barriers, loops = where(Barrier | Gather), where(Loop)
    conditional = [
        i
        for i in barriers
        if any(is_conditional(outer, kernel) for outer in placed[i].around)
        or any(follows(i, jump) and _may_skip(placed[jump], placed[i]) for jump in where(Jump))
    ]
    asked, counted = (
        {n.dimension for n in nodes if isinstance(n, Query) and n.function == function}
        for function in ("get_global_id", "get_num_groups")
    )
    return {
        "barrier": bool(barriers),
        "loop": bool(loops),
        "conditional_barrier": bool(conditional),
        "skippable_barrier": bool(conditional) or any(placed[i].around for i in barriers),
        "switch": any(isinstance(node, Switch) for node in nodes),
        "select_of_vectors": any(
            isinstance(n, Apply) and n.operator == "select" and width_of(n, kernel) > 1
            for n in nodes
        ),
        "loop_in_conditional": any(
            not isinstance(outer, Loop) for i in loops for outer in placed[i].around
        ),
        "sub_group_function": bool(where(Gather)),
        "write_imageh": any(map(is_written_as_halves, kernel.memories)),
        # Only one work-item stores what a sub-group has gathered.
        "divergence_after_conditional_barrier": bool({*conditional} & {*where(Gather)})
        or any(
            varying.branches(p.statement) and any(follows(i, barrier) for barrier in conditional)
            for i, p in enumerate(placed)
        ),
        "loop_in_divergent_loop": any(
            isinstance(outer, Loop) and varying.diverges(outer)
            for i in loops
            for outer in placed[i].around
        ),
        "get_global_id": bool(asked) or not kernel.by_group,
        "global_ids_in_expressions": len(asked),
        "numbers_of_groups_in_expressions": len(counted),
        "max_of_vector_and_scalar": any(
            isinstance(n, Apply) and n.operator == "relu" and width_of(n, kernel) > 1 for n in nodes
        ),
        "signed_division_of_2_vector": any(
            isinstance(n, Apply) and n.operator == "signed-divide" and width_of(n, kernel) == 2
            for n in nodes
        ),
        "private_array_lanes": max((m.width for m in kernel.memories if m.length), default=0),
        "private_array_bytes": sum(m.length * m.width * _WORD for m in kernel.memories),
        "load_kept_across_barrier_or_loop": any(
            keeps_load(kernel, p.statement) and any(follows(j, i) for j in (*barriers, *loops))
            for i, p in enumerate(placed)
        ),
        "part_of_3_vector_assigned": any(
            isinstance(n, Assign) and bool(n.selector) and width_of(Name(n.variable), kernel) == 3
            for n in nodes
        ),
        "vector_subtracted_in_loop": bool(vectors_subtracted_in_loops(kernel)),
        **_group_facts(kernel),
    }


def divergence_in(kernel: Kernel) -> Callable[[object], bool]:
    """Tells whether work-items may part ways at one of the kernel's statements or choices."""
    varying = _Varying(kernel, list(_placed(kernel.body, ())))
    return lambda node: (
        varying.diverges(node) if isinstance(node, _Control) else varying.chooses(node)
    )


def is_conditional(control: _Control, kernel: Kernel) -> bool:
    """An optimiser makes an `if` of a loop that runs once or not at all."""
    if not isinstance(control, Loop):
        return True
    optional = control.form != "do" and not isinstance(control.bound, Constant)
    return optional and ceiling(control.bound, kernel) == 1


def _may_skip(jump: _Placed, barrier: _Placed) -> bool:
    loops = [outer for outer in jump.around if isinstance(outer, Loop)]
    return jump.statement == Jump("return") or loops[-1] in barrier.around


def _group_facts(kernel: Kernel) -> dict[str, bool | int]:
    """A row runs along the first side of the work-group that is longer than 1."""
    if kernel.sizing == "driver":
        return {"driver_picks_local_size": True, "dimensions": len(kernel.group)}
    row = next((side for side in kernel.group if side > 1), 1)
    return {
        "local_size_x": kernel.group[0],
        "group_size": kernel.group_size,
        "row_length": row,
        "rows": kernel.group_size // row,
    }


def keeps_load(kernel: Kernel, statement: Statement) -> bool:
    """Whether something that is read from an array stays in private memory."""
    private = isinstance(statement, Assign) or (
        isinstance(statement, Store) and kernel.memory(statement.memory).space == "private"
    )
    return private and any(isinstance(node, Load) for node in walk(statement))


def _placed(block: Block, around: tuple[_Control, ...]) -> Iterator[_Placed]:
    """Each statement in the order of the text, with the conditionals and loops around it."""
    for statement in block:
        yield _Placed(statement, around)
        if isinstance(statement, _Control):
            for inner in blocks_of(statement):
                yield from _placed(inner, (*around, statement))


class _Varying:
    """What may differ between the work-items of a group. Whatever is read from an array may."""

    def __init__(self, kernel: Kernel, placed: list[_Placed]) -> None:
        self._names = {LID.name, GID.name}
        self._names |= {v.name for v in kernel.variables if self._varies(v.initial)}
        known = 0
        while known < (known := len(self._names)):
            for statement, around in placed:
                divergent = any(map(self.diverges, around))
                if isinstance(statement, Assign) and (divergent or self._varies(statement.value)):
                    self._names.add(statement.variable)
                elif isinstance(statement, Loop) and self._varies(statement.bound):
                    self._names.add(statement.counter)

    def diverges(self, control: _Control) -> bool:
        if isinstance(control, If):
            return self._varies(control.condition)
        if isinstance(control, Switch):
            return self._varies(control.selector)
        return self._varies((control.bound, control.start)) or any(
            isinstance(statement, Jump) and any(map(self.diverges, around))
            for statement, around in _placed(control.body, ())
        )

    def branches(self, statement: Statement) -> bool:
        """Whether work-items may part ways here, be it within an expression."""
        if isinstance(statement, Gather):
            return True
        if isinstance(statement, _Control) and self.diverges(statement):
            return True
        return isinstance(statement, Assign | Store) and any(map(self.chooses, walk(statement)))

    def chooses(self, node: object) -> bool:
        return (
            isinstance(node, Apply)
            and node.operator in (CHOICE, *CONNECTIVES)
            and self._varies(node.operands[0])
        )

    def _varies(self, expression: object) -> bool:
        return any(
            isinstance(node, Load)
            or (isinstance(node, Name) and node.name in self._names)
            or (isinstance(node, Query) and node.function in ("get_local_id", "get_global_id"))
            for node in walk(expression)
        )
