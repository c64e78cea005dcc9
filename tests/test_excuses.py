"""A known defect excuses a failure only if that vanishes with the defect's trigger."""

import pytest
from msgspec.structs import replace

from clproof.conformance.strategies.compiler import (
    STYLES,
    THEMES,
    inference_cases,
    kernel_cases,
    themed_cases,
)
from clproof.conformance.strategies.compiler.builds import ENGINES
from clproof.harness.cases.compiler import KernelCase
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Signature
from clproof.harness.core.errors import HarnessError
from clproof.harness.core.outcome import Failure, Outcome, Suspect
from clproof.harness.core.settings import PROFILES
from clproof.harness.isolation.excuses import excuse
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.results.known import known_defects
from clproof.harness.saved import load_cases
from clproof.harness.search.search import Search
from clproof.reference.compiler.interpreter import outputs
from clproof.reference.compiler.structure import structure
from clproof.reference.compiler.syntax import GID, Store, apply, walk
from clproof.reference.compiler.triggers import REWRITES

DEFECTS = {d.name: d for d in known_defects() if any(m.subject == "kernel" for m in d.matches)}
BRANCH, SWIZZLE = "pocl-branch-after-conditional-barrier", "several-crash-on-swizzled-constant"
OF_THE_LAUNCH = ("large-offset", "large-global-id", "local-width-1")


def saved(name):
    """Another suite's defect may show in generated kernels too, but saves no such case."""
    return [case for case in load_cases(DEFECTS[name].folder) if isinstance(case, KernelCase)]


@pytest.fixture(scope="module")
def kernels():
    drawn = [case.kernel for style in STYLES for case in kernel_cases(3, 6, style, 16)]
    drawn += [case.kernel for theme in THEMES for case in themed_cases(3, 2, theme, 8)]
    drawn += [case.kernel for case in inference_cases(3, 6, next(iter(ENGINES)), 8)]
    kept = [case.kernel for name in DEFECTS for case in saved(name)]
    return [replace(kernel, launches=kernel.launches[:2]) for kernel in drawn + kept]


@pytest.mark.parametrize("trigger", REWRITES)
def test_a_rewrite_keeps_the_results_and_changes_nothing_a_second_time(kernels, trigger):
    rewrite = REWRITES[trigger]
    pairs = [(old, new) for old in kernels if (new := rewrite(old)) != old]
    assert pairs
    for old, new in pairs[:: len(pairs) // 25 + 1]:
        assert rewrite(new) == new
        if trigger in OF_THE_LAUNCH:
            assert list(map(type, walk(new))) == list(map(type, walk(old)))
            continue
        if trigger == "divergent-branch":
            assert structure(new)["barrier"] == structure(old)["barrier"]
            continue
        for launch in old.launches:
            got = outputs(new, launch)
            assert all((got[name] == due).all() for name, due in outputs(old, launch).items())


def test_no_barrier_is_conditional_after_its_rewrite(kernels):
    conditional = [kernel for kernel in kernels if structure(kernel)["conditional_barrier"]]
    assert len(conditional) > 10
    rewritten = map(REWRITES["conditional-barrier"], conditional)
    assert not any(structure(kernel)["conditional_barrier"] for kernel in rewritten)


@pytest.mark.parametrize("name", DEFECTS)
def test_each_defect_of_a_generated_kernel_names_a_trigger_that_its_cases_have(name):
    triggers = {match.without for match in DEFECTS[name].matches if match.subject == "kernel"}
    assert triggers <= REWRITES.keys()
    assert {match.also_without for match in DEFECTS[name].matches} <= {"", *REWRITES}
    assert all(any(case.without(each) != case for each in triggers) for case in saved(name))


def test_an_unknown_trigger_is_named():
    with pytest.raises(HarnessError, match="'typo'"):
        saved(BRANCH)[0].without("typo")


class Parts(frozenset):
    def without(self, trigger):
        return Parts(self - {trigger})


def _outcome(case, faults):
    """`faults` gives the rule that each part breaks. The parts `a` and `b` are known to."""
    rules = [rule for part, rule in faults.items() if part in case]
    outcome = Outcome(Breadcrumbs())
    if rules:
        signature = Signature("kernel", "launch", min(rules))
        fatal = signature.rule == "crash"
        outcome.failures[signature] = Failure(signature, "", "", "driver", fatal, Breadcrumbs(), "")
        if suspects := [Suspect(part.upper(), part) for part in "ab" if part in case]:
            outcome.suspects[signature] = suspects
    return outcome


@pytest.mark.parametrize(
    ("faults", "known", "reported", "leads"),
    [
        ({"a": "wrong"}, ["A"], [], []),
        ({"b": "wrong"}, ["B"], [], []),
        ({"a": "wrong", "b": "wrong"}, ["B"], [], []),
        ({"a": "crash", "b": "crash"}, ["B"], [], []),
        ({"new": "wrong"}, [], ["wrong"], []),
        ({"a": "wrong", "new": "wrong"}, [], ["wrong"], []),
        ({"a": "crash", "new": "wrong"}, ["A"], [], [{"b", "new"}]),
    ],
)
def test_triggers_are_taken_out_until_the_failure_vanishes(faults, known, reported, leads):
    case = Parts({"a", "b", "new"})
    outcome = _outcome(case, faults)
    excuse(case, outcome, lambda rerun: _outcome(rerun, faults))
    assert list(outcome.known) == known
    assert [signature.rule for signature in outcome.failures] == reported
    assert outcome.leads == leads


def _with_suspects(failing):
    """`failing` gives the suspected parts for each rule that is broken."""
    outcome = Outcome(Breadcrumbs())
    for rule, parts in failing.items():
        signature, fatal = Signature("kernel", "launch", rule), rule.startswith("SIG")
        outcome.failures[signature] = Failure(signature, "", "", "driver", fatal, Breadcrumbs(), "")
        outcome.suspects[signature] = [Suspect(part.upper(), part) for part in parts]
    return outcome


def test_only_a_defect_that_covers_a_failure_excuses_it():
    def run(case):
        return _with_suspects({"new": "a", "wrong": "b"} if "b" in case else {})

    excuse(case := Parts("ab"), outcome := run(case), run)
    assert list(outcome.known) == ["B"]
    assert [signature.rule for signature in outcome.failures] == ["new"]


def test_a_crash_is_not_laid_to_the_one_that_lay_behind_it():
    def run(case):
        first = {"SIGABRT": "a"} if "a" in case else {"SIGSEGV": "b"}
        return _with_suspects(first if case else {})

    excuse(case := Parts("ab"), outcome := run(case), run)
    assert list(outcome.known) == ["A"]


def test_a_rerun_that_the_device_refuses_is_no_evidence():
    outcome = _outcome(case := Parts("a"), {"a": "wrong"})
    excuse(case, outcome, lambda rerun: Outcome(Breadcrumbs(), unsupported="too large"))
    assert outcome.failures
    assert not outcome.known


def _with_max(case):
    added = Store("out", GID, apply("max", GID, 7), "+=")
    return KernelCase((replace(case.kernel, body=(*case.kernel.body, added)),))


def test_a_new_fault_in_a_kernel_that_meets_a_known_defect_is_reported(monkeypatch):
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-D_cl_max=_cl_min")
    (case,), defect = saved(BRANCH), DEFECTS[BRANCH]
    older = replace(defect, matches=[replace(match, without="") for match in defect.matches])
    with Supervisor("embedded", 120, [defect], cold=True) as supervisor:
        alone, both = supervisor.run(case), supervisor.run(_with_max(case))
        supervisor.defects = [older]
        by_predicate = supervisor.run(_with_max(case))
    assert (list(alone.known), alone.failures) == ([BRANCH], {})
    assert (both.known, list(both.failures)) == ({}, [("kernel", "launch", "wrong-value")])
    assert (list(by_predicate.known), by_predicate.failures) == ([BRANCH], {})


def test_an_excused_kernel_is_run_again_with_its_conditional_barrier_and_no_divergence():
    outcomes = []
    with Supervisor("embedded", 120, [DEFECTS[BRANCH]]) as supervisor:
        Search(supervisor, PROFILES["quick"], outcomes.append).check(saved(BRANCH))
    excused, judged = outcomes
    facts = structure(excused.leads[0].kernel)
    assert facts["conditional_barrier"]
    assert not facts["divergence_after_conditional_barrier"]
    assert (list(excused.known), judged.known, judged.failures) == ([BRANCH], {}, {})


def test_kernels_that_share_a_known_crash_of_their_build_are_still_judged():
    batch = (saved(SWIZZLE)[0].kernel, saved("pocl-load-repeated-after-barrier")[0].kernel)
    outcomes = []
    with Supervisor("embedded", 120, [DEFECTS[SWIZZLE]]) as supervisor:
        search = Search(supervisor, PROFILES["quick"], outcomes.append)
        search.check(KernelCase(batch, i) for i in range(2))
    crashed, judged = outcomes
    assert list(crashed.known) == [SWIZZLE]
    assert judged.judgement.judged
    assert (search.avoided, judged.failures, judged.known) == ({}, {}, {})
