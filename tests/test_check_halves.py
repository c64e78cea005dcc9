"""What `clproof check` says of a model: in halves, and against its original."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import parser
from PIL import Image

from clproof.harness.core.errors import InputError
from clproof.harness.inputs.request import InputRequest
from clproof.harness.inputs.samples import Sample, Samples
from clproof.harness.reports.model_verdicts import model_line
from clproof.harness.results.model_check import ModelRecord
from clproof.harness.tasks.check_against import Original
from clproof.harness.tasks.check_halves import HalvesCheck
from clproof.reference.evaluation import run_graph
from clproof.reference.loading import load
from support import clproof, junit_in, model_of, ocr_model, picture_of_text

node = onnx.helper.make_node


def parsed(body, signature="(float[1, 64] x) => (float[] y)", **constants):
    lines = [f"{name} = Constant <value_float = {x:e}> ()" for name, x in constants.items()]
    text = f'<ir_version: 10, opset_import: ["": 21]> m {signature} {{ {" ".join(lines)} {body} }}'
    return parser.parse_model(text)


LOG_POWER = parsed("power = Mul(x, x) safe = Add(power, tiny) y = Log(safe)", tiny=1e-10)


def on_the_reference(model, *feeds, shapes=()):
    graph, record = load(model), ModelRecord("m", "fp32", made_up=not feeds)
    given = [Sample("given", each) for each in feeds]
    check = HalvesCheck(graph, record)
    for sample in given or Samples(graph, InputRequest(Path(), shapes)).all(1 << 30):
        check.add(sample, None, lambda text: None)
    check.conclude()
    return record


@pytest.mark.parametrize(
    ("model", "kind", "start", "effect"),
    [
        (LOG_POWER, "underflow", "Add 'safe'", "has infinity"),
        (
            parsed("a = Relu(x) b = Mul(a, big) c = Mul(b, b) y = Sqrt(c)", big=1e3),
            *("overflow", "Mul 'c'", "has infinity"),
        ),
        (
            parsed(
                "a = Mul(x, big) b = Mul(a, a) c = ReduceSum(b) d = Sqrt(c) y = Div(a, d)", big=50
            ),
            *("overflow", "ReduceSum 'c'", "is constant, at"),
        ),
        (
            parsed(
                "a = Mul(x, small) b = Mul(a, small) c = Div(b, small) y = Div(c, small)",
                small=1e-4,
            ),
            *("underflow", "Mul 'b'", "drifts by"),
        ),
        (
            parsed("a = Add(x, big) b = Identity(a) c = Sub(b, big) y = Tanh(c)", big=4096),
            *("cancellation", "Sub 'c'", "drifts by"),
        ),
        (
            parsed(
                "a = Add(x, big) b = Mul(a, a) c = ReduceMean(b) d = ReduceMean(a) e = Mul(d, d) "
                "variance = Sub(c, e) y = Sqrt(variance)",
                big=200,
            ),
            *("cancellation", "Sub 'variance'", ""),
        ),
        (
            parsed("a = Sub(x, x) b = Mul(a, lowest) y = Add(x, b)", lowest=-3.402823e38),
            *("overflow", "Mul 'b'", "has NaN"),
        ),
        (parsed("a = Neg(x) y = Add(a, big)", big=3e4), "rounding", "Add 'y'", "is constant"),
    ],
)
def test_each_way_to_fail_is_found_with_the_node_where_it_starts(model, kind, start, effect):
    record = on_the_reference(model)
    worst = record.hazards[0]
    assert (worst.gravity, worst.kind, worst.node) == ("fails", kind, start)
    assert effect in worst.effect
    assert model_line(record)[0].startswith("Model: DOES NOT SURVIVE fp16")


def test_a_changed_top_class_is_grave_unless_the_classes_nearly_tie():
    model = parsed("a = Add(x, big) y = Softmax(a)", "(float[1, 3] x) => (float[] y)", big=4096)
    (clear,) = on_the_reference(model, {"x": np.float32([[0.1, 1.9, -9]])}).hazards
    (close,) = on_the_reference(model, {"x": np.float32([[0.1, 0.11, -9]])}).hazards
    assert (clear.gravity, close.gravity) == ("fails", "doubtful")
    assert all("top class from 1 to 0" in each.effect for each in (clear, close))
    assert not on_the_reference(model, {"x": np.float32([[0, 8, -8]])}).hazards


@pytest.mark.parametrize(
    ("model", "harmless"),
    [
        (parsed("a = Relu(x) y = Softmax(a)"), []),
        (parsed("a = Abs(x) y = Mul(a, x)"), []),
        (parsed("a = Sub(x, far) y = Sigmoid(a)", far=25), []),
        (parsed("a = Add(x, tiny) y = Tanh(a)", tiny=1e-12), ["underflow"]),
        (parsed("a = Exp(x) y = Min(a, big)", big=3e38), ["overflow"]),
        (
            parsed(
                "n = Size(x) a = Cast <to = 1> (n) b = Mul(a, big) c = Div(b, b) y = Mul(x, c)",
                big=1e6,
            ),
            [],
        ),
        (
            parsed(
                "a = Sigmoid(x) b = Mul(a, k) y = Cast <to = 2> (b)",
                "(float[9, 9, 9] x) => (uint8[] y)",
                k=255,
            ),
            [],
        ),
        (parsed("a = RandomNormalLike(x) y = Add(a, x)"), []),
    ],
)
def test_a_healthy_model_is_not_called_broken(model, harmless):
    record = on_the_reference(model)
    assert [h.kind for h in record.hazards if "nearly tie" not in h.effect] == harmless
    assert model_line(record)[0].startswith("Model: survives fp16: on 4 made-up samples")


def test_another_argmax_leaves_the_model_in_doubt():
    model = parsed(
        "a = Add(x, big) y = ArgMax <axis = 1> (a)", "(float[1, 2] x) => (int64[] y)", big=4096
    )
    line = model_line(on_the_reference(model, {"x": np.float32([[0, 1]])}))[0]
    assert line.startswith("Model: IN DOUBT in fp16: on given, output 'y' has another top class")


def test_the_ocr_classifier_is_not_called_broken():
    path = ocr_model("ch_ppocr_mobile_v2.0_cls_infer")
    for record in (
        on_the_reference(path, shapes=["1x3x48x64"]),
        on_the_reference(path, {"x": picture_of_text(48, 192)[0]}),
    ):
        assert model_line(record)[0].startswith("Model: survives fp16: ")


def test_nan_in_the_models_own_types_is_no_all_clear():
    model = parsed("a = Sqrt(x) y = Neg(a)")
    record = on_the_reference(model, {"x": np.linspace(-1, 1, 64, dtype=np.float32)[None]})
    assert [(h.gravity, h.node) for h in record.hazards] == [("fails", "Sqrt 'a'")]
    assert model_line(record)[0].startswith("Model: FAILS in its own types")
    assert on_the_reference(model).hazards[0].gravity == "doubtful"
    converted = parsed("a = Cast <to = 10> (x) b = Mul(a, a) c = Log(b) y = Cast <to = 1> (c)")
    assert model_line(on_the_reference(converted))[0].startswith("Model: FAILS in its own types")


def test_a_branch_is_examined_if_it_is_taken_and_named_if_not():
    model = parsed(
        """sum = ReduceSum <keepdims = 0> (x) loud = Greater(sum, limit)
        y = If(loud) <then_branch = t () => (float[] a) { a = Neg(x) },
            else_branch = e () => (float[] c) { b = Mul(x, big) c = Mul(b, b) }>""",
        limit=1e3,
        big=1e3,
    )
    record = on_the_reference(model)
    assert (record.hazards[0].kind, record.hazards[0].node) == ("overflow", "Mul 'c'")
    assert record.gaps == ["not exercised: the then_branch of If 'y' (1 node), which never ran"]


def test_silence_fails_the_model_in_every_report(tmp_path):
    onnx.save(LOG_POWER, tmp_path / "m.onnx")
    done = clproof("check", "m.onnx", "--precision", "fp16", "--max-drift", "0.01", cwd=tmp_path)
    *lines, device, model = done.stdout.splitlines()
    assert done.returncode == 1, done.stdout + done.stderr
    assert device.startswith("Device: PASSED")
    assert model.startswith("Model: DOES NOT SURVIVE fp16")
    assert "on silence (all zeros), output 'y' has infinity" in model
    assert "underflow at Add 'safe'" in model
    assert junit_in(tmp_path)["max-drift/m.onnx[fp16-buffer]"].find("failure") is not None
    summary = json.loads((tmp_path / "clproof-results" / "summary.json").read_text())
    assert summary["models"][0]["lines"] == [device, model]
    page = (tmp_path / "clproof-results" / "report.html").read_text().replace("&#39;", "'")
    told = [line.strip() for line in lines if line.startswith("  ") and "   " not in line[2:]]
    assert [line for line in (*told, device, model) if line not in page and "  " not in line] == []


def _network(prefix, *, nhwc=False, spoil=lambda layer, w: w):
    """Four convolutions. In NHWC each stands between transposes, and its bias is an Add."""
    random, nodes, weights, x = np.random.default_rng(0), [], {}, f"{prefix}in"
    for n in range(4):
        w, b, y = f"{prefix}w{n}", f"{prefix}b{n}", f"{prefix}{n}"
        weights[w] = spoil(n, random.normal(0, 0.25, (4, 4, 3, 3))).astype(np.float32)
        weights[b] = random.normal(0, 0.1, 4).astype(np.float32)
        if nhwc:
            weights["pads"] = np.int64([0, 0, 1, 1] * 2)
            nodes += [
                node("Transpose", [x], [f"{y}a"], perm=[0, 3, 1, 2]),
                node("Pad", [f"{y}a", "pads"], [f"{y}p"]),
                node("Conv", [f"{y}p", w], [f"{y}b"], f"conv{n}"),
                node("Transpose", [f"{y}b"], [f"{y}c"], f"back{n}", perm=[0, 2, 3, 1]),
                node("Add", [f"{y}c", b], [f"{y}d"], f"bias{n}"),
            ]
        else:
            nodes.append(node("Conv", [x, w, b], [f"{y}d"], f"conv{n}", pads=[1] * 4))
        nodes.append(node("Tanh", [f"{y}d"], [x := y]))
    shape = [1, 8, 8, 4] if nhwc else [1, 4, 8, 8]
    return model_of(nodes, {f"{prefix}in": ("float32", shape)}, [x], weights)


def against(tmp_path, model, original):
    onnx.save(original, path := tmp_path / "original.onnx")
    samples = Samples(graph := load(model), InputRequest(Path()))
    compared = Original(path, graph, samples.first, None)
    sample = next(samples.all(1 << 20))
    return compared.add(sample, run_graph(graph, sample.feeds)), compared.compared()


@pytest.mark.parametrize("prefix", ["t", "other/"])
@pytest.mark.parametrize("nhwc", [False, True])
@pytest.mark.parametrize(
    "fault",
    [
        lambda w: w * 1.05,
        lambda w: w * np.array([1, 1, 0.8, 1])[:, None, None, None],
        lambda w: w.transpose(1, 0, 3, 2),
        lambda w: w * np.nan,
    ],
    ids=["slight", "channel", "unrelated", "nan"],
)
def test_the_first_layer_that_parts_is_named(tmp_path, prefix, nhwc, fault):
    model = _network(prefix, nhwc=nhwc, spoil=lambda n, w: fault(w) if n == 2 else w)
    drift, comparison = against(tmp_path, model, _network("t"))
    assert drift > 0.01
    assert comparison.parting.node in ("Conv 'conv2'", "Add 'bias2'")
    assert comparison.parting.original == "Conv 'conv2'"


@pytest.mark.parametrize("scale", [1e-3, 10])
def test_a_quantiser_with_a_bad_range_is_named(tmp_path, scale):
    model = _network("t")
    nodes = list(model.graph.node)
    for n, each in enumerate(nodes[1:-1:2]):
        y, each.output[0] = each.output[0], f"real{n}"
        steps = onnx.numpy_helper.from_array(np.float32(scale if n == 1 else 1 / 127), f"s{n}")
        model.graph.initializer.append(steps)
        model.graph.node.extend(
            [
                node("QuantizeLinear", [f"real{n}", f"s{n}"], [f"q{n}"], output_dtype=3),
                node("DequantizeLinear", [f"q{n}", f"s{n}"], [y], f"back{n}"),
            ]
        )
    parting = against(tmp_path, model, _network("other"))[1].parting
    assert (parting.node, parting.original) == ("DequantizeLinear 'back1'", "Tanh 'other1'")


def test_a_faithful_conversion_parts_nowhere(tmp_path):
    drift, comparison = against(tmp_path, _network("a", nhwc=True), _network("b"))
    assert (drift < 1e-5, comparison.parting) == (True, None)
    assert {layer.original for layer in comparison.layers} >= {f"Conv 'conv{n}'" for n in range(4)}


def test_an_original_that_takes_other_inputs_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"needs an input 'x' \(1x64\), and none"):
        against(tmp_path, _network("a"), LOG_POWER)


def test_a_folder_of_pictures_against_the_original_as_a_gate(tmp_path):
    onnx.save(
        _network("a", nhwc=True, spoil=lambda n, w: w * (1 + (n == 1) / 5)), tmp_path / "m.onnx"
    )
    onnx.save(_network("b"), tmp_path / "original.onnx")
    (tmp_path / "in").mkdir()
    for n in range(2):
        Image.effect_noise((20, 10 + n), 60).save(tmp_path / "in" / f"{n}.JPG")
    flags = "--input", "ain=in", "--against", "original.onnx", "--max-drift", "0.02", "--mean", ".5"
    done = clproof("check", "m.onnx", *flags, cwd=tmp_path)
    assert done.returncode == 1, done.stdout + done.stderr
    assert "in/0.JPG, in/1.JPG: stretched to 8 wide and 8 high; RGBA, NHWC;" in done.stdout
    assert re.search("first layer that parts is [^;]*'conv1'", done.stdout.splitlines()[-1])
