"""Rewrites that each take one trigger of a known defect out of a kernel.

Each changes as little as it can, so that any other fault still shows, and changes nothing when it
is applied again. All keep the kernel's results, except those that change its launches, and
the one that drops divergent branches.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import chain, count
from types import UnionType
from typing import Any, TypeVar

from msgspec.structs import astuple, replace

from clproof.reference.compiler.operators import CHOICE, IF_LESS
from clproof.reference.compiler.predication import has_barrier, predicated
from clproof.reference.compiler.reduction import is_defined
from clproof.reference.compiler.structure import (
    divergence_in,
    holds_constant_halves,
    is_conditional,
    is_fmin_or_fmax_of_halves,
    is_written_as_halves,
    keeps_load,
    swizzles_among_constants,
    vectors_subtracted_in_loops,
)
from clproof.reference.compiler.syntax import (
    GID,
    Apply,
    Assign,
    Constant,
    Convert,
    Expression,
    Function,
    Gather,
    If,
    Input,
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
    Variable,
    Vector,
    apply,
    constant,
    names_in,
    rewritten,
    type_of,
    walk,
    width_of,
)

# The input's words are below 2^29. No compiler can know that, nor that all work-items agree.
_ZERO = Variable("unknown_zero", 1, apply(">>", Input(apply("&", GID, 1)), 29), volatile=True)
_FENCE = Memory("fence", "global")
_SMALL_OFFSETS = 1 << 10
_SIGNED_IDS = 1 << 31
_Scope = TypeVar("_Scope", Kernel, Function)


def _volatile(kernel: Kernel, names: set[str]) -> Kernel:
    def rewrite(node: Any) -> Any:
        chosen = isinstance(node, Variable) and node.name in names
        return replace(node, volatile=True) if chosen else node

    return rewritten(kernel, rewrite)


def _expanded(scope: _Scope, expand: Callable[[Statement], Iterable[Statement]]) -> _Scope:
    """With each statement replaced by those that `expand` gives."""

    def rewrite(node: Any) -> Any:
        blocks = {f: getattr(node, f) for f in ("then", "otherwise", "body") if hasattr(node, f)}
        return replace(node, **{f: tuple(chain(*map(expand, b))) for f, b in blocks.items()})

    return rewritten(scope, rewrite)


def _with_kept_loads_volatile(kernel: Kernel) -> Kernel:
    """What a private array keeps passes through a variable on its way."""
    added: dict[Variable, None] = {}

    def expand(statement: Statement) -> Iterable[Statement]:
        if not (isinstance(statement, Store) and keeps_load(kernel, statement)):
            return [statement]
        memory = kernel.memory(statement.memory)
        if statement.value == Name(name := f"to_{memory.name}"):
            return [statement]
        zero = constant(0, memory.width, memory.element)
        added[Variable(name, memory.width, zero, memory.element, volatile=True)] = None
        return Assign(name, statement.value), replace(statement, value=Name(name))

    body = _expanded(replace(kernel, functions=()), expand).body
    kernel = replace(kernel, body=body, variables=(*kernel.variables, *added))
    kept = (n for n in walk(kernel) if isinstance(n, Assign) and keeps_load(kernel, n))
    return _volatile(kernel, {assignment.variable for assignment in kept})


def _with_differences_volatile(kernel: Kernel) -> Kernel:
    """Each passes through a variable of its own function, as a parameter is never volatile."""
    chosen, numbers = vectors_subtracted_in_loops(kernel), count()

    def in_scope(scope: _Scope) -> _Scope:
        added: list[Variable] = []

        def expand(statement: Statement) -> Iterable[Statement]:
            if not (isinstance(statement, Assign) and statement in chosen):
                return [statement]
            x, name = kernel.declared[statement.variable], f"difference{next(numbers)}"
            zero = constant(0, x.width, x.element)
            added.append(Variable(name, x.width, zero, x.element, volatile=True))
            return Assign(name, statement.value), Assign(x.name, Name(name))

        scope = _expanded(scope, expand)
        return replace(scope, variables=(*scope.variables, *added))

    functions = tuple(map(in_scope, kernel.functions))
    return replace(in_scope(replace(kernel, functions=())), functions=functions)


def _with_constant_halves_global(kernel: Kernel) -> Kernel:
    moved = (replace(m, space="input") if holds_constant_halves(m) else m for m in kernel.memories)
    return replace(kernel, memories=tuple(moved))


def _with_3_vectors_volatile(kernel: Kernel) -> Kernel:
    in_parts = {n.variable for n in walk(kernel) if isinstance(n, Assign) and n.selector}
    return _volatile(
        kernel, in_parts & {name for name, v in kernel.declared.items() if v.width == 3}
    )


def _with_stores_in_order(kernel: Kernel) -> Kernel:
    """No access moves past an atomic one, which here counts in an array of its own."""
    if _FENCE in kernel.memories:
        return kernel
    fence = Store(_FENCE.name, GID, Constant(1), "atomic_add")

    fenced = _expanded(kernel, lambda s: (s, fence) if isinstance(s, Store) else (s,))
    return replace(fenced, memories=(*kernel.memories, _FENCE))


def _with_inner_loops_varying(kernel: Kernel, outer: type | UnionType = Loop) -> Kernel:
    """Their bounds keep their values, but no longer look the same for all work-items."""
    zero = Name(_ZERO.name)

    def varying(node: Any) -> Any:
        if not isinstance(node, Loop) or zero in walk(node.bound):
            return node
        if has_barrier(node):
            return node
        return replace(node, bound=apply("+", node.bound, Convert(node.element, zero)))

    def rewrite(node: Any) -> Any:
        fields = astuple(node)
        return node.__class__(*rewritten(fields, varying)) if isinstance(node, outer) else node

    if (body := rewritten(kernel.body, rewrite)) == kernel.body:
        return kernel
    return replace(kernel, body=body, variables=tuple(dict.fromkeys((*kernel.variables, _ZERO))))


def _with_longer_private_arrays(kernel: Kernel) -> Kernel:
    memories = (replace(m, length=3) if 0 < m.length * m.width <= 2 else m for m in kernel.memories)
    return replace(kernel, memories=tuple(memories))


def _with_private_4_vectors(kernel: Kernel) -> Kernel:
    widened = {m.name for m in kernel.memories if m.space == "private" and m.width == 3}

    def rewrite(node: Any) -> Any:
        match node:
            case Memory(name) if name in widened:
                return replace(node, width=4)
            case Load(name) if name in widened:
                return Swizzle(node, "xyz")
            case Store(name) if name in widened:
                return replace(node, value=Swizzle(node.value, "xyzz"))
        return node

    return rewritten(kernel, rewrite)


def _with_division_by_lanes(kernel: Kernel) -> Kernel:
    def rewrite(node: Any) -> Any:
        match node:
            case Apply("signed-divide", (divided,)) if width_of(node, kernel) == 2:
                return Vector(2, tuple(apply(node.operator, Swizzle(divided, x)) for x in "xy"))
        return node

    return rewritten(kernel, rewrite)


def _with_max_of_two_vectors(kernel: Kernel) -> Kernel:
    """Flipping the sign bit turns the order of signed numbers into that of unsigned ones."""

    def rewrite(node: Any) -> Any:
        match node:
            case Apply("relu", (value,)) if (width := width_of(node, kernel)) > 1:
                sign = constant(1 << 31, width)
                return apply("^", apply("max", apply("^", value, sign), sign), sign)
        return node

    return rewritten(kernel, rewrite)


def _with_halves_compared(kernel: Kernel) -> Kernel:
    def rewrite(node: Any) -> Any:
        if not is_fmin_or_fmax_of_halves(node, kernel):
            return node
        a, b = node.operands
        return apply(IF_LESS, *((a, b) if node.operator == "fmin" else (b, a)), a, b)

    return rewritten(kernel, rewrite)


def _with_swizzled_constants_in_sums(kernel: Kernel) -> Kernel:
    def summed(part: Expression) -> Expression:
        return apply("+", part, constant(0, width_of(part, kernel), type_of(part, kernel)))

    def rewrite(node: Any) -> Any:
        if not (places := swizzles_among_constants(node, kernel)):
            return node
        parts = (summed(part) if i in places else part for i, part in enumerate(node.parts))
        return replace(node, parts=tuple(parts))

    return rewritten(kernel, rewrite)


def _with_images_written_as_floats(kernel: Kernel) -> Kernel:
    images = {memory.name for memory in kernel.memories if is_written_as_halves(memory)}

    def rewrite(node: Any) -> Any:
        match node:
            case Memory(name) if name in images:
                return replace(node, element="float", stored="half")
            case Store(name) if name in images:
                return replace(node, value=Convert("float", node.value))
        return node

    return rewritten(kernel, rewrite)


def _with_sub_groups_counted(kernel: Kernel) -> Kernel:
    return rewritten(kernel, lambda n: replace(n, counts=True) if isinstance(n, Gather) else n)


def _unoptimised(kernel: Kernel) -> Kernel:
    flags = tuple(dict.fromkeys((*kernel.build.flags, "-cl-opt-disable")))
    return replace(kernel, build=replace(kernel.build, flags=flags))


def _with_wide_selectors(kernel: Kernel) -> Kernel:
    """An optimiser then cannot tell that a few of their bits are enough."""

    def rewrite(node: Any) -> Any:
        if not isinstance(node, Switch) or _ZERO.name in names_in(node.selector):
            return node
        return replace(node, selector=apply("+", node.selector, Name(_ZERO.name)))

    return _using_zero(kernel, rewrite)


def _with_wide_bounds(kernel: Kernel) -> Kernel:
    """No compiler then knows that a loop's count is a remainder by a power of two."""

    def rewrite(node: Any) -> Any:
        match node:
            case Loop(bound=Apply("%", (value, Constant() as modulus))):
                unknown = apply("+", modulus, Convert(node.element, Name(_ZERO.name)))
                return replace(node, bound=apply("%", value, unknown))
        return node

    return _using_zero(kernel, rewrite)


def _using_zero(kernel: Kernel, rewrite: Callable[[Any], Any]) -> Kernel:
    changed = rewritten(kernel, rewrite)
    if changed == kernel or _ZERO in kernel.variables:
        return changed
    return replace(changed, variables=(_ZERO, *changed.variables))


def _with_masks_for_select(kernel: Kernel) -> Kernel:
    def rewrite(node: Any) -> Any:
        match node:
            case Apply("select", (a, b, c, d)) if (width := width_of(node, kernel)) > 1:
                less = apply("min", apply("-", apply("max", c, d), c), constant(1, width))
                mask = apply("-", constant(0, width), less)
                return apply("^", a, apply("&", apply("^", a, b), mask))
        return node

    return rewritten(kernel, rewrite)


def _with_ids_passed_to_helpers(kernel: Kernel) -> Kernel:
    asked = dict.fromkeys(node for node in walk(kernel.functions) if isinstance(node, Query))
    passed = {query: Variable(f"passed_id{i}", 1, query) for i, query in enumerate(asked)}
    functions = rewritten(
        kernel.functions, lambda n: Name(passed[n].name) if isinstance(n, Query) else n
    )
    return replace(kernel, variables=(*passed.values(), *kernel.variables), functions=functions)


def _with_answers_in_variables(kernel: Kernel, function: str) -> Kernel:
    """Each is asked for at the start. The call can then be neither repeated nor merged."""
    held = {v.initial: v for v in kernel.variables if v.name.startswith("held_id")}

    def rewrite(node: Any) -> Any:
        asked = isinstance(node, Query) and node.function == function
        if not (asked or (node == GID and function == "get_global_id" and not kernel.by_group)):
            return node
        return Name(
            held.setdefault(node, Variable(f"held_id{len(held)}", 1, node, volatile=True)).name
        )

    others = (v for v in kernel.variables if v not in held.values())
    variables = tuple(v if v == _ZERO or v.member else rewritten(v, rewrite) for v in others)
    body, functions = rewritten((kernel.body, kernel.functions), rewrite)
    return replace(kernel, variables=(*held.values(), *variables), body=body, functions=functions)


def _high_half_of_global_id(dimension: int) -> Expression:
    """From the other work-item functions. A sum that is below one of its terms has a carry."""
    group, size, local, offset = (
        Query(f"get_{name}", dimension)
        for name in ("group_id", "local_size", "local_id", "global_offset")
    )
    index = apply("+", apply("*", group, size), local)
    carries = apply("+", apply("<", index, local), apply("<", apply("+", index, offset), offset))
    return apply("+", apply("+", apply("mul_hi", group, size), replace(offset, high=True)), carries)


def _with_high_halves_computed(kernel: Kernel) -> Kernel:
    def rewrite(node: Any) -> Any:
        match node:
            case Query("get_global_id", dimension, high=True):
                return _high_half_of_global_id(dimension)
        return node

    return rewritten(kernel, rewrite)


def _if_defined(changed: Kernel, kernel: Kernel) -> Kernel:
    """A shrunk kernel may be defined only with the launches and statements that it has."""
    return changed if changed != kernel and is_defined(changed) else kernel


def _without_divergence(kernel: Kernel) -> Kernel:
    """A statement at which work-items part ways is dropped, unless it holds a barrier."""
    parts = divergence_in(kernel)

    def rewrite(node: Any) -> Any:
        if not (isinstance(node, Apply) and parts(node)):
            return node
        return node.operands[1] if node.operator == CHOICE else apply("!=", node.operands[1], 0)

    def expand(statement: Statement) -> Iterable[Statement]:
        return [statement] if has_barrier(statement) or not parts(statement) else []

    straight = _expanded(replace(kernel, body=rewritten(kernel.body, rewrite)), expand)
    return _if_defined(straight, kernel)


@lru_cache(maxsize=1)
def _with_rows_for_columns(kernel: Kernel) -> Kernel:
    """The first dimension changes places with the first in which a work-group is longer than 1."""
    other = next((d for d, side in enumerate(kernel.group) if side > 1), 0)
    order = [{0: other, other: 0}.get(d, d) for d in range(3)]

    def swapped(sides: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sides[d] for d in order[: len(sides)])

    def rewrite(node: Any) -> Any:
        match node:
            case Query(dimension=dimension):
                return replace(node, dimension=order[dimension])
            case Launch(groups, offset=offset):
                return replace(node, groups=swapped(groups), offset=offset and swapped(offset))
        return node

    return _if_defined(replace(rewritten(kernel, rewrite), group=swapped(kernel.group)), kernel)


def _small_offset(launch: Launch) -> Launch:
    return replace(
        launch, offset=launch.offset and tuple(x % _SMALL_OFFSETS for x in launch.offset)
    )


def _with_small_offsets(kernel: Kernel) -> Kernel:
    return _if_defined(replace(kernel, launches=tuple(map(_small_offset, kernel.launches))), kernel)


def _with_signed_ids(kernel: Kernel) -> Kernel:
    def fitted(launch: Launch) -> Launch:
        most = ((_SIGNED_IDS - _SMALL_OFFSETS) // size for size in kernel.group)
        return replace(_small_offset(launch), groups=tuple(map(min, launch.groups, most)))

    return _if_defined(replace(kernel, launches=tuple(map(fitted, kernel.launches))), kernel)


REWRITES: dict[str, Callable[[Kernel], Kernel]] = {
    "conditional-barrier": lambda k: predicated(k, lambda loop: is_conditional(loop, k)),
    "skippable-barrier": lambda k: predicated(k, lambda loop: True),
    "divergent-branch": _without_divergence,
    "local-width-1": _with_rows_for_columns,
    "kept-load": _with_kept_loads_volatile,
    "movable-store": _with_stores_in_order,
    "uniform-inner-loop": _with_inner_loops_varying,
    "private-array-of-8-bytes": _with_longer_private_arrays,
    "private-array-of-3-vectors": _with_private_4_vectors,
    "part-of-3-vector-in-register": _with_3_vectors_volatile,
    "signed-division-of-2-vector": _with_division_by_lanes,
    "vector-subtracted-in-loop": _with_differences_volatile,
    "constant-halves": _with_constant_halves_global,
    "max-of-vector-and-scalar": _with_max_of_two_vectors,
    "swizzled-constant": _with_swizzled_constants_in_sums,
    "fmin-or-fmax-of-halves": _with_halves_compared,
    "work-item-function-in-helper": _with_ids_passed_to_helpers,
    "write-imageh": _with_images_written_as_floats,
    "sub-group-size": _with_sub_groups_counted,
    "optimisation": _unoptimised,
    "narrow-selector": _with_wide_selectors,
    "narrow-loop-count": _with_wide_bounds,
    "select-of-vectors": _with_masks_for_select,
    "uniform-loop-in-conditional": lambda k: _with_inner_loops_varying(k, If | Switch),
    "movable-global-id": lambda k: _with_answers_in_variables(k, "get_global_id"),
    "movable-number-of-groups": lambda k: _with_answers_in_variables(k, "get_num_groups"),
    "high-half-of-global-id": _with_high_halves_computed,
    "large-offset": _with_small_offsets,
    "large-global-id": _with_signed_ids,
}
"""By the name of the trigger, as `without` gives it in a defect.toml."""
OF_A_BUILD = (
    "swizzled-constant",
    "fmin-or-fmax-of-halves",
    "work-item-function-in-helper",
    "constant-halves",
)
"""The triggers that spoil a whole program, in whichever of its kernels they stand."""
