"""Generated kernels, against an interpreter."""

import pytest

from clproof.conformance.strategies.compiler import kernel_cases
from clproof.conformance.strategies.compiler.launches import Scale
from clproof.harness.known import Defect
from clproof.harness.prover import Prover

_KERNELS = {
    "branches": 36,
    "vectors": 24,
    "barriers": 36,
    "barriers-in-loops": 48,
    "barriers-in-conditionals": 48,
    "barriers-and-jumps": 48,
}
_SIMULATED_GROUP = 96


@pytest.mark.parametrize("style", _KERNELS)
def test_generated(prover: Prover, style: str) -> None:
    limit = prover.device.max_group_size
    if prover.device.simulated:
        limit = _SIMULATED_GROUP
        prover.note(f"on a simulator, work-groups have at most {limit} work-items")
    count = _KERNELS[style] * prover.profile.effort
    prover.check(kernel_cases(prover.next_seed(), count, style, limit))


@pytest.mark.parametrize(
    ("scale", "style"), [("large", "branches"), ("large", "barriers"), ("huge", "branches")]
)
def test_launch(prover: Prover, scale: Scale, style: str) -> None:
    if prover.device.simulated:
        pytest.skip("a simulator is too slow for launches of this size")
    count, limit = 4 * prover.profile.effort, prover.device.max_group_size
    prover.check(kernel_cases(prover.next_seed(), count, style, limit, scale))


def test_known(prover: Prover, defect: Defect) -> None:
    prover.recheck(defect)
