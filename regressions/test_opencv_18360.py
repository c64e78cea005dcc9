"""A half-precision kernel did not build on a Mali, for an ambiguous call of clamp.

Source: https://github.com/opencv/opencv/pull/18360
Kind (model-labelled): build_failure

Cause (confirmed, model-labelled): its value was a vector of halves and its limits were floats,
which no overload takes.

Replay: Clip to between 0 and 1, in half precision.
"""

import numpy as np

from clproof.harness.prover import Prover
from clproof.regressions.replays import HALVES, in_both_layouts, op, signs


def test_opencv_18360(prover: Prover) -> None:
    case = op("Clip", signs(1, 4, 3, 5) + 0.5, np.float32(0), np.float32(1))
    prover.check(in_both_layouts(case, HALVES))
