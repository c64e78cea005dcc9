"""OpenCL's declarations in C, from the call table, so that no headers need be installed."""

import re
import textwrap
from collections.abc import Collection
from itertools import groupby

from clproof.engine.opencl.calls import CALLS, LOOKUP
from clproof.engine.opencl.constants import BY_FULL_NAME
from clproof.engine.opencl.parameters import Added, Callback, Function, Object, Struct

_NUMBERS = {"cl_int": "int32_t", "cl_uint": "uint32_t", "cl_ulong": "uint64_t"}
EXPORTED = [call for call in (*CALLS.values(), LOOKUP) if not call.is_extension]
_KINDS = [kind for call in CALLS.values() for kind in (*call.kinds, call.gives)]
_STRUCTS = dict.fromkeys(kind for kind in _KINDS if isinstance(kind, Struct))


def declarations(words: Collection[str], loaded: bool, brief: bool = False) -> list[str]:
    """What code with these words needs.

    With `loaded`, the functions are pointers, which EACH_CALL lists for the program to set.
    """
    calls = [call for call in EXPORTED if call.name in words]
    prototypes = [prototype(call, loaded, brief) for call in calls]
    others = (
        prototype(call) for call in CALLS.values() if call.is_extension and call.name in words
    )
    named = {*words, *re.findall(r"\w+", " ".join([*prototypes, *others]))}
    structs = [_struct(k) for k in _STRUCTS if k.name in named]
    named |= {*re.findall(r"\w+", " ".join(structs))}
    objects = dict.fromkeys(k.c for k in _KINDS if isinstance(k, Object) and k.c in named)
    values = {name: value for name, value in sorted(BY_FULL_NAME.items()) if name in words}
    # An enumerator is an int.
    small = [f"{name} = {_number(value)}" for name, value in values.items() if value < 2**31]
    if loaded:
        listed = " \\\n".join(f"    DO({call.name})" for call in calls)
        prototypes.append(f"#define EACH_CALL(DO) \\\n{listed}")
    return [
        "/* What is used of OpenCL is declared here, so that no headers need be installed. */",
        *(f"typedef {plain} {name};" for name, plain in _NUMBERS.items()),
        _filled(f"typedef void {', '.join(f'*{name}' for name in objects)};"),
        *structs,
        *[_filled(f"enum {{ {', '.join(small)} }};")] * bool(small),
        *(f"#define {name} {value:#x}" for name, value in values.items() if value >= 2**31),
        *prototypes,
    ]


def prototype(call: Function, loaded: bool = False, brief: bool = False) -> str:
    """A `brief` one takes any pointer for a callback that clproof never gives."""
    types = (
        "void *" if brief and isinstance(k, Callback) and not k.own else k.c for k in call.kinds
    )
    parameters = ", ".join([*types, *["cl_int *"] * call.takes_status])
    result = call.gives.c if call.gives else call.returns or "cl_int"
    start = f"static {result} (*{call.name})" if loaded else f"{result} {call.name}"
    return _filled(f"{start.replace('* ', '*')}({parameters});")


def extension_functions(words: Collection[str]) -> list[str]:
    """Each has the newest parameters, and leaves out those that the device's version lacks."""
    return [_extension(call) for call in CALLS.values() if call.is_extension and call.name in words]


def _extension(call: Function) -> str:
    types = {name: kind.c for name, kind in call.parameters.items()}
    types |= {"code": "cl_int *"} if call.gives else {}
    result = call.gives.c if call.gives else "cl_int"

    def made(without: Collection[str] = ()) -> str:
        kept = {name: c for name, c in types.items() if name not in without}
        function = f'(({result} (*)({", ".join(kept.values())})) extension_function("{call.name}"))'
        return f"return {function}({', '.join(kept)});"

    body = [made()]
    for name, kind in call.parameters.items():
        if isinstance(kind, Added):
            since = kind.since[0] << 22 | kind.since[1] << 12 | kind.since[2]
            body[:0] = [f'if (extension_version("{call.needs}") < {since:#x})', "\t" + made([name])]
    declared = ", ".join(f"{c} {name}".replace("* ", "*") for name, c in types.items())
    lines = [f"static {result} {call.name}({declared}) {{", *(f"\t{line}" for line in body), "}"]
    return "\n".join(
        textwrap.fill(line, 100, subsequent_indent=" " * 12, tabsize=4, break_long_words=False)
        for line in lines
    )


def _struct(struct: Struct) -> str:
    runs = groupby(struct.fields, lambda name: struct.fields[name].c)
    fields = [f"{c} {', '.join(names)};" for c, names in runs]
    if len(fields) == 1:
        return f"typedef struct {{ {fields[0]} }} {struct.name};"
    lines = "\n".join(_filled(field, "    ") for field in fields)
    return f"typedef struct {{\n{lines}\n}} {struct.name};"


def _number(value: int) -> str:
    return str(value) if value < 10 else f"{value:#x}"


def _filled(line: str, indent: str = "") -> str:
    """It breaks only after commas."""
    whole = line.replace(" ", "\0").replace(",\0", ", ")
    filled = textwrap.fill(whole, 100, initial_indent=indent, subsequent_indent=indent + "    ")
    return filled.replace("\0", " ")
