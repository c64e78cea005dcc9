"""Fourier transforms, bounded as direct sums of products with a table of rounded sines."""

from dataclasses import dataclass
from math import prod

import numpy as np

from clproof.reference.element_types import dtype_of
from clproof.reference.errors import require
from clproof.reference.interval import Interval, Values, rearrange
from clproof.reference.ops.record import Op
from clproof.reference.shapes import (
    Array,
    Shape,
    format_shape,
    limited,
    only_element,
    positive_axis,
)
from clproof.reference.sums import weighted_sum


@dataclass(frozen=True)
class Transform:
    """Of `length` points along `axis`. It reads the first `terms`, and takes the rest as zero."""

    axis: int
    length: int
    terms: int
    shape: Shape
    """Of the result, whose last axis has the real part and any imaginary one."""
    inverse: bool = False

    @property
    def to_real(self) -> bool:
        """Whether the input is half of a spectrum, and stands for its mirror image too."""
        return self.shape[-1] == 1


def _check_parts(shape: Shape) -> None:
    require(
        len(shape) >= 2 and shape[-1] in (1, 2),
        f"the signal is {format_shape(shape)}; its last axis must hold 1 or 2 parts",
    )


def dft_of(
    x: Shape, length: Array | None, axis: Array | None, inverse: int, onesided: int
) -> Transform:
    _check_parts(x)
    at = positive_axis(-2 if axis is None else only_element("axis", axis), len(x))
    require(at < len(x) - 1, "the last axis holds the parts of a number, and cannot be transformed")
    to_real = bool(inverse and onesided)
    require(not onesided or x[-1] == 1 + to_real, "a one-sided transform has one real side")
    usual = 2 * (x[at] - 1) if to_real else x[at]
    points = usual if length is None else only_element("dft_length", length)
    require(points > 0, f"the transform would have {points} points")
    half = points // 2 + 1
    bins = half if onesided and not inverse else points
    shape = limited((*x[:at], bins, *x[at + 1 : -1], 2 - to_real))
    return Transform(at, points, min(x[at], half if to_real else points), shape, bool(inverse))


def stft_of(
    x: Shape, step: Array, window: Shape | None, length: Array | None, onesided: int
) -> tuple[Transform, int]:
    """The transform of the frames, and the step between them. A matrix is a real signal."""
    require(len(x) in (2, 3), f"the signal is {format_shape(x)}; it needs a batch and a length")
    _check_parts((*x, 1)[:3])
    usual = window[0] if window else x[1]
    points = usual if length is None else only_element("frame_length", length)
    require(window in (None, (points,)), f"the window must be a vector of {points} elements")
    require(0 < points <= x[1], f"a frame of {points} does not fit a signal of {x[1]}")
    require((hop := only_element("frame_step", step)) > 0, f"frame_step is {hop}")
    frames, bins = (x[1] - points) // hop + 1, points // 2 + 1 if onesided else points
    limited((x[0], frames, points, 2))
    return Transform(2, points, points, (x[0], frames, bins, 2)), min(hop, x[1])


def _transformed(x: Values, transform: Transform) -> Values:
    axis, length = transform.axis, transform.length
    x = rearrange(lambda array: np.take(array, range(transform.terms), axis), x)
    limited((*x.shape[:axis], length, *x.shape[axis + 1 : -1], 2))

    def linear(array: Array) -> Array:
        if not array.size:
            return np.zeros(transform.shape)
        signal = array[..., 0] + 1j * array[..., 1:].sum(-1)
        if transform.to_real:
            return np.fft.irfft(signal, length, axis)[..., None]
        y = (np.fft.ifft if transform.inverse else np.fft.fft)(signal, length, axis)
        return np.stack([y.real, y.imag], -1).take(range(transform.shape[axis]), axis)

    def absolute(array: Array) -> Array:
        """No sine is larger than 1."""
        largest = (1 + transform.to_real) / length if transform.inverse else 1
        return np.broadcast_to(array.sum((axis, -1), keepdims=True) * largest, transform.shape)

    if isinstance(x, Interval):
        # What an infinity gives depends on the order of the sums.
        x = x.or_anything(~np.isfinite(x.ideal))
    # One addition for each part of each term. The sine is rounded, and so is its product.
    roundings = transform.terms * x.shape[-1] + 2
    return weighted_sum(linear, x, roundings=roundings, absolute=absolute)


def dft(
    x: Values,
    length: Array | None = None,
    axis: Array | None = None,
    *,
    inverse: int,
    onesided: int,
) -> Values:
    return _transformed(x, dft_of(x.shape, length, axis, inverse, onesided))


def stft(
    x: Values, step: Array, window: Values = None, length: Array | None = None, *, onesided: int
) -> Values:
    transform, hop = stft_of(x.shape, step, getattr(window, "shape", None), length, onesided)
    samples = np.arange(transform.shape[1])[:, None] * hop + np.arange(transform.length)
    frames = rearrange(
        lambda array: array[:, samples], x.reshape((*x.shape[:2], prod(x.shape[2:])))
    )
    return _transformed(frames if window is None else frames * window.reshape((-1, 1)), transform)


def mel_weight_matrix(*given: Array, output_datatype: int) -> Array:
    """ONNX's text leaves out how edges become bins. This is what its evaluator does."""
    names = ("num_mel_bins", "dft_length", "sample_rate", "lower_edge_hertz", "upper_edge_hertz")
    bands, length, rate, lower, upper = map(only_element, names, given)
    require(min(bands, length, rate) > 0, "the bands, the length and the rate must be positive")
    require(0 <= lower <= upper < np.inf, f"the edges are {lower} and {upper} Hz")
    bins, _ = limited((length // 2 + 1, bands))
    first, last = np.log1p(lower / 700), np.log1p(upper / 700)
    hertz = 700 * np.expm1(first + np.arange(bands + 2) * ((last - first) / (bands + 2)))
    edges = (length + 1) * hertz // rate
    require(edges[-1] <= bins > edges[-2], f"the upper edge, {upper} Hz, is past half of the rate")
    left, centre, right, at = edges[:-2], edges[1:-1], edges[2:], np.arange(bins)[:, None]
    rising = (at - left) / np.maximum(centre - left, 1)
    falling = (right - at) / np.maximum(right - centre, 1)
    weights = np.where(at == centre, 1, np.maximum(np.where(at < centre, rising, falling), 0))
    return weights.astype(dtype_of(output_datatype))


OPS = {
    "DFT": Op(dft, static=(1, 2), moved={"axis": 2}),
    "MelWeightMatrix": Op(
        mel_weight_matrix,
        static=(0, 1, 2, 3, 4),
        dtypes=lambda _, attributes: (dtype_of(attributes["output_datatype"]),),
    ),
    "STFT": Op(stft, static=(1, 3)),
}
