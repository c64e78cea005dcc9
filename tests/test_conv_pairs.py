"""A pointwise and a depthwise convolution in one kernel."""

from dataclasses import replace

import numpy as np
import pytest
from onnx.helper import make_node

from clproof.engine.launch.runtime import Runtime
from clproof.engine.planning.options import Options
from clproof.engine.planning.planner import plan_stage
from clproof.engine.planning.schedule import Schedule
from clproof.harness.cases.conv_pairs import PairsCase
from clproof.harness.core.case import Rig
from clproof.reference import ModelError
from clproof.reference.loading import load
from support import model_of, plant

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((2, 19, 45, 41), np.float32)
PAIR, APART = ["conv_pair"], ["matmul_tiled", "conv_depthwise"]


def _model(outputs=("y",), depthwise=(6, 1, 3, 3), last=("Mul", "by_channel")):
    shapes = {"mixing": (6, 19, 1, 1), "filters": depthwise, "bias": (6,), "by_channel": (6, 1, 1)}
    nodes = [
        make_node("Conv", ["x", "mixing"], ["mixed"]),
        make_node("Relu", ["mixed"], ["between"]),
        make_node("Conv", ["between", "filters", "bias"], ["z"], "second", group=6, pads=[1] * 4),
        make_node(last[0], ["z", last[1]], ["y"]),
    ]
    constants = {name: RANDOM.standard_normal(s, np.float32) for name, s in shapes.items()}
    return model_of(nodes, {"x": ("float32", None)}, list(outputs), constants)


@pytest.fixture(scope="module")
def runtime():
    return Runtime()


def _kernels(runtime, monkeypatch, model, **options):
    monkeypatch.setattr(runtime, "device", replace(runtime.device, kind="gpu", compute_units=132))
    stage = plan_stage(runtime, Schedule(load(model)), 0, {"x": X}, Options(**options))
    return [step.kernel.name for step in stage.steps]


def test_a_gpu_takes_both_in_one_launch(runtime, monkeypatch):
    assert _kernels(runtime, monkeypatch, _model()) == PAIR


@pytest.mark.parametrize(
    ("model", "options", "kernels"),
    [
        (_model(outputs=["y", "between"]), {}, APART),
        (_model(last=("Add", "between")), {}, APART),
        (_model(), {"on_host": ("second",)}, APART[:1]),
    ],
    ids=["an output between them", "a residual between them", "the host is asked for"],
)
def test_they_stay_apart(runtime, monkeypatch, model, options, kernels):
    assert _kernels(runtime, monkeypatch, model, **options) == kernels


def test_an_invalid_second_node_is_refused_by_its_own_name(runtime, monkeypatch):
    with pytest.raises(ModelError, match="'second'"):
        _kernels(runtime, monkeypatch, _model(depthwise=(6, 1, 50, 3)))


def _judged(runtime):
    case = PairsCase.of(_model(), {"x": X})
    observed = case.execute(Rig(runtime, lambda step: None))
    assert [snapshot.placement.kernels for snapshot in observed[0].snapshots] == [tuple(PAIR)]
    return case.judge(observed, runtime.device)


def test_the_oracle_judges_every_element_of_the_pair(runtime):
    judgement = _judged(runtime)
    assert (judgement.violations, judgement.judged) == ([], 2 * 6 * 45 * 41)


def test_a_value_between_the_two_that_has_lost_bits_is_caught(tmp_path, monkeypatch):
    right = "int channel = min(origin.x + 4 * nth, channels);"
    plant(tmp_path, "conv_pair", right, f"{right} sum = as_float4(as_int4(sum) & ~0xfff);")
    monkeypatch.setenv("CLPROOF_KERNEL_DIR", str(tmp_path))
    assert {each.rule.name for each in _judged(Runtime()).violations} == {"wrong-value"}
