"""Substitutes that must call another built-in: atomics, images of halves, and work-items' ids.

None calls a built-in whose own substitute calls it back.
"""

from itertools import product

from clproof.harness.workarounds.builtins.overloads import (
    Definitions,
    Macro,
    Overload,
    joined,
    lanes,
    single,
    unsigned,
)

_LEAVES = {
    "add": "({U})old + ({U})y",
    "sub": "({U})old - ({U})y",
    "inc": "({U})old + 1",
    "dec": "({U})old - 1",
    "xchg": "y",
    "min": "y < old ? y : old",
    "max": "y > old ? y : old",
    "and": "old & y",
    "or": "old | y",
    "xor": "old ^ y",
}
_SECOND = "__OPENCL_C_VERSION__ >= 200"
_ID = "(get_group_id(d) * {}(d) + get_local_id(d) + get_global_offset(d))"
_FROM_START = "(get_global_id({0}) - get_global_offset({0}))"
# Macros, since some drivers fail on an id that is asked for in a helper.
_MACROS = [
    Macro("get_global_id", "d", _ID.format("get_local_size"), f"!({_SECOND})"),
    Macro("get_global_id", "d", _ID.format("get_enqueued_local_size"), _SECOND),
    Macro("get_global_size", "d", "(get_num_groups(d) * get_local_size(d))", f"!({_SECOND})"),
    # The last group may then be smaller, and nothing else tells by how much.
    Macro("get_global_size", "d", "get_global_size(d)", _SECOND),
    Macro(
        "get_local_linear_id",
        "",
        "((get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0)"
        " + get_local_id(0))",
    ),
    Macro(
        "get_global_linear_id",
        "",
        "(({2} * get_global_size(1) + {1}) * get_global_size(0) + {0})".format(
            *map(_FROM_START.format, range(3))
        ),
    ),
    Macro("barrier", "flags", "work_group_barrier(flags)", _SECOND),
    Macro("barrier", "flags", "barrier(flags)", f"!({_SECOND})"),
]
ONLY_BEFORE_2, ONLY_FROM_2 = ("get_global_size",), ("barrier",)
"""In other versions of OpenCL C, these substitutes change nothing."""


def _atomic(name: str) -> Definitions:
    prefix, operation = name.split("_")
    types = ("int", "uint", "long", "ulong") if prefix == "atom" else ("int", "uint")
    for type, space in product(types, ("__global", "__local")):
        leaves, wide = _LEAVES[operation].format(U=unsigned(type)), type.endswith("long")
        swap = f"{'atom' if wide else 'atomic'}_cmpxchg(x, old, ({type})({leaves}))"
        body = f"{type} old, seen = 0; do {{ old = seen; seen = {swap}; }} while (seen != old);"
        parameters = [f"volatile {space} {type} *", *[type] * (operation not in ("inc", "dec"))]
        only_if = "defined cl_khr_int64_base_atomics" * wide
        yield Overload(name, type, parameters, f"{body} return old;", [type], only_if)
        if (name, type) == ("atomic_xchg", "uint"):
            bits = f"@without_{name}((volatile {space} uint *)x, @bits(y))"
            parameters = [f"volatile {space} float *", "float"]
            yield Overload(name, "float", parameters, f"@from_bits({bits})")


def _macro(name: str) -> Definitions:
    return (macro for macro in _MACROS if macro.name == name)


def _image_of_halves(name: str) -> Definitions:
    """The image never passes through a helper, on which several drivers fail."""
    given, result = ("float", "half") if name == "read_imageh" else ("half", "float")
    converted = joined(f"{result}4", [f"({result}){lane}" for lane in lanes("x", "4")])
    yield Overload(f"{name}_texel", f"{result}4", [f"{given}4"], converted, ["half"])
    texel = f"@without_{name}_texel"
    if name == "read_imageh":
        # With or without a sampler.
        yield Macro(name, "...", f"{texel}(read_imagef(__VA_ARGS__))")
    else:
        yield Macro(name, "image, at, value", f"write_imagef(image, at, {texel}(value))")


SUBSTITUTES = [
    *(
        single(f"{prefix}_{operation}", _atomic, "use a loop round atomic_cmpxchg")
        for prefix, operation in product(("atomic", "atom"), _LEAVES)
    ),
    single("read_imageh", _image_of_halves, "read with read_imagef, and convert"),
    single("write_imageh", _image_of_halves, "convert, and write with write_imagef"),
    single("barrier", _macro, "call work_group_barrier"),
    *(
        single(name, _macro, f"compute {name} from the other work-item functions")
        for name in dict.fromkeys(macro.name for macro in _MACROS if macro.name != "barrier")
    ),
]
