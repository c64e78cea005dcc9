"""A Mali-G610 that was silently left unused, and then seemed slower than the CPU.

Source: https://github.com/ARM-software/armnn/issues/704

Confirmed by the report: the first of the preferred back ends was dropped without a word, as its
plug-in was missing. The loader tried three library names, with alarming messages, where a fourth
existed. An int8 wav2letter then seemed 2.7 times slower on the GPU, as 5 s of kernel compilation
were counted in.

Inferred: nothing. The network's last two hidden layers are 500 wide here, not 2,000.

This replays the workload, from a .tflite file, and the circumstances. It has not been run on Mali
hardware.
"""

import numpy as np
import pytest
from onnx import helper
from tflite import Padding

from clproof.harness.cases.runtime.case import RuntimeCase
from clproof.harness.cases.runtime.workload import Workload
from clproof.harness.prover import Prover
from clproof.regressions.replays import signs
from clproof.regressions.tflite_files import Operator, Subgraph, Tensor, feeds_of, through_reader

_FEATURES, _FRAMES = 39, 296
_SCALE = 1 / 32
# Each layer's channels, kernel size and stride.
_LAYERS = [(250, 48, 2), *[(250, 7, 1)] * 7, (500, 32, 1), (500, 1, 1), (29, 1, 1)]


def _wav2letter(layers: list[tuple[int, int, int]]) -> Workload:
    x = Tensor.of(signs(1, 1, _FRAMES, _FEATURES, dtype="int8"), name="x", scale=_SCALE)
    last, operators = x, list[Operator]()
    for outputs, size, stride in layers:
        _, _, frames, inputs = last.shape
        # Each layer's results spread over much of int8, and few saturate.
        gain = (32 if last is x else 1) / np.sqrt(inputs * size)
        w = Tensor.of(signs(outputs, 1, size, inputs, dtype="int8"), scale=[gain] * outputs)
        bias = Tensor.of(signs(outputs, dtype="int32"), scale=[gain * _SCALE] * outputs)
        shape, name = (1, 1, -(-frames // stride), outputs), f"layer{len(operators)}"
        y = Tensor(shape, "int8", name=name, scale=_SCALE)
        window = {"padding": Padding.SAME, "stride_h": 1, "stride_w": stride}
        operators.append(Operator("CONV_2D", [last, w, bias], [y], window))
        last = y
    graph = Subgraph([x], [last], operators)
    model = through_reader(graph)
    # A layer's rounding is not exact, so each is an output and is judged by itself.
    rounded = (node.output[0] for node in model.graph.node if node.op_type == "QLinearConv")
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, rounded))
    file = np.frombuffer(model.SerializeToString(), np.uint8)
    return Workload("an int8 wav2letter", file, feeds_of(graph))


@pytest.mark.parametrize("scenario", ["skipped_preference", "unlisted_driver", "second_process"])
def test_wav2letter_start(prover: Prover, scenario: str) -> None:
    """The second process builds nothing from source, and both keep their builds' time apart."""
    prover.check([RuntimeCase(scenario, [_wav2letter([(4, 3, 2)])])])


@pytest.mark.heavy
def test_wav2letter(prover: Prover) -> None:
    prover.check([RuntimeCase("imitated", [_wav2letter(_LAYERS)], {"variant": "mali-g610"})])
