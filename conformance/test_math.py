"""The built-in functions, conversions and samplers that inference leans on."""

import numpy as np
import pytest

from clproof.conformance.strategies.math_cases import (
    Access,
    builtin_cases,
    pixel_cases,
    sampler_cases,
    whole_builtin_cases,
    whole_pixel_cases,
)
from clproof.conformance.strategies.math_values import BLOCK, around_every_half, every_half
from clproof.harness.cases.math.image import FloatName
from clproof.harness.known import Defect
from clproof.harness.prover import Prover
from clproof.reference.math.allowed import FLOAT, HALF, TYPES, Claims
from clproof.reference.math.functions import DEFINITIONS, Function
from clproof.reference.math.sampler import SAMPLERS
from clproof.reference.shapes import Array

# After ten examples hypothesis begins to vary old ones, which would mostly repeat their data.
_EXAMPLES = 10
_INTEGERS = [name for name, dtype in TYPES.items() if dtype.kind != "f"]
_CONVERSIONS = [
    *(("float", result) for result in _INTEGERS),
    *((source, "float") for source in ("char", "uchar", "int", "uint", "long", "ulong")),
    *(("int", result) for result in ("char", "uchar", "short", "uint")),
    ("long", "int"),
    ("uint", "int"),
    *(("half", result) for result in ("float", "char", "uchar", "int")),
    *((source, "half") for source in ("float", "uchar", "int")),
]
_PIXELS = [("float", "float"), ("half", "float"), ("half", "half")]


@pytest.mark.parametrize("type_name", ["float", "half"])
@pytest.mark.parametrize("function", DEFINITIONS)
def test_function(prover: Prover, function: str, type_name: str) -> None:
    _require(prover, type_name)
    called = Function(function, TYPES[type_name])
    if not called.is_bounded(Claims(prover.device.arithmetic)):
        pytest.skip(f"the specification allows {function} any result here")
    prover.search(builtin_cases(function, called.result, _size(prover, 320)), _EXAMPLES)
    if called.result == HALF and called.arity == 1:
        halves = every_half()
        # Signalling NaNs need not be supported.
        halves = np.where(np.isnan(halves), HALF.type(np.nan), halves)
        prover.check(whole_builtin_cases(function, halves, prover.next_seed()))


@pytest.mark.parametrize(("source", "result"), _CONVERSIONS)
def test_convert(prover: Prover, source: str, result: str) -> None:
    _require(prover, source, result)
    cases = builtin_cases(f"convert_{result}", TYPES[source], _size(prover, 80))
    prover.search(cases, 6)


def test_vload_half(prover: Prover) -> None:
    prover.search(builtin_cases("vload_half", HALF, _size(prover, 80)), _EXAMPLES)
    prover.check(whole_builtin_cases("vload_half", every_half(), prover.next_seed()))


def test_vstore_half(prover: Prover) -> None:
    prover.search(builtin_cases("vstore_half", FLOAT, _size(prover, 80)), _EXAMPLES)
    prover.check(whole_builtin_cases("vstore_half", _stored_floats(prover), prover.next_seed()))


@pytest.mark.parametrize(("stored", "texel"), _PIXELS)
@pytest.mark.parametrize("access", ["read", "write"])
def test_pixels(prover: Prover, access: Access, stored: FloatName, texel: FloatName) -> None:
    _require(prover, texel)
    prover.search(pixel_cases(access, stored, texel, _size(prover, 80)), _EXAMPLES)
    if stored == "half":
        values = _stored_floats(prover) if (access, texel) == ("write", "float") else every_half()
        prover.check(whole_pixel_cases(access, texel, values, prover.next_seed()))


@pytest.mark.parametrize("texel", ["float", "half"])
def test_samplers(prover: Prover, texel: FloatName) -> None:
    _require(prover, texel)
    for name, sampler in SAMPLERS.items():
        # The embedded profile need not filter images of floats or halves.
        if sampler.filter == "NEAREST" or not prover.device.arithmetic.embedded:
            prover.search(sampler_cases(name, texel, _size(prover, 8)), 25 if sampler.exact else 8)


def test_known(prover: Prover, defect: Defect) -> None:
    prover.recheck(defect)


def _require(prover: Prover, *type_names: str) -> None:
    if "half" in type_names and prover.device.half_arithmetic is None:
        pytest.skip("the device lacks cl_khr_fp16")


def _simulated(prover: Prover) -> bool:
    if slow := "Oclgrind" in prover.device.platform:
        prover.note("a simulator is slow, so it gets an eighth of the values")
    return slow


def _size(prover: Prover, blocks: int) -> int:
    return BLOCK * (blocks // 8 if _simulated(prover) else blocks)


def _stored_floats(prover: Prover) -> Array:
    floats = around_every_half()
    if _simulated(prover):
        return np.random.default_rng(prover.next_seed()).permutation(floats)[::8]
    return floats
