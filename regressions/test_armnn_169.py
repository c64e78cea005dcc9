"""Convolutions of three channels were wrong on a Snapdragon 835, and those of four were right.

Source: https://github.com/ARM-software/armnn/issues/169
Kind (model-labelled): wrong_result

Cause (unknown, model-labelled): the thread gives none.

Replay: the three reported windows over 231x231 pixels, and four channels as the control. There are
9 filters, not 45, and the input varies, which hides less than the report's constant did.
"""

import pytest

from clproof.harness.prover import Prover
from clproof.regressions.replays import in_both_layouts, op, signs


@pytest.mark.heavy
def test_armnn_169(prover: Prover) -> None:
    for channels, stride, pad in ((3, 2, 1), (3, 1, 1), (3, 2, 0), (4, 2, 1)):
        x, w = signs(1, channels, 231, 231), signs(9, channels, 3, 3)
        prover.check(in_both_layouts(op("Conv", x, w, strides=[stride] * 2, pads=[pad] * 4)))
