"""Faults that a layer plants in a compiler come down to a kernel of 40 lines at most."""

import os
import re
import subprocess
import time
from contextlib import ExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernel_faults
import watched_programs
from clproof.conformance.strategies import STRATEGIES, op_cases, variants
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.repro.recording import record
from clproof.harness.search.kernels.candidate import Candidate
from clproof.harness.triage.deep.ledger import launches_in
from clproof.harness.triage.deep.simulator import simulator_for
from clproof.harness.triage.deep.snapshot import Snapshot
from clproof.harness.triage.deep.witnesses import Clock, panel_for
from clproof.harness.triage.kernels.reduction import reduce_kernel
from clproof.harness.triage.kernels.snapshots import launch_of
from clproof.harness.triage.kernels.tries import Tries
from clproof.reference.math.allowed import Claims
from drivers import DRIVERS
from faults import layer
from kernel_faults import MET, WITH_HALVES, candidate, macro, op, plant
from planting import bundled, needs_oclgrind
from support import CLPROOF, clproof, results_in

pytestmark = needs_oclgrind
MAX_LINES = 40
ONE_ULP = macro("exp(x) nextafter(exp(x), exp(x) + fabs(x))")


@pytest.mark.parametrize("name", MET)
def test_in_an_op(name, monkeypatch, tmp_path):
    plant(MET[name].fault, monkeypatch, tmp_path)
    started = time.monotonic()
    cut = kernel_faults.reduced(MET[name].case, "bundled", 3000)
    text = cut.files["kernel.cl"].decode()
    print(f"{name}: {cut.result}, in {time.monotonic() - started:.0f} s\n{text}")
    assert MET[name].stays in text
    assert len(text.splitlines()) <= MAX_LINES
    assert cut.has_repro


@pytest.mark.parametrize("name", WITH_HALVES)
def test_a_run_with_native_halves(name, tmp_path):
    tests, stays, fault = WITH_HALVES[name]
    planted = fault.variables(layer("floats", tmp_path), tmp_path)
    run = [
        *DRIVERS["intel"](),
        *CLPROOF,
        "run",
        "--seed",
        "1",
        "-n",
        "1",
        "--cases",
        "8",
        "-k",
        tests,
    ]
    subprocess.run(run, cwd=tmp_path, env=os.environ | planted | {"CLPROOF_TRIAGE_SECONDS": "600"})
    path, *_ = tmp_path.glob("clproof-results/findings/*/kernel.cl")
    print(text := path.read_text())
    assert stays in text
    assert len(text.splitlines()) <= MAX_LINES


def test_a_watched_program(tmp_path):
    fault = macro("clamp(x, low, high) fmax(x, high)")
    planted = fault.variables(layer("floats", tmp_path), tmp_path)
    command = "--device", "bundled", "--deep", "--", watched_programs.built("network")
    clproof("watch", *command, cwd=tmp_path, CLPROOF_TRIAGE_SECONDS=600, **planted)
    for name, (finding, _) in results_in(tmp_path).findings().items():
        text = (tmp_path / "clproof-results/findings" / name / "kernel.cl").read_text()
        assert ("clamp(" in text, len(text.splitlines())) == (True, 6)
        assert finding.placing.culprits
    assert results_in(tmp_path).findings()


def test_a_built_in_that_differs_within_its_bound_is_no_fault(monkeypatch, tmp_path):
    plant(ONE_ULP, monkeypatch, tmp_path)
    with Supervisor("bundled", timeout=240) as supervisor:
        trace, outcome = record(supervisor, [op("Sigmoid", (3, 11))])
    cut = reduce_kernel(trace.steps, bundled(), "", 3000, fatal=False)
    assert (outcome.failures, cut.files) == ({}, {})
    assert "no cut kernel gives a result that the specification rules out" in cut.result


def test_a_race_is_no_fault(monkeypatch, tmp_path):
    """The device and the control each give what their order of work-items makes of it."""
    plant(macro("get_global_id(axis) (1 - get_global_id(axis))"), monkeypatch, tmp_path)
    with ExitStack() as stack:
        panel = panel_for(bundled(), os.environ["OPENCL_LAYERS"], stack)
        tries = Tries(panel.own, panel.controls[0], simulator_for(panel.own, stack), Clock(3000))
        racing = candidate("y[0] = x[get_global_id(0)];", [1, 2], size=2, group=2)
        sound = candidate("y[get_local_id(0)] = x[get_global_id(0)];", [1, 2], size=2, group=2)
        assert (tries.shows(racing), tries.fails(racing), tries.fails(sound)) == (True, False, True)


@pytest.fixture(scope="module")
def witness():
    with ExitStack() as stack:
        yield panel_for(bundled(), "", stack).own


@pytest.mark.parametrize("name", sorted(STRATEGIES))
@settings(max_examples=3)
@given(data=st.data())
def test_what_the_reference_allows_the_interpreter_allows(name, sound, witness, data):
    """On the engine's own kernels, which also shows that they can all be read."""
    kinds = [each for each in variants(name) if each[0] != "fp16-native"]
    precision, layout = data.draw(st.sampled_from(kinds))
    trace, outcome = record(sound, [data.draw(op_cases(name, precision, layout=layout))])
    witness.begin(trace.steps, clock := Clock(3000))
    for launch in () if outcome.failures else launches_in(trace.steps):
        spans = [each.span for each in launch.stores]
        before, after = (witness.look(launch.index + n, spans, clock) for n in (0, 1))
        read, views = launch_of(Snapshot(launch, tuple(before)), witness.device)
        made = Candidate(read, Claims(witness.device.arithmetic)).settled()
        print(launch.kernel, made.run.flaw)
        assert not made.run.flaw or re.search("rounding|too many|too long|atom", made.run.flaw)
        results = {x: after[views[x].store][views[x].span.start :] for x in made.launch.memories}
        assert made.run.flaw or not made.first_wrong(results)
