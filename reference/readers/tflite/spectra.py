"""The Fourier transform of audio models. A complex value is two real ones."""

from clproof.reference.errors import ModelError
from clproof.reference.readers.tflite.node import Converter, Node
from clproof.reference.readers.tflite.values import Value

TAKING_COMPLEX = {"CAST", "COMPLEX_ABS", "IMAG", "REAL"}
MOVING_COMPLEX = {
    "EXPAND_DIMS", "GATHER", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE",
}  # fmt: skip
"""These are converted once for each part of their first input."""


def _rfft_2d(n: Node) -> None:
    """Audio models transform single rows."""
    height, width = n.listed(1)
    y = n.op("DFT", n.op("Unsqueeze", n.real(0), [-1]), width, -2, onesided=1)
    if height != 1 or n[0].dims[-2:-1] != (1,):
        y = n.op("DFT", y, height, -3)
    tensor, (real, imaginary) = n.outputs[0], (n.op("Gather", y, part, axis=-1) for part in (0, 1))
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
