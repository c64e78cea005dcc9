"""A kernel that reports its arguments, launched again and again while they are changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from clproof.reference.builds.script import (
    MASK,
    Build,
    Claims,
    Code,
    Flag,
    Inquiry,
    Lanes,
    Launch,
    LocalBytes,
    Needs,
    Part,
    Plan,
    Pointer,
    Results,
    Script,
    Std,
    Value,
    Word,
    api_for,
    facts_of,
    kernel_source,
    options_of,
    require,
)
from clproof.reference.shapes import Array

Element: TypeAlias = Literal[
    "uint", "int", "uchar", "char", "ushort", "short", "ulong", "long", "half", "float", "double"
]
Qualifier: TypeAlias = Literal["const", "restrict", "volatile"]
MAX_PARAMETERS = 128
EMBEDDED_BYTES = 256
"""The least CL_DEVICE_MAX_PARAMETER_SIZE of any profile."""
_DTYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"},
    **{"long": "i8", "ulong": "u8", "half": "f2", "float": "f4", "double": "f8"},
}
_EXTENSIONS = {"half": "cl_khr_fp16", "double": "cl_khr_fp64"}
_UNSIGNED = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}
_POINTER_BYTES = 8
_SPACES = {"global": 0x119B, "local": 0x119C, "constant": 0x119D, "private": 0x119E}
_NO_ACCESS_QUALIFIER = 0x11A3
_QUALIFIER_BITS = {"const": 1, "restrict": 2, "volatile": 4}


class Type(Part, frozen=True):
    """A scalar or a vector, or with `fields` a struct. In a struct, `count` makes it an array."""

    element: Element = "uint"
    lanes: Lanes = 1
    fields: Annotated[tuple["Type", ...], Meta(max_length=32)] = ()
    packed: bool = False
    count: Annotated[int, Meta(ge=0, le=64)] = 0

    @property
    def name(self) -> str:
        return f"{self.element}{self.lanes if self.lanes > 1 else ''}"

    def layout(self) -> tuple[int, int, list[int]]:
        """Its size and alignment, and where its fields start."""
        if not self.fields:
            size = np.dtype(_DTYPES[self.element]).itemsize * (4 if self.lanes == 3 else self.lanes)
            return size, size, []
        size, widest, starts = 0, 1, []
        for field in self.fields:
            each, alignment, _ = field.layout()
            alignment = 1 if self.packed else alignment
            starts.append(_aligned(size, alignment))
            size, widest = starts[-1] + each * (field.count or 1), max(widest, alignment)
        return _aligned(size, widest), widest, starts

    def unpacked(self) -> "Type":
        return replace(self, packed=False, fields=tuple(each.unpacked() for each in self.fields))

    def as_bytes(self) -> "Type":
        """A struct of the same size."""
        rows, rest = divmod(self.layout()[0], 64)
        whole = Type(fields=(Type("uchar", count=64),), count=rows)
        return Type(fields=(*[whole] * bool(rows), *[Type("uchar", count=rest)] * bool(rest)))

    def leaves(self, path: str, start: int = 0) -> Iterator["_Leaf"]:
        if not self.fields:
            step = np.dtype(_DTYPES[self.element]).itemsize
            for lane in range(self.lanes):
                swizzle = f".s{lane:x}" * (self.lanes > 1)
                yield _Leaf(path + swizzle, start + lane * step, self.element)
        for number, (field, at) in enumerate(zip(self.fields, self.layout()[2], strict=True)):
            for index in range(field.count or 1):
                # A kernel has to take an array's address for an index that is no constant.
                inner = f"{path}.m{number}" + f"[zero + {index}]" * bool(field.count)
                yield from field.leaves(inner, start + at + index * field.layout()[0])

    def declared(self, name: str) -> tuple[str, list[str]]:
        """What it is called, and the declarations that this needs."""
        if not self.fields:
            return self.name, []
        lines, members = [], []
        for number, field in enumerate(self.fields):
            type, inner = field.declared(f"{name}_{number}")
            lines += inner
            members.append(f"{type} m{number}{f'[{field.count}]' * bool(field.count)};")
        packed = " __attribute__((packed))" * self.packed
        return name, [*lines, f"typedef struct{packed} {{ {' '.join(members)} }} {name};"]


@dataclass(frozen=True)
class _Leaf:
    path: str
    start: int
    element: str

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return np.dtype(_DTYPES[self.element])

    def expressions(self) -> list[str]:
        """Words that tell all of it. An integer is widened, which shows how it was extended."""
        if self.dtype.itemsize == 8:
            return [f"as_uint2({self.path}).x", f"as_uint2({self.path}).y"]
        floating = self.dtype.kind == "f"
        return [f"as_{_UNSIGNED[self.dtype.itemsize]}({self.path})" if floating else self.path]

    def words(self, data: Array) -> list[int]:
        own = data[self.start : self.start + self.dtype.itemsize].tobytes()
        number = int.from_bytes(own, "little", signed=self.dtype.kind == "i")
        return [number & MASK, number >> 32 & MASK][: len(self.expressions())]


class Parameter(Part, frozen=True):
    """It is a pointer unless its space is `private`. One to `local` is followed by its length.

    It is set before the first launch, and anew before those in `changes`. Before a launch with an
    odd number only its last lane changes, or with `null` a pointer to `global` becomes NULL.
    """

    type: Type = Type()
    space: Literal["private", "global", "constant", "local"] = "private"
    qualifiers: tuple[Qualifier, ...] = ()
    changes: tuple[Annotated[int, Meta(ge=1, le=255)], ...] = ()
    written: bool = False
    """Whether each work-item changes its own copy, before a barrier and the report."""
    null: bool = False
    seed: Word = 0

    def __post_init__(self) -> None:
        require(not self.type.count, "a parameter is no array")
        require(self.type.layout()[0] <= 4096, "a parameter is too large")
        require(self.space != "local" or not self.type.fields, "a local array holds no structs")
        require(not self.written or self.space == "private", "only a value is written")
        require(not self.null or self.space == "global", "only a global pointer is NULL")
        writes = self.written or self.space == "local"
        require(not (writes and "const" in self.qualifiers), "what is written is not const")
        # A work-item reads what another has written, which restrict may rule out.
        unshared = self.space in ("global", "constant")
        require(unshared or "restrict" not in self.qualifiers, "this parameter cannot be restrict")

    @property
    def room(self) -> tuple[int, int]:
        """The size and alignment of its arguments."""
        if self.space == "private":
            return self.type.layout()[:2]
        return _POINTER_BYTES + 4 * (self.space == "local"), _POINTER_BYTES

    def declarations(self, name: str) -> list[str]:
        type = self.type.declared(f"{name}_t")[0]
        words = [*(each for each in ("const", "volatile") if each in self.qualifiers), type]
        if self.space == "private":
            return [" ".join([*words, name])]
        star = "*restrict " if "restrict" in self.qualifiers else "*"
        pointer = " ".join([self.space, *words, star + name])
        return [pointer, *[f"uint {name}_length"] * (self.space == "local")]

    def information(self, name: str) -> dict[str, int | str]:
        pointer = self.space != "private"
        qualifiers = {*self.qualifiers, *["const"] * (self.space == "constant")}
        return {
            "NAME": name,
            "TYPE_NAME": self.type.declared(f"{name}_t")[0] + "*" * pointer,
            "ADDRESS_QUALIFIER": _SPACES[self.space],
            "ACCESS_QUALIFIER": _NO_ACCESS_QUALIFIER,
            "TYPE_QUALIFIER": sum(_QUALIFIER_BITS[each] for each in qualifiers) * pointer,
        }

    def leaves(self, name: str) -> list[_Leaf]:
        return list(self.type.leaves(name if self.space == "private" else f"{name}[0]"))

    def writing(self, name: str) -> list[str]:
        if self.space == "local":
            type = self.type
            value = f"({type.name})(({type.element})(at_{name} + {self.seed % 100}u))"
            # Without loops: PoCL's time to compile doubles with each one near a barrier.
            return [
                f"uint at_{name} = {name}_length - 1;",
                f"if (first) {name}[0] = ({type.name})(({type.element}){self.seed % 100});",
                f"if (first) {name}[at_{name}] = {value};",
            ]
        leaf = self.leaves(name)[-1]
        return [f"if (id == 0) {leaf.path} = 1;"] * self.written

    def reporting(self, name: str) -> list[str]:
        if self.space == "local":
            first, *_, last = [leaf.path for leaf in self.leaves(name)] * 2
            ends = first, last.replace("[0]", f"[at_{name}]")
            misalignment = f"(size_t){name} % {self.type.layout()[1]}"
            return [f"*out++ = (uint)({word});" for word in (misalignment, *ends)]
        words = [word for leaf in self.leaves(name) for word in leaf.expressions()]
        guard = f"!{name} ? 0 : " * self.null
        return [f"*out++ = {guard}{word};" for word in words]

    def _latest(self, launch: int) -> int:
        return max((each for each in self.changes if each <= launch), default=0)

    def _length(self, launch: int) -> int:
        return 1 + (self.seed + 5 * self._latest(launch)) % 7

    def _data(self, launch: int) -> Array | None:
        launch = self._latest(launch)
        if launch % 2 and self.null:
            return None
        leaves = self.leaves("")
        if launch % 2 and (data := self._data(launch - 1)) is not None:
            data[leaves[-1].start] ^= launch
            return data
        random = np.random.RandomState([self.seed, launch])
        data = random.randint(0, 256, self.type.layout()[0], np.uint8)
        for leaf in leaves:
            # A normal number: the exponent's first two bits differ.
            if leaf.dtype.kind == "f":
                top = leaf.start + leaf.dtype.itemsize - 1
                data[top] = data[top] & 0x9F | 0x20
        return data

    def values(self, launch: int) -> list[Value]:
        if self.space == "local":
            length = self._length(launch)
            return [LocalBytes(length * self.type.layout()[0]), np.uint32(length)]
        data = self._data(launch)
        return [Pointer(data) if data is None or self.space != "private" else data]

    def due(self, launch: int, item: int) -> list[int]:
        if self.space == "local":
            return [0, self.seed % 100, self.seed % 100 + self._length(launch) - 1]
        leaves = self.leaves("")
        if (data := self._data(launch)) is None:
            return [0 for leaf in leaves for _ in leaf.expressions()]
        if self.written and item == 0:
            one = np.ones(1, leaves[-1].dtype).view(np.uint8)
            data[leaves[-1].start : leaves[-1].start + one.size] = one
        return [word for leaf in leaves for word in leaf.words(data)]


class Round(Part, frozen=True):
    """One launch. Without `groups` it is a task."""

    groups: Annotated[int, Meta(ge=0, le=8)] = 1
    group: Annotated[int, Meta(ge=1, le=8)] = 1
    cloned: bool = False

    @property
    def items(self) -> int:
        return self.groups * self.group or 1


class Arguments(Plan, tag="arguments", frozen=True):
    """With -cl-kernel-arg-info, the kernel is also asked about each parameter."""

    rule = (
        "Each work-item gets its own copy of the arguments that the kernel had when the launch was "
        "enqueued, and each local argument gets aligned memory of its own (OpenCL API, "
        '"clSetKernelArg" and "clCloneKernel"; OpenCL C, "Alignment of Types").'
    )

    parameters: Annotated[tuple[Parameter, ...], Meta(min_length=1)]
    rounds: Annotated[tuple[Round, ...], Meta(min_length=1, max_length=256)] = (Round(),)
    std: Std = ""
    flags: tuple[Flag, ...] = ()
    held_back: bool = False
    backwards: bool = False
    """Whether the last argument is set first."""

    def __post_init__(self) -> None:
        spaces = [parameter.space for parameter in self.parameters]
        require(2 + len(spaces) + spaces.count("local") <= MAX_PARAMETERS, "too many parameters")
        require(spaces.count("constant") <= 4, "a device may allow only 4 constant arguments")
        require("-Werror" not in self.flags, "a compiler may warn of any kernel")

    def script(self, claims: Claims) -> Script:
        named = {f"a{number}": each for number, each in enumerate(self.parameters)}
        script = Script(self._needs(), held_back=self.held_back)
        built = facts_of(self.flags, std=self.std)
        code = Code(self._source(named), options_of(self.std, self.flags))
        whole = built | {
            "null": any(each.null for each in self.parameters),
            "structs": any(each.type.fields for each in self.parameters),
        }
        script.steps.append(Build(0, code, facts=whole))
        index, indices = 2, {}
        for name, each in named.items():
            indices[name], index = index, index + len(each.declarations(name))
            if "-cl-kernel-arg-info" in self.flags:
                due = each.information(name)
                script.steps.append(Inquiry(0, "report", indices[name], due, _facts(each)))
        for number, round in enumerate(self.rounds):
            given: dict[int, Value] = {1: script.words} | ({} if number else {0: Results()})
            for name, each in named.items():
                if not number or number in each.changes:
                    given |= dict(enumerate(each.values(number), indices[name]))
            given = dict(sorted(given.items(), reverse=self.backwards))
            size, group = ((round.items,), (round.group,)) if round.groups else (None, None)
            facts = whole | {"task": not round.groups, "cloned": round.cloned}
            launch = Launch(0, "report", given, size, group, cloned=round.cloned, facts=facts)
            script.steps.append(launch)
            for item in range(round.items):
                for name, each in named.items():
                    what = f"{each.declarations(name)[0]} in launch {number + 1}, work-item {item}"
                    script.expect(what, each.due(number, item), **facts | _facts(each))
        return script

    def unpacked(self) -> "Arguments":
        """A struct that would then outgrow what the device is known to allow becomes bytes."""
        parameters = list(self.parameters)
        most = max(size_of(parameters), EMBEDDED_BYTES)
        for number, each in enumerate(self.parameters):
            if _is_packed(each.type):
                parameters[number] = replace(each, type=each.type.unpacked())
                if size_of(parameters) > most:
                    parameters[number] = replace(each, type=each.type.as_bytes())
        return replace(self, parameters=tuple(parameters))

    def _extensions(self) -> list[str]:
        used = set().union(*(_elements(each.type) for each in self.parameters))
        return [extension for element, extension in _EXTENSIONS.items() if element in used]

    def _needs(self) -> Needs:
        clones = any(each.cloned for each in self.rounds)
        return Needs(
            max(api_for(self.flags), (2, 1) if clones else (1, 2)),
            [self.std],
            self._extensions(),
            int64=any({"long", "ulong"} & _elements(each.type) for each in self.parameters),
            parameter_bytes=size_of(list(self.parameters)),
        )

    def _source(self, named: dict[str, Parameter]) -> str:
        lines = [f"#pragma OPENCL EXTENSION {name} : enable" for name in self._extensions()]
        lines += [line for name, x in named.items() for line in x.type.declared(f"{name}_t")[1]]
        writing = [line for name, each in named.items() for line in each.writing(name)]
        body = [
            "uint id = get_global_id(0), zero = get_global_id(1), first = !get_local_id(0);",
            *writing,
            *["barrier(CLK_LOCAL_MEM_FENCE);"] * bool(writing),
            f"out += at + id * {sum(len(each.due(0, 0)) for each in self.parameters)};",
            *(line for name, each in named.items() for line in each.reporting(name)),
        ]
        declared = [text for name, each in named.items() for text in each.declarations(name)]
        return "\n".join(
            [*lines, kernel_source("report", ["global uint *out", "uint at", *declared], body)]
        )


def size_of(parameters: list[Parameter]) -> int:
    """Of all of the kernel's arguments, if each is aligned."""
    size = _POINTER_BYTES + 4
    for room, alignment in (parameter.room for parameter in parameters):
        size = _aligned(size, alignment) + room
    return size


def _aligned(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def _elements(type: Type) -> set[str]:
    return set().union(*map(_elements, type.fields)) if type.fields else {type.element}


def _is_packed(type: Type) -> bool:
    return bool(type.fields) and (type.packed or any(map(_is_packed, type.fields)))


def _facts(parameter: Parameter) -> dict[str, bool | int | str]:
    type = parameter.type
    return {
        "type": "struct" if type.fields else type.name,
        "space": parameter.space,
        "written": parameter.written,
        "holds_packed": _is_packed(type),
        "alignment": type.layout()[1],
        **dict.fromkeys(parameter.qualifiers, True),
    }
