"""Whole runs with faults planted in the kernels: each must come out as a small, true finding."""

import os
import shlex
import signal
import subprocess
import time

import numpy as np
import onnx
import onnxruntime
import psutil
import pytest

from clproof.harness.saved import load_cases
from support import CLPROOF, clproof, junit_in, plant, processes_marked, results_in

SOFTMAX_START = "    float peak = -INFINITY, sum = 0.0f;\n    for (int i = 0;"
ENDLESS = "    while (length == 3) ((volatile global T *)y)[0] = 0;\n" + SOFTMAX_START
POOL_START = "    int plane = get_group_id(0);\n"
WILD_WRITE = "    if (area > 20) *(volatile global int *)(size_t)area = 1;\n"


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """One run under xdist with a wrong kernel, a segfault, a hang and two faults in one op."""
    folder = tmp_path_factory.mktemp("faulty")
    kernels = folder / "kernels"
    plant(
        kernels,
        "activation",
        "relu, 1, larger(a, ZERO)",
        "relu, 1, (Scalar)0.5f != 0 && count > 5 ? a : larger(a, ZERO)",
    )
    plant(kernels, "pool", POOL_START, POOL_START + WILD_WRITE)
    plant(kernels, "normalization", SOFTMAX_START, ENDLESS)
    plant(kernels, "activation", "alpha * a + beta", "0.2f * a + 0.5f")
    ops = "Relu GlobalAveragePool Softmax Sigmoid HardSigmoid Unsqueeze"
    chosen = " or ".join(f"generated[{op}-fp32-buffer]" for op in ops.split())
    done = clproof(
        *("run", "-k", chosen, "-n", 2, "--seed", 5, "--timeout", 15),
        cwd=folder,
        CLPROOF_KERNEL_DIR=kernels,
        CLPROOF_TEST_MARK=folder,
    )
    return folder, done


def _only_finding(folder, subject):
    (finding,) = [f for f, _ in results_in(folder).findings().values() if f.subject == subject]
    (case,) = load_cases(folder / "clproof-results" / "findings" / finding.name)
    return finding, case, junit_in(folder)[finding.name]


@pytest.mark.xdist_group("faulty")
class TestOneRunWithFaults:
    def test_the_run_fails_and_names_the_device_first_and_last(self, faulty):
        folder, done = faulty
        assert done.returncode == 1, done.stdout + done.stderr
        first, *_, last = done.stdout.splitlines()
        assert results_in(folder).run.device.name in first
        assert results_in(folder).run.device.name in last
        assert all(name in done.stdout for name in results_in(folder).findings())

    def test_each_finding_is_shown_once_before_the_summary(self, faulty):
        folder, done = faulty
        live = done.stdout.partition("\nUses")[0].splitlines()
        names = [line.split(": ")[1] for line in live if line.startswith("  found: ")]
        assert sorted(names) == list(results_in(folder).findings())

    def test_no_bug_report_has_a_path_of_the_users(self, faulty):
        texts = [path.read_text() for path in faulty[0].rglob("bug-report.md")]
        assert texts
        assert not [text for text in texts if faulty[0].name in text or "/tmp/" in text]

    def test_the_other_tests_still_run(self, faulty):
        cases = junit_in(faulty[0])
        for name in ("generated[Sigmoid-fp32-buffer]", "generated[Unsqueeze-fp32-buffer]"):
            assert [child.tag for child in cases[name]] == ["system-out"]

    def test_no_process_is_left(self, faulty):
        assert processes_marked(faulty[0]) == []

    def test_a_wrong_kernel_is_a_shrunk_failure(self, faulty):
        finding, case, junit = _only_finding(faulty[0], "Relu")
        assert finding.name == "ops-Relu-fp32-relu-wrong-value"
        assert 6 <= case.inputs[0].data.size <= 8
        assert (finding.hits, finding.tries) == (5, 5)
        failure = junit.find("failure")
        assert failure.get("type") == "undetermined"
        assert "allowed: exactly 0" in failure.get("message")
        for part in ("Rule:", "pthread", "Driver:  3.0", "-DT=float", "replay clproof-results/"):
            assert part in failure.text

    def test_a_segfault_is_a_shrunk_error(self, faulty):
        finding, case, junit = _only_finding(faulty[0], "GlobalAveragePool")
        assert finding.name == "ops-GlobalAveragePool-fp32-global_average_pool-SIGSEGV"
        assert 21 <= case.inputs[0].data.size <= 32
        assert "last OpenCL call: clEnqueue" in junit.find("error").get("message")

    def test_a_hang_is_a_shrunk_error(self, faulty):
        finding, case, junit = _only_finding(faulty[0], "Softmax")
        assert finding.name == "ops-Softmax-fp32-softmax_serial-hang"
        assert case.inputs[0].data.size == 3
        assert junit.find("error").get("type") == "undetermined"

    def test_two_faults_of_one_op_and_one_signature_are_both_reported(self, faulty):
        root = faulty[0] / "clproof-results" / "findings"
        cases = [load_cases(folder)[0] for folder in root.glob("ops-HardSigmoid-*")]
        assert sorted(list(case.attributes) for case in cases) == [["alpha"], ["beta"]]

    def test_the_printed_command_replays_a_finding(self, faulty):
        folder = faulty[0]
        text = (
            folder / "clproof-results/findings/ops-Relu-fp32-relu-wrong-value/finding.txt"
        ).read_text()
        command = shlex.split(text.partition("Replay:")[2])
        planted = {**os.environ, "CLPROOF_KERNEL_DIR": str(folder / "kernels")}
        again = subprocess.run(command, cwd=folder, env=planted, capture_output=True, text=True)
        assert (again.returncode, "allowed: exactly 0" in again.stdout) == (1, True)
        assert subprocess.run(command, cwd=folder, capture_output=True).returncode == 0

    def test_another_engine_can_run_a_finding(self, faulty):
        folder = faulty[0] / "clproof-results/findings/ops-Relu-fp32-relu-wrong-value"
        onnx.checker.check_model(folder / "model.onnx", full_check=True)
        x, y = (
            onnx.numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/{name}_0.pb"))
            for name in ("input", "output")
        )
        (got,) = onnxruntime.InferenceSession(folder / "model.onnx").run(None, {"x0": x})
        np.testing.assert_array_equal(got, y)


def test_a_common_crash_does_not_hide_a_rarer_wrong_value(tmp_path):
    wild = "    if (width == 2) *(volatile global int *)(size_t)width = 1;\n    int from"
    plant(tmp_path / "k", "movement", "    int from", wild)
    plant(tmp_path / "k", "movement", "offset + column", "(offset > 8 ? 8 : offset) + column")
    clproof(
        "run",
        "-k",
        "generated[Concat-fp16-buffer]",
        "-n",
        1,
        "--seed",
        1,
        cwd=tmp_path,
        CLPROOF_KERNEL_DIR="k",
    )
    rules = {finding.rule for finding, _ in results_in(tmp_path).findings().values()}
    assert rules == {"SIGSEGV", "unwritten"}


def _spinning(mark):
    for process in processes_marked(mark):
        try:
            if "serve()" in " ".join(process.cmdline()) and process.cpu_times().user > 4:
                return True
        except psutil.Error:
            pass
    return False


def _wait_for(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.2)
    return condition()


@pytest.mark.parametrize(
    ("number", "workers", "whole_group"),
    [
        (signal.SIGINT, 2, True),
        (signal.SIGINT, 1, True),
        (signal.SIGTERM, 2, False),
        (signal.SIGKILL, 2, False),
    ],
)
def test_stopping_a_run_in_a_hang_leaves_no_process(tmp_path, number, workers, whole_group):
    plant(tmp_path / "k", "normalization", SOFTMAX_START, ENDLESS)
    chosen = "generated[Concat-fp16-buffer] or generated[Softmax-fp32-buffer]"
    run = subprocess.Popen(
        [*CLPROOF, "run", "-k", chosen, "-n", str(workers), "--seed", "5", "--timeout", "600"],
        cwd=tmp_path,
        env={**os.environ, "CLPROOF_KERNEL_DIR": "k", "CLPROOF_TEST_MARK": str(tmp_path)},
        stdout=subprocess.DEVNULL,
        start_new_session=True,
        # A shell starts background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        assert _wait_for(lambda: _spinning(tmp_path) and results_in(tmp_path).tests, 120)
        (os.killpg if whole_group else os.kill)(run.pid, number)
        status = run.wait(60)
        assert _wait_for(lambda: not processes_marked(tmp_path), 30)
    finally:
        for process in processes_marked(tmp_path):
            process.kill()
    assert [test.name for test in results_in(tmp_path).tests] == [
        "ops/generated[Concat-fp16-buffer]"
    ]
    if number != signal.SIGKILL:
        assert status == 130
        stopped = junit_in(tmp_path)["run-finished"].find("error")
        assert stopped.get("message") == "the run was stopped after 1 of 2 tests"
