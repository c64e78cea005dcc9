"""Once a context existed, joining a pool of forked workers could hang.

Source: https://github.com/inducer/pyopencl/issues/156
Kind (model-labelled): discovery

Cause (suspected, model-labelled): a driver's state does not survive a fork.

Replay: three pools come and go beside an open session, which must then still work. The workers do
not use OpenCL.
"""

from clproof.harness.prover import Prover
from clproof.regressions.replays import scenario


def test_pyopencl_156(prover: Prover) -> None:
    prover.check([scenario("forked_pools")])
