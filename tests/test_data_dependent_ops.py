"""Ops whose lengths depend on the data, random numbers, and the limits of their kin."""

import numpy as np
import pytest
from onnx import TensorProto, parser
from test_data_ops import call, floats, on_device

from clproof.engine import Session
from clproof.engine.launch.runtime import Runtime
from clproof.engine.planning import executor
from clproof.harness.cases.graph import GraphCase
from clproof.harness.cases.op import Input, OpCase
from clproof.harness.core.case import Rig
from clproof.reference import ModelError, UnsupportedError, evaluate
from clproof.reference.arithmetic import Arithmetic
from clproof.reference.evaluation import compute
from clproof.reference.interval import is_open
from clproof.reference.loading import load
from clproof.reference.ops.random_numbers import threefry
from support import plant

BOTH = pytest.mark.parametrize("run", [evaluate, on_device])
POSITIVES = parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[n] x) => (y, places) <float zero = {0}> {
        positive = Greater(x, zero)
        places = NonZero(positive)
        kept = Compress(x, positive)
        size = Size(kept)
        count = CastLike(size, x)
        y = Mul(kept, count)
    }
""")
BOXES = floats([[0, 0, 1, 10], [0, 0, 1, 7], [5, 5, 6, 6]])
SCORES = floats([[0.5, 0.75, 0.25]])


def test_later_nodes_see_the_true_length_and_the_counting_plans_are_reused(monkeypatch):
    starts, plan_stage = [], executor.plan_stage
    monkeypatch.setattr(executor, "plan_stage", lambda *a: starts.append(a[2]) or plan_stage(*a))
    with Session(POSITIVES, fallback=False) as session:
        for x, due in (([1, -1, 3], [2, 6]), ([0, 0, 5], [5]), ([0, -1, 0], [])):
            outputs = session.run({"x": floats(*x)}, on_device=["places"])
            assert outputs["y"].tolist() == due
            assert outputs["places"].numpy().tolist() == [np.flatnonzero(floats(*x) > 0).tolist()]
    assert starts.count(0) == 1


def _judged(case):
    runtime = Runtime()
    return case.judge(case.execute(Rig(runtime, lambda step: None)), runtime.device)


def _broken_rules(case):
    return {violation.rule.name for violation in _judged(case).violations}


def test_a_wrong_count_is_a_finding(tmp_path, monkeypatch):
    x = floats(1, -1, 3, 0)
    cases = [OpCase("NonZero", 22, [Input(x)]), GraphCase.of(POSITIVES, {"x": x}, precision="fp16")]
    assert [_broken_rules(case) for case in cases] == [set()] * 2
    kernels = plant(tmp_path, "selection", "count[0] = total;", "count[0] = total - 1;")
    monkeypatch.setenv("CLPROOF_KERNEL_DIR", str(kernels))
    assert [_broken_rules(case) for case in cases] == [{"wrong-shape"}] * 2


def _is_open(case, arithmetic):
    (node,), feeds = load(case[0]).nodes, case[1]
    return is_open(compute(node, list(feeds.values()), arithmetic)[0])


def test_a_length_that_rounding_may_decide_is_not_judged():
    tiny = call("NonZero", floats(1e-40, 1))
    assert [_is_open(tiny, Arithmetic(denormals=each)) for each in (True, False)] == [False, True]
    # The first two boxes overlap by 0.7, and the nearest float is a little less.
    for overlap, undecided in ((0.3, False), (0.7, True)):
        case = call("NonMaxSuppression", BOXES, SCORES, [3], floats(overlap))
        assert _is_open(case, Arithmetic()) == undecided


def test_the_generator_gives_its_known_answer():
    words = threefry(np.zeros(2, np.uint32), np.zeros(1, np.uint32))
    assert [word.item() for word in words] == [0x6B200159, 0x99BA4EFE]


@BOTH
def test_random_numbers_follow_their_attributes(run):
    like = np.zeros((100, 100), np.int32)
    normal = {"dtype": TensorProto.FLOAT, "mean": 3.0, "scale": 2.0, "seed": 1.5}
    y = run(*call("RandomNormalLike", like, **normal))["y0"]
    assert (y.shape, y.dtype) == (like.shape, np.float32)
    np.testing.assert_allclose([y.mean(), y.std(), np.mean(y > 7)], [3, 2, 0.0228], 0.1)
    np.testing.assert_array_equal(y, run(*call("RandomNormal", shape=[100, 100], **normal))["y0"])
    y = run(*call("RandomUniform", shape=[10_000], low=-2.0, high=6.0, seed=0.0))["y0"]
    np.testing.assert_allclose(np.quantile(y, [0, 0.25, 1]), [-2, 0, 6], atol=0.1)
    y = run(*call("Bernoulli", np.full(10_000, 0.2, np.float32), seed=0.0))["y0"]
    np.testing.assert_allclose(y.mean(), 0.2, 0.1)
    logits = floats([np.log(0.7), -np.inf, np.log(0.3)]) + 100
    y = run(*call("Multinomial", logits, sample_size=10_000, seed=0.0))["y0"]
    np.testing.assert_allclose(np.bincount(y[0]), [7000, 0, 3000], 0.1)


def test_without_a_seed_each_run_draws_anew_and_only_the_range_is_judged(tmp_path, monkeypatch):
    model, feeds = call("RandomUniformLike", x := np.zeros(64, np.float32))
    with Session(model, fallback=False) as session:
        assert (session.run(feeds)["y0"] != session.run(feeds)["y0"]).any()
    for op in ("RandomNormalLike", "Bernoulli", "RandomUniformLike"):
        judged = _judged(case := OpCase(op, 22, [Input(x)]))
        assert (judged.violations, judged.judged, judged.share) == ([], 64, 0)
    kernels = plant(tmp_path, "random_numbers", "* span + low", "* span - 0.9f")
    monkeypatch.setenv("CLPROOF_KERNEL_DIR", str(kernels))
    assert _broken_rules(case) == {"wrong-value"}


@BOTH
def test_a_cast_of_bits_keeps_those_of_a_nan(run):
    bits = np.uint32([0x7FA00001, 1, 0x80000000])
    assert (run(*call("BitCast", bits.view(np.float32), to=TensorProto.UINT32))["y0"] == bits).all()


IMAGE, SIGNAL = np.zeros((1, 1, 4, 4), np.float32), np.zeros((1, 8, 1), np.float32)


@BOTH
@pytest.mark.parametrize(
    ("case", "complaint"),
    [
        (call("Compress", IMAGE, [False, True], axis=0), "past the last of 1 slices"),
        (call("RandomUniformLike", [1]), "cannot be int64"),
        (call("RandomNormal", shape=[2**20, 2**20]), "past the limit"),
        (call("BitCast", IMAGE, to=TensorProto.INT8), "float32 and int8 differ in size"),
        (call("NonMaxSuppression", BOXES, SCORES, [3], floats(2)), "iou_threshold is 2"),
        (call("RoiAlign", IMAGE, floats([0, 0, 1e9, 1]), [0]), "over 1,024 samples"),
        (call("RoiAlign", IMAGE, floats([0, 0, np.nan, 1]), [0]), "not finite"),
        (call("DFT", SIGNAL, 0), "would have 0 points"),
        (call("DFT", SIGNAL, None, -1), "cannot be transformed"),
        (call("STFT", SIGNAL, 0, None, 4), "frame_step is 0"),
        (call("STFT", SIGNAL, 1, None, 9), "a frame of 9 does not fit"),
        (call("MelWeightMatrix", 4, 16, 8000, floats(0), floats(2e4)), "past half of the rate"),
        (call("Det", floats([1, 2])), "1x2 is not square"),
    ],
)
def test_bad_input_is_refused_with_the_cause(run, case, complaint):
    with pytest.raises(ModelError, match=complaint):
        run(*case)


def test_a_transform_too_long_for_direct_sums_runs_on_the_host():
    model, feeds = call("DFT", np.ones((1, 40_000, 1), np.float32))
    with pytest.raises(UnsupportedError, match="at most 32,768 points"):
        on_device(model, feeds)
    with Session(model) as session, pytest.warns(RuntimeWarning, match="runs on the host"):
        assert session.run(feeds)["y0"][0, 0].tolist() == [40_000, 0]
