"""The least that a usable device can do."""

from clproof.engine.devices.device import Device
from clproof.engine.preferences import count_up
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Judgement, Place, Rig, Rule, Violation

_ITEMS = 8
_RUNS = Rule(
    "no-result",
    'A kernel that was launched must run (OpenCL API specification, "Executing Kernels").',
)


class SmokeCase(Case, tag="smoke", frozen=True):
    def execute(self, rig: Rig) -> list[int]:
        return count_up(rig.runtime)

    def judge(self, observed: list[int], device: Device) -> Judgement:
        right = observed == list(range(1, _ITEMS + 1))
        detail = f"a kernel that counts from 1 to {_ITEMS} gave {observed}"
        return Judgement([] if right else [Violation(_RUNS, detail)], judged=_ITEMS)

    def describe(self) -> str:
        return f"a kernel that counts from 1 to {_ITEMS}"

    def place(self, breadcrumbs: Breadcrumbs) -> Place:
        return "count_up", ""
