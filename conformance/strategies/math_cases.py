"""Cases of the math suite. Each starts with thousands of vectors, and shrinks to a single one.

Hypothesis draws a seed, and then how much of the seed's data to keep. Those draws are nearly always
"all of it", and lowering one only ever takes something away, so shrinking is a bisection.
"""

from collections.abc import Iterator, Sequence
from math import lcm
from typing import Literal, TypeVar

import numpy as np
from hypothesis import strategies as st

from clproof.conformance.strategies.math_values import BLOCK, coarsened, operands
from clproof.harness.cases.math.builtin import WIDTHS, BuiltinCase, vectors_only
from clproof.harness.cases.math.image import FloatName, PixelCase, SamplerCase
from clproof.reference.math import builtin
from clproof.reference.math.allowed import TYPES
from clproof.reference.math.sampler import SAMPLERS
from clproof.reference.shapes import Array, DType

_Item = TypeVar("_Item")
Access = Literal["read", "write"]
# Hypothesis favours small integers, but draws bytes evenly.
_NUMBERS = st.binary(min_size=3, max_size=3).map(int.from_bytes)
# PoCL compiles a kernel once more for a launch of over 65,535 work-items.
_MOST_ELEMENTS = 1024 * BLOCK


@st.composite
def builtin_cases(draw: st.DrawFn, function: str, dtype: DType, size: int) -> BuiltinCase:
    called = builtin(function, dtype)
    widths, forms = _some(draw, WIDTHS), _some(draw, called.forms)
    if widths == [1] and all(map(vectors_only, forms)):
        widths = [2]
    values = operands(function, dtype, called.arity, size, draw(_NUMBERS))
    kept = _portion(draw, values, lcm(*widths))
    return BuiltinCase(function, forms, widths, kept, shift=draw(st.integers(0, 1)))


def whole_builtin_cases(function: str, values: Array, seed: int) -> Iterator[BuiltinCase]:
    """Every one of `values`, in every form and at every width."""
    forms = list(builtin(function, values.dtype).forms)
    for part in _shuffled_parts(values, seed):
        yield BuiltinCase(function, forms, list(WIDTHS), part[None])


@st.composite
def pixel_cases(
    draw: st.DrawFn, access: Access, stored: FloatName, texel: FloatName, size: int
) -> PixelCase:
    source = TYPES[stored if access == "read" else texel]
    values = operands(access, source, 1, size, draw(_NUMBERS))
    return PixelCase(access, stored, texel, _portion(draw, values, 4)[0])


def whole_pixel_cases(
    access: Access, texel: FloatName, values: Array, seed: int
) -> Iterator[PixelCase]:
    return (PixelCase(access, "half", texel, part) for part in _shuffled_parts(values, seed))


@st.composite
def sampler_cases(draw: st.DrawFn, name: str, texel: FloatName, size: int) -> SamplerCase:
    sampler = SAMPLERS[name]
    # read_imageh is undefined on a float image.
    layouts: list[FloatName] = ["half"] if texel == "half" else ["float", "half"]
    channels: list[Literal[1, 4]] = [4, 1]
    sides = st.integers(1, 9) | st.sampled_from([16, 17, 255, 256, 257] if sampler.exact else [16])
    layout = draw(st.sampled_from(layouts)), texel, draw(st.sampled_from(channels))
    width, height = draw(sides), draw(sides)
    random = np.random.default_rng(draw(_NUMBERS))
    points = np.array([_coordinates(random, name, side, size) for side in (width, height)])
    return SamplerCase(name, *layout, width, height, _window(draw, points, 1).T.copy())


def _coordinates(random: np.random.Generator, name: str, side: int, count: int) -> Array:
    """Inside the image, on and just off its edges, and far away."""
    sampler = SAMPLERS[name]
    inside = random.integers(side, size=count)
    edges = random.choice([0, side], count) + random.integers(-2, 2, count)
    reach = 30.9 if sampler.exact else np.log2(3 * side)
    far = random.choice([-1, 1], count) * (2.0 ** random.uniform(0, reach, count)).astype(int)
    if sampler.coordinates == "int":
        # The low bits of these name a pixel, which shows an index that was cut short.
        wrapping = inside + random.choice([2**16, -(2**16), 2**24, 2**30, -(2**31)], count)
        far = np.choose(random.choice(3, count, p=[0.5, 0.4, 0.1]), [far, wrapping, 2**31 - 1])
    whole = np.choose(random.choice(3, count, p=[0.4, 0.45, 0.15]), [inside, edges, far])
    if sampler.stays_inside:
        whole = whole.clip(0, side - 1)
    if sampler.coordinates == "int":
        return whole.astype(np.int32)
    points = (whole + random.choice([0, 0.25, 0.5, 0.75], count)).astype(np.float32)
    # The last float of a pixel. Before zero it would be denormal, and might be flushed.
    last = np.minimum(np.nextafter(np.floor(points) + 1, points), np.floor(points) + 1 - 2**-24)
    points = np.where(random.random(count) < 0.2, last, points)
    return points / side if sampler.coordinates == "normalized" else points


def _some(draw: st.DrawFn, items: Sequence[_Item]) -> list[_Item]:
    """The last items are drawn first, and so are the first that shrinking drops."""
    return [item for item in items[::-1] if draw(_NUMBERS)][::-1] or [items[0]]


def _window(draw: st.DrawFn, values: Array, unit: int) -> Array:
    """A run of whole vectors. It is drawn in elements, so that it outlasts a change of width."""
    end = min(draw(_NUMBERS) // unit + 1, values.shape[1] // unit) * unit
    length = (draw(_NUMBERS) // unit + 1) * unit
    return values[:, max(end - length, 0) : end]


def _portion(draw: st.DrawFn, values: Array, unit: int) -> Array:
    """A window in which the lanes that do not matter hold 1, and the others few digits."""
    values = _window(draw, values, unit)
    lanes = np.array([draw(_NUMBERS) > 0 for _ in range(max(WIDTHS))])
    kept = lanes[np.arange(values.shape[1]) % unit % lanes.size]
    return coarsened(np.where(kept, values, values.dtype.type(1)), draw(_NUMBERS))


def _shuffled_parts(values: Array, seed: int) -> Iterator[Array]:
    shuffled = np.random.default_rng(seed).permutation(values)
    padded = np.resize(shuffled, -(-values.size // BLOCK) * BLOCK)
    return (padded[at : at + _MOST_ELEMENTS] for at in range(0, padded.size, _MOST_ELEMENTS))
