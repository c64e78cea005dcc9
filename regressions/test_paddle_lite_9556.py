"""A segfault in a device-to-device copy, reported on an RX 6900 XT with ROCm 5.2.3.

Source: https://github.com/PaddlePaddle/Paddle-Lite/issues/9556

Confirmed by the report: a Parallel WaveGAN vocoder crashed in a clEnqueueCopyBuffer of 128,000
bytes, which Unsqueeze had called. The thread blamed the driver.

Inferred: the engine was at fault. The source's handle reads as two floats, so a weight that was
still in host memory was taken for a buffer. Its cache's paths also led into the file system's root.

This replays the workload, from .pdmodel files, and the circumstances. It has not been run on AMD's
GPUs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

from clproof.engine.memory.storage import LAYOUTS
from clproof.harness.cases.graph import GraphCase
from clproof.harness.cases.op import Input
from clproof.harness.prover import Prover
from clproof.reference.memory.program import Buffer, Command, Side
from clproof.reference.shapes import Shape
from clproof.regressions.paddle_models import Network
from clproof.regressions.replays import op, raw_calls, scenario, signs

_BANDS, _TAPS = 80, 5
_WEIGHT = signs(_BANDS, _BANDS, _TAPS)
# With its second input fed, an op cannot be folded away on the host.
_SECOND_INPUTS = {
    "Expand": np.array([2, 1, 1, 1]),
    "Gather": np.array([79, 0]),
    "Reshape": np.array([-1, _TAPS]),
    "Squeeze": np.array([0]),
    "Tile": np.array([1, 1, 2]),
    "Unsqueeze": np.array([2]),
    **dict.fromkeys(["Add", "Div", "Max", "Min", "Mul", "Pow", "PRelu", "Sub"], signs(_TAPS)),
}


class _Network(Network):
    """Its input "x" is the spectrogram."""

    def __init__(self, frames: int, feeds_axes: bool) -> None:
        super().__init__("a vocoder", (1, _BANDS, 1, frames))
        self._axes: dict[str, Any] = {"axes": [2]}
        if feeds_axes:
            self._axes = {"AxesTensor": self.feed("axes", np.array([2]))}

    def conv1d(self, x: str, shape: Shape, **window: Any) -> str:
        """As Paddle writes it: in 2-D, with its weight unsqueezed."""
        weight = signs(*shape) / np.float32(np.sqrt(shape[1] * shape[2]))
        return self.conv(
            "conv2d", self.add("unsqueeze2", X=weight, **self._axes), Input=x, **window
        )


def _cases(build: Callable[[_Network], object], frames: int) -> list[GraphCase]:
    """The axes are fed, so that the weights pass through Unsqueeze on the device; then not."""
    cases = []
    for feeds_axes in (True, False):
        build(net := _Network(frames, feeds_axes))
        cases += [GraphCase.of(net.model(), net.feeds, layout=layout) for layout in LAYOUTS]
    return cases


@pytest.mark.heavy
def test_vocoder_first_layer(prover: Prover) -> None:
    prover.check(_cases(lambda net: net.conv1d("x", _WEIGHT.shape), frames=_TAPS))


@pytest.mark.parametrize("name", _SECOND_INPUTS)
def test_vocoder_constant_first(prover: Prover, name: str) -> None:
    weight = _WEIGHT[None] if name == "Squeeze" else _WEIGHT
    prover.check([op(name, Input(weight, constant=True), Input(_SECOND_INPUTS[name]))])


def test_vocoder_bare_copy(prover: Prover) -> None:
    """If this passes, the driver is cleared."""
    copy = Command("CopyBuffer", (_WEIGHT.nbytes, 1, 1), Side(1), Side(0))
    prover.check([raw_calls(prover, [Buffer(_WEIGHT.nbytes)] * 2, copy)])


def _vocoder(net: _Network) -> None:
    """One frame, upsampled 16 times, conditions two gated residual blocks."""
    width = 8
    mel = net.add("pad2d", paddings=[0, 0, 2, 2], mode="edge", pad_value=0.0, data_format="NCHW")
    mel = net.add("tile", X=net.conv1d(mel, _WEIGHT.shape), repeat_times=[1, 1, 1, 16])
    x, skips = net.conv1d(net.feed("noise", signs(1, 1, 1, 16)), (width, 1, 1)), []
    for step in (1, 2):
        wide = net.conv1d(x, (2 * width, width, 3), dilations=[1, step], paddings=[0, step])
        wide = net.add("elementwise_add", X=wide, Y=net.conv1d(mel, (2 * width, _BANDS, 1)))
        value, gate = (
            net.add(op, X=net.add("slice", Input=wide, axes=[1], starts=[at], ends=[at + width]))
            for op, at in (("tanh", 0), ("sigmoid", width))
        )
        skips.append(net.conv1d(net.add("elementwise_mul", X=value, Y=gate), (width, width, 1)))
        x = net.add("scale", X=net.add("elementwise_add", X=x, Y=skips[-1]), scale=0.5**0.5)
    net.add("elementwise_add", X=skips[0], Y=skips[1])
    net.conv1d(net.add("relu"), (1, width, 1))


@pytest.mark.heavy
def test_vocoder(prover: Prover) -> None:
    prover.check(_cases(_vocoder, frames=1))


@pytest.mark.parametrize("source", ["host", "released", "foreign"])
def test_vocoder_bad_source(prover: Prover, source: str) -> None:
    prover.check([scenario("bad_copy_source", variant=source)])


def test_vocoder_unwritable_cache(prover: Prover) -> None:
    prover.check([scenario("unwritable_cache")])
