"""Graphs of several ops: fusion, folding, reuse, layout changes, the host, and changing shapes."""

import pytest

from clproof.conformance.strategies import op_cases, variants
from clproof.conformance.strategies.control_flow import control_flow_cases
from clproof.conformance.strategies.conv_pairs import pair_cases
from clproof.conformance.strategies.epilogues import HEADS, ending_in_activations, with_epilogues
from clproof.conformance.strategies.graphs import graph_cases
from clproof.conformance.strategies.simulated import simulate
from clproof.engine.memory.storage import LAYOUTS, PRECISIONS, Layout, Precision
from clproof.harness.prover import Prover
from clproof.harness.run.unsupported import skip_if_unsupported


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("kind", ["chains", "branches"])
def test_generated(prover: Prover, kind: str, precision: Precision, layout: Layout) -> None:
    skip_if_unsupported(prover, precision, layout)
    prover.search(graph_cases(precision, layout, chains=kind == "chains"), 35)


@pytest.mark.own_engine
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_control_flow(prover: Prover, precision: Precision, layout: Layout) -> None:
    skip_if_unsupported(prover, precision, layout)
    prover.search(control_flow_cases(precision, layout), 12)


@pytest.mark.own_engine
@pytest.mark.parametrize(
    ("op", "precision", "layout"),
    [(op, *variant) for op in HEADS for variant in variants(op)],
)
def test_epilogue(prover: Prover, op: str, precision: Precision, layout: Layout) -> None:
    skip_if_unsupported(prover, precision, layout)
    cases = with_epilogues(op_cases(op, precision, layout=layout))
    prover.search(cases, 20 if op == "MatMul" else 8)
    if op == "Add":
        prover.check(ending_in_activations(precision, layout))


@pytest.mark.own_engine
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_pairs(prover: Prover, precision: Precision) -> None:
    prover.search(pair_cases(precision), 20)


@pytest.mark.simulated
@pytest.mark.own_engine
@pytest.mark.parametrize("precision", ["fp32", pytest.param("fp16", marks=pytest.mark.nightly)])
def test_accesses_of_pairs(prover: Prover, precision: Precision) -> None:
    simulate(prover, pair_cases(precision), 8, nightly=40)


@pytest.mark.simulated
@pytest.mark.own_engine
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("kind", ["chains", "branches"])
def test_accesses(prover: Prover, kind: str, precision: Precision, layout: Layout) -> None:
    simulate(prover, graph_cases(precision, layout, chains=kind == "chains"), 5, nightly=40)
