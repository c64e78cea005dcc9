"""Matrix products whose weights are packed, at 2, 4 or 8 bits, in blocks with a scale each."""

from typing import Any

import numpy as np

from clproof.reference.errors import require
from clproof.reference.interval import Values, rearrange
from clproof.reference.ops.elementwise import is_float
from clproof.reference.ops.quantized import converted
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Array, Shape, format_shape, limited
from clproof.reference.sums import dot

# As intervals, all the weights of a language model's last product would take gigabytes.
_WEIGHTS_AT_ONCE = 1 << 18


def nbits_shape(
    a: Shape,
    b: Shape,
    scales: Shape,
    zeros: Shape | None,
    bias: Shape | None,
    *,
    packed_zeros: bool,
    K: int,
    N: int,
    bits: int,
    block_size: int,
) -> Shape:
    """The result's shape, once the operands' are checked."""
    require(bits in (2, 4, 8), f"bits is {bits}; expected 2, 4 or 8")
    require(
        block_size >= 16 and block_size.bit_count() == 1,
        f"block_size is {block_size}; expected a power of two from 16 on",
    )
    require(a[-1:] == (K,), f"A is {format_shape(a)}, but K is {K}")
    blocks = -(-K // block_size)
    zeros_in_row = -(-blocks * bits // 8) if packed_zeros else blocks
    for name, given, allowed in (
        ("B", b, [(N, blocks, block_size * bits // 8)]),
        ("scales", scales, [(N, blocks), (N * blocks,)]),
        ("zero_points", zeros, [(N, zeros_in_row), (N * zeros_in_row,)]),
        ("bias", bias, [(N,)]),
    ):
        if given is not None:
            expected = " or ".join(map(format_shape, allowed))
            require(given in allowed, f"{name} is {format_shape(given)}; expected {expected}")
    return (*a[:-1], N)


def unpacked(packed: Array, bits: int) -> Array:
    """Each byte along the last axis becomes its numbers, that in the lowest bits first."""
    numbers = packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
    return numbers.reshape(*packed.shape[:-1], packed.shape[-1] * 8 // bits)


def matmul_nbits(
    a: Values,
    b: Array,
    scales: Values,
    zeros: Values = None,
    _groups: None = None,
    bias: Values = None,
    *,
    K: int,
    N: int,
    bits: int,
    block_size: int,
) -> Values:
    """Each weight is first made a float: (its number - the zero point) * the scale."""
    packed = zeros is not None and not is_float(zeros)
    zeros_shape, bias_shape = (None if x is None else x.shape for x in (zeros, bias))
    shapes = a.shape, b.shape, scales.shape, zeros_shape, bias_shape
    sizes: dict[str, Any] = {"K": K, "N": N, "bits": bits, "block_size": block_size}
    limited(nbits_shape(*shapes, packed_zeros=packed, **sizes))
    blocks = limited((*b.shape[:2], block_size))[1]
    scales = scales.reshape((N, blocks, 1))
    if zeros is None:
        zeros = np.full((N, blocks), 1 << bits - 1, np.uint8)
    elif packed:
        zeros = unpacked(zeros.reshape(N, -1), bits)[:, :blocks]
    zeros = zeros.reshape((N, blocks, 1))

    def part(columns: slice) -> Values:
        def own(x: Values) -> Values:
            return None if x is None else rearrange(lambda array: array[columns], x)

        scale, zero = own(scales), own(zeros)
        numbers = unpacked(b[columns], bits).astype(np.int16)
        if is_float(zero):
            weights = (converted(numbers, scale) - zero) * scale
        else:
            weights = converted(numbers - zero, scale) * scale
        weights = rearrange(lambda w: w.reshape(len(w), -1)[:, :K].T, weights)
        return dot(np.matmul, a, weights, own(bias), terms=K)

    step = max(_WEIGHTS_AT_ONCE // K, 1)
    parts = (part(slice(first, first + step)) for first in range(0, N, step))
    return rearrange(lambda *arrays: np.concatenate(arrays, -1), *parts)


# Scales are often below half's normal range.
OPS = {"MatMulNBits": Op(matmul_nbits, wide=(2, 3))}
