"""Reading and printing OpenCL C, and what the interpreter lets a driver get away with."""

from dataclasses import replace

import numpy as np
import pytest

from clproof.reference.arithmetic import Arithmetic
from clproof.reference.language.parsing import parsed
from clproof.reference.language.preprocessing import SourceError, preprocessed
from clproof.reference.language.printing import printed
from kernel_faults import CLAIMS, candidate

WRITTEN = """\
typedef struct {
    int3 at;
    float weights[2];
} Tap;

constant sampler_t NEAREST = CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;

static inline float first(const Tap *tap, float4 (*rows)[4]) {
    return -(-tap->weights[0]) * (rows[0][1].x + 1.0f);
}

kernel __attribute__((reqd_work_group_size(1, 1, 1))) void k(global float *y, int n) {
#pragma unroll
    for (int i = 0, j = 1; i < n; i++, j *= 2) y[i] = ((float2)(i, j)).y;
    if ((n & 1) == 0 || (n > 2 && n < 9)) {
        y[0] = n - (1 - n) ? (float)n : 0x1p-3f;
    } else if (n) {
        do {
            n--;
        } while (n << (1 + n));
    }
    switch (n) {
      case 1:
        break;
      default:
        return;
    }
}
"""


def test_a_program_is_printed_as_it_was_written():
    assert printed(parsed(WRITTEN)) == WRITTEN


def test_macros_names_of_types_and_enumerators_are_resolved():
    source = """#define M -1
    #if defined(cl_khr_fp16) && N > 2
    typedef unsigned char Byte; enum { A = 2, B };
    __kernel void k(__global Byte *y) { Byte z[N * B]; *y = -M; }
    #endif"""
    assert printed(parsed(preprocessed(source, "-D N=3", ["cl_khr_fp16"]))).splitlines()[:3] == [
        "kernel void k(global uchar *y) {",
        "    uchar z[9];",
        "    *y = -(-1);",
    ]


@pytest.mark.parametrize(
    ("source", "why"),
    [
        (f'#include "{__file__}"', "it includes a file"),
        ("#error no", "line 1: #error no"),
        ("kernel void k() { goto end; }", "not understood near `{ goto end"),
        ("kernel void k() {", "not understood"),
    ],
)
def test_what_cannot_be_read_is_named(source, why):
    with pytest.raises(SourceError, match=why.replace("{", ".*")):
        parsed(preprocessed(source))


def admits(body, x, got, claims=CLAIMS, options=""):
    made = candidate(body, x, options=options, claims=claims)
    assert not made.run.flaw
    result = np.array([got], np.float32).view(np.uint8)
    return not made.first_wrong({made.launch.arguments["y"]: result})


def ulps(number, count):
    return (np.float32(number).view(np.int32) + count).view(np.float32)


NEAR_ONE, TINY = 1 + 2.0**-12, 2.0**-130
FLUSHING = replace(CLAIMS, single=Arithmetic(denormals=False))


@pytest.mark.parametrize(
    ("body", "x", "allowed", "wrong"),
    [
        ("*y = exp(*x);", [1], [ulps(np.e, 2), ulps(np.e, -2)], [ulps(np.e, 4), np.nan]),
        ("*y = *x * *x - x[1];", [NEAR_ONE, 1 + 2.0**-11], [0, 2.0**-24], [2.0**-23]),
        ("float p = *x * *x; *y = p - x[1];", [NEAR_ONE, 1 + 2.0**-11], [0, 2.0**-24], [-1e-9]),
        ("*y = *x + x[1];", [1, 2], [3], [ulps(3, 1)]),
        ("*y = *x * 0.1;", [3], [0.3, np.float32(3) * np.float32(0.1)], [ulps(0.3, 3)]),
        ("*y = *x * 2;", [TINY], [2 * TINY], [0]),
        ("*y = fmax(*x, x[1]);", [0.0, -0.0], [0.0, -0.0], [TINY]),
        ("*y = 1 / fmax(*x, x[1]);", [0.0, -0.0], [np.inf, -np.inf], []),
        ("*y = copysign(*x, x[1]);", [0.0, -1], [-0.0], [0.0]),
        ("*y = lgamma(*x);", [1], [0, 7], []),
        ("*y = bitselect(12, 10, (int)*x);", [6], [10], [12]),
        ("*y = native_exp(*x);", [1], [2.5], []),
        ("*y = exp(*x) > M_E_F ? 5 : 7;", [1], [5, 7], []),
        ("*y = (int)(exp(*x) / M_E_F);", [1], [0, 1], []),
        ("*y = as_float(as_int(*x / *x) & 0x7fffff);", [0], [0, TINY], []),
        ("float2 v; v.x = *x; float2 w = v; *y = w.x + (w * 0).y;", [1], [1, np.nan], []),
        ("ushort h; vstore_half_rte(*x, 0, (half *)&h); *y = h;", [1.0007], [15361], [15360]),
        ("int i = *x; *y = i / 2 * 10 + i % 2 + (i >> 33);", [-7], [-35], [-34, -43]),
        ("*y = 0; for (int i = 0; i < 9; i++) { if (i % 2) continue; *y += i; }", [0], [20], [36]),
    ],
)
def test_a_result_is_wrong_only_if_the_specification_rules_it_out(body, x, allowed, wrong):
    assert [admits(body, x, got) for got in (*allowed, *wrong)] == [
        *[True] * len(allowed),
        *[False] * len(wrong),
    ]


def test_claims_and_options_widen_what_is_allowed():
    assert admits("*y = *x * 2;", [TINY], 0, FLUSHING)
    assert admits("*y = *x * 2;", [TINY], 0, options="-DA -cl-denorms-are-zero")
    assert admits("*y = *x + 1 - *x;", [1e9], 1, options="-cl-fast-relaxed-math")
    assert not admits("*y = *x * 2;", [1], 0, FLUSHING)


@pytest.mark.parametrize(
    ("body", "flaw"),
    [
        ("float unset; *y = unset;", "read before it is set"),
        ("*y = x[1];", "out of bounds"),
        ("float a[2] = {0}; *y = a[(int)*x + 1];", "out of bounds"),
        ("*y = INT_MAX + (int)*x;", "overflows"),
        ("*y = 1 / ((int)*x - 1);", "division"),
        ("if (exp(*x) > M_E_F) *y = 1;", "a branch depends on rounding"),
        ("float a[8] = {0}; *y = ((float4 *)(a + 1))->x;", "not aligned"),
        ("atomic_inc((global int *)y);", "what atomic_inc does to memory"),
        ("*y = undeclared;", "does not know undeclared"),
    ],
)
def test_nothing_is_judged_of_a_kernel_whose_results_are_open(body, flaw):
    assert flaw in candidate(body, [1]).run.flaw


def test_work_items_meet_at_a_barrier():
    body = """local float shared[4]; int i = get_local_id(0);
    shared[i] = x[get_global_id(0)]; barrier(CLK_LOCAL_MEM_FENCE);
    y[get_global_id(0)] = shared[3 - i];"""
    made = candidate(body, range(8), size=8, group=4)
    assert made.allowed(made.launch.arguments["y"]).ideal.tolist() == [[3, 2, 1, 0, 7, 6, 5, 4]]
