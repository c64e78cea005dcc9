"""Normalisations that measure each line of a tensor, and divide it by its spread."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from clproof.reference.errors import UnsupportedError, require
from clproof.reference.graph import Node
from clproof.reference.interval import Values, where
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Shape, broadcast, format_shape, positive_axes, positive_axis
from clproof.reference.sums import mean, total
from clproof.reference.vagueness import unless_vague

# A standardised value is about 1. On a long line with a large offset, its bound can outgrow that.
_WIDEST = 0.5


class Spread(IntEnum):
    """The numbers are those of kernels/standardization.cl."""

    DEVIATION, ROOT_MEAN_SQUARE, L2, L1 = range(4)


@dataclass(frozen=True)
class Recipe:
    """The input is seen as `view`, its lines run over `axes`, and its scale and bias broadcast."""

    view: Shape
    axes: tuple[int, ...]
    parameters: tuple[Shape, ...] = ()
    spread: Spread = Spread.DEVIATION
    epsilon: float = 0.0
    """Added before the square root."""
    margin: float = 0.0
    """Added after it."""


def _check_stash(stash_type: int) -> None:
    if stash_type != TensorProto.FLOAT:
        raise UnsupportedError(f"stash_type is {stash_type}; clproof keeps statistics in float (1)")


def _layer(
    spread: Spread, x: Shape, *parameters: Shape, axis: int, epsilon: float, stash_type: int
) -> Recipe:
    _check_stash(stash_type)
    require(broadcast(x, *parameters) == x, f"scale and bias must broadcast to {format_shape(x)}")
    return Recipe(x, tuple(range(positive_axis(axis, len(x)), len(x))), parameters, spread, epsilon)


def _channels(x: Shape) -> int:
    require(len(x) >= 2, "the input needs a batch and channels")
    return x[1]


def _in_groups(
    x: Shape, parameters: tuple[Shape, ...], groups: Shape, scaled: Shape, epsilon: float
) -> Recipe:
    """`groups` splits the channels in two axes, and `scaled` the scale and the bias."""
    count = scaled[0] * scaled[1]
    require(
        all(shape == (count,) for shape in parameters),
        f"scale and bias must be vectors of {count} elements",
    )
    view, shape = (x[0], *groups, *x[2:]), scaled + (1,) * len(x[2:])
    return Recipe(view, tuple(range(2, len(view))), (shape, shape), epsilon=epsilon)


def _instance(x: Shape, *parameters: Shape, epsilon: float) -> Recipe:
    groups = (_channels(x), 1)
    return _in_groups(x, parameters, groups, groups, epsilon)


def _group(
    x: Shape, *parameters: Shape, num_groups: int, epsilon: float, stash_type: int, by_group: bool
) -> Recipe:
    _check_stash(stash_type)
    require(
        _channels(x) % max(num_groups, 1) == 0 and num_groups > 0,
        f"{x[1]} channels cannot be split into {num_groups} groups",
    )
    groups = (num_groups, x[1] // num_groups)
    return _in_groups(x, parameters, groups, (num_groups, 1) if by_group else groups, epsilon)


def _lp(x: Shape, *, axis: int, p: int) -> Recipe:
    require(p in (1, 2), f"p is {p}; expected 1 or 2")
    return Recipe(x, (positive_axis(axis, len(x)),), spread=Spread.L1 if p == 1 else Spread.L2)


def _mean_variance(x: Shape, *, axes: list[int], epsilon: float) -> Recipe:
    return Recipe(x, tuple(sorted(positive_axes(axes, len(x)) or range(len(x)))), margin=epsilon)


RECIPES: dict[str, Callable[..., Recipe]] = {
    "GroupNormalization": _group,
    "InstanceNormalization": _instance,
    "LayerNormalization": partial(_layer, Spread.DEVIATION),
    "LpNormalization": _lp,
    "MeanVarianceNormalization": _mean_variance,
    "RMSNormalization": partial(_layer, Spread.ROOT_MEAN_SQUARE),
}


def standardize(op: str, x: Values, *given: Values, **attributes: Any) -> Values:
    """Also gives each line's mean and the inverse of its spread, if it has a mean."""
    parameters = [tensor for tensor in given if tensor is not None]
    recipe = RECIPES[op](x.shape, *(tensor.shape for tensor in parameters), **attributes)
    y, centre = x.reshape(recipe.view), None
    if recipe.spread == Spread.DEVIATION:
        centre = mean(y, recipe.axes)
        y = y - centre
    spread = _spread(y, recipe)
    y = y / spread
    if recipe.spread in (Spread.L1, Spread.L2):
        y = where(spread <= 0, 0.0, y)
    y = unless_vague(y, _WIDEST)
    for apply, tensor, shape in zip(
        (np.multiply, np.add), parameters, recipe.parameters, strict=False
    ):
        y = apply(y, tensor.reshape(shape))
    y = y.reshape(x.shape)
    return y if centre is None else (y, centre, unless_vague(1 / spread, _WIDEST))


def _spread(x: Values, recipe: Recipe) -> Values:
    if recipe.spread == Spread.L1:
        return total(np.abs(x), recipe.axes)
    add_up = total if recipe.spread == Spread.L2 else mean
    # A sum's bound can reach below zero, which a sum of squares cannot.
    return np.sqrt(np.abs(add_up(np.square(x), recipe.axes)) + recipe.epsilon) + recipe.margin


def _scaled_by_group_before_21(node: Node) -> Node:
    return replace(node, attributes={**node.attributes, "by_group": node.version < 21})


OPS = {op: Op(partial(standardize, op)) for op in RECIPES}
OPS["GroupNormalization"] = replace(OPS["GroupNormalization"], upgrade=_scaled_by_group_before_21)
# With a small epsilon, the inverse of a constant line's deviation is past half's range.
OPS["LayerNormalization"] = replace(OPS["LayerNormalization"], wide_outputs=(1, 2))
