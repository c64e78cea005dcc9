"""`git bisect run clproof replay --bisect` on a repository whose commits build a driver's layer."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from commanding import state_of

from clproof.engine.devices.icd import WITH_ALL_LAYERS
from support import CLPROOF, clproof, need, results_in

LAYER = Path(__file__).parent / "faults" / "layer.c"
BUILD = f"cc -shared -fPIC -I. -DGROUP='\"driver.c\"' {shlex.quote(str(LAYER))} -o layer.so"
# It fails under the same signature as a known defect of the bundled driver, and in the same case.
WRONG_TANH = r"""setenv("PLANTED_PRELUDE", "#undef tanh\n"
    "#define tanh(x) (isinf(x) ? (x) : _cl_tanh(x))", 1);"""
CRASH_ON_OPENING = "calls->clCreateContext = (void *)abort;"
UNLOADABLE = "void not_written_yet(void); not_written_yet();"
COPY = """
#include <unistd.h>
static cl_int copy(cl_command_queue queue, cl_mem from, cl_mem to, size_t source, size_t target,
                   size_t size, cl_uint waits, const cl_event *list, cl_event *event) {
    %s
    return right.clEnqueueCopyBuffer(queue, from, to, source, target, size, waits, list, event);
}
"""

pytestmark = pytest.mark.needs("cc", "/usr/include/CL/cl.h")


@pytest.fixture(autouse=True)
def _with_the_layer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"OPENCL_LAYERS": str(tmp_path / "layer.so"), **WITH_ALL_LAYERS}.items():
        monkeypatch.setenv(name, value)


def write_driver(statements="", copy=""):
    if copy:
        statements += "calls->clEnqueueCopyBuffer = copy;"
    plant = f"static void plant(cl_icd_dispatch *calls) {{ {statements} }}\n"
    Path("driver.c").write_text((COPY % copy if copy else "") + plant)


def build(statements="", copy=""):
    write_driver(statements, copy)
    subprocess.run(BUILD, shell=True, check=True)


def git(*words):
    who = "-c", "user.name=A developer", "-c", "user.email=developer@example.org"
    unset = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
    done = subprocess.run(
        [need("git"), *who, *words], env=os.environ | unset, capture_output=True, text=True
    )
    print(done.stdout, done.stderr)
    return done


def found(tmp_path, test, *words):
    ran = clproof("run", "--seed", 1, "-n", 1, "--cases", 4, "-k", test, *words, cwd=tmp_path)
    assert ran.returncode == 1, ran.stdout + ran.stderr
    return results_in(tmp_path)


def test_git_finds_the_commit(tmp_path):
    history = [""] * 9 + [WRONG_TANH] * 3
    history[4:7] = CRASH_ON_OPENING, UNLOADABLE, CRASH_ON_OPENING
    git("init")
    for number, statements in enumerate(history):
        write_driver(f"/* {number} */ {statements}")
        git("add", "driver.c")
        git("commit", "-m", f"Change {number}")
    subprocess.run(BUILD, shell=True, check=True)
    results = found(tmp_path, "function[tanh-float] or known[pocl-tanh-of-infinity]")
    assert "pocl-tanh-of-infinity" in results.known()
    before = state_of(tmp_path / "clproof-results")
    step = f"{BUILD} || exit 125; exec {shlex.join(CLPROOF)} replay --bisect"

    git("bisect", "start", "HEAD", "HEAD~11")
    assert git("bisect", "run", "sh", "-c", f"{step} no-such-folder").returncode
    assert len(re.findall(r"^git bisect (good|bad|skip)", git("bisect", "log").stdout, re.M)) == 0
    assert not git("bisect", "run", "sh", "-c", f"{step} clproof-results").returncode
    log = git("bisect", "log").stdout
    assert re.search(r"first bad commit: .* Change 9$", log, re.M)
    assert "# skip: " in log
    assert "# good: " in log
    assert state_of(tmp_path / "clproof-results") == before


def test_a_hang_is_not_waited_out_and_a_new_crash_is_not_taken_for_it(tmp_path):
    build(copy="for (;;) pause();")
    found(tmp_path, "memory/call[CopyBuffer]", "--timeout", 5, "--cases", 1)
    record = tmp_path / "clproof-results" / "results.jsonl"
    # The command's own time limit is less than this.
    record.write_text(record.read_text().replace('"timeout":5.0', '"timeout":5000.0'))
    for copy, status in ("for (;;) pause();", 1), ("abort();", 125), ("", 0):
        build(copy=copy)
        done = clproof("replay", "--bisect", "--via", "local", "clproof-results", cwd=tmp_path)
        assert done.returncode == status, done.stdout + done.stderr


def test_a_fault_of_one_process_in_eight_is_not_called_fixed(tmp_path):
    def crash_in_one_of(count):
        return f"""static int counted; FILE *file = fopen("{tmp_path}/processes", "a");
            if (!counted++ && fputc('.', file) && ftell(file) % {count} == 1) fflush(file), abort();
            fclose(file);"""

    build(copy=crash_in_one_of(4))
    results = found(tmp_path, "memory/call[CopyBuffer]", "--cases", 1)
    assert [finding.flaky for finding, _ in results.findings().values()] == [True]
    build(copy=crash_in_one_of(8))
    (tmp_path / "processes").write_text(".")
    assert clproof("replay", "--bisect", "clproof-results", cwd=tmp_path).returncode == 1
