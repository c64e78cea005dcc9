"""Softmax and batch normalisation."""

from math import prod

from clproof.engine.builder import Builder, Operand
from clproof.engine.geometry import lane_defines, launch_grouped, quads
from clproof.engine.storage import FLOAT
from clproof.reference.ops.normalization import channel_count, softmax_axes

# A shorter line would leave most of a work-group idle.
_LONG_LINE = 32


def softmax(builder: Builder, x: Operand, *, axis: int, to_last_axis: bool = False) -> Operand:
    axes = softmax_axes(len(x.shape), axis, to_last_axis)
    length, stride = prod(x.shape[i] for i in axes), prod(x.shape[axes[-1] + 1 :])
    y, lines = builder.output(x.shape, x.storage), x.size // max(length, 1)
    if length >= _LONG_LINE:
        launch_grouped(builder, "softmax_grouped", x.storage, lines, x, y, length, stride)
    else:
        defines = lane_defines(builder)
        builder.launch("softmax_serial", x.storage, lines, x, y, length, stride, defines=defines)
    return y


def batch_normalization(
    builder: Builder,
    x: Operand,
    scale: Operand,
    bias: Operand,
    mean: Operand,
    variance: Operand,
    *,
    epsilon: float,
    momentum: float,
    training_mode: int,
) -> tuple[Operand, ...]:
    channels = channel_count(x.shape, scale.shape, bias.shape, mean.shape, variance.shape)
    area, running = prod(x.shape[2:]), []
    if training_mode:
        measured = [builder.output((channels,), FLOAT) for _ in range(4)]
        launch_grouped(
            builder, "batch_statistics", x.storage, channels,
            x, mean, variance, *measured, channels, area, x.shape[0] * area, momentum, 1 - momentum,
        )  # fmt: skip
        mean, variance, *running = measured
    y = builder.output(x.shape, x.storage)
    builder.launch(
        "batch_normalization", x.storage, x.shape[0] * channels * quads(area),
        x, scale, bias, mean, variance, y, channels, area, epsilon,
        defines=lane_defines(builder),
    )  # fmt: skip
    return (y, *running)


LAUNCHERS = {"BatchNormalization": batch_normalization, "Softmax": softmax}
