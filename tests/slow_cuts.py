"""Every cut leaves a passing case passing, in the suites' own cases."""

import pytest

from clproof.conformance.strategies.graphs import graph_cases
from clproof.conformance.strategies.memory import sequences
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.repro.cutting import checks, cut_by, up_to
from clproof.harness.repro.recording import record
from clproof.harness.search.search import drawn
from clproof.reference.memory.program import SIDES
from planting import bundled
from test_repro import run

CASES = {
    "buffers": lambda device: graph_cases("fp32", "buffer", chains=True),
    "images": lambda device: graph_cases("fp16", "image", chains=True),
    "memory": lambda device: sequences(list(SIDES), device.base_alignment, 2),
}


@pytest.mark.parametrize("kind", CASES)
def test_a_cut_trace_passes_where_the_whole_does(kind):
    with Supervisor(bundled(), 240) as supervisor:
        cases = drawn(CASES[kind](supervisor.device), 8, 3)[-4:]
        recorded = [record(supervisor, [case]) for case in cases]
    passing = [
        trace.steps for trace, outcome in recorded if checks(trace.steps) and not outcome.failures
    ]
    assert passing
    for steps in passing:
        cut = cut_by(up_to(steps, len(checks(steps))))
        assert len(cut) < len(steps)
        assert run(cut).kind == "passed"
