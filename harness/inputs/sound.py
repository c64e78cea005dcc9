"""Sound as a model's input."""

from math import ceil
from pathlib import Path

import numpy as np
import soundfile
import soxr

from clproof.harness.core.errors import InputError
from clproof.harness.inputs.port import Port
from clproof.harness.inputs.request import SPEECH_RATE, Preprocessing
from clproof.reference.shapes import Array, format_shape, limited

# Over an hour of speech. A few compressed bytes can hold days of silence.
_MAX_VALUES = 1 << 26


def read_sound(path: Path, port: Port, stated: Preprocessing, steps: list[str]) -> Array:
    dims = (1, "?") if port.type.dims is None else port.type.dims
    time = _time_axis(port.name, dims)
    # The first axis is a batch, unless it is all that there is beside time.
    stereo = [i for i, dim in enumerate(dims) if dim == 2 and i != time and (i or len(dims) == 2)]
    length = dim if isinstance(dim := dims[time], int) else None
    rate = stated.sample_rate or SPEECH_RATE
    frames, own_rate, seconds = _decoded(path, rate, length)

    if frames.shape[1] > 1 and (frames.shape[1] != 2 or not stereo):
        steps.append(f"{frames.shape[1]} channels mixed to one")
        frames = frames.mean(1, keepdims=True)
    if own_rate != rate:
        frames = soxr.resample(frames, own_rate, rate)
    resampled = f"resampled from {own_rate:,} Hz to " * (own_rate != rate)
    steps.append(f"{resampled}{rate:,} Hz" + " (see --sample-rate)" * (not stated.sample_rate))
    if length is not None and round(seconds * rate) > length:
        steps.append(f"only its first {length:,} samples")
    elif length is not None and len(frames) < length:
        steps.append(f"filled up with silence to {length:,} samples")
    if length is not None:
        limited((length, 2))
        frames = np.pad(frames[:length], ((0, max(0, length - len(frames))), (0, 0)))
    if not len(frames):
        raise InputError("it holds no sound")
    values = _values(frames, port, stated, steps)

    shape = [dim if isinstance(dim, int) else 1 for dim in dims]
    shape[time] = len(values)
    placed = values.reshape(*values.shape, *[1] * len(dims))
    spare = stereo[0] if stereo else len(dims)
    placed = np.moveaxis(placed, (0, 1), (time, spare))
    placed = placed.reshape(placed.shape[: len(dims)])
    return np.ascontiguousarray(np.broadcast_to(placed, limited(tuple(shape))))


def _time_axis(name: str, dims: tuple[int | str, ...]) -> int:
    """The last open axis, unless that is a batch before a fixed length; else the longest."""
    lengths = {axis: dim for axis, dim in enumerate(dims) if isinstance(dim, int)}
    long = [axis for axis, dim in lengths.items() if dim > 2 and (axis or len(dims) == 1)]
    open_axes = [axis for axis in range(len(dims)) if axis not in lengths]
    if not long and not any(open_axes) and lengths.get(0, 0) > 2:
        long = [0]
    # Beside a time axis of any length, a fixed one holds features.
    if len(long) == 1 and not any(open_axes):
        return long[0]
    if not long and open_axes:
        return open_axes[-1]
    raise InputError(
        f"input {name!r} is {format_shape(dims)}, which is no waveform. If the model takes "
        "features such as a spectrogram, compute them with its own front end and save them as .npy"
    )


def _decoded(path: Path, rate: int, length: int | None) -> tuple[Array, int, float]:
    """As much as is needed, with the file's own rate and its seconds."""
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            own_rate, frames = sound.samplerate, sound.frames
            if length is not None:
                # The resampler looks a little ahead.
                frames = min(frames, ceil(length * own_rate / rate) + own_rate // 10)
            if frames * sound.channels * max(1, rate / own_rate) > _MAX_VALUES:
                raise InputError(
                    f"it is past the limit of {_MAX_VALUES:,} samples; give a length with --shape"
                )
            if not len(read := sound.read(frames, "float32", always_2d=True)):
                raise InputError("it holds no sound")
            return read, own_rate, sound.frames / own_rate
    except soundfile.LibsndfileError as error:
        raise InputError(f"it cannot be read as sound: {error.error_string}") from None


def _values(frames: Array, port: Port, stated: Preprocessing, steps: list[str]) -> Array:
    if port.type.dtype == np.int16 and not (stated.normalises or port.quantisation):
        steps.append("as 16-bit samples")
        return np.clip(np.rint(frames * 32768), -32768, 32767).astype(np.int16)
    return port.normalised(frames, stated, 1, steps)
