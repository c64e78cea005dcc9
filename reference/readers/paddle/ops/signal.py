"""Short-time Fourier transforms, and what audio models then do with their complex numbers."""

from math import pi

import numpy as np

from clproof.reference.errors import require_choice
from clproof.reference.readers.paddle.converter import converts, unsupported_if
from clproof.reference.readers.paddle.ops.elementwise import atan2
from clproof.reference.readers.paddle.tensor import Complex, Tensor, concat


@converts("frame")
def frame(x: Tensor, *, frame_length: int, hop_length: int, axis: int = -1) -> Tensor:
    starts = ((x.size(axis) - frame_length) / hop_length + 1).arange() * hop_length
    taps = starts.like(frame_length).arange()
    return x.gather(starts.unsqueeze(1) + taps if axis == 0 else taps.unsqueeze(1) + starts, axis)


def _spectrum(x: Tensor, onesided: bool, scaling: str) -> Complex:
    """Of the last axis, as two matrix products: frames are short, and devices good at those."""
    length = x.size(-1)
    bins = length / 2 + 1 if onesided else length
    turns = (length.arange().unsqueeze(1) * bins.arange()).op("Mod", length)
    angles = turns.cast(np.float32) * (-2 * pi) / length
    waves = [angles.op("Cos"), angles.op("Sin")]
    if scaling != "backward":
        count = angles.like(length)
        waves = [wave / (count.op("Sqrt") if scaling == "ortho" else count) for wave in waves]
    return Complex(*(x.binary("MatMul", wave) for wave in waves))


@converts("fft_r2c")
def real_fft(
    x: Tensor, *, axes: list[int], normalization: str, forward: bool, onesided: bool
) -> Complex:
    unsupported_if(len(axes) != 1 or not forward, "an FFT that is inverse or of several axes")
    require_choice("normalization", normalization, ("backward", "forward", "ortho"))
    order = list(range(x.rank))
    order[axes[0]], order[-1] = order[-1], order[axes[0]]
    if order == sorted(order):
        return _spectrum(x, onesided, normalization)
    parts = _spectrum(x.transpose(*order), onesided, normalization)
    return Complex(*(part.transpose(*order) for part in parts))


@converts("stft", "X Window")
def stft(
    x: Tensor, window: Tensor, *, n_fft: int, hop_length: int, normalized: bool, onesided: bool
) -> Complex:
    frames = frame(x, frame_length=n_fft, hop_length=hop_length).transpose(0, 2, 1) * window
    parts = _spectrum(frames, onesided, "ortho" if normalized else "backward")
    return Complex(*(part.transpose(0, 2, 1) for part in parts))


@converts("real")
def real(x: Complex) -> Tensor:
    return x.real


@converts("imag")
def imaginary(x: Complex) -> Tensor:
    return x.imaginary


@converts("angle")
def angle(x: Complex) -> Tensor:
    return atan2(x.imaginary, x.real)


@converts("as_real")
def as_real(x: Complex) -> Tensor:
    return concat([part.unsqueeze(-1) for part in x], -1)
