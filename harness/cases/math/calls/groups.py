"""Sub-group and work-group functions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from clproof.harness.cases.math.calls.call import (
    UINT,
    WIDTHS,
    Call,
    Family,
    FollowUp,
    Launch,
    Vector,
    type_needs,
)
from clproof.harness.cases.math.results import literal
from clproof.harness.core.case import Rule
from clproof.reference.math import groups
from clproof.reference.math.allowed import HALF, TYPE_NAMES, TYPES, Allowed
from clproof.reference.math.integers import only
from clproof.reference.shapes import Array, DType

_INTEL = "cl_intel_subgroups"
ANY_SUB_GROUPS = f"__opencl_c_subgroups or cl_khr_subgroups or {_INTEL}"
_WORK_GROUPS = "__opencl_c_work_group_collective_functions"
_EXTENDED_TYPES = "cl_khr_subgroup_extended_types"
_LANES = 16
# As kernels/math_sub_group_check.cl numbers them.
_CHECKS = ["layout", "add", "min", "max", "any", "all", "from", "xor", "up", "down", "rotate"]
_CHECKS += ["up_into", "down_into", "own"]
_EXTENTS = ("reduce", "scan_inclusive", "scan_exclusive")
_MARKS = {"differs": Vector(np.dtype(np.uint8))}
_QUERIES = {
    "team": "get_sub_group_id",
    "lane": "get_sub_group_local_id",
    "size": "get_sub_group_size",
    "largest": "get_max_sub_group_size",
    "count": "get_num_sub_groups",
}
_ONE_LANE, _ANY_LANE = "picks[first] % size", "picks[i] % size"
_SHOWN = 16


def _check(how: str, extent: str = "reduce", row: int = 0, width: int = 1) -> FollowUp:
    numbers = _CHECKS.index(how), _EXTENTS.index(extent), row, width
    return FollowUp("math_sub_group_check", numbers, "differs")


def _layout_due(launch: Launch, got: Mapping[str, Array]) -> dict[str, Allowed]:
    teams = launch.teams
    numbers = {"team": teams.team, "lane": teams.lane, "count": teams.count}
    due = {name: only(values.astype(UINT)) for name, values in numbers.items()}
    one_row = launch.group_size == launch.group[0]
    largest = groups.largest_size(teams, one_row, launch.sub_group_size)
    return due | {"size": groups.regular_size(teams), "largest": largest}


def _sorts(launch: Launch, got: Array, due: Array) -> dict[str, Array]:
    teams = launch.teams
    largest = launch.shared["largests"] if launch.shared else teams.size[:, None]
    return {
        "partly_filled": teams.size[:, None] < largest,
        "last": (teams.team + 1 == teams.count)[:, None],
        "ends_a_row": teams.ends_a_row(launch.group[0])[:, None],
        "got_largest_size": got == largest,
    }


_LAYOUT = Call(
    "get_sub_group_id",
    "the sub-groups' ids and sizes",
    _MARKS | {f"{name}s": Vector(UINT) for name in _QUERIES},
    "\n".join(f"{name}s[i] = {name};" for name in _QUERIES),
    lambda launch, got: {f"{name}s": due for name, due in _layout_due(launch, got).items()},
    lambda launch, got, item: "",
    (ANY_SUB_GROUPS,),
    follow_up=_check("layout"),
    sorts=_sorts,
    subjects={f"{name}s": function for name, function in _QUERIES.items()},
)


def _call(
    function: str,
    vector: Vector,
    code: str,
    due: Callable[[Launch, Array], Allowed],
    needs: tuple[str, ...],
    check: FollowUp,
    form: str = "",
    argument: str = "",
) -> Call:
    """`code` finds the value of `argument` as `given`, and `due` gets it."""
    row = check.numbers[2]

    def show(launch: Launch, got: Mapping[str, Array], item: int) -> str:
        teams, values = launch.teams, launch.vectors(row, vector)
        given = f", {got['arguments'][item, 0]}" if argument and got else ""
        text = f"{literal(values[item])}{given}"
        if not got:
            return text
        members = teams.team_of(item)
        lanes = ", ".join(map(str, values[members[:_SHOWN], 0])) + ", ..." * (members.size > _SHOWN)
        return f"{text}; as member {teams.lane[item]} of {members.size}, which hold {lanes}"

    return Call(
        function,
        f"{function}({vector})" + f", {form}" * bool(form),
        _MARKS | {"arguments": Vector(UINT), "result": vector},
        f"const uint given = {argument};\narguments[i] = given;\n" * bool(argument) + code,
        lambda launch, got: {"result": due(launch, got["arguments"][:, 0])},
        show,
        (*type_needs(vector.dtype), *needs),
        {"width": vector.width, "form": form},
        follow_up=None if function.startswith("work") else check,
        sorts=_sorts,
    )


def _fold(
    level: str, extent: str, operation: str, dtype: DType, needs: tuple[str, ...], form: str = ""
) -> Call:
    """Sums take the second row, whose numbers add up exactly."""
    function, vector, row = f"{level}_{extent}_{operation}", Vector(dtype), int(operation == "add")
    load = vector.load("xy"[row])
    code = {
        "": f"result[i] = {function}({load});",
        "in a helper": f"result[i] = total({load});",
        # Every other sub-group takes the other branch, where the same sum is spelt otherwise.
        "in a branch": f"if ((team + picks[first]) % 2) result[i] = {function}({load});\n"
        f"else result[i] = -{function}(({vector})-{load});",
    }[form]

    def due(launch: Launch, given: Array) -> Allowed:
        return groups.folded(launch.teams, operation, extent, launch.operands[row, :, 0])

    call = _call(function, vector, code, due, needs, _check(operation, extent, row), form)
    helper = f"{vector} total({vector} value) {{ return {function}(value); }}"
    return replace(call, helper=helper) if form == "in a helper" else call


def _vote(level: str, vote: str, dtype: DType, needs: tuple[str, ...]) -> Call:
    def due(launch: Launch, given: Array) -> Allowed:
        return groups.voted(launch.teams, vote, launch.operands[2, :, 0])

    code = f"result[i] = {level}_{vote}(*z) != 0;"
    call = _call(f"{level}_{vote}", Vector(dtype), code, due, needs, _check(vote, row=2))

    def sorts(launch: Launch, got: Array, due: Array) -> dict[str, Array]:
        common = groups.folded(launch.teams, "and", "reduce", launch.operands[2, :, 0]).ideal
        return _sorts(launch, got, due) | {
            "all_odd": common[:, None] % 2 == 1,
            "got_true": got != 0,
        }

    return replace(call, sorts=sorts)


def _move(
    function: str,
    vector: Vector,
    move: str,
    argument: str,
    needs: tuple[str, ...],
    form: str = "",
    code: str = "",
) -> Call:
    def due(launch: Launch, given: Array) -> Allowed:
        largest = launch.shared["largests"][:, 0] if launch.shared else launch.teams.size
        rows = launch.vectors(0, vector), launch.vectors(1, vector)
        return groups.moved(launch.teams, move, given, largest, *rows)

    loads = [vector.load(row) for row in ("xy" if move.endswith("_into") else "x")]
    code = code or vector.store(f"{function}({', '.join(loads)}, given)")
    check = _check(move, width=vector.width)
    return _call(function, vector, code, due, needs, check, form, argument)


def _collectives(level: str, dtype: DType, needs: tuple[str, ...]) -> Iterator[Call]:
    for extent, operation in product(_EXTENTS, ("add", "min", "max")):
        yield _fold(level, extent, operation, dtype, needs)
    yield _fold(level, "reduce", "add", dtype, needs, "in a helper")
    if dtype == TYPES["int"]:
        yield from (_vote(level, vote, dtype, needs) for vote in ("any", "all"))


def _sub_group_calls(dtype: DType) -> Iterator[Call]:
    scalar, base = Vector(dtype), (ANY_SUB_GROUPS,)
    typed = (*base, _EXTENDED_TYPES) if _is_narrow(dtype) else base
    yield from _collectives("sub_group", dtype, typed)
    yield _fold("sub_group", "reduce", "add", dtype, typed, "in a branch")
    yield _move("sub_group_broadcast", scalar, "from", _ONE_LANE, typed)
    yield _move("sub_group_broadcast", scalar, "from", "0", typed, "constant")
    for width in WIDTHS[1:]:
        vector = Vector(dtype, width)
        yield _move("sub_group_broadcast", vector, "from", _ONE_LANE, (*base, _EXTENDED_TYPES))
    for name, move, argument, extension in (
        ("shuffle", "from", _ANY_LANE, "shuffle"),
        ("shuffle_xor", "xor", f"lane ^ {_ANY_LANE}", "shuffle"),
        ("shuffle_up", "up", "picks[i] % (lane + 1)", "shuffle_relative"),
        ("shuffle_down", "down", "picks[i] % (size - lane)", "shuffle_relative"),
        ("rotate", "rotate", "picks[first] % largest", "rotate"),
    ):
        needs = (*base, f"cl_khr_subgroup_{extension}")
        yield _move(f"sub_group_{name}", scalar, move, argument, needs)
        yield _move(f"sub_group_{name}", scalar, move, "1", needs, "constant")
    for space, cells in (("local", "tile"), ("global", "(exchange + first)")):
        code = (
            f"{cells}[own] = *x;\nsub_group_barrier(CLK_{space.upper()}_MEM_FENCE);\n"
            f"result[i] = {cells}[sub_group_broadcast(own, given) % n];"
        )
        call = _move("sub_group_barrier", scalar, "from", _ONE_LANE, base, space, code)
        if space == "local":
            yield replace(call, tile=scalar)
        else:
            yield replace(call, regions={**call.regions, "exchange": scalar})


def _is_narrow(dtype: DType) -> bool:
    return dtype.itemsize < 4 and dtype != HALF


def _intel(dtype: DType) -> str:
    """The extension that has shuffles of this type's vectors, and its block reads."""
    return _INTEL + {1: "_char", 2: "_short", 4: "", 8: "_long"}[dtype.itemsize]


def _intel_calls(dtype: DType) -> Iterator[Call]:
    only_scalar = dtype == HALF or dtype.itemsize == 8
    needs = (_INTEL,) if only_scalar else (_INTEL, _intel(dtype))
    # The extensions disagree on vectors of three.
    for width in (1,) if only_scalar else (1, 2, 4, 8, 16):
        for name, move, argument in (
            ("shuffle", "from", _ANY_LANE),
            ("shuffle_xor", "xor", f"lane ^ {_ANY_LANE}"),
            ("shuffle_up", "up_into", "picks[i] % (lane + largest + 1)"),
            ("shuffle_down", "down_into", "picks[i] % (2 * largest - lane)"),
        ):
            yield _move(f"intel_sub_group_{name}", Vector(dtype, width), move, argument, needs)
    yield _move("intel_sub_group_shuffle", Vector(dtype), "from", "1", needs, "constant")
    if _is_narrow(dtype):
        yield from _collectives("intel_sub_group", dtype, needs)
        yield _move("intel_sub_group_broadcast", Vector(dtype), "from", _ONE_LANE, needs)
    for width, reads in product((1, 2, 4, 8) if dtype.kind == "u" else (), (True, False)):
        yield _block(Vector(dtype, width), reads)


def _block(vector: Vector, reads: bool) -> Call:
    """Plain accesses go the other way, so each work-item must get its own vector back.

    A sub-group that is not full may not call these, and copies instead.
    """
    suffix = {1: "_uc", 2: "_us", 4: "", 8: "_ul"}[vector.dtype.itemsize]
    function = f"intel_sub_group_block_{'read' if reads else 'write'}{suffix}"
    # A read needs an alignment of only 4 bytes.
    skipped = 4 // vector.dtype.itemsize * reads
    start = (
        f"global {TYPE_NAMES[vector.dtype]} *p = blocks + (first + team * largest) * {_LANES}"
        f" + {skipped};\nconst bool full = size == largest && (team + 1) * largest <= n;\n"
    )
    each = f"for (uint k = 0; k < {vector.width}; k++)"
    element, own = "p[lane + k * largest]", vector.load("x")
    if reads:
        before, after = f"{start}if (full) {each} {element} = x[k];", ""
        code = f"{vector} v = {own};\nif (full) v = {function}{vector.suffix}(p);\n"
        code += vector.store("v")
    else:
        code = f"if (full) {function}{vector.suffix}(p, {own});"
        before = ""
        after = f"{start}{each} result[i * {vector.width} + k] = full ? {element} : x[k];"

    def due(launch: Launch, given: Array) -> Allowed:
        partial = launch.teams.size != launch.shared["largests"][:, 0]
        return only(launch.vectors(0, vector), partial[:, None])

    check = _check("own", width=vector.width)
    call = _call(function, vector, start + code, due, (_INTEL, _intel(vector.dtype)), check)
    regions = {**call.regions, "blocks": Vector(vector.dtype, _LANES)}
    return replace(call, regions=regions, before=before, after=after)


def _work_group_calls(dtype: DType) -> Iterator[Call]:
    yield from _collectives("work_group", dtype, (_WORK_GROUPS,))
    yield from (_broadcast(dtype, axes) for axes in (1, 2, 3))


def _broadcast(dtype: DType, axes: int) -> Call:
    sizes = [f"get_local_size({axis})" for axis in range(axes)]
    ids = [" / ".join(["given", *sizes[:axis]]) + f" % {sizes[axis]}" for axis in range(axes)]
    code = f"result[i] = work_group_broadcast(*x, {', '.join(ids)});"
    needs, form = (_WORK_GROUPS,), f"{axes}-D"
    call = _move(
        "work_group_broadcast", Vector(dtype), "from", "picks[first] % n", needs, form, code
    )

    def due(launch: Launch, got: Mapping[str, Array]) -> Mapping[str, Allowed]:
        """Too few ids name no one work-item."""
        return call.due(launch, got) if len(launch.group) <= axes else {}

    return replace(call, due=due)


def _rule(section: str) -> Rule:
    return Rule(
        "wrong-value",
        "Each work-item gets the result that follows from the operands of its own group. Only "
        f"sums that are exact in any order are judged ({section}).",
    )


_SETUP = "\n".join(f"const uint {name} = {function}();" for name, function in _QUERIES.items())
LAYOUT_RULE = Rule(
    "wrong-layout",
    "Sub-groups and their members are numbered from 0, and all sub-groups of a work-group but the "
    'last have the largest size (OpenCL API, "Mapping Work-items Onto an ND-range"; OpenCL C, '
    '"Work-Item Functions").',
)
SUB_GROUPS = Family(
    "sub_groups",
    list(TYPES),
    _LANES,
    _sub_group_calls,
    _rule('OpenCL C, "Sub-Group Functions"'),
    _LAYOUT,
    _SETUP,
)
INTEL_SUB_GROUPS = Family(
    "intel_sub_groups", list(TYPES), _LANES, _intel_calls, _rule(_INTEL), _LAYOUT, _SETUP
)
WORK_GROUPS = Family(
    "work_groups",
    ("int", "uint", "long", "ulong", "float", "half"),
    1,
    _work_group_calls,
    _rule('OpenCL C, "Work-group Collective Functions"'),
)
