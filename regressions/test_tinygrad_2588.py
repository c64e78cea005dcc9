"""After an update of macOS, a script failed until its cache was deleted.

Source: https://github.com/tinygrad/tinygrad/issues/2588
Kind (model-labelled): binary_cache

Cause (confirmed, model-labelled): the cache's key lacked the driver's version, and a binary that
was refused was not built again.

Replay: a cache whose binaries are damaged, and then refused.
"""

from clproof.harness.prover import Prover
from clproof.regressions.replays import scenario


def test_tinygrad_2588(prover: Prover) -> None:
    prover.check([scenario("damaged_cache")])
