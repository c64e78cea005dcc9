"""Findings share a cause on evidence, and never because they look alike."""

from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace

from clproof.harness.cases.math.builtin import BuiltinCase
from clproof.harness.cases.op import Input, OpCase
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Signature
from clproof.harness.core.outcome import HANG, Failure, Outcome
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.results.causes import causes
from clproof.harness.results.known import known_defects
from clproof.harness.results.placing import Placing, grouped
from clproof.harness.saved import load_cases
from clproof.harness.search.confirm import Confirmed
from clproof.harness.triage import inquiry
from clproof.harness.triage.cures import Cures
from clproof.harness.triage.leads import Lead, Leads
from clproof.harness.triage.placing import Placed, missing_check, place
from faults import Fault, layer
from records import failing, run_of


def names(**placings):
    return sorted(sorted(group) for _, group in grouped(placings))


def call(name, *traits, manner=""):
    return Placing((name,), manner, traits)


def test_findings_without_evidence_stand_alone():
    assert names(a=Placing(), b=Placing()) == [["a"], ["b"]]


def test_a_built_in_and_what_vanishes_without_it_are_one_cause():
    found = names(probe=call("exp"), op=Placing(("exp",)), other=Placing(("log",)))
    assert found == [["op", "probe"], ["other"]]


def test_a_refusal_is_not_the_wrong_result_of_the_same_call():
    assert len(names(a=call("copy"), b=call("copy", manner="CL_INVALID_VALUE"))) == 2


def test_one_call_that_fails_under_unrelated_conditions_has_two_causes():
    found = names(a=call("copy", "sub"), b=call("copy", "array"), c=call("copy", "sub", "same"))
    assert found == [["a", "c"], ["b"]]


def test_a_missing_check_is_one_cause_for_each_mistake_and_kind_of_memory():
    checks = [
        ("clEnqueueReadImage", "outside-image"),
        ("clEnqueueMapImage", "outside-image"),
        ("clEnqueueCopyImage", "overlap"),
        ("clEnqueueCopyBuffer", "overlap"),
        ("clEnqueueMapBuffer", "overlap"),
        ("clEnqueueMapImage", "overlap"),
    ]
    found = names(**{str(at): call(missing_check(*each)) for at, each in enumerate(checks)})
    assert found == [["0", "1"], ["2"], ["3"], ["4", "5"]]


def test_a_wrong_pitch_of_any_map_does_not_explain_a_wrong_pointer_of_some():
    pitch = Placing(("map",), "", (), "map-pitch")
    pointer = Placing(("map",), "", ("array",), "map-pointer")
    assert names(a=pitch, b=pointer, c=call("map", "array")) == [["a"], ["b", "c"]]


def test_a_finding_with_two_culprits_joins_no_causes():
    found = names(a=call("copy"), b=call("fill"), both=Placing(("copy", "fill")))
    assert sorted(map(len, found)) == [1, 2]


def test_the_reduced_call_decides_between_two_culprits():
    either = Placing(("non-blocking", "write"))
    assert len(names(a=either, b=either, probe=call("write"))) == 1


@pytest.mark.parametrize(
    ("culprit", "of_call", "of_op", "due"),
    [
        ("exp", ["fp32"], ["images"], ("fp32",)),
        ("exp", ["relaxed maths"], ["fp32"], ("fp32",)),
        ("exp", ["fp32"], ["fp16 storage", "images"], ("fp32", "fp16 storage")),
        ("clEnqueueCopyBuffer", ["buffers"], ["fp16 storage"], ("buffers",)),
        ("clEnqueueMapBuffer", ["mapping"], ["buffers"], ("mapping",)),
    ],
)
def test_an_op_adds_no_kind_of_use_that_the_bare_call_does_without(culprit, of_call, of_op, due):
    tests = failing("Exp"), failing("Sigmoid")
    for test, placing, uses in zip(
        tests, (call(culprit), Placing((culprit,))), (of_call, of_op), strict=True
    ):
        test.findings = [replace(test.findings[0], placing=placing, uses=uses)]
    assert [cause.uses for cause in causes(run_of(*tests))] == [due]


def test_a_smaller_finding_of_the_same_name_shows_what_a_cause_does_without():
    def met(uses, culprit="clEnqueueFillImage", brief=True):
        return failing("Relu", placing=call(culprit), uses=uses, brief=brief)

    first = met(["images", "several queues"], brief=False)
    assert causes(run_of(first, met(["images"])))[0].uses == ("images",)
    assert causes(run_of(first, met(["images"], "exp")))[0].uses == ("images", "several queues")


def test_workers_share_their_leads(tmp_path):
    one, other = (Leads(str(tmp_path / "leads")) for _ in range(2))
    assert not other.culprits()
    one.add(lead := Lead("first", Placing(("exp",)), "undetermined"))
    assert other.standing_for(Placing(("exp",)), probe=False) == lead
    assert not other.standing_for(call("exp"), probe=True)
    assert not other.standing_for(Placing(("log",)), probe=False)


def test_a_finding_whose_tries_got_no_answer_says_so():
    def failure(rule):
        return Failure(Signature("Exp", "fp32", rule), "", "", "driver", True, Breadcrumbs(), "")

    def placed(rule):
        tried = failure(rule)
        outcome = Outcome(Breadcrumbs(), failures={tried.signature: tried})
        confirmed, result = Confirmed((op("Exp", [1]),), failure("SIGSEGV"), "", 5, 5), Placed()
        place(result, confirmed, Cures(confirmed, SimpleNamespace(run=lambda *_: outcome), 99), ())
        return result.rows

    assert placed(HANG.name) == [("Workarounds", "3 of the tries took too long")]
    assert placed("SIGABRT") == []


def test_a_kernel_whose_only_trigger_is_a_built_in_goes_with_that_built_in():
    defect = next(d for d in known_defects() if d.name == "rusticl-abort-on-write-imageh")
    case = load_cases(defect.folder)[-1]
    cures = SimpleNamespace(
        candidates=list,
        among=lambda *_: iter(()),
        search=lambda _: iter(()),
        vanishes=lambda change: change(case) == case.without("write-imageh"),
        unanswered=0,
    )
    crash = Failure(Signature("kernel", "launch", "SIGABRT"), "", "", "", True, Breadcrumbs(), "")
    place(placed := Placed(), Confirmed((case,), crash, "", 5, 5), cures, ())
    assert placed.placing.culprits == ("write_imageh",)


def op(name, *values):
    return OpCase(name, 22, [Input(np.array(each, np.float32)) for each in values], {})


def probe(function, *rows):
    return BuiltinCase(function, [""], [1], np.array(rows, np.float32))


@pytest.fixture
def placed(tmp_path, monkeypatch):
    def run(fault, *cases):
        for name, value in fault.variables(layer("transfers", tmp_path), tmp_path).items():
            monkeypatch.setenv(name, value)
        deep = inquiry.Triaged("driver", [], "", {})
        monkeypatch.setattr(inquiry._Inquiry, "conclude", lambda self, name: deep)
        leads, found = Leads(), []
        with Supervisor("bundled", timeout=240) as supervisor:
            for case in cases:
                failure, *_ = supervisor.run(case).failures.values()
                confirmed = Confirmed((case,), failure, "", 5, 5)
                found.append(inquiry.triage(confirmed, supervisor, str(len(found)), 3000, leads))
        return [(*each.placing.culprits, each.brief) for each in found]

    return run


def test_two_faults_in_one_file_of_kernels(placed):
    fault = Fault("", "", "", source=(r"\b(exp|sqrt)\(", r"1.01f * \1("))
    found = placed(fault, op("Exp", [1]), op("Sqrt", [2]), probe("exp", [1]), op("Sigmoid", [1]))
    assert found == [("exp", False), ("sqrt", False), ("exp", True), ("exp", True)]


def test_a_probe_that_meets_a_faulty_transfer_does_not_blame_its_built_in(placed):
    found = placed(Fault("write-misses-last-word", "", ""), probe("exp", [1] * 7))
    assert found == [("clEnqueueWriteBuffer", False)]


def test_a_built_in_is_not_blamed_for_the_load_before_it(placed):
    swapped = Fault("", "", "", source=(r"vload2\(i, x\)", r"\0.yx"))
    case = BuiltinCase("fabs", [""], [2], np.array([[1, 2]], np.float32))
    assert placed(swapped, case) == [("vloadn", False)]


def test_flushed_denormals_are_one_cause_only_if_a_product_has_them(placed):
    root = probe("sqrt", [2.0**-140])
    everywhere = Fault("", "", "", options=("(.+)", r"-cl-denorms-are-zero \1"))
    assert placed(everywhere, root) == [("the device's claim of denormals", False)]


def test_a_built_in_that_alone_flushes_denormals_is_its_own_cause(placed):
    alone = Fault("", "", "", source=(r"\bsqrt\(", "0 * sqrt("))
    assert placed(alone, probe("sqrt", [2.0**-140])) == [("sqrt", False)]
