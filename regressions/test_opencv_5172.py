"""Reading part of a matrix into part of a host matrix wrote outside the host's memory.

Source: https://github.com/opencv/opencv/issues/5172
Kind (model-labelled): copy

Cause (confirmed, model-labelled): a staging buffer took the rows to be contiguous.

Replay: such a read, into unaligned memory between guard bytes and into memory that ends at an
unreadable page.
"""

from msgspec.structs import replace

from clproof.harness.prover import Prover
from clproof.reference.memory.program import Buffer, Command, Side
from clproof.regressions.replays import raw_calls


def test_opencv_5172(prover: Prover) -> None:
    source = Side(0, (3, 2, 0), row_pitch=37)
    for host in (Side(shift=1), Side(fenced=True)):
        target = replace(host, origin=(3, 2, 0), row_pitch=37)
        read = Command("ReadBufferRect", (21, 9, 1), target, source)
        prover.check([raw_calls(prover, [Buffer(37 * 16)], read)])
