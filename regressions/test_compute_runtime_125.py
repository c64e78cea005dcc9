"""Kernels cached before an update of Intel's driver gave artefacts and crashes after it.

Source: https://github.com/intel/compute-runtime/issues/125
Kind (model-labelled): binary_cache

Cause (confirmed, model-labelled): the application's cache key lacked the driver's version.

Replay: the driver's version changes between two sessions. It would accept the old binaries, and
must not be given them.
"""

from clproof.harness.prover import Prover
from clproof.regressions.replays import scenario


def test_compute_runtime_125(prover: Prover) -> None:
    prover.check([scenario("driver_update")])
