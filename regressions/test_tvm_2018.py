"""Two threads that both started OpenCL could crash their process.

Source: https://github.com/apache/tvm/pull/2018
Kind (model-labelled): memory_lifetime

Cause (confirmed, model-labelled): one used shared state that the other was still setting up.

Replay: two threads open a session each, at the same moment, in a fresh process. A race need not
show in one try.
"""

from clproof.harness.prover import Prover
from clproof.regressions.replays import scenario


def test_tvm_2018(prover: Prover) -> None:
    prover.check([scenario("threads_at_start")])
