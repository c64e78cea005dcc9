"""Ops that make tensors from numbers and shapes, and those that only pass a tensor on."""

from math import prod

import numpy as np
from onnx import numpy_helper

from clproof.reference.readers.paddle.converter import Ints, Node, converts
from clproof.reference.readers.paddle.tensor import SMALL, Complex, Tensor
from clproof.reference.shapes import DType, limited

# What Paddle puts in a Python variable that a branch or a loop is the first to assign.
_UNSET = 1.77113e27


def filled(shape: Tensor, value: Tensor) -> Tensor:
    if value.value is None:
        return value.scalar().expand(shape)
    if shape.value is not None and prod(dims := limited(tuple(shape.value.tolist()))) <= SMALL:
        return value.like(np.full(dims, value.value.reshape(())))
    element = numpy_helper.from_array(value.value.reshape(1))
    return shape.op("ConstantOfShape", dtype=value.dtype, value=element)


def _unset(node: Node, x: Tensor) -> Tensor | None:
    if x.value is None or x.value.size != 1 or not np.isclose(x.value.item(), _UNSET):
        return None
    dtype = node.dtype(x.dtype)
    return node.constant([], np.float32 if dtype == np.float64 else dtype)


def _exact(node: Node, value: Tensor, text: str, dtype: DType) -> Tensor:
    """A .pdmodel has the value as a float, and again as text, which keeps all its digits."""
    if text and value.value is not None and value.dims == ():
        value = node.constant(int(text), np.int64) if _is_whole(text) else value.like(float(text))
    if value.value is not None and dtype.kind == "i":
        # As a float, the largest whole number is rounded up, and no longer fits.
        limits = np.iinfo(dtype)
        return node.constant(int(max(limits.min, min(value.value.item(), limits.max))), dtype)
    return value.cast(dtype)


def _is_whole(text: str) -> bool:
    return text.removeprefix("-").isdecimal() and len(text) <= 20 and abs(int(text)) < 2**63


@converts("full/fill_constant full_with_tensor/", "ValueTensor ShapeTensor|ShapeTensorList")
def full(node: Node, value: Tensor, shape: Ints, *, dtype: DType, str_value: str = "") -> Tensor:
    value = _exact(node, value, str_value, dtype)
    return _unset(node, value) or filled(shape, value)


@converts("full_like/fill_any_like /fill_zeros_like empty_like/ fill/", "X value")
def full_like(node: Node, x: Tensor, value: Tensor | None, *, dtype: DType | None) -> Tensor:
    return filled(x.sizes(), _exact(node, value or x.like(0), "", dtype or x.dtype))


@converts("empty", "ShapeTensor|ShapeTensorList")
def empty(node: Node, shape: Ints, *, dtype: DType) -> Tensor:
    return filled(shape, node.constant(0, dtype))


@converts("full_batch_size_like/fill_constant_batch_size_like", "Input")
def full_for_batch(
    node: Node,
    x: Tensor,
    *,
    shape: list[int],
    value: Tensor,
    dtype: DType,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    str_value: str = "",
) -> Tensor:
    dims = x.ints(shape[:output_dim_idx], x.size(input_dim_idx), shape[output_dim_idx + 1 :])
    return filled(dims, _exact(node, value, str_value, dtype))


@converts("full_int_array/", "")
def integers(node: Node, *, value: list[int], dtype: DType) -> Tensor:
    return node.constant(value, dtype)


@converts(
    "assign_value", "", values="fp32_values fp64_values int32_values int64_values bool_values"
)
def listed(
    node: Node, *, values: list[bool | int | float], shape: list[int], dtype: DType
) -> Tensor:
    constant = node.constant(np.reshape(values, shape), dtype)
    return _unset(node, constant) or constant


@converts("arange/range range_v2/", "Start End Step")
def arange(node: Node, start: Tensor, end: Tensor, step: Tensor, *, dtype: DType | None) -> Tensor:
    start = start.cast(dtype or start.dtype)
    if node.type == "range_v2":
        steps = start.like(step).scalar()
        count = ((start.like(end) - start).scalar() / steps).cast(np.int64) + 1
        return count.arange().cast(start.dtype) * steps + start.scalar()
    return start.scalar().op("Range", start.like(end).scalar(), start.like(step).scalar())


@converts("linspace", "Start Stop Num")
def linspace(start: Tensor, stop: Tensor, count: Tensor, *, dtype: DType) -> Tensor:
    start = start.cast(dtype).cast(dtype if dtype.kind == "f" else np.float32).scalar()
    count = start.like(count).scalar()
    step = (start.like(stop.cast(dtype)).scalar() - start) / (count - 1).binary("Max", 1)
    return (count.arange() * step + start).cast(dtype)


@converts("eye", "num_rows num_columns")
def eye(rows: Ints, columns: Ints, *, dtype: DType) -> Tensor:
    across = (columns < 0).where(rows, columns)
    return rows.arange().unsqueeze(1).compare("Equal", across.arange()).cast(dtype)


def _random(op: str, shape: Tensor, dtype: DType, seed: int, **attributes: float) -> Tensor:
    model = filled(shape, shape.like(0).cast(dtype))
    return model.ops(op, [dtype], seed=float(seed) if seed else None, **attributes)[0]


@converts("gaussian/gaussian_random", "ShapeTensor|ShapeTensorList")
def gaussian(shape: Ints, *, mean: float, std: float, dtype: DType, seed: int = 0) -> Tensor:
    return _random("RandomNormalLike", shape, dtype, seed, mean=mean, scale=std)


@converts("uniform/uniform_random", "ShapeTensor|ShapeTensorList MinTensor MaxTensor")
def uniform(shape: Ints, min: float, max: float, *, dtype: DType, seed: int = 0) -> Tensor:
    return _random("RandomUniformLike", shape, dtype, seed, low=min, high=max)


@converts("shape shape64/", "Input")
def shape(node: Node, x: Tensor | Complex) -> Tensor:
    sizes = (x.real if isinstance(x, Complex) else x).sizes()
    return sizes if node.type == "shape64" else sizes.cast(np.int32)


@converts("numel/size", "Input")
def count(node: Node, x: Tensor) -> Tensor:
    return node.scalar(x.op("Size", dtype=np.int64))


@converts("is_empty")
def is_empty(node: Node, x: Tensor) -> Tensor:
    return count(node, x).compare("Equal", 0)


@converts("assign assign_out/ share_data memcpy memcpy_d2h memcpy_h2d print", "X|In")
def same(x: Tensor | Complex) -> Tensor | Complex:
    return x


@converts("cf.yield/")
def assign_all(values: list[Tensor] | None) -> list[Tensor] | None:
    return values


@converts("assert", "", "")
def nothing() -> None:
    """It has no result, and a model that has been exported is taken to be fed as it expects."""
