"""Builds failed on their options, and the program then crashed, on a Raspberry Pi.

Source: https://github.com/opencv/opencv/issues/13852
Kind (model-labelled): build_failure

Cause (suspected, model-labelled): VC4CL refuses the options. That the crash follows from this is
not shown.

Replay: the reported convolution's build is made to fail. That must be an error, and the session
must then work.
"""

from clproof.harness.cases.runtime.workload import Chain
from clproof.harness.prover import Prover
from clproof.regressions.replays import scenario


def test_opencv_13852(prover: Prover) -> None:
    chain = Chain("a convolution and Relu", (1, 3, 8, 8))
    chain.add("Conv", chain.signs(16, 3, 3, 3))
    chain.add("Relu")
    prover.check([scenario("failed_build", chain.workload())])
