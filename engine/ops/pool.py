"""Pools."""

from math import prod
from typing import Any

import numpy as np

from clproof.engine.builder import Builder, Operand
from clproof.engine.geometry import contiguous_strides, in_3d, lane_defines, launch_grouped
from clproof.reference.ops.pool import global_pool_shape
from clproof.reference.window import Window


def global_average_pool(builder: Builder, x: Operand) -> Operand:
    y = builder.output(global_pool_shape(x.shape), x.storage)
    launch_grouped(builder, "global_average_pool", x.storage, y.size, x, y, prod(x.shape[2:]))
    return y


def max_pool(
    builder: Builder, x: Operand, *, kernel_shape: list[int], storage_order: int, **attributes: Any
) -> tuple[Operand, Operand]:
    window = Window.over(x.shape[2:], tuple(kernel_shape), **attributes)
    y = builder.output(x.shape[:2] + window.positions, x.storage)
    indices = (
        builder.output(y.shape, np.dtype(np.int64)) if builder.wants(1) else builder.constant(0)
    )
    window, order = in_3d(window), -1 if storage_order else 1
    builder.launch(
        "max_pool", x.storage, y.size,
        x, y, indices, builder.wants(1), window.image, window.positions, window.kernel,
        window.strides, window.dilations, window.before,
        contiguous_strides(window.image[::order])[::order],
        defines=lane_defines(builder),
    )  # fmt: skip
    return y, indices


LAUNCHERS = {"GlobalAveragePool": global_average_pool, "MaxPool": max_pool}
