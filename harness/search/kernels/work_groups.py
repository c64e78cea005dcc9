"""The pass for the built-ins that mean nothing to a work-item that runs alone."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

import numpy as np

from clproof.harness.search.kernels.candidate import Candidate
from clproof.reference.language.launch import Launch
from clproof.reference.language.machine import WORK_ITEM
from clproof.reference.language.memory import Memory
from clproof.reference.language.parsing import parsed
from clproof.reference.language.syntax import Node
from clproof.reference.shapes import Array

_EXCHANGE = """
kernel void {kernel}(global const int *a, global int *result) {{
    local int shared[{count}];
    int i = get_local_id(0);
    shared[i] = a[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    result[i] = shared[{last} - i];
}}"""
_ASKING = "kernel void {kernel}(global int *result) {{ result[{place}] = {call}; }}"


def one_group_function(of: Candidate) -> Iterator[Candidate]:
    launch = of.launch
    ran = [x for x in of.profile.types if x.kind == "call"]
    if not launch.size or of.run.machine.items.size < launch.items:
        return
    if launch.group and any(each.text == "barrier" for each in ran):
        for count in dict.fromkeys([2, prod(launch.group)]) if prod(launch.group) > 1 else ():
            text = _EXCHANGE.format(kernel=launch.kernel, count=count, last=count - 1)
            alone = replace(launch, size=(count,), group=(count,), offset=None)
            yield of.but(_of_text(alone, text, a=np.arange(count) + 1, result=np.zeros(count)))
    place, starts = "0", launch.offset or (0,) * len(launch.size)
    for axis, (size, start) in enumerate(zip(launch.size, starts, strict=True)):
        place = f"({place}) * {size} + (get_global_id({axis}) - {start})"
    for call in dict.fromkeys(_spelt(each) for each in ran if WORK_ITEM.fullmatch(each.text)):
        text = _ASKING.format(kernel=launch.kernel, place=place, call=call)
        yield of.but(_of_text(launch, text, result=np.full(launch.items, -1)))


def _spelt(call: Node) -> str:
    axes = (each.text if each.kind == "number" else "0" for each in call.parts)
    return f"{call.text}({', '.join(axes)})"


def _of_text(launch: Launch, text: str, **ints: Array) -> Launch:
    given = {name: Memory(each.astype(np.int32).view(np.uint8)) for name, each in ints.items()}
    return replace(launch, program=parsed(text), arguments=given)
