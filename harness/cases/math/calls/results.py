"""What a kernel of many calls left in memory, and how that is judged and stated in a trace."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from clproof.engine.opencl.tracer import Tracer
from clproof.harness.cases.math.calls.call import Call, Family, Launch
from clproof.harness.cases.math.calls.groups import LAYOUT_RULE
from clproof.harness.cases.math.calls.source import Placed, placed, rounded_up
from clproof.harness.cases.math.device import POISON, poisoned
from clproof.harness.core.case import Fact, Judgement, Rule, Violation
from clproof.harness.core.element import Element
from clproof.harness.core.picture import picture
from clproof.harness.core.text import counted
from clproof.harness.oracle.expectations import expect_allowed
from clproof.reference.math.allowed import TYPE_NAMES, Allowed
from clproof.reference.shapes import Array

_STRAY = Rule(
    "stray-write",
    'A call changes its own results and nothing else (OpenCL C, "Built-in Functions").',
)
_SAYS = {"cells": "left", "imbalance": "left an imbalance of"}


@dataclass(frozen=True)
class Batch:
    """Each region of `out` has room for `pitch` work-items. What is spare must stay poison."""

    calls: list[str]
    launch: Launch
    pitch: int
    out: Array

    @classmethod
    def before(cls, names: list[str], calls: Sequence[Call], launch: Launch) -> Self:
        places, pitch = placed(calls), rounded_up(launch.items + 1, 16)
        batch = cls(names, launch, pitch, poisoned((places[-1].end * pitch,), np.dtype(np.uint8)))
        for place in places:
            for name, values in place.call.start(launch).items():
                batch.regions(place)[name][...] = values
        return batch

    def regions(self, place: Placed) -> dict[str, Array]:
        """A row for each work-item."""
        items = self.launch.items
        return {
            name: self.out[place.starts[name] * self.pitch :][: items * vector.bytes]
            .view(vector.dtype)
            .reshape(items, vector.width)
            for name, vector in place.call.regions.items()
        }

    def spare(self, place: Placed) -> Iterator[Array]:
        ends = [*list(place.starts.values())[1:], place.end]
        for (name, vector), end in zip(place.call.regions.items(), ends, strict=True):
            used = place.starts[name] * self.pitch + self.launch.items * vector.bytes
            yield self.out[used : end * self.pitch]

    def seen(self, family: Family, places: Sequence[Placed]) -> Launch:
        return replace(self.launch, shared=self.regions(places[0])) if family.first else self.launch


def judge_batch(family: Family, calls: Sequence[Call], batch: Batch, judgement: Judgement) -> None:
    places = placed(calls)
    launch, type_name = batch.seen(family, places), TYPE_NAMES[batch.launch.operands.dtype]
    for place in places:
        call, regions = place.call, batch.regions(place)
        is_layout = call is family.first
        for name, allowed in call.due(launch, regions).items():
            got = regions[name].reshape(allowed.ideal.shape)
            unjudged = np.broadcast_to(allowed.undefined, got.shape) | (
                not is_layout and not launch.is_numbered
            )
            judgement.judged += got.size - int(unjudged.sum())
            judgement.unjudged += int(unjudged.sum())
            if (wrong := ~allowed.admits(got) & ~unjudged).any():
                rule = LAYOUT_RULE if is_layout else family.rule
                judgement.violations += _violations(
                    call, rule, name, launch, regions, allowed, wrong
                )
        if any((spare != POISON).any() for spare in batch.spare(place)):
            detail, where = f"{call.name} wrote beyond its results", (call.function, type_name)
            facts = {**launch.facts, **call.facts}
            judgement.violations.append(Violation(_STRAY, detail, where, facts=facts))


def _violations(
    call: Call,
    rule: Rule,
    region: str,
    launch: Launch,
    regions: Mapping[str, Array],
    allowed: Allowed,
    wrong: Array,
) -> Iterator[Violation]:
    """One for each sort of wrong result, so that a known defect hides no other fault."""
    got = regions[region]
    due, wrong = allowed.ideal.reshape(got.shape), wrong.reshape(got.shape)
    items, lanes = np.nonzero(wrong)
    sorts = {
        name: np.broadcast_to(each, got.shape)[wrong]
        for name, each in call.sorts(launch, got, due).items()
    }
    numbered = (np.unique(values, return_inverse=True)[1] for values in sorts.values())
    keys = np.stack([np.zeros(items.size, int), *numbered], axis=1)
    subject = call.subjects.get(region, call.function)
    variant = "ids" if call.subjects else TYPE_NAMES[launch.operands.dtype]
    marked = call.follow_up and call.follow_up.marks
    for at, count in zip(
        *np.unique(keys, axis=0, return_index=True, return_counts=True)[1:], strict=True
    ):
        item, lane = int(items[at]), int(lanes[at])
        facts: dict[str, Fact] = {**launch.facts, **call.facts, "region": region}
        facts |= {name: values[at].item() for name, values in sorts.items()}
        what = subject if call.subjects else f"{call.name} of {call.show(launch, regions, item)}"
        where = f"lane {lane} of " * (got.shape[1] > 1) + f"work-item {item}"
        found = f"{_SAYS.get(region, 'gave')} {got[item, lane]!s}"
        detail = f"{what} {found} in {where}; due: {due[item, lane]!s}"
        if count > 1:
            detail += f"\n{counted(count, 'result')} of this call are wrong in the same way."
        element = None if marked else Element.at(got, (item, lane))
        yield Violation(rule, detail, (subject, variant), None, facts, picture(wrong), element)


def expect_batch(family: Family, calls: Sequence[Call], batch: Batch, tracer: Tracer) -> None:
    places = placed(calls)
    launch = batch.seen(family, places)
    for place in places:
        call, regions = place.call, batch.regions(place)
        if call.follow_up and call.follow_up.marks:
            marks = regions[call.follow_up.marks]
            tracer.expect(f"{call.name}: 1 where plain loops disagree", marks, np.zeros_like(marks))
        else:
            for name, allowed in call.due(launch, regions).items():
                what, got = f"{call.name}: {name}", regions[name].reshape(allowed.ideal.shape)
                if np.any(allowed.undefined) or not np.all(allowed.spans[0].signed):
                    expect_allowed(tracer, what, got, allowed)
                else:
                    tracer.expect(what, got, allowed.ideal)
        for spare in batch.spare(place):
            tracer.expect(f"the bytes after {call.name}", spare, np.full_like(spare, POISON))
