"""A quantised dense layer was off by a multiple of each row's sum of weights, on a Pixel 7.

Source: https://github.com/google-ai-edge/LiteRT/issues/8979
Kind (model-labelled): int8_quantization

Cause (suspected, model-labelled): the term that corrects for the input's zero point was wrong or
missing.

Replay: weights whose sums are far from zero, and an input whose zero point is too.
"""

import numpy as np

from clproof.harness.prover import Prover
from clproof.regressions.replays import op, signs


def test_litert_8979(prover: Prover) -> None:
    x, w = signs(3, 64, dtype="int8") * 50, signs(64, 10, dtype="int8") + 2
    zero, none, one = np.int8(-37), np.int8(0), np.float32(1)
    scaled = op("QLinearMatMul", x, one, zero, w, one, none, np.float32(64), none)
    prover.check([op("MatMulInteger", x, w, zero), scaled])
