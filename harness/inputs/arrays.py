"""Arrays from .npy and .npz files."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from clproof.harness.core.errors import InputError
from clproof.harness.inputs.port import Port
from clproof.harness.inputs.request import quoted
from clproof.reference import ModelError
from clproof.reference.host_memory import available_bytes
from clproof.reference.shapes import Array, format_shape, limited


def read_npy(path: Path, port: Port, steps: list[str]) -> Array:
    try:
        # Mapped, so that a header that promises too much allocates nothing.
        array = np.lib.format.open_memmap(path, "r")
    except (ValueError, OverflowError) as error:
        raise InputError(f"it is not a whole .npy file of numbers: {error}") from None
    return _fitted(array, port, steps)


def keys_of(path: Path) -> list[str]:
    with _archive(path) as archive:
        return _keys(archive)


def read_npz(path: Path, port: Port, steps: list[str]) -> Array:
    """The array that has the input's name, or else the only one."""
    with _archive(path) as archive:
        keys = _keys(archive)
        if port.name not in keys and len(keys) != 1:
            raise InputError(f"it has no array {port.name!r}; its arrays: {quoted(keys)}")
        key = port.name if port.name in keys else keys[0]
        member = archive.getinfo(f"{key}.npy")
        if member.file_size > (free := available_bytes()) // 4:
            raise InputError(
                f"its array {key!r} takes {member.file_size:,} bytes, which is over a quarter of "
                f"the {free:,} that are free"
            )
        with archive.open(member) as file:
            array = np.lib.format.read_array(file)
    steps += [f"its array {key!r}"] * (key != port.name)
    return _fitted(array, port, steps)


def _keys(archive: zipfile.ZipFile) -> list[str]:
    return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


@contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        MemoryError,
        OverflowError,
        RuntimeError,
        ValueError,
    ) as error:
        raise InputError(f"it is not a whole .npz file of numbers: {error}") from None


def _fitted(array: Array, port: Port, steps: list[str]) -> Array:
    if array.dtype.kind not in "biuf":
        raise InputError(f"it holds {array.dtype}, and no real numbers")
    limited(array.shape)
    array = np.array(array, array.dtype.newbyteorder("="), order="C")
    array, dims = port.converted(array, steps), port.type.dims
    if dims and array.ndim == len(dims) - 1 and _fits(array[None], port):
        steps.append("as a batch of 1")
        return array[None]
    if dims == () and array.size == 1:
        return array.reshape(())
    if dims and array.ndim == 4 and not _fits(array, port):
        for axes in ((0, 3, 1, 2), (0, 2, 3, 1)):
            if _fits(array.transpose(axes), port):
                raise InputError(
                    f"it is {format_shape(array.shape)}, and input {port.name!r} is "
                    f"{format_shape(dims)}: the axes are in another order. Save x.transpose{axes}"
                )
    return array


def _fits(array: Array, port: Port) -> bool:
    try:
        port.type.check(port.name, array)
    except ModelError:
        return False
    return True
