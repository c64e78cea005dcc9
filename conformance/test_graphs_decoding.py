"""What a decoder runs for each token: kernels for few rows, fused attention, and patched plans."""

from functools import partial

import pytest
from hypothesis.strategies import SearchStrategy

from clproof.conformance.strategies import op_cases
from clproof.conformance.strategies.corners import at_longest_span, of_few_rows
from clproof.conformance.strategies.decoders import decoder_cases
from clproof.conformance.strategies.epilogues import with_epilogues
from clproof.conformance.strategies.simulated import simulate
from clproof.engine.memory.storage import PRECISIONS, Precision
from clproof.harness.cases.runtime.variant import VariantCase
from clproof.harness.cases.simulated import SimulatedCase
from clproof.harness.core.case import Case
from clproof.harness.prover import Prover
from clproof.harness.run.unsupported import skip_if_unsupported

pytestmark = pytest.mark.own_engine
# On a CPU, only the first reaches the kernels that a GPU takes, and the other way round.
_WIDTHS = ["width-4", "width-16"]
_PRODUCTS = ["Gemm", "MatMul", "MatMulNBits"]
# Each precision costs builds.
_MOSTLY_NIGHTLY = ["fp32", *(pytest.param(p, marks=pytest.mark.nightly) for p in PRECISIONS[1:])]


@pytest.mark.parametrize("variant", _WIDTHS)
@pytest.mark.parametrize("precision", _MOSTLY_NIGHTLY)
def test_decoder(prover: Prover, precision: Precision, variant: str) -> None:
    skip_if_unsupported(prover, precision, "buffer")
    prover.search(_in(variant, decoder_cases(precision)), 12)
    # Small ones cost little, and exporters have many ways to spell a layer.
    prover.search(_in(variant, decoder_cases(precision, small=True)), 25)


@pytest.mark.parametrize("variant", _WIDTHS)
@pytest.mark.parametrize("precision", _MOSTLY_NIGHTLY)
def test_few_rows(prover: Prover, precision: Precision, variant: str) -> None:
    skip_if_unsupported(prover, precision, "buffer")
    prover.check(VariantCase(case, variant) for case in of_few_rows(prover.next_seed(), precision))
    for op in _PRODUCTS:
        prover.search(_in(variant, op_cases(op, precision, few_rows=True)), 15)
    prover.search(_in(variant, with_epilogues(op_cases("Gemm", precision, few_rows=True))), 4)


@pytest.mark.simulated
@pytest.mark.parametrize("variant", _WIDTHS)
@pytest.mark.parametrize("precision", _MOSTLY_NIGHTLY[:2])
def test_decoding_accesses(prover: Prover, precision: Precision, variant: str) -> None:
    simulate(prover, _in(variant, decoder_cases(precision, small=True)), 6, nightly=40)
    for op in _PRODUCTS:
        simulate(prover, _in(variant, op_cases(op, precision, few_rows=True)), 5)
    prover.check(SimulatedCase(VariantCase(case, variant)) for case in at_longest_span(precision))


def _in(variant: str, cases: SearchStrategy[Case]) -> SearchStrategy[Case]:
    return cases.map(partial(VariantCase, variant=variant))
