"""A 3x3 convolution of an input that is not square was wrong on OpenCL alone.

Source: https://github.com/alibaba/MNN/issues/377
Kind (model-labelled): wrong_result

Cause (unknown, model-labelled): it was closed as fixed, with no explanation.

Replay: that convolution, in both layouts.
"""

import pytest

from clproof.harness.prover import Prover
from clproof.regressions.replays import in_both_layouts, op, signs


@pytest.mark.heavy
def test_mnn_377(prover: Prover) -> None:
    case = op("Conv", signs(1, 24, 24, 20), signs(24, 24, 3, 3), signs(24), pads=[1] * 4)
    prover.check(in_both_layouts(case))
