"""piglit.cl is written only where its format can say what is due. slow_piglit.py runs it."""

import numpy as np
import pytest

from clproof.engine.opencl.trace import CONTEXT, HANDLE_SIZE, QUEUE, Ref, Step
from clproof.engine.opencl.trace_file import type_name
from clproof.harness.core.element import Element
from clproof.harness.repro.piglit import piglit_files
from planting import building

PROGRAM, KERNEL, HOST, FIRST, SECOND, SAMPLER = map(Ref, range(9, 15))
COPY = """kernel void k(global const uchar *x, global uchar *y) {
    y[get_global_id(0)] = x[get_global_id(0)];
}"""
NAN, INF = np.nan, np.inf


def launching(source, makers, arguments, size, group=None):
    geometry = len(size), None, size, group
    return [
        *building(source),
        Step("clCreateKernel", (PROGRAM, "k"), KERNEL),
        *makers,
        *(Step("clSetKernelArg", (KERNEL, at, *each)) for at, each in enumerate(arguments)),
        Step("clEnqueueNDRangeKernel", (QUEUE, KERNEL, *geometry, 0, None, None)),
    ]


def copying(got, low, high, places=(), source=COPY, group=None):
    """A driver that is right gives `got`."""
    size, more = got.nbytes, np.array(places, "u4")
    buffers = [
        Step("clCreateBuffer", (CONTEXT, 32, size, got), FIRST),
        Step("clCreateBuffer", (CONTEXT, 1, size, None), SECOND),
    ]
    ranges = np.array(low, got.dtype), np.array(high, got.dtype), more.size, more
    return [
        *launching(
            source, buffers, [(HANDLE_SIZE, (FIRST,)), (HANDLE_SIZE, (SECOND,))], (size,), group
        ),
        Step("host_memory", (size, 0), HOST),
        Step("clEnqueueReadBuffer", (QUEUE, SECOND, 1, 0, size, HOST, 0, None, None)),
        Step("expect_within", ("y", type_name(got.dtype), HOST, got.size, *ranges)),
    ]


@pytest.mark.parametrize(
    ("low", "high", "places", "value"),
    [
        pytest.param([1, NAN], [1, NAN], [0], 2, id="a number or NaN"),
        pytest.param([1, -INF], [1, INF], [], 2, id="any number beside it"),
        pytest.param([1, -1e-3], [1, 1.1e-3], [], 2, id="a range across zero"),
        pytest.param([1, 2], [1, 2.01], [], 1.0001, id="within another's tolerance"),
        pytest.param([NAN], [NAN], [], 2, id="the tester takes any number for NaN"),
        pytest.param([1, 3], [1, 3], [0], 2, id="between two choices"),
    ],
)
def test_what_the_format_cannot_say_has_no_test(low, high, places, value):
    got = np.array(low[: len(low) - len(places)], "f4")
    assert not piglit_files(copying(got, low, high, places), "", [Element.of(np.float32(value), 0)])


def test_what_a_correct_driver_could_fail_has_no_test():
    one = np.ones(64, "u4")
    steps = copying(one, one, one)
    assert piglit_files(steps, "")
    for changed in (
        copying(one, one, one, group=(256,)),
        copying(one, one, one, source=COPY.replace("= x", "= __OPENCL_VERSION__ + x")),
        copying(one, one, one, source=COPY.replace("{", "{ local int all[9000];")),
        copying(one, one, one, source=f"{COPY} /* !*/"),
        [Step("assume_arithmetic", (1, 0, 1)), *steps],
        [Step("need_feature", ("__opencl_c_pipes",)), *steps],
        [*steps[:-1], steps[-1].changed(count=63)],
        [s.changed(value=(SECOND,)) if s.name == "clSetKernelArg" else s for s in steps],
        [*steps[:-3], *steps[-4:]],
    ):
        assert not piglit_files(changed, "")


def test_a_range_becomes_its_middle_and_a_tolerance_in_ulps():
    low, high = (np.array([1, 2], "f4") + np.float32(n * 2**-22) for n in (0, 4))
    text = piglit_files(copying(low, low, high), "", [Element.of(np.float32(1.5), 0)])["piglit.cl"]
    assert b"arg_out: 1 buffer float[2] 1.00000048 2.00000048 tolerance 4 ulp\n" in text
