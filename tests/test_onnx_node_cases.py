"""The reference and the engine against the cases that ONNX itself generates."""

import warnings
from functools import cache

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from clproof.engine.launch.runtime import Runtime
from clproof.engine.memory.allocator import Allocator
from clproof.engine.planning.executor import Executor
from clproof.engine.planning.options import Options
from clproof.reference import UnsupportedError, evaluate
from clproof.reference.loading import load
from clproof.reference.ops import OPS

_USUAL_TYPES = "bool float16 float32 int8 int32 int64 uint8"
_OTHER_TYPES = "float64 int16 uint16 uint32 uint64"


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


def _cases(types):
    for case in _all_cases():
        graph = case.model.graph
        used = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
        if "_expanded" not in case.name and all(_name_of(code) in types.split() for code in used):
            ((inputs, outputs),) = case.data_sets
            feeds = dict(zip((value.name for value in graph.input), _arrays(inputs), strict=True))
            yield case, feeds, _arrays(outputs)


def _name_of(code):
    return code and onnx.helper.tensor_dtype_to_np_dtype(code).name


def _exact_attention(feeds):
    q, k, v = (x.astype(float) for x in feeds.values())
    powers = np.tril(np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[-1])))
    return [(powers / powers.sum(-1, keepdims=True) @ v).astype(np.float16)]


def _assert_agrees(case, feeds, outputs, expected):
    # ONNX computed this one in halves, and is itself 0.87 of its tolerance from the exact result.
    if case.name == "test_attention_4d_causal_fp16":
        expected = _exact_attention(feeds)
    # And these in floats: where the exact result is 0 they have 1.9e-7, and allow 1e-7.
    if case.name in ("test_dft_inverse", "test_dft_inverse_opset19"):
        exact = np.fft.ifft(feeds["x"].astype(float) @ [1, 1j], axis=1)
        expected = [np.stack([exact.real, exact.imag], -1).astype(np.float32)]
    for got, wanted in zip(outputs.values(), expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), case.name
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, case.rtol, case.atol, err_msg=case.name)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=case.name)


def _run_all(cases, run):
    """The cases that pass. Any other must be refused by the name of one of its ops."""
    passed = []
    for case, feeds, expected in cases:
        try:
            outputs = run(case.model, feeds)
        except UnsupportedError as refusal:
            # An op that is expanded may be refused by the name of a part of it.
            ops = {node.op_type for node in case.model.graph.node} | {f"{op} node" for op in OPS}
            assert any(op in str(refusal) for op in ops), (case.name, refusal)  # noqa: PT017
            continue
        # No two generators draw the same numbers.
        if "bernoulli" not in case.name:
            _assert_agrees(case, feeds, outputs, expected)
            passed.append(case)
    return passed


def _ops_of(cases):
    return {node.op_type for case in cases for node in case.model.graph.node}


@pytest.mark.xdist_group("node-cases")
def test_the_reference_agrees_with_onnx_on_every_op():
    passed = _run_all(_cases(f"{_USUAL_TYPES} {_OTHER_TYPES}"), evaluate)
    without_cases = {"GlobalLpPool", "MatMulNBits"}
    assert {op for op in OPS if not OPS[op].varies} - _ops_of(passed) <= without_cases


@pytest.mark.xdist_group("node-cases")
def test_the_device_passes_or_refuses_each_case():
    runtime = Runtime()

    def run(model, feeds):
        executor = Executor(load(model), runtime, Allocator(runtime.driver), Options(), False)
        try:
            return executor.run(feeds)
        finally:
            executor.close()

    passed = _run_all(_cases(_USUAL_TYPES), run)
    print(f"{len(passed)} of {len(list(_cases(_USUAL_TYPES)))} cases pass")
    assert len(passed) >= 1205
