"""Matrix products in a loop took over 32 GB of memory, on a Fiji Nano.

Source: https://github.com/CNugteren/CLBlast/issues/185
Kind (model-labelled): memory_lifetime

Cause (suspected, model-labelled): each call that was still queued held scratch buffers of its own.

Replay: twenty runs of that product, with 2,000 terms for its 500,000. None but the first may make a
buffer.
"""

import pytest

from clproof.harness.cases.runtime.workload import Chain
from clproof.harness.prover import Prover
from clproof.regressions.replays import scenario


@pytest.mark.heavy
def test_clblast_185(prover: Prover) -> None:
    chain = Chain("a tall product", (2000, 512))
    chain.add("Gemm", chain.signs(2000, 8), transA=1)
    prover.check([scenario("many_runs", chain.workload(), runs=20)])
