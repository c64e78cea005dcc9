"""A tuner skipped all its candidates for a product of 500 columns, and none for 512.

Source: https://github.com/CNugteren/CLBlast/issues/381
Kind (model-labelled): tuning

Cause (suspected, model-labelled): its launches were not rounded up to whole work-groups.

Replay: a failing size and a passing one, in every tile that the tuner can pick.
"""

import pytest

from clproof.harness.prover import Prover
from clproof.regressions.replays import in_every_tile, op, signs


@pytest.mark.heavy
def test_clblast_381(prover: Prover) -> None:
    for rows, columns in ((10, 500), (16, 512)):
        prover.check(in_every_tile(op("Gemm", signs(rows, 64), signs(64, columns))))
