"""An int8 model was right on Arm NN's reference and very poor on its accelerated back ends.

Source: https://github.com/ARM-software/armnn/issues/557
Kind (model-labelled): int8_quantization

Cause (confirmed, model-labelled): the weights' scales were applied along the channel axis,
whichever axis the model named.

Replay: weights whose axes all have one length, so that no shape gives the mistake away, scaled
along each in turn, each from a .tflite file.
"""

from clproof.harness.cases.op import OpCase
from clproof.harness.prover import Prover
from clproof.regressions.replays import signs
from clproof.regressions.tflite_files import Operator, Subgraph, Tensor, op_case


def _scaled_along(axis: int) -> OpCase:
    w, y = Tensor.of(signs(3, 3, 3, 3, dtype="int8"), scale=[1, 4, 16], axis=axis), Tensor()
    return op_case("DequantizeLinear", Subgraph([w], [y], [Operator("DEQUANTIZE", [w], [y])]))


def test_armnn_557(prover: Prover) -> None:
    prover.check(map(_scaled_along, range(4)))
