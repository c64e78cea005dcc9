"""The plans of builds and launches: their results, their files, and that each check can fail."""

import json
import subprocess
from dataclasses import replace
from itertools import islice
from random import Random

import numpy as np
import pytest

from clproof.conformance.strategies.builds import launches, programs
from clproof.engine.devices.language import Language
from clproof.engine.launch.runtime import Runtime
from clproof.engine.opencl.layers import Observer
from clproof.engine.support.errors import DeviceLimitError
from clproof.harness.cases.builds import BuildCase
from clproof.harness.core.case import Rig
from clproof.harness.core.errors import InputError
from clproof.harness.results.known import known_defects
from clproof.harness.saved import case_files, load_cases
from clproof.harness.search.reducer import reduce_case
from clproof.reference.builds import instructions
from clproof.reference.builds.arguments import Arguments, Parameter, Round, Type, size_of
from clproof.reference.builds.linking import Linking, Unit
from clproof.reference.builds.macros import UNDEFINED, Macros
from clproof.reference.builds.options import Define, Edit, Options, Variant
from clproof.reference.builds.script import Claims
from clproof.reference.builds.spirv import Module, Row
from clproof.reference.builds.work_items import Axis, Range, WorkItems


@pytest.fixture(scope="module")
def device():
    """One that claims everything."""
    modules = tuple(f"SPIR-V_1.{minor}" for minor in range(7))
    language = Language((3, 0), ((1, 1), (1, 2), (2, 0), (3, 0)), (), modules, True)
    return replace(Runtime().device, language=language, extensions=("cl_khr_fp16", "cl_khr_fp64"))


def _due(plan, **claims):
    return [check.due.tolist() for check in plan.script(Claims(**claims)).checks]


def _rules(plan, change=lambda call: None):
    runtime, case = Runtime(), BuildCase(plan)
    with runtime.driver.through(Observer(change)):
        observed = case.execute(Rig(runtime, lambda step: None))
    return {violation.rule.name for violation in case.judge(observed, runtime.device).violations}


def test_feature_macros_are_judged_from_3_0_and_in_both_directions():
    names, claimed = ("__opencl_c_pipes", "__opencl_c_fp64"), frozenset({"__opencl_c_fp64"})
    assert _due(Macros(names, "3.0"), names=claimed) == [[UNDEFINED], [1]]
    assert _due(Macros(names, "2.0"), names=claimed) == []


def test_an_edit_reaches_the_macro_that_is_defined_by_its_neighbour():
    defines = Define("A_1", number=5), Define("B_2", "chain", 3)
    plan = Options((Variant(), Variant((Edit("A_1", 7),))), defines)
    builds = plan.script(Claims()).steps[:2]
    assert builds[1].recipe.options == "-D A_1=7u -D B_2=((uint)(A_1+1)^3u)"
    assert builds[0].recipe.text == builds[1].recipe.text
    assert _due(plan)[3::4] == [[6 + 3 * ((6 ^ 3) + 1)], [8 + 3 * ((8 ^ 3) + 1)]]


def test_link_options_spare_only_a_library_that_does_not_enable_them():
    units = Unit(library="closed"), Unit(library="open"), Unit()
    script = Linking(units, link_flags=("-cl-finite-math-only",), nans=True).script(Claims())
    assert [check.what.split("(")[0] for check in script.checks] == ["f2", "is_nan0"]
    assert _due(Linking((Unit(number=1),))) == [[3 + 9, 0 + 7, 9 + 27, 6 + 18]]


def test_the_last_work_group_is_the_smaller_one():
    questions = "get_local_size", "get_enqueued_local_size", "get_global_id", "mirror"
    due = _due(WorkItems((Range((Axis(5, 3, 10),)),), questions, "2.0"))
    assert due[0:10:3] == [[3, 3, 3, 2, 2], [3] * 5, [10, 11, 12, 13, 14], [2, 1, 0, 4, 3]]


def test_structs_are_laid_out_as_in_c():
    fields = Type("char"), Type("float", 3), Type("short", count=3)
    assert Type(fields=fields).layout() == (48, 16, [0, 16, 32])
    assert Type(fields=fields, packed=True).layout() == (23, 1, [0, 1, 17])


@pytest.mark.parametrize(
    ("name", "a", "b", "due"),
    [
        ("SDiv", -7, 2, -3),
        ("SRem", -7, 2, -1),
        ("SMod", -7, 2, 1),
        ("SMod", 7, -2, -1),
        ("UDiv", -7, 2, 124),
        ("ShiftRightArithmetic", -128, 7, -1),
        ("ShiftRightLogical", -128, 7, 1),
        ("s_add_sat", 100, 100, 127),
        ("u_sub_sat", 1, 2, 0),
        ("s_mul_hi", -128, 127, -64),
        ("rotate", 0x81, 9, 3),
        ("SLessThan", -1, 0, -1),
        ("ULessThan", -2, 1, ~1),
        ("SConvert", -32, 0, -2),
    ],
)
def test_instructions_on_bytes(name, a, b, due):
    assert instructions.result(name, [a % 256], [b % 256], 8) == [due % 256]


@pytest.mark.needs("spirv-val")
@pytest.mark.parametrize("address_bits", [32, 64])
def test_modules_are_valid(device, address_bits):
    for module in islice(programs.modules(Random(address_bits), device), 7):
        check = ["spirv-val", "--target-env", f"spv1.{module.minor}", "-"]
        subprocess.run(check, input=module.binary(address_bits), check=True)


@pytest.mark.parametrize("embedded", [False, True])
def test_every_type_is_passed_within_the_least_limit(device, embedded):
    device = replace(device, arithmetic=replace(device.arithmetic, embedded=embedded))
    plans = list(launches.Parameters(Random(1), device).vectors())
    assert len({x.type for plan in plans for x in plan.parameters}) == 6 * (9 if embedded else 11)
    assert max(size_of(list(plan.parameters)) for plan in plans) <= (256 if embedded else 1024)


def test_drawn_plans_are_saved_and_read_again(device, tmp_path):
    draws = programs.long_lists, programs.other_flags, programs.linkings, programs.modules
    plans = [next(draw(Random(1), device)) for draw in (*draws, launches.non_uniform)]
    plans += launches.Parameters(Random(1), device).structs()
    cases = list(map(BuildCase, plans))
    (tmp_path / "case.json").write_bytes(case_files(cases)["case.json"])
    assert load_cases(tmp_path) == cases


@pytest.mark.parametrize(
    ("plan", "complaint"),
    [
        ({"of": "macros", "names": ["x\n#error"]}, "not one that clproof knows"),
        ({"of": "options", "variants": [{}], "defines": [{"name": "A_1 -I /"}]}, "regex"),
        ({"of": "spir-v", "rows": [{"instruction": "Kill"}]}, "not one of clproof's"),
        ({"of": "link", "units": []}, "length >= 1"),
        (
            {
                "of": "work-items",
                "ranges": [{"axes": [{"size": 999}] * 3}],
                "questions": ["visits"],
            },
            "too large",
        ),
    ],
)
def test_a_bad_plan_is_refused_with_the_reason(plan, complaint, tmp_path):
    saved = {"format": 1, "cases": [{"kind": "build", "plan": plan}]}
    (tmp_path / "case.json").write_text(json.dumps(saved))
    with pytest.raises(InputError, match=complaint):
        load_cases(tmp_path)


def test_a_case_shrinks_to_what_fails(device):
    def fails(case):
        return any(row.instruction == "SMod" for row in case.plan.rows)

    cases = map(BuildCase, programs.modules(Random(1), device))
    assert reduce_case(next(filter(fails, cases)), fails) == BuildCase(Module((Row("SMod"),)))


def test_only_the_trigger_is_taken_out():
    def case(headers, *flags):
        return BuildCase(Linking((Unit(headers=headers, flags=flags), Unit(headers="one"))))

    assert case("twice", "-g", "-w").without("flags=-g") == case("twice", "-w")
    assert case("twice", "-g").without("headers=twice") == case("none", "-g")


def test_unpacked_arguments_stay_within_the_size_that_the_device_took(supervisor):
    wide = Type(fields=(Type(lanes=4),), packed=True)
    growing = Type(fields=(Type(lanes=16), Type("uchar")) * 9, packed=True)
    first = Parameter(Type(fields=(Type(),)))
    plan = Arguments((first, Parameter(wide), Parameter(growing)), flags=("-cl-opt-disable",))
    unpacked = BuildCase(plan).without("packed")
    _, small, large = (each.type for each in unpacked.plan.parameters)
    assert (small, large.layout()[:2]) == (Type(fields=wide.fields), (9 * 65, 1))
    assert growing.unpacked().layout()[0] > 1024
    assert unpacked.without("packed") == unpacked
    supervisor.defects = [each for each in known_defects() if each.applies_to(supervisor.device)]
    outcome = supervisor.run(BuildCase(plan))
    assert ([*outcome.known], outcome.failures) == (
        ["pocl-3-packed-struct-argument-is-shifted"],
        {},
    )


def test_what_the_device_lacks_is_named():
    uneven = WorkItems((Range((Axis(3, 2),)),), ("visits",), "3.0")
    runtime = Runtime()
    language = replace(runtime.device.language, versions=((3, 0),), non_uniform_groups=False)
    runtime.driver.device = replace(runtime.device, language=language)
    with pytest.raises(DeviceLimitError, match="does not claim non-uniform work-groups"):
        BuildCase(uneven).execute(Rig(runtime, lambda step: None))


def test_a_change_of_an_argument_that_is_lost_is_found():
    plan = Arguments((Parameter(Type("short", 3), changes=(1,)),), (Round(),) * 2, held_back=True)
    first = []

    def keep_first(call):
        if call.name == "clSetKernelArg" and call["index"] == 2:
            first.append(np.copy(call["value"]))
            call["value"] = first[0]

    assert _rules(plan) == set()
    assert _rules(plan, keep_first) == {"wrong-value"}


def test_a_build_that_should_fail_and_does_not_is_found():
    def mend(call):
        if call.name == "clBuildProgram":
            call["options"] = ""

    plan = Options((Variant(flaw="BROKEN"),))
    assert _rules(plan) == set()
    assert _rules(plan, mend) == {"not-refused"}
