"""What a trace is made of: calls of C functions, with their arguments as plain data."""

from dataclasses import dataclass
from typing import TypeAlias

from clproof.reference.shapes import Array


@dataclass(frozen=True)
class Variable:
    type: str
    name: str


@dataclass(frozen=True)
class Reference:
    """The address of a variable."""

    variable: Variable


@dataclass(frozen=True)
class Address:
    """A byte of host memory or of a map."""

    base: Variable
    offset: int = 0


@dataclass(frozen=True)
class Constants:
    """OpenCL's names with their values, joined by `|`."""

    named: tuple[tuple[str, int], ...]

    @property
    def value(self) -> int:
        return sum(value for _, value in self.named)


@dataclass(frozen=True)
class Sizes:
    """An array of size_t."""

    values: tuple[int, ...]


@dataclass(frozen=True)
class WaitList:
    events: tuple[Variable, ...]


@dataclass(frozen=True, eq=False)
class Table:
    """Constant data, which is flat. `role` says what it is for, in a word."""

    data: Array
    role: str = "data"


@dataclass(frozen=True)
class Source:
    text: str


Value: TypeAlias = (
    int
    | str
    | Variable
    | Reference
    | Address
    | Constants
    | Sizes
    | WaitList
    | Table
    | Source
    | None
)

CONTEXT = Variable("cl_context", "context")
DEVICE = Variable("cl_device_id", "device")
QUEUE = Variable("cl_command_queue", "queue")
MEMORY_SIZE = Variable("size_t", "sizeof(cl_mem)")
LOOP, LOOP_END = "expect_no_leak", "}"
"""The steps between these two are repeated for as long as the first asks for it."""
STATUS = Variable("cl_int", "status")


@dataclass(frozen=True)
class Step:
    """`function` is OpenCL's, or one of the helpers that replay a trace."""

    function: str
    arguments: tuple[Value, ...]
    gives: Variable | None = None
    refusal: str = ""
    """The error that the call must return, and why. Empty if it must succeed."""
    error: str = ""
    """The error that it did return."""

    @property
    def reaches_driver(self) -> bool:
        return self.function.startswith("cl") or self.function in ("build", "create_image")
