"""TensorFlow Lite and LiteRT models."""

import warnings
from pathlib import Path

import onnx

from clproof.reference.errors import ModelError
from clproof.reference.readers.tflite.conversion import STREAMING, converted
from clproof.reference.readers.tflite.file import Allowance, parse


def read(path: Path, contents: bytes) -> onnx.ModelProto:
    allowance = Allowance(len(contents))
    try:
        subgraphs = parse(contents, allowance)
        model = converted(subgraphs, allowance)
    except ModelError as error:
        raise type(error)(f"cannot read {path}: {error}") from None
    except MemoryError:
        raise ModelError(f"cannot read {path}: it needs more memory than the host has") from None
    if any(operator.kind in STREAMING for operator in subgraphs[0].operators):
        warnings.warn(
            f"{path} keeps a state between runs; clproof starts each run from the initial one",
            RuntimeWarning,
            stacklevel=1,
        )
    return model
