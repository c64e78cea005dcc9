"""A signal ends a command even where Python drops the exception that it raises."""

import subprocess
import sys

from clproof.harness.core.suites import pytest_arguments

SCRIPT = """
import sys, pytest
from clproof.harness.core.interrupts import heeding_signals
with heeding_signals():
    sys.exit(pytest.main(sys.argv[1:]))
"""
TEST = """
import gc, signal, time
def test_it():
    gc.callbacks.append(lambda *_: gc.callbacks.pop() and signal.raise_signal(signal.SIGTERM))
    gc.collect()
    time.sleep(20)
"""


def test_a_signal_during_a_collection_ends_a_run(tmp_path):
    (test := tmp_path / "test_it.py").write_text(TEST)
    settings = [each for each in pytest_arguments([], "") if each.startswith("--config-file")]
    command = [sys.executable, "-c", SCRIPT, *settings, f"--confcutdir={tmp_path}", test]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, "KeyboardInterrupt" in done.stdout) == (2, True)
