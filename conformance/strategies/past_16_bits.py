"""Strides and numbers of lines that 16 bits do not hold, which drawn shapes never reach."""

from collections.abc import Iterator

import numpy as np

from clproof.conformance.strategies.drawing import NEWEST_OPSET
from clproof.harness.cases.op import Attribute, Input, OpCase

# Cut to 16 bits it is 1, for which kernels have a path of their own.
_PAST = (1 << 16) + 1


def far_stride() -> OpCase:
    """The positions past the only one, which a tile computes too, lie at 2^30 and beyond."""
    x = Input(np.full((1,) * 5, 3, np.float32))
    return OpCase("Conv", NEWEST_OPSET, [x, x], {"strides": [1 << 28, 1, 1]})


def past_16_bits(seed: int) -> Iterator[OpCase]:
    """The data are small whole numbers, so every result is exact."""
    random = np.random.default_rng(seed)

    def whole(*shape: int) -> Input:
        return Input(random.integers(-99, 100, shape).astype(np.float32))

    def case(op: str, *inputs: Input, **attributes: Attribute) -> OpCase:
        return OpCase(op, NEWEST_OPSET, [*inputs], attributes)

    line = whole(1, 2, 2 * _PAST + 2)
    yield case("Conv", line, whole(3, 2, 2), strides=[_PAST])
    yield case("Conv", line, whole(2, 1, 2), strides=[_PAST], group=2)
    yield case("Conv", line, whole(3, 2, 3), dilations=[_PAST])
    yield case("MaxPool", line, kernel_shape=[2], strides=[_PAST])
    yield case("MaxPool", line, kernel_shape=[3], dilations=[_PAST])
    # These lines are just long enough to be cut into parts, were they fewer.
    yield case("ReduceMax", whole(_PAST, 64), Input(np.array([1]), constant=True))
