"""The passes, against an interpreter with a fault; and one fault in a real driver."""

import re
from dataclasses import replace

import numpy as np
import pytest

import kernel_faults
from clproof.harness.search.kernels import edits
from clproof.harness.search.kernels.reduction import reduced
from clproof.harness.triage.kernels import reduction, writing
from clproof.reference.language.launch import is_output
from clproof.reference.language.parsing import parsed
from kernel_faults import MET, candidate
from planting import building, bundled, needs_oclgrind

SOFTMAX = """
float peak = -INFINITY, sum = 0.0f, terms[4];
int start = get_global_id(0) * 4;
for (int i = 0; i < 4; i++) peak = fmax(peak, x[start + i]);
for (int i = 0; i < 4; i++) {
    float shifted = x[start + i] - peak;
    if (shifted < -80.0f) {
        terms[i] = 0.0f;
        continue;
    }
    terms[i] = exp(shifted);
}
for (int i = 0; i < 4; i++) {
    float term = terms[i];
    sum += term;
}
float4 shares = vload4(0, terms) / sum;
float4 kept = fmin(shares, 1.0f);
y[get_global_id(0)] = kept.x * kept.y + kept.z;
"""


class Miscompiling:
    """A device that runs what the source would be with that change."""

    def __init__(self, *changes):
        self.changes, self.tries = changes, 0

    def shows(self, made):
        if made.run.flaw:
            return None
        self.tries, text = self.tries + 1, made.text
        for change in self.changes:
            text = re.sub(*change, text)
        ran = made.but(replace(made.launch, program=parsed(text))).run
        assert "not valid" not in ran.flaw
        outputs = (memory for memory, each in made.launch.memories.items() if is_output(each))
        made.wrong = made.first_wrong({each: ran.memories[each].data[0] for each in outputs})
        return bool(made.wrong)

    fails = shows


def softmax(body=SOFTMAX):
    return candidate(body, [1, -99, 0.5, 3, 2, -1, 0, 0.25], size=2).settled()


WRONG_FMAX = r"fmax\(", "fmin("
# An ULP or two, where three are allowed, and a fused product.
ALLOWED = (
    (r"exp\(([^()]*)\)", r"(float)(exp(\1) * (\1 ? 1.0000001 : 1))"),
    (r"(\S+) \* (\S+) \+ (kept.z)", r"fma(\1, \2, \3)"),
)


def test_a_wrong_built_in_is_all_that_stays_after_a_few_tries():
    device = Miscompiling(WRONG_FMAX)
    assert writing.kernel_file(reduced(softmax(), device), "") == (
        "// Build with no options. Launch with global size 1, local size 1.\n"
        "// Inputs: a = {-inf}; b = {1.0}; result = {0.0}.\n"
        "// Due in result[0]: 1.0. Got: -inf.\n"
        "kernel void k(global const float *a, global const float *b, global float *result) {\n"
        "    result[0] = fmax(a[0], b[0]);\n"
        "}\n"
    )
    assert device.tries < 8


@pytest.mark.parametrize(
    ("change", "stays"),
    [
        ((r"\+= ", "-= "), "+="),
        (("continue", "break"), "continue;"),
        ((r"i < 4", "i < 3"), "i < 4"),
    ],
)
def test_a_miscompilation_keeps_its_statement(change, stays):
    text = reduced(softmax(), Miscompiling(change)).text
    assert stays in text
    assert len(text.splitlines()) <= 12


def test_a_difference_that_is_allowed_is_never_taken_for_the_fault():
    start = softmax()
    assert reduced(start, Miscompiling(*ALLOWED)) is start
    text = reduced(start, Miscompiling(*ALLOWED, (r"fmin\(", "fmax("))).text
    assert ("fmin(" in text, "exp(" in text) == (True, False)


def test_one_fault_gives_one_text_whatever_kernel_has_met_it():
    other = candidate(
        "float4 v = vload4(0, x); *y = 2 * fmax(v.w, v.y) + v.x;", [1, 2, 3, 4]
    ).settled()
    texts = [writing.normal_text(reduced(x, Miscompiling(WRONG_FMAX))) for x in (softmax(), other)]
    assert texts[0] == texts[1] != ""
    assert writing.normal_text(reduced(softmax(), Miscompiling((r"exp\(", "exp2(")))) != texts[0]
    assert not writing.normal_text(candidate("y[0] = x[0];", [1]))


def test_a_fault_that_needs_a_whole_work_group():
    made = candidate(
        """local float shared[4]; int i = get_local_id(0);
        shared[i] = x[i] * 2; barrier(CLK_LOCAL_MEM_FENCE);
        for (int reach = 2; reach > 0; reach /= 2) {
            if (i < reach) shared[i] += shared[i + reach];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        y[i] = x[i] / shared[0];""",
        [1, 2, 3, 4],
        size=4,
        group=4,
    ).settled()
    assert "get_local_id(0)" in reduced(made, Miscompiling((r"get_local_id\(0\)", "0"))).text


def test_calls_and_variables_are_inlined():
    text = """float twice(float a) { float b = a + a; return b; }
    float half_of(float a) { return a / 2; }
    kernel void k(global const float *x, global float *y) { *y = twice(half_of(*x)); }"""
    made = candidate("*y = *x;", [3])
    made = made.with_program(parsed(text)).settled()
    for edit in (edits.inlined_calls, edits.inlined_calls, *[edits.inlined_variables] * 2):
        made = next(iter(edit(made)), made).settled()
    assert made.text.splitlines()[1:] == ["    float a = *x / 2;", "    *y = a + a;", "}"]


def test_options_stay_in_the_comment():
    made = candidate("*y = *x;", [1], options="-DA=" + "\n*/ ??/ \\ " * 40)
    comment = writing.kernel_file(made, "says: error\nkernel void k();").removesuffix(made.text)
    assert all(re.fullmatch(r"// [^\\]*(?<!\?\?/)", line) for line in comment.splitlines())


def test_without_oclgrind_the_evidence_says_so(monkeypatch):
    monkeypatch.setattr(reduction, "find_oclgrind", lambda device: None)
    cut = reduction.reduce_kernel(building("kernel void k() {}"), bundled(), "", 90, fatal=True)
    assert (cut.files, "not reduced: only Oclgrind" in cut.result) == ({}, True)


@needs_oclgrind
def test_a_fault_of_a_real_driver(monkeypatch, tmp_path):
    met = MET["exp in Sigmoid"]
    kernel_faults.plant(met.fault, monkeypatch, tmp_path)
    cut = kernel_faults.reduced(met.case, "bundled", 3000)
    *comment, _, statement, _ = cut.files["kernel.cl"].decode().splitlines()
    assert statement == "    result[0] = exp(a[0]);"
    low, high, got = map(float, re.search(r": (\S+) to (\S+)\. Got: (\S+)\.", comment[-1]).groups())
    assert np.isclose(got, (low + high) / 2 * 1.0001, rtol=1e-6)
    assert b"exp(a[0])" in cut.files["repro.c"]
