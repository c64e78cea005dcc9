"""Short-time Fourier transforms, and what audio models then do with their complex numbers."""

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


def _spectrum(x: Tensor, axis: int, onesided: bool, scaling: str) -> Complex:
    y = x.unsqueeze(-1).op("DFT", None, axis, onesided=int(onesided))
    if scaling != "backward":
        count = x.size(axis).cast(np.float32)
        y = y / (count.op("Sqrt") if scaling == "ortho" else count)
    return Complex(y.gather(0, -1), y.gather(1, -1))


@converts("fft_r2c")
def real_fft(
    x: Tensor, *, axes: list[int], normalization: str, forward: bool, onesided: bool
) -> Complex:
    unsupported_if(len(axes) != 1 or not forward, "an FFT that is inverse or of several axes")
    require_choice("normalization", normalization, ("backward", "forward", "ortho"))
    return _spectrum(x, x.axis(axes[0]), onesided, normalization)


@converts("stft", "X Window")
def stft(
    x: Tensor, window: Tensor, *, n_fft: int, hop_length: int, normalized: bool, onesided: bool
) -> Complex:
    frames = frame(x, frame_length=n_fft, hop_length=hop_length) * window.unsqueeze(1)
    return _spectrum(frames, 1, onesided, "ortho" if normalized else "backward")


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
