import numpy as np
import pytest
from onnx.helper import make_node

from clproof.engine import backend
from clproof.reference import ModelError
from support import model_of

X, W = np.float32([1, -2]), np.float32([3, 5])
NODES = [make_node("Sub", ["x", "w"], ["y"]), make_node("Neg", ["x"], ["z"])]
MODEL = model_of(NODES, {"x": ("float32", [2]), "w": ("float32", [2])}, ["y", "z"])


@pytest.mark.parametrize("inputs", [[X, W], {"w": W, "x": X}], ids=["in order", "by name"])
def test_outputs_come_in_order_and_by_name(inputs):
    outputs = backend.prepare(MODEL, fallback=False).run(inputs)
    assert [y.tolist() for y in outputs] == [[-2, -7], [-1, 2]]
    assert outputs["z"] is outputs[1]


def test_one_node_runs_without_a_model():
    assert backend.run_node(NODES[0], [X, W])[0].tolist() == [-2, -7]


def test_options_reach_the_session():
    (y, _) = backend.run_model(MODEL, [X + np.float32(2**-20), W], precision="fp16")
    assert y.tolist() == [-2, -7]


def test_it_says_what_it_cannot_run():
    sequence = make_node("SequenceConstruct", ["x"], ["y"])
    unknown = model_of([sequence], {"x": ("float32", [2, 2])}, ["y"])
    assert (backend.is_compatible(MODEL), backend.is_compatible(unknown)) == (True, False)
    assert (backend.supports_device("CPU"), backend.supports_device("Mali")) == (True, False)
    with pytest.raises(ModelError, match="has 2 inputs, not 1"):
        backend.run_model(MODEL, X)
