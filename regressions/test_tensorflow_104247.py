"""A half-precision softmax left infinities in its tensor's padding.

Source: https://github.com/tensorflow/tensorflow/pull/104247
Kind (model-labelled): fp16_numerics

Cause (confirmed, model-labelled): the zeros that filled the last four channels were treated as
logits.

Replay: channel counts that leave 1, 2 and 3 over, with logits far below zero, which a zero would
outweigh.
"""

from clproof.harness.prover import Prover
from clproof.regressions.replays import HALVES, in_both_layouts, op, signs


def test_tensorflow_104247(prover: Prover) -> None:
    for channels in (5, 6, 7):
        case = op("Softmax", signs(1, channels, 3, 2) - 40, axis=1)
        prover.check(in_both_layouts(case, HALVES))
