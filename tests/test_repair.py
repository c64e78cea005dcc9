"""`clproof repair`."""

import os

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.helper import make_node
from test_check_halves import LOG_POWER, parsed

from clproof.harness.core.errors import Exit, InputError
from clproof.harness.inputs.request import InputRequest
from clproof.harness.oracle.drift import relative
from clproof.harness.oracle.halves import Trial
from clproof.harness.oracle.symptoms import Expected
from clproof.harness.repair.conversion import Conversion
from clproof.harness.repair.search import Search, Subject
from clproof.harness.tasks.repair import Request, repair
from clproof.reference import evaluate
from clproof.reference.loading import load, read
from support import clproof, model_of

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((1, 64), np.float32)
SHAPED = "(float[1, 64] x) => (float[1, 64] y)"


def repaired(model, *samples, limit=0.01):
    """The result, which onnxruntime must run to within the limit; and what stayed in floats."""
    conversion = Conversion(proto := read(model), load(proto))
    trials = [Trial(conversion.halves, feeds) for feeds in samples]
    subjects = [Subject("x", t, Expected(conversion.halves.graph, t.due)) for t in trials]
    kept = Search(conversion, subjects, list(conversion.sites), lambda _: None).kept_in_floats(
        limit
    )
    result = conversion.model({node for node in conversion.sites if node not in kept})
    onnx.checker.check_model(result, full_check=True)
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)
    session = onnxruntime.InferenceSession(result.SerializeToString())
    for feeds, trial in zip(samples, trials, strict=True):
        for outputs in (evaluate(result, feeds).values(), session.run(None, feeds)):
            assert max(map(relative, outputs, trial.due.values())) <= limit
    return result, {node.name: reason for node, reason in kept.items()}


@pytest.mark.parametrize(
    ("body", "constants", "due", "reason"),
    [
        (
            "a = Abs(x) b = Mul(a, k) c = Mul(b, b) d = Sqrt(c) y = Neg(d)",
            {"k": 1e3},
            "cd",
            "overflow",
        ),
        (
            "a = Neg(x) b = Add(a, k) c = Identity(b) d = Sub(c, k) y = Tanh(d)",
            {"k": 4096},
            "bcd",
            "digits",
        ),
        (
            "a = Neg(x) b = Mul(a, k) c = Mul(b, k) d = Div(c, k) y = Div(d, k)",
            {"k": 1e-4},
            "cd",
            "underflow",
        ),
        ("a = Mul(x, k) b = Div(a, k) y = Neg(b)", {"k": 1e6}, "ab", "overflow"),
        ("a = Tanh(x) y = Mul(a, k)", {"k": 3}, "", ""),
    ],
)
def test_only_the_nodes_that_need_it_stay_in_floats(body, constants, due, reason):
    _, kept = repaired(parsed(body, SHAPED, **constants), {"x": X})
    assert sorted(kept) == list(due)
    assert all(reason in text for text in kept.values())


def test_masks_bounds_and_epsilons_are_mended_in_place_of_keeping_nodes():
    model = parsed(
        """keep = Cast <to = 1> (mask) drop = Sub(one, keep) bias = Mul(drop, lowest)
        a = Add(x, bias) b = Softmax(a) c = Min(b, highest)
        sum = ReduceSum(c) safe = Add(sum, tiny) y = Div(c, safe)""",
        "(float[1, 64] x, int64[1, 64] mask) => (float[1, 64] y)",
        one=1,
        lowest=-3.402823e38,
        highest=1e6,
        tiny=1e-12,
    )
    result, kept = repaired(model, {"x": X, "mask": np.int64(X > 0)})
    constants = {name: x.item() for name, x in load(result).constants.items()}
    assert not kept
    assert constants == {
        "one_fp16": 1,
        "lowest_fp16": -3e4,
        "highest_fp16": 65504,
        "tiny_fp16": 2**-24,
    }


def test_every_sample_counts():
    model = parsed("a = Neg(x) b = Mul(a, a) c = Sqrt(b) y = Neg(c)", SHAPED)
    assert not repaired(model, {"x": X})[1]
    assert sorted(repaired(model, {"x": X}, {"x": X * 1e3})[1]) == ["b", "c"]


def test_branches_loops_and_names_that_are_taken():
    model = parsed(
        """x_fp16 = Tanh(x) three = Constant <value = int64 {3}> ()
        yes = Constant <value = bool {1}> ()
        a = Loop(three, yes, x_fp16) <body = b (int64 i, bool go, float[1, 64] s)
            => (bool on, float[1, 64] t) { on = Identity(go) t = Add(s, x) }>
        sum = ReduceSum <keepdims = 0> (x) high = Greater(sum, k)
        y = If(high) <then_branch = t () => (float[1, 64] n) { n = Neg(a) },
            else_branch = e () => (float[1, 64] r) { p = Mul(a, k) q = Mul(p, p) r = Sqrt(q) }>""",
        SHAPED,
        k=100,
    )
    _, kept = repaired(model, {"x": X}, {"x": X + 9})
    assert sorted(kept) == ["q", "r"]


def test_old_opsets_and_inputs_that_must_stay_floats():
    weights = {name: RANDOM.uniform(0.5, 1, 2).astype(np.float32) for name in "sbmv"}
    weights["scales"] = np.float32([1, 1, 2, 2])
    nodes = [
        make_node("BatchNormalization", ["x", *"sbmv"], ["a"]),
        make_node("Clip", ["a"], ["c"], min=0.0),
        make_node("Upsample", ["c", "scales"], ["y"]),
    ]
    model = model_of(nodes, {"x": ("float32", [1, 2, 4, 8])}, ["y"], weights, opset=9)
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", 1, [1, 2, 8, 16]))
    result, _ = repaired(model, {"x": X.reshape(1, 2, 4, 8)})
    floats = [x.name for x in result.graph.initializer if x.data_type == onnx.TensorProto.FLOAT]
    assert floats == ["scales"]


def test_an_audio_front_end_is_repaired_for_silence_too(tmp_path):
    weights = {"tiny": np.float32(1e-10), "w": RANDOM.normal(0, 0.1, (64, 8)).astype(np.float32)}
    nodes = [
        make_node("Mul", ["x", "x"], ["power"]),
        make_node("Add", ["power", "tiny"], ["safe"]),
        make_node("Log", ["safe"], ["level"]),
        make_node("MatMul", ["level", "w"], ["y"]),
    ]
    onnx.save(
        model := model_of(nodes, {"x": ("float32", ["n", 64])}, ["y"], weights), tmp_path / "m.onnx"
    )
    done = clproof("repair", "m.onnx", "--to", "half.onnx", "--dim", "n=2", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Add 'safe': underflow: " in done.stdout
    assert "In halves: 1 of 4 nodes, and 99.8% of the float weights" in done.stdout
    silence = {"x": np.zeros((3, 64), np.float32)}
    assert (
        relative(evaluate(tmp_path / "half.onnx", silence)["y"], evaluate(model, silence)["y"])
        < 0.01
    )


def _request(model, to):
    return Request(InputRequest(model), to, 0.01, True, os.environ["CLPROOF_DEVICE"], "", 60)


def test_nothing_is_written_if_nothing_can_be_in_halves(tmp_path, capsys):
    onnx.save(LOG_POWER, path := tmp_path / "m.onnx")
    assert repair(_request(path, tmp_path / "half.onnx")) == Exit.FINDINGS
    assert "NOT REPAIRED: no node can be in halves" in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("to", "message"),
    [
        ("m.onnx", "never overwrites"),
        ("link.onnx", "never overwrites"),
        ("hard.onnx", "never overwrites"),
        ("m.onnx_data", "ends in .onnx"),
        ("missing/half.onnx", "cannot write"),
    ],
)
def test_the_input_is_never_overwritten(tmp_path, to, message):
    onnx.save(LOG_POWER, path := tmp_path / "m.onnx")
    (tmp_path / "link.onnx").symlink_to(path)
    (tmp_path / "hard.onnx").hardlink_to(path)
    with pytest.raises(InputError, match=message):
        repair(_request(path, tmp_path / to))
