"""What OpenCL C's built-in functions, conversions and samplers may return."""

from clproof.reference.math.allowed import FLOAT, HALF, TYPES, Builtin
from clproof.reference.math.conversions import Conversion, HalfAccess
from clproof.reference.math.functions import Function
from clproof.reference.shapes import DType


def builtin(name: str, operand: DType) -> Builtin:
    if name.startswith("convert_"):
        return Conversion(operand, TYPES[name.removeprefix("convert_")])
    if name in ("vload_half", "vstore_half"):
        return HalfAccess(FLOAT if name == "vload_half" else HALF)
    return Function(name, operand)
