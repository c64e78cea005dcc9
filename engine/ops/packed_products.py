"""Matrix products whose weights are packed, at 2, 4 or 8 bits, in blocks with a scale each."""

from dataclasses import replace
from typing import Any

import numpy as np

from clproof.engine.launch.builder import Builder, Operand, Parameter
from clproof.engine.launch.geometry import launch_tiled, line_defines
from clproof.engine.launch.matvec import MAX_ROWS
from clproof.engine.ops.quantized import UINT8
from clproof.reference.ops.packed_products import nbits_shape

# The kinds of zero point, as the kernels number them.
_MID_RANGE, _PACKED, _FLOATS = range(3)
_RESULTS_OF_A_LONE_ITEM, _LANES_OF_A_RESULT = 32, 16


def matmul_nbits(
    builder: Builder,
    a: Operand,
    b: Operand,
    scales: Operand,
    zeros: Operand | None = None,
    _groups: None = None,
    bias: Operand | None = None,
    **sizes: Any,
) -> Operand:
    kind = _MID_RANGE if not zeros else _PACKED if zeros.storage == UINT8 else _FLOATS
    zeros_shape, bias_shape = (x.shape if x else None for x in (zeros, bias))
    shapes = a.shape, b.shape, scales.shape, zeros_shape, bias_shape
    y = builder.output(nbits_shape(*shapes, packed_zeros=kind == _PACKED, **sizes), a.storage)
    if not y.size:
        return y
    columns, blocks = sizes["N"], (b.shape[1], sizes["block_size"].bit_length() - 1, kind)
    # An argument that the kernel will not read still needs a buffer.
    packed_zeros = zeros if zeros and kind == _PACKED else b
    float_zeros = zeros if zeros and kind == _FLOATS else scales
    bias = bias or builder.constant(np.zeros(columns), a.storage)
    operands: list[Parameter] = [a, b, scales, packed_zeros, float_zeros, blocks, bias, y]
    operands += [columns, sizes["K"]]
    builder = replace(builder, defines={**builder.defines, "BITS": sizes["bits"]})
    if (rows := y.size // columns) <= MAX_ROWS:
        defines = line_defines(builder, "matmul_nbits", a.storage)
        lanes = defines["LANES"]
        span = _RESULTS_OF_A_LONE_ITEM if lanes == 1 else max(lanes // _LANES_OF_A_RESULT, 1)
        builder.launch_groups(
            "matmul_nbits", a.storage, -(-y.size // span), lanes, *operands, rows, span,
            defines=defines,
        )  # fmt: skip
    else:
        launch_tiled(builder, "matmul_nbits_tiled", a.storage, (1, rows, columns), *operands, rows)
    return y


LAUNCHERS = {"MatMulNBits": matmul_nbits}
