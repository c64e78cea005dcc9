from math import prod

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from clproof.conformance.strategies.drawing import Drawer


class Greedy(Drawer):
    """After an empty first axis, each is as long as it may be."""

    drawn = False

    def length_or_zero(self, most):
        length, self.drawn = most * self.drawn, True
        return length


@settings(max_examples=200)
@given(st.data())
def test_a_small_shape_stays_small_if_its_empty_axis_becomes_one(data):
    shape = Greedy(data.draw, np.dtype(np.float32), "fp32", large=False).shape(6, 6)
    assert prod(max(length, 1) for length in shape) <= 4096
