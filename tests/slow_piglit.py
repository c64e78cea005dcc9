"""piglit.cl: piglit's own tester passes every allowed result, and fails the wrong one."""

from dataclasses import replace

import numpy as np
import pytest

from clproof.engine.opencl.constants import (
    ADDRESSING,
    CHANNEL_ORDER,
    CHANNEL_TYPE,
    FILTER,
    MEMORY_TYPE,
)
from clproof.engine.opencl.trace import CONTEXT, HANDLE_SIZE, QUEUE, Step
from clproof.harness.core.element import Element
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.repro.piglit import loosest, piglit_files
from clproof.harness.repro.recording import record
from known_repros import by_piglit
from planting import HOSTILE, building, bundled, pooling
from test_piglit import FIRST, HOST, INF, NAN, SAMPLER, SECOND, copying, launching

pytestmark = pytest.mark.needs("piglit")


@pytest.fixture
def said(tmp_path):
    def by_tester(*tests):
        """The launches of all these tests run in one process, which builds the first's source."""
        texts = [files["piglit.cl"].decode() for files in tests]
        others = "".join(text[text.index("\n[test]") : text.index("!*/")] for text in texts[1:])
        (file := tmp_path / "piglit.cl").write_text(texts[0].replace("!*/", f"{others}!*/"))
        return by_piglit(file, bundled(), of="subtest" if "[test]" in texts[0] else "result")

    return by_tester


STATABLE = [
    ("f4", [0.99999, 3.9999, -1e-3], [1.00001, 4.0001, -0.9999e-3], 1.01),
    ("f4", [-0.0, 1], [-0.0, 1], 0.0),
    ("f4", [-1e-45, NAN], [1e-45, NAN], 1e-30),
    ("f4", [INF, 1], [INF, 1], 3e38),
    ("f2", [1.99, -6e-8, 1e-5], [2.01, 6e-8, 1e-5], 3),
    ("f2", [0.5, 6e-8], [0.502, 12e-8], 0.6),
    ("f8", [0.1, 1e300], [0.1 + 1e-16, 1e300], 0.2),
    ("i1", [-128, 5], [-125, 5], 127),
    ("u8", [2**64 - 2], [2**64 - 1], 0),
]


def test_the_tester_passes_both_ends_of_each_range_and_fails_the_finding(said):
    tests, due = [], []
    for dtype, low, high, value in STATABLE:
        bad = np.array([value, *low[1:]], dtype)
        for got in (np.array(low, dtype), np.array(high, dtype), bad):
            tests.append(piglit_files(copying(got, low, high), HOSTILE, [Element.of(bad[0], 0)]))
            due.append("fail" if got is bad else "pass")
    assert said(*tests) == " ".join(due)


def test_images_samplers_vectors_and_local_memory_reach_the_kernel(said):
    source = """kernel void k(read_only image2d_t x, write_only image2d_t y, sampler_t sampler,
        float4 factors, local float4 *kept, global int *nothing) {
        int2 at = (int2)(get_global_id(0), 0);
        kept[at.x] = read_imagef(x, sampler, at + (int2)(1, 0)) * factors;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (!nothing) write_imagef(y, at, kept[at.x]);
    }"""
    pixels, factors = np.arange(1, 9, dtype="f4"), np.array([1, -2, 0.5, 8], "f4")
    kind = (
        (CHANNEL_ORDER["RGBA"], CHANNEL_TYPE["FLOAT"]),
        (MEMORY_TYPE["IMAGE2D"], 2, 1, *[0] * 6, None),
    )
    makers = [
        Step("clCreateImage", (CONTEXT, 32, *kind, pixels), FIRST),
        Step("clCreateImage", (CONTEXT, 1, *kind, None), SECOND),
        Step(
            "clCreateSampler", (CONTEXT, 0, ADDRESSING["CLAMP_TO_EDGE"], FILTER["NEAREST"]), SAMPLER
        ),
    ]
    handles = [(HANDLE_SIZE, (each,)) for each in (FIRST, SECOND, SAMPLER)]
    steps = [
        *launching(
            source, makers, [*handles, (16, factors), (32, None), (HANDLE_SIZE, None)], (2,), (2,)
        ),
        Step("host_memory", (32, 0), HOST),
        Step(
            "clEnqueueReadImage",
            (QUEUE, SECOND, 1, (0, 0, 0), (2, 1, 1), 0, 0, HOST, 0, None, None),
        ),
    ]
    dues = pixels[4:] * factors, pixels[:4] * factors
    checks = (Step("expect_equal", ("y", "f32", HOST, 0, 8, due, 4)) for due in dues)
    assert said(*(piglit_files([*steps, check], "") for check in checks)) == "pass fail"


def test_builds_that_must_and_must_not_fail_and_one_that_needs_more(said):
    created, built = building("#if N != 2\n#error\n#endif\nkernel void k() {}", "-DN=3")
    assert said(piglit_files([created, built], "")) == "fail"
    assert said(piglit_files([created, replace(built, refusal="it is asked to")], "")) == "pass"
    assert said(piglit_files([Step("need_extension", ("cl_none",)), created, built], "")) == "skip"


def test_an_op_with_its_guards_is_one_launch(said):
    with Supervisor(bundled(), 120) as supervisor:
        steps = record(supervisor, [pooling()], loosest(supervisor.device))[0].steps
    files = piglit_files(steps, "", [Element.of(np.float32(5.1), 0)])
    spoilt = {"piglit.cl": files["piglit.cl"].replace(b"] 1 2 3", b"] 2 2 3")}
    assert said(files, spoilt) == "pass fail"
