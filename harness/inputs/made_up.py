"""Inputs that the user did not give: ordinary ones, and those at the edges of the ordinary."""

from collections.abc import Callable
from math import prod

import numpy as np

from clproof.harness.core.errors import InputError
from clproof.reference.shapes import Array, DType, Shape

# Three steps of 16-bit sound. A half holds it well, but not its square.
_FAINT = 1e-4


def made_up(name: str, dtype: DType, shape: Shape, max_bytes: int) -> Array:
    """Floats are normal, and pixels uniform. The rest are 1: tokens, masks and lengths alike."""
    if (size := prod(shape) * dtype.itemsize) > max_bytes:
        raise InputError(
            f"input {name!r} would take {size:,} bytes; the device's limit is {max_bytes:,}"
        )
    random = np.random.default_rng(list(name.encode()))
    if dtype.kind == "f":
        return np.asarray(random.standard_normal(shape, np.float32), dtype)
    if _is_pixels(dtype, len(shape)):
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
    return np.ones(shape, dtype)


def _is_pixels(dtype: DType, rank: int) -> bool:
    return dtype in (np.int8, np.uint8) and rank > 2


def _zeros(x: Array) -> Array:
    return np.zeros_like(x) if x.dtype.kind == "f" or _is_pixels(x.dtype, x.ndim) else x


def _faint(x: Array) -> Array:
    return np.asarray(x * _FAINT, x.dtype) if x.dtype.kind == "f" else x


def _flat(x: Array) -> Array:
    if _is_pixels(x.dtype, x.ndim):
        return np.full_like(x, np.iinfo(x.dtype).max)
    return np.ones_like(x)


def _padded(x: Array) -> Array:
    """Tokens and their masks have a batch and a length."""
    if x.dtype.kind == "f" or x.ndim < 2 or _is_pixels(x.dtype, x.ndim):
        return x
    padded = x.copy()
    padded[..., (x.shape[-1] + 1) // 2 :] = 0
    return padded


EDGES: dict[str, Callable[[Array], Array]] = {
    "silence (all zeros)": _zeros,
    f"faint noise ({_FAINT:.0e})": _faint,
    "a flat input (full scale)": _flat,
    "padding (zeros after the middle)": _padded,
}
"""Each makes an edge input of an ordinary one. None is louder: only the user knows the range."""
