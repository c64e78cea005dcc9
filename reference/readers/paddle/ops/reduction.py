"""Reductions, running sums and sorting."""

from math import inf

import numpy as np

from clproof.reference.readers.paddle.converter import Ints, Node, converts
from clproof.reference.readers.paddle.tensor import Tensor
from clproof.reference.shapes import DType

_REDUCTIONS = {
    "sum/reduce_sum": "Sum",
    "mean/reduce_mean": "Mean",
    "max/reduce_max": "Max",
    "min/reduce_min": "Min",
    "amax/reduce_amax": "Max",
    "amin/reduce_amin": "Min",
    "prod/reduce_prod": "Prod",
    "all/reduce_all": "Min",
    "any/reduce_any": "Max",
    "logsumexp": "LogSumExp",
    "frobenius_norm": "L2",
    "mean_all/mean": "Mean",
}
_BY_TYPE = {name: op for names, op in _REDUCTIONS.items() for name in names.split("/")}


@converts(" ".join(_REDUCTIONS), "X dim", keepdim="keep_dim")
def reduced(
    node: Node,
    x: Tensor,
    axis: list[int] | None,
    *,
    keepdim: bool = False,
    reduce_all: bool = False,
) -> Tensor:
    # A sum of booleans is a whole number, and `any` of numbers a boolean.
    x = x.cast(node.dtype(x.dtype))
    axes = [] if reduce_all or x.dims == () else axis or []
    return node.scalar(x.reduce(_BY_TYPE[node.type], *axes, keep=keepdim))


@converts("var/ std/")
def variance(
    node: Node, x: Tensor, *, axis: list[int], keepdim: bool, correction: float = 1
) -> Tensor:
    sums = (x - x.reduce("Mean", *axis, keep=True)).reduce("SumSquare", *axis, keep=keepdim)
    count = x.like((x.sizes().gather(axis) if axis else x.sizes()).reduce("Prod"))
    y = sums / (count - correction)
    return y.op("Sqrt") if node.type == "std" else y


@converts("p_norm")
def norm(
    node: Node,
    x: Tensor,
    *,
    porder: float = 2,
    axis: int = -1,
    keepdim: bool = False,
    asvector: bool = False,
) -> Tensor:
    axes = [] if asvector else [axis]
    if porder in (1, 2):
        y = x.reduce(f"L{porder:.0f}", *axes, keep=keepdim)
    elif porder in (inf, -inf):
        y = x.op("Abs").reduce("Max" if porder > 0 else "Min", *axes, keep=keepdim)
    elif porder == 0:
        y = x.like(x.cast(bool)).reduce("Sum", *axes, keep=keepdim)
    else:
        sums = x.op("Abs").binary("Pow", porder).reduce("Sum", *axes, keep=keepdim)
        y = sums.binary("Pow", 1 / porder)
    return node.scalar(y)


@converts("dist", "X Y")
def distance(node: Node, x: Tensor, y: Tensor, *, p: float) -> Tensor:
    return norm(node, x - y, porder=p, asvector=True)


@converts("argmax/arg_max argmin/arg_min", "X axis")
def extreme(
    node: Node,
    x: Tensor,
    axis: int,
    *,
    dtype: DType | None,
    keepdims: bool = False,
    flatten: bool = False,
) -> Tensor:
    op = "ArgMax" if node.type.endswith("max") else "ArgMin"
    if flatten or not x.rank:
        y = x.reshape(-1).op(op, dtype=np.int64).reshape([1] * x.rank * keepdims)
    else:
        y = x.op(op, dtype=np.int64, axis=axis, keepdims=int(keepdims))
    return node.scalar(y.cast(dtype or np.int64))


@converts("topk/top_k_v2 /top_k", "X K", "Out Indices")
def top(x: Tensor, k: Ints, *, axis: int = -1, largest: bool = True) -> tuple[Tensor, ...]:
    return tuple(x.top(k, axis, largest))


@converts("argsort", "X", "Out Indices")
def sort(x: Tensor, *, axis: int = -1, descending: bool = False) -> tuple[Tensor, ...]:
    return tuple(x.top(x.size(axis), axis, descending))


@converts("cumsum", "X axis")
def running_sum(
    node: Node,
    x: Tensor,
    axis: int,
    *,
    flatten: bool = False,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    x, axis = (x.reshape(-1), 0) if flatten else (x, axis)
    x = x.cast(node.dtype(x.dtype))
    return x.op("CumSum", axis, exclusive=int(exclusive), reverse=int(reverse))


@converts("kthvalue", "X", "Out Indices")
def kth(x: Tensor, *, k: int, axis: int, keepdim: bool) -> tuple[Tensor, ...]:
    return tuple(y.gather([k - 1] if keepdim else k - 1, axis) for y in x.top(k, axis, False))


@converts("unique", "X", "Out Indices Index Counts")
def unique(x: Tensor, *, axis: list[int], dtype: DType) -> tuple[Tensor, ...]:
    y, *others = x.ops(
        "Unique", [x.dtype, *[np.dtype(np.int64)] * 3], axis=axis[0] if axis else None
    )
    return y, *(each.cast(dtype) for each in others)
