"""A known crash excuses the engine's cases only if they have its trigger."""

from dataclasses import replace as changed

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from clproof.engine.launch.runtime import Runtime
from clproof.harness.cases.engine_triggers import FENCE, WRITE_IMAGEH
from clproof.harness.cases.graph import GraphCase
from clproof.harness.cases.op import Input, OpCase
from clproof.harness.cases.runtime.variant import VariantCase
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Rig, Signature
from clproof.harness.core.outcome import Failure, Outcome, Suspect
from clproof.harness.core.wrapper import Wrapper, innermost
from clproof.harness.isolation.excuses import excuse
from clproof.harness.results.known import Match, known_defects

DEFECT = next(d for d in known_defects() if d.name == "rusticl-abort-on-write-imageh")
X = Input(np.ones((1, 1, 1, 1), np.float32))
RELU = OpCase("Relu", 14, [X], precision="fp16-native", layout="image")
GRAPH = GraphCase.of(RELU.model(), RELU.feeds(), precision="fp16-native", layout="image")


def _suspected(case, rule="SIGABRT"):
    crumbs = Breadcrumbs()
    return bool(DEFECT.suspects(Signature(*case.place(crumbs), rule), case.facts(crumbs)))


def _foreseen(case):
    return any(DEFECT.covers(*hazard) for hazard in case.hazards())


@pytest.mark.parametrize("case", [RELU, GRAPH, VariantCase(RELU, "group-16")])
def test_a_case_is_suspected_until_its_trigger_is_out(case):
    assert (_suspected(case), _foreseen(case), _suspected(case, "SIGSEGV")) == (True, True, False)
    cleared = case.without(WRITE_IMAGEH)
    assert (_suspected(cleared), _foreseen(cleared)) == (False, False)
    assert cleared.without(WRITE_IMAGEH) == cleared


@pytest.mark.parametrize(
    "other", [{"precision": "fp16"}, {"layout": "buffer"}, {"op": "GlobalMaxPool"}, {"op": "Neg"}]
)
def test_a_case_that_writes_no_halves_is_not_suspected(other):
    op = replace(RELU, **other)
    graph = GraphCase.of(op.model(), op.feeds(), precision=op.precision, layout=op.layout)
    assert not any(_suspected(case) or _foreseen(case) for case in (op, graph))


@pytest.mark.parametrize("case", [RELU, GRAPH, RELU.without(WRITE_IMAGEH)])
def test_only_a_fenced_case_is_suspected_of_an_unreached_load(case):
    defect = next(d for d in known_defects() if d.name == "rusticl-load-that-is-not-reached")
    fenced = replace(innermost(case), guarding="fenced")
    fenced = case.around(fenced) if isinstance(case, Wrapper) else fenced
    cases = case, fenced, fenced.without(FENCE)
    assert [defect.covers(*next(iter(each.hazards()))) for each in cases] == [False, True, False]
    for kernels, due in ([], False), (["relu"], True):
        crumbs = Breadcrumbs("clEnqueueWriteBuffer", kernels=kernels)
        assert defect.covers(fenced.place(crumbs), fenced.facts(crumbs)) == due
    assert innermost(case.without(FENCE)) is innermost(case)


@pytest.mark.parametrize("still_crashes", [False, True])
def test_a_variant_that_the_device_cannot_take_does_not_keep_a_crash_from_its_excuse(still_crashes):
    signature = Signature("Relu", "", "SIGSEGV")
    crash = Failure(signature, "", "", "undetermined", True, Breadcrumbs(), "")

    def run(case):
        if isinstance(case, VariantCase):
            return Outcome(Breadcrumbs(), unsupported="no kernel can run so")
        return Outcome(Breadcrumbs(), failures={signature: crash} if still_crashes else {})

    outcome = Outcome(Breadcrumbs(), failures={signature: crash})
    outcome.suspects[signature] = [Suspect("known", FENCE)]
    excuse(VariantCase(replace(RELU, guarding="fenced"), "group-16"), outcome, run)
    assert bool(outcome.failures) == still_crashes


def test_only_the_cleared_case_builds_with_float_writes(monkeypatch):
    runtime, asked = Runtime(), []
    runtime.device = changed(runtime.device, half_arithmetic=runtime.device.arithmetic)

    def refuse(file, name, options):
        asked.append(options)
        if "HALF_ARITHMETIC" in options:
            raise NotImplementedError
        return build(file, name, options.replace("-DNATIVE_HALF=1", ""))

    build = runtime.programs.kernel
    monkeypatch.setattr(runtime.programs, "kernel", refuse)
    for case, due in ((RELU.without(WRITE_IMAGEH), True), (RELU, False)):
        with pytest.raises(NotImplementedError):
            case.execute(Rig(runtime, lambda step: None))
        assert ("-DFLOAT_WRITES=1" in asked[-1]) == due


@pytest.mark.parametrize("rest", [{"when": {"a": 1}}, {"when": {}, "without": WRITE_IMAGEH}])
def test_a_match_for_any_subject_needs_a_predicate_and_a_trigger(rest):
    with pytest.raises(msgspec.ValidationError, match="needs `when` and `without`"):
        msgspec.convert({"rule": "SIGABRT", **rest}, Match)
