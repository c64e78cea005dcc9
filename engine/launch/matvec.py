"""Launch kernels/matvec.cl, for a GEMM with so few rows that most of a tile would be idle."""

from dataclasses import replace

import numpy as np

from clproof.engine.launch.builder import Builder
from clproof.engine.launch.gemm import Gemm
from clproof.engine.launch.geometry import line_defines, vector_width
from clproof.engine.memory.storage import FLOAT
from clproof.reference.shapes import Shape

MAX_ROWS = 4
# A smaller product is not worth another build.
_MIN_WEIGHTS = 256
# As in the kernel.
_MAX_SPAN = 2048
# In log2 of quads. A GPU reads no less than 32 bytes at once.
_MIN_ACROSS, _MAX_ACROSS = 1, 5
# So that a thread which starts late holds up no other.
_PARTS_FOR_A_CORE = 2


def suits_matvec(builder: Builder, p: Gemm, b_strides: Shape) -> bool:
    rows, columns, terms = p.size
    in_step = b_strides[1] == 1 or p.a_strides[1] == 1
    suits = rows <= MAX_ROWS and columns * terms >= _MIN_WEIGHTS and in_step
    # A tuner may prefer a tile, and the suites force each one on few rows too.
    return suits and _has_room(builder) and not builder.chosen("product", (), lambda _: True)


def _has_room(builder: Builder) -> bool:
    """With wide vectors, a span's sums lie in local memory. With narrow ones, the lanes adapt."""
    room = builder.runtime.device.local_memory
    return FLOAT.itemsize * _MAX_SPAN <= room or vector_width(builder) == 4


def launch_matvec(builder: Builder, p: Gemm, b_strides: Shape) -> None:
    builder, (rows, columns, terms) = replace(builder, file="matvec"), p.size
    steps = np.outer(range(rows), (p.a_strides[0], 0, p.c_strides[0], 0))
    starts = (p.starts[:, None] + steps).reshape(-1, 4)
    lines, units = len(starts), builder.runtime.device.compute_units
    defines = line_defines(builder, "matvec", p.y.storage)
    if (width := defines["WIDTH"]) > 4:
        parts = max(-(-columns // _MAX_SPAN), _PARTS_FOR_A_CORE * units // lines)
        leading = span = -(-columns // (parts * width)) * width
    else:
        spare = (lines * columns // (8 * units)).bit_length() - 1
        across = min(max(spare, _MIN_ACROSS), _MAX_ACROSS, defines["LANES"].bit_length() - 1)
        leading, span = across, 4 << across
    builder.launch_groups(
        "matvec", p.y.storage, lines * -(-columns // span), defines["LANES"],
        leading, p.a, p.b, p.c or p.a, p.y, builder.constant(starts), lines, columns, terms,
        p.a_strides[1], b_strides, p.c_strides[1], p.alpha, p.beta if p.c else 0.0,
        defines=defines,
    )  # fmt: skip
