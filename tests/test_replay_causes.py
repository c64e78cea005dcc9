"""`clproof replay` of a results folder, and its statuses for git."""

import os
import shutil
import sys
import zipfile
from dataclasses import replace as replace_field
from pathlib import Path

import pytest
from commanding import command, state_of
from msgspec.structs import replace
from released import RELEASE

from clproof.engine.devices.diagnosis import not_loaded
from clproof.engine.devices.discovery import Survey
from clproof.engine.devices.icd import Source
from clproof.engine.support.errors import DeviceError
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Signature
from clproof.harness.core.errors import HarnessError
from clproof.harness.core.outcome import Failure, Outcome
from clproof.harness.results.placing import Placing
from clproof.harness.results.record import Baseline, Expected, KnownRecord
from clproof.harness.search.recheck import Answer, Expectation, recheck
from clproof.harness.tasks import replay_causes, replay_device, replay_sources
from clproof.harness.tasks.report import load
from misbehaving import Misbehaving
from planting import bundled
from records import SAVED, failing, name_of, passing, run_of, save
from support import plant

SHOWS, OTHER = Answer("still shows"), Answer("fails in another way")
TANH = "pocl-tanh-of-infinity"
OWN = Signature("thing", "", "SIGSEGV")


def test_a_released_folder_that_has_moved(tmp_path, monkeypatch, capsys):
    folder = shutil.copytree(SAVED, tmp_path / "moved")
    before = state_of(folder)
    assert command("replay", folder) == 0
    assert "fixed ops-Relu-fp32-relu-wrong-value" in " ".join(capsys.readouterr().out.split())
    wrong = "ELEMENTWISE(relu, 1, a)\nELEMENTWISE(unused,"
    overlay = plant(tmp_path / "k", "activation", "ELEMENTWISE(relu,", wrong)
    monkeypatch.setenv("CLPROOF_KERNEL_DIR", str(overlay))
    assert command("replay", "--bisect", folder / "results.jsonl") == 1
    assert state_of(folder) == before


def test_a_case_gets_its_earlier_ones_and_no_others(supervisor, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    arm, crash = Misbehaving("arm"), Misbehaving("crash-if-armed")
    expected = Expectation(frozenset([OWN]))
    assert recheck(supervisor, [arm, crash], expected, afresh=False).state == "still shows"
    supervisor.run(arm)
    wrong = Expectation(frozenset([OWN._replace(rule="wrong")]))
    assert recheck(supervisor, [crash], wrong, afresh=False).state == "fixed"


class _Scripted:
    """A supervisor whose `does` gives the outcome, from the numbers of the child and of its try."""

    engine = ""

    def __init__(self, does):
        self.does, self.children, self.history = does, 0, ["another finding's case"]

    def retire_child(self):
        self.children, self.history = self.children + 1, []

    def run(self, case, known_hangs):
        self.history.append(case)
        return self.does(self.children, len(self.history)) or Outcome(Breadcrumbs())


def _failed(rule, *, fatal=False, known="", subject="thing"):
    signature = Signature(subject, "", rule)
    failure = Failure(signature, "", "", "driver", fatal, Breadcrumbs(), "")
    filed = {"known": {known: failure}} if known else {"failures": {signature: failure}}
    return Outcome(Breadcrumbs(), **filed)


def _state(does, afresh=True, **expected):
    expectation = Expectation(frozenset([OWN]), **expected)
    return recheck(_Scripted(does), [None], expectation, afresh=afresh).state


@pytest.mark.parametrize(("hits", "child"), [(5, 1), (4, 5), (2, 12), (1, 26)])
def test_the_rarer_a_fault_the_more_new_processes_it_gets(hits, child):
    def only_in(number):
        return lambda children, tries: children == number and _failed("SIGSEGV", fatal=True)

    assert _state(only_in(child), hits=hits) == "still shows"
    assert _state(only_in(child + 1), hits=hits) == "fixed"


def test_one_pass_is_no_fix_and_needs_no_new_process():
    assert _state(lambda _, tries: tries == 4 and _failed("SIGSEGV"), False) == "still shows"
    assert _state(lambda children, _: children and _failed("SIGSEGV"), False) == "fixed"


@pytest.mark.parametrize(
    ("outcome", "expected", "state"),
    [
        (_failed("SIGABRT", fatal=True), {}, "still shows"),
        (_failed("SIGKILL", fatal=True), {}, "fails in another way"),
        (_failed("SIGSEGV", fatal=True, subject="other"), {}, "fails in another way"),
        (_failed("wrong"), {}, "fails in another way"),
        (_failed("wrong"), {"baseline": {OWN._replace(rule="wrong")}}, "fixed"),
        (_failed("SIGSEGV", fatal=True, subject="other"), {"packed": True}, "still shows"),
        (_failed("wrong"), {"packed": True}, "fails in another way"),
        (_failed("wrong", known="old"), {"met": {"old"}}, "fixed"),
        (_failed("SIGSEGV", fatal=True, known="old"), {"met": {"old"}}, "not tried"),
        (_failed("SIGSEGV", fatal=True, known="listed since"), {}, "still shows"),
        (Outcome(Breadcrumbs(), unsupported="no images"), {}, "not tried"),
    ],
)
def test_what_counts_as_the_same_failure(outcome, expected, state):
    assert _state(lambda *_: outcome, **expected) == state


def test_what_a_known_defect_hides_is_looked_at():
    excused = _failed("wrong", known="old")
    excused.leads.append("without its trigger")
    expected = Expectation(frozenset([OWN]), met={"old"})
    for hidden, state in ("SIGSEGV", "still shows"), ("other", "fails in another way"):
        supervisor = _Scripted(None)
        supervisor.run = lambda case, known_hangs, h=hidden: _failed(h) if case else excused
        assert recheck(supervisor, [None], expected, afresh=True).state == state


@pytest.fixture
def replayed(monkeypatch, sound, tmp_path, capsys):
    """Replays made-up results. `answers` are by op or defect, and all else passes."""

    def replayed(results, *words, answers=(), at="", without=""):
        asked, folder = [], tmp_path / "results"

        def answer(supervisor, cases, expected, afresh):
            own = expected.defect.name if expected.defect else min(expected.signatures).subject
            asked.append(own)
            if isinstance(given := dict(answers).get(own, Answer("fixed")), Exception):
                raise given
            return given

        shutil.rmtree(folder, ignore_errors=True)
        save(results, folder)
        if without:
            shutil.rmtree(folder / "findings" / name_of(without))
        monkeypatch.setattr(replay_causes, "recheck", answer)
        monkeypatch.setattr(replay_causes, "usable_device", lambda *_, **__: sound.device)
        status = command("replay", folder / at, *words)
        replayed.said = " ".join("".join(capsys.readouterr()).split())
        return status, asked

    return replayed


def found(op, **fields):
    return failing(op, subject=op, **fields)


def regression():
    """One new finding, on a driver with a known defect and a baseline."""
    baseline = Baseline("baseline.csv", (Expected(name_of("Old"), "Fail"),))
    known = passing("Tanh", known={TANH: KnownRecord("tanh", "", 3, "accuracy")})
    return run_of(found("New", severity="crash or hang"), found("Old"), known, baseline=baseline)


def test_every_cause_is_told_by_severity_and_only_new_ones_count(replayed):
    old = {"Old": SHOWS, TANH: SHOWS}
    status, asked = replayed(regression(), answers=old)
    asked.remove(TANH)
    assert (status, asked) == (0, ["Old", "New"])
    assert f"still shows {TANH} (known defect)" in replayed.said
    assert replayed(regression(), "--bisect", answers=old) == (0, ["New"])
    assert replayed(regression(), "--bisect", answers={"New": SHOWS})[0] == 1
    assert replayed(regression(), "--bisect", "--cause", "*TANH*", answers=old) == (1, [TANH])
    named = f"findings/{name_of('Old')}"
    assert replayed(regression(), "--bisect", at=named, answers=old) == (1, ["Old"])
    assert replayed(regression(), "--bisect", "--cause", "nothing") == (255, [])


def test_a_baselines_findings_are_hunted_if_there_are_no_others(replayed):
    results = regression()
    del results.tests[0]
    assert replayed(results, "--bisect", answers={"Old": SHOWS}) == (1, ["Old"])


@pytest.mark.parametrize(
    ("answer", "plain", "for_git"),
    [
        (OTHER, 1, 125),
        (Answer("not tried"), 3, 125),
        (DeviceError("gone"), 3, 125),
        (HarnessError("oops"), 4, 255),
        (ZeroDivisionError(), 4, 255),
        (SystemExit(1), 1, 255),
        (KeyboardInterrupt(), 130, 130),
    ],
)
def test_only_a_verdict_is_good_or_bad(replayed, monkeypatch, answer, plain, for_git):
    def ends(*_, **__):
        raise answer

    # A broken stream is given up, and these are pytest's.
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, getattr(sys, name))
    if not isinstance(answer, Answer | Exception):
        monkeypatch.setattr(replay_causes, "cases_of", ends)
    for words, status in ([], plain), (["--bisect"], for_git):
        assert replayed(run_of(found("A"), found("B")), *words, answers={"A": answer})[0] == status


@pytest.mark.parametrize(
    "words",
    [
        ["replay", "--bisect"],
        ["replay", "--bisect", "nowhere"],
        ["replay", "--bisect", "-h"],
        ["replay", "--bisect", "--timeout", "0", SAVED],
        ["replay", "--bisect", "--triage", "out", SAVED],
        ["replay", "--bisect", "--engine", "nothing", SAVED],
        ["replay", "--bisect=yes", SAVED],
        ["replay", "--bisekt", SAVED],
        ["repaly", "--bisect", SAVED],
    ],
)
def test_a_mistake_stops_git(words):
    assert command(*words) == 255


def test_another_command_keeps_its_statuses():
    assert command("report", "--bisect") == 2


def test_a_cause_is_fixed_only_if_each_of_its_findings_is(replayed):
    results = run_of(*(found(op, placing=Placing(("exp",))) for op in "AB"))
    assert replayed(results) == (0, ["A", "A"])
    assert "1 cause" in replayed.said
    assert replayed(results, answers={"A": SHOWS}) == (1, ["A"])
    assert replayed(results, without="B")[0] == 2
    assert "case.json is missing" in replayed.said
    assert replayed(results, "--bisect", without="B")[0] == 255
    assert replayed(results, "--bisect", without="A", answers={"A": SHOWS})[0] == 1


def test_a_case_that_never_failed_alone_proves_no_fix(replayed):
    assert replayed(run_of(found("A", hits=0)), "--bisect")[0] == 125
    assert replayed(run_of(found("A", hits=0), found("B")), "--bisect") == (0, ["B"])


def test_a_watched_programs_own_fault_is_not_hunted(replayed, monkeypatch):
    def watched(path):
        results = load(path)
        results.run.watched = True
        return results

    monkeypatch.setattr(replay_sources, "load", watched)
    mine, drivers = found("A", verdict="engine"), found("B", verdict="driver")
    assert replayed(run_of(mine, drivers), "--bisect", answers={"A": SHOWS}) == (0, ["B"])
    assert replayed(run_of(mine), "--bisect") == (255, [])


def test_of_a_farm_only_this_devices_causes_are_replayed(replayed):
    results = run_of(found("Here"), replace(found("There"), run=1))
    mali = {"name": "Mali", "platform": "ARM", "kind": "gpu", "description": "a Mali"}
    results.further_runs = [run_of(device=mali).run]
    assert replayed(results, answers={"There": SHOWS}) == (0, ["Here"])
    assert "left out: 1 cause found on a Mali" in replayed.said
    del results.tests[0]
    assert replayed(results, "--bisect") == (125, [])
    assert replayed(results, "--cause", "*") == (0, ["There"])


def test_a_packs_cases_come_from_its_archive(tmp_path):
    folder = shutil.copytree(RELEASE / "pack", tmp_path / "pack")
    (cause, *_) = replay_causes.saved_causes([folder], [])
    assert replay_causes.cases_of(cause.parts[0], cause.run)
    zipfile.ZipFile(folder / "for-report.zip", "w").close()
    with pytest.raises(ValueError, match="missing"):
        replay_causes.cases_of(cause.parts[0], cause.run)


def test_no_other_driver_stands_in_for_one_that_does_not_load(monkeypatch):
    old = run_of(device={"driver_version": "7.1", "library": "/new/libpocl.so"}).run.device
    new = replace_field(bundled(), embedded=False, library=old.library, name="renamed", index=1)
    gpu = replace_field(new, kind="gpu", platform="Other", library="other.so", name="GPU", index=2)
    broken = not_loaded(Source(old.library, "pocl.icd"), "undefined symbol: x")

    def chosen(selector, *devices, problems=(), strict=True):
        monkeypatch.setattr(replay_device, "survey_at", lambda via: Survey(devices, problems))
        return replay_device.listing_for([old], selector, "", strict)

    monkeypatch.delenv("OCL_ICD_VENDORS", raising=False)
    assert chosen("", bundled(), new, gpu) == new
    assert chosen("", gpu, strict=False) == chosen("other", gpu, problems=(broken,)) == gpu
    with pytest.raises(DeviceError, match="no device here is like"):
        chosen("", bundled(), gpu)
    installed = replace_field(new, library="/usr/lib/libpocl.so")
    for selector, device in ("cpu", bundled()), ("portable", bundled()), ("", installed):
        with pytest.raises(DeviceError, match="undefined symbol"):
            chosen(selector, device, problems=(broken,), strict=False)


def test_a_layer_that_does_not_load_is_no_good_driver(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("OPENCL_LAYERS", str(tmp_path / "unbuilt.so"))
    assert command("replay", "--bisect", SAVED) == 125
    assert "unbuilt.so" in capsys.readouterr().err
