"""Epilogues in halves, on the two CPU drivers that have half arithmetic."""

import json
import os
import subprocess
import sys

import pytest

import half_epilogues
from drivers import DRIVERS
from support import CLPROOF, plant, results_in

FAULTS = {
    "conversions truncate": ("WIDTH), _rte)", "WIDTH), _rtz)"),
    "products of halves are an ULP off": (
        "a[j] = a[j] * b[j]",
        "a[j] = a[j] * b[j] * ALL(sizeof(Scalar) == 2 ? 1 + 0x1p-10f : 1)",
    ),
}


def _report(driver, head, layout, kernels=""):
    command = [*DRIVERS[driver](), sys.executable, half_epilogues.__file__, head, layout]
    environment = os.environ | {"CLPROOF_KERNEL_DIR": str(kernels)}
    return json.loads(subprocess.check_output(command, env=environment))


@pytest.mark.parametrize("driver", ["intel", "rusticl"])
@pytest.mark.parametrize(
    ("head", "layout"), [("Conv", "buffer"), ("Conv", "image"), ("Mul", "buffer")]
)
def test_every_link_is_right_and_rounds_to_halves(driver, head, layout):
    report = _report(driver, head, layout)
    assert (report["broken"], set(report["left"])) == ([], {0})


def test_an_epilogue_in_floats_keeps_what_halves_lose(tmp_path):
    plant(tmp_path, "epilogue", "defined(HALF_EPILOGUE)", "defined(HALF_ARITHMETIC)")
    assert _report("intel", "Conv", "image", tmp_path) == {"broken": [], "left": [1, 1]}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_halves_is_found(fault, tmp_path):
    plant(tmp_path, "epilogue", *FAULTS[fault])
    assert _report("intel", "Conv", "image", tmp_path)["broken"] == ["wrong-value"]


def test_fused_kernels_neither_crash_rusticl_nor_outlast_the_timeout(tmp_path):
    """It reads past an epilogue's table, and compiles wide vectors of halves for minutes."""
    chosen = "graphs/generated[chains-fp32-buffer] or graphs/epilogue[Conv-fp16-native-buffer]"
    run = [*CLPROOF, "run", "--seed", "32", "-k", chosen]
    subprocess.run([*DRIVERS["rusticl"](), *run], cwd=tmp_path, check=True)
    assert [test.status for test in results_in(tmp_path).tests] == ["passed"] * 2
