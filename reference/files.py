"""Read a model's file in any format that clproof knows, or say what the file is instead."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import checker

from clproof.reference.errors import ModelError, require
from clproof.reference.paddle_files import PROGRAM_NAMES, program_meant_by, weights_beside
from clproof.reference.shapes import limited

# Protocol buffers end here; larger weights lie in files of their own.
_LARGEST_FILE = 2**31 - 1
_BY_SUFFIX = {
    ".nb": "a model that Paddle-Lite's opt has made for one target, which cannot be read back. "
    "Name the Paddle model that opt was given: its .pdmodel or .json, or its folder",
    ".pdparams": "a Paddle checkpoint, which has weights and no program. "
    "Export an inference model with paddle.jit.save, and name that",
}
_ONNX_START = b"\x08"
_LFS_POINTER = b"version https://git-lfs"
_LFS_ADVICE = "a Git LFS pointer. Fetch the model itself: git lfs pull"


@dataclass(frozen=True)
class _Format:
    """`reader` is the module whose `read(path, contents)` gives the model as ONNX."""

    reader: str
    suffixes: tuple[str, ...]
    mark: tuple[int, bytes] | None = None
    """Bytes that tell the format whatever the file is called, and their offset."""
    names: tuple[str, ...] = ()
    """Names that tell it, unless the file starts as ONNX does."""

    def holds(self, path: Path, contents: bytes) -> bool:
        marked = self.mark is not None and contents.startswith(self.mark[1], self.mark[0])
        named = path.name in self.names and not contents.startswith(_ONNX_START)
        return marked or named or path.suffix.lower() in self.suffixes


_FORMATS = (
    _Format("tflite", (".tflite", ".lite"), (4, b"TFL3")),
    _Format("paddle", (".pdmodel", ".json"), names=PROGRAM_NAMES),
)


def read_file(path: Path) -> onnx.ModelProto:
    path = program_meant_by(path)
    contents = read_bytes(path)
    for kind in _FORMATS:
        if kind.holds(path, contents):
            # Every child process imports this module, and few of them read such a file.
            return import_module(f"clproof.reference.readers.{kind.reader}").read(path, contents)
    return _read_onnx(path, contents)


def read_bytes(path: Path) -> bytes:
    try:
        size = path.stat().st_size
        require(size, f"{path} is empty")
        require(size <= _LARGEST_FILE, f"{path} is past the limit of 2 GiB for one file")
        contents = path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    except MemoryError:
        raise ModelError(f"cannot read {path}: it needs more memory than the host has") from None
    require(not contents.startswith(_LFS_POINTER), f"{path} is {_LFS_ADVICE}")
    return contents


def stored_bytes(path: Path) -> int:
    """The size of a model's file, with that of a Paddle model's file of weights."""
    program = program_meant_by(path)
    return sum(file.stat().st_size for file in (program, weights_beside(program)) if file)


def _read_onnx(path: Path, contents: bytes) -> onnx.ModelProto:
    try:
        proto = onnx.load_model_from_string(contents)
    except DecodeError:
        proto = onnx.ModelProto()
    if not proto.graph.ListFields():
        kind = _BY_SUFFIX.get(path.suffix.lower())
        raise ModelError(
            f"{path} is not ONNX but {kind}"
            if kind
            else f"{path} is not an ONNX model, or is cut short"
        )
    for tensor in proto.graph.initializer:
        limited(tuple(tensor.dims))
    try:
        # onnx refuses a location that is absolute, leaves the folder, or is a link.
        onnx.load_external_data_for_model(proto, str(path.parent))
    except (checker.ValidationError, OSError, ValueError) as error:
        raise ModelError(f"cannot load the external weights of {path}: {error}") from None
    return proto
