"""Normalisations that measure each line of a tensor, and divide it by its spread."""

from collections.abc import Iterable
from math import prod
from typing import Any

from clproof.engine.launch.builder import Builder, Operand, Parameter
from clproof.engine.launch.geometry import (
    broadcast_strides,
    contiguous_strides,
    lane_defines,
    launch_grouped,
    quads,
)
from clproof.engine.memory.storage import FLOAT
from clproof.engine.ops.normalization import LONG_LINE
from clproof.reference import UnsupportedError
from clproof.reference.ops.standardization import RECIPES, Recipe
from clproof.reference.shapes import Shape


def standardize(
    builder: Builder, x: Operand, *given: Operand | None, **attributes: Any
) -> tuple[Operand, Operand, Operand]:
    parameters = [tensor for tensor in given if tensor]
    recipe = RECIPES[builder.node.op](x.shape, *(p.shape for p in parameters), **attributes)
    if any(tensor.storage != x.storage for tensor in parameters):
        x, *parameters = (builder.converted(tensor, FLOAT) for tensor in (x, *parameters))
    y, row = builder.output(x.shape, x.storage), recipe.view[-1:]
    by_row = recipe.axes == (len(recipe.view) - 1,) and recipe.parameters in ((row,), (row, row))
    at_once = by_row and prod(row) >= LONG_LINE
    applied: list[Parameter] = (
        [parameters[0], parameters[-1], y, len(parameters)] if at_once else [x, x, y, 0]
    )
    means, spreads, inverses = _measure(builder, x, recipe, applied)
    if y.size and not at_once:
        parameters += [builder.constant(value, x.storage) for value in (1, 0)[len(parameters) :]]
        shapes = (means.shape, *recipe.parameters, (), ())[:3]
        strides = (broadcast_strides(shape, recipe.view) for shape in shapes)
        layout = _merged(zip(*strides, recipe.view, strict=True)) or [(0, 0, 0, 1)]
        width = layout[-1][-1]
        builder.launch(
            "standardize", x.storage, y.size // width * quads(width),
            x, means, spreads, *parameters, y, builder.constant(layout[::-1]), len(layout),
            defines=lane_defines(builder),
        )  # fmt: skip
    return y, means, inverses


def _measure(
    builder: Builder, x: Operand, recipe: Recipe, applied: list[Parameter]
) -> list[Operand]:
    shape = tuple(1 if axis in recipe.axes else n for axis, n in enumerate(recipe.view))
    measures = [builder.output(shape, FLOAT) for _ in range(3)]
    lines = _box(recipe.view, (axis for axis in range(len(shape)) if axis not in recipe.axes))
    size, strides = _box(recipe.view, recipe.axes)
    operands: list[Parameter] = [x, *measures, *lines, size, strides]
    operands += [recipe.spread, recipe.epsilon, recipe.margin]
    if prod(size) >= LONG_LINE:
        launch_grouped(builder, "measure_grouped", x.storage, prod(shape), *operands, *applied)
    else:
        defines = lane_defines(builder)
        builder.launch("measure_serial", x.storage, prod(shape), *operands, defines=defines)
    return measures


def _box(shape: Shape, axes: Iterable[int]) -> tuple[Shape, Shape]:
    """The size and the strides, in three dimensions, of those axes of a tensor."""
    strides = contiguous_strides(shape)
    runs = _merged((strides[axis], shape[axis]) for axis in axes)
    if len(runs) > 3:
        raise UnsupportedError("the kernels take at most three runs of neighbouring axes")
    steps, size = zip(*[(0, 1)] * (3 - len(runs)), *runs, strict=True)
    return size, steps


def _merged(axes: Iterable[Shape]) -> list[Shape]:
    """Join neighbours that can be walked as one. An axis is some strides and, last, its length."""
    runs: list[Shape] = []
    for *strides, length in axes:
        if runs and runs[-1][:-1] == tuple(stride * length for stride in strides):
            runs[-1] = (*strides, runs[-1][-1] * length) if length != 1 else runs[-1]
        elif length != 1:
            runs.append((*strides, length))
    return runs


LAUNCHERS = dict.fromkeys(RECIPES, standardize)
