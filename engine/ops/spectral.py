"""Fourier transforms as direct sums, which suit the short frames of audio models."""

from math import prod

import numpy as np

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.memory.storage import FLOAT
from clproof.reference import UnsupportedError
from clproof.reference.ops.spectral import Transform, dft_of, mel_weight_matrix, stft_of
from clproof.reference.shapes import Array, Shape

# The work grows with its square.
_LONGEST = 1 << 15


def _turns(transform: Transform) -> Array:
    """Each sine comes from the first quarter turn, so that opposite terms cancel exactly."""
    length = transform.length
    quarters = (4 * np.arange(length)[:, None] + [length, 0]) % (4 * length)
    within = quarters % (2 * length)
    sines = np.sin(np.minimum(within, 2 * length - within) * (np.pi / 2 / length))
    signed: Array = np.where(quarters < 2 * length, sines, -sines)
    return signed / length if transform.inverse else signed * [1, -1]


def _transformed(
    builder: Builder,
    x: Operand,
    window: Operand | None,
    transform: Transform,
    signal: Shape,
    frames: Shape,
) -> Operand:
    if transform.length > _LONGEST:
        raise UnsupportedError(f"its kernel takes at most {_LONGEST:,} points")
    y = builder.output(transform.shape, x.storage)
    builder.launch(
        "transform", x.storage, prod(y.shape[:-1]),
        x, window or x, builder.constant(_turns(transform), FLOAT), y, signal, frames,
        transform.length, transform.terms, y.shape[transform.axis], bool(window), transform.to_real,
    )  # fmt: skip
    return y


def dft(
    builder: Builder,
    x: Operand,
    length: Array | None = None,
    axis: Array | None = None,
    *,
    inverse: int,
    onesided: int,
) -> Operand:
    transform = dft_of(x.shape, length, axis, inverse, onesided)
    samples, *lines, parts = x.shape[transform.axis :]
    return _transformed(builder, x, None, transform, (samples, prod(lines), parts), (1, 0))


def stft(
    builder: Builder,
    x: Operand,
    step: Array,
    window: Operand | None = None,
    length: Array | None = None,
    *,
    onesided: int,
) -> Operand:
    transform, hop = stft_of(x.shape, step, window.shape if window else None, length, onesided)
    signal = x.shape[1], 1, prod(x.shape[2:])
    return _transformed(builder, x, window, transform, signal, (transform.shape[1], hop))


def mel(builder: Builder, *given: Array, output_datatype: int) -> Operand:
    """It follows from five numbers that the planner knows, so it is a table."""
    table = mel_weight_matrix(*given, output_datatype=output_datatype)
    return builder.copied(builder.constant(table, builder.storage(table.dtype)))


LAUNCHERS = {"DFT": dft, "MelWeightMatrix": mel, "STFT": stft}
