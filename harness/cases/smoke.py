"""The least that a usable device can do."""

import numpy as np

from clproof.engine.device import Device
from clproof.harness.case import Case, Judgement, Place, Rig, Rule, Violation
from clproof.harness.trail import Trail
from clproof.reference.shapes import Array

_ITEMS = 8
_RUNS = Rule("no-result", "A kernel that was launched must run.")


class SmokeCase(Case, tag="smoke", frozen=True):
    def execute(self, rig: Rig) -> Array:
        driver, result = rig.runtime.driver, np.zeros(_ITEMS, np.int32)
        kernel, buffer = (
            rig.runtime.kernel("device", "count_up", {}),
            driver.create_buffer(4 * _ITEMS),
        )
        driver.write(buffer, result)
        driver.set_arguments(kernel, buffer)
        driver.launch(kernel, (_ITEMS,), None)
        driver.read(buffer, result)
        driver.release(kernel)
        driver.release(buffer)
        return result

    def judge(self, observed: Array, device: Device) -> Judgement:
        right = observed.tolist() == list(range(1, _ITEMS + 1))
        detail = f"a kernel that counts from 1 to {_ITEMS} gave {observed.tolist()}"
        return Judgement([] if right else [Violation(_RUNS, detail)], judged=_ITEMS)

    def describe(self) -> str:
        return f"a kernel that counts from 1 to {_ITEMS}"

    def place(self, trail: Trail) -> Place:
        return "count_up", ""
