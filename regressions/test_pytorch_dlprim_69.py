"""Building a log-softmax kernel aborted the process inside LLVM, on Rusticl.

Source: https://github.com/artyom-beilis/pytorch_dlprim/issues/69
Kind (model-labelled): build_failure

Cause (suspected, model-labelled): the compiler cannot lower a bitwise operation on a float.

Replay: LogSoftmax of 4x3. It runs clproof's kernel, which need not meet the same fault.
"""

import numpy as np

from clproof.harness.prover import Prover
from clproof.regressions.replays import op


def test_pytorch_dlprim_69(prover: Prover) -> None:
    prover.check([op("LogSoftmax", np.linspace(-3, 3, 12, dtype=np.float32).reshape(4, 3))])
