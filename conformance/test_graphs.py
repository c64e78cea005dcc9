"""Graphs of several ops: fusion, folding, reuse, layout changes, the host, and changing shapes."""

import pytest

from clproof.conformance.strategies.graphs import graph_cases
from clproof.engine.storage import LAYOUTS, PRECISIONS, Layout, Precision
from clproof.harness.lacking import skip_if_lacking
from clproof.harness.prover import Prover


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("kind", ["chains", "branches"])
def test_generated(prover: Prover, kind: str, precision: Precision, layout: Layout) -> None:
    skip_if_lacking(prover, precision, layout)
    prover.search(graph_cases(precision, layout, chains=kind == "chains"), 35)
