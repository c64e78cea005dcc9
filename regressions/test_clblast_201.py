"""The driver ended a tuner's process part of the way through, on an Adreno 330.

Source: https://github.com/CNugteren/CLBlast/issues/201
Kind (model-labelled): tuning

Cause (suspected, model-labelled): one candidate hung, or outlasted the GPU's watchdog.

Replay: that product, and a tuner whose candidates hang or crash. It must drop them, remember that,
and give the right result.
"""

import pytest

from clproof.harness.prover import Prover
from clproof.regressions.replays import op, scenario, signs


@pytest.mark.heavy
def test_clblast_201(prover: Prover) -> None:
    product = op("Gemm", signs(256, 1152), signs(1152, 784), signs(256, 784))
    prover.check([product, scenario("bad_candidates")])
