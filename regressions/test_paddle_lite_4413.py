"""With memory reuse on, MobileNetV1 was right in its first run and wrong in all later ones.

Source: https://github.com/PaddlePaddle/Paddle-Lite/pull/4413
Kind (model-labelled): memory_lifetime

Cause (confirmed, model-labelled): images of 896x112 and 1792x56 pixels shared memory, because their
areas are equal.

Replay: layers whose images have those sizes, with memory reused, run twice.
"""

import pytest

from clproof.harness.cases.graph import GraphCase
from clproof.harness.cases.runtime.workload import Chain
from clproof.harness.prover import Prover


@pytest.mark.heavy
def test_paddle_lite_4413(prover: Prover) -> None:
    chain = Chain("two images of one area", (1, 32, 112, 112))
    chain.add("MaxPool", kernel_shape=[1, 1])
    chain.add("Conv", chain.signs(128, 32, 1, 1), strides=[2, 2])
    chain.add("MaxPool", kernel_shape=[1, 1])
    workload = chain.workload()
    prover.check([GraphCase.of(workload.model(), workload.feeds, layout="image", fusion=False)])
