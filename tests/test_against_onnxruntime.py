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
from clproof.reference.families import by_family
from clproof.reference.ops import OPS

onnxruntime.set_default_logger_severity(4)


def _tamed(case):
    """ONNX says little about NaN and overflow, so engines differ there by right."""

    def tame(given):
        if given is None or given.data.dtype.kind != "f":
            return given
        data = np.where(np.abs(given.data.astype(float)) < 1e30, given.data, 1).astype(
            given.data.dtype
        )
        return replace(given, data=np.where(np.abs(data) < 1e-30, np.sign(data), data))

    return replace(case, inputs=[tame(given) for given in case.inputs])


def _known(table):
    return {op: entry for _, op, entry in by_family("peers", table)}


DEPARTURES, SCALES, MIN_COMPARED = map(_known, ("DEPARTURES", "SCALES", "MIN_COMPARED"))


def _departure(case):
    return case.op in DEPARTURES and DEPARTURES[case.op](case)


def _onnxruntime(case):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxruntime.InferenceSession(case.model().SerializeToString(), options)
        return session.run(None, case.feeds())
    except Exception:
        return None


def _assert_agrees(case, theirs):
    for ours, other in zip(evaluate(case.model(), case.feeds()).values(), theirs, strict=True):
        assert (ours.shape, ours.dtype) == (other.shape, other.dtype), case.describe()
        if ours.dtype.kind != "f":
            np.testing.assert_array_equal(ours, other, case.describe())
        elif np.isfinite(scale := SCALES[case.op](case) if case.op in SCALES else 0.1):
            np.testing.assert_allclose(ours, other, 1e-5, 1e-5 * scale, err_msg=case.describe())


# onnxruntime has no opset 29 yet.
TOO_NEW = ["Expm1", "Log1p"]
# No two generators draw the same numbers.
RANDOM = {name for name, op in OPS.items() if op.varies}


@pytest.mark.parametrize("op", sorted(STRATEGIES.keys() - TOO_NEW - RANDOM))
def test_reference_agrees_with_onnxruntime(op):
    counts = Counter()

    @settings(max_examples=STRATEGIES[op].examples)
    @given(op_cases(op, "fp32").map(_tamed))
    def compare(case):
        theirs = None if _departure(case) else _onnxruntime(case)
        counts["compared" if theirs else "left out"] += 1
        if theirs:
            _assert_agrees(case, theirs)

    compare()
    assert counts["compared"] >= MIN_COMPARED.get(op, STRATEGIES[op].examples // 4), counts


@pytest.mark.parametrize("op", ["Conv", "Resize", *TOO_NEW])
def test_where_onnxruntime_cannot_say_onnx_own_evaluator_agrees(op):
    compared = []

    @settings(max_examples=30 if op in TOO_NEW else 300)
    @given(op_cases(op, "fp32").map(_tamed))
    def compare(case):
        # ONNX's evaluator has only the newest Resize, takes no empty input, and finds a tie
        # between two pixels in floating point.
        if case.opset == 11 or not case.inputs[0].data.size:
            return
        if case.op == "Resize" and ("mode" not in case.attributes or case.inputs[1]):
            return
        # There, a coordinate that is whole comes out a rounding away, and it takes the wrong pixel.
        if "half_pixel_symmetric" in case.attributes.values() and case.inputs[2]:
            return
        if _departure(case) or not _onnxruntime(case):
            _assert_agrees(case, ReferenceEvaluator(case.model()).run(None, case.feeds()))
            compared.append(case)

    compare()
    assert len(compared) >= 10
