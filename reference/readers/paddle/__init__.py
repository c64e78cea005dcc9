"""Paddle's inference models: a program, in either of its two forms, and its weights."""

from pathlib import Path

import onnx

from clproof.reference.errors import ModelError, require
from clproof.reference.readers.paddle import pir, program_desc
from clproof.reference.readers.paddle.conversion import convert
from clproof.reference.readers.paddle.program import MAX_PROGRAM_BYTES
from clproof.reference.readers.paddle.weights import read_weights


def read(path: Path, contents: bytes) -> onnx.ModelProto:
    """`path` is the program. The weights lie beside it."""
    try:
        require(
            len(contents) <= MAX_PROGRAM_BYTES,
            f"it is past the limit of {MAX_PROGRAM_BYTES >> 20} MiB for a Paddle program",
        )
        program = (pir if path.suffix.lower() == ".json" else program_desc).parse(contents)
        require(program.outputs, "it fetches nothing, so it is cut short or no inference model")
        return convert(program, read_weights(path, program))
    except ModelError as error:
        raise type(error)(f"{path}: {error}") from None
    except MemoryError:
        raise ModelError(f"{path}: reading it needs more memory than the host has") from None
