"""The Fourier transform of audio models. A complex value is two real ones."""

import numpy as np

from clproof.reference.errors import ModelError, require
from clproof.reference.readers.tflite.node import Converter, Node
from clproof.reference.readers.tflite.values import Value

TAKING_COMPLEX = {"CAST", "COMPLEX_ABS", "IMAG", "REAL"}
MOVING_COMPLEX = {
    "EXPAND_DIMS", "GATHER", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE",
}  # fmt: skip
"""These are converted once for each part of their first input."""


def _waves(n: Node, length: int, frequencies: int) -> tuple[str, str]:
    """The real and imaginary parts of the transform's matrix, samples by frequencies."""
    require(length > 0, f"its length is {length}")
    n.builder.allowance.spend(8 * length * frequencies)
    turns = np.outer(np.arange(length), np.arange(frequencies)) % length
    circle = np.exp(-2j * np.pi * np.arange(length) / length).astype(np.complex64)
    return n.builder.constant(circle.real[turns]), n.builder.constant(circle.imag[turns])


def _rfft_2d(n: Node) -> None:
    """As matrix products. The input is cut or filled with zeros to the transform's size."""
    height, width = n.listed(1)
    x = n.real(0)
    if n[0].dims[-2:] != (height, width):
        pads = n.joined([0, 0], n.fold("Sub", [height, width], n.shape(0, -2)))
        x = n.op("Pad", x, pads, None, [-2, -1])
    real, imaginary = (n.op("MatMul", x, part) for part in _waves(n, width, width // 2 + 1))
    if height != 1:
        cos, sin = _waves(n, height, height)
        real, imaginary = (
            n.op("Sub", n.op("MatMul", cos, real), n.op("MatMul", sin, imaginary)),
            n.op("Add", n.op("MatMul", cos, imaginary), n.op("MatMul", sin, real)),
        )
    tensor = n.outputs[0]
    n.results.append(Value(tensor, real, imaginary=Value(tensor, imaginary)))


def _imaginary(n: Node) -> str:
    if (part := n[0].imaginary) is None:
        raise ModelError("its input is not complex")
    return n.builder.form(part, "stored")


def _magnitude(n: Node) -> None:
    squares = (n.op("Mul", part, part) for part in (n.stored(0), _imaginary(n)))
    n.give(n.op("Sqrt", n.op("Add", *squares)))


CONVERTERS: dict[str, Converter] = {
    "COMPLEX_ABS": _magnitude,
    "IMAG": lambda n: n.give(_imaginary(n)),
    "REAL": lambda n: n.give(n.stored(0)),
    "RFFT2D": _rfft_2d,
}
