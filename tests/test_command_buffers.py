"""When a session replays its launches from a command buffer, on a driver that a layer plays."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from onnx.helper import make_node

from clproof.engine import Session
from clproof.engine.launch.runtime import opened
from clproof.engine.opencl import command_buffers
from clproof.engine.opencl.handles import QUEUE
from clproof.engine.opencl.layers import Observer
from clproof.engine.opencl.transport import Call, Depth, Layer
from support import model_of

NAMES = ["x", *"abcdefgh", "y"]
NEGATIONS = model_of(
    [make_node("Neg", [x], [y]) for x, y in pairwise(NAMES)],
    {"x": ("float32", ["n"])},
    ["y"],
)


class Recorder(Layer):
    """A recorded launch keeps its size, as on a real driver."""

    depth, minds_launches = Depth.DRIVER, False

    def __init__(self, refuses=""):
        self.refuses, self.live, self.replays = refuses, {}, 0

    def make(self, call):
        if call.name == self.refuses:
            raise call.error(-5)
        match call.name:
            case "clCreateCommandBufferKHR":
                self.live[call.gives] = []
            case "clCommandNDRangeKernelKHR":
                self.live[call["command_buffer"]].append(call.arguments[3:8])
            case "clEnqueueCommandBufferKHR":
                self.replays += 1
                for launch in self.live[call["command_buffer"]]:
                    self.inner.make(
                        Call.of("clEnqueueNDRangeKernel", QUEUE, *launch, 0, None, None)
                    )
            case "clReleaseCommandBufferKHR":
                del self.live[call.arguments[0]]
            case name if not name.endswith("KHR"):
                self.inner.make(call)


@pytest.fixture(scope="module")
def session():
    device = opened(None)
    return Session(NEGATIONS, replace(device, extensions=(command_buffers.EXTENSION,)))


def _replays(session, monkeypatch, version=(1, 0, 0), refuses="", lengths=(5,) * 6):
    monkeypatch.setattr(command_buffers, "version_of", lambda driver: version)
    with session._runtime.driver.through(Recorder(refuses)) as recorder, session:
        for run, length in enumerate(lengths):
            x = np.arange(length, dtype=np.float32) + run
            np.testing.assert_array_equal(session.run({"x": x})["y"], -x)
    assert not recorder.live
    return recorder.replays


@pytest.mark.parametrize(
    ("version", "replays"),
    [((1, 0, 0), 4), ((0, 9, 8), 4), ((0, 9, 6), 0), ((2, 0, 0), 0), ((), 0)],
)
def test_a_plan_that_repeats_is_replayed_in_the_versions_that_allow_it(
    session, monkeypatch, version, replays
):
    assert _replays(session, monkeypatch, version) == replays


@pytest.mark.parametrize(
    "call", ["clCreateCommandBufferKHR", "clCommandNDRangeKernelKHR", "clFinalizeCommandBufferKHR"]
)
def test_a_driver_that_refuses_to_record_gets_plain_launches(session, monkeypatch, call):
    assert _replays(session, monkeypatch, refuses=call) == 0


def test_a_recording_does_not_outlast_its_shapes(session, monkeypatch):
    assert _replays(session, monkeypatch, lengths=[5] * 4 + [3000] * 4 + [5, 9000, 5]) >= 2


def test_a_layer_that_minds_launches_sees_each(session, monkeypatch):
    seen = []
    with session._runtime.driver.through(Observer(lambda call: seen.append(call.name))):
        assert _replays(session, monkeypatch) == 0
    assert seen.count("clEnqueueNDRangeKernel") == 6 * 9


def test_the_variable_turns_them_off(session, monkeypatch):
    monkeypatch.setenv("CLPROOF_NO_COMMAND_BUFFERS", "1")
    assert _replays(session, monkeypatch) == 0
