"""A workaround for a built-in or a build spoils no healthy case, and cures only its own fault."""

import os
import pickle
import re
from dataclasses import replace

import pytest

from builtin_workarounds import cures, failures, math_cases, offered, op, planted, spoilt
from clproof.engine.opencl.trace import QUEUE, Ref, Step
from clproof.harness.cases.math.calls.case import FAMILIES
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.workarounds import builds, builtins
from clproof.harness.workarounds.builtins import SUBSTITUTES, avoided_by, workaround
from clproof.harness.workarounds.builtins.rewriting import rewritten
from clproof.kernels import OVERLAY_VARIABLE
from clproof.reference.language.preprocessing import preprocessed
from clproof.reference.math.allowed import FLOAT
from planting import building
from support import plant

PROGRAM = """
#define JOIN(a, b) a##b
#define LARGER fmax
float unused(float x) { return cos(x); }
float used(float x) { return LARGER(x, OP(x)); }
__attribute__((reqd_work_group_size(1, 1, 1))) kernel void one(global float *y) {
#ifdef NEVER
    y[0] = log(y[0]);
#endif
    const float step = 2;
#pragma unroll
    for (int i = 0; i < 2; i++) y[i] = used(JOIN(vload, 4)(0, y).x) * step;
}
kernel void other(global float *y) { y[0] = sin(y[0]); }
"""


def launching(text, options, group=(1,)):
    return [
        *building(text, options),
        Step("clCreateKernel", (Ref(9), "one"), kernel := Ref(10)),
        Step("clEnqueueNDRangeKernel", (QUEUE, kernel, 1, None, (1,), group, 0, None, None)),
    ]


def avoided(part, steps, device):
    return {each.avoids for each in part.workarounds_for(steps, device)}


def test_only_what_a_launched_kernel_reaches_is_offered(sound):
    steps = launching(PROGRAM, "-DOP=exp")
    assert avoided(builtins, steps, sound.device) == {"exp", "fmax", "vloadn"}


def test_a_program_that_was_not_launched_counts_whole(sound):
    found = avoided(builtins, building(PROGRAM, "-DOP=exp"), sound.device)
    assert found == {"exp", "fmax", "vloadn", "sin", "cos"}


def test_a_program_that_cannot_be_preprocessed_offers_all_that_it_names(sound):
    steps = launching(f'#include "own.h"\n{PROGRAM}', "-DOP=exp")
    assert avoided(builtins, steps, sound.device) >= {"exp", "fmax", "log"}


def test_a_device_without_longs_gets_no_substitute_that_needs_them(sound):
    device = sound.device
    device = replace(device, arithmetic=replace(device.arithmetic, embedded=True))
    assert avoided(builtins, launching(PROGRAM, "-DOP=exp"), device) == {"fmax", "vloadn"}


def test_only_options_and_hints_that_the_case_can_spare_are_offered(sound):
    options = "-DOP=exp -cl-mad-enable -cl-single-precision-constant -cl-std=CL1.2"
    spare = {"-cl-mad-enable", "#pragma unroll"}
    assert avoided(builds, launching(PROGRAM, options, None), sound.device) == spare
    found = avoided(builds, launching(PROGRAM, options), sound.device)
    assert found == {*spare, "reqd_work_group_size"}


def test_workarounds_are_equal_to_their_copies(sound):
    steps = launching(PROGRAM, "-DOP=exp -cl-mad-enable")
    found = [*map(workaround, SUBSTITUTES), *builds.workarounds_for(steps, sound.device)]
    assert set(pickle.loads(pickle.dumps(found))) == set(found)
    assert len(set(found)) == len(found)


@pytest.mark.parametrize(
    ("subject", "variant", "avoids"),
    [
        ("exp", "half-fast-relaxed-math", "exp"),
        ("convert", "float-to-integer-fast-relaxed-math", "convert float-to-integer"),
        ("vstore_half", "float", "vstore_half"),
        ("read_imagef", "R-half", "read_imagef"),
        ("sub_group_reduce_add", "int", "sub_group_reduce_add"),
        ("atomic_cmpxchg", "uint", "atomic_cmpxchg"),
        ("divide", "float", ""),
        ("multiply_add", "float", ""),
        *((family, "float", "") for family in FAMILIES),
    ],
)
def test_a_place_of_the_math_suite_stands_for_its_builtin(subject, variant, avoids):
    assert avoided_by(subject, variant) == avoids


@pytest.mark.parametrize("name", ["fmax", "exp", "vloadn"])
def test_the_program_no_longer_spells_the_name(name):
    text = rewritten(SUBSTITUTES[name], PROGRAM, "-DOP=exp")
    assert text != PROGRAM
    assert not any(each in text for each in SUBSTITUTES[name].names)
    assert text.rpartition("#line 1\n")[2].count("\n") == PROGRAM.count("\n")


def test_a_substitute_that_may_call_the_driver_still_can_where_an_option_names_it():
    text = "kernel void k(read_only image2d_t x, global float4 *y) { *y = READ(x, (int2)(0)); }"
    options = "-DREAD=read_imagef"
    text = rewritten(SUBSTITUTES["read_imagef"], text, options)
    kernel = preprocessed(text, options).partition("kernel void")[2]
    assert {"read_imageui", "read_imagef"} <= set(re.findall(r"\w+", kernel))


def test_a_program_without_the_builtin_stays_as_it_is():
    assert rewritten(SUBSTITUTES["tanh"], PROGRAM, "-DOP=exp") == PROGRAM


@pytest.mark.parametrize("names", [("pow", "sin", "fma"), ("vstore_half",)])
def test_substitutes_keep_to_the_specification(sound, names):
    cases = list(math_cases(names, FLOAT, widths=(1,)))
    workarounds = [workaround(name) for name in names]
    assert not any(failures(sound, case, workarounds) for case in cases)


def test_a_healthy_op_passes_with_all_its_workarounds(sound):
    assert not spoilt(sound, op("Tanh", precision="fp16", layout="image"))


@pytest.mark.parametrize(
    ("case", "builtin", "how"),
    [
        (op("Exp"), "exp", {"prelude": "#undef exp\n#define exp(x) (exp2(x))"}),
        (
            op("Relu", layout="image"),
            "read_imagef",
            {"source": (r"\bread_imagef\(", "2 * read_imagef(")},
        ),
    ],
)
def test_a_planted_fault_vanishes_with_its_own_workaround_only(case, builtin, how, tmp_path):
    with planted(tmp_path, **how) as supervisor:
        assert cures(supervisor, case) == [builtin]


def test_a_fault_in_a_replaced_file_vanishes_with_the_shipped_one(tmp_path, monkeypatch):
    plant(tmp_path, "elementwise", "negate, 1, -a", "negate, 1, a")
    plant(tmp_path, "common", "// Every program", "// Each program")
    plant(tmp_path, "conv", "#include", "// Not in this program.\n#include")
    monkeypatch.setenv(OVERLAY_VARIABLE, str(tmp_path))
    with Supervisor(os.environ["CLPROOF_DEVICE"], 120) as supervisor:
        workarounds, _ = offered(supervisor, op("Neg"))
        files = {each.avoids: each for each in workarounds if each.ships}
        cured = {name: not failures(supervisor, op("Neg"), [files[name]]) for name in files}
    assert cured == {"common.cl": False, "elementwise.cl": True}
