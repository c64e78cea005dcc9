"""A matrix product with a beta of 0 gave NaN, depending on what its output had held.

Source: https://github.com/opencv/opencv/pull/19114
Kind (model-labelled): memory_lifetime

Cause (confirmed, model-labelled): the kernel read the old output and multiplied it by zero.

Replay: a C that is all NaN, and no C at all. Every output starts as NaN.
"""

import numpy as np

from clproof.harness.prover import Prover
from clproof.regressions.replays import op, signs


def test_opencv_19114(prover: Prover) -> None:
    a, b, c = signs(9, 7), signs(7, 5), np.full((9, 5), np.nan, np.float32)
    prover.check([op("Gemm", a, b, c, beta=0.0), op("Gemm", a, b, beta=0.0)])
