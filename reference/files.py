"""Read a model's file and its external weights, or say what the file is instead."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import checker

from clproof.reference.errors import ModelError, require
from clproof.reference.shapes import limited

# Protocol buffers end here; larger weights lie in files of their own.
_LARGEST_FILE = 2**31 - 1
_TFLITE = (
    "a TensorFlow Lite model. Convert it: "
    "python -m tf2onnx.convert --tflite MODEL.tflite --output model.onnx"
)
_PADDLE2ONNX = (
    "paddle2onnx --model_dir FOLDER --model_filename MODEL.pdmodel "
    "--params_filename MODEL.pdiparams --save_file model.onnx"
)
_BY_SUFFIX = {
    ".tflite": _TFLITE,
    ".pdmodel": f"a PaddlePaddle model. Convert it: {_PADDLE2ONNX}",
    ".pdiparams": f"the weights of a PaddlePaddle model. Convert the model: {_PADDLE2ONNX}",
    ".nb": "a model optimised for Paddle-Lite, which cannot be converted back. "
    f"Convert the model that it was made from: {_PADDLE2ONNX}",
}
_BY_MARK = {
    (4, b"TFL3"): _TFLITE,
    (0, b"version https://git-lfs"): "a Git LFS pointer. Fetch the model itself: git lfs pull",
}


def read_file(path: Path) -> onnx.ModelProto:
    try:
        size = path.stat().st_size
        require(size, f"{path} is empty")
        require(size <= _LARGEST_FILE, f"{path} is past ONNX's limit of 2 GiB for one file")
        contents = path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    try:
        proto = onnx.load_model_from_string(contents)
    except DecodeError:
        proto = onnx.ModelProto()
    if not proto.graph.ListFields():
        marks = (kind for (at, mark), kind in _BY_MARK.items() if contents.startswith(mark, at))
        kind = next(marks, _BY_SUFFIX.get(path.suffix.lower()))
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
