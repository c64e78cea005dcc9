"""Reading a buffer overwrote the heap around its target, on Intel Arc graphics.

Source: https://github.com/opencv/opencv/issues/25798
Kind (model-labelled): copy

Cause (suspected, model-labelled): the driver writes whole cache lines where the target is aligned
to 16 bytes but not to 64.

Replay: reads to each such alignment, and to 64 as the control, between guard bytes. The sizes are
ours.
"""

from clproof.harness.prover import Prover
from clproof.reference.memory.program import Buffer, Command, Side
from clproof.regressions.replays import raw_calls


def test_opencv_25798(prover: Prover) -> None:
    for size in (24, 1000, 65_560):
        reads = [
            Command("ReadBuffer", (size, 1, 1), Side(shift=s), Side(0)) for s in (16, 32, 48, 64)
        ]
        prover.check([raw_calls(prover, [Buffer(size)], *reads)])
