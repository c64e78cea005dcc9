"""Convolution and transposed convolution."""

from itertools import product
from math import prod
from typing import Any

import numpy as np

from clproof.engine.builder import Builder, Operand
from clproof.engine.geometry import (
    TILES,
    contiguous_strides,
    in_3d,
    launch_tiled,
    quads,
    tile_defines,
)
from clproof.reference.ops.conv import conv_transpose_window, conv_window
from clproof.reference.shapes import Array, Shape
from clproof.reference.window import Window


def conv(
    builder: Builder, x: Operand, w: Operand, bias: Operand | None = None, **attributes: Any
) -> Operand:
    window = conv_window(x.shape, w.shape, bias.shape if bias else None, **attributes)
    (channels, inputs), groups = w.shape[:2], attributes["group"]
    y = builder.output((x.shape[0], channels, *window.positions), x.storage)
    if not y.size:
        return y
    window, rows = in_3d(window), channels // groups
    bias = bias or builder.constant(np.zeros(channels), x.storage)
    builder = builder.fusing(y, 1)
    if inputs == 1 and groups > 1:
        _depthwise(builder, x, w, bias, y, window)
        return y

    volume, outputs = prod(window.kernel), prod(window.positions)
    offsets = _taps(window) * window.dilations - window.before
    tables = _term_tables(builder, offsets, np.arange(volume), inputs, window.image, volume)
    launch_tiled(
        builder, "conv_tiled", x.storage, (x.shape[0] * groups, rows, outputs),
        x, w, bias, y, *tables, groups, rows, inputs * volume,
        window.image, window.positions, window.strides, contiguous_strides(window.positions),
        inputs * prod(window.image), rows * inputs * volume, inputs * volume, outputs,
    )  # fmt: skip
    return y


def _depthwise(
    builder: Builder, x: Operand, w: Operand, bias: Operand, y: Operand, window: Window
) -> None:
    channels, width = y.shape[1], window.positions[2]
    builder.launch(
        "conv_depthwise", x.storage, y.size // width * quads(width),
        x, w, bias, y, channels, channels // x.shape[1],
        window.image, window.positions, window.kernel,
        window.strides, window.dilations, window.before,
        defines=tile_defines(TILES[-1]),
    )  # fmt: skip


def conv_transpose(
    builder: Builder, x: Operand, w: Operand, bias: Operand | None = None, **attributes: Any
) -> Operand:
    """One ordinary convolution for each phase of the stride, over the taps that reach it."""
    window = conv_transpose_window(x.shape, w.shape, bias.shape if bias else None, **attributes)
    groups, rows = attributes["group"], w.shape[1]
    y = builder.output((x.shape[0], rows * groups, *window.image), x.storage)
    if not y.size:
        return y
    window, inputs = in_3d(window), x.shape[1] // groups
    bias = bias or builder.constant(np.zeros(rows * groups), x.storage)
    builder = builder.fusing(y, 1)
    volume, strides = prod(window.kernel), np.array(window.strides)
    y_strides = np.array(contiguous_strides(window.image))

    for phase in product(*map(range, np.minimum(strides, window.image))):
        distances = np.add(phase, window.before) - _taps(window) * window.dilations
        reaching = np.flatnonzero((distances % strides == 0).all(axis=1))
        offsets = distances[reaching] // strides
        tables = _term_tables(builder, offsets, reaching, inputs, window.positions, rows * volume)
        positions = tuple(-(np.subtract(phase, window.image) // strides))
        launch_tiled(
            builder, "conv_tiled", x.storage, (x.shape[0] * groups, rows, int(prod(positions))),
            x, w, bias, y, *tables, groups, rows, inputs * reaching.size,
            window.positions, positions, (1, 1, 1), (*y_strides * strides, y_strides @ phase),
            inputs * prod(window.positions), inputs * rows * volume, volume, prod(window.image),
        )  # fmt: skip
    return y


def _taps(window: Window) -> Array:
    return np.indices(window.kernel).reshape(3, -1).T


def _term_tables(
    builder: Builder, offsets: Array, taps: Array, inputs: int, image: Shape, w_channel_size: int
) -> tuple[Operand, Operand]:
    """The tables `taps` and `weight_at` of conv_tiled, for these taps of every input channel."""
    channel = np.repeat(np.arange(inputs), len(taps))
    return (
        builder.constant(np.column_stack([np.tile(offsets, (inputs, 1)), channel * prod(image)])),
        builder.constant(channel * w_channel_size + np.tile(taps, inputs)),
    )


LAUNCHERS = {"Conv": conv, "ConvTranspose": conv_transpose}
