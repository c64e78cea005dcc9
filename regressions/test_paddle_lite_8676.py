"""With tuning on and no tuning file, a second run's output differed from the first's.

Source: https://github.com/PaddlePaddle/Paddle-Lite/pull/8676
Kind (model-labelled): tuning

Cause (confirmed, model-labelled): the tuner chose one variant, but kept the block counts of the
last that it had tried.

Replay: a .pdmodel's 1x1 convolution is tuned on a cold cache and run twice, and then in a new
session. Each result is judged.
"""

import pytest

from clproof.harness.prover import Prover
from clproof.regressions.paddle_models import Network
from clproof.regressions.replays import scenario


@pytest.mark.heavy
def test_paddle_lite_8676(prover: Prover) -> None:
    net = Network("a pointwise convolution", (1, 24, 10, 10))
    net.conv("conv2d", net.signs(40, 24, 1, 1))
    prover.check([scenario("own_caches", net.workload(), variant="rapid")])
