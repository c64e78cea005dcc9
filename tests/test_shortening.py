"""What is cut from a repro.c changes nothing on a sound driver, and never hides the fault."""

import re
import subprocess
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest

from clproof.engine.opencl.trace import CONTEXT, QUEUE, Ref, Step
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Signature
from clproof.harness.core.outcome import Failure
from clproof.harness.repro.c_text import WIDTH
from clproof.harness.repro.cutting import CUTTERS, cut_by, with_data_from_the_start, without_waits
from clproof.harness.repro.printing import repro_files
from clproof.harness.repro.pruning import pruned
from clproof.harness.repro.shortening import shortened
from clproof.harness.repro.specialising import with_chosen_cases
from clproof.harness.repro.support import with_notes
from clproof.kernels import source
from clproof.reference.language.preprocessing import preprocessed
from planting import HOSTILE, building, bundled

BUFFER, HOST, EVENT = Ref(10), Ref(11), Ref(12)


def tokens(text):
    return " ".join(re.findall(r"\w+|\S", text))


@pytest.mark.parametrize(
    ("file", "kernel", "options"),
    [
        ("activation", "gelu", "-DT=float"),
        ("activation", "image_elu", "-DT=half -DHALF_STORAGE=1 -DIMAGES=1 -DFUSED=1"),
        ("pool", "global_average_pool", "-DT=float -DLOWEST=-INFINITY -DLANES=64"),
        ("conv", "conv_strips", "-DT=float -DSTRIP_ROWS=6 -DWIDTH=16 -DSTRIP_HEIGHT=6"),
        ("math_convert", "apply", "-DTYPE=float -DRESULT=int -DFORMS=2"),
    ],
)
def test_a_pruned_source_expands_to_the_same_functions(file, kernel, options):
    text = pruned(whole := source(file), options, [kernel])
    own, theirs = (tokens(preprocessed(each, options)) for each in (text, whole))
    assert re.findall(r"kernel (?:__attribute__ .*? )?void (\w+)", own) == [kernel]
    assert all(part in theirs for part in re.split("(?<=[;}]) ", own))
    assert "#if" not in text
    assert text.count("\n") < 0.7 * whole.count("\n")


def test_what_a_driver_may_define_is_left_to_it():
    text = (
        "#ifdef M_PI_H\n#define A 1\n#else\n#define A 2\n#endif\n"
        "#if A == 1\nconstant int b = 3;\n#endif\nkernel void k(global int *y) { *y = A + b; }\n"
    )
    assert pruned(f"int unused(void) {{ return 1; }}\n{text}", "", ["k"]) == text


@pytest.mark.parametrize(
    ("start", "value", "kept"),
    [("", 1, "5"), ("", 2, "6 7"), ("", 4, "5 6 7 8"), ("", 9, "5 6 7 8"), ("n++;", 1, "5 6 7 8")],
)
def test_a_switch_keeps_all_that_can_run(start, value, kept):
    cases = "case 1: *y = 5; break;\ncase 2: *y = 6;\ncase 3: *y = 7; break;\n"
    cases += "case 4: if (*y) break;\n*y = 8;\n"
    text = f"kernel void k(global int *y, int n) {{\n{start}switch (n) {{\n{cases}}}\n}}\n"
    assert " ".join(re.findall(r"= (\d)", with_chosen_cases(text, "", "k", {1: value}))) == kept


def transfers(data, blocking=1):
    return [
        Step("clCreateBuffer", (CONTEXT, 1, 4, None), BUFFER),
        Step("clEnqueueWriteBuffer", (QUEUE, BUFFER, 1, 0, 4, data, 0, None, None)),
        Step("host_memory", (4, 0), HOST),
        Step("clEnqueueReadBuffer", (QUEUE, BUFFER, blocking, 0, 4, HOST, 0, None, EVENT)),
        Step("clWaitForEvents", (1, (EVENT,))),
        Step("clReleaseMemObject", (BUFFER,)),
        Step("expect_equal", ("it", "u32", HOST, 0, 1, np.array([7], "u4"), 1)),
    ]


def test_a_wait_stays_where_the_host_would_look_too_early():
    for blocking in (0, 1):
        names = [step.name for step in without_waits(transfers(np.array([7], "u4"), blocking))]
        assert ("clWaitForEvents" in names) == (not blocking)


def test_a_kernel_and_its_release_stay_where_a_later_build_depends_on_them():
    created, built = building("kernel void k() {}\n")
    made = Step("clCreateKernel", (created.gives, "k"), BUFFER)
    valid = [created, built, made, Step("clReleaseKernel", (BUFFER,)), built]
    invalid = [created, built, made, replace(built, refusal="it has a kernel")]
    for steps in (valid, invalid):
        assert cut_by(steps) == steps
    assert cut_by([*valid[:-1], made]) == valid[:3]


@pytest.mark.needs("cc")
def test_a_cut_that_hides_the_fault_is_not_made(monkeypatch, tmp_path):
    (tmp_path / "shim.c").write_text("int clEnqueueWriteBuffer(void) { return 0; }")
    subprocess.run(["cc", "-shared", "-fPIC", "shim.c", "-o", "shim.so"], cwd=tmp_path, check=True)
    device = bundled()
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "shim.so"))
    failure = Failure(
        Signature("a", "b", "wrong-value"), "", "", "driver", False, Breadcrumbs(), ""
    )
    short = shortened(transfers(np.array([7], "u4")), failure, device, 120)
    assert set(CUTTERS) - set(short.cutters) == {with_data_from_the_start}
    assert [step.name for step in short.steps if step.function.is_opencl] == [
        "clCreateBuffer",
        "clEnqueueWriteBuffer",
        "clEnqueueReadBuffer",
    ]


def test_triage_builds_the_readers_program_with_nothing_but_notes_added():
    steps = [Step("need_extension", ("cl_a",)), *building(HOSTILE * 9, "-D" + "x" * 200)]
    plain = repro_files([*steps, *transfers(np.array([7], "u4"))], HOSTILE * 9)["repro.c"].decode()
    assert max(map(len, plain.splitlines())) <= WIDTH
    assert "note_" not in plain
    noting = with_notes(plain).replace((files("clproof.harness.repro") / "notes.h").read_text(), "")
    notes = r"if \([^()]*\) note_call\(.*\);|note_\w+\([^()]*\)(,|;| &&)|checks_begun\+\+,"
    assert noting.count("note_") > 5
    assert tokens(re.sub(notes, "", noting).replace("say(", "printf(")) == tokens(plain)
