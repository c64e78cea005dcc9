"""What a tuner chose for one size of matrix was inaccurate at another.

Source: https://github.com/CNugteren/CLBlast/issues/545
Kind (model-labelled): tuning

Cause (unknown, model-labelled): the thread gives none. The check's tolerance may have been at
fault.

Replay: every tile that the tuner can pick, at an eighth of each of the two sizes, on sums that must
be exact.
"""

import pytest

from clproof.harness.prover import Prover
from clproof.regressions.replays import in_every_tile, op, signs


@pytest.mark.heavy
def test_clblast_545(prover: Prover) -> None:
    for rows, terms in ((128, 384), (256, 256)):
        prover.check(in_every_tile(op("Gemm", signs(rows, terms), signs(terms, rows))))
