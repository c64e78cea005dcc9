"""A half-written entry in PoCL's cache made every later run abort.

Source: https://github.com/pocl/pocl/issues/534
Kind (model-labelled): binary_cache

Cause (confirmed, model-labelled): the code that reads the cache had no way to recover.

Replay: every file that a first process left is cut in half, PoCL's among them, and a second must be
right.
"""

from clproof.harness.prover import Prover
from clproof.regressions.replays import scenario


def test_pocl_534(prover: Prover) -> None:
    prover.check([scenario("half_written_caches")])
