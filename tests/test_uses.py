"""Which uses a record calls safe, and which a case, a finding or a known defect has."""

import dataclasses
import inspect
from typing import get_args

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from clproof.engine.devices.profiles import narrowed
from clproof.harness import saved
from clproof.harness.cases.device import PROBES
from clproof.harness.cases.memory.program import MemoryCase
from clproof.harness.cases.op import Input, OpCase
from clproof.harness.cases.smoke import SmokeCase
from clproof.harness.cases.uses import _PROBES, declared, uses_of
from clproof.harness.cases.watched.recorded import RecordedCase
from clproof.harness.core.budget import Budget
from clproof.harness.core.settings import Settings
from clproof.harness.core.uses import USES
from clproof.harness.core.wrapper import Wrapper
from clproof.harness.isolation.speed import SpeedCase
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.prover import Prover
from clproof.harness.results import record
from clproof.harness.results.causes import causes
from clproof.harness.results.known import Defect, known_defects
from clproof.harness.results.merging import merged
from clproof.harness.results.placing import Placing
from clproof.harness.results.record import (
    Baseline,
    EndRecord,
    EngineRecord,
    Expected,
    KnownRecord,
    Selection,
    TestRecord,
)
from clproof.harness.results.uses import of_no_use, uses
from clproof.harness.search.confirm import Confirmed
from clproof.harness.triage import blame
from clproof.reference.memory.program import Buffer, Command, Program, Side, SubBuffer
from records import SAVED, failing, name_of, passing, run_of
from support import clproof, results_in

DEFECTS = {defect.name: defect for defect in known_defects()}


def sound_tests():
    return [passing(f"{use}{n}", uses=[use], judged=1) for use in USES for n in range(2)]


def whole(*more, tests=None, **fields):
    tests = sound_tests() if tests is None else tests
    return run_of(*tests, *more, **{"untestable": {}, "profile": "quick", **fields})


def faulty(op, needs, *, has=None, **fields):
    found = {"uses": needs, "verdict": "driver", "hits": 5, "tries": 5, **fields}
    return replace(failing(op, **found), uses=has or needs, judged=1)


def not_safe(results):
    return {use.name: use.status for use in uses(results) if use.status != "safe"}


def row(results, name):
    return next(use for use in uses(results) if use.name == name)


def test_a_whole_sound_run_calls_each_use_safe_and_counts_its_tests():
    rows = [(use.name, use.status, use.tests, use.remark) for use in uses(whole())]
    assert rows == [(name, "safe", 2, "") for name in USES]


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"selection": Selection(keyword="generated")}, "selected"),
        ({"selection": Selection(suites=("ops",))}, "selected"),
        ({"selection": Selection(pytest_arguments=("--deselect=x",))}, "pytest's arguments"),
        ({"selection": Selection(shard=(1, 2))}, "shard 2/2 is missing"),
        ({"selection": None}, "clproof run"),
        ({"most_cases": 1000}, "--cases"),
        ({"pack": "1234"}, "pack"),
        ({"engine": EngineRecord("opencv", "5")}, "another engine"),
        ({"kernel_overlay": "mine"}, "other kernels"),
        ({"untestable": None}, "did not note"),
        ({"planned": 25}, "did not finish"),
    ],
)
def test_part_of_a_run_calls_nothing_safe(fields, why):
    assert {(u.status, why in u.remark) for u in uses(whole(**fields))} == {("untested", True)}


def test_a_device_profile_calls_nothing_safe(sound):
    profile = narrowed(sound.device, {"MAX_WORK_GROUP_SIZE": 64}).imitation
    assert len(not_safe(whole(device={"imitation": profile}))) == len(USES)


@pytest.mark.parametrize("end", [None, EndRecord(1, interrupted=True), EndRecord(1, error="bad")])
def test_a_run_that_did_not_end_well_calls_nothing_safe(end):
    results = whole()
    results.end = end
    assert len(not_safe(results)) == len(USES)


@pytest.mark.parametrize("status", ["broken", "no-device", "out-of-time"])
def test_a_test_that_did_not_end_could_be_of_any_use(status):
    assert len(not_safe(whole(TestRecord("ops/large[Conv]", status)))) == len(USES)


def test_all_shards_together_count_and_a_selection_beside_them_does_not():
    shards = [
        whole(tests=sound_tests()[n::2], id=str(n), selection=Selection(shard=(n + 1, 2)))
        for n in range(2)
    ]
    more = passing("more", uses=["int8"], judged=1)
    selected = whole(tests=[more], id="k", selection=Selection(keyword="more"))
    assert {(u.status, u.tests) for u in uses(merged([selected, *shards]))} == {("safe", 2)}
    assert len(not_safe(merged([shards[0], selected]))) == len(USES)
    shards[1].run.clproof = "9.0"
    assert len(not_safe(merged(shards))) == len(USES)


def test_each_model_of_device_has_its_own_rows():
    other = whole(faulty("Exp", ["images"]), id="two", device={"name": "Mali"})
    rows = uses(merged([whole(), other]))
    assert len(rows) == 2 * len(USES)
    assert [(u.name, u.tag) for u in rows if u.status != "safe"] == [("images", "@Mali")]


@pytest.mark.parametrize(
    "test",
    [
        passing("a", uses=["int8"], judged=1, cut_short=True),
        passing("a", uses=["int8"], status="skipped", cases=0, over_budget=3),
        faulty("a", [], has=["int8"], verdict="engine"),
        faulty("a", [], has=["int8"], verdict="environment"),
        faulty("a", [], has=["int8"], verdict="undetermined", hits=0),
    ],
)
def test_a_test_that_did_not_pass_keeps_only_its_own_uses_from_safe(test):
    results = whole(test)
    assert not_safe(results) == {"int8": "untested"}
    assert test.name in row(results, "int8").remark
    assert not of_no_use(causes(results))


def test_what_the_device_lacks_is_untested():
    results = whole(untestable={"images": "the device has no images"})
    assert not_safe(results) == {"images": "untested"}
    assert row(results, "images").remark == "the device has no images"
    assert not_safe(whole(tests=sound_tests()[2:])) == {"fp32": "untested"}


def test_a_finding_makes_unsafe_what_it_needs_even_in_a_baseline_or_a_run_of_one_test():
    test = faulty("Copy", ["sub-buffers"], has=["buffers", "sub-buffers"])
    listed = Baseline("known.csv", (Expected(name_of("Copy"), "Fail"),))
    assert not_safe(whole(test, baseline=listed)) == {"sub-buffers": "unsafe"}
    alone = row(whole(tests=[test], selection=Selection(keyword="Copy")), "sub-buffers")
    assert (alone.status, [cause.name for cause in alone.causes]) == ("unsafe", [name_of("Copy")])


def test_a_cause_needs_only_what_its_plainest_findings_need():
    needs = ["fp32"], ["relaxed maths"], ["fp16 storage"], ["fp16 storage", "images"]
    exp = Placing(("exp",))
    results = whole(*(faulty(f"op{n}", own, placing=exp) for n, own in enumerate(needs)))
    assert not_safe(results) == {"fp32": "unsafe", "fp16 storage": "unsafe"}
    assert row(results, "relaxed maths").remark == "it rests on fp32, which is unsafe"


def test_a_larger_finding_of_the_same_name_may_be_another_fault():
    smallest = faulty("a", ["buffers"], size=1)
    assert not_safe(whole(smallest, faulty("a", ["several queues"]))) == {"buffers": "unsafe"}
    assert not_safe(whole(smallest, faulty("a", ["int8"])))["int8"] == "untested"


def test_a_fault_of_no_one_use_limits_each_that_is_safe():
    accepted = faulty("b", [], severity="invalid call accepted")
    results = whole(faulty("barrier", []), accepted)
    assert [cause.name for cause in of_no_use(causes(results))] == [name_of("barrier")]
    assert {(u.status, "1 cause" in u.remark) for u in uses(results)} == {("safe", True)}


def test_a_known_defect_counts_where_it_showed_or_was_avoided():
    def recheck(seen, *needs):
        known = {"d": KnownRecord("", "", seen, uses=list(needs))}
        return TestRecord("memory/known[d]", cases=1, known=known, uses=["buffers", *needs])

    assert not_safe(whole(recheck(1, "images"))) == {"images": "unsafe"}
    assert set(not_safe(whole(recheck(1, "fp32"), recheck(1, "int8")))) == {"fp32", "int8"}
    assert not_safe(whole(recheck(0, "images"))) == {}
    avoiding = passing("a", judged=1, avoided=["d"])
    assert not_safe(whole(recheck(0, "images"), avoiding)) == {"images": "untested"}


def test_without_rechecks_a_known_defects_uses_cannot_be_safe(sound):
    defect = DEFECTS["pocl-sub-buffer-copy-crash"]
    name = defect.drivers[0]
    device = dataclasses.replace(
        sound.device, platform=name.platform, name=name.device, driver_version=name.versions[0]
    )
    assert "sub-buffers" in blame.untestable(device, rechecks=False)
    assert "sub-buffers" not in blame.untestable(device, rechecks=True)


def test_an_older_record_calls_nothing_safe():
    assert {use.status for use in uses(record.read(SAVED / "results.jsonl"))} == {"untested"}


def test_each_kind_of_case_tells_its_uses():
    silent = {
        k for k in get_args(saved.any_kind()) if declared.dispatch(k) is inspect.unwrap(declared)
    }
    # No suite judges a driver by these.
    assert {k for k in silent if not issubclass(k, Wrapper | SpeedCase)} == {
        RecordedCase,
        SmokeCase,
    }
    assert _PROBES.keys() <= PROBES.keys()
    assert {name for name in PROBES if "image" in name} <= _PROBES.keys()


def op(name="Relu", dtype="f4", **fields):
    return OpCase(name, 21, [Input(np.ones((1, 4, 2, 2), dtype))], **fields)


@pytest.mark.parametrize(
    ("case", "due"),
    [
        (op(), "fp32, buffers"),
        (op(dtype="f2"), "fp16 storage, buffers"),
        (op(precision="fp16-native", layout="image"), "fp16 arithmetic, images"),
        (op("Transpose", precision="fp16-native"), "fp16 storage, buffers"),
        (op("Abs", "i1"), "int8, buffers"),
        (op("Abs", "i4"), "buffers"),
    ],
)
def test_an_ops_uses(case, due):
    assert uses_of(case) == set(due.split(", "))


@pytest.mark.parametrize(
    ("precision", "layout", "fault_needs", "due"),
    [
        ("fp16", "image", {"images"}, {"images"}),
        ("fp32", "image", {"images"}, {"images"}),
        ("fp16", "image", {"images", "fp16 storage"}, {"images", "fp16 storage"}),
        ("fp16", "image", {"fp16 storage"}, {"fp16 storage"}),
        ("fp32", "image", set(), {"fp32"}),
        ("fp16", "buffer", set(), {"fp16 storage"}),
        ("fp32", "buffer", {"buffers"}, {"fp32", "buffers"}),
    ],
)
def test_an_op_is_tried_in_other_ways(sound, precision, layout, fault_needs, due):
    case = op(precision=precision, layout=layout)
    assert blame.needed_by(case, sound.device, lambda c: not fault_needs <= uses_of(c)) == due


def test_a_copy_between_sub_buffers_does_not_blame_buffers(sound):
    copy = Command("CopyBuffer", (1, 1, 1), Side(1), Side(0))
    for second, due in ((Buffer(4), "buffers"), (SubBuffer(0, 0, 4), "sub-buffers")):
        case = MemoryCase(Program((Buffer(8), second), (copy,)), 4)
        assert blame.needed_by(case, sound.device, pytest.fail) == {due}


def test_a_test_notes_its_cases_that_were_over_the_budget(sound):
    with Supervisor(sound.device, 60, budget=Budget(memory=1)) as supervisor:
        prover = Prover(supervisor, Settings(), TestRecord("t/t"), "t")
        prover.check([op(precision="fp16")])
    assert (prover.record.over_budget, prover.record.uses) == (1, ["fp16 storage", "buffers"])


def test_a_run_of_one_test_calls_nothing_safe(tmp_path):
    clproof("run", "--suite", "device", "-k", "probe[binary]", "-n", "1", cwd=tmp_path)
    results = results_in(tmp_path)
    assert [(test.status, test.uses) for test in results.tests] == [
        ("passed", ["program binaries"])
    ]
    assert {use.status for use in uses(results)} == {"untested"}


@pytest.mark.parametrize(
    ("verdict", "severity", "hits", "overlay", "due"),
    [
        ("undetermined", "accuracy", 1, "", ["int8"]),
        ("driver", "crash or hang", 5, "mine", ["int8"]),
        ("undetermined", "crash or hang", 5, "mine", []),
        ("undetermined", "crash or hang", 0, "", []),
        ("engine", "crash or hang", 5, "", []),
        ("driver", "invalid call accepted", 5, "", []),
    ],
)
def test_when_the_device_is_blamed(sound, monkeypatch, verdict, severity, hits, overlay, due):
    assert sound.device
    monkeypatch.setenv("CLPROOF_KERNEL_DIR", overlay)
    confirmed = Confirmed((op("Abs", "i1"),), None, "", hits, 5)
    assert blame.of_finding(confirmed, verdict, severity, sound) == due


def test_a_defect_states_its_uses_only_where_its_saved_case_misleads():
    stated = [defect for defect in DEFECTS.values() if defect.uses is not None]
    assert stated
    assert [d.name for d in stated if set(d.uses) == blame.of_saved_case(d.folder)] == []


def test_a_defects_uses_agree_with_its_matches():
    signs = {"images": "Image", "mapping": "Map", "sub-groups": "sub_group_"}
    for defect in DEFECTS.values():
        own = blame.of_defect(defect)
        if defect.severity == "invalid call accepted":
            assert (own, defect.workaround) == ([], ""), defect.name
            continue
        subjects = [s for match in defect.matches for s in np.atleast_1d(match.subject or "")]
        for use, sign in signs.items():
            if all(sign in subject and "SVM" not in subject for subject in subjects):
                assert use in own, defect.name
        if all(match.when.get("sub_buffer") for match in defect.matches):
            assert "sub-buffers" in own, defect.name
            assert "buffers" not in own, defect.name
        if all(match.variant == "half" for match in defect.matches):
            assert own == ["fp16 arithmetic"], defect.name


def test_a_defect_with_an_unknown_use_is_refused():
    fields = msgspec.to_builtins(DEFECTS["pocl-tanh-of-infinity"]) | {"uses": ["fp64"]}
    with pytest.raises(msgspec.ValidationError, match="'fp64' is none of the uses"):
        msgspec.convert(fields, Defect)
