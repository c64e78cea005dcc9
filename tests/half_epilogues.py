"""Chains for epilogues in halves. As a script, it prints what the device makes of them."""

import json
import sys

import numpy as np
from onnx.helper import make_node

from clproof.engine.launch.runtime import Runtime
from clproof.harness.cases.graph import GraphCase
from clproof.harness.core.case import Rig
from support import model_of

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((1, 5, 6, 19), np.float32)
CONSTANTS = {
    "w": RANDOM.standard_normal((5, 5, 1, 1), np.float32),
    "ones": np.ones((5, 5, 1, 1), np.float32),
    "identity": np.eye(5, dtype=np.float32).reshape(5, 5, 1, 1),
    "by_channel": RANDOM.standard_normal((5, 1, 1), np.float32),
    **dict(zip(("scale", "bias", "mean"), RANDOM.standard_normal((3, 5), np.float32), strict=True)),
    # No half holds the last.
    "variance": np.float32([1e-9, 0.3, 1, 70, 1e6]),
    "last": np.int64([-1]),
    **{name: np.float32(name) for name in ("-1", "1", "2", "0.3", "2048", "60000")},
}
LINKS = [
    "y Add a 0.3",
    "b Mul a 0.3; c Sub b a; y Div c 0.3",
    "b Mul a by_channel; y PRelu b by_channel",
    "b Sub x a; y LeakyRelu b",
    "b Sigmoid a; y Mul a b",
    "b Tanh a; y Erf b",
    "b HardSwish a; y HardSigmoid b",
    "b Clip a -1 2; y Relu b",
    "y BatchNormalization a scale bias mean variance",
]


def model(text):
    """Lines such as `y Add a b`."""
    lines = map(str.split, text.split(";"))
    nodes = [make_node(op, inputs, [name], name) for name, op, *inputs in lines]
    return model_of(nodes, {"x": ("float32", None)}, ["y"], CONSTANTS)


def run(runtime, text, x=X, precision="fp16-native", layout="buffer"):
    """The snapshots, and the rules that they break."""
    case = GraphCase.of(model(text), {"x": x}, precision=precision, layout=layout)
    observed = case.execute(Rig(runtime, lambda step: None))
    judgement = case.judge(observed, runtime.device)
    assert not judgement.unjudged
    return observed[0].snapshots, {v.rule.name for v in judgement.violations}


def _report(runtime, head, layout):
    x = np.zeros_like(X)
    x[:, 0], x[:, 1] = 2048, 1

    def first(text):
        snapshots, _ = run(runtime, text, x, layout=layout)
        assert len(snapshots[0].placement.nodes) == text.count(";") + 1
        return float(snapshots[0].outputs["y"].flat[0])

    operand, unit = {"Conv": ("w", "identity"), "Mul": ("x", "1")}[head]
    texts = (f"a {head} x {operand}; {links}" for links in LINKS)
    broken = {rule for text in texts for rule in run(runtime, text, layout=layout)[1]}
    # 2049 is 2048 as a half. The links make it, and so does a convolution's sum.
    left = [first(f"a {head} x {unit}; b Add a 1; y Sub b 2048")]
    if head == "Conv":
        left.append(first("a Conv x ones; y Sub a 2048"))
    return {"broken": sorted(broken), "left": left}


if __name__ == "__main__":
    # Rusticl aborts on write_imageh, which is no part of an epilogue.
    with (runtime := Runtime()).writing_floats():
        print(json.dumps(_report(runtime, *sys.argv[1:])))
