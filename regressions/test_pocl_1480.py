"""Valid programs failed to build when several processes shared PoCL's cache.

Source: https://github.com/pocl/pocl/issues/1480
Kind (model-labelled): binary_cache

Cause (suspected, model-labelled): a race between the writers of one entry.

Replay: three processes build one kernel at once on a cold cache. clproof gives each a folder of its
own for PoCL, so this tests that remedy and not PoCL's race.
"""

from clproof.harness.prover import Prover
from clproof.regressions.replays import scenario


def test_pocl_1480(prover: Prover) -> None:
    prover.check([scenario("crowd", processes=3, tuning=0)])
