"""Oclgrind has no half arithmetic, so it gets a trace whose kernels only store halves.

Those kernels are the same source, with the same buffers, launches and allowed results. They differ
in the loads and stores of kernels/common.cl and kernels/image.cl, and compute in floats.
"""

import os
from collections.abc import Sequence

from clproof.engine.opencl.trace import Step
from clproof.kernels import OVERLAY_VARIABLE

_NATIVE, _ARITHMETIC = "-DNATIVE_HALF=1", "-DHALF_ARITHMETIC=1"
_EPILOGUE = "-DHALF_EPILOGUE=1"
# Each is one operator or built-in, or only selects. A longer formula may fail in halves alone.
ONE_OPERATION = {"Add", "Div", "Mul", "Neg", "Pow", "Reciprocal", "Sub"}
ONE_OPERATION |= {"Abs", "Ceil", "Erf", "Exp", "Expm1", "Floor", "Log", "Log1p", "Round", "Sqrt"}
ONE_OPERATION |= {"Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh"}
ONE_OPERATION |= {"Tan", "Clip", "Max", "Min", "Relu", "IsInf", "IsNaN"}
ONE_OPERATION |= {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}


def without_native_halves(steps: Sequence[Step]) -> list[Step] | None:
    """None if no kernel of the engine has them."""
    if not any(_NATIVE in _options(step) for step in steps):
        return None
    return [_stored_only(s) for s in steps if s != Step("need_extension", ("cl_khr_fp16",))]


def differ_only_in_built_ins(steps: Sequence[Step], op: str) -> bool:
    """Whether halves add no more to `op`'s kernel than a probe of the math suite has."""
    options = {option for step in steps for option in _options(step)}
    if _EPILOGUE in options or os.environ.get(OVERLAY_VARIABLE):
        return False
    return op in ONE_OPERATION or _ARITHMETIC not in options


def _options(step: Step) -> list[str]:
    return step["options"].split() if step.name == "clBuildProgram" else []


def _stored_only(step: Step) -> Step:
    if step.name == "assume_arithmetic":
        return step.changed(half=0)
    if step.name != "clBuildProgram":
        return step
    kept = (option for option in _options(step) if option not in (_NATIVE, _ARITHMETIC, _EPILOGUE))
    return step.changed(options=" ".join(kept))
