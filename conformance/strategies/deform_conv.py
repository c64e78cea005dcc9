"""DeformConv, with offsets that are whole, fractional or far outside the image."""

from math import prod
from typing import Any

import numpy as np

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy
from clproof.reference.window import Window


def deform_conv(d: Drawer) -> Call:
    rank, group, sets = 2 if d.large else d.one_of([2, 3, 2, 3, 1]), d.length(2), d.length(2)
    kernel, strides, dilations = ([d.length(most) for _ in range(rank)] for most in (3, 2, 2))
    spans = (np.array(kernel) - 1) * dilations
    image = [span + (64 if d.large else d.length(12 // rank)) for span in spans.tolist()]
    pads = [d.integer(0, 1) for _ in range(2 * rank)]
    attributes: dict[str, Any] = {"strides": strides, "dilations": dilations, "pads": pads}
    positions = Window.over(tuple(image), tuple(kernel), **attributes).positions
    batch, channels, outputs = d.length_or_zero(2), group * sets * d.length(2), group * d.length(3)
    taps = sets * prod(kernel)
    offsets = d.uniform((batch, taps * rank, *positions)) - 0.5
    # Only some leave the image, or all that a case would show is zeros.
    offsets *= np.where(d.uniform(offsets.shape) < 0.05, 100, d.one_of([2, 6]))
    inputs = [
        d.tensor((batch, channels, *image)),
        d.tensor((outputs, channels // group, *kernel)),
        d.tensor(offsets.shape) if d.rarely() else offsets.astype(d.dtype),
        d.tensor((outputs,)) if d.flag() else None,
        d.tensor((batch, taps, *positions)) if d.flag() else None,
    ]
    return Call(inputs, {**attributes, "group": group, "offset_group": sets})


STRATEGIES = {"DeformConv": OpStrategy(deform_conv, examples=15)}
