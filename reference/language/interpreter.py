"""Runs a launch with all its work-items in step, and finds the range that each result may have.

Whatever it cannot bound it calls unknown, so a result outside its range breaks the specification.
"""

import time
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from clproof.reference.language import syntax, types
from clproof.reference.language.constants import constant, sampler_bits
from clproof.reference.language.launch import Argument, Launch
from clproof.reference.language.machine import Machine, Place
from clproof.reference.language.memory import Allocation, Memory
from clproof.reference.language.syntax import NOTHING, Node
from clproof.reference.language.types import ARRAY, INT, POINTER, VOID, Type
from clproof.reference.language.values import Undefined, Value, either, exact, joined
from clproof.reference.math.allowed import Claims
from clproof.reference.math.sampler import Sampler
from clproof.reference.shapes import Array

MAX_ITEMS = 1 << 12
Variables = Mapping[str, tuple[Type, int]]
"""Each one's type and address."""
_HALVES = {"lo": np.s_[:1], "hi": np.s_[1:]}


class Observer:
    """Is told what runs, with the work-items that run it."""

    def statement(self, node: Node, items: Array, variables: Variables, machine: Machine) -> None:
        pass

    def operation(
        self, node: Node, items: Array, operands: Sequence[Value], machine: Machine
    ) -> None:
        pass

    def value(self, node: Node, value: Value) -> None:
        pass


@dataclass
class Run:
    """With a `flaw`, nothing is known of the results."""

    machine: Machine
    flaw: str = ""
    seconds: float = 0.0
    memories: dict[Memory, Allocation] = field(default_factory=dict)


def interpreted(
    launch: Launch,
    claims: Claims,
    seconds: float,
    observer: Observer | None = None,
    near: float = 0,
) -> Run:
    """Of a large launch only some work-groups run: those `near` that share of it, and a spread.

    A program that is only built runs with no work-item, which tells the types.
    """
    members = prod(launch.group or (1,))
    count, room = launch.items // members, max(MAX_ITEMS // members, 2)
    groups = np.arange(min(count, room))
    if count > room:
        around = (int(near * count) - room // 4 + groups[: room // 2]) % count
        groups = np.union1d(around, np.linspace(0, count - 1, room // 2).astype(int))
    run = Run(Machine(launch, claims, groups), "it has too many work-items" * (count > room))
    started = time.process_time()
    try:
        with np.errstate(all="ignore"):
            _Interpreter(run, observer or Observer(), started + seconds).launch()
    # A tree that was cut at random need not be a valid program.
    except (Undefined, TypeError, ValueError, LookupError, RecursionError, OverflowError) as error:
        run.flaw = str(error) if isinstance(error, Undefined) else f"it is not valid: {error}"
    run.flaw, run.seconds = run.flaw or run.machine.flaw, time.process_time() - started
    return run


def _lanes(selector: str, width: int) -> tuple[int, ...]:
    padded = np.arange(4 if width == 3 else width)
    if selector in _HALVES:
        lanes = padded.reshape(2, -1)[_HALVES[selector]].ravel().tolist()
    elif selector in ("even", "odd"):
        lanes = padded[int(selector == "odd") :: 2].tolist()
    elif selector[0] in "sS":
        lanes = [int(digit, 16) for digit in selector[1:]]
    else:
        lanes = ["xyzwrgba".index(letter) % 4 for letter in selector]
    if max(lanes) >= width or width == 1:
        raise Undefined(f"a vector of {width} has no .{selector}")
    return tuple(lanes)


def _union(*sets: Array) -> Array:
    filled = [each for each in sets if len(each)] or [sets[0]]
    return filled[0] if len(filled) == 1 else np.sort(np.concatenate(filled))


@dataclass
class _Frame:
    """Of one call: its variables, and the work-items that have jumped."""

    variables: ChainMap[str, tuple[Type, int]]
    type: Type = VOID
    results: list[tuple[Array, Value]] = field(default_factory=list)
    jumps: dict[str, list[list[Array]]] = field(
        default_factory=lambda: {"break": [], "continue": []}
    )


class _Interpreter:
    def __init__(self, run: Run, observer: Observer, deadline: float) -> None:
        self._run, self._machine, self._observer = run, run.machine, observer
        self._deadline, self._functions = deadline, syntax.functions(run.machine.launch.program)
        self._addresses: dict[Node | Memory, int] = {}
        self._constants: dict[str, tuple[Type, int]] = {}
        self._frame = _Frame(ChainMap(self._constants))
        self._typed: set[str] = set()
        self._only_types = not run.machine.launch.size

    def launch(self) -> None:
        launch, items = self._machine.launch, self._machine.items
        for each in launch.program.parts:
            if each.kind == "declare":
                self._declare(each, items)
        for kernel in self._functions.values():
            if kernel.text == launch.kernel or (self._only_types and kernel.is_kernel):
                given = [
                    self._given(x.type, launch.arguments.get(x.text, 0)) for x in kernel.parameters
                ]
                self._enter(kernel, given, items)

    def _given(self, type: Type, argument: Argument) -> Value:
        machine, count = self._machine, len(self._machine.items)
        if self._only_types:
            return exact(type.plain, np.zeros((0, type.lanes)))
        if isinstance(argument, bytes):
            lanes = np.frombuffer(argument, type.dtype)[: type.lanes]
            return exact(type.plain, np.tile(lanes, (count, 1)))
        if isinstance(argument, Sampler):
            number = sampler_bits(argument)
        elif isinstance(argument, int):
            number = argument and machine.allocate(argument, "local")
        elif (number := self._addresses.get(argument, 0)) == 0:
            number = machine.allocate(argument.data.size, "global", argument)
            self._addresses[argument] = number
            self._run.memories[argument] = machine.allocations[-1]
        return exact(type.plain, np.full((count, 1), number))

    def _enter(self, function: Node, operands: Sequence[Value], items: Array) -> Value:
        type = function.type.plain
        nothing = exact(type, np.zeros((len(items), type.lanes)))
        if not len(items) and (not self._only_types or function.text in self._typed):
            return nothing
        self._typed.add(function.text)
        outer, self._frame = self._frame, _Frame(ChainMap({}, self._constants), type)
        for parameter, value in zip(function.parameters, operands, strict=True):
            self._machine.store(self._declare(parameter, items), items, value)
        ended = self._execute(function.body, items)
        results, self._frame = self._frame.results, outer
        if type == VOID or not len(items):
            return nothing
        if len(ended):
            raise Undefined(f"{function.text} returns no value")
        return _merged(type, results)

    # Statements. Each gives the work-items that go on to the next.

    def _execute(self, node: Node, items: Array) -> Array:
        if not len(items) and not self._only_types:
            return items
        if time.process_time() > self._deadline:
            raise Undefined("it runs too long to follow")
        self._observer.statement(node, items, self._frame.variables, self._machine)
        frame = self._frame
        match node.kind:
            case "block" | "for" | "do" | "switch":
                outer, frame.variables = frame.variables, frame.variables.new_child()
                run = {"block": self._block, "switch": self._switch}.get(node.kind, self._loop)
                items, frame.variables = run(node, items), outer
            case "declare":
                self._declare(node, items)
            case "if":
                holds = self._holds(node.parts[0], items)
                branches = zip(node.parts[1:], (items[holds], items[~holds]), strict=True)
                items = _union(*(self._execute(*each) for each in branches))
            case "return":
                for value in (self._value(each, items) for each in node.parts):
                    frame.results.append((items, self._machine.converted(value, frame.type)))
                items = items[:0]
            case "break" | "continue":
                frame.jumps[node.kind][-1].append(items)
                items = items[:0]
            case "pragma" | "nothing":
                pass
            case _:
                self._value(node, items)
        return items

    def _block(self, node: Node, items: Array) -> Array:
        for each in node.parts:
            items = self._execute(each, items)
        return items

    def _loop(self, node: Node, items: Array) -> Array:
        left, jumps = [items[:0]], self._frame.jumps
        jumps["break"].append(left)
        if node.kind == "for":
            self._block(node.parts[0], items)
        tests = node.kind == "for"
        while True:
            if tests and node.parts[1] is not NOTHING:
                holds = self._holds(node.parts[1], items)
                left.append(items[~holds])
                items = items[holds]
            jumps["continue"].append([])
            items, tests = _union(self._execute(node.body, items), *jumps["continue"].pop()), True
            if node.kind == "for" and node.parts[2] is not NOTHING:
                self._value(node.parts[2], items)
            if not len(items):
                return _union(*jumps["break"].pop())

    def _switch(self, node: Node, items: Array) -> Array:
        value = self._value(node.parts[0], items)
        self._machine.note(value.vague, "a branch depends on rounding, or on what was never set")
        labels = (each for each in node.body.parts if each.kind == "case" and each.parts)
        takes = {x: (self._value(x.parts[0], items).ideal == value.ideal)[:, 0] for x in labels}
        others = sum(takes.values(), items * 0) == 0
        has_default = any(each.kind == "case" and not each.parts for each in node.body.parts)
        self._frame.jumps["break"].append([items[others & (not has_default)]])
        active = items[:0]
        for each in node.body.parts:
            if each.kind == "case":
                active = _union(active, items[takes.get(each, others)])
            else:
                active = self._execute(each, active)
        return _union(active, *self._frame.jumps["break"].pop())

    def _holds(self, condition: Node, items: Array) -> Array:
        truth = self._machine.truth(self._value(condition, items))
        self._machine.note(truth.vague, "a branch depends on rounding, or on what was never set")
        return truth.ideal[:, 0] != 0

    def _declare(self, node: Node, items: Array) -> Place:
        machine, space = self._machine, node.type.space
        if node not in self._addresses:
            self._addresses[node] = machine.allocate(node.type.size, space)
        elif space == "private" and len(items):
            machine.located(np.array([self._addresses[node]]))[0].forget(items)
        self._frame.variables[node.text] = node.type, self._addresses[node]
        place = Place(node.type, np.full(len(items), self._addresses[node]))
        for first in node.parts:
            if first.kind == "list" and len(items):
                zeros = exact(Type("uchar", node.type.size), np.zeros((len(items), node.type.size)))
                allocation, offsets = machine.located(place.addresses)
                allocation.store(items, offsets, zeros)
            self._initialise(place, first, items)
        return place

    def _initialise(self, place: Place, first: Node, items: Array) -> None:
        type = place.type
        if first.kind != "list":
            self._machine.store(place, items, self._value(first, items))
            return
        members = list(type.members.values())
        if not type.fields:
            element = type.target or type.of_width(1)
            members = [(at * element.size, element) for at in range(type.length or type.width)]
        for at, each in enumerate(first.parts):
            offset, member = members[at]
            while member.name == ARRAY and each.kind != "list" and len(first.parts) == 1:
                member = member.element
            self._initialise(Place(member, place.addresses + offset), each, items)

    # Expressions

    def _value(self, node: Node, items: Array) -> Value:
        value = self._evaluated(node, items)
        self._observer.value(node, value)
        return value

    def _evaluated(self, node: Node, items: Array) -> Value:
        machine, parts = self._machine, node.parts
        if node.kind == "number" or (
            node.kind == "name" and node.text not in self._frame.variables
        ):
            type, number = constant(node.text)
            value = exact(type, np.full((len(items), 1), number, type.dtype))
            # A device without doubles takes such a literal for a float.
            if type.name == "double":
                return either([value, exact(type, value.ideal.astype(np.float32))])
            return value
        if node.changes:
            return self._changed(node, items)
        if self._is_place(node):
            place = self._place(node, items)
            if place.type.name == ARRAY:
                return exact(types.pointer_to(place.type.element), place.addresses[:, None])
            return machine.load(place, items)
        if (node.kind, node.text) == ("unary", "&"):
            place = self._place(parts[0], items)
            return exact(types.pointer_to(place.type), place.addresses[:, None])
        if (node.kind, node.text) == ("call", "sizeof"):
            of = (self._place if self._is_place(parts[0]) else self._value)(parts[0], items[:0])
            return exact(Type("size_t"), np.full((len(items), 1), of.type.size))
        operands = [self._value(each, items) for each in parts[:1]]
        is_lazy = node.kind == "choice" or (node.kind == "binary" and node.text in ("&&", "||"))
        if is_lazy and operands[0].type.width == 1:
            return self._lazily(node, machine.truth(operands[0]), items)
        operands += (self._value(each, items) for each in parts[1:])
        if node.kind == "call" and node.text in self._functions:
            return self._enter(self._functions[node.text], operands, items)
        self._observer.operation(node, items, operands, machine)
        return self._operated(node, operands, items)

    def _operated(self, node: Node, operands: Sequence[Value], items: Array) -> Value:
        machine = self._machine
        match node.kind:
            case "call":
                return machine.built_in(node.text, operands, items)
            case "unary":
                return machine.unary(node.text, *operands)
            case "binary":
                return self._binary(node.text, *operands)
            case "choice":
                return machine.chosen(*operands)
            case "cast" | "vector" if len(operands) == 1:
                return machine.converted(operands[0], node.type)
            case "vector":
                pieces = [machine.converted(x, node.type.of_width(x.type.width)) for x in operands]
                if sum(each.type.width for each in pieces) == node.type.width:
                    return joined(node.type.plain, pieces, 1)
            case "member":
                lanes = list(_lanes(node.text, operands[0].type.width))
                return operands[0].moved(
                    lambda x: x[:, lanes], operands[0].type.of_width(len(lanes))
                )
        raise Undefined(f"clproof does not follow such a {node.kind}")

    def _binary(self, sign: str, a: Value, b: Value) -> Value:
        if sign == ",":
            return b
        if sign not in "+-" or POINTER not in (a.type.name, b.type.name):
            return self._machine.binary(sign, a, b)
        a, b = (a, b) if a.type.name == POINTER else (b, a)
        size, vague = a.type.element.size, a.vague | b.vague
        if b.type.name == POINTER:
            return Value(Type("ptrdiff_t"), ((a.ideal - b.ideal) // size, vague))
        bytes = b.ideal.astype(np.int64) * size
        return Value(a.type, (a.ideal + bytes if sign == "+" else a.ideal - bytes, vague))

    def _lazily(self, node: Node, truth: Value, items: Array) -> Value:
        """Each work-item evaluates only what its condition calls for."""
        machine, holds = self._machine, truth.ideal[:, 0] != 0
        sides = items[holds], items[~holds]
        if node.kind == "choice":
            values = [self._value(*each) for each in zip(node.parts[1:], sides, strict=True)]
            type = types.common(values[0].type, values[1].type)
            values = [machine.converted(each, type) for each in values]
        else:
            going, decided = sides if node.text == "&&" else sides[::-1]
            sides, type = (going, decided), INT
            values = [machine.truth(self._value(node.parts[1], going))]
            values.append(exact(INT, np.full((len(decided), 1), node.text == "||")))
        if truth.vague.any():
            called = any(each.changes or each.text in self._functions for each in node)
            machine.note(called, "a branch depends on rounding, or on what was never set")
        return _merged(type, list(zip(sides, values, strict=True))).unknown_where(truth.vague)

    def _changed(self, node: Node, items: Array) -> Value:
        machine = self._machine
        if node.kind == "assign":
            value = self._value(node.parts[1], items)
        else:
            value = exact(INT, np.ones((len(items), 1)))
        place = self._place(node.parts[0], items)
        if node.text == "=":
            return machine.store(place, items, value)
        old = machine.load(place, items)
        new = machine.store(place, items, self._binary(node.text[:-1], old, value))
        return old if node.kind == "postfix" else new

    def _is_place(self, node: Node) -> bool:
        if node.kind == "member":
            return self._is_place(node.parts[0])
        return node.kind in ("name", "index", "arrow") or (node.kind, node.text) == ("unary", "*")

    def _place(self, node: Node, items: Array) -> Place:
        if not self._is_place(node):
            raise Undefined("what is assigned to is no variable")
        if node.kind == "name":
            type, address = self._frame.variables[node.text]
            return Place(type, np.full(len(items), address))
        if node.kind == "member":
            place = self._place(node.parts[0], items)
        else:
            pointer = self._value(node.parts[0], items)
            if node.kind == "index":
                pointer = self._binary("+", pointer, self._value(node.parts[1], items))
            place = Place(pointer.type.element, self._machine.addresses(pointer))
        if node.kind not in ("member", "arrow"):
            return place
        if place.type.fields:
            offset, type = place.type.members[node.text]
            return Place(type.qualified(*place.type.qualifiers), place.addresses + offset)
        among = place.lanes or range(place.type.width)
        lanes = tuple(among[lane] for lane in _lanes(node.text, len(among)))
        return Place(place.type, place.addresses, lanes)


def _merged(type: Type, results: Sequence[tuple[Array, Value]]) -> Value:
    """The values of several sets of work-items, in the order of all."""
    order = np.argsort(np.concatenate([items for items, _ in results]))
    return joined(type, [value for _, value in results], 0).moved(lambda x: x[order])
