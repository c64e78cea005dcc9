""" "No kernel for io_copy" on a board without OpenCL.

Source: https://github.com/PaddlePaddle/Paddle-Lite/issues/9295

Confirmed by the report: MobileNetV1, planned for OpenCL with its softmax on the CPU, was loaded
where there was no OpenCL library. The program announced the CPU, and then aborted, naming an op.
Another user's program worked on the host and failed in Docker. The model's file came from another
version of the converter.

Inferred: which part of OpenCL the container lacked; so each part is taken away in turn.

This replays the workload and the circumstances. It has not been run on the reporter's board.
"""

import numpy as np
import pytest
from onnx import TensorProto

from clproof.harness.cases.runtime.case import RuntimeCase
from clproof.harness.cases.runtime.workload import Chain
from clproof.harness.prover import Prover

_BLOCKS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5]
_BLOCKS += [(1024, 2), (1024, 1)]


def _mobilenet(softmax_on_host: bool = False) -> Chain:
    """Weights of 1 and -1, and ReLU6, keep every convolution exact."""
    chain, channels = Chain("MobileNetV1", (1, 3, 224, 224)), 32

    def layer(outputs: int, inputs: int, size: int, stride: int = 1, group: int = 1) -> None:
        w, bias = chain.signs(outputs, inputs, size, size), chain.signs(outputs)
        chain.add("Conv", w, bias, strides=[stride] * 2, pads=[size // 2] * 4, group=group)
        chain.add("Clip", np.float32(0), np.float32(6))

    layer(channels, 3, 3, stride=2)
    for outputs, stride in _BLOCKS:
        layer(channels, 1, 3, stride, group=channels)
        layer(outputs, channels, 1)
        channels = outputs
    chain.add("GlobalAveragePool", exact=False)
    chain.add("Flatten")
    chain.add("Gemm", chain.signs(channels, 1000) / 64, exact=False)
    if softmax_on_host:
        # No kernel takes doubles.
        chain.add("Cast", to=TensorProto.DOUBLE)
    chain.add("Softmax", exact=False)
    return chain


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
