"""An early convolution of Inception-v3 failed to launch on Intel graphics.

Source: https://github.com/alibaba/MNN/issues/85
Kind (model-labelled): device_limit

Cause (suspected, model-labelled): it needed an image 21,904 pixels tall where 16,384 is the limit,
and the refusal went unchecked.

Replay: a convolution of that height, in the image layout, under that limit. It must move to buffers
and be right.
"""

import pytest

from clproof.harness.cases.runtime.workload import Chain
from clproof.harness.prover import Prover
from clproof.regressions.replays import scenario


@pytest.mark.heavy
def test_mnn_85(prover: Prover) -> None:
    chain = Chain("a tall convolution", (1, 4, 21_904, 3))
    chain.add("Conv", chain.signs(4, 4, 3, 3), pads=[1] * 4)
    prover.check([scenario("imitated", chain.workload("image"), variant="adreno-618")])
