"""A scenario, played with some workloads on the device."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from clproof.engine.devices.device import Device
from clproof.harness.cases.runtime import caching, crowding, device_choice, mishaps, state, tuning
from clproof.harness.cases.runtime.scene import Played, Scene, Stopped
from clproof.harness.cases.runtime.workload import Workload
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Judgement, Place, Rig, Rule, Violation
from clproof.harness.core.demand import PROCESS_BYTES, Demand, demand_of

SCENARIOS: dict[str, Callable[..., None]] = {
    scenario.__name__: scenario
    for module in (caching, device_choice, crowding, mishaps, state, tuning)
    for scenario in module.SCENARIOS
}
_RIGHT = Rule(
    "wrong-value",
    "A model's results must be those that the reference allows, wherever it runs and whatever "
    'the cache holds (OpenCL C, "Relative Error as ULPs").',
)


class RuntimeCase(Case, tag="runtime", frozen=True):
    """`options` are the scenario's own arguments."""

    scenario: str
    workloads: list[Workload]
    options: dict[str, int | str] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.scenario not in SCENARIOS:
            raise ValueError(f"there is no scenario {self.scenario!r}")

    def demand(self) -> Demand:
        models = [demand_of(each.model(), each.feeds) for each in self.workloads]
        # Fresh processes are forked from one more, and each that tunes has a child of its own.
        processes = 1 + int(self.options.get("processes", 1))
        processes += int(self.options.get("tuning", 0)) if "processes" in self.options else 0
        return Demand(
            max(processes * PROCESS_BYTES, *(each.memory for each in models)),
            max(each.multiply_adds for each in models),
        )

    def execute(self, rig: Rig) -> Played:
        with tempfile.TemporaryDirectory(prefix="clproof-", ignore_cleanup_errors=True) as folder:
            scene = Scene(rig.runtime, self.workloads, Path(folder))
            with suppress(Stopped):
                SCENARIOS[self.scenario](scene, **self.options)
        return scene.played

    def judge(self, observed: Played, device: Device) -> Judgement:
        judgement, results = observed.judgement, observed.results
        for position, (workload, when, outputs) in enumerate(results):
            if any(
                other == workload and all(np.array_equal(outputs[k], same[k]) for k in same)
                for other, _, same in results[:position]
            ):
                continue
            for name, comparison in self.workloads[workload].comparisons(outputs, device):
                judgement.judged += comparison.judged
                judgement.unjudged += comparison.unjudged
                judgement.share = max(judgement.share, comparison.share)
                if comparison.mismatch:
                    detail = f"{when}, output {name}, {comparison.mismatch}"
                    slight = comparison.mismatch.slight
                    judgement.violations.append(Violation(_RIGHT, detail, slight=slight))
        return judgement

    def describe(self) -> str:
        options = "".join(f", {name}={value}" for name, value in self.options.items())
        models = " and ".join(f"{each.name} ({each.layout} layout)" for each in self.workloads)
        return f"the scenario {self.scenario}{options}, with {models}"

    def place(self, breadcrumbs: Breadcrumbs) -> Place:
        return self.scenario, str(self.options.get("variant", ""))
