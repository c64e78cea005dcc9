"""On real drivers, workarounds for calls spoil no healthy case, and cure only their own faults."""

import os
import subprocess
import sys

import pytest

from call_workarounds import SUITES, cases_of, cures, passes, spoilt
from clproof.engine.opencl.loader import survey_at
from clproof.harness.cases.runtime.case import RuntimeCase
from clproof.harness.cases.runtime.workload import Chain
from clproof.harness.cases.worked_around import WorkedAroundCase
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.results.known import known_defects
from clproof.harness.workarounds.calls import EVERY
from drivers import DRIVERS
from faults import layer, transfers
from planting import bundled

SEED = int(os.environ.get("CLPROOF_TEST_SEED", "1"))
MEETING = {
    # pocl-sub-buffer-copy-crash
    "bundled": ["clEnqueueCopyBuffer"],
    "intel": [],
    # rusticl-rect-copy-takes-the-source-origin and rusticl-buffer-to-image-origin-twice
    "rusticl": ["clEnqueueCopyBuffer", "clEnqueueFillImage"],
}
"""For each driver, what is avoided by a substitute that can meet one of its known defects."""
_GROUPS = "several work-groups in one launch"
CURES = {
    "write-misses-last-word": ("buffers lifetime ops", "clEnqueueWriteBuffer"),
    "read-flips-last-byte": ("buffers ops", "clEnqueueReadBuffer"),
    "copy-misses-last-word": ("buffers lifetime", "clEnqueueCopyBuffer"),
    "fill-misses-odd-word": ("buffers lifetime", "clEnqueueFillBuffer"),
    "map-flips-last-byte": ("buffers lifetime", "clEnqueueMapBuffer"),
    "image-write-misses-last-row": ("images ops", "clEnqueueWriteImage"),
    "image-read-starts-at-even-row": ("images ops", "clEnqueueReadImage"),
    "copied-host-memory-loses-its-tail": ("buffers svm", "CL_MEM_COPY_HOST_PTR"),
    "sub-buffer-forgets-its-origin": ("buffers ops", "clCreateSubBuffer"),
    "vector-argument-loses-a-bit": ("ops", "arguments by value"),
    "launched-kernel-keeps-a-number": (
        "lifetime order",
        "a kernel that is used again",
        "arguments by value",
    ),
    "third-group-of-four-is-lost": ("buffers lifetime ops", _GROUPS, "a given local size"),
}
"""The cases that show each fault, what must cure it, and what else takes away what it needs."""


@pytest.mark.parametrize("suite", SUITES)
@pytest.mark.parametrize(
    ("driver", "via"), [*((each, "") for each in MEETING), ("bundled", "local")]
)
def test_healthy_cases_stay_healthy(driver, via, suite):
    subprocess.run([*DRIVERS[driver](), sys.executable, __file__, driver, via, suite], check=True)


def _stay_healthy(driver, via, suite):
    with Supervisor(survey_at(via).select(os.environ["CLPROOF_DEVICE"]), 120) as supervisor:
        cases = cases_of(suite, supervisor.device, 2, SEED)
        runs, found = spoilt(supervisor, cases, lambda each: each.avoids not in MEETING[driver])
    for workarounds, case, failure in found:
        print([each.advice for each in workarounds], case.describe(), failure.detail, sep="\n")
    assert runs or (driver, suite) == ("rusticl", "svm")
    assert not found


@pytest.mark.parametrize("fault", transfers.FAULTS, ids=lambda fault: fault.name)
def test_a_fault_vanishes_with_its_own_workaround(fault, tmp_path):
    suites, own, *related = CURES[fault.name]
    planted = fault.variables(layer("transfers", tmp_path), tmp_path)
    defects = [each for each in known_defects() if each.applies_to(bundled())]
    with Supervisor("embedded", 120, defects, environment=planted) as supervisor:
        for suite in suites.split():
            cases = cases_of(suite, supervisor.device, 6 if suite == "ops" else 60, SEED)
            case = next(each for each in cases if supervisor.run(each).failures)
            assert {own} <= cures(supervisor, case) <= {own, *related}, case.describe()


@pytest.mark.parametrize(
    ("fault", "avoids"),
    [("", "clCreateProgramWithBinary"), ("vector-argument-loses-a-bit", "arguments by value")],
)
def test_a_second_process_has_the_workarounds_and_their_programs(fault, avoids, tmp_path):
    planted = transfers.FAULTS[0].variables(layer("transfers", tmp_path), tmp_path)
    chain = Chain("a pool", (1, 3, 9, 11))
    chain.add("MaxPool", kernel_shape=[1, 3])
    case = RuntimeCase("second_process", [chain.workload("image")])
    workarounds = tuple(each for each in EVERY if each.avoids == avoids)
    with Supervisor("embedded", 300, environment=planted | {"PLANTED": fault}) as supervisor:
        assert passes(supervisor.run(WorkedAroundCase(case, workarounds)))
        assert not fault or supervisor.run(WorkedAroundCase(case)).failures


if __name__ == "__main__":
    _stay_healthy(*sys.argv[1:])
