"""The reference against onnxruntime, on the cases that the ops suite generates."""

from collections import Counter

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from msgspec.structs import replace
from onnx.reference import ReferenceEvaluator

from clproof.conformance.strategies import STRATEGIES, op_cases
from clproof.reference import evaluate

onnxruntime.set_default_logger_severity(4)


def _tamed(case):
    """ONNX says little about NaN and overflow, so engines differ there by right."""

    def tame(given):
        if given is None or given.data.dtype.kind != "f":
            return given
        data = np.where(np.abs(given.data) < 1e30, given.data, 1).astype(given.data.dtype)
        return replace(given, data=np.where(np.abs(data) < 1e-30, np.sign(data), data))

    return replace(case, inputs=[tame(given) for given in case.inputs])


def _departure(case):
    """Where onnxruntime 1.32 is known to leave the ONNX specification, or cannot be asked."""
    attributes, x = case.attributes, case.inputs[0].data
    if attributes.get("auto_pad", "").startswith("SAME"):
        kernel = attributes.get("kernel_shape") or case.inputs[1].data.shape[2:]
        if np.any(np.greater(attributes.get("strides", 1), kernel)):
            return "it pads by a negative amount when the stride is longer than the kernel"
        if case.op == "MaxPool" and "dilations" in attributes:
            return "it leaves the dilation out of SAME padding"
    if attributes.get("auto_pad") == "VALID" and "ceil_mode" in attributes:
        return "it keeps a partial window, which ONNX's formula for VALID does not"
    if case.op == "Div" and x.dtype.kind == "i" and (x == np.iinfo(x.dtype).min).any():
        return "the lowest integer over -1 ends its process"
    if case.op == "Resize":
        if "keep_aspect_ratio_policy" in attributes and min(attributes["axes"]) < 0:
            return "it ignores negative axes when it keeps the aspect ratio"
        (y,) = evaluate(case.model(), case.feeds()).values()
        if any(np.equal(x.shape, y.shape) & _asked_to_change(case)):
            return "it skips an axis whose length stays, although its samples move"
        if "mode" not in attributes and _rounding_decides(case):
            return "its coordinates are floats, and one lies on a pixel's edge"
    return None


def _asked_to_change(case):
    x, roi, scales = (given and given.data for given in (*case.inputs, None)[:3])
    axes, asked = case.attributes.get("axes", list(range(x.ndim))), np.zeros(x.ndim, bool)
    if scales is not None and scales.size:
        asked[axes] |= scales != 1
    if roi is not None and roi.size:
        asked[axes] |= (roi.reshape(2, -1) != [[0], [1]]).any(axis=0)
    asked[axes] |= "keep_aspect_ratio_policy" in case.attributes
    # This transform shifts by half a pixel even at scale 1.
    return asked | ("tf_half_pixel_for_nn" in case.attributes.values())


def _rounding_decides(case):
    """Whether a scale or an edge of the region is a number that a float only comes near."""
    vectors = [given.data for given in case.inputs[1:3] if given]
    return any((vector * 4 % 1 != 0).any() for vector in vectors)


def _onnxruntime(case):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxruntime.InferenceSession(case.model().SerializeToString(), options)
        return session.run(None, case.feeds())
    except Exception:
        return None


def _scale(case):
    """The size of the terms that make up a result, to which a float's error is proportional."""
    x, *others = (np.abs(g.data.astype(float)).max(initial=0) for g in case.inputs if g)
    if case.op in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
        return 8 * x * others[0] + sum(others[1:])
    if case.op == "BatchNormalization":
        data, variance = case.inputs[0].data, case.inputs[4].data
        if "training_mode" in case.attributes:
            variance = data.astype(float).var(axis=(0, *range(2, data.ndim)))
        with np.errstate(all="ignore"):
            spread = np.sqrt(
                np.min(variance, initial=np.inf) + case.attributes.get("epsilon", 1e-5)
            )
            return (x + others[2]) * others[0] / spread + others[1] + others[3] + x * x * 1e-3
    return x if case.op in ("GlobalAveragePool", "Resize") else 0.1


def _assert_agrees(case, theirs):
    for ours, other in zip(evaluate(case.model(), case.feeds()).values(), theirs, strict=True):
        assert (ours.shape, ours.dtype) == (other.shape, other.dtype), case.describe()
        if ours.dtype.kind != "f":
            np.testing.assert_array_equal(ours, other, case.describe())
        elif np.isfinite(scale := _scale(case)):
            np.testing.assert_allclose(ours, other, 1e-5, 1e-5 * scale, err_msg=case.describe())


@pytest.mark.parametrize("op", sorted(STRATEGIES))
def test_reference_agrees_with_onnxruntime(op):
    counts = Counter()

    @settings(max_examples=400 if op == "Resize" else 150)
    @given(op_cases(op, "fp32").map(_tamed))
    def compare(case):
        theirs = None if _departure(case) else _onnxruntime(case)
        counts["compared" if theirs else "left out"] += 1
        if theirs:
            _assert_agrees(case, theirs)

    compare()
    assert counts["compared"] >= 100, counts


@pytest.mark.parametrize("op", ["Conv", "Resize"])
def test_where_onnxruntime_cannot_say_onnx_own_evaluator_agrees(op):
    compared = []

    @settings(max_examples=300)
    @given(op_cases(op, "fp32").map(_tamed))
    def compare(case):
        # ONNX's evaluator has only the newest Resize, takes no empty input, and finds a tie
        # between two pixels in floating point.
        if case.opset == 11 or not case.inputs[0].data.size:
            return
        if case.op == "Resize" and ("mode" not in case.attributes or case.inputs[1]):
            return
        if _departure(case) or not _onnxruntime(case):
            _assert_agrees(case, ReferenceEvaluator(case.model()).run(None, case.feeds()))
            compared.append(case)

    compare()
    assert len(compared) >= 10
