"""Nothing in half precision would build on Rusticl, which lacked cl_khr_fp16.

Source: https://github.com/tinygrad/tinygrad/issues/4206
Kind (model-labelled): build_failure

Cause (confirmed, model-labelled): the generated code used the extension without asking for it.

Replay: a sum of four halves on a device that is made to lack it.
"""

from clproof.harness.cases.runtime.workload import Chain
from clproof.harness.prover import Prover
from clproof.regressions.replays import scenario


def test_tinygrad_4206(prover: Prover) -> None:
    chain = Chain("a sum of halves", (4,), "float16")
    chain.add("Add", chain.signs(4, dtype="float16"))
    prover.check([scenario("imitated", chain.workload(), variant="minimal")])
