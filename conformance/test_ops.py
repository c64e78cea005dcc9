"""Each op on the device, against the reference."""

from collections.abc import Callable, Iterable

import pytest
from hypothesis import strategies as st

from clproof.conformance.strategies import STRATEGIES, op_cases, variants
from clproof.conformance.strategies.bad_indices import INDEXED, with_a_bad_index
from clproof.conformance.strategies.long_sums import LONG_SUMS, statistical_cases
from clproof.conformance.strategies.totals import TOTALS, total_cases
from clproof.engine.storage import Layout, Precision
from clproof.harness.lacking import lack, skip_if_lacking
from clproof.harness.prover import Prover


def _in_each_variant(
    names: Iterable[str], op_of: Callable[[str], str] = str, *, fp32: bool = True
) -> pytest.MarkDecorator:
    return pytest.mark.parametrize(
        ("op", "precision", "layout"),
        [
            (name, precision, layout)
            for name in sorted(names)
            for precision, layout in variants(op_of(name))
            if fp32 or precision != "fp32"
        ],
    )


@_in_each_variant(STRATEGIES)
def test_generated(prover: Prover, op: str, precision: Precision, layout: Layout) -> None:
    skip_if_lacking(prover, precision, layout)
    prover.search(op_cases(op, precision, layout=layout), STRATEGIES[op].examples)


@pytest.mark.heavy
@pytest.mark.parametrize("op", sorted(STRATEGIES))
def test_large(prover: Prover, op: str) -> None:
    """These cases are slow to judge, so an op's variants share a few."""
    cases = [
        op_cases(op, precision, large=True, layout=layout)
        for precision, layout in variants(op)
        if not lack(prover.device, precision, layout)
    ]
    prover.search(st.one_of(cases), max(STRATEGIES[op].examples // 25, 2))


@pytest.mark.heavy
@pytest.mark.own_engine
@_in_each_variant(LONG_SUMS, lambda workload: workload.partition("_")[0])
def test_statistical(prover: Prover, op: str, precision: Precision, layout: Layout) -> None:
    skip_if_lacking(prover, precision, layout)
    prover.check(statistical_cases(op, precision, layout))


@pytest.mark.own_engine
@pytest.mark.parametrize("op", sorted(INDEXED.keys() & STRATEGIES))
def test_bad_index(prover: Prover, op: str) -> None:
    prover.search(with_a_bad_index(op_cases(op, "fp32")), 15)


@_in_each_variant(TOTALS, fp32=False)
def test_fp16_against_fp32(prover: Prover, op: str, precision: Precision, layout: Layout) -> None:
    skip_if_lacking(prover, precision, layout)
    prover.search(total_cases(op, precision, layout), 5)
