"""A half-precision Winograd convolution gave NaN with SAME padding only, on a Mali-G51.

Source: https://github.com/tensorflow/tensorflow/issues/45974
Kind (model-labelled): fp16_numerics

Cause (unknown, model-labelled): the thread gives none.

Replay: a 3x3 convolution with each padding, between NaNs and between huge values. The shapes are
ours, and clproof's kernels do not use Winograd's method.
"""

import pytest
from msgspec.structs import replace

from clproof.harness.prover import Prover
from clproof.regressions.replays import HALVES, in_both_layouts, op, signs


@pytest.mark.heavy
def test_tensorflow_45974(prover: Prover) -> None:
    for padding in ("SAME_UPPER", "VALID"):
        case = op("Conv", signs(1, 32, 13, 13), signs(32, 32, 3, 3), auto_pad=padding)
        prover.check(in_both_layouts(case, HALVES))
        prover.check([replace(case, precision="fp16", guarding="huge")])
