"""Passes on all of a launch but its code: its work-items, lanes, buffers and options."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from clproof.harness.search.kernels.candidate import Candidate
from clproof.harness.search.reducer import without_runs
from clproof.reference.language.constants import literal
from clproof.reference.language.launch import Launch
from clproof.reference.language.machine import WORK_ITEM
from clproof.reference.language.memory import Memory, Pixels
from clproof.reference.language.parsing import whole_number
from clproof.reference.language.syntax import LOOPS, Node, number, replaced, rewritten
from clproof.reference.language.types import Type
from clproof.reference.shapes import Array

_OPTION = re.compile(r"""(?:-[DI]\s+)?(?:"[^"]*"|\S)+""")
_GROUP_SIZE = re.compile(r"\s*__attribute__\(\(reqd_work_group_size.*?\)\)\)")


def as_work_item(node: Node, of: Candidate, facts: str = "get_") -> Node:
    """With the numbers of the work-item in focus for the built-ins whose names match `facts`."""

    def fixed(call: Node) -> Node:
        if (
            call.kind != "call"
            or not WORK_ITEM.fullmatch(call.text)
            or not re.match(facts, call.text)
        ):
            return call
        axis = whole_number(call.parts[0].text) if call.parts else 0
        if axis not in (0, 1, 2):
            return call
        return literal(Type("int"), of.run.machine.facts[call.text][of.focus, axis : axis + 1])

    return rewritten(node, fixed)


def fewer_work_items(of: Candidate) -> Iterator[Candidate]:
    launch = of.launch
    if launch.items < 2:
        return
    alone = as_work_item(launch.program, of)
    alone = alone.having(replace(x, prefix=_GROUP_SIZE.sub("", x.prefix)) for x in alone.parts)
    yield of.but(replace(launch, program=alone, size=(1,), group=(1,), offset=None))
    group = launch.group or (1,) * len(launch.size)
    if launch.group and group != launch.size:
        program = as_work_item(launch.program, of, "get_(group_id|num_groups)")
        yield of.but(replace(launch, program=program, size=group))
    for axis, (size, side) in enumerate(zip(launch.size, group, strict=True)):
        if size > side:
            halved = (*launch.size[:axis], -(-size // side // 2) * side, *launch.size[axis + 1 :])
            yield of.but(replace(launch, size=halved))


def with_data(launch: Launch, change: Callable[[Memory], Array]) -> Launch:
    """Images stay as they are."""
    return _with_memories(launch, {x: Memory(change(x)) for x in launch.memories if not x.pixels})


def _with_memories(launch: Launch, new: Mapping[Memory, Memory]) -> Launch:
    given = launch.arguments.items()
    return replace(
        launch, arguments={x: new.get(y, y) if isinstance(y, Memory) else y for x, y in given}
    )


def smaller_counts(of: Candidate) -> Iterator[Candidate]:
    """Fewer turns of a loop make each later try quicker, too."""
    launch = of.launch
    conditions = [each.parts[1] for each in launch.program if each.kind in LOOPS]
    for most in (1, 2) if conditions and launch.size else ():
        for memory in filter(of.counts, launch.memories):
            less = Memory(memory.data.view(np.int32).clip(max=most).view(np.uint8))
            yield of.but(_with_memories(launch, {memory: less}))
        for end in (x for each in conditions for x in each.parts if x.kind == "number"):
            yield of.with_program(replaced(launch.program, {end: number(most)}))


def shorter_buffers(of: Candidate) -> Iterator[Candidate]:
    def used(memory: Memory) -> Array:
        unit = of.launch.memories[memory].type.element.size
        return memory.data[: max(-(-of.run.memories[memory].reach // unit), 1) * unit]

    def cropped(image: Memory, pixels: Pixels) -> Memory:
        size = pixels.channels * pixels.dtype.itemsize
        count = max(-(-of.run.memories[image].reach // size), 1)
        width, height = min(count, pixels.width), -(-count // pixels.width)
        data = image.data[: width * height * size]
        return Memory(data, replace(pixels, width=width, height=height))

    if of.launch.size and not of.run.flaw:
        launch = with_data(of.launch, used)
        images = {each: cropped(each, each.pixels) for each in launch.memories if each.pixels}
        yield from (of.but(each) for each in (_with_memories(launch, images), launch))


def retyped(
    program: Node, change: Callable[[Type], Type], rename: Callable[[str], str] = str
) -> Node:
    """`change` gets each type, and `rename` the name of each function that is called."""

    def within(type: Type) -> Type:
        fields = tuple((name, within(each)) for name, each in type.fields)
        return change(replace(type, target=type.target and within(type.target), fields=fields))

    def changed(node: Node) -> Node:
        text = rename(node.text) if node.kind in ("call", "function") else node.text
        return replace(node, text=text, type=within(node.type))

    return rewritten(program, changed)


def one_lane(of: Candidate) -> Iterator[Candidate]:
    """Scalars for vectors, where all that a kernel reads and writes is as wide."""
    launch, program = of.launch, of.launch.program
    widths = {each.type.element.width for each in launch.function.parameters if each.type.target}
    widths |= {int(x) for call in program.names for x in re.findall(r"^v\w+_half(\d+)", call)}
    if launch.items > 1 or (width := max(widths, default=1)) == 1:
        return
    lanes = 4 if width == 3 else width
    lane = of.wrong.position % lanes if of.wrong else 0

    def taken(memory: Memory) -> Array:
        size = launch.scalar_of(memory).size
        whole = memory.data.size % (lanes * size) == 0
        return memory.data.reshape(-1, lanes, size)[:, lane].ravel() if whole else memory.data

    def rename(text: str) -> str:
        return re.sub(r"^((?:convert|as)_[a-z]+|v\w+_half)\d+", r"\1", text)

    scalar = retyped(program, lambda type: replace(type, width=1), rename)
    yield of.but(replace(with_data(launch, taken), program=scalar))


def fewer_options(of: Candidate) -> Iterator[Candidate]:
    options = tuple(_OPTION.findall(of.launch.options))
    for kept in ((), *without_runs(options)):
        yield of.but(replace(of.launch, options=" ".join(kept)))
