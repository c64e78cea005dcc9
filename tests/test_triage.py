"""Planted engine faults never get the verdict `driver`, nor planted driver faults `engine`."""

from dataclasses import replace

import numpy as np
import pytest

from clproof.conformance.strategies.math_cases import builtin_cases
from clproof.harness import prover
from clproof.harness.case import Signature
from clproof.harness.cases.op import Input, OpCase
from clproof.harness.confirm import Confirmed
from clproof.harness.outcome import Failure
from clproof.harness.picture import picture
from clproof.harness.record import TestRecord
from clproof.harness.repro.running import Ran
from clproof.harness.settings import Settings
from clproof.harness.trail import Trail
from clproof.harness.triage import inquiry, variations
from clproof.harness.triage.oclgrind import Simulated
from clproof.harness.triage.verdict import Evidence, decide
from clproof.harness.worker import Worker
from planting import faulty_driver, needs_oclgrind, pooling
from support import plant

LAST_LINE = "store(sum / area, y, plane);"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return faulty_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def triaged(library, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", library)

    def run(case, varied=False, **environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, str(value))
        if not varied:
            # They take most of the time, and have no say in the verdict.
            monkeypatch.setattr(variations, "of_trace", lambda steps: ())
            monkeypatch.setattr(inquiry._Inquiry, "_vary_case", lambda self, repro: None)
        with Worker("embedded", timeout=120) as worker:
            failure, *_ = worker.run(case).failures.values()
            result = inquiry.triage(Confirmed((case,), failure, "", 1, 1), worker, "it", 3000)
        return result, dict(result.evidence)

    return run


@needs_oclgrind
@pytest.mark.parametrize(
    ("file", "right", "wrong", "verdict", "simulated"),
    [
        ("pool", "sum / area", "sum / (area + 1)", "undetermined", "no invalid access; fails: y0"),
        ("pool", "area + i, area - i", "area + i, 4", "engine", "Invalid read"),
        ("group", "shared[lane] = own; ", "shared[0] = own; ", "engine", "data race"),
    ],
    ids=["arithmetic", "stray read", "race"],
)
def test_an_engine_fault(triaged, tmp_path, file, right, wrong, verdict, simulated):
    result, rows = triaged(pooling(), CLPROOF_KERNEL_DIR=plant(tmp_path, file, right, wrong))
    assert (result.verdict, result.reproducer) == (verdict, "reproduced")
    assert simulated in rows["Under Oclgrind"]


@needs_oclgrind
def test_a_convolution_can_be_simulated_without_optimisation(triaged, tmp_path):
    kernels = plant(tmp_path, "window", "first <= size - WIDTH", "first <= size")
    plant(tmp_path, "product", "alpha * sums", "-sums")
    x, w = (Input(np.ones(shape, np.float32)) for shape in [(1, 1, 3, 3), (1, 1, 1, 3)])
    case = OpCase("Conv", 22, [x, w], {"pads": [0, 1, 0, 1]})
    result, rows = triaged(case, CLPROOF_KERNEL_DIR=kernels)
    assert (result.verdict, "Invalid read" in rows["Under Oclgrind"]) == ("engine", True)


@needs_oclgrind
@pytest.mark.parametrize("layout", ["buffer", "image"])
def test_an_unset_variable_that_only_one_driver_minds(triaged, tmp_path, layout):
    """A driver may put anything into it, and Oclgrind's zero gives the right result."""
    if layout == "buffer":
        plant(tmp_path, "pool", LAST_LINE, f"{{ float unset; sum += unset; {LAST_LINE} }}")
    else:
        first = "store(values.x, y, start);"
        plant(tmp_path, "image_movement", first, f"float unset; values.x += unset; {first}")
    changed = {"PLANTED_FROM": "float unset;", "PLANTED_TO": "float unset = 7;"}
    result, _ = triaged(pooling(layout=layout), CLPROOF_KERNEL_DIR=tmp_path, **changed)
    assert (result.verdict, result.reproducer) == ("undetermined", "reproduced")


def test_a_probe_with_a_replaced_kernel_does_not_convict_the_driver(triaged, tmp_path):
    plant(tmp_path, "math_function", "#include", "#define sqrt(x) (x)\n#include")
    (case,) = builtin_cases("sqrt", [np.full((1, 48), 4, np.float32)])
    result, _ = triaged(case, CLPROOF_KERNEL_DIR=tmp_path)
    assert (result.verdict, result.reproducer) == ("undetermined", "reproduced")


@needs_oclgrind
@pytest.mark.parametrize("fault", ["crash", "refusal"])
def test_a_driver_fault(triaged, fault):
    result, rows = triaged(pooling(), PLANTED=fault)
    assert (result.verdict, result.reproducer) == ("driver", "reproduced")
    assert rows["Under Oclgrind"].startswith("clean")


@needs_oclgrind
def test_the_evidence_narrows_down_a_miscompilation_of_images(triaged):
    case = OpCase("Relu", 22, [Input(np.full((1, 2, 1, 1), 3, np.float32))], layout="image")
    changed = {"PLANTED_FROM": "store(values.y, y,", "PLANTED_TO": "store(values.z, y,"}
    result, rows = triaged(case, varied=True, **changed)
    assert result.verdict == "driver"
    assert b"int main(" in result.files["repro.c"]
    assert [what for what, outcome in rows.items() if outcome == "passes"] == ["In buffers"]
    for what in ("With clFinish after each call", "Built with -cl-opt-disable", "In fp16"):
        assert rows[what].startswith("fails")
    assert any(what.startswith("With work-groups of at most") for what in rows)


def test_without_a_compiler_there_is_still_a_repro_and_no_accusation(triaged, monkeypatch):
    monkeypatch.setattr("clproof.harness.repro.running.compiler", list)
    result, _ = triaged(pooling(), PLANTED="wrong read")
    assert result.verdict == "undetermined"
    assert result.reproducer == "not run: this machine has no C compiler"
    assert "repro.c" in result.files


def test_a_passing_case_is_neither_traced_nor_triaged(worker, monkeypatch):
    monkeypatch.setattr(prover, "triage", None)
    proving = prover.Prover(worker, Settings(seed=1), TestRecord("t/t"), "t")
    proving.check([pooling()])
    assert (proving.record.cases, proving.files) == (1, {})


FAILS, PASSES = Ran("failed", "y0: element 0 is 1; allowed: 2", ""), Ran("passed", "", "")
REFUSED = Ran("failed", "clSetKernelArg returned CL_INVALID_ARG_SIZE", "")
CONVICTING = Evidence(True, False, False, FAILS, [Simulated(PASSES)], True, [PASSES])


@pytest.mark.parametrize(
    ("rule", "changes", "verdict"),
    [
        ("wrong-value", {}, "driver"),
        ("wrong-value", {"repeats": False}, "undetermined"),
        ("wrong-value", {"own": PASSES}, "undetermined"),
        ("wrong-value", {"simulations": []}, "undetermined"),
        ("wrong-value", {"fully_simulated": False}, "undetermined"),
        ("wrong-value", {"unrelated": []}, "undetermined"),
        ("wrong-value", {"unrelated": [PASSES, PASSES, FAILS]}, "undetermined"),
        ("hang", {"own": Ran("hung", "", "")}, "undetermined"),
        ("CL_OUT_OF_RESOURCES", {"own": Ran("failed", "CL_OUT_OF_RESOURCES", "")}, "undetermined"),
        ("CL_INVALID_ARG_SIZE", {"own": REFUSED, "simulations": [Simulated(REFUSED)]}, "engine"),
        ("CL_INVALID_WORK_GROUP_SIZE", {"own": Ran("unfit", "This device lacks", "")}, "engine"),
    ],
)
def test_each_piece_of_evidence_is_needed(rule, changes, verdict):
    failure = Failure(Signature("Op", "", rule), "", "", "undetermined", False, Trail(), "")
    assert decide(failure, replace(CONVICTING, **changes))[0] == verdict


def test_the_picture_shows_where_elements_are_wrong():
    wrong = np.zeros((1, 2, 2, 5), bool)
    wrong[..., -1] = True
    assert picture(wrong) == ["....#"] * 4
    large = np.zeros((1000, 1000), bool)
    large[-1, 0] = True
    rows = picture(large)
    assert (len(rows), rows[-1][0], "".join(rows).count("#")) == (32, "#", 1)
