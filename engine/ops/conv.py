"""Convolution and transposed convolution."""

from itertools import product
from math import prod
from typing import Any

import numpy as np

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.launch.conv_pair import launch_pair
from clproof.engine.launch.gemm import Gemm, batch_starts, launch_gemm
from clproof.engine.launch.geometry import contiguous_strides, in_3d, vector_width
from clproof.engine.ops.strided import strided_copy
from clproof.reference import UnsupportedError
from clproof.reference.ops.conv import conv_transpose_window, conv_window
from clproof.reference.shapes import Array, Shape
from clproof.reference.window import Window

# For each width of vectors: a work-item's planes, the vectors of a run, and its positions in all.
_DEPTHWISE = {4: (1, 1, 4), 16: (8, 4, 4096)}
# No position is so far into an image that this tap would reach it.
_NO_TAP = (-(2**30), 0, 0, 0)
_MAX_PHASES = 1 << 12


def conv(
    builder: Builder, x: Operand, w: Operand, bias: Operand | None = None, **attributes: Any
) -> Operand:
    window = conv_window(x.shape, w.shape, bias.shape if bias else None, **attributes)
    (channels, inputs), groups = w.shape[:2], attributes["group"]
    y = builder.output((x.shape[0], channels, *window.positions), x.storage)
    if not y.size:
        return y
    window = in_3d(window)
    offsets = _taps(window) * window.dilations - window.before
    if inputs == 1 and groups > 1:
        _depthwise(builder.fusing(y, 1, always=True), x, w, bias, y, window, offsets)
        return y
    p = _gemm(x, w, bias, y, groups, window.positions)
    steps = _steps(window.image, window.positions, window.strides)
    if window.positions == window.image and steps[3] and len(offsets) == 1 and not offsets.any():
        if groups == 1 and (second := launch_pair(builder, x, w, bias)):
            return second
        launch_gemm(builder.using("matmul").fusing(y, 1, always=True), p, (prod(window.image), 1))
        return y
    launch_gemm(
        builder.fusing(y, 1, always=True), p,
        _tap_table(builder, offsets, inputs, window.image), len(offsets),
        window.image, window.positions, steps,
        contiguous_strides(window.positions), prod(window.positions),
    )  # fmt: skip
    return y


def _depthwise(
    builder: Builder,
    x: Operand,
    w: Operand,
    bias: Operand | None,
    y: Operand,
    window: Window,
    offsets: Array,
) -> None:
    channels, width = y.shape[1], vector_width(builder)
    planes, (each, vectors, length) = y.shape[0] * channels, _DEPTHWISE[width]
    builder.launch(
        "conv_depthwise", x.storage, -(-planes // each) * -(-y.size // planes // length),
        x, w, bias or builder.constant(np.zeros(channels), x.storage), y,
        _tap_table(builder, offsets, 1, window.image), len(offsets),
        planes, channels, channels // x.shape[1], length,
        window.image, window.positions, _steps(window.image, window.positions, window.strides),
        defines={"WIDTH": width, "PLANES": each, "VECTORS": vectors},
    )  # fmt: skip


def conv_transpose(
    builder: Builder, x: Operand, w: Operand, bias: Operand | None = None, **attributes: Any
) -> Operand:
    """One ordinary convolution for each phase of the stride, over the taps that reach it."""
    window = conv_transpose_window(x.shape, w.shape, bias.shape if bias else None, **attributes)
    groups = attributes["group"]
    y = builder.output((x.shape[0], w.shape[1] * groups, *window.image), x.storage)
    if not y.size:
        return y
    window, inputs = in_3d(window), x.shape[1] // groups
    if prod(map(min, window.strides, window.image)) > _MAX_PHASES:
        raise UnsupportedError(f"its strides need more than {_MAX_PHASES:,} launches")
    fused, strides = builder.fusing(y, 1, in_order=False, always=True), np.array(window.strides)
    y_strides = np.array(contiguous_strides(window.image))

    for phase in product(*map(range, np.minimum(strides, window.image))):
        distances = np.add(phase, window.before) - _taps(window) * window.dilations
        reaches = (distances % strides == 0).all(axis=1)
        offsets = distances[reaches] // strides
        positions = tuple(map(int, -(np.subtract(phase, window.image) // strides)))
        weights = _phase_weights(builder, w, groups, window.kernel, _taps(window)[reaches])
        launch_gemm(
            fused, _gemm(x, weights, bias, y, groups, positions),
            _tap_table(builder, offsets, inputs, window.positions), len(offsets),
            window.positions, positions, _steps(window.positions, positions, (1, 1, 1)),
            (*y_strides * strides, y_strides @ phase), prod(window.image),
        )  # fmt: skip
    return y


def _phase_weights(
    builder: Builder, w: Operand, groups: int, kernel: Shape, taps: Array
) -> Operand:
    """The weights of these taps, which are evenly spaced on each axis, as Conv would hold them."""
    inputs, outputs, volume = w.shape[0] // groups, w.shape[1], prod(kernel)
    axes = [(groups, inputs * outputs * volume), (outputs, volume), (inputs, outputs * volume)]
    start = 0
    for along, stride in zip(map(np.unique, taps.T), contiguous_strides(kernel), strict=True):
        axes.append((along.size, int(np.diff(along[:2]).sum()) * stride))
        start += int(along[:1].sum()) * stride
    shape = (groups * outputs, inputs, len(taps))
    if w.slot.data is None:
        return strided_copy(builder.using("strided"), w, shape, axes, start)
    lengths, steps = zip(*axes, strict=True)
    places = start + np.tensordot(steps, np.indices(lengths), 1)
    return builder.constant(w.slot.data.ravel()[places].reshape(shape), w.storage)


def _gemm(
    x: Operand, w: Operand, bias: Operand | None, y: Operand, groups: int, positions: Shape
) -> Gemm:
    rows, terms, x_group = w.shape[0] // groups, prod(w.shape[1:]), prod(x.shape[1:]) // groups
    strides = [(0, rows * terms), (groups * x_group, x_group), (0, rows), (0, rows)]
    starts = batch_starts((x.shape[0], groups), strides)
    return Gemm(w, x, bias, y, starts, (rows, prod(positions), terms), (terms, 1), (1, 0))


def _steps(image: Shape, positions: Shape, strides: Shape) -> Shape:
    """The `strides` of kernels/window.cl."""
    return (*strides, strides == (1, 1, 1) and positions[1:] == image[1:])


def _taps(window: Window) -> Array:
    return np.indices(window.kernel).reshape(3, -1).T


def _tap_table(builder: Builder, offsets: Array, channels: int, image: Shape) -> Operand:
    """These taps of every channel, and a last one for the terms past the end of a tile."""
    in_memory = np.add.outer(np.arange(channels) * prod(image), offsets @ contiguous_strides(image))
    taps = np.column_stack([np.tile(offsets, (channels, 1)), in_memory.ravel()])
    return builder.constant(np.vstack([taps, _NO_TAP]))


LAUNCHERS = {"Conv": conv, "ConvTranspose": conv_transpose}
