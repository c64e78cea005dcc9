"""A dilated 3x3 depthwise convolution gave the result of an undilated one.

Source: https://github.com/PaddlePaddle/Paddle-Lite/pull/4281
Kind (model-labelled): wrong_result

Cause (confirmed, model-labelled): a kernel made for 3x3 never read the dilation.

Replay: dilations of 2 and 3, padded so that the output's shape gives nothing away, each from a
.pdmodel.
"""

from clproof.harness.prover import Prover
from clproof.reference.loading import load
from clproof.regressions.paddle_models import Network
from clproof.regressions.replays import in_both_layouts, op


def test_paddle_lite_4281(prover: Prover) -> None:
    for step in (2, 3):
        net = Network("a depthwise convolution", (1, 6, 9, 11))
        w, spread = net.signs(6, 1, 3, 3), [step] * 2
        net.conv("depthwise_conv2d", w, groups=6, dilations=spread, paddings=spread)
        (conv,) = load(net.model()).nodes
        window = {key: conv.attributes[key] for key in ("group", "dilations", "pads")}
        prover.check(in_both_layouts(op(conv.op, net.feeds["x"], w, **window)))
