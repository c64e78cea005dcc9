"""Ops of opsets 7 to 10, against onnxruntime."""

import numpy as np
import onnxruntime
import pytest
from onnx.helper import make_node

from clproof.engine import Session
from clproof.reference import evaluate
from clproof.reference.loading import load
from support import model_of

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((2, 4, 5, 7), np.float32)
CHANNELS = np.float32([1, 2, 3, 4])


def _onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


@pytest.mark.parametrize(
    ("op", "opset", "constants", "attributes"),
    [
        ("AveragePool", 7, [], {"kernel_shape": [2, 3], "pads": [1, 0, 0, 1]}),
        ("BatchNormalization", 7, [CHANNELS] * 4, {"spatial": 1}),
        ("Clip", 7, [], {"min": -0.5}),
        ("Clip", 10, [], {"min": 0.0, "max": 1.0}),
        ("DepthToSpace", 7, [], {"blocksize": 2}),
        ("Dropout", 7, [], {"ratio": 0.3}),
        ("MaxPool", 7, [], {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ("Pad", 7, [], {"pads": [0, 0, 1, 2, 0, 1, 0, -1], "value": 1.5}),
        ("Pad", 10, [], {"pads": [0, 0, 1, 2, 0, 0, 2, 1], "mode": "reflect"}),
        ("ReduceMean", 7, [], {"axes": [2, 3]}),
        ("Resize", 10, [np.float32([1, 1, 0.7, 1.5])], {}),
        ("Resize", 10, [np.float32([1, 1, 0.7, 1.5])], {"mode": "linear"}),
        ("Scatter", 9, [np.int64([[[[1, 3]]]]), np.float32([[[[8, 9]]]])], {"axis": 2}),
        ("Slice", 7, [], {"starts": [1, -3], "ends": [2, 100]}),
        ("Slice", 9, [], {"starts": [1], "ends": [-1], "axes": [3]}),
        ("Softmax", 7, [], {}),
        ("TopK", 7, [], {"k": 2}),
        ("Upsample", 7, [], {"scales": [1.0, 1.0, 2.0, 1.5]}),
        ("Upsample", 9, [np.float32([1, 1, 2, 3])], {"mode": "linear"}),
    ],
)
def test_an_old_op_agrees_with_onnxruntime(op, opset, constants, attributes):
    constants = {f"c{i}": x for i, x in enumerate(constants)}
    outputs = ["y", "places"][: 1 + (op == "TopK")]
    node = make_node(op, ["x", *constants], outputs, **attributes)
    model = model_of([node], {"x": (X.dtype, X.shape)}, outputs, constants, opset)
    for got in (evaluate(model, {"x": X}), Session(model, fallback=False).run({"x": X})):
        for y, due in zip(got.values(), _onnxruntime(model, {"x": X}), strict=True):
            np.testing.assert_allclose(y, due, 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_a_number_that_was_an_attribute_takes_its_tensors_type(dtype):
    nodes = [make_node("Clip", ["x"], ["c"], max=1.0), make_node("Pad", ["c"], ["y"], pads=[1, 0])]
    model = model_of(nodes, {"x": (dtype, [2])}, ["y"], opset=9)
    got = evaluate(model, {"x": np.array([-2, 2], dtype)})["y"]
    np.testing.assert_array_equal(got, np.array([0, -2, 1], dtype), strict=True)


def test_an_old_clip_is_fused_and_has_no_limit_that_it_did_not_state():
    nodes = [make_node("Relu", ["x"], ["r"]), make_node("Clip", ["r"], ["y"], max=1.0)]
    model = model_of(nodes, {"x": (X.dtype, X.shape)}, ["y"], opset=9)
    assert [x.item() for x in load(model).constants.values()] == [1]
    with Session(model) as session:
        session.run({"x": X})
        assert "Relu node 'r' + Clip" in session.explain()
