""" "No kernel for io_copy" on a board without OpenCL.

Source: https://github.com/PaddlePaddle/Paddle-Lite/issues/9295

Confirmed by the report: MobileNetV1, planned for OpenCL with its softmax on the CPU, was loaded
where there was no OpenCL library. The program announced the CPU, and then aborted, naming an op.
Another user's program worked on the host and failed in Docker. The model's file came from another
version of the converter.

Inferred: which part of OpenCL the container lacked; so each part is taken away in turn.

This replays the workload, from a .pdmodel, and the circumstances. It has not been run on the
reporter's board.
"""

import pytest

from clproof.harness.cases.runtime.case import RuntimeCase
from clproof.harness.prover import Prover
from clproof.regressions.paddle_models import CODES, Network

_BLOCKS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5]
_BLOCKS += [(1024, 2), (1024, 1)]


def _mobilenet(softmax_on_host: bool = False) -> Network:
    """Weights of 1 and -1, and ReLU6, keep every convolution exact."""
    net, channels = Network("MobileNetV1", (1, 3, 224, 224)), 32

    def layer(outputs: int, inputs: int, size: int, stride: int = 1, groups: int = 1) -> None:
        op = "conv2d" if groups == 1 else "depthwise_conv2d"
        w, bias = net.signs(outputs, inputs, size, size), net.signs(outputs)
        net.conv(op, w, bias, strides=[stride] * 2, paddings=[size // 2] * 2, groups=groups)
        net.add("relu6")

    layer(channels, 3, 3, stride=2)
    for outputs, stride in _BLOCKS:
        layer(channels, 1, 3, stride, groups=channels)
        layer(outputs, channels, 1)
        channels = outputs
    net.pool("avg", [1, 1], adaptive=True, exact=False)
    net.add("flatten2", rank=2)
    net.add("matmul_v2", Y=net.signs(channels, 1000) / 64, rank=2, exact=False)
    if softmax_on_host:
        # No kernel takes doubles.
        net.add("cast", out_dtype=CODES["float64"], rank=2)
    net.add("softmax", rank=2, exact=False)
    return net


@pytest.mark.parametrize(
    "cause", ["no-loader", "no-icd-file", "library-missing", "dependency-missing", "no-devices"]
)
def test_mobilenet_without_opencl(prover: Prover, cause: str) -> None:
    prover.check([RuntimeCase("broken_machine", [_mobilenet().workload()], {"variant": cause})])


@pytest.mark.heavy
def test_mobilenet_split(prover: Prover) -> None:
    layout = "image" if prover.device.images else "buffer"
    workload = _mobilenet(softmax_on_host=True).workload(layout)
    prover.check([RuntimeCase("split_with_host", [workload])])


def test_mobilenet_newer_file(prover: Prover) -> None:
    prover.check([RuntimeCase("newer_file", [_mobilenet().workload()])])
