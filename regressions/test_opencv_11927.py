"""A half-precision convolution misread its input when the filter was three wide.

Source: https://github.com/opencv/opencv/pull/11927
Kind (model-labelled): fp16_numerics

Cause (confirmed, model-labelled): three halves were loaded through a cast to a vector, which takes
the room of four.

Replay: such filters, up to the last element of an input that is followed by NaN or by an unreadable
page.
"""

from msgspec.structs import replace

from clproof.harness.prover import Prover
from clproof.regressions.replays import op, signs


def test_opencv_11927(prover: Prover) -> None:
    for height in (1, 3):
        case = op("Conv", signs(1, 4, 4, 16), signs(5, 4, height, 3))
        prover.check(replace(case, precision="fp16", guarding=g) for g in ("nan", "fenced"))
