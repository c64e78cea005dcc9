"""Read a Paddle program's weights: all from one file in the order of their names, or one a file."""

from collections.abc import Iterator
from math import prod
from pathlib import Path, PurePosixPath

import numpy as np
from google.protobuf.message import DecodeError

from clproof.reference.errors import ModelError, require
from clproof.reference.files import read_bytes
from clproof.reference.paddle_files import weights_beside
from clproof.reference.readers.paddle.messages import MESSAGES
from clproof.reference.readers.paddle.program import Program, dtype_of
from clproof.reference.shapes import Array, format_shape, limited

_MAX_LEVELS, _MAX_HEADER_BYTES = 16, 1024


def read_weights(path: Path, program: Program) -> Iterator[tuple[str, Array]]:
    """Each weight with its name. `path` is the program's."""
    names = sorted(program.weights)
    if not names:
        return
    combined = weights_beside(path)
    files = {combined: names} if combined else {_own_file(path, name): [name] for name in names}
    for file, held in files.items():
        stream = _Stream(file)
        for name in held:
            array, declared = stream.tensor(), program.types.get(program.weights[name])
            dims = declared.dims if declared else array.shape
            require(
                min(dims, default=0) <= 0 or prod(dims) == array.size,
                f"{file} holds another model's weights: {name!r} is {format_shape(dims)} in the "
                f"program, and {format_shape(array.shape)} there",
            )
            yield name, array
        require(not stream.rest, f"{file} holds more weights than the program has")


def _own_file(path: Path, name: str) -> Path:
    relative = PurePosixPath(name)
    inside = (
        name.isprintable()
        and len(name.encode()) < 256
        and not relative.is_absolute()
        and ".." not in relative.parts
    )
    require(inside, f"weight {name!r} cannot be a file in the model's folder")
    require(
        (path.parent / name).exists(),
        f"its weights are missing: beside it is neither {path.stem}.pdiparams nor {name!r}",
    )
    return path.parent / name


class _Stream:
    def __init__(self, path: Path) -> None:
        self._damaged = f"{path} does not hold Paddle's weights, or is cut short"
        self.rest = memoryview(read_bytes(path))

    def tensor(self) -> Array:
        version, levels = self._number(4), self._number(8)
        require(version == 0 and levels <= _MAX_LEVELS, self._damaged)
        # Where the sequences in a tensor start, which means nothing for a weight.
        for _ in range(levels):
            self._take(self._number(8))
        version, size = self._number(4), self._number(4)
        require(version == 0 and size <= _MAX_HEADER_BYTES, self._damaged)
        try:
            header = MESSAGES["Tensor"].FromString(bytes(self._take(size)))
        except DecodeError:
            raise ModelError(self._damaged) from None
        require(len(header.dims) <= _MAX_LEVELS, self._damaged)
        dtype, shape = dtype_of(header.element), limited(tuple(header.dims))
        return np.frombuffer(self._take(prod(shape) * dtype.itemsize), dtype).reshape(shape)

    def _number(self, size: int) -> int:
        return int.from_bytes(self._take(size), "little")

    def _take(self, size: int) -> memoryview:
        require(size <= len(self.rest), self._damaged)
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken
