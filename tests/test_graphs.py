"""The planner's choices, and that the oracle of graphs catches a planner that goes wrong."""

from dataclasses import replace

import numpy as np
import pytest
from onnx.helper import make_node

from clproof.engine.launch.runtime import Runtime
from clproof.engine.memory.allocator import Allocator
from clproof.engine.opencl.handles import Buffer, Image
from clproof.engine.opencl.layers import Observer
from clproof.engine.planning import reuse, schedule
from clproof.engine.planning.executor import Executor
from clproof.engine.planning.options import Options
from clproof.engine.support.errors import DeviceLimitError, TooLargeError
from clproof.harness.cases.graph import GraphCase
from clproof.harness.core.case import Rig
from clproof.reference.loading import load
from support import model_of, plant

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((1, 3, 4, 5), np.float32)
CONSTANTS = {
    "w": RANDOM.standard_normal((3, 3, 1, 1), np.float32),
    "by_channel": np.float32([1, 2, 3]).reshape(3, 1, 1),
    "by_column": np.float32([1, 2, 3, 4, 5]),
    "two": np.float32(2),
    "three": np.float32(3),
    "first": np.int64([1]),
    "last": np.int64([-1]),
}


@pytest.fixture(scope="module")
def runtime():
    return Runtime()


def _model(text, outputs=("y",)):
    """Lines such as `y Add a b`."""
    lines = map(str.split, text.split(";"))
    nodes = [make_node(op, inputs, [name], name) for name, op, *inputs in lines]
    return model_of(nodes, {"x": ("float32", None)}, outputs, CONSTANTS)


def _judged(runtime, case):
    observed = case.execute(Rig(runtime, lambda step: None))
    placements = [snapshot.placement for snapshot in observed[0].snapshots]
    return placements, {v.rule.name for v in case.judge(observed, runtime.device).violations}


@pytest.mark.parametrize(
    ("text", "outputs", "groups"),
    [
        ("a Conv x w; b Mul by_channel a; y Sub three b", "y", "aby"),
        ("a Conv x w; b Add a three; c Relu b; y Mul a c", "y", "abcy"),
        ("a Conv x w; n Neg x; b Relu a; y Add b n", "y", "ab n y"),
        ("a Conv x w; b Relu a; y Sigmoid b", "yb", "ab y"),
        ("a Conv x w; b Relu a; y Add a b", "ya", "a by"),
        ("a Conv x w; b Add a by_column; y Relu b", "y", "a by"),
        ("a Relu x; b Tanh a; c Erf b; d Mul c b; y Mul d a", "y", "a bcdy"),
        ("k Neg three; a Conv x w; y Add a k", "y", "ay"),
        ("n Neg x; a Conv x w; b Sub n a; y Relu b", "y", "n aby"),
        ("n Neg x; a Conv x w; b Add a n; y Mul b x", "y", "n ab y"),
        ("n GlobalMaxPool x; a Conv x w; y Add a n", "y", "n a y"),
        ("n Neg x; a ConvTranspose x w; y Add a n", "y", "n a y"),
    ],
    ids=[
        "constants on either side",
        "a value that is kept",
        "a link further down",
        "an output ends a chain",
        "a value that others need",
        "a constant that is not by channel",
        "only one value can be kept",
        "a folded constant",
        "an earlier tensor",
        "only one earlier tensor",
        "a tensor that broadcasts",
        "a kernel that does not write in order",
    ],
)
def test_what_is_fused(runtime, text, outputs, groups):
    placements, broken = _judged(runtime, GraphCase.of(_model(text, outputs), {"x": X}))
    assert " ".join("".join(node.name for node in p.nodes) for p in placements) == groups
    assert broken == set()


LAYER_NORM = (
    "m ReduceMean x last; c Sub x m; s Pow c two; v ReduceMean s last; p Add v three; "
    "r Sqrt p; d Div c r; e Mul by_column d; y Add e by_column"
)


@pytest.mark.parametrize(
    ("right", "other", "outputs", "fused"),
    [
        ("", "", "y", True),
        ("", "", "yc", False),
        ("Pow c two", "Pow c three", "y", False),
        ("Sub x m", "Sub m x", "y", False),
        ("Div c r", "Div x r", "y", False),
        ("s last", "s first", "y", False),
        ("Add e by_column", "Add e by_channel", "y", False),
    ],
)
def test_a_layer_norm_is_fused_only_if_it_is_one(runtime, right, other, outputs, fused):
    case = GraphCase.of(_model(LAYER_NORM.replace(right, other), outputs), {"x": X})
    placements, broken = _judged(runtime, case)
    assert (len(placements[0].nodes), broken) == (9 if fused else 1, set())


def test_a_fused_layer_norm_is_judged(tmp_path, monkeypatch):
    kernels = plant(tmp_path, "standardization", "size.z) + epsilon)", "size.z - 1) + epsilon)")
    monkeypatch.setenv("CLPROOF_KERNEL_DIR", str(kernels))
    assert _judged(Runtime(), GraphCase.of(_model(LAYER_NORM), {"x": X}))[1] == {"wrong-value"}


def test_large_inputs_and_outputs_change_their_type_on_the_device(runtime):
    x = np.exp2(RANDOM.uniform(-27, 17, 1024)).astype(np.float32)
    case = GraphCase.of(_model("y Relu x"), {"x": x}, precision="fp16")
    placements, broken = _judged(runtime, case)
    assert ([p.kernels for p in placements], broken) == (
        [("to_half", "relu"), ("to_float",)],
        set(),
    )


def test_fusion_can_be_switched_off(runtime):
    case = GraphCase.of(_model("a Conv x w; y Relu a"), {"x": X}, fusion=False)
    assert [len(p.nodes) for p in _judged(runtime, case)[0]] == [1, 1]


def test_layouts_change_only_where_they_must(runtime):
    case = GraphCase.of(
        _model("a Conv x w; b Add a x; c Softmax b; y Add c a"), {"x": X}, layout="image"
    )
    placements, broken = _judged(runtime, case)
    assert [p.kernels for p in placements] == [
        ("to_image", "image_conv"),
        ("image_add",),
        ("from_image", "softmax_serial"),
        ("to_image", "image_add"),
        ("from_image",),
    ]
    assert (placements[2].why, broken) == ("it has no kernel for images", set())


def test_a_tensor_too_large_for_an_image_goes_to_a_buffer(runtime, monkeypatch):
    monkeypatch.setattr(runtime, "device", replace(runtime.device, max_image_size=(4, 4)))
    case = GraphCase.of(_model("y Conv x w"), {"x": X}, layout="image")
    (placement,), broken = _judged(runtime, case)
    assert (placement.where, broken) == ("buffer", set())
    assert "too large for the device's images, 4x4" in placement.why


@pytest.mark.parametrize(
    ("lack", "options", "message"),
    [
        ({"half_arithmetic": None}, Options("fp16-native"), "needs cl_khr_fp16"),
        ({"images": False}, Options(layout="image"), "needs images"),
    ],
)
def test_what_a_device_lacks_is_named(runtime, monkeypatch, lack, options, message):
    monkeypatch.setattr(runtime, "device", replace(runtime.device, **lack))
    with pytest.raises(DeviceLimitError, match=message):
        Executor(load(_model("y Relu x")), runtime, Allocator(runtime.driver), options, True)


def test_a_model_past_the_devices_memory_is_refused_before_anything_is_allocated(
    runtime, monkeypatch
):
    monkeypatch.setattr(runtime, "device", device := replace(runtime.device, global_memory=400))
    monkeypatch.setattr(runtime.driver, "device", device)
    calls = []
    executor = Executor(
        load(_model("y Relu x")), runtime, Allocator(runtime.driver), Options(), True
    )
    with (
        runtime.driver.through(Observer(lambda call: calls.append(call.name))),
        pytest.raises(TooLargeError, match=r"needs 49\d bytes; the device has 400"),
    ):
        executor.run({"x": X})
    assert "clCreateKernel" in calls
    assert "clCreateBuffer" not in calls


@pytest.mark.parametrize(("layout", "kind"), [("buffer", Buffer), ("image", Image)])
def test_a_longer_graph_needs_no_more_tensors(runtime, layout, kind):
    def tensors(length):
        text = ";".join(f"v{i + 1} Elu v{i}" for i in range(length)).replace("v0", "x")
        graph, options = load(_model(text, [f"v{length}"])), Options(layout=layout)
        executor = Executor(graph, runtime, Allocator(runtime.driver), options, False)
        executor.run({"x": X})
        # In buffers, each launch also has a small table.
        count = runtime.driver.live(kind) - length * (kind is Buffer)
        executor.close()
        return count

    assert tensors(9) == tensors(3) <= 3


SHARED = "a Neg x; b Abs a; c Exp b; y Add c a"


def test_memory_that_is_reused_too_soon_is_caught(runtime, monkeypatch):
    def careless(stage, reuses):
        owner = reuse.owners(stage, reuses)
        first = next(slot for slot in owner if slot.scratch)
        return {slot: first if slot.scratch else slot for slot in owner}

    monkeypatch.setattr("clproof.engine.planning.plan_memory.owners", careless)
    assert _judged(runtime, GraphCase.of(_model(SHARED), {"x": X}))[1] == {"value-changed"}


def test_a_wrongly_folded_constant_is_caught(runtime, monkeypatch):
    monkeypatch.setattr(schedule, "run_node", lambda *given: {"k": np.array(3, np.float32)})
    case = GraphCase.of(_model("k Neg three; y Add x k"), {"x": X})
    assert _judged(runtime, case)[1] == {"value-changed"}


def test_a_plan_that_is_kept_for_another_shape_is_caught(runtime, monkeypatch):
    monkeypatch.setattr("clproof.engine.planning.plan.Plan.patch", lambda *given: True)
    case = GraphCase.of(_model("y Shape x"), {"x": X}, {"x": X.swapaxes(2, 3)})
    assert _judged(runtime, case)[1] == {"wrong-value"}


@pytest.mark.parametrize(
    ("file", "right", "wrong", "layout"),
    [
        ("epilogue", "step.z + channel", "step.z", "buffer"),
        ("image_conv", "< x_shape.y - 4 * block", "< 4", "image"),
        (
            "image_movement",
            "if (count > 2) store(values.z",
            "if (count > 2) store(values.y",
            "image",
        ),
    ],
    ids=["one channel's constant for all", "a spare lane is read", "a lane is mixed up"],
)
def test_a_wrong_kernel_is_caught(tmp_path, monkeypatch, file, right, wrong, layout):
    monkeypatch.setenv("CLPROOF_KERNEL_DIR", str(plant(tmp_path, file, right, wrong)))
    case = GraphCase.of(_model("a Conv x w; y Mul a by_channel"), {"x": X}, layout=layout)
    assert _judged(Runtime(), case)[1] == {"wrong-value"}
