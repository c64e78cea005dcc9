"""What lies around the kernels, on the device: discovery, fallback, the cache and the tuner."""

import pytest

from clproof.engine.imitation import SHIPPED
from clproof.harness.cases.runtime.case import RuntimeCase
from clproof.harness.cases.runtime.workload import Chain, Workload
from clproof.harness.prover import Prover


def _pool() -> Workload:
    """One kernel, which is quick to build."""
    chain = Chain("a pool", (1, 3, 9, 10))
    chain.add("MaxPool", kernel_shape=[1, 2])
    return chain.workload()


def _convolution() -> Workload:
    chain = Chain("a convolution", (1, 5, 9, 10))
    chain.add("Conv", chain.signs(35, 5, 3, 3))
    return chain.workload()


@pytest.mark.parametrize(
    "scenario",
    [
        "unlisted_driver",
        "skipped_preference",
        "second_process",
        "damaged_cache",
        "unwritable_cache",
        "killed_after_first_build",
    ],
)
def test_scenario(prover: Prover, scenario: str) -> None:
    prover.check([RuntimeCase(scenario, [_pool()])])


@pytest.mark.parametrize("name", SHIPPED)
def test_imitated(prover: Prover, name: str) -> None:
    prover.check([RuntimeCase("imitated", [_convolution()], {"variant": name})])
