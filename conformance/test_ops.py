"""Each op on the device, against the reference."""

from collections.abc import Callable, Container, Iterable
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import strategies as st

from clproof.conformance.strategies import STRATEGIES, op_cases, variants
from clproof.conformance.strategies.bad_axes import has_an_axis, with_a_bad_axis
from clproof.conformance.strategies.bad_indices import INDEXED, with_a_bad_index
from clproof.conformance.strategies.bad_shapes import can_misfit, with_a_bad_shape
from clproof.conformance.strategies.corners import AT_LIMITS, at_thresholds, in_long_lines
from clproof.conformance.strategies.image_limits import at_image_limits
from clproof.conformance.strategies.limited import under_a_limit
from clproof.conformance.strategies.long_sums import LONG_SUMS, statistical_cases
from clproof.conformance.strategies.past_16_bits import past_16_bits
from clproof.conformance.strategies.simulated import simulate
from clproof.conformance.strategies.totals import TOTALS, total_cases
from clproof.engine.memory.storage import PRECISIONS, Layout, Precision
from clproof.engine.ops import LAUNCHERS
from clproof.harness.cases.invalid import InvalidCase
from clproof.harness.cases.op import Input
from clproof.harness.cases.simulated import SimulatedCase
from clproof.harness.prover import Prover
from clproof.harness.run.unsupported import lack, skip_if_unsupported

# These families' kernels differ only in a formula, which does not depend on a tensor's size.
_POINTWISE = ("activation", "elementwise", "logic", "trigonometry")
_LARGE_POINTWISE = ("Add", "Clip", "Div", "Greater", "Mul", "Relu", "Sigmoid", "Sub", "Where")


def _in_each_variant(
    names: Iterable[str],
    op_of: Callable[[str], str] = str,
    *,
    precisions: Container[str] = PRECISIONS,
    nightly: Callable[[str, Precision], bool] = lambda op, precision: False,
) -> pytest.MarkDecorator:
    return pytest.mark.parametrize(
        ("op", "precision", "layout"),
        [
            pytest.param(
                name, precision, layout, marks=[pytest.mark.nightly] * nightly(name, precision)
            )
            for name in sorted(names)
            for precision, layout in variants(op_of(name))
            if precision in precisions
        ],
    )


def _in_each_layout(ops: Iterable[str]) -> pytest.MarkDecorator:
    kinds = [(op, *variant) for op in sorted(ops) for variant in variants(op)]
    return pytest.mark.parametrize(
        ("op", "layout"), [(op, layout) for op, precision, layout in kinds if precision == "fp32"]
    )


@_in_each_variant(STRATEGIES)
def test_generated(prover: Prover, op: str, precision: Precision, layout: Layout) -> None:
    skip_if_unsupported(prover, precision, layout)
    strategy = STRATEGIES[op]
    if prover.profile.smoke:
        # Each type costs a build.
        strategy = replace(strategy, other_types=strategy.other_types[: not strategy.floats])
    prover.search(op_cases(op, precision, layout=layout, strategy=strategy), strategy.examples)


def _is_another_formula(op: str) -> bool:
    return LAUNCHERS[op][0] in _POINTWISE and op not in _LARGE_POINTWISE


@pytest.mark.heavy
@pytest.mark.parametrize(
    "op",
    [
        pytest.param(op, marks=pytest.mark.nightly) if _is_another_formula(op) else op
        for op in sorted(STRATEGIES)
    ],
)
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
    skip_if_unsupported(prover, precision, layout)
    prover.check(statistical_cases(op, precision, layout))


@pytest.mark.own_engine
@pytest.mark.parametrize("op", sorted(INDEXED.keys() & STRATEGIES))
def test_bad_index(prover: Prover, op: str) -> None:
    prover.search(with_a_bad_index(op_cases(op, "fp32")), 15)


@pytest.mark.own_engine
@_in_each_layout(filter(can_misfit, STRATEGIES))
def test_bad_shape(prover: Prover, op: str, layout: Layout) -> None:
    skip_if_unsupported(prover, "fp32", layout)
    prover.search(with_a_bad_shape(op_cases(op, "fp32", layout=layout)), 15)


@pytest.mark.own_engine
@_in_each_layout(filter(has_an_axis, STRATEGIES))
def test_bad_axis(prover: Prover, op: str, layout: Layout) -> None:
    skip_if_unsupported(prover, "fp32", layout)
    prover.search(with_a_bad_axis(op_cases(op, "fp32", layout=layout)), 10)


@pytest.mark.own_engine
def test_training(prover: Prover) -> None:
    """The engine drops nothing, so it must refuse a Dropout that should."""
    given = np.ones(8, np.float32), np.array(0.5, np.float32), np.array(True)
    prover.check([InvalidCase("Dropout", 22, [*map(Input, given)])])


@pytest.mark.heavy
def test_past_16_bits(prover: Prover) -> None:
    prover.check(past_16_bits(prover.next_seed()))


@pytest.mark.own_engine
@pytest.mark.parametrize("precision", PRECISIONS[:2])
def test_image_limits(prover: Prover, precision: Precision) -> None:
    skip_if_unsupported(prover, precision, "image")
    prover.check(at_image_limits(prover.device, precision, prover.next_seed()))


@pytest.mark.own_engine
def test_thresholds(prover: Prover) -> None:
    prover.check(at_thresholds(prover.next_seed()))


@pytest.mark.own_engine
@pytest.mark.parametrize("limit", AT_LIMITS)
def test_at_limit(prover: Prover, limit: str) -> None:
    if limit == "images":
        skip_if_unsupported(prover, "fp16", "image")
    prover.check(AT_LIMITS[limit](prover.next_seed()))


@pytest.mark.simulated
@pytest.mark.own_engine
@_in_each_variant(
    STRATEGIES,
    precisions=PRECISIONS[:2],
    nightly=lambda op, precision: precision != "fp32" or _is_another_formula(op),
)
def test_accesses(prover: Prover, op: str, precision: Precision, layout: Layout) -> None:
    """Oclgrind has no half arithmetic."""
    nightly = 20 * max(STRATEGIES[op].examples // 50, 1)
    simulate(prover, op_cases(op, precision, layout=layout), 10, nightly)


@pytest.mark.simulated
@pytest.mark.own_engine
def test_accesses_in_long_lines(prover: Prover) -> None:
    prover.check(map(SimulatedCase, in_long_lines()))


@pytest.mark.nightly
@pytest.mark.own_engine
@_in_each_variant(STRATEGIES, precisions=PRECISIONS[:2])
def test_limited(prover: Prover, op: str, precision: Precision, layout: Layout) -> None:
    skip_if_unsupported(prover, precision, layout)
    cases = under_a_limit(op_cases(op, precision, layout=layout))
    prover.search(cases, max(STRATEGIES[op].examples // 25, 1))


@_in_each_variant(TOTALS, precisions=PRECISIONS[1:])
def test_fp16_against_fp32(prover: Prover, op: str, precision: Precision, layout: Layout) -> None:
    skip_if_unsupported(prover, precision, layout)
    prover.search(total_cases(op, precision, layout), 5)
