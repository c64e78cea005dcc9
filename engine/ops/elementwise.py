"""Activations and broadcasting arithmetic."""

from collections.abc import Sequence
from functools import partial

from clproof.engine.builder import Builder, Operand
from clproof.engine.geometry import broadcast_strides, quads
from clproof.reference.ops.elementwise import check_clip_limits, limits
from clproof.reference.shapes import Shape, broadcast


def elementwise(
    builder: Builder, *operands: Operand, kernel: str, alpha: float = 0.0, beta: float = 0.0
) -> Operand:
    y = builder.output(broadcast(*(x.shape for x in operands)), operands[0].storage)
    if y.size:
        three = (*operands, operands[0], operands[0])[:3]
        layout = _layout(y.shape, [broadcast_strides(x.shape, y.shape) for x in three])
        width = layout[0][3]
        items = y.size // width * quads(width)
        table = builder.constant(layout)
        builder.launch(kernel, y.storage, items, *three, y, table, len(layout), alpha, beta)
    return y


def _layout(shape: Shape, strides: Sequence[Shape]) -> list[list[int]]:
    """The operands' strides and the length of each axis, innermost first.

    Neighbouring axes that every operand walks evenly become one.
    """
    axes: list[list[int]] = []
    for *steps, length in reversed(list(zip(*strides, shape, strict=True))):
        if axes and steps == [step * axes[-1][3] for step in axes[-1][:3]]:
            axes[-1][3] *= length
        elif length > 1:
            axes.append([*steps, length])
    return axes or [[0, 0, 0, 1]]


def clip(
    builder: Builder, x: Operand, low: Operand | None = None, high: Operand | None = None
) -> Operand:
    lowest, highest = limits(x.storage)
    low = low or builder.constant(lowest, x.storage)
    high = high or builder.constant(highest, x.storage)
    check_clip_limits(low.shape, high.shape)
    return elementwise(builder, x, low.reshaped(()), high.reshaped(()), kernel="clip")


LAUNCHERS = {
    "Add": partial(elementwise, kernel="add"),
    "Clip": clip,
    "Div": partial(elementwise, kernel="divide"),
    "HardSigmoid": partial(elementwise, kernel="hard_sigmoid"),
    "Mul": partial(elementwise, kernel="multiply"),
    "Relu": partial(elementwise, kernel="relu"),
    "Sigmoid": partial(elementwise, kernel="sigmoid"),
}
