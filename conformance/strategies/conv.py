"""Convolution and transposed convolution."""

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy
from clproof.conformance.strategies.window import draw_image, draw_lengths, draw_window, unless_all


def draw_channels(d: Drawer) -> tuple[int, int, int]:
    """Groups, and the input and output channels of each."""
    kind = d.one_of(["dense", "dense", "depthwise", "grouped"])
    if kind == "depthwise":
        return (32 if d.large else 1) + d.length(17), 1, d.one_of([1, 1, 2, 3])
    groups = d.integer(2, 4) if kind == "grouped" else 1
    inputs = (32 // groups if d.large else 0) + d.length(33 // groups)
    return groups, inputs, d.length(130 if groups == 1 and not d.large else 33)


def _batch(d: Drawer) -> int:
    return 1 if d.large else d.length_or_zero(3)


def conv(d: Drawer) -> Call:
    window, (groups, inputs, outputs) = draw_window(d), draw_channels(d)
    x = d.tensor((_batch(d), groups * inputs, *draw_image(d, window, large=128)))
    w = d.tensor((groups * outputs, inputs, *window.kernel))
    bias = d.tensor((groups * outputs,)) if d.flag() else None
    kernel_shape = list(window.kernel) if d.flag() else None
    return Call(
        [x, w, bias], {**window.attributes(), "group": groups, "kernel_shape": kernel_shape}
    )


def conv_transpose(d: Drawer) -> Call:
    window, (groups, inputs, outputs) = draw_window(d), draw_channels(d)
    extra = tuple(d.integer(0, s - 1) if d.flag() else 0 for s in window.strides)
    # Long enough that the padding leaves some output.
    lengths = tuple(
        length + max(-(-(window.padding(axis) + 1 - window.span(axis)) // window.strides[axis]), 0)
        for axis, length in enumerate(draw_lengths(d, window.rank, large=128))
    )
    attributes = {**window.attributes(), "group": groups, "output_padding": unless_all(0, extra)}
    if not any(window.pads) and window.auto_pad != "VALID" and d.rarely():
        full = [
            (length - 1) * window.strides[axis] + window.span(axis) + extra[axis]
            for axis, length in enumerate(lengths)
        ]
        attributes["output_shape"] = [max(size - d.integer(0, 3), 1) for size in full]
    x = d.tensor((_batch(d), groups * inputs, *lengths))
    w = d.tensor((groups * inputs, outputs, *window.kernel))
    return Call([x, w, d.tensor((groups * outputs,)) if d.flag() else None], attributes)


STRATEGIES = {
    "Conv": OpStrategy(conv, examples=150),
    "ConvTranspose": OpStrategy(conv_transpose, examples=75),
}
