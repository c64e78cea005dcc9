"""Reductions over any axes, and running sums and products along one."""

from collections.abc import Callable
from math import isqrt, prod
from typing import Any

import numpy as np

from clproof.reference.interval import Interval, Values, select
from clproof.reference.ops.record import Op
from clproof.reference.products import product
from clproof.reference.shapes import Array, DType, Shape, only_element, positive_axes, positive_axis
from clproof.reference.sums import dot, mean, total, weighted_sum

Axes = tuple[int, ...]


def reduced_axes(rank: int, axes: Array | None, noop_with_empty_axes: int) -> Axes:
    if axes is None or not axes.size:
        return () if noop_with_empty_axes else tuple(range(rank))
    return tuple(sorted(positive_axes(axes.ravel().tolist(), rank)))


def reduced_shape(shape: Shape, axes: Axes, keepdims: int) -> Shape:
    return tuple(1 if i in axes else n for i, n in enumerate(shape) if keepdims or i not in axes)


def extremes(dtype: DType) -> tuple[Any, Any]:
    """The maximum and the minimum of no elements."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


def _is_integer(x: Values) -> bool:
    return not isinstance(x, Interval) and x.dtype.kind != "f"


def _terms(x: Values, axes: Axes) -> int:
    return prod(x.shape[axis] for axis in axes)


def _max(x: Values, axes: Axes) -> Values:
    return select(lambda a: np.max(a, axes, keepdims=True, initial=extremes(a.dtype)[0]), x)


def _min(x: Values, axes: Axes) -> Values:
    return select(lambda a: np.min(a, axes, keepdims=True, initial=extremes(a.dtype)[1]), x)


def _mean(x: Values, axes: Axes) -> Values:
    if not _is_integer(x):
        return mean(x, axes)
    sums, count = total(x, axes).astype(x.dtype), max(_terms(x, axes), 1)
    return (sums - np.fmod(sums, count)) // count


def _prod(x: Values, axes: Axes) -> Values:
    return product(lambda a: np.prod(a, axes, keepdims=True), x, roundings=_terms(x, axes) - 1)


def _sum_square(x: Values, axes: Axes) -> Values:
    return dot(lambda a, b: np.sum(a * b, axes, keepdims=True), x, x, terms=_terms(x, axes))


def _l2(x: Values, axes: Axes) -> Values:
    squares = _sum_square(x, axes)
    if not _is_integer(x):
        # The bound of a sum reaches below zero, where a sum of squares cannot.
        return np.sqrt(np.maximum(squares, 0))
    unsigned = squares.astype(f"u{x.dtype.itemsize}")
    return np.vectorize(isqrt, [x.dtype])(unsigned)


def _log_sum_exp(x: Values, axes: Axes) -> Values:
    def finite_peak(array: Array) -> Array:
        peak = np.max(array, axes, keepdims=True, initial=-np.inf)
        return np.where(np.isfinite(peak), peak, 0.0)

    x = x.astype(np.float64) if _is_integer(x) else x
    peak = select(finite_peak, x)
    return np.log(total(np.exp(x - peak), axes)) + peak


def _reducing(formula: Callable[[Values, Axes], Values]) -> Op:
    def compute(
        x: Values, axes: Array | None = None, *, keepdims: int, noop_with_empty_axes: int
    ) -> Values:
        reduced = reduced_axes(x.ndim, axes, noop_with_empty_axes)
        return _in_type_of(x, formula(x, reduced)).reshape(
            reduced_shape(x.shape, reduced, keepdims)
        )

    return Op(compute, static=(1,), moved={"axes": 1})


def _in_type_of(x: Values, result: Values) -> Values:
    """numpy widens the sums and products of integers, which must wrap around in their own type."""
    return np.asarray(result).astype(x.dtype) if _is_integer(x) else result


def scan_axis(rank: int, axis: Array) -> int:
    return positive_axis(only_element("axis", axis), rank)


def _running(operation: np.ufunc, bound: Callable[..., Values]) -> Op:
    def compute(x: Values, axis: Array, *, exclusive: int, reverse: int) -> Values:
        along, order = scan_axis(x.ndim, axis), -1 if reverse else 1

        def scan(array: Array) -> Array:
            running = operation.accumulate(np.moveaxis(array, along, 0)[::order])
            if exclusive:
                running = np.roll(running, 1, 0)
                running[:1] = operation.identity
            return np.moveaxis(running[::order], 0, along)

        return _in_type_of(x, bound(scan, x, roundings=x.shape[along] - 1))

    return Op(compute, static=(1,))


OPS = {
    "CumProd": _running(np.multiply, product),
    "CumSum": _running(np.add, weighted_sum),
    "ReduceL1": _reducing(lambda x, axes: total(np.abs(x), axes)),
    "ReduceL2": _reducing(_l2),
    "ReduceLogSum": _reducing(lambda x, axes: np.log(total(x, axes))),
    "ReduceLogSumExp": _reducing(_log_sum_exp),
    "ReduceMax": _reducing(_max),
    "ReduceMean": _reducing(_mean),
    "ReduceMin": _reducing(_min),
    "ReduceProd": _reducing(_prod),
    "ReduceSum": _reducing(total),
    "ReduceSumSquare": _reducing(_sum_square),
}
