"""An int8 model was right on Arm NN's reference and very poor on its accelerated back ends.

Source: https://github.com/ARM-software/armnn/issues/557
Kind (model-labelled): int8_quantization

Cause (confirmed, model-labelled): the weights' scales were applied along the channel axis,
whichever axis the model named.

Replay: weights whose axes all have one length, so that no shape gives the mistake away, scaled
along each in turn.
"""

import numpy as np

from clproof.harness.cases.op import Input
from clproof.harness.prover import Prover
from clproof.regressions.replays import op, signs


def test_armnn_557(prover: Prover) -> None:
    w, scales = Input(signs(3, 3, 3, 3, dtype="int8")), np.array([1, 4, 16], np.float32)
    prover.check(op("DequantizeLinear", w, scales, axis=axis) for axis in range(4))
