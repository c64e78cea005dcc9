"""Ops that read or replace parts of a tensor."""

from dataclasses import replace

import numpy as np

from clproof.reference.errors import require, require_choice
from clproof.reference.readers.paddle.converter import Ints, Node, converts, unsupported_if
from clproof.reference.readers.paddle.tensor import END, Tensor, concat
from clproof.reference.shapes import DType

_STARTS, _ENDS = "StartsTensor|StartsTensorList", "EndsTensor|EndsTensorList"
_REDUCTIONS = {"assign": "none", "add": "add", "mul": "mul", "multiply": "mul"}
_REDUCTIONS |= {"amax": "max", "amin": "min"}


@converts("slice strided_slice", f"Input {_STARTS} {_ENDS} StridesTensor|StridesTensorList")
def sliced(
    node: Node,
    x: Tensor,
    starts: Ints,
    ends: Ints,
    strides: Ints | None,
    *,
    axes: list[int],
    decrease_axis: list[int] | None,
) -> Tensor:
    stops = _ends(node, starts, ends, strides, bool(decrease_axis) or x.dims is None)
    y = x.op("Slice", starts, stops, axes, strides) if axes else x
    # Only an array has no dimensions here. Its first axis is dropped unless the result is one too.
    if x.dims is None and not any(each and each.is_array for each in node.results):
        return y.squeeze(0)
    return node.scalar(y.squeeze(*decrease_axis)) if decrease_axis else y


def _ends(node: Node, starts: Tensor, ends: Tensor, steps: Tensor | None, indexes: bool) -> Tensor:
    """x[i] is the slice from i to i + 1, even for -1. For Paddle 2, x[::-1] ends at -1."""
    if steps and not node.is_pir and (steps.value is None or (steps.value < 0).any()):
        ends = ((steps < 0) & ends.compare("Equal", -1)).where(-END, ends)
    if not indexes or (starts.value is not None and -1 not in starts.value):
        return ends
    is_last = starts.compare("Equal", -1) & ends.compare("Equal", 0)
    return (is_last & (steps > 0) if steps else is_last).where(END, ends)


@converts("crop/crop_tensor", "X Shape|ShapeTensor Offsets|OffsetsTensor")
def crop(x: Tensor, shape: Ints, offsets: Ints) -> Tensor:
    return x.op("Slice", offsets, (shape < 0).where(END, offsets + shape))


@converts(
    "set_value",
    "Input StartsTensorList EndsTensorList StepsTensorList",
    values=("fp16_values fp32_values fp64_values int32_values int64_values bool_values"),
    tensor="ValueTensor",
)
def set_numbers(
    node: Node,
    x: Tensor,
    starts: Ints,
    ends: Ints,
    steps: Ints,
    *,
    axes: list[int],
    decrease_axes: list[int] | None,
    none_axes: list[int] | None,
    shape: list[int] | None,
    values: list[bool | int | float] | None,
    tensor: Tensor | None,
) -> Tensor:
    value = tensor or x.like(np.reshape(values or [], shape or ()))
    others = {"axes": axes, "decrease_axes": decrease_axes or [], "none_axes": none_axes or []}
    return set_tensor(node, x, value, starts, ends, steps, **others)


@converts("set_value_with_tensor/", "Input Value Starts Ends Steps")
def set_tensor(
    node: Node,
    x: Tensor,
    value: Tensor,
    starts: Ints,
    ends: Ints,
    steps: Ints,
    *,
    axes: list[int],
    decrease_axes: list[int],
    none_axes: list[int],
) -> Tensor:
    """Cut the part out one axis at a time, and put it back in the opposite order."""
    parts, places, stops = [x], [], _ends(node, starts, ends, steps, bool(decrease_axes))
    for at, axis in enumerate(axes):
        start, stop, step = (vector.gather([at]) for vector in (starts, stops, steps))
        places.append((x.axis(axis), x.size(axis).arange().op("Slice", start, stop, [0], step)))
        parts.append(parts[-1].gather(places[-1][1], axis))
    seen = parts[-1].squeeze(*decrease_axes).unsqueeze(*none_axes)
    y = x.like(value).expand(seen.sizes()).reshape(parts.pop().sizes())
    for (axis, indices), whole in zip(places[::-1], parts[::-1], strict=True):
        y = whole.op("ScatterElements", _along(indices, axis, x.rank, y), y, axis=axis)
    return y


def _along(indices: Tensor, axis: int, rank: int, updates: Tensor) -> Tensor:
    return indices.reshape(-1, [1] * (rank - axis - 1)).expand(updates.sizes())


@converts("gather", "X Index Axis")
def gather(x: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    return x.gather(index.squeeze(1) if index.rank == 2 else index, axis)


@converts("index_select", "X Index", axis="dim")
def index_select(x: Tensor, index: Tensor, *, axis: int = 0) -> Tensor:
    return x.gather(index.reshape(-1), axis)


@converts("gather_nd", "X Index")
def gather_nd(node: Node, x: Tensor, index: Tensor) -> Tensor:
    return node.scalar(x.op("GatherND", index.cast(np.int64)))


@converts("take_along_axis", "Input Index", "Result", axis="Axis")
@converts("index_sample", "X Index")
def take_along(x: Tensor, index: Tensor, *, axis: int = 1) -> Tensor:
    return x.op("GatherElements", index, axis=axis)


@converts(
    "put_along_axis",
    "Input Index Value",
    "Result",
    axis="Axis",
    reduce="Reduce",
    include_self="Include_self",
)
def put_along(
    x: Tensor, index: Tensor, values: Tensor, *, axis: int, reduce: str, include_self: bool = True
) -> Tensor:
    unsupported_if(reduce == "mean" or not (include_self or reduce == "assign"), "this reduction")
    require_choice("reduce", reduce, _REDUCTIONS)
    values = x.like(values).op("Slice", index.sizes() * 0, index.sizes())
    return x.op("ScatterElements", index, values, axis=axis, reduction=_REDUCTIONS[reduce])


@converts("scatter", "X Ids Updates")
def scatter(x: Tensor, index: Tensor, updates: Tensor, *, overwrite: bool = True) -> Tensor:
    rows = index.cast(np.int64).reshape(-1, 1)
    updates = updates.unsqueeze(0) if updates.rank < x.rank else updates.slice(0, 0, rows.size(0))
    if overwrite:
        return x.op("ScatterND", rows, updates)
    cleared = x.op("ScatterND", rows, x.like(0).expand(updates.sizes()))
    return cleared.op("ScatterND", rows, updates, reduction="add")


@converts("scatter_nd_add", "X Index Updates")
def scatter_add(x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    return x.op("ScatterND", index.cast(np.int64), updates, reduction="add")


@converts("index_add", "X Index AddValue")
def index_add(x: Tensor, index: Tensor, values: Tensor, *, axis: int = 0) -> Tensor:
    places = _along(index, x.axis(axis), x.rank, values)
    return x.op("ScatterElements", places, values, axis=axis, reduction="add")


@converts("index_put", "x indices value", "out")
def index_put(x: Tensor, indices: list[Tensor], value: Tensor, *, accumulate: bool) -> Tensor:
    mask = indices[0]
    if len(indices) == 1 and mask.dtype == bool and value.dims in ((), (1,)):
        mask = mask.unsqueeze(*range(mask.rank, x.rank))
        return mask.where(x + value if accumulate else x.like(value), x)
    columns = []
    for index in indices:
        found = nonzero(index) if index.dtype == bool else None
        columns += [found.gather(at, 1) for at in range(index.rank)] if found else [index]
    require(len(columns) <= x.rank, "it has more indices than the tensor has axes")
    widest = columns[0]
    for column in columns[1:]:
        widest = widest.expand(column.sizes())
    places = concat([c.cast(np.int64).expand(widest.sizes()).unsqueeze(-1) for c in columns], -1)
    shape = x.ints(widest.sizes(), x.sizes(len(columns)))
    updates = x.like(value).expand(shape).reshape(shape)
    return x.op("ScatterND", places, updates, reduction="add" if accumulate else None)


@converts("nonzero/where_index", "Condition")
def nonzero(x: Tensor) -> Tensor:
    return x.op("NonZero", dtype=np.int64).transpose(1, 0)


@converts("masked_select", "X Mask", "Y")
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    x = x.expand(mask.sizes())
    return x.op("Compress", mask.expand(x.sizes()).reshape(-1))


@converts("embedding/lookup_table_v2 /lookup_table", "Ids W")
def embedding(node: Node, ids: Tensor, table: Tensor, *, padding_idx: int = -1) -> Tensor:
    ids = ids.squeeze(-1) if node.type == "lookup_table" else ids
    rows = table.gather(ids if ids.dtype in (np.int32, np.int64) else ids.cast(np.int64))
    if padding_idx != -1:
        rows = ids.compare("Equal", padding_idx).unsqueeze(-1).where(0, rows)
    # A translated program declares the shape that a later squeeze gives.
    return replace(rows, dims=(*ids.shape, -1)) if node.is_pir else rows


@converts("one_hot/one_hot_v2 /one_hot", "X depth_tensor|depth")
def one_hot(node: Node, x: Tensor, classes: Tensor, *, dtype: DType | None) -> Tensor:
    x = x if node.type == "one_hot" and not node.is_pir else x.unsqueeze(-1)
    return x.compare("Equal", classes.cast(np.int64).arange()).cast(dtype or np.float32)


@converts("sequence_mask", "X MaxLenTensor|maxlen", "Y")
def sequence_mask(x: Tensor, max_len: Ints, *, out_dtype: DType) -> Tensor:
    x, longest = x.cast(np.int64), Tensor.scalar(max_len)
    if longest.value is None or longest.value < 0:
        longest = (longest < 0).where(x.reduce("Max"), longest)
    return (longest.arange() < x.unsqueeze(-1)).cast(out_dtype)


@converts("searchsorted", "SortedSequence Values")
def search(sequence: Tensor, values: Tensor, *, out_int32: bool, right: bool) -> Tensor:
    sequence, values = sequence.unsqueeze(-2), values.unsqueeze(-1)
    passed = sequence <= values if right else sequence < values
    return passed.cast(np.int32 if out_int32 else np.int64).reduce("Sum", -1)


@converts("diagonal", "Input")
def diagonal(x: Tensor, *, offset: int, axis1: int = 0, axis2: int = 1) -> Tensor:
    axes = x.axis(axis1), x.axis(axis2)
    y = x.transpose(*(at for at in range(x.rank) if at not in axes), *axes)
    y = y.slice(-2, max(-offset, 0)).slice(-1, max(offset, 0))
    places = y.size(-2).op("Min", y.size(-1)).arange() * (y.size(-1) + 1)
    return y.reshape(y.sizes(0, -2), y.size(-2) * y.size(-1)).gather(places, -1)


@converts("diag/diag_v2")
def diag(x: Tensor, *, offset: int, padding_value: float) -> Tensor:
    if x.rank == 2:
        return diagonal(x, offset=offset)
    row = x.reshape(-1).op("Pad", [max(offset, 0), max(-offset, 0)])
    places = row.size(0).arange()
    return (places.unsqueeze(1) + offset).compare("Equal", places).where(row, padding_value)
