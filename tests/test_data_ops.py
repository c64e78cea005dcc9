"""The ops that move, make, index, reduce and rank elements: bad input, open choices and bounds."""

import numpy as np
import pytest
from onnx import helper

from clproof.engine import Session
from clproof.reference import ModelError, UnsupportedError, evaluate
from clproof.reference.arithmetic import Arithmetic
from clproof.reference.evaluation import compute
from clproof.reference.loading import load
from clproof.reference.oracle import compare
from support import model_of

X = np.arange(6, dtype=np.float32).reshape(2, 3)
IMAGE = np.zeros((1, 3, 3, 4), np.float32)
NAN, INF = np.nan, np.inf


def floats(*values):
    return np.array(values, np.float32)


def call(op, *inputs, outputs=1, opset=29, **attributes):
    """A model of one node, and its feeds."""
    feeds = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs) if x is not None}
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    results = [f"y{i}" for i in range(outputs)]
    node = helper.make_node(op, names, results, "it", **attributes)
    types = {name: (x.dtype, x.shape) for name, x in feeds.items()}
    return model_of([node], types, results, opset=opset), feeds


def on_device(model, feeds):
    with Session(model, fallback=False) as session:
        return session.run(feeds)


def _op(value):
    return value[0].graph.node[0].op_type if isinstance(value, tuple) else ""


@pytest.mark.parametrize("run", [evaluate, on_device])
@pytest.mark.parametrize(
    ("case", "complaint"),
    [
        (call("Transpose", X, perm=[0, 0]), "not an order of 2 axes"),
        (call("Slice", X, [0], [1], [0], [0]), "a step is 0"),
        (call("Slice", X, [0, 0], [1]), "must have one length"),
        (call("Slice", X, [0, 0], [1, 1], [1, -1]), "one axis twice"),
        (call("Split", X, [1, 1], outputs=2, axis=1), "cannot be split into"),
        (call("Split", X, outputs=2, axis=1, opset=13), "cannot be split into"),
        (call("Split", X, outputs=2, num_outputs=3), "num_outputs is 3"),
        (call("Tile", X, [2]), "must be 2 counts"),
        (call("Tile", X, [2**20, 2**20]), "past the limit"),
        (call("Expand", X, [2, 2]), "do not broadcast"),
        (call("Expand", X, [2**40, 1, 1]), "past the limit"),
        (call("DepthToSpace", IMAGE, blocksize=2), "3 channels do not divide"),
        (call("SpaceToDepth", IMAGE, blocksize=2), "3x4 does not divide"),
        (call("SpaceToDepth", IMAGE, blocksize=0), "must be positive"),
        (call("Squeeze", X, [0]), "has length 2"),
        (call("Flatten", X, axis=3), "out of range"),
        (call("Dropout", X, None, True), "training_mode with a ratio above 0"),
        (call("Pad", X, [1, 1]), "two for each of 2 axes"),
        (call("Pad", X, [0, -2, 0, -2]), "remove more than"),
        (call("Pad", X, [-2, 0, 1, 0], mode="wrap"), "finds no element"),
        (call("Pad", X, [0, 0, 0, 2**62]), "past the limit"),
        (call("Pad", X, [0, 0, 0, 1], mode="mirror"), "mode is 'mirror'"),
        (call("Pad", X, [0, 0, 0, 1], X), "must be a scalar"),
        (call("Trilu", X[0]), "at least two axes"),
        (call("ConstantOfShape", [2, -1]), "cannot have the shape"),
        (call("Range", 0, 5, 0), "delta is 0"),
        (call("Range", 0, 2**40, 1), "past the limit"),
        (call("Range", *floats(0, INF, 1)), "must be finite"),
        (call("EyeLike", IMAGE), "must be a matrix"),
        (call("OneHot", [1], 0, floats(0, 1)), "depth is 0"),
        (call("OneHot", [1], 2, floats(0)), "two elements"),
        (call("Gather", X, [0], axis=2), "axis 2 is out of range"),
        (call("Gather", X, [0, 2]), "out of range for a length of 2"),
        (call("Gather", X, [-3]), "out of range for a length of 2"),
        # Its low 32 bits are a good index.
        (call("Gather", X, [2**32]), "out of range for a length of 2"),
        (call("Gather", X[:0], [0]), "out of range for a length of 0"),
        (call("Gather", X[:, :0], [5]), "out of range for a length of 2"),
        (call("GatherElements", X, [[0, 0, 0, 0]]), "do not fit"),
        (call("GatherElements", X, [[3]], axis=1), "out of range for a length of 3"),
        (call("GatherND", X, [[0, 3]]), "out of range for a length of 2 or 3"),
        (call("GatherND", X, [[0, 0, 0]]), "too many axes"),
        (call("GatherND", X, [[0]], batch_dims=1), "differ in their batch axes"),
        (call("ReverseSequence", X, [1, 3, 1]), "from 0 to 2"),
        (call("ReverseSequence", X, [1, 1]), "must be 3 lengths"),
        (call("ScatterElements", X, [[-(2**63)]], floats([1])), "out of range"),
        (call("ScatterElements", X, [[0]], X), "updates have shape 2x3"),
        (call("ScatterND", X, [[2]], X[:1]), "out of range for a length of 2"),
        (call("ScatterND", X, [[1]], X[:1], reduction="sum"), "reduction is 'sum'"),
        (call("TensorScatter", X, X[:, :2], [0, 2], axis=1), "from 0 to 1"),
        (call("TensorScatter", X, X), "cannot be 0"),
        (call("ReduceSum", X, [2]), "axis 2 is out of range"),
        (call("CumSum", X, [0, 1]), "must have one element"),
        (call("ArgMax", X[:0]), "no element to choose"),
        (call("TopK", X, [4], outputs=2), "K is 4"),
        (call("Einsum", X, equation="ij,jk"), "no term for each of 1 inputs"),
        (call("Einsum", X, equation="ijk"), "does not fit 2x3"),
        (call("Einsum", X, equation="ii"), "gives a label two lengths"),
        (call("Einsum", X, X, equation="ij,jk"), "gives a label two lengths"),
        (call("Einsum", X, equation="ij->ik"), "one that no input has"),
        (call("Einsum", X, equation="i1"), "is not letters"),
        (call("GridSample", IMAGE, IMAGE), "does not fit an input"),
        (call("GridSample", IMAGE[:, :, :0], IMAGE[..., :2]), "has no pixels"),
        (call("Col2Im", IMAGE[0], [3, 3], [2, 2]), "a multiple of 4"),
        (call("RNN", IMAGE[0], IMAGE[0], IMAGE[0]), "W is 3x3x4; expected 1x4x4"),
    ],
    ids=_op,
)
def test_bad_input_is_refused_with_its_cause(run, case, complaint):
    with pytest.raises(ModelError, match=f"node 'it'.*{complaint}"):
        run(*case)


def test_a_session_works_again_after_a_bad_index():
    model, feeds = call("Gather", X, [7])
    with Session(model, fallback=False) as session:
        with pytest.raises(ModelError, match="out of range"):
            session.run(feeds)
        np.testing.assert_array_equal(session.run({**feeds, "x1": np.array([-1])})["y0"], X[1:])


@pytest.mark.parametrize("run", [evaluate, on_device])
@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (call("Slice", X[0], [-9], [-9], [0], [-1]), [0]),
        (call("Pad", X[0], [-1, 4], mode="reflect"), [1, 2, 1, 2, 1, 2]),
        (call("Pad", X[0], [-4, 3], np.float32(7)), [7, 7]),
        (call("Range", *floats(0, 0.3, 0.1)), floats(0, 0.1, 0.2, 0.3)),
        (call("OneHot", floats(NAN, -0.5, -1.5, INF), 2, floats(0, 1)), np.eye(4, 2, -1)),
        (call("ScatterND", floats(0, 0), [[1], [1], [-1]], floats(1, 2, 3)), [0, 3]),
        (call("ScatterND", np.int8([-128]), [[0]], np.int8([-127]), reduction="mean"), [-128]),
        (call("ReduceMax", floats(1, NAN, INF)), [NAN]),
        (call("ReduceMean", np.int32([-3, -4])), [-3]),
        (call("ReduceL2", np.int32([5, 7])), [8]),
        (call("ReduceLogSumExp", floats(1000, -INF)), [1000]),
        (call("ReduceLogSumExp", floats(-INF, -INF)), [-INF]),
        (call("ArgMin", floats(-INF, NAN, NAN)), [1]),
        (call("TopK", floats(2, NAN, 1), [2], outputs=2, largest=0), [NAN, 1]),
    ],
    ids=_op,
)
def test_choices_that_onnx_leaves_open(run, case, expected):
    np.testing.assert_allclose(run(*case)["y0"], expected, 1e-7)


def test_no_kernel_takes_the_logarithm_of_integers():
    case = call("ReduceLogSum", np.int32([10, 11]), opset=18)
    assert evaluate(*case)["y0"] == [3]
    with pytest.raises(UnsupportedError, match="no kernel takes int32"):
        on_device(*case)


def judged(case, got, arithmetic=None, output=0):
    model, feeds = case
    allowed = compute(load(model).nodes[0], list(feeds.values()), arithmetic or Arithmetic())
    got = np.asarray(got).reshape(allowed[output].shape)
    return compare(got, allowed[output], got.dtype)


_RANDOM = np.random.default_rng(0)
LINE = _RANDOM.standard_normal(300).astype(np.float32)
NEAR_ONE = 1 + LINE / 50
PLACES = _RANDOM.integers(0, 3, 300)


def _through_half(x):
    return x.astype(np.float16).astype(np.float32)


def _scattered(operation, x):
    y = floats(1, 1, 1)
    operation.at(y, PLACES, x)
    return y


@pytest.mark.parametrize(
    ("op", "x", "formula"),
    [
        ("ReduceSum", LINE, np.sum),
        ("ReduceMean", LINE, lambda x: x.sum() / np.float32(300)),
        ("ReduceL1", LINE, lambda x: np.abs(x).sum()),
        ("ReduceL2", LINE, lambda x: np.sqrt((x * x).sum())),
        ("ReduceSumSquare", LINE, lambda x: (x * x).sum()),
        ("ReduceLogSum", NEAR_ONE, lambda x: np.log(x.sum())),
        ("ReduceLogSumExp", LINE, lambda x: np.log(np.exp(x - x.max()).sum()) + x.max()),
        ("ReduceProd", NEAR_ONE, np.prod),
    ],
)
def test_a_reduction_may_take_any_order_but_lose_neither_a_term_nor_precision(op, x, formula):
    case = call(op, x)
    for right in (formula(x), formula(x[::-1].copy())):
        comparison = judged(case, right)
        assert (comparison.mismatch, comparison.unjudged) == (None, 0)
    assert judged(case, formula(x[:-1])).mismatch
    assert judged(case, formula(x) * np.float32(1 + 2**-8)).mismatch


@pytest.mark.parametrize(
    ("case", "formula"),
    [
        (call("CumSum", NEAR_ONE, 0), np.cumsum),
        (call("CumProd", NEAR_ONE, 0), np.cumprod),
        (
            call("ScatterElements", floats(1, 1, 1), PLACES, NEAR_ONE, reduction="mul"),
            lambda x: _scattered(np.multiply, x),
        ),
        (
            call("ScatterElements", floats(1, 1, 1), PLACES, NEAR_ONE, reduction="add"),
            lambda x: _scattered(np.add, x),
        ),
    ],
    ids=_op,
)
def test_terms_that_pass_through_half_are_caught(case, formula):
    assert not judged(case, formula(NEAR_ONE)).mismatch
    assert judged(case, formula(_through_half(NEAR_ONE))).mismatch


def test_a_range_may_not_be_made_by_adding_up_its_steps():
    start, limit, delta = floats(0, 99.95, 0.1)
    case, steps = call("Range", start, limit, delta), np.arange(1000, dtype=np.float32)
    assert not judged(case, steps * delta).mismatch
    assert judged(case, np.cumsum(np.sign(steps) * delta)).mismatch


def test_a_product_allows_for_partial_products_that_leave_the_range():
    assert judged(call("ReduceProd", floats(1e30, 1e30, 1e-30)), np.float32(INF)).unjudged
    vanishing = call("ReduceProd", floats(1e-30, 1e-30, 1e30))
    assert not judged(vanishing, np.float32(0)).mismatch
    assert not judged(vanishing, np.float32(1e-30)).mismatch
    assert judged(vanishing, np.float32(1e-9)).mismatch
    assert judged(call("ReduceProd", floats(1e-30, 1e-30, INF)), np.float32(NAN)).unjudged
    assert judged(call("ReduceProd", floats(2, INF)), np.float32(NAN)).mismatch
    assert judged(call("ReduceProd", floats(3, 5, 7)), np.float32(105.00001)).mismatch


def test_only_flushing_leaves_a_rank_open():
    flushing = Arithmetic(denormals=False)
    case = call("TopK", floats(0, 1e-40, 5, -1), [4], outputs=2)
    assert judged(case, [2, 0, 1, 3], output=1).mismatch
    assert not judged(case, [2, 0, 1, 3], flushing, output=1).mismatch
    assert judged(case, [3, 0, 1, 2], flushing, output=1).mismatch
    case = call("Hardmax", floats([0, 1e-40], [0, 1]))
    assert not judged(case, floats([1, 0], [0, 1]), flushing).mismatch
    assert judged(case, floats([1, 0], [1, 0]), flushing).mismatch
