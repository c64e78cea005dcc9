"""Planted engine faults never get the verdict `driver`, nor planted driver faults `engine`."""

from dataclasses import replace

import numpy as np
import pytest

from clproof.conformance.strategies.math_cases import builtin_cases
from clproof.harness import prover
from clproof.harness.cases.math.builtin import BuiltinCase
from clproof.harness.cases.op import Input, OpCase
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Signature
from clproof.harness.core.element import Element
from clproof.harness.core.outcome import Failure
from clproof.harness.core.picture import picture
from clproof.harness.core.settings import Settings
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.repro.likeness import likeness
from clproof.harness.repro.reproducer import Ran
from clproof.harness.results.record import TestRecord
from clproof.harness.search.confirm import Confirmed
from clproof.harness.triage import halves, inquiry, variations
from clproof.harness.triage.simulation import Simulated
from clproof.harness.triage.verdict import Evidence, decide
from clproof.reference.ops import OPS
from planting import building, faulty_driver, needs_oclgrind, pooling
from support import plant

LAST_LINE = "store(sum / area, y, plane);"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return faulty_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def triaged(library, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", library)
    # It has tests of its own, and no say in the verdict.
    monkeypatch.setattr(inquiry, "is_of_a_kernel", lambda *finding: False)

    def run(case, varied=False, seconds=3000, **environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, str(value))
        if not varied:
            # They take most of the time, and have no say in the verdict.
            monkeypatch.setattr(variations, "of_trace", lambda steps: ())
            monkeypatch.setattr(inquiry._Inquiry, "_vary_case", lambda self, repro: None)
        with Supervisor("embedded", timeout=120) as supervisor:
            failure, *_ = supervisor.run(case).failures.values()
            result = inquiry.triage(
                Confirmed((case,), failure, "", 1, 1), supervisor, "it", seconds
            )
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
    monkeypatch.setattr("clproof.harness.repro.builds.compiler", list)
    result, _ = triaged(pooling(), PLANTED="wrong read")
    assert result.verdict == "undetermined"
    assert result.reproducer == "not run: this machine has no C compiler"
    assert "repro.c" in result.files


def test_a_passing_case_is_neither_traced_nor_triaged(supervisor, monkeypatch):
    monkeypatch.setattr(prover, "triage", None)
    proving = prover.Prover(supervisor, Settings(seed=1), TestRecord("t/t"), "t")
    proving.check([pooling()])
    assert (proving.record.cases, proving.files) == (1, {})


SQUARE_ROOTS = BuiltinCase("sqrt", [""], [1], np.array([[4, 9]], np.float32))


def test_a_probe_that_runs_out_of_resources_accuses_nobody(triaged):
    result, rows = triaged(SQUARE_ROOTS, seconds=0, PLANTED="out of resources")
    assert rows["So: undetermined"] == "a sound driver may run out of resources too"
    assert result.verdict == "undetermined"


@pytest.mark.parametrize(("free", "verdict"), [(None, "driver"), (20 << 20, "environment")])
def test_a_compiler_s_lack_of_memory_is_believed_only_if_seen(triaged, tmp_path, free, verdict):
    files = {
        "proc/self/cgroup": "0::/",
        "proc/self/mountinfo": "46 36 0:42 / /cgroup rw - cgroup2 cgroup2 rw",
        "cgroup/memory.max": free or "max",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    planted = {"PLANTED": "compiler gives up", "CLPROOF_SYSTEM_ROOT": tmp_path}
    assert triaged(SQUARE_ROOTS, seconds=0, **planted)[0].verdict == verdict


def test_another_wrong_result_is_no_reproduction(triaged):
    result, _ = triaged(SQUARE_ROOTS, PLANTED="another wrong read in C")
    assert result.reproducer.startswith("not reproduced: in another way, it fails")


@needs_oclgrind
@pytest.mark.parametrize(("whose", "verdict"), [("driver", "driver"), ("ours", "undetermined")])
def test_a_fault_in_native_halves_alone(triaged, tmp_path, whose, verdict):
    wrong = f"{{\n#ifdef FAKE_HALVES\nsum += 9;\n#endif\n{LAST_LINE} }}"
    fault = {"PLANTED_FROM": LAST_LINE, "PLANTED_TO": wrong}
    if whose == "ours":
        fault = {"CLPROOF_KERNEL_DIR": plant(tmp_path, "pool", LAST_LINE, wrong)}
    result, rows = triaged(pooling(precision="fp16-native"), PLANTED_HALVES=1, **fault)
    assert (result.verdict, result.reproducer) == (verdict, "reproduced")
    assert rows["Under Oclgrind, without native halves"].startswith("clean, and passes")
    assert rows["Here, without native halves"] == "passes"


@pytest.mark.parametrize(("op", "plain"), [("Exp", True), ("Sigmoid", False)])
def test_a_formula_in_halves_is_more_than_a_built_in(op, plain):
    steps = building("", "-DNATIVE_HALF=1 -DHALF_ARITHMETIC=1")
    assert halves.differ_only_in_built_ins(steps, op) == plain
    fused = building("", "-DNATIVE_HALF=1 -DHALF_EPILOGUE=1")
    assert not halves.differ_only_in_built_ins(fused, op)
    assert all(OPS[name].native for name in halves.ONE_OPERATION)


FAILS, PASSES = Ran("failed", "", "", [Element("1.0", 0)]), Ran("passed", "", "")
REFUSED = Ran("failed", "", "", rule="CL_INVALID_ARG_SIZE", call="clSetKernelArg")
HUNG = Ran("hung", "", "")
CONVICTING = Evidence(True, False, False, FAILS, [Simulated(PASSES)], True, [PASSES], "same")
HALVES = {"native_halves": True, "unrelated": [Ran("unfit", "", "", lacks=True)]}


def failure_of(rule, **fields):
    signature = Signature("Op", "", rule)
    return Failure(signature, "", "", "undetermined", False, Breadcrumbs(), "", **fields)


@pytest.mark.parametrize(
    ("rule", "changes", "verdict"),
    [
        ("wrong-value", {}, "driver"),
        ("wrong-value", {"repeats": False}, "undetermined"),
        ("wrong-value", {"likeness": "other"}, "undetermined"),
        ("wrong-value", {"simulations": []}, "undetermined"),
        ("wrong-value", {"fully_simulated": False}, "undetermined"),
        ("wrong-value", {"unrelated": []}, "undetermined"),
        ("wrong-value", {"unrelated": [PASSES, PASSES, FAILS]}, "undetermined"),
        ("wrong-value", {"unrelated": [PASSES, HUNG]}, "driver"),
        ("wrong-value", {"unrelated": [HUNG]}, "undetermined"),
        ("wrong-value", HALVES, "undetermined"),
        ("wrong-value", HALVES | {"unrelated": [PASSES]}, "driver"),
        ("wrong-value", HALVES | {"fails_without_halves": True}, "driver"),
        ("wrong-value", HALVES | {"halves_only_in_built_ins": True}, "driver"),
        (
            "wrong-value",
            HALVES | {"halves_only_in_built_ins": True, "unrelated": [FAILS]},
            "undetermined",
        ),
        ("hang", {"own": HUNG}, "undetermined"),
        ("CL_OUT_OF_RESOURCES", {}, "undetermined"),
        ("CL_OUT_OF_HOST_MEMORY", {}, "undetermined"),
        ("CL_INVALID_ARG_SIZE", {"own": REFUSED, "simulations": [Simulated(REFUSED)]}, "engine"),
        ("CL_INVALID_WORK_GROUP_SIZE", {"own": Ran("unfit", "", "", lacks=True)}, "engine"),
    ],
)
def test_each_piece_of_evidence_is_needed(rule, changes, verdict):
    assert decide(failure_of(rule), replace(CONVICTING, **changes))[0] == verdict


@pytest.mark.parametrize(
    ("ran", "failure", "like"),
    [
        (FAILS, failure_of("wrong-value", element=Element("1.0", 0)), "same"),
        (FAILS, failure_of("wrong-value", element=Element("1.0")), "same"),
        (FAILS, failure_of("wrong-value", element=Element("1.0", 5)), "other"),
        (FAILS, failure_of("wrong-value", element=Element("7.0", 0)), "similar"),
        (FAILS, failure_of("wrong-value"), "similar"),
        (FAILS, failure_of("not-refused"), "other"),
        (REFUSED, failure_of("wrong-value"), "other"),
        (REFUSED, failure_of("CL_INVALID_ARG_SIZE"), "same"),
        (REFUSED, failure_of("CL_INVALID_ARG"), "other"),
        (Ran("crashed", "SIGSEGV", ""), failure_of("SIGSEGV", ended=True), "same"),
        (Ran("crashed", "SIGABRT", ""), failure_of("SIGSEGV", ended=True), "similar"),
    ],
)
def test_how_like_the_finding_a_run_of_repro_c_is(ran, failure, like):
    assert likeness(ran, failure) == like


def test_the_picture_shows_where_elements_are_wrong():
    wrong = np.zeros((1, 2, 2, 5), bool)
    wrong[..., -1] = True
    assert picture(wrong) == ["....#"] * 4
    large = np.zeros((1000, 1000), bool)
    large[-1, 0] = True
    rows = picture(large)
    assert (len(rows), rows[-1][0], "".join(rows).count("#")) == (32, "#", 1)
