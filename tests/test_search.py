"""Search, shrinking, confirmation and known defects, on cases that misbehave by design."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import pytest
from hypothesis import strategies as st

from clproof.conformance.strategies.memory import single_calls
from clproof.harness.cases.uses import uses_of
from clproof.harness.core.errors import HarnessError
from clproof.harness.core.settings import PROFILES, Settings
from clproof.harness.core.text import slug
from clproof.harness.core.uses import needed
from clproof.harness.prover import Prover
from clproof.harness.results.known import Defect
from clproof.harness.results.placing import Placing
from clproof.harness.results.record import TestRecord
from clproof.harness.search.search import SHRUNK, Search
from clproof.harness.triage.leads import Lead, Leads
from misbehaving import Misbehaving


@pytest.fixture
def prover(request, monkeypatch):
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))
    return Prover(request.getfixturevalue("supervisor"), Settings(seed=1), TestRecord("t/t"), "t")


def _defect(rule="wrong", **when):
    driver = {"platform": "Some Platform", "device": "cpu-*", "versions": ["1.0"]}
    match = {"subject": "thing", "variant": "", "rule": rule, "when": when}
    texts = dict.fromkeys(["name", "suite", "title", "rule", "smallest"], "planted")
    return msgspec.convert({"format": 1, **texts, "drivers": [driver], "matches": [match]}, Defect)


def test_a_crash_that_needs_an_earlier_case_is_reported_with_just_that_one(prover):
    acts = ["pass", "pass", "arm", "pass", "pass", "crash-if-armed"]
    prover.check(Misbehaving(act, number) for number, act in enumerate(acts))
    (finding,) = prover.record.findings
    assert (finding.rule, finding.hits, finding.tries) == ("SIGABRT", 5, 5)
    saved = msgspec.json.decode(prover.files[finding.name]["case.json"])["cases"]
    assert [case["act"] for case in saved] == ["arm", "crash-if-armed"]


@pytest.mark.parametrize(("mebibytes", "kept"), [(20, True), (250, False)])
def test_only_a_child_that_has_grown_much_is_replaced(prover, supervisor, mebibytes, kept):
    supervisor.retire_child()
    prover.check([Misbehaving("arm"), Misbehaving("hoard", mebibytes)])
    supervisor.retire_grown_child()
    assert supervisor.run(Misbehaving("crash-if-armed")).fatal == kept


def test_a_race_is_a_finding_with_its_rate(prover, tmp_path):
    prover.check([Misbehaving("wrong-every-other-time", file=str(tmp_path / "count"))])
    (finding,) = prover.record.findings
    assert (finding.hits, finding.tries, finding.verdict) == (2, 5, "driver")


def test_what_never_happens_again_is_blamed_on_nobody(prover, tmp_path):
    prover.check([Misbehaving("wrong-once", file=str(tmp_path / "count"))])
    (finding,) = prover.record.findings
    assert (finding.hits, finding.verdict) == (0, "undetermined")


def test_a_fault_of_clproofs_own_is_no_finding(prover):
    with pytest.raises(HarnessError, match="ZeroDivisionError"):
        prover.search(st.builds(Misbehaving, st.just("raise"), st.integers()), 10)
    assert prover.record.findings == []


def test_a_known_defect_hides_nothing_outside_its_predicate(prover, supervisor):
    supervisor.defects = [_defect(number={"most": 20})]
    prover.search(st.builds(Misbehaving, st.just("wrong"), st.integers(0, 40)), 41)
    (finding,) = prover.record.findings
    assert (finding.case, prover.record.known["planted"].seen) == ("wrong 21", 21)


def test_a_known_defect_hides_no_other_rule(prover, supervisor):
    supervisor.defects = [_defect(rule="SIGSEGV")]
    prover.check([Misbehaving("wrong")])
    assert (len(prover.record.findings), prover.record.known) == (1, {})


def test_a_known_crash_is_sat_through_once_and_the_rest_is_noted(prover, supervisor):
    supervisor.defects = [_defect(rule="SIGABRT", number=[1, 2, 3])]
    prover.check([*(Misbehaving("crash", n) for n in (1, 2, 3)), Misbehaving("pass", 4)])
    assert (prover.record.cases, prover.record.findings) == (2, [])
    assert prover.record.notes == ["not run: 2 cases that would meet the known crash planted"]


def test_a_known_defect_applies_only_to_the_driver_that_it_names(supervisor):
    named = replace(supervisor.device, platform="Some Platform", name="cpu-x", driver_version="1.0")
    others = [{"platform": "Other"}, {"name": "gpu-x"}, {"driver_version": "1.0.1"}]
    assert _defect().applies_to(named)
    assert not any(_defect().applies_to(replace(named, **other)) for other in others)


def test_what_another_test_has_reported_is_not_shrunk_in_full_again(supervisor):
    search = Search(supervisor, PROFILES["quick"], lambda outcome: None)
    search.generate(single_calls("CopyBufferToImage", supervisor.device.base_alignment), 40, 1)
    ((whole,),) = search.faults()
    case, signature = whole.smallest.case, whole.smallest.failure.signature
    assert (case.traits(), whole.shrinking) == ({"sub-buffer"}, SHRUNK)

    def shrunk_after(scope="s", traits=("sub-buffer",), more_uses=()):
        placing, uses = Placing(("call",), traits=traits), needed({*uses_of(case), *more_uses})
        (leads := Leads()).add(Lead(slug(scope, *signature), placing, "driver", signature, uses))
        ((fault,),) = search.faults(partial(leads.has_shrunk, "s"))
        assert fault.smallest.case.traits() == case.traits()
        return fault.smallest.size

    assert shrunk_after() > whole.smallest.size
    for unlike in ({"scope": "other"}, {"traits": ()}, {"more_uses": ["several queues"]}):
        assert shrunk_after(**unlike) == whole.smallest.size


def test_a_fault_of_one_address_layout_is_not_confirmed_as_steady(prover, tmp_path):
    prover.check([Misbehaving("wrong-in-one-layout", file=str(tmp_path / "address"))])
    (finding,) = prover.record.findings
    assert (finding.hits, finding.tries) == (1, 5)
