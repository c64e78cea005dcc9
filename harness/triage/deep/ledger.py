"""The launches and the memory objects of a watched trace, in one pass over its steps."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from clproof.engine.opencl.constants import MEMORY_FLAGS
from clproof.engine.opencl.lengths import pixel_bytes
from clproof.engine.opencl.replayable import replayable
from clproof.engine.opencl.trace import Ref, Step, Value
from clproof.harness.triage.deep.launches import LAUNCH, Launch, Picture, Recipe, Span, Store, View
from clproof.harness.validation import result

_KERNEL_ACCESS = MEMORY_FLAGS.joined(["READ_WRITE", "WRITE_ONLY", "READ_ONLY"])
_WRITES = re.compile(r"memcpy|write_map|clEnqueue(?!Read|Map|Unmap|Marker|Barrier|Wait|Migrate)")
_RELATIVE_INCLUDE = re.compile(r"(?<!\S)(-I\s*)([^\s/\"']\S*)")


@dataclass
class Ledger:
    """What a trace's steps make, and launch."""

    steps: list[Step]
    origins: list[int]
    launches: list[Launch] = field(default_factory=list)
    spans: dict[Value, Span] = field(default_factory=dict)
    changed_maps: set[Value] = field(default_factory=set)
    """Those through which the host wrote other bytes than it found."""
    filled: dict[Ref, int] = field(default_factory=dict)
    """Of buffers that only the host's plain writes and maps have filled: up to which byte."""
    cut: str = ""
    """The first command that cannot be made again. Memory is unknown from there on."""

    @property
    def read_places(self) -> list[int]:
        reads = ("clEnqueueRead", "clEnqueueMap")
        return [
            at for at, x in zip(self.origins, self.steps, strict=True) if x.name.startswith(reads)
        ]


def ledger_of(watched: Sequence[Step], validation: result.Validation) -> Ledger:
    whole = replayable(watched)
    end = next(_left_out(watched, set(whole.origins)), math.inf)
    count = next((at for at, origin in enumerate(whole.origins) if origin >= end), None)
    ledger = Ledger([*map(_portable, whole.steps[:count])], whole.origins[:count])
    ledger.changed_maps = set(_changed_maps(whole.steps))
    if isinstance(end, int):
        step = watched[end]
        ledger.cut = step["name"] if step.name == "seen_other_call" else step.name
    return _kept(ledger, validation)


def launches_in(steps: Sequence[Step]) -> list[Launch]:
    """Of steps that can be replayed as they are."""
    return _kept(Ledger(list(steps), list(range(len(steps)))), result.Validation()).launches


def _kept(ledger: Ledger, validation: result.Validation) -> Ledger:
    keeper = _Keeper(ledger, validation)
    for index, step in enumerate(ledger.steps):
        keeper.note(index, step)
    return ledger


def _left_out(watched: Sequence[Step], replayed: set[int]) -> Iterator[int]:
    """The steps that may have changed memory, and that no replay has."""
    for place, step in enumerate(watched):
        name = str(step["name"]) if step.name == "seen_other_call" else step.name
        if _WRITES.match(name) and not step.status and place not in replayed:
            yield place


def _changed_maps(steps: Sequence[Step]) -> Iterator[Value]:
    brought = {
        x.gives: x.seen.answer for x in steps if x.seen and x.name.startswith("clEnqueueMap")
    }
    for step in steps:
        if step.name == "write_map":
            mapped, data = Ref(step["map"].number), step["data"]
            old = brought.get(mapped)
            if not (
                isinstance(old, np.ndarray)
                and isinstance(data, np.ndarray)
                and old.tobytes() == data.tobytes()
            ):
                yield mapped


def _portable(step: Step) -> Step:
    """Children have other working directories, and need nothing of what was seen."""
    if "options" in step.function.parameters and isinstance(options := step["options"], str):
        anchored = _RELATIVE_INCLUDE.sub(lambda m: m[1] + str(Path(m[2]).absolute()), options)
        step = step.changed(options=anchored)
    return replace(step, seen=None)


class _Keeper:
    def __init__(self, ledger: Ledger, validation: result.Validation) -> None:
        self.ledger = ledger
        self._declared = {launch.place: launch.arguments for launch in validation.launches}
        self._programs: dict[Value, tuple[Step, ...]] = {}
        self._recipes: dict[object, Recipe] = {}
        self._built: dict[Value, Recipe] = {}
        self._kernels: dict[Value, tuple[Recipe, str, dict[int, Step]]] = {}
        self._samplers: dict[Value, Step] = {}

    def note(self, index: int, step: Step) -> None:
        self._note_filling(step)
        if step.name == "clSetKernelArg":
            self._kernels[step["kernel"]][2][step["index"]] = step
        elif step.name == LAUNCH:
            self.ledger.launches.append(launch := self._launch(index, step))
            for store in (store for store in launch.stores if not store.is_const):
                self.ledger.filled.pop(store.span.root, None)
        elif step.name == "clCreateKernel":
            self._kernels[step.gives] = self._recipe(step["program"]), step["name"], {}
        elif step.name == "clCloneKernel":
            recipe, name, arguments = self._kernels[step["kernel"]]
            self._kernels[step.gives] = recipe, name, dict(arguments)
        elif step.name == "clCreateSampler":
            self._samplers[step.gives] = step
        elif step.name in ("clCreateBuffer", "clCreateSubBuffer", "clCreateImage"):
            self.ledger.spans[step.gives] = self._span(step)
        elif "Program" in step.name and not step.name.startswith(("clRetain", "clRelease")):
            used = (self._programs.get(Ref(number), ()) for number in step.used())
            earlier = {id(each): each for steps in used for each in steps}
            program = step.gives or step["program"]
            self._programs[program] = *earlier.values(), step
            self._built.pop(program, None)

    def _note_filling(self, step: Step) -> None:
        filled, given = self.ledger.filled, step.function.parameters
        if step.name == "clCreateBuffer" and step.gives and step["host"] is None:
            filled[step.gives] = 0
        elif step.function.is_command and "Read" not in step.name:
            target = next(
                (step[name] for name in ("dst", "buffer", "image") if name in given), None
            )
            if (span := self.ledger.spans.get(target)) and span.root in filled:
                if step.name in ("clEnqueueWriteBuffer", "clEnqueueMapBuffer"):
                    end = span.start + step["offset"] + step["size"]
                    filled[span.root] = max(filled[span.root], end)
                else:
                    del filled[span.root]

    def _recipe(self, program: Ref) -> Recipe:
        if program not in self._built:
            steps = self._programs[program]
            key = tuple((step.name, *map(_without_refs, step.arguments)) for step in steps)
            self._built[program] = self._recipes.setdefault(key, Recipe(steps, program))
        return self._built[program]

    def _span(self, step: Step) -> Span:
        assert step.gives
        flags, spans = step["flags"] & _KERNEL_ACCESS, self.ledger.spans
        if step.name == "clCreateBuffer":
            return Span(step.gives, 0, step["size"], flags)
        if step.name == "clCreateSubBuffer":
            whole, (start, size) = spans[step["parent"]], step["region"]
            return Span(whole.root, start, size, flags or whole.flags)
        *description, under = step["description"]
        if parent := spans.get(under):
            picture = Picture(step["format"], tuple(description))
            over_buffer = not parent.is_image
            return parent._replace(
                flags=flags or parent.flags, picture=picture, over_buffer=over_buffer
            )
        picture = Picture(step["format"], (*description[:5], 0, 0, 0, 0))
        size = prod(picture.region) * pixel_bytes(picture.format)
        return Span(step.gives, 0, size, flags, picture)

    def _launch(self, index: int, step: Step) -> Launch:
        recipe, name, settings = self._kernels[step["kernel"]]
        place, positions = self.ledger.origins[index], range(max(settings, default=-1) + 1)
        declared = {each.position: each for each in self._declared.get(place, ())}
        labels = [declared[at].label if at in declared else f"argument {at}" for at in positions]
        arguments: list[Any] = [self._argument(settings.get(at)) for at in positions]
        spans = {at: each for at, each in enumerate(arguments) if isinstance(each, Span)}
        stores: list[Store] = []
        for whole, members in _overlapping(spans):
            for at in members:
                start = spans[at].start - whole.start
                arguments[at] = View(len(stores), spans[at]._replace(root=Ref(0), start=start))
            is_const = all(at in declared and declared[at].is_const for at in members)
            types = {declared[at].type if at in declared else "" for at in members}
            type = types.pop() if len(types) == 1 else ""
            stores.append(Store(whole, labels[min(members)], is_const, type))
        geometry = step.arguments[2:6]
        return Launch(
            index, place, recipe, name, geometry, (*arguments,), (*labels,), tuple(stores)
        )

    def _argument(self, setting: Step | None) -> Span | Step | bytes | int | None:
        if not setting:
            return None
        value = setting["value"]
        if isinstance(value, np.ndarray):
            return value.tobytes()
        if value and isinstance(value[0], Ref):
            return self._samplers.get(value[0]) or self.ledger.spans.get(value[0])
        return setting["size"] if isinstance(setting["size"], int) else np.dtype(np.uintp).itemsize


def _overlapping(spans: Mapping[int, Span]) -> Iterator[tuple[Span, list[int]]]:
    """Each run of bytes that arguments cover without a gap, and their positions."""
    groups: list[tuple[Span, list[int]]] = []
    for at, span in sorted(spans.items(), key=lambda item: (item[1].root.number, item[1].start)):
        if span.over_buffer:
            span = span._replace(picture=None, over_buffer=False)
        last = groups[-1][0] if groups else None
        if last and last.root == span.root and span.start < last.start + last.size:
            size = max(last.size, span.start + span.size - last.start)
            flags = span.flags if span.flags == last.flags else 0
            groups[-1] = last._replace(size=size, flags=flags), [*groups[-1][1], at]
        else:
            groups.append((span, [at]))
    yield from sorted(groups, key=lambda group: min(group[1]))


def _without_refs(value: Value) -> object:
    if isinstance(value, tuple):
        return tuple(map(_without_refs, value))
    if isinstance(value, np.ndarray):
        return value.tobytes()
    return None if isinstance(value, Ref) else value
