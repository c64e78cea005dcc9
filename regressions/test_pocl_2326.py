"""PoCL refused a rectangular copy within one buffer as overlapping.

Source: https://github.com/pocl/pocl/issues/2326
Kind (model-labelled): copy

Cause (suspected, model-labelled): an older test for overlap than the specification's. The reporter
has both withdrawn and renewed the claim.

Replay: that copy. Byte by byte, its source and its target are apart.
"""

from clproof.harness.prover import Prover
from clproof.reference.memory.program import Buffer, Command, Side
from clproof.regressions.replays import raw_calls


def test_pocl_2326(prover: Prover) -> None:
    source, target = (Side(0, at, slice_pitch=7620) for at in ((11, 277, 388), (187, 87, 50)))
    copy = Command("CopyBufferRect", (6, 97, 845), target, source)
    prover.check([raw_calls(prover, [Buffer((388 + 845) * 7620)], copy)])
