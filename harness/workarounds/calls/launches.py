"""Other shapes for a launch. Macros before the source keep the work-item functions as they were."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from math import prod
from typing import TypeAlias

from clproof.engine.opencl import queries
from clproof.engine.opencl.handles import DEVICE, Kernel
from clproof.engine.opencl.transport import Call
from clproof.harness.workarounds.calls.kernels import KernelSubstitution, KnownKernel, own_text
from clproof.harness.workarounds.calls.programs import Code
from clproof.harness.workarounds.calls.substitution import Part
from clproof.kernels import without_unused_helpers
from clproof.reference.shapes import Shape

_MAX_LAUNCHES = 1024
_GROUP_SIZE = 64
_OF_GROUPS = re.compile(r"local|group|barrier|mem_fence")


@dataclass(frozen=True)
class Range:
    offset: Shape | None
    size: Shape
    group: Shape | None

    @property
    def start(self) -> Shape:
        return self.offset or (0,) * len(self.size)

    @property
    def counts(self) -> Shape | None:
        """Of its work-groups, if they are given and all alike."""
        if not self.group or any(x % y for x, y in zip(self.size, self.group, strict=True)):
            return None
        return tuple(x // y for x, y in zip(self.size, self.group, strict=True))


Reshaped: TypeAlias = tuple[Sequence[Range], Mapping[str, str]]
"""The launches, and what stands for each work-item function that they change."""


class Reshaping(KernelSubstitution):
    """`reshape` gives None for a launch that it cannot take."""

    def __init__(
        self, reshape: "Callable[[Reshaping, KnownKernel, Range], Reshaped | None]"
    ) -> None:
        super().__init__()
        self._reshape = reshape

    def launch(self, known: KnownKernel, call: Call) -> list[Part]:
        if call.name == "clEnqueueTask" or not (call["size"] and call["work_dim"] <= 3):
            return []
        given = Range(call["offset"], call["size"], call["group"])
        valid = all(given.size) and all(given.group or ())
        if not (valid and (reshaped := self._reshape(self, known, given))):
            return []
        ranges, macros = reshaped
        if not (kernel := self._kernel(known, macros)):
            return []
        return [
            Part("NDRangeKernel", (kernel, len(x.size), x.offset, x.size, x.group)) for x in ranges
        ]

    def fits(self, known: KnownKernel, group: Shape) -> bool:
        """Whether the kernel may have these work-groups, and others too."""
        narrow = all(x <= most for x, most in zip(group, self._item_sizes, strict=False))
        return (
            narrow and prod(group) <= self.widest(known) and not self.required_group(known.handle)
        )

    def widest(self, known: KnownKernel) -> int:
        return queries.info(self.inner, "KernelWorkGroup", "WORK_GROUP_SIZE", known.handle, DEVICE)

    @cached_property
    def _item_sizes(self) -> list[int]:
        return queries.info(self.inner, "Device", "MAX_WORK_ITEM_SIZES", DEVICE)

    def _kernel(self, known: KnownKernel, macros: Mapping[str, str]) -> Kernel | None:
        if macros and not known.code.source:
            return None
        text = own_text(known)
        if not (used := [name for name in macros if name in text]):
            return known.handle
        # Other names, since the macros call the real functions.
        text = re.sub(rf"\b(?=(?:{'|'.join(used)})\b)", "clproof_", text)
        prelude = "".join(
            f"#define clproof_{name}({'d' * (name != 'get_work_dim')}) ({macros[name]})\n"
            for name in used
        )
        if twin := self.twin(known, Code(f"{prelude}#line 1\n{text}", known.code.options)):
            self.set(twin, known.settings)
        return twin.kernel if twin else None


def without_offset(layer: Reshaping, known: KnownKernel, given: Range) -> Reshaped | None:
    if not given.offset or max(_ends(given)) >> 8 * layer.pointer_size:
        return None
    start = _by_axis(given.start, 0)
    macros = {"get_global_id": f"get_global_id(d) + {start}", "get_global_offset": start}
    return [replace(given, offset=None)], macros if any(given.offset) else {}


def with_local_size(layer: Reshaping, known: KnownKernel, given: Range) -> Reshaped | None:
    if given.group:
        return None
    most = min(_GROUP_SIZE, layer.widest(known))
    width = max(each for each in range(1, most + 1) if given.size[0] % each == 0)
    group = (width, 1, 1)[: len(given.size)]
    return ([replace(given, group=group)], {}) if layer.fits(known, group) else None


def without_local_size(layer: Reshaping, known: KnownKernel, given: Range) -> Reshaped | None:
    if given.group and given.counts and _is_blind(known) and layer.fits(known, given.group):
        return [replace(given, group=None)], {}
    return None


def in_three_dimensions(layer: Reshaping, known: KnownKernel, given: Range) -> Reshaped | None:
    if not (more := 3 - len(given.size)):
        return None
    offset, ones = given.offset and given.offset + (0,) * more, (1,) * more
    padded = Range(offset, given.size + ones, given.group and given.group + ones)
    return [padded], {"get_work_dim": f"{len(given.size)}u"}


def in_one_dimension(layer: Reshaping, known: KnownKernel, given: Range) -> Reshaped | None:
    if len(given.size) == 1 or re.search("sub_group|global_linear", known.code.source):
        return None
    group = given.group or (1,) * len(given.size)
    counts = replace(given, group=group).counts
    if not (counts and layer.fits(known, group) and layer.fits(known, (prod(group),))):
        return None
    local, which = _unravelled("get_local_id(0)", group), _unravelled("get_group_id(0)", counts)
    macros = _of_whole(given, counts) | {
        "get_work_dim": f"{len(given.size)}u",
        "get_local_size": _by_axis(group, 1),
        "get_enqueued_local_size": _by_axis(group, 1),
        "get_local_id": local,
        "get_group_id": which,
        "get_global_id": f"{_by_axis(given.start, 0)} + {which} * {_by_axis(group, 1)} + {local}",
    }
    return [Range(None, (prod(given.size),), (prod(group),))], macros


def in_pieces(layer: Reshaping, known: KnownKernel, given: Range) -> Reshaped | None:
    """Of one work-group each, if that is not too many."""
    counts, group = given.counts, given.group
    if not (group and counts and prod(counts) > 1) or "global_linear" in known.code.source:
        return None
    steps = list(group)
    while (
        prod(pieces := [-(-x // y) for x, y in zip(given.size, steps, strict=True)]) > _MAX_LAUNCHES
    ):
        steps[pieces.index(max(pieces))] *= 2
    ends = _ends(given)
    ranges = [
        Range(
            start, tuple(map(min, steps, (y - x for x, y in zip(start, ends, strict=True)))), group
        )
        for start in product(*map(range, given.start, ends, steps))
    ]
    which = f"(get_global_id(d) - {_by_axis(given.start, 0)}) / get_local_size(d)"
    return ranges, _of_whole(given, counts) | {"get_group_id": which}


def _ends(given: Range) -> Shape:
    return tuple(x + y for x, y in zip(given.start, given.size, strict=True))


def _of_whole(given: Range, counts: Shape) -> dict[str, str]:
    return {
        "get_global_offset": _by_axis(given.start, 0),
        "get_global_size": _by_axis(given.size, 1),
        "get_num_groups": _by_axis(counts, 1),
    }


def _by_axis(values: Sequence[object], beyond: int) -> str:
    """An expression of the axis `d`."""
    choices = "".join(f"(d) == {axis} ? (size_t)({x}) : " for axis, x in enumerate(values))
    return f"({choices}(size_t){beyond})"


def _unravelled(number: str, lengths: Shape) -> str:
    places = [f"{number} / {prod(lengths[:axis])} % {x}" for axis, x in enumerate(lengths)]
    return _by_axis(places, 0)


def _is_blind(known: KnownKernel) -> bool:
    """Whether nothing in the kernel can tell how work-items are grouped."""
    return bool(known.code.source) and not _tells_groups(own_text(known))


@cache
def _tells_groups(text: str) -> bool:
    return bool(_OF_GROUPS.search(re.sub("//.*", "", without_unused_helpers(text))))
