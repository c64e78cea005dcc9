"""The overloads that stand in for a built-in, and the ways to spell out a whole set of them.

In their text, @name is a name of the prelude's own: one from the library, or a substitute.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from string import digits
from typing import TypeAlias

BITS = {"char": 8, "short": 16, "int": 32, "long": 64}
BITS |= {f"u{name}": bits for name, bits in BITS.items()}
INTEGERS = tuple(BITS)
BITS |= {"half": 16, "float": 32, "double": 64}
TYPES, FLOATS = tuple(BITS), ("float", "half", "double")
VECTORS = ("2", "3", "4", "8", "16")
WIDTHS = ("", *VECTORS)
"""As they end a name."""
GENERIC = "(__OPENCL_C_VERSION__ == 200 || defined __opencl_c_generic_address_space)"
WRITABLE_SPACES = {"": "", "__global ": f"!{GENERIC}", "__local ": f"!{GENERIC}"}
"""Each with its condition. No qualifier means generic where there is that, and else private."""
SPACES = {**WRITABLE_SPACES, "__constant ": ""}


@dataclass(frozen=True)
class Overload:
    """The parameters are x, y and z. It exists if the program has its `types`, and `only_if`."""

    name: str
    result: str
    parameters: Sequence[str]
    body: str
    types: Sequence[str] = ()
    only_if: str = ""
    long: bool = False
    """It is not inlined: a copy for each lane at each call makes a build take minutes."""

    def __str__(self) -> str:
        named = ", ".join(f"{t} {name}" for t, name in zip(self.parameters, "xyz", strict=False))
        body = self.body if self.body.endswith((";", "}")) else f"return {self.body};"
        head = f"@overload {'@long ' * self.long}{self.result} {own(self.name)}({named})"
        return f"{head} {{ {body} }}"


@dataclass(frozen=True)
class Macro:
    name: str
    parameters: str
    body: str
    only_if: str = ""
    types: Sequence[str] = ()

    def __str__(self) -> str:
        return f"#define {own(self.name)}({self.parameters}) {self.body}"


Definitions: TypeAlias = Iterator[Overload | Macro]


@dataclass(frozen=True)
class Substitute:
    """Of a family of built-ins. `define` takes one of the `names`."""

    avoids: str
    names: Sequence[str]
    define: Callable[[str], Definitions]
    advice: str = ""


def single(name: str, define: Callable[[str], Definitions], advice: str = "") -> Substitute:
    return Substitute(name, (name,), define, advice)


def own(name: str) -> str:
    return f"@without_{name}"


def signed(type: str) -> str:
    return next(name for name in INTEGERS if BITS[name] == BITS[type])


def unsigned(type: str) -> str:
    return f"u{signed(type)}"


def lanes(vector: str, width: str) -> list[str]:
    return [f"{vector}.s{lane:x}" for lane in range(int(width))] if width else [vector]


def joined(type: str, parts: Iterable[str]) -> str:
    return f"({type})({', '.join(parts)})"


def passed_on(name: str, result: str, parameters: Sequence[str], type: str) -> Overload:
    """The driver's own overload, for a type that the substitute does not cover."""
    call = f"{name}({', '.join('xyz'[: len(parameters)])})"
    return Overload(name, result, parameters, call, [type, result.rstrip(digits)])


def lanewise(
    name: str,
    result: str,
    parameters: Sequence[str],
    body: str,
    scalars: Sequence[int] = (),
    lane: str = "",
    lane_result: str = "",
    long: bool = False,
) -> Definitions:
    """At every width, from the `body` for scalars. `scalars` may stand beside vectors.

    Where vectors follow another rule, `lane` has theirs: {0}, {1} and {2} are the operands.
    """
    types, names = (result, *parameters), "xyz"[: len(parameters)]
    lane = lane or f"{own(name)}({', '.join(f'{{{at}}}' for at in range(len(names)))})"
    yield Overload(name, result, parameters, body, types, long=long)
    for n in VECTORS:
        vector, vectors = (lane_result or result) + n, [type + n for type in parameters]
        if n in ("2", "3"):
            parts = list(map(lane.format, *(lanes(each, n) for each in names)))
        else:
            halves = (", ".join(f"{each}.{half}" for each in names) for half in ("lo", "hi"))
            parts = [f"{own(name)}({half})" for half in halves]
        yield Overload(name, vector, vectors, joined(vector, parts), types)
        if scalars:
            mixed = [(parameters if at in scalars else vectors)[at] for at in range(len(names))]
            spread = ", ".join(f"({t})({each})" for t, each in zip(vectors, names, strict=True))
            yield Overload(name, vector, mixed, f"{own(name)}({spread})", types)
