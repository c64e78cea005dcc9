"""How severe a failure and a known defect are."""

from typing import get_args

import numpy as np
import pytest

from clproof.conformance.strategies.memory.invalid import SPOILERS
from clproof.harness.cases.op import Input, Observed, OpCase
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Signature
from clproof.harness.core.settings import PROFILES
from clproof.harness.core.severity import severity_of
from clproof.harness.isolation.replies import interpret
from clproof.harness.results import upgrades
from clproof.harness.results.known import known_defects
from clproof.harness.saved import load_cases
from clproof.harness.search.search import Search
from clproof.reference.oracle import is_slight
from clproof.reference.order.script import Mistake

WRONG, CRASH, REFUSED = "silent wrong result", "crash or hang", "valid call refused"
ACCEPTED = "invalid call accepted"


@pytest.mark.parametrize(
    ("signature", "fatal", "due"),
    [
        ("clEnqueueCopyBuffer valid wrong-bytes", False, WRONG),
        ("clEnqueueCopyBuffer valid SIGSEGV", True, CRASH),
        ("clEnqueueCopyBuffer valid CL_INVALID_VALUE", True, REFUSED),
        ("clEnqueueCopyBuffer overlap SIGSEGV", True, ACCEPTED),
        ("clEnqueueCopyBuffer overlap stray-write", False, ACCEPTED),
        ("clEnqueueNDRangeKernel empty SIGSEGV", True, CRASH),
        ("options build not-refused", False, ACCEPTED),
        ("Conv fp32 variance", False, "accuracy"),
    ],
)
def test_a_signature_gives_the_severity_in_an_older_record_too(signature, fatal, due):
    signature = Signature(*signature.split())
    assert severity_of(signature, fatal=fatal) == due
    line = {"record": "test", "findings": [{**signature._asdict(), "fatal": fatal}]}
    assert upgrades.record_line(line)["findings"][0]["severity"] == due


def test_an_older_records_known_defect_gets_its_severity():
    known = {"pocl-tanh-of-infinity": {}, "since-removed": {}}
    line = upgrades.record_line({"record": "test", "findings": [], "known": known})
    assert line["known"] == {"pocl-tanh-of-infinity": {"severity": "accuracy"}, "since-removed": {}}


def test_a_crash_of_any_invalid_call_harms_no_valid_program():
    for reason in {*get_args(Mistake), *(reason for each in SPOILERS.values() for reason in each)}:
        assert severity_of(Signature("clCall", reason, "SIGSEGV"), fatal=True) == ACCEPTED


@pytest.mark.parametrize(
    ("got", "low", "high", "dtype", "due"),
    [
        (1 + 2**-12, 1, 1, "f4", True),
        (1 + 2**-11, 1, 1, "f4", False),
        (1 + 2**-5, 1, 1, "f2", True),
        (1 + 2**-4, 1, 1, "f2", False),
        (0.0, 1e-40, 1e-40, "f4", True),
        (0.0, 1e-30, 1e-30, "f4", False),
        (-0.0, 0.0, 0.0, "f4", True),
        (3e-6, -1e-6, 1.5e-6, "f4", True),
        (1.0, 2.0, np.inf, "f4", False),
        (np.inf, 65504, 65504, "f2", False),
        (65504, np.inf, np.inf, "f2", False),
        (np.nan, 0, 0, "f4", False),
        (0.0, np.nan, np.nan, "f4", False),
        (100001, 100000, 100000, "i4", False),
    ],
)
def test_the_line_between_inaccurate_and_wrong(got, low, high, dtype, due):
    assert is_slight(*map(np.array, (got, low, high)), np.dtype(dtype)) == due


def test_the_worst_element_and_the_worst_case_decide(sound, monkeypatch):
    def run(case, *_):
        x = case.inputs[0].data
        reply = Observed([np.where(x > 5, 0, x * np.float32(1.00001))], [])
        return interpret(case, reply, sound.device, Breadcrumbs(), "", ())

    near, far = (OpCase("Relu", 21, [Input(np.array(x, "f4"))]) for x in ([1], [1, 9]))
    (failure,) = run(near).failures.values()
    monkeypatch.setattr(sound, "run", run)
    search = Search(sound, PROFILES["quick"], lambda outcome: None)
    search.check([near])
    assert search.severity(failure) == "accuracy"
    search.check([far])
    assert search.severity(failure) == WRONG


def test_a_defects_effect_is_the_worst_of_its_matches():
    assert [d.name for d in known_defects() if d.severity != d.as_matched] == [
        # What it matches of `misordered` is a refusal that comes only while commands race.
        "nvidia-sub-buffer-migrated-to-host",
        # Only PoCL 3.1 aborts on it.
        "pocl-3-no-queries-of-1d-buffer-images",
    ]


def test_the_saved_case_of_a_built_ins_defect_is_as_severe_as_it_states(sound):
    for defect in known_defects():
        if defect.suite == "math" and defect.applies_to(sound.device):
            failures = sound.run(load_cases(defect.folder)[-1]).failures.values()
            assert {failure.severity for failure in failures} <= {defect.severity}, defect.name
