"""Pools."""

from hypothesis import assume

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy
from clproof.conformance.strategies.window import draw_image, draw_window
from clproof.reference.window import Window


def global_average_pool(d: Drawer) -> Call:
    shape = d.shape(least_rank=3)
    # The mean of no elements is undefined.
    return Call([d.tensor(shape[:2] + tuple(max(length, 1) for length in shape[2:]))])


def max_pool(d: Drawer) -> Call:
    window = draw_window(d, pads_within_kernel=True)
    image = draw_image(d, window, large=128)
    attributes = {**window.attributes(), "ceil_mode": d.integer(0, 1)}
    assume(_every_window_meets_the_image(Window.over(image, window.kernel, **attributes)))
    planes = (1, 32 + d.length(9)) if d.large else (d.length_or_zero(2), d.length(9))
    outputs = d.integer(1, 2)
    attributes["kernel_shape"] = list(window.kernel)
    attributes["storage_order"] = d.integer(0, outputs - 1)
    return Call([d.tensor(planes + image)], attributes, outputs)


def _every_window_meets_the_image(window: Window) -> bool:
    """ONNX does not define the maximum of padding alone, which a dilated window can cover."""
    return all(
        any(
            0 <= position * stride + tap * window.dilations[axis] - window.before[axis] < length
            for tap in range(window.kernel[axis])
        )
        for axis, (length, stride) in enumerate(zip(window.image, window.strides, strict=True))
        for position in range(window.positions[axis])
    )


STRATEGIES = {
    "GlobalAveragePool": OpStrategy(global_average_pool),
    "MaxPool": OpStrategy(max_pool, ("int8", "uint8"), examples=150),
}
