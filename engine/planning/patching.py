"""Bring a stage up to date for other shapes, by planning again only what they reach.

Nothing is extrapolated. A group whose inputs have changed goes through the planner again, and takes
the new numbers if it has the same kernels on the same slots. Groups in which the planner could see
no difference, as in a model's alike layers, share one such rehearsal.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from clproof.engine.launch.builder import Launch, Operand
from clproof.engine.memory.allocator import Slot
from clproof.engine.planning.planner import Given
from clproof.engine.planning.stage import Draft, Stage
from clproof.reference import ModelError
from clproof.reference.room import Room
from clproof.reference.shapes import Array, Shape

# The number of something that drafts read, and what that is: a value's shape, or its elements too.
_Fact: TypeAlias = tuple[int, str, bool]


class _Contents(NamedTuple):
    shape: Shape
    data: Array | None
    alarm: str
    """Without its node's name."""


class Change(NamedTuple):
    """Between two versions of a group. Slots, launches and arguments go by their positions."""

    shapes: list[tuple[int, Shape]]
    slots: list[tuple[int, _Contents]]
    launches: list[tuple[int, int, int, list[tuple[int, Any]]]]
    """With each, its size, its work-group, and the arguments that differ."""


_NO_CHANGE = Change([], [], [])


@dataclass(eq=False)
class _Version:
    """What shapes decide of a group. It holds no slots, so that alike groups can share it."""

    shapes: list[Shape]
    slots: list[_Contents]
    launches: list[tuple[int, int, tuple[Any, ...]]]
    arrays: list[Array]
    """The results of a node that the planner computes."""

    @classmethod
    def of(cls, draft: Draft, own: list[Slot]) -> "_Version":
        launches = [step for step in draft.group.steps if isinstance(step, Launch)]
        return cls(
            [x.shape for x in draft.made],
            [
                _Contents(
                    x.shape, None if x.shared else x.data, x.alarm.removeprefix(_named(draft))
                )
                for x in own
            ],
            [
                (x.size, x.group, tuple(None if isinstance(a, Slot) else a for a in x.arguments))
                for x in launches
            ],
            [y for y in draft.group.outputs.values() if not isinstance(y, Operand)],
        )

    def since(self, old: "_Version") -> Change:
        if self.arrays:
            return _NO_CHANGE
        launches = []
        for i, (size, group, arguments) in enumerate(self.launches):
            was = old.launches[i]
            other = [(j, a) for j, a in enumerate(arguments) if _differ(a, was[2][j])]
            if other or (size, group) != was[:2]:
                launches.append((i, size, group, other))
        slots = [
            (i, new)
            for i, (new, had) in enumerate(zip(self.slots, old.slots, strict=True))
            if (new.shape, new.alarm) != (had.shape, had.alarm) or _differ(new.data, had.data)
        ]
        shapes = [(i, shape) for i, shape in enumerate(self.shapes) if shape != old.shapes[i]]
        return Change(shapes, slots, launches)


class Part:
    """A draft that a patch has reached. `own` has the slots that it was the first to use."""

    def __init__(self, draft: Draft, own: list[Slot], kind: int) -> None:
        self.draft, self.own, self.kind = draft, own, kind
        self.outline, self.slots = _outline(draft)
        self.launches = [step for step in draft.group.steps if isinstance(step, Launch)]
        self.version = _Version.of(draft, own)
        self.on_host = draft.group.placement.where == "host"
        self.outputs = [] if draft.result else list(draft.group.outputs)
        self.facts: list[_Fact] = []
        """What others read of its outputs."""


class Patcher:
    """It numbers each thing that a draft reads, and keeps its present fact."""

    def __init__(self, stage: Stage) -> None:
        self._stage, self._planner = stage, stage.planner
        reads = [self._planner.reads(draft) for draft in stage.drafts]
        conditions = [(name, True) for name in stage.conditions]
        every = list(dict.fromkeys(chain(conditions, *reads)))
        numbers = {read: number for number, read in enumerate(every)}
        self._facts_about: dict[str, list[_Fact]] = defaultdict(list)
        for (name, elements), number in numbers.items():
            self._facts_about[name].append((number, name, elements))
        self._facts = [self._planner.fact(*read) for read in every]
        self._reads = [[numbers[read] for read in each] for each in reads]
        self._readers: list[list[int]] = [[] for _ in every]
        self._first_user: dict[Slot, int] = {}
        for index, draft in enumerate(stage.drafts):
            for number in self._reads[index]:
                self._readers[number].append(index)
            for slot in _slots(draft):
                self._first_user.setdefault(slot, index)
        self._parts: dict[int, Part] = {}
        self._kinds: dict[Hashable, int] = {}

    def patch(self, given: Mapping[str, Given | Array]) -> list[tuple[Part, Change]] | None:
        """`given` has the values that differ. The caller makes the changes to the launches.

        None if the stage would differ in more than its numbers. It is then as it was.
        """
        facts, versions = self._facts.copy(), list[tuple[Part, _Version]]()
        before = {name: self._planner.give(name, x) for name, x in given.items()}
        room = self._planner.room()
        # A new plan will say what is wrong, or send the node to the host.
        with suppress(ModelError, MemoryError), room.for_node(()), np.errstate(all="ignore"):
            changes, conditions = self._changes(given, versions, room), len(self._stage.conditions)
            same_way = self._facts[:conditions] == facts[:conditions]
            if changes is not None and same_way and self._planner.still_refuses():
                return changes
        for name, x in before.items():
            self._planner.give(name, x)
        for part, version in versions:
            self._take(part, version, version.since(part.version))
        self._facts = facts
        return None

    def _changes(
        self, given: Iterable[str], replaced: list[tuple[Part, _Version]], room: Room
    ) -> list[tuple[Part, Change]] | None:
        facts, fact_of, due = self._facts, self._planner.fact, bytearray(len(self._reads))

        def note(number: int, fact: Hashable) -> None:
            if fact != facts[number]:
                facts[number] = fact
                for reader in self._readers[number]:
                    due[reader] = True

        for name in given:
            for number, _, elements in self._facts_about[name]:
                note(number, fact_of(name, elements))
        versions: dict[Hashable, _Version] = {}
        between: dict[tuple[_Version, _Version], Change] = {}
        changes, index = [], -1
        while (index := due.find(True, index + 1)) >= 0:
            part = self._parts.get(index) or self._part(index)
            key, old = (part.kind, *map(facts.__getitem__, self._reads[index])), part.version
            if not (new := versions.get(key)):
                if not (new := self._rehearsed(part, room)):
                    return None
                versions[key] = new
            if not (change := between.get((old, new))):
                between[old, new] = change = new.since(old)
            replaced.append((part, old))
            self._take(part, new, change)
            if change.slots or change.launches:
                changes.append((part, change))
            for number, name, elements in part.facts:
                note(number, fact_of(name, elements))
        return changes

    def _part(self, index: int) -> Part:
        draft = self._stage.drafts[index]
        outline, slots = _outline(draft)
        owned = tuple(self._first_user[slot] == index for slot in slots)
        kind = self._kinds.setdefault((self._planner.kind(draft), outline, owned), len(self._kinds))
        self._parts[index] = part = Part(draft, list(compress(slots, owned)), kind)
        part.facts = [fact for name in part.outputs for fact in self._facts_about[name]]
        return part

    def _rehearsed(self, part: Part, room: Room) -> _Version | None:
        if part.on_host:
            return _Version([], [], [], self._planner.computed_again(part.draft.group, room))
        draft = self._planner.again(part.draft)
        outline, slots = _outline(draft)
        if outline != part.outline:
            return None
        own = [slot for slot in slots if slot not in self._first_user]
        pairs = zip(slots, part.slots, strict=True)
        alike = all(new in own if old in part.own else new is old for new, old in pairs)
        return _Version.of(draft, own) if alike else None

    def _take(self, part: Part, version: _Version, change: Change) -> None:
        """Change all that the planner can see."""
        draft, part.version = part.draft, version
        for i, shape in change.shapes:
            draft.made[i].shape = shape
        for i, (shape, data, alarm) in change.slots:
            slot = part.own[i]
            slot.shape, slot.data, slot.alarm = shape, data, alarm and _named(draft) + alarm
        for i, array in enumerate(version.arrays):
            self._planner.give(name := part.outputs[i], array)
            draft.group.outputs[name] = array


def _slots(draft: Draft) -> list[Slot]:
    held = [slot for x in (*draft.met, *draft.made) for slot in x.slots]
    used = (a for step in draft.group.steps for a in step.arguments if isinstance(a, Slot))
    return list(dict.fromkeys((*held, *used)))


def _outline(draft: Draft) -> tuple[Hashable, list[Slot]]:
    """All of a draft that is not in a version, with numbers for its slots; and those slots."""
    slots, placement = _slots(draft), draft.group.placement
    number: dict[object, int] = {slot: i for i, slot in enumerate(slots)}
    operands = [
        (*map(number.get, x.slots), x.counted and x.counted[0]) for x in (*draft.met, *draft.made)
    ]
    steps = [
        (
            (*step.source[:2], *step.source[2].items()) if isinstance(step, Launch) else (),
            *[number[a] if isinstance(a, Slot) else None for a in step.arguments],
        )
        for step in draft.group.steps
    ]
    # An image cannot change its size.
    roles = [
        (x.storage, x.image and x.shape, x.feed is None, x.data is None, x.shared, not x.renew)
        for x in slots
    ]
    how = len(placement.nodes), placement.where, placement.why, len(draft.met)
    return (how, *operands, *steps, *roles), slots


def _named(draft: Draft) -> str:
    return str(draft.group.steps[0].node) if draft.group.steps else ""


def _differ(a: Array | None, b: Array | None) -> bool:
    return a is not b and (a is None or b is None or a.tobytes() != b.tobytes())
