"""A planted fault is one cause, in whichever suites it shows, and two are two."""

import json
import os
import subprocess

import pytest

from drivers import DRIVERS
from faults import layer
from planted_causes import FAULTS, PAIRS, together
from support import CLPROOF, results_in

DRIVER = os.environ.get("CLPROOF_TEST_DRIVER", "intel")


@pytest.mark.parametrize("names", [*((name,) for name in FAULTS), *PAIRS], ids="+".join)
def test_each_fault_is_one_cause(names, tmp_path):
    fault = together(*names)
    ran = subprocess.run(
        [*DRIVERS[DRIVER](), *CLPROOF, "run", "--seed", "1", "-k", fault.tests],
        cwd=tmp_path,
        env=os.environ | fault.variables(layer("transfers", tmp_path), tmp_path),
        capture_output=True,
        text=True,
    )
    print(ran.stdout, ran.stderr)
    summary = json.loads((tmp_path / "clproof-results/summary.json").read_text())
    new = [cause["findings"] for cause in summary["causes"] if not cause["known"]]
    assert len(new) == len(names)
    failed = [test for test in results_in(tmp_path).tests if test.findings]
    assert len(failed) > len(names)
