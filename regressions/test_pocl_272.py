"""PoCL refused every copy from one image to another.

Source: https://github.com/pocl/pocl/issues/272
Kind (model-labelled): copy

Cause (confirmed, model-labelled): it passed the call on to the copy for buffers, which takes no
images.

Replay: a copy of a whole image, and of a part.
"""

from clproof.harness.prover import Prover
from clproof.reference.memory.program import Command, Image, Side
from clproof.regressions.replays import raw_calls


def test_pocl_272(prover: Prover) -> None:
    whole = Command("CopyImage", (8, 6, 1), Side(1), Side(0))
    part = Command("CopyImage", (3, 2, 1), Side(0, (1, 3, 0)), Side(1, (4, 1, 0)))
    prover.check([raw_calls(prover, [Image((8, 6), ("RGBA", "FLOAT"))] * 2, whole, part)])
