"""What ran in a launch, and with which values."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from clproof.reference.language.constants import sampler_of
from clproof.reference.language.interpreter import Observer, Variables
from clproof.reference.language.machine import ACCESS, Machine
from clproof.reference.language.memory import Allocation, Memory
from clproof.reference.language.syntax import Node
from clproof.reference.language.types import ARRAY, POINTER, Type
from clproof.reference.language.values import Undefined, Value
from clproof.reference.math.sampler import Sampler
from clproof.reference.shapes import Array

# How many samples are kept of the work-item in focus, and as many of the others.
_OF_A_STATEMENT, _OF_AN_OPERATION = 8, 128
_MAX_COPIED = 1 << 16


class Window(NamedTuple):
    """An array, or what a pointer reaches: the bytes from `start` on."""

    data: Array
    allocation: Allocation
    start: int

    @property
    def used(self) -> Array:
        return self.data[: max(self.allocation.reach - self.start, 0)]


Held: TypeAlias = Array | Window | Memory | Sampler
"""An array is the bytes of a value, and `Memory` is an image."""
Sample: TypeAlias = dict[str, Held]


@dataclass
class Samples:
    """What some variables or operands held, at some of the times that a work-item came by."""

    types: dict[str, Type]
    focused: list[Sample] = field(default_factory=list)
    others: list[Sample] = field(default_factory=list)

    def wanted(self, items: Array, focus: int, most: int) -> Iterator[tuple[int, Sample]]:
        """Rows of `items`, each with a new sample to fill."""
        in_focus = items == focus
        for kept, rows in ((self.focused, in_focus), (self.others, ~in_focus)):
            for row in np.flatnonzero(rows)[: most - len(kept)].tolist():
                kept.append({})
                yield row, kept[-1]


class Profile(Observer):
    """`focus` is the work-item whose values matter most."""

    def __init__(self, focus: int) -> None:
        self.focus = focus
        self.times: Counter[Node] = Counter()
        self.types: dict[Node, Type] = {}
        self.first: dict[Node, Array] = {}
        """The lanes of each expression of numbers, when it first ran."""
        self.varying: set[Node] = set()
        self.states: dict[Node, Samples] = {}
        """Of the variables, as each statement began."""
        self.operations: dict[tuple[object, ...], tuple[Node, Samples]] = {}
        """One site for each operator or built-in and types, with the operands of all its sites."""
        self.branches: dict[Node, set[bool]] = defaultdict(set)
        """How each scalar came out as a condition."""

    def value(self, node: Node, value: Value) -> None:
        self.types[node] = value.type
        if len(value.ideal) and value.type.is_number:
            first = self.first.setdefault(node, value.ideal[0])
            if node not in self.varying and (value.ideal != first).any():
                self.varying.add(node)
            if value.type.width == 1 and len(self.branches[node]) < 2:
                self.branches[node].update(np.unique(value.ideal != 0).tolist())

    def statement(self, node: Node, items: Array, variables: Variables, machine: Machine) -> None:
        self.times[node] += bool(len(items))
        if node not in self.states:
            self.states[node] = Samples({name: type for name, (type, _) in variables.items()})
        for row, sample in self.states[node].wanted(items, self.focus, _OF_A_STATEMENT):
            for name, (type, address) in variables.items():
                window = _window(machine, address, items[row])
                held = window if type.name == ARRAY else window.data
                sample[name] = _followed(machine, type, held, items[row])

    def operation(
        self, node: Node, items: Array, operands: Sequence[Value], machine: Machine
    ) -> None:
        types = {name: each.type for name, each in zip("abcdefghijklmnop", operands, strict=False)}
        key = node.kind, node.text, node.type, *map(_without_space, types.values())
        _, samples = self.operations.setdefault(key, (node, Samples(types)))
        if not (wanted := list(samples.wanted(items, self.focus, _OF_AN_OPERATION))):
            return
        columns = dict(zip(types, (each.bytes() for each in operands), strict=True))
        access = ACCESS.fullmatch(node.text) if node.kind == "call" else None
        for row, sample in wanted:
            for name, type in types.items():
                if type.name != POINTER:
                    sample[name] = _followed(machine, type, columns[name][row], items[row])
                elif access:
                    place, stride = machine.accessed(access, operands)
                    sample[name] = _window(machine, place.addresses[row], items[row], stride).data


def _without_space(type: Type) -> object:
    return type.element.plain if type.name == POINTER else type


def _window(machine: Machine, address: int, item: int, size: int | None = None) -> Window:
    allocation, (start,) = machine.located(np.array([address]))
    data = allocation.data[allocation.owners[item], start:][:size]
    # A large buffer seldom changes while it is read.
    return Window(data if data.size > _MAX_COPIED else data.copy(), allocation, start)


def _followed(machine: Machine, type: Type, held: Window | Array, item: int) -> Held:
    """For a pointer, an image or a sampler: what it stands for."""
    if isinstance(held, Window) or type.is_number or type.fields:
        return held
    number = int(held.view(np.int64)[0])
    if type.name == "sampler_t":
        return sampler_of(number)
    with suppress(Undefined):
        window = _window(machine, number, item)
        return window.allocation.given if type.is_image and window.allocation.given else window
    return held[:0]
