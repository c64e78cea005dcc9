"""A convolution was refused for its work-group size at 217 pixels, but not at 120 or 256.

Source: https://github.com/ARM-software/ComputeLibrary/issues/141
Kind (model-labelled): device_limit

Cause (suspected, model-labelled): a fixed local size of 8x8 did not divide the global size.

Replay: a 3x3 convolution at the failing size and at two that passed.
"""

import pytest

from clproof.harness.prover import Prover
from clproof.regressions.replays import in_both_layouts, op, signs


@pytest.mark.heavy
def test_computelibrary_141(prover: Prover) -> None:
    for side in (217, 120, 256):
        case = op("Conv", signs(1, 1, side, side), signs(2, 1, 3, 3), pads=[1] * 4)
        prover.check(in_both_layouts(case))
