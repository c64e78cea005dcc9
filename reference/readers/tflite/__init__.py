"""TensorFlow Lite and LiteRT models."""

from pathlib import Path

import onnx

from clproof.reference.errors import ModelError
from clproof.reference.readers.tflite.conversion import converted
from clproof.reference.readers.tflite.file import Allowance, parse


def read(path: Path, contents: bytes) -> onnx.ModelProto:
    allowance = Allowance(len(contents))
    try:
        return converted(parse(contents, allowance), allowance)
    except ModelError as error:
        raise type(error)(f"cannot read {path}: {error}") from None
    except MemoryError:
        raise ModelError(f"cannot read {path}: it needs more memory than the host has") from None
