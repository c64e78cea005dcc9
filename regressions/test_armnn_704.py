"""A Mali-G610 that was silently left unused, and then seemed slower than the CPU.

Source: https://github.com/ARM-software/armnn/issues/704

Confirmed by the report: the first of the preferred back ends was dropped without a word, as its
plug-in was missing. The loader tried three library names, with alarming messages, where a fourth
existed. An int8 wav2letter then seemed 2.7 times slower on the GPU, as 5 s of kernel compilation
were counted in.

Inferred: nothing. The network's last two hidden layers are 500 wide here, not 2,000.

This replays the workload and the circumstances. It has not been run on Mali hardware.
"""

import numpy as np
import pytest

from clproof.harness.cases.runtime.case import RuntimeCase
from clproof.harness.cases.runtime.workload import Chain, Workload
from clproof.harness.prover import Prover

_FEATURES, _FRAMES = 39, 296
# Each layer's channels, kernel size and stride.
_LAYERS = [(250, 48, 2), *[(250, 7, 1)] * 7, (500, 32, 1), (500, 1, 1), (29, 1, 1)]


def _wav2letter(layers: list[tuple[int, int, int]]) -> Workload:
    chain, inputs = Chain("an int8 wav2letter", (1, _FEATURES, _FRAMES), "int8"), _FEATURES
    scale, zero = np.float32(1 / 32), np.int8(0)
    for outputs, size, stride in layers:
        w = chain.signs(outputs, inputs, size, dtype="int8")
        # Each layer's results spread over much of int8, and few saturate.
        gain = np.float32((32 if inputs == _FEATURES else 1) / np.sqrt(inputs * size))
        chain.add(
            "QLinearConv", scale, zero, w, gain, zero, scale, zero,
            chain.signs(outputs, dtype="int32"),
            strides=[stride], auto_pad="SAME_UPPER", exact=False,
        )  # fmt: skip
        inputs = outputs
    return chain.workload()


@pytest.mark.parametrize("scenario", ["skipped_preference", "unlisted_driver", "second_process"])
def test_wav2letter_start(prover: Prover, scenario: str) -> None:
    """The second process builds nothing from source, and both keep their builds' time apart."""
    prover.check([RuntimeCase(scenario, [_wav2letter([(4, 3, 2)])])])


@pytest.mark.heavy
def test_wav2letter(prover: Prover) -> None:
    prover.check([RuntimeCase("imitated", [_wav2letter(_LAYERS)], {"variant": "mali-g610"})])
