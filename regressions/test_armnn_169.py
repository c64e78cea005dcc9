"""Convolutions of three channels were wrong on a Snapdragon 835, and those of four were right.

Source: https://github.com/ARM-software/armnn/issues/169
Kind (model-labelled): wrong_result

Cause (unknown, model-labelled): the thread gives none.

Replay: the three reported windows over 231x231 pixels, and four channels as the control, each from
a .tflite file. There are 9 filters, not 45, and the input varies, which hides less than the
report's constant did.
"""

import pytest
from tflite import Padding

from clproof.harness.prover import Prover
from clproof.regressions.replays import in_both_layouts, signs
from clproof.regressions.tflite_files import Operator, Subgraph, Tensor, op_case


@pytest.mark.heavy
def test_armnn_169(prover: Prover) -> None:
    same, valid = Padding.SAME, Padding.VALID
    for channels, stride, padding in ((3, 2, same), (3, 1, same), (3, 2, valid), (4, 2, same)):
        x, w = Tensor.of(signs(1, 231, 231, channels)), Tensor.of(signs(9, 3, 3, channels))
        y, window = Tensor(), {"padding": padding, "stride_h": stride, "stride_w": stride}
        model = Subgraph([x], [y], [Operator("CONV_2D", [x, w], [y], window)])
        prover.check(in_both_layouts(op_case("Conv", model)))
