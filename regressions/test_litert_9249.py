"""A classifier's output was not finite in half precision, on a Mali-G715.

Source: https://github.com/google-ai-edge/LiteRT/issues/9249
Kind (model-labelled): fp16_numerics

Cause (confirmed, model-labelled): a sum over height and width was kept in half, and passed 65,504.

Replay: means of 32 channels whose totals pass that, while the inputs and the results fit.
"""

import numpy as np

from clproof.harness.prover import Prover
from clproof.regressions.replays import HALVES, in_both_layouts, op, signs


def test_litert_9249(prover: Prover) -> None:
    x = 200 + 16 * signs(1, 32, 20, 20)
    for case in (op("ReduceMean", x, np.array([2, 3])), op("GlobalAveragePool", x)):
        prover.check(in_both_layouts(case, HALVES))
