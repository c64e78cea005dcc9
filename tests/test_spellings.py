"""Ops that a model spells out run as one kernel only where they are those ops."""

import numpy as np
import pytest
from onnx.helper import make_node

from clproof.engine.launch.runtime import Runtime
from clproof.harness.cases.graph import GraphCase
from clproof.harness.core.case import Rig
from support import model_of, plant

RANDOM = np.random.default_rng(0)
SHAPES = {"x": (2, 1, 6), "k": (2, 5, 6), "v": (2, 5, 3), "mask": (5,), "angle": (6,), "half": (3,)}
CONSTANTS = {
    "weights": RANDOM.standard_normal(6, np.float32),
    "one": np.float32(1),
    "two": np.float32(2),
    **{f"at{n}": np.int64([n]) for n in (-1, 0, 2, 3, 6)},
}
ATTRIBUTES = {"Concat": {"axis": -1}, "Transpose": {"perm": [0, 2, 1]}, "Cast": {"to": 1}}
HALVES = "a Slice x at0 at3 at-1; b Slice x at3 at6 at-1;"
SPELLINGS = {
    "attention": "t Transpose k; s MatMul x t; d Div s two; m Add mask d; p Softmax m; c Cast p;"
    "y MatMul c v",
    "rms_norm": "s Pow x two; m ReduceMean s at-1; e Add m two; r Sqrt e; i Div one r; n Mul x i;"
    "y Mul weights n",
    "rotary": HALVES + "n Neg b; t Concat n a; c Mul x angle; s Mul t weights; y Add c s",
    "rotary in halves": HALVES + "h Abs half; c Mul a half; s Mul b h; l Sub c s; d Mul b half;"
    "t Mul h a; u Add d t; y Concat l u",
}


@pytest.fixture(scope="module")
def runtime():
    return Runtime()


def _judged(runtime, text, outputs="y"):
    lines = map(str.split, text.split(";"))
    nodes = [make_node(op, xs, [y], y, **ATTRIBUTES.get(op, {})) for y, op, *xs in lines]
    model = model_of(nodes, dict.fromkeys(SHAPES, ("float32", None)), outputs, CONSTANTS)
    feeds = {name: RANDOM.standard_normal(shape, np.float32) for name, shape in SHAPES.items()}
    observed = (case := GraphCase.of(model, feeds)).execute(Rig(runtime, lambda step: None))
    kernels = {name for shot in observed[0].snapshots for name in shot.placement.kernels}
    return kernels, {v.rule.name for v in case.judge(observed, runtime.device).violations}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_is_one_kernel(runtime, name):
    kernels, broken = _judged(runtime, SPELLINGS[name])
    assert (kernels - {"magnitude"}, broken) == ({name.split()[0]}, set())


@pytest.mark.parametrize(
    ("name", "right", "other", "outputs"),
    [
        ("attention", "", "", "yp"),
        ("attention", "Div s two", "Div two s", "y"),
        ("attention", "Div s two", "Div s mask", "y"),
        ("rms_norm", "s at-1", "s at0", "y"),
        ("rms_norm", "Div one r", "Div two r", "y"),
        ("rms_norm", "Mul x i", "Mul angle i", "y"),
        ("rotary", "Neg b; t Concat n a", "Neg a; t Concat n b", "y"),
        ("rotary", "Mul x angle", "Mul x two", "y"),
        ("rotary", "", "", "ya"),
        ("rotary in halves", "Mul h a", "Mul half a", "y"),
        ("rotary in halves", "Concat l u", "Concat u l", "y"),
    ],
)
def test_what_only_looks_like_one_runs_node_by_node(runtime, name, right, other, outputs):
    kernels, broken = _judged(runtime, SPELLINGS[name].replace(right, other), outputs)
    assert (name.split()[0] in kernels, broken) == (False, set())


def test_each_is_judged_as_its_nodes(tmp_path, monkeypatch):
    plant(tmp_path, "spelt_out", "score /= load", "score *= load")
    plant(tmp_path, "spelt_out", "length + epsilon", "length")
    monkeypatch.setenv("CLPROOF_KERNEL_DIR", str(plant(tmp_path, "spelt_out", "+= apart", "+= 0")))
    faulty = Runtime()
    for name in ("attention", "rms_norm", "rotary"):
        assert _judged(faulty, SPELLINGS[name])[1] == {"wrong-value"}
