"""Each op on the device, against the reference."""

import pytest

from clproof.conformance.strategies import STRATEGIES, op_cases
from clproof.conformance.strategies.long_sums import LONG_SUMS, statistical_cases
from clproof.harness.cases.op import Precision
from clproof.harness.prover import Prover

pytestmark = pytest.mark.parametrize("precision", ["fp32", "fp16"])


@pytest.mark.parametrize("op", sorted(STRATEGIES))
def test_generated(prover: Prover, op: str, precision: Precision) -> None:
    prover.search(op_cases(op, precision), STRATEGIES[op].examples)


@pytest.mark.heavy
@pytest.mark.parametrize("op", sorted(STRATEGIES))
def test_large(prover: Prover, op: str, precision: Precision) -> None:
    prover.search(op_cases(op, precision, large=True), 3)


@pytest.mark.heavy
@pytest.mark.parametrize("workload", LONG_SUMS)
def test_statistical(prover: Prover, workload: str, precision: Precision) -> None:
    prover.check(statistical_cases(workload, precision))
