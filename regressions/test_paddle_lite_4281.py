"""A dilated 3x3 depthwise convolution gave the result of an undilated one.

Source: https://github.com/PaddlePaddle/Paddle-Lite/pull/4281
Kind (model-labelled): wrong_result

Cause (confirmed, model-labelled): a kernel made for 3x3 never read the dilation.

Replay: dilations of 2 and 3, padded so that the output's shape gives nothing away.
"""

from clproof.harness.prover import Prover
from clproof.regressions.replays import in_both_layouts, op, signs


def test_paddle_lite_4281(prover: Prover) -> None:
    x, w = signs(1, 6, 9, 11), signs(6, 1, 3, 3)
    for step in (2, 3):
        prover.check(
            in_both_layouts(op("Conv", x, w, group=6, dilations=[step] * 2, pads=[step] * 4))
        )
