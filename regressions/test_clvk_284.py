"""Writing part of an image away from its origin stored the wrong pixels, on clvk.

Source: https://github.com/kpet/clvk/pull/284
Kind (model-labelled): copy

Cause (confirmed, model-labelled): the origin also moved the host pointer, and the default pitches
were the image's, not the region's.

Replay: such a write, with default pitches, and a read of the whole image.
"""

from clproof.harness.prover import Prover
from clproof.reference.memory.program import Command, Image, Side
from clproof.regressions.replays import raw_calls


def test_clvk_284(prover: Prover) -> None:
    write = Command("WriteImage", (5, 7, 1), Side(0, (3, 4, 0)), Side())
    read = Command("ReadImage", (16, 16, 1), Side(), Side(0))
    prover.check([raw_calls(prover, [Image((16, 16), ("RGBA", "UNORM_INT8"))], write, read)])
