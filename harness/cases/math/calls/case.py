"""The case: some calls of one family, on operands of one type."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import prod
from typing import ClassVar, Self

import numpy as np
from msgspec.structs import replace

from clproof.engine.devices.device import Device
from clproof.engine.opencl.handles import Argument, Kernel, Local
from clproof.engine.opencl.tracer import Tracer
from clproof.engine.support.errors import DeviceLimitError, DriverError
from clproof.harness.cases.math.calls import atomics, copies, groups, lanewise
from clproof.harness.cases.math.calls.call import REQUIRED_SIZE, UINT, Call, Family, Launch, lacking
from clproof.harness.cases.math.calls.results import Batch, expect_batch, judge_batch
from clproof.harness.cases.math.calls.source import defines, local_bytes, placed, program
from clproof.harness.cases.math.device import Scope, scope
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import (
    Case,
    Facts,
    Judgement,
    Place,
    Reduction,
    Rig,
    Rule,
    Verdict,
    Violation,
)
from clproof.harness.core.text import counted
from clproof.reference.math.allowed import TYPE_NAMES
from clproof.reference.shapes import DType

FAMILIES = {
    family.subject: family
    for family in (
        lanewise.INTEGERS,
        lanewise.DOT_PRODUCTS,
        lanewise.SHUFFLES,
        atomics.LEGACY_ATOMICS,
        atomics.LATER_ATOMICS,
        copies.COPIES,
        groups.SUB_GROUPS,
        groups.INTEL_SUB_GROUPS,
        groups.WORK_GROUPS,
    )
}
_CALLS_SHOWN = 3
_LOG_LINES = 12
# Of one function. Each takes several builds to single out.
_MAX_REJECTIONS = 3
_PORTABLE_GROUPS = 2
# A fault that needs many work-items leaves too many values to simplify one by one.
_MAX_SIMPLIFIED = 48
_BUILDS = Rule(
    "CL_BUILD_PROGRAM_FAILURE",
    "A kernel that calls only the built-ins that the device claims must build (OpenCL C, "
    '"Optional functionality" and "Built-in Functions").',
)


@cache
def calls_of(family: str, dtype: DType) -> Mapping[str, Call]:
    return {call.name: call for call in FAMILIES[family].calls(dtype)}


@dataclass
class Observed:
    batches: list[Batch] = field(default_factory=list)
    rejected: list[tuple[list[str], str]] = field(default_factory=list)
    """Each call that the compiler rejected, with its log."""
    untried: int = 0
    """How many further calls of those functions were left out."""


class CallsCase(Case, tag="calls", frozen=True):
    """`operands` has three rows, with the family's lanes for each work-item.

    `picks` has a random word for each work-item, from which the kernel takes lanes and counts.
    """

    verdict: ClassVar[Verdict] = "driver"

    family: str
    calls: list[str]
    group: list[int]
    operands: np.ndarray
    picks: np.ndarray
    sub_group_size: int = 0
    """What the kernel requires with intel_reqd_sub_group_size, if anything."""

    def __post_init__(self) -> None:
        if self.family not in FAMILIES:
            raise ValueError(f"{self.family[:40]!r} is no family of built-ins")
        if TYPE_NAMES.get(self.operands.dtype) not in self._family.types:
            raise ValueError(f"{self.family} take no operands of type {self.operands.dtype}")
        known = calls_of(self.family, self.operands.dtype)
        if unknown := [name for name in self.calls if name not in known]:
            raise ValueError(f"{unknown[0][:80]!r} is not one of the calls of {self.family}")
        if len(set(self.calls)) < len(self.calls) or not (self.calls or self._family.first):
            raise ValueError("there must be a call, and each only once")
        if not 1 <= len(self.group) <= 3 or min(self.group) < 1:
            raise ValueError("a work-group has one to three positive sizes")
        if not 0 <= self.sub_group_size < 2**16:
            raise ValueError(f"no sub-group has {self.sub_group_size} work-items")
        items = self.picks.size
        if (
            self.picks.dtype != UINT
            or self.picks.ndim != 1
            or not items
            or items % prod(self.group)
        ):
            raise ValueError("the picks must be a uint for each work-item of whole work-groups")
        if self.operands.shape != (3, items, self._family.lanes):
            raise ValueError(f"the operands must have the shape {3, items, self._family.lanes}")

    def execute(self, rig: Rig) -> Observed:
        device, observed = rig.runtime.device, Observed()
        for call in self._with_first(self.calls):
            if need := lacking(call, device):
                raise DeviceLimitError(f"the device lacks {need}")
        if self.sub_group_size and not (
            device.has(REQUIRED_SIZE)
            and self.sub_group_size in rig.runtime.driver.query("SUB_GROUP_SIZES_INTEL")
        ):
            raise DeviceLimitError(f"no kernel may require sub-groups of {self.sub_group_size}")
        self._run(rig, self.calls, observed)
        return observed

    def judge(self, observed: Observed, device: Device) -> Judgement:
        judgement = Judgement()
        for names, log in observed.rejected:
            call = self._with_first(names)[-1]
            detail = "\n".join([f"{call.name} does not build:", *log.splitlines()[-_LOG_LINES:]])
            facts = {**self._given.facts, **call.facts}
            place = call.function, self._type_name
            judgement.violations.append(Violation(_BUILDS, detail, place, facts=facts))
        if observed.untried:
            left_out = counted(observed.untried, "more call")
            judgement.notes.append(f"not run: {left_out} of functions that do not build")
        for batch in observed.batches:
            judge_batch(self._family, self._with_first(batch.calls), batch, judgement)
        return judgement

    def expect(self, observed: Observed, device: Device, tracer: Tracer) -> None:
        for batch in observed.batches:
            expect_batch(self._family, self._with_first(batch.calls), batch, tracer)

    def portable(self) -> Case:
        return self._of_items(np.arange(self.picks.size)[: _PORTABLE_GROUPS * prod(self.group)])

    def describe(self) -> str:
        launch, calls = self._given, self._with_first(self.calls)
        shown = calls[bool(self._family.first and self.calls) :][:_CALLS_SHOWN]
        # Shrinking leaves 1 where the value does not matter.
        item = int((self.operands != 1).any(axis=(0, 2)).argmax())
        lines = [": ".join(filter(None, [c.name, c.show(launch, {}, item)])) for c in shown]
        if len(self.calls) > len(shown):
            lines.append(f"among {len(self.calls)} calls in one kernel")
        count = counted(self.picks.size // prod(self.group), "work-group")
        required = f", with sub-groups of {self.sub_group_size} required" * bool(
            self.sub_group_size
        )
        return "\n".join([*lines, f"in {count} of {' x '.join(map(str, self.group))}{required}"])

    def place(self, breadcrumbs: Breadcrumbs) -> Place:
        return self.family, self._type_name

    def facts(self, breadcrumbs: Breadcrumbs) -> Facts:
        """Only a kernel of one function can be a known crash, so that none hides another."""
        calls = self._with_first(self.calls)[bool(self._family.first) :]
        each = [{"function": call.function, **call.facts}.items() for call in calls]
        common = (
            {name: fact for name, fact in each[0] if all((name, fact) in e for e in each)}
            if each
            else {}
        )
        return {**self._given.facts, **common}

    def reduction(self) -> Reduction[Self]:
        kind = type(self)
        passes = [kind._fewer_calls, kind._fewer_groups, kind._smaller_groups, kind._plainer]
        passes.append(kind._narrower)
        return Reduction(self, passes, lambda case: case)

    def _fewer_calls(self) -> Iterator[Self]:
        if self._family.first:
            yield replace(self, sub_group_size=0)
            yield replace(self, calls=[])
        for kept in _without_runs(len(self.calls)):
            yield replace(self, calls=[self.calls[at] for at in kept])

    def _fewer_groups(self) -> Iterator[Self]:
        items = np.arange(self.picks.size).reshape(-1, prod(self.group))
        yield from (self._of_items(items[kept].ravel()) for kept in _without_runs(len(items)))

    def _smaller_groups(self) -> Iterator[Self]:
        """Each new size costs PoCL a compilation, so few are tried."""
        size = prod(self.group)
        items = np.arange(self.picks.size).reshape(-1, size)
        if size > 1:
            yield replace(self, group=[1])
        if len(self.group) > 1:
            yield replace(self, group=[size])
        elif size > 2:
            half = -(-size // 2)
            for kept in (items[:, :half], items[:, -half:]):
                yield self._of_items(kept.ravel(), [half])

    def _plainer(self) -> Iterator[Self]:
        """With 1 in ever smaller parts of the operands."""
        items, lanes = self.operands.shape[1:]
        parts: list[tuple[int | slice, ...]] = [(row,) for row in range(3)]
        parts += [np.s_[:, :, width:] for width in (1, 2, 3, 4, 8) if width < lanes]
        if items <= _MAX_SIMPLIFIED:
            parts += [np.s_[:, item] for item in range(items)]
        if np.count_nonzero(self.operands != 1) <= _MAX_SIMPLIFIED:
            parts += np.ndindex(self.operands.shape) if items == 1 else []
        for part in parts:
            operands = self.operands.copy()
            operands[part] = 1
            yield replace(self, operands=operands)

    def _narrower(self) -> Iterator[Self]:
        """The same function on shorter vectors, which start with the first lane that matters."""
        if len(self.calls) != 1:
            return
        known = calls_of(self.family, self.operands.dtype)
        call, lane = known[self.calls[0]], int((self.operands != 1).any(axis=(0, 1)).argmax())
        alike = [
            (int(other.facts["width"]), name)
            for name, other in known.items()
            if (other.function, other.facts.get("form")) == (call.function, call.facts["form"])
            and "width" in other.facts
        ]
        for width, name in sorted(alike):
            if width < int(call.facts["width"]):
                yield replace(self, calls=[name], operands=np.roll(self.operands, -lane, axis=2))

    def _of_items(self, items: np.ndarray, group: list[int] | None = None) -> Self:
        operands = np.ascontiguousarray(self.operands[:, items])
        return replace(self, operands=operands, picks=self.picks[items], group=group or self.group)

    @property
    def _family(self) -> Family:
        return FAMILIES[self.family]

    @property
    def _type_name(self) -> str:
        return TYPE_NAMES[self.operands.dtype]

    @property
    def _given(self) -> Launch:
        return Launch(self.operands, self.picks, self.group, self.sub_group_size)

    def _with_first(self, names: Sequence[str]) -> list[Call]:
        known, first = calls_of(self.family, self.operands.dtype), self._family.first
        return [*([first] if first else []), *(known[name] for name in names)]

    def _run(self, rig: Rig, names: list[str], observed: Observed) -> None:
        """A call that the compiler rejects must not keep the others from being judged."""
        refused = Counter(self._with_first(each)[-1].function for each, _ in observed.rejected)
        known, runtime = calls_of(self.family, self.operands.dtype), rig.runtime
        left = [name for name in names if refused[known[name].function] < _MAX_REJECTIONS]
        observed.untried += len(names) - len(left)
        if names and not left:
            return
        names, calls = left, self._with_first(left)
        text, options = program(
            self._family, self.operands.dtype, calls, runtime.device, self.sub_group_size
        )
        try:
            kernel = runtime.programs.generated(text, "apply", options)
        except DriverError as error:
            if error.status != _BUILDS.name:
                raise
            if self.sub_group_size:
                # The extension lets a compiler refuse any kernel at any one size.
                refusal = (
                    f"the compiler refuses the kernel with sub-groups of {self.sub_group_size}"
                )
                raise DeviceLimitError(refusal) from None
            if len(names) <= 1:
                observed.rejected.append((names, error.log))
                return
            half = len(names) // 2
            for part in (names[:half], names[half:]):
                self._run(rig, part, observed)
            return
        with scope(runtime.driver) as device:
            observed.batches.append(self._launch(rig, device, device.own(kernel), names))

    def _launch(self, rig: Rig, device: Scope, kernel: Kernel, names: list[str]) -> Batch:
        driver, calls = device.driver, self._with_first(names)
        local = local_bytes(calls)
        case = self._fitted(driver.max_group_size(kernel), driver.query("MAX_WORK_ITEM_SIZES"))
        size, items = prod(case.group), case.picks.size
        if local * size > rig.runtime.device.local_memory:
            raise DeviceLimitError(f"the calls take {local * size:,} bytes of local memory")
        batch = Batch.before(names, calls, case._given)
        given, out = (
            (device.buffer(case.operands), device.buffer(case.picks)),
            device.buffer(batch.out),
        )
        arguments: list[Argument] = [*given, out, np.uint32(batch.pitch), np.uint32(items)]
        driver.set_arguments(kernel, *arguments, *[Local(local * size)] * bool(local))
        driver.launch(kernel, (items // size * case.group[0], *case.group[1:]), tuple(case.group))
        followers: dict[str, Kernel] = {}
        for place in placed(calls):
            if (follow := place.call.follow_up) and (driver.tracer or not follow.marks):
                if follow.file not in followers:
                    macros = defines(self._family, self.operands.dtype)
                    followers[follow.file] = device.own(
                        rig.runtime.kernel(follow.file, "follow", macros)
                    )
                shape = size, size // case.group[0], self.sub_group_size
                numbers = map(np.uint32, (*shape, place.start, *follow.numbers))
                device.launch(followers[follow.file], items, *arguments, *numbers)
        driver.read(out, batch.out)
        return batch

    def _fitted(self, most: int, sides: Sequence[int]) -> Self:
        """With work-groups that the kernel may have, and the work-items that fill those."""
        group = [min(size, side) for size, side in zip(self.group, sides, strict=False)]
        while prod(group) > most:
            group[group.index(max(group))] -= 1
        if group == self.group:
            return self
        return self._of_items(np.arange(self.picks.size // prod(group) * prod(group)), group)


def _without_runs(count: int) -> Iterator[list[int]]:
    """The places that stay when ever shorter runs are left out. Some always stay."""
    run = count
    while run > 1:
        run = -(-run // 2)
        for start in range(0, count, run):
            yield [*range(start), *range(start + run, count)]
