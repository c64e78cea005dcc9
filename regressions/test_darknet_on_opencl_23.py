"""A YOLO layer aborted with CL_MISALIGNED_SUB_BUFFER_OFFSET, on an RX 580.

Source: https://github.com/ganyc717/Darknet-On-OpenCL/issues/23
Kind (model-labelled): memory_lifetime

Cause (confirmed, model-labelled): its slices were sub-buffers, at offsets that ignored the device's
base alignment.

Replay: a slice of a 13x13 layer, as an op and as a tensor's region. Then the sub-buffer itself,
which a driver must refuse, and one at the alignment, which it must make.
"""

import numpy as np

from clproof.harness.cases.lifetime import LifetimeCase
from clproof.harness.prover import Prover
from clproof.reference.lifetime import Step
from clproof.reference.memory.program import Buffer, SubBuffer
from clproof.regressions.replays import op, raw_calls, signs


def test_darknet_on_opencl_23(prover: Prover) -> None:
    plane, alignment = 13 * 13, prover.device.base_alignment
    scores = op("Slice", signs(1, 85, 13, 13), *np.array([[4], [85], [1]]))
    steps = [Step("create", stop=85 * plane), Step("region", start=4 * plane, stop=85 * plane)]
    steps += [Step("fill", on=1, value=3), Step("download")]
    prover.check([scores, LifetimeCase([steps])])
    for origin in (4 * plane, alignment):
        prover.check([raw_calls(prover, [Buffer(origin + 64), SubBuffer(0, origin, 64)])])
