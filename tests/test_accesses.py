"""The checks of what no result shows: accesses under Oclgrind, fallbacks, and refusals."""

import re

import numpy as np
import pytest
from hypothesis import find
from hypothesis import strategies as st
from msgspec.structs import replace

from clproof.conformance.strategies.bad_axes import with_a_bad_axis
from clproof.conformance.strategies.epilogues import with_epilogues
from clproof.conformance.strategies.image_limits import at_image_limits
from clproof.conformance.strategies.past_16_bits import past_16_bits
from clproof.harness.cases.adapting import Unfit, whole
from clproof.harness.cases.in_images import InImagesCase
from clproof.harness.cases.invalid import BadShapeCase
from clproof.harness.cases.limited import LimitedCase
from clproof.harness.cases.op import Input, OpCase
from clproof.harness.cases.runtime.variant import VariantCase
from clproof.harness.cases.simulated import SimulatedCase
from clproof.harness.core.errors import Exit
from clproof.harness.core.settings import Settings
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.prover import Prover
from clproof.harness.results.record import EngineRecord, TestRecord
from clproof.harness.saved import case_files, load_cases
from planting import needs_oclgrind
from support import clproof, plant, plant_in_python, results_in

X = Input(np.ones((1, 3, 2, 2), np.float32))
CLAMP = "min(4 * at.y + (int4)(0, 1, 2, 3), (int4)(shape.y - 1))"
STRAY = "image_normalization", CLAMP, "4 * at.y + (int4)(0, 1, 2, 3)"
SQUARE_PRODUCT = st.just(OpCase("Gemm", 22, [Input(np.arange(9, dtype="f").reshape(3, 3))] * 2))
NORMALISING = InImagesCase(
    "BatchNormalization", 22, [X, *[Input(np.ones(3, np.float32))] * 4], layout="image"
)


def _found(outcome):
    return {(signature.rule, failure.verdict) for signature, failure in outcome.failures.items()}


@pytest.fixture
def mistaken(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return lambda *change: plant_in_python(tmp_path, *change)


@needs_oclgrind
def test_a_default_run_finds_a_stray_read_that_reaches_no_result(tmp_path):
    planted = {"CLPROOF_KERNEL_DIR": plant(tmp_path / "kernels", *STRAY)}
    chosen = ["--suite", "ops", "-k", "BatchNormalization-fp32-image", "-n", 1, "--seed", 1]
    done = clproof("run", "--cases", 4, *chosen, cwd=tmp_path, **planted)
    results = results_in(tmp_path)
    ((name, (finding, test)),) = results.findings().items()
    passed = {test.name.partition("[")[0] for test in results.tests if test.status == "passed"}
    assert (done.returncode, passed) == (Exit.FINDINGS, {"ops/generated"})
    assert test.name == "ops/accesses[BatchNormalization-fp32-image]"
    assert (finding.rule, finding.verdict) == ("invalid-access", "engine")
    assert "Invalid read of size 4" in finding.detail
    replay = "replay", f"clproof-results/findings/{name}"
    assert clproof(*replay, cwd=tmp_path, **planted).returncode == Exit.FINDINGS
    assert clproof(*replay, cwd=tmp_path).returncode == Exit.CLEAN


@needs_oclgrind
def test_a_race_shows_and_a_slow_simulation_is_no_hang(tmp_path, monkeypatch):
    barrier = "barrier(CLK_LOCAL_MEM_FENCE);\n        first += depth;"
    plant(tmp_path, "tile", barrier, "first += depth;")
    monkeypatch.setenv("CLPROOF_KERNEL_DIR", str(tmp_path))
    a = Input(np.ones((40, 40), np.uint8))
    with Supervisor("embedded", timeout=120) as supervisor:
        supervisor.run(NORMALISING)
        supervisor.timeout = 1
        outcome = supervisor.run(SimulatedCase(OpCase("MatMulInteger", 22, [a, a])))
    assert _found(outcome) == {("invalid-access", "engine")}
    assert all("data race" in failure.detail for failure in outcome.failures.values())


@needs_oclgrind
def test_oclgrind_runs_the_products_of_bytes_to_their_end(supervisor):
    a = Input(np.ones((1, 2, 3, 3), np.uint8))
    for op in ("MatMulInteger", "ConvInteger"):
        outcome = supervisor.run(SimulatedCase(OpCase(op, 22, [a, a])))
        assert not outcome.unsupported
        assert not outcome.failures


@needs_oclgrind
def test_a_kernel_that_oclgrind_gives_up_on_does_not_pass(tmp_path, monkeypatch, supervisor):
    plant(
        tmp_path, "image_normalization", "float4 factor", "__builtin_unreachable(); float4 factor"
    )
    monkeypatch.setenv("CLPROOF_KERNEL_DIR", str(tmp_path))
    assert "Oclgrind did not finish" in supervisor.run(SimulatedCase(NORMALISING)).unsupported


def test_tiles_keep_to_the_local_memory_and_the_limit_ends_with_its_case(supervisor):
    a = Input(np.ones((40, 40), np.uint8))
    outcomes = [
        supervisor.run(LimitedCase(OpCase("MatMulInteger", 22, [a, a]), limits))
        for limits in ({"LOCAL_MEM_SIZE": 2047}, {"LOCAL_MEM_SIZE": 2048}, {})
    ]
    assert "too small for any tile" in outcomes[0].unsupported
    tiles = [re.search(r"TILE_M=\d+", each.breadcrumbs.options[-1])[0] for each in outcomes[1:]]
    assert (tiles, [each.failures for each in outcomes]) == (["TILE_M=16", "TILE_M=64"], [{}] * 3)


def test_a_launch_past_a_limit_is_the_engines_fault(mistaken, supervisor):
    mistaken("engine/launch/geometry", "return has_room and", "return")
    a = Input(np.ones((40, 40), np.uint8))
    case = LimitedCase(OpCase("MatMulInteger", 22, [a, a]), {"LOCAL_MEM_SIZE": 2048})
    assert _found(supervisor.run(case)) == {("CL_OUT_OF_RESOURCES", "engine")}


def test_declining_a_case_that_fits_its_limits_is_the_engines_fault(supervisor):
    a = Input(np.ones((40, 40), np.uint8))
    case = LimitedCase(OpCase("MatMulInteger", 22, [a, a]), {"LOCAL_MEM_SIZE": 2047}, enough=True)
    assert _found(supervisor.run(case)) == {("declined", "engine")}
    # What the device itself has no room for is not held against the engine.
    assert supervisor.run(LimitedCase(case, {"LOCAL_MEM_SIZE": 1024})).unsupported


def test_without_oclgrind_nothing_passes(monkeypatch, tmp_path):
    monkeypatch.setenv("CLPROOF_SYSTEM_ROOT", str(tmp_path))
    with Supervisor("embedded", 120, environment={"PATH": ""}) as supervisor:
        assert supervisor.run(SimulatedCase(NORMALISING)).unsupported == "Oclgrind is not installed"


def test_a_needless_fallback_to_buffers_is_the_engines_fault(mistaken, supervisor):
    mistaken("engine/launch/images", "width <= widest", "width < widest")
    wide, high = at_image_limits(supervisor.device, "fp32", 1)
    assert _found(supervisor.run(wide)) == {("fell-back", "engine")}
    assert supervisor.run(high).judgement.judged > 1
    for shape in ((1, 1, supervisor.device.max_image_size[1] + 1, 2), (0, 1, 2, 2)):
        unfit = replace(high, inputs=[Input(np.ones(shape, np.float32))])
        assert "image" in supervisor.run(unfit).unsupported


def test_a_bad_shape_that_is_not_refused_is_found(mistaken, supervisor):
    call = "conv_window(x.shape, w.shape, "
    mistaken("engine/ops/conv", call + "bias.shape if bias else None", call + "None")
    w, bias = Input(np.ones((2, 3, 1, 1), np.float32)), Input(np.ones(3, np.float32))
    prover = Prover(supervisor, Settings(), TestRecord("ops/bad_shape"), "ops")
    prover.check([case := BadShapeCase("Conv", 22, [X, w, bias])])
    (finding,) = prover.record.findings
    assert (finding.rule, finding.verdict) == ("bad-shape-missed", "engine")
    assert "model.onnx" in prover.files[finding.name]
    with pytest.raises(Unfit):
        whole(case, EngineRecord("another", "1"))
    refused = supervisor.run(BadShapeCase("Add", 22, [X, bias]))
    assert (_found(refused), refused.judgement.judged) == (set(), 1)


def test_a_bad_axis_that_is_not_refused_is_found(mistaken, supervisor):
    mistaken("engine/ops/normalization", "(len(x.shape), axis,", "(len(x.shape), axis % 4,")
    found = {
        op: _found(supervisor.run(find(with_a_bad_axis(st.just(OpCase(op, 22, [X]))), bool)))
        for op in ("Softmax", "Flatten")
    }
    assert found == {"Softmax": {("bad-axis-missed", "engine")}, "Flatten": set()}


def test_a_stride_that_is_kept_in_16_bits_is_found(tmp_path, monkeypatch, supervisor):
    plant(tmp_path, "window", "c->step ? strides.z :", "c->step ? (ushort)strides.z :")
    monkeypatch.setenv("CLPROOF_KERNEL_DIR", str(tmp_path))
    failing = [case.attributes for case in past_16_bits(1) if supervisor.run(case).failures]
    assert failing == [{"strides": [65537]}, {"strides": [65537], "group": 2}]


def test_a_fused_step_that_is_wrong_only_in_a_gpus_tiles_is_found(
    tmp_path, monkeypatch, supervisor
):
    plant(tmp_path, "product_tiles", "put(&total,", "by_column = 0, put(&total,")
    monkeypatch.setenv("CLPROOF_KERNEL_DIR", str(tmp_path))
    case = find(with_epilogues(SQUARE_PRODUCT), lambda case: "y1 = Add" in case.describe())
    for name, content in case_files([VariantCase(case, "product-32x32x4")]).items():
        (tmp_path / name).write_bytes(content)
    (in_tiles,) = load_cases(tmp_path)
    assert _found(supervisor.run(case)) == set()
    assert {rule for rule, _ in _found(supervisor.run(in_tiles))} == {"wrong-value"}


def test_an_operand_that_is_fused_along_the_wrong_axis_is_found(mistaken, supervisor):
    mistaken("engine/ops/matmul", "len(shape) - 1 if len(b.shape) > 1", "0 if len(b.shape) > 1")
    case = find(with_epilogues(SQUARE_PRODUCT), lambda case: "y0 = Add" in case.describe())
    assert {rule for rule, _ in _found(supervisor.run(case))} == {"wrong-value"}
