"""repro.c: it fails where the finding does, passes elsewhere, and is plain C99."""

import re
import subprocess
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

from clproof.conformance.strategies.graphs import graph_cases
from clproof.conformance.strategies.memory import sequences
from clproof.engine.opencl.calls import CALLS
from clproof.engine.opencl.constants import BY_FULL_NAME
from clproof.engine.opencl.declarations import prototype
from clproof.engine.opencl.needs import with_needs
from clproof.engine.opencl.trace import Step
from clproof.engine.opencl.trace_file import read_trace
from clproof.engine.opencl.tracer import Tracer, pieces
from clproof.harness.cases.memory.soak import SoakCase
from clproof.harness.isolation.oclgrind import find_oclgrind
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.oracle.expectations import expect_allowed
from clproof.harness.repro.printing import repro_files
from clproof.harness.repro.recording import record
from clproof.harness.repro.reproducer import Reproducer
from clproof.harness.results.known import known_defects
from clproof.harness.search.search import drawn
from clproof.kernels import source
from clproof.reference.arithmetic import Arithmetic
from clproof.reference.math import builtin
from clproof.reference.math.allowed import FLOAT, HALF, Claims
from clproof.reference.memory.program import SIDES
from known_repros import Proof
from planting import HOSTILE, STRICT, building, bundled, faulty_driver, needs_oclgrind, pooling
from support import clproof, need

SAMPLE = [
    "pocl-tanh-of-infinity",
    "pocl-sub-buffer-copy-crash",
    "pocl-private-array-shared-across-barrier",
]


@pytest.fixture(scope="module")
def warm():
    with Supervisor(bundled(), 120) as supervisor:
        yield supervisor


def run(steps, device=None):
    need("cc")
    with Reproducer(repro_files(steps, "")) as program:
        subprocess.run(["cc", *STRICT, "-fsyntax-only", "repro.c"], cwd=program.folder, check=True)
        return program.run(device or bundled(), 120)


@needs_oclgrind
def test_known_defects_fail_on_their_driver_and_pass_on_another(warm, monkeypatch, tmp_path):
    monkeypatch.setenv("OCL_ICD_VENDORS", find_oclgrind(bundled()).library)
    with ExitStack() as stack:
        supervisors = [warm, stack.enter_context(Supervisor("oclgrind", 120))]
        for defect in (defect for defect in known_defects() if defect.name in SAMPLE):
            (proof := Proof(defect, tmp_path)).advance(supervisors)
            assert {result for _, result, _ in proof.tries} == {"ok"}, proof.tries
            assert {what for what, *_ in proof.tries} >= {"fails", "passes"}
    source = (tmp_path / SAMPLE[0] / "repro.c").read_text()
    assert source.count("\n") < 150
    assert not re.search("CLPROOF|vload|clRelease", source)
    assert (tmp_path / SAMPLE[0] / "piglit.cl").exists()


@pytest.mark.parametrize(
    ("function", "dtype"), [("divide", FLOAT), ("fmin", HALF), ("convert_long", FLOAT)]
)
def test_c_admits_what_the_reference_admits(tmp_path, monkeypatch, function, dtype):
    called, info = builtin(function, dtype), np.finfo(dtype)
    specials = [0.0, -0.0, 1, -3, np.inf, -np.inf, np.nan, info.smallest_subnormal, info.max]
    grids = np.meshgrid(*[np.array(specials, dtype)] * called.arity)
    operands = np.tile(np.array(grids).reshape(called.arity, -1), 12)
    flushing = Claims(Arithmetic(denormals=False), Arithmetic(denormals=False, half=True))
    with np.errstate(all="ignore"):
        allowed = called.allowed(called.forms[0], operands, flushing)
        got = allowed.ideal.astype(called.result).reshape(12, -1)
        # Each ideal result, its neighbours, and its negation.
        got.view(f"i{got.itemsize}")[:11] += np.arange(-5, 6, dtype=f"i{got.itemsize}")[:, None]
        got[11] *= -1
        got = got.ravel()
        wrong = ~allowed.admits(got.astype(np.float64) if got.dtype.kind == "f" else got)
    with (tmp_path / "trace").open("wb") as file:
        tracer = Tracer(file)
        tracer.store(tracer.adopt(got), got)
        expect_allowed(tracer, "it", got, allowed)
    assert 0 < wrong.sum() < wrong.size
    for _ in ("repro.c's own helpers", "those of the pack's runner"):
        output = run(read_trace(tmp_path / "trace").steps).output
        assert f"Wrong results: {wrong.sum()}." in output
        assert [*map(int, re.findall(r"element (\d+)", output))] == [*np.flatnonzero(wrong)[:10]]
        monkeypatch.setattr("clproof.harness.repro.printing.check_of", lambda step: None)


def test_sequences_of_memory_calls_pass_as_they_did(warm):
    cases = drawn(sequences(list(SIDES), warm.device.base_alignment, 2), 12, 1)[-2:]
    for trace, outcome in (record(warm, [case]) for case in cases):
        assert (run(trace.steps).kind == "passed") == (not outcome.failures)


@needs_oclgrind
def test_a_graph_is_checked_step_by_step_on_any_driver(warm):
    cases = drawn(graph_cases("fp16", "image", chains=True), 10, 1)
    case = min((c for c in cases if len(c.model().graph.node) > 2), key=lambda c: c.onnx_bytes.size)
    steps = record(warm, [case])[0].steps
    assert sum(step.name == "expect_within" for step in steps) > 1
    assert run(steps, find_oclgrind(bundled())).kind == "passed"
    assert run([s for s in steps if s.name != "clEnqueueNDRangeKernel"]).kind == "failed"


def test_a_program_that_was_built_before_the_trace_is_in_it(warm):
    warm.run(pooling())
    assert run(record(warm, [pooling(guarding="fenced")])[0].steps).kind == "passed"


@pytest.mark.needs("cc")
def test_a_leak_shows_and_a_sound_driver_passes(warm, tmp_path):
    steps = record(warm, [SoakCase("image", 1 << 14, 40)])[0].steps
    assert run(steps).kind == "passed"
    with Reproducer(repro_files(steps, "")) as program:
        leaking = replace(bundled(), library=faulty_driver(tmp_path))
        assert "The process grows by" in program.run(leaking, 120, {"PLANTED": "leak"}).said


@pytest.mark.needs("cc")
def test_hostile_text_stays_text():
    files = repro_files(building(f"#error {HOSTILE}\n"), f"{HOSTILE}\n??/\n*\\\n/ int oops")
    assert re.fullmatch(rb"[ -~\n]*", files["repro.c"])
    assert files["repro.c"].index(b"*/") > files["repro.c"].index(b"int oops")
    one, two = np.array([1], "u1"), np.array([2], "u1")
    ran = run([Step("expect_equal", (HOSTILE, "u8", one, 0, 1, two, 1))])
    assert f"{HOSTILE}: element 0 is 0x01; allowed: 0x02" in ran.output
    with Reproducer(files) as program:
        subprocess.run(["cc", *STRICT, "-fsyntax-only", "repro.c"], cwd=program.folder, check=True)
        assert 'a */ b /* "c" <d>' in program.run(bundled(), 120).output


@pytest.mark.needs("cc")
def test_large_data_lies_beside_it():
    data = np.arange(5000, dtype="u4")
    steps = [Step("expect_equal", ("it", "u32", data, 0, 5000, data, 5000))]
    with Reproducer(repro_files(steps, "")) as program:
        assert (program.folder / "repro.c").stat().st_size < 20_000
        assert program.run(bundled(), 120).kind == "passed"
        (program.folder / "repro.bin").write_bytes(b"short")
        assert "repro.bin is missing" in program.run(bundled(), 120).said


def test_a_device_that_lacks_something_is_not_called_wrong():
    ran = run([Step("need_extension", ("cl_nobody_has_it",))])
    assert str(ran) == "cannot run: This device lacks cl_nobody_has_it."


@pytest.mark.parametrize(
    ("file", "options", "needed"),
    [
        ("activation", "-DT=half -DNATIVE_HALF=1", ["cl_khr_fp16"]),
        ("activation", "-DT=half -DHALF_STORAGE=1", []),
        ("math_image", "-DHALF_ARITHMETIC", ["cl_khr_fp16"]),
        ("extensions", "-DUSE_cl_khr_fp64=1", ["cl_khr_fp64"]),
    ],
)
def test_a_build_needs_the_extensions_that_its_options_enable(warm, file, options, needed):
    *needs, _, _ = with_needs(building(source(file), options), warm.device)
    assert [step.arguments[0] for step in needs] == needed


def test_runs_and_literals_add_up_to_the_data():
    random = np.random.default_rng(0)
    parts = [
        np.tile(random.integers(256, size=n), r) for n, r in [(3, 1), (4, 50), (1, 90), (7, 3)]
    ]
    data = np.concatenate(parts * 20).astype(np.uint8)
    found = list(pieces(data))
    assert any(values.size < count for _, count, values in found)
    assert (np.concatenate([np.resize(values, count) for _, count, values in found]) == data).all()


@pytest.mark.needs("cc", "/usr/include/CL/cl.h")
class TestWithKhronosHeaders:
    def test_the_declarations_are_theirs(self):
        # How commands are recorded depends on the header's version of cl_khr_command_buffer.
        calls = (call for call in CALLS.values() if not call.name.startswith("clCommand"))
        code = "#include <CL/opencl.h>\n" + "\n".join(map(prototype, calls))
        for name, value in BY_FULL_NAME.items():
            check = f'\n_Static_assert({name} == {value}, "{name}");\n'
            code += f"\n#ifdef {name}{check}#endif\n" if name.endswith("_KHR") else check
        command = ["cc", "-DCL_TARGET_OPENCL_VERSION=300", "-fsyntax-only", "-xc", "-"]
        subprocess.run(command, input=code.encode(), check=True)

    def test_replay_writes_one_that_builds_as_it_says(self, tmp_path):
        (defect,) = (defect for defect in known_defects() if defect.name == "pocl-short-image-rows")
        done = clproof("replay", defect.folder, "--triage", ".", cwd=tmp_path)
        assert (done.returncode, "repro.c: reproduced" in done.stdout) == (1, True), done.stdout
        command = re.search(r"Build: +(.*)", (tmp_path / "repro.c").read_text())[1]
        subprocess.run(command.split(), cwd=tmp_path, check=True)
        for name, status in (("PORTABLE", 1), ("no such device", 3)):
            environment = {"OCL_ICD_VENDORS": bundled().library, "POCL_CACHE_DIR": str(tmp_path)}
            assert subprocess.run([tmp_path / "a.out", name], env=environment).returncode == status
