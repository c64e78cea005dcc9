"""Read a model's file in any format that clproof knows, or say what the file is instead."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import checker

from clproof.reference.errors import ModelError, require
from clproof.reference.shapes import limited

# Protocol buffers end here; larger weights lie in files of their own.
_LARGEST_FILE = 2**31 - 1
_PADDLE2ONNX = (
    "paddle2onnx --model_dir FOLDER --model_filename MODEL.pdmodel "
    "--params_filename MODEL.pdiparams --save_file model.onnx"
)
_BY_SUFFIX = {
    ".pdmodel": f"a PaddlePaddle model. Convert it: {_PADDLE2ONNX}",
    ".pdiparams": f"the weights of a PaddlePaddle model. Convert the model: {_PADDLE2ONNX}",
    ".nb": "a model optimised for Paddle-Lite, which cannot be converted back. "
    f"Convert the model that it was made from: {_PADDLE2ONNX}",
}
_LFS_POINTER = b"version https://git-lfs"
_LFS_ADVICE = "a Git LFS pointer. Fetch the model itself: git lfs pull"


@dataclass(frozen=True)
class _Format:
    """`reader` is the module whose `read(path, contents)` gives the model as ONNX."""

    reader: str
    suffixes: tuple[str, ...]
    mark: tuple[int, bytes] | None = None
    """Bytes that tell the format whatever the file is called, and their offset."""

    def holds(self, path: Path, contents: bytes) -> bool:
        marked = self.mark is not None and contents.startswith(self.mark[1], self.mark[0])
        return marked or path.suffix.lower() in self.suffixes


_FORMATS = (_Format("tflite", (".tflite", ".lite"), (4, b"TFL3")),)


def read_file(path: Path) -> onnx.ModelProto:
    contents = read_bytes(path)
    require(not contents.startswith(_LFS_POINTER), f"{path} is {_LFS_ADVICE}")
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
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None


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
