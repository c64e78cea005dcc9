"""The reference and the engine against the cases that ONNX itself generates."""

import warnings
from copy import deepcopy
from functools import cache

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from clproof.engine import Session
from clproof.engine.ops import LAUNCHERS
from clproof.reference import UnsupportedError, evaluate
from clproof.reference.ops import OPS

_NUMPY_TYPES = "bool float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64"


@cache
def _all_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def _arrays(values):
    return [
        onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else np.asarray(v)
        for v in values
    ]


def _cases(op):
    for case in _all_cases():
        # Identity also has cases on sequences and optionals.
        tensors = all(value.type.HasField("tensor_type") for value in case.model.graph.input)
        if tensors and [node.op_type for node in case.model.graph.node] == [op]:
            for inputs, outputs in case.data_sets:
                names = [value.name for value in case.model.graph.input]
                feeds, expected = dict(zip(names, _arrays(inputs), strict=True)), _arrays(outputs)
                if all(a.dtype.name in _NUMPY_TYPES.split() for a in (*feeds.values(), *expected)):
                    yield case, feeds, expected


def _assert_agrees(case, outputs, expected):
    for got, wanted in zip(outputs.values(), expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), case.name
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, case.rtol, case.atol, err_msg=case.name)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=case.name)


def _in_floats(case, feeds, expected):
    """For an op whose only cases are of doubles, which no kernel takes."""
    case = deepcopy(case)
    for value in case.model.graph.input:
        value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    feeds = {name: x.astype(np.float32) for name, x in feeds.items()}
    return case, feeds, [y.astype(np.float32) for y in expected]


# ONNX has no cases for ops that draw random numbers.
@pytest.mark.parametrize("op", ["Constant", *sorted(op for op in OPS if not OPS[op].varies)])
def test_reference_and_device_agree_with_onnx(op):
    cases = list(_cases(op))
    assert cases
    for case, feeds, expected in cases:
        if "training_dropout" in case.name and "zero_ratio" not in case.name:
            with pytest.raises(UnsupportedError, match="training_mode with a ratio above 0"):
                evaluate(case.model, feeds)
            continue
        _assert_agrees(case, evaluate(case.model, feeds), expected)
        if op in OPS and op not in LAUNCHERS:
            continue
        if any(array.dtype == np.float64 for array in (*feeds.values(), *expected)):
            refused = pytest.raises(UnsupportedError, match="no kernel takes float64")
            with refused, Session(case.model, fallback=False) as session:
                session.run(feeds)
            if op != "Einsum":
                continue
            case, feeds, expected = _in_floats(case, feeds, expected)
        with Session(case.model, fallback=False) as session:
            _assert_agrees(case, session.run(feeds), expected)
