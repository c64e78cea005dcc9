"""Pools."""

from functools import partial
from math import prod
from typing import Any

import numpy as np

from clproof.engine.launch.builder import Builder, Operand, Parameter
from clproof.engine.launch.geometry import contiguous_strides, in_3d, lane_defines, launch_grouped
from clproof.reference.ops.pool import (
    check_order,
    global_pool_shape,
    outside_the_output,
    unpooled_shape,
)
from clproof.reference.shapes import Array
from clproof.reference.window import Window


def global_pool(builder: Builder, x: Operand, *parameters: float, kernel: str) -> Operand:
    y = builder.output(global_pool_shape(x.shape), x.storage)
    given: tuple[Parameter, ...] = x, y, prod(x.shape[2:]), *parameters
    if builder.in_bulk(x.size):
        builder.launch_groups(kernel, x.storage, y.size, 1, *given, defines={"LANES": 1})
    else:
        launch_grouped(builder, kernel, x.storage, y.size, *given)
    return y


def global_lp_pool(builder: Builder, x: Operand, *, p: int) -> Operand:
    check_order(p)
    return global_pool(builder, x, p, 1 / p, kernel="global_lp_pool")


def average_pool(
    builder: Builder,
    x: Operand,
    *,
    kernel_shape: list[int],
    count_include_pad: int,
    **attributes: Any,
) -> Operand:
    window = Window.over(x.shape[2:], tuple(kernel_shape), **attributes)
    return _summing(builder, "average_pool", x, window, bool(count_include_pad))


def lp_pool(
    builder: Builder, x: Operand, *, kernel_shape: list[int], p: int, **attributes: Any
) -> Operand:
    check_order(p)
    window = Window.over(x.shape[2:], tuple(kernel_shape), **attributes)
    return _summing(builder, "lp_pool", x, window, p, 1 / p)


def _summing(
    builder: Builder, kernel: str, x: Operand, window: Window, *parameters: float
) -> Operand:
    y = builder.output(x.shape[:2] + window.positions, x.storage)
    window = in_3d(window)
    builder.launch(
        kernel, x.storage, y.size,
        x, y, window.image, window.positions, window.kernel,
        window.strides, window.dilations, window.before, *parameters,
        defines=lane_defines(builder),
    )  # fmt: skip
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


def max_unpool(
    builder: Builder, x: Operand, indices: Operand, wanted: Array | None = None, **attributes: Any
) -> Operand:
    y = builder.output(unpooled_shape(x.shape, indices.shape, wanted, **attributes), x.storage)
    sources = builder.output(y.shape, np.dtype(np.int32))
    launch = partial(builder.launch, defines=lane_defines(builder))
    launch("unpool_clear", x.storage, y.size, sources)
    alarm = builder.alarm(outside_the_output(y.shape))
    launch("unpool_claim", x.storage, x.size, indices, sources, y.size, alarm)
    launch("unpool_fetch", x.storage, y.size, x, sources, y)
    return y


LAUNCHERS = {
    "AveragePool": average_pool,
    "GlobalAveragePool": partial(global_pool, kernel="global_average_pool"),
    "GlobalLpPool": global_lp_pool,
    "GlobalMaxPool": partial(global_pool, kernel="global_max_pool"),
    "LpPool": lp_pool,
    "MaxPool": max_pool,
    "MaxUnpool": max_unpool,
}
