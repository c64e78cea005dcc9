"""With memory reuse on, MobileNetV1 was right in its first run and wrong in all later ones.

Source: https://github.com/PaddlePaddle/Paddle-Lite/pull/4413
Kind (model-labelled): memory_lifetime

Cause (confirmed, model-labelled): images of 896x112 and 1792x56 pixels shared memory, because their
areas are equal.

Replay: a .pdmodel whose images have those sizes, with memory reused, run twice.
"""

import pytest

from clproof.harness.cases.graph import GraphCase
from clproof.harness.prover import Prover
from clproof.regressions.paddle_models import Network


@pytest.mark.heavy
def test_paddle_lite_4413(prover: Prover) -> None:
    net = Network("two images of one area", (1, 32, 112, 112))
    net.pool("max", [1, 1])
    net.conv("conv2d", net.signs(128, 32, 1, 1), strides=[2, 2])
    net.pool("max", [1, 1])
    prover.check([GraphCase.of(net.model(), net.feeds, layout="image", fusion=False)])
