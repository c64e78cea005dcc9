"""The base of a case that holds another."""

import dataclasses
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any, Self

from msgspec.structs import replace

from clproof.engine.devices.device import Device
from clproof.engine.opencl.tracer import Tracer
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Facts, Judgement, Place, Reduction, Rig
from clproof.harness.core.demand import Demand


def _passed_on(name: str) -> Any:
    return property(attrgetter(f"case.{name}"))


class Wrapper(Case, frozen=True):
    """Passes on all that a subclass does not change. A case that comes back is wrapped alike."""

    verdict = _passed_on("verdict")
    timed_by_step = _passed_on("timed_by_step")
    survival = _passed_on("survival")
    shrunk_by_hypothesis = _passed_on("shrunk_by_hypothesis")

    case: Case

    def around(self, case: Case) -> Self:
        return self if case is self.case else replace(self, case=case)

    def validate(self) -> None:
        self.case.validate()

    def execute(self, rig: Rig) -> Any:
        return self.case.execute(rig)

    def judge(self, observed: Any, device: Device) -> Judgement:
        judgement = self.case.judge(observed, device)
        judgement.narrowed = judgement.narrowed and self.around(judgement.narrowed)
        return judgement

    def describe(self) -> str:
        return self.case.describe()

    def place(self, breadcrumbs: Breadcrumbs) -> Place:
        return self.case.place(breadcrumbs)

    def facts(self, breadcrumbs: Breadcrumbs) -> Facts:
        return self.case.facts(breadcrumbs)

    def demand(self) -> Demand:
        return self.case.demand()

    def hazards(self) -> Iterable[tuple[Place, Facts]]:
        return self.case.hazards()

    def without(self, trigger: str) -> Case:
        return self.around(self.case.without(trigger))

    def triggers(self) -> Iterable[str]:
        return self.case.triggers()

    def traits(self) -> frozenset[str]:
        return self.case.traits()

    def reduction(self) -> Reduction[Any] | None:
        if not (way := self.case.reduction()):
            return None
        return dataclasses.replace(way, case=lambda data: self.around(way.case(data)))

    def expect(self, observed: Any, device: Device, tracer: Tracer) -> None:
        self.case.expect(observed, device, tracer)

    def variants(self, device: Device) -> Mapping[str, Case]:
        """These stay unwrapped: a launch or a limit that suits this case may not suit them."""
        return self.case.variants(device)

    def unguarded(self) -> Case:
        return self.around(self.case.unguarded())

    def portable(self) -> Case | None:
        return (small := self.case.portable()) and self.around(small)

    def exports(self) -> dict[str, bytes]:
        return self.case.exports()


def innermost(case: Case) -> Case:
    return innermost(case.case) if isinstance(case, Wrapper) else case
