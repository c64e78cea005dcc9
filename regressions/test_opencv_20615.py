"""One stray read was an error on NVIDIA, a hang on Intel's GPU and a crash on a CPU.

Source: https://github.com/opencv/opencv/issues/20615
Kind (model-labelled): memory_lifetime

Cause (confirmed, model-labelled): the kernel that reorders weights ran over 32 filters where there
were 24.

Replay: 24 filters of 144 weights, with no slack after them.
"""

from msgspec.structs import replace

from clproof.harness.prover import Prover
from clproof.regressions.replays import in_both_layouts, op, signs


def test_opencv_20615(prover: Prover) -> None:
    case = op("Conv", signs(1, 16, 6, 6), signs(24, 16, 3, 3))
    for guarding in ("exact", "fenced"):
        prover.check(in_both_layouts(replace(case, guarding=guarding)))
