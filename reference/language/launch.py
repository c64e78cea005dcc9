"""One launch of a kernel, with all that it is given."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import TypeAlias

from clproof.reference.language.memory import Memory
from clproof.reference.language.syntax import Node, functions
from clproof.reference.language.types import Type, of_dtype
from clproof.reference.math.sampler import Sampler
from clproof.reference.shapes import Shape

Argument: TypeAlias = Memory | Sampler | bytes | int
"""A number is the size of local memory. 0 stands for a null pointer."""


@dataclass(frozen=True, eq=False)
class Launch:
    """Without a `size`, the program is only built."""

    program: Node
    kernel: str
    options: str = ""
    arguments: Mapping[str, Argument] = field(default_factory=dict)
    size: Shape = ()
    group: Shape | None = None
    offset: Shape | None = None

    @property
    def function(self) -> Node:
        return functions(self.program)[self.kernel]

    @property
    def items(self) -> int:
        return prod(self.size) if self.size else 0

    @property
    def memories(self) -> dict[Memory, Node]:
        """Each with a parameter that takes it: one that may write it, if there is any."""
        found: dict[Memory, Node] = {}
        for parameter in self.function.parameters if self.size else ():
            given = self.arguments[parameter.text]
            if isinstance(given, Memory) and (given not in found or is_output(parameter)):
                found[given] = parameter
        return found

    def scalar_of(self, memory: Memory) -> Type:
        """What its bytes are read as."""
        if memory.pixels:
            return of_dtype(memory.pixels.dtype)
        target = self.memories[memory].type.element.innermost
        return of_dtype(target.dtype) if target.is_number else Type("uchar")


def is_output(parameter: Node) -> bool:
    if parameter.type.is_image:
        return bool({"write_only", "read_write"} & set(parameter.type.qualifiers))
    return not {"const", "constant"} & set(parameter.type.element.innermost.qualifiers)
