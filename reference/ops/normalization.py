"""Softmax, batch normalisation and local response normalisation."""

from dataclasses import replace

import numpy as np

from clproof.reference.errors import UnsupportedError, require
from clproof.reference.graph import Node
from clproof.reference.interval import Values, select, where
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Array, Shape, per_channel, positive_axis
from clproof.reference.sums import mean, total, weighted_sum
from clproof.reference.vagueness import unless_vague


def softmax_axes(rank: int, axis: int, to_last_axis: bool = False) -> tuple[int, ...]:
    """Before opset 13, Softmax ran over every axis from `axis` to the last."""
    first = positive_axis(axis, rank)
    return tuple(range(first, rank if to_last_axis else first + 1))


def softmax(x: Values, *, axis: int, to_last_axis: bool = False) -> Values:
    axes = softmax_axes(x.ndim, axis, to_last_axis)
    peak = select(lambda array: array.max(axes, keepdims=True, initial=-np.inf), x)
    powers = np.exp(x - peak)
    return powers / total(powers, axes)


def log_softmax(x: Values, *, axis: int, to_last_axis: bool = False) -> Values:
    axes = softmax_axes(x.ndim, axis, to_last_axis)
    shifted = x - select(lambda array: array.max(axes, keepdims=True, initial=-np.inf), x)
    # The other terms are kept apart from the peak's 1, which would round them away.
    peaks, others = (shifted == 0) * 1.0, where(shifted == 0, 0.0, np.exp(shifted))
    return shifted - np.log1p(total(peaks, axes) - 1 + total(others, axes))


def neighbours(x: Shape, size: int) -> tuple[int, int]:
    """How many channels before and after its own an element of LRN can meet."""
    require(len(x) >= 2, "the input needs a batch and channels")
    require(size >= 1, f"size is {size}; expected at least 1")
    return min((size - 1) // 2, x[1]), min(size // 2, x[1])


def lrn(x: Values, *, size: int, alpha: float, beta: float, bias: float) -> Values:
    before, after = neighbours(x.shape, size)

    def add_up(array: Array) -> Array:
        padded = np.pad(array, [(0, 0), (before, after)] + [(0, 0)] * (x.ndim - 2))
        return np.asarray(sum(padded[:, i : i + x.shape[1]] for i in range(before + after + 1)))

    squares = weighted_sum(add_up, np.square(x), roundings=before + after)
    return unless_vague(x / np.power(bias + alpha / size * squares, beta))


def channel_count(x: Shape, *parameters: Shape) -> int:
    """The channels of a batch normalisation. A vector is a batch with one channel."""
    require(x, "the input is a scalar")
    channels = x[1] if len(x) > 1 else 1
    require(
        all(shape == (channels,) for shape in parameters),
        f"scale, bias, mean and variance must be vectors of {channels} elements",
    )
    return channels


def batch_normalization(
    x: Values, *parameters: Values, epsilon: float, momentum: float, training_mode: int
) -> Values:
    channels = channel_count(x.shape, *(vector.shape for vector in parameters))
    scale, bias, old_mean, old_variance = (v.reshape(per_channel(x.ndim)) for v in parameters)
    centre, variance = old_mean, old_variance
    if training_mode:
        axes = (0, *range(2, x.ndim))
        centre = mean(x, axes)
        variance = mean(np.square(x - centre), axes)
    y = (x - centre) * (scale / np.sqrt(variance + epsilon)) + bias
    if not training_mode:
        return y
    new_mean = old_mean * momentum + centre * (1 - momentum)
    new_variance = old_variance * momentum + variance * (1 - momentum)
    return y, new_mean.reshape((channels,)), new_variance.reshape((channels,))


def flattening_before_13(node: Node) -> Node:
    return replace(node, attributes={**node.attributes, "to_last_axis": node.version < 13})


def _only_the_first_output(node: Node) -> Node:
    # Before opset 9, `spatial` = 0 meant parameters for each pixel. Those are refused by shape.
    node = replace(node, attributes={k: v for k, v in node.attributes.items() if k != "spatial"})
    if node.attributes["training_mode"]:
        return node
    if any(node.outputs[1:]):
        raise UnsupportedError("its further outputs need training_mode (opset 14)")
    return replace(node, outputs=node.outputs[:1])


OPS = {
    # A variance passes half's range long before the activations do.
    "BatchNormalization": Op(
        batch_normalization, wide=(1, 2, 3, 4), upgrade=_only_the_first_output
    ),
    "LRN": Op(lrn),
    "LogSoftmax": Op(log_softmax, upgrade=flattening_before_13),
    "Softmax": Op(softmax, upgrade=flattening_before_13),
}
