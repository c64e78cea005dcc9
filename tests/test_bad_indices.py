"""Indices out of range never reach memory outside a buffer. Oclgrind checks each access."""

import numpy as np
import pytest
from test_compiler_suite import oclgrind

from clproof.harness.cases.op import Input, OpCase
from clproof.kernels import OVERLAY_VARIABLE
from support import plant

X = np.arange(6, dtype=np.float32).reshape(2, 3)
IMAGE = X.reshape(1, 1, 2, 3)
ONE = np.ones((1, 1, 1), np.float32)
# Just past each end, far past it, at the ends of int and of long, and good in the low 32 bits.
BAD = [7, -8, 2**28, 2**31 - 1, -(2**31), 2**32, 2**63 - 1, -(2**63)]


def case(op, *inputs, **attributes):
    given = [None if x is None else Input(np.asarray(x)) for x in inputs]
    return OpCase(op, 24, given, attributes, guarding="exact")


def _int32(index):
    return np.array([np.clip(index, -(2**31), 2**31 - 1)], np.int32)


REFUSED = {
    "Gather": lambda i: case("Gather", X, [0, i]),
    "GatherElements": lambda i: case("GatherElements", X, [[0, i]], axis=1),
    "GatherND": lambda i: case("GatherND", X, [[i, 0], [1, i]]),
    "LSTM": lambda i: case("LSTM", ONE, *[ONE.repeat(4, 1)] * 2, None, _int32(i), hidden_size=1),
    "MaxUnpool": lambda i: case("MaxUnpool", ONE, [[[i]]], kernel_shape=[2]),
    "ReverseSequence": lambda i: case("ReverseSequence", X, [1, i, 2]),
    "ScatterElements": lambda i: case("ScatterElements", X, [[0, i]], X[:1, :2]),
    "ScatterND": lambda i: case("ScatterND", X, [[i]], X[:1]),
    "TensorScatter": lambda i: case("TensorScatter", X, X[:, :1], [0, i], axis=1),
}
# For these, ONNX gives every index a meaning.
TAKEN = [
    case("OneHot", BAD, 3, X[0, :2]),
    *(case("TensorScatter", X, X[:, :2], [0, i], axis=1, mode="circular") for i in BAD),
    *(case("Slice", X, [i], [-1 - i], [1], [step]) for i in BAD for step in (1, -1)),
    *(case("Trilu", X, i) for i in BAD),
    *(
        case("GridSample", IMAGE, grid, mode=mode, padding_mode=padding)
        for grid in [np.float32([*BAD, np.nan, np.inf, -np.inf, 1]).reshape(1, 2, 3, 2)]
        for mode in ("nearest", "cubic")
        for padding in ("zeros", "border", "reflection")
    ),
]


@pytest.fixture(scope="module")
def run():
    with oclgrind() as run:
        yield run


@pytest.mark.parametrize("op", REFUSED)
def test_a_bad_index_is_an_error_and_is_not_followed(run, op):
    for index in BAD:
        reply, printed = run(REFUSED[op](index))
        assert f"ModelError: {op} node" in str(reply)
        assert "Invalid" not in printed


def test_indices_that_wrap_or_saturate_stay_inside(run):
    for each in TAKEN:
        reply, printed = run(each)
        assert not isinstance(reply, Exception), reply
        assert "Invalid" not in printed, each.describe()


def test_a_missing_check_would_show(monkeypatch, tmp_path):
    plant(tmp_path, "indexing", "if (place >= 0) {", "{")
    monkeypatch.setenv(OVERLAY_VARIABLE, str(tmp_path))
    with oclgrind() as run:
        assert "Invalid read" in run(REFUSED["Gather"](7))[1]
