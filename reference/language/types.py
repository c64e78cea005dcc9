"""OpenCL C's types, with their sizes and the conversions between operands."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clproof.reference.math.allowed import TYPE_NAMES, TYPES
from clproof.reference.shapes import DType

POINTER, ARRAY = "*", "[]"
_NUMBERS: dict[str, DType] = TYPES | {"double": np.dtype("f8"), "bool": np.dtype("u1")}
_NUMBERS |= dict.fromkeys(("size_t", "uintptr_t"), TYPES["ulong"])
_NUMBERS |= dict.fromkeys(("ptrdiff_t", "intptr_t"), TYPES["long"])
_NAME = re.compile(rf"({'|'.join(_NUMBERS)})(2|3|4|8|16)?|void|(?:image\dd\w*|sampler|event)_t")
_SPACES = ("global", "local", "constant")


@dataclass(frozen=True)
class Type:
    """`target` is what a pointer points to, or an array's element. A struct has `fields`."""

    name: str
    width: int = 1
    qualifiers: tuple[str, ...] = ()
    target: "Type | None" = None
    length: int = 0
    fields: tuple[tuple[str, "Type"], ...] = ()
    is_union: bool = False

    @property
    def is_number(self) -> bool:
        return self.name in _NUMBERS

    @property
    def is_float(self) -> bool:
        return self.name in ("half", "float", "double")

    @property
    def is_image(self) -> bool:
        return self.name.startswith("image") and not self.fields

    @property
    def dtype(self) -> DType:
        """Of one lane. A struct is its bytes, and all else is a number that stands for it."""
        return _NUMBERS.get(self.name, TYPES["uchar" if self.fields else "long"])

    @property
    def lanes(self) -> int:
        return self.size if self.fields else self.width

    @cached_property
    def size(self) -> int:
        if self.name == ARRAY:
            return self.length * self.element.size
        if self.fields:
            end = max(at + type.size for at, type in self.members.values())
            return -(-end // self.alignment) * self.alignment
        return self.dtype.itemsize * (4 if self.width == 3 else self.width)

    @property
    def alignment(self) -> int:
        if self.fields:
            return max(type.alignment for _, type in self.fields)
        return self.element.alignment if self.name == ARRAY else self.size

    @cached_property
    def members(self) -> dict[str, tuple[int, "Type"]]:
        """Each field's offset and type."""
        members, end = {}, 0
        for name, type in self.fields:
            at = 0 if self.is_union else -(-end // type.alignment) * type.alignment
            members[name], end = (at, type), at + type.size
        return members

    @property
    def element(self) -> "Type":
        if not self.target:
            raise TypeError(f"{self.name} is neither a pointer nor an array")
        return self.target

    @property
    def innermost(self) -> "Type":
        """Of an array of any rank. Any other type is its own."""
        return self.element.innermost if self.name == ARRAY else self

    @property
    def space(self) -> str:
        return next((each for each in self.innermost.qualifiers if each in _SPACES), "private")

    @cached_property
    def plain(self) -> "Type":
        return replace(self, qualifiers=())

    def qualified(self, *qualifiers: str) -> "Type":
        if self.name == ARRAY:
            return replace(self, target=self.element.qualified(*qualifiers))
        return replace(self, qualifiers=tuple(dict.fromkeys((*qualifiers, *self.qualifiers))))

    def of_width(self, width: int) -> "Type":
        return Type(self.name, width)

    def __str__(self) -> str:
        return self.declaring("")

    def declaring(self, name: str) -> str:
        """As in `global const float *name`."""
        if self.name == ARRAY:
            inner = f"({name})" if name.startswith("*") else name
            return self.element.declaring(f"{inner}[{self.length}]")
        if self.name == POINTER:
            return self.element.declaring("*" + " ".join([*self.qualifiers, name]).strip())
        spelt = self.name + (str(self.width) if self.width > 1 else "")
        return " ".join([*self.qualifiers, spelt, name]).strip()


BOOL, INT, FLOAT, VOID = map(Type, ("bool", "int", "float", "void"))


def named(word: str) -> Type | None:
    """One of the language's own."""
    match = _NAME.fullmatch(word)
    return match and Type(match[1] or word, int(match[2] or 1))


def pointer_to(target: Type) -> Type:
    return Type(POINTER, target=target)


def of_dtype(dtype: DType, width: int = 1) -> Type:
    return Type(TYPE_NAMES.get(dtype, "double"), width)


def promoted(type: Type) -> Type:
    small = type.width == 1 and not type.is_float and type.size < INT.size
    return INT if small else type.plain


def common(a: Type, b: Type) -> Type:
    """What both operands become (OpenCL C, "Usual Arithmetic Conversions")."""
    if a.width > 1 or b.width > 1 or not (a.is_number and b.is_number):
        return (a if a.width > 1 or not a.is_number else b).plain
    return max(promoted(a), promoted(b), key=lambda x: (x.is_float, x.size, x.dtype.kind == "u"))


def of_comparison(operands: Type) -> Type:
    signed = np.dtype(f"i{operands.dtype.itemsize}")
    return INT if operands.width == 1 else of_dtype(signed, operands.width)
