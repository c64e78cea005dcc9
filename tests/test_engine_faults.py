"""The listed faults of other engines are valid ONNX, and someone else agrees on what is due."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

from clproof.reference import evaluate
from engine_faults import faults


# ONNX's evaluator takes the mean of an empty tensor.
@pytest.mark.filterwarnings("ignore::RuntimeWarning:numpy")
@pytest.mark.parametrize("fault", faults(), ids=str)
def test_the_due_result_has_a_second_source(fault):
    # The text declares the due shapes, which this holds against shape inference.
    onnx.checker.check_model(onnx.parser.parse_model(fault.text), full_check=True)
    model = (case := fault.case()).model()
    if fault.evaluator:
        assert fault.engine != "onnxruntime"
        second = onnxruntime.InferenceSession(model.SerializeToString())
    else:
        second = ReferenceEvaluator(model)
    dues = evaluate(model, case.feeds).values()
    for due, got in zip(dues, second.run(None, case.feeds), strict=True):
        np.testing.assert_allclose(got, due, 1e-5, strict=True)
