"""A tensor's type, and the array that its bytes stand for."""

from math import prod

import numpy as np

from clproof.reference.errors import UnsupportedError, require
from clproof.reference.readers.tflite.file import Allowance, Quantization, Sparsity, Tensor
from clproof.reference.shapes import Array, DType, format_shape, limited

_WHOLE_BYTES = "bool float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64"
_DTYPES = {name.upper(): np.dtype(name) for name in _WHOLE_BYTES.split()}
# Several to a byte, the first in its low bits. They are widened to a byte each.
_PACKED = {"INT2": (2, "int8"), "INT4": (4, "int8"), "UINT4": (4, "uint8")}


def dtype_of(tensor: Tensor) -> DType:
    if tensor.type in _PACKED and tensor.data is not None:
        return np.dtype(_PACKED[tensor.type][1])
    if tensor.type not in _DTYPES:
        kind = tensor.type.lower()
        raise UnsupportedError(f"clproof does not implement tensors of {kind}, as {tensor.name!r}")
    return _DTYPES[tensor.type]


def stored_array(tensor: Tensor, allowance: Allowance) -> Array:
    """Dense, and still quantised. A tensor without bytes holds its zero point."""
    dtype, count = dtype_of(tensor), prod(limited(tensor.shape))
    allowance.spend(count * dtype.itemsize)
    quantization, data = tensor.quantization, tensor.data
    if data is None:
        single = quantization and quantization.axis is None
        return np.full(tensor.shape, quantization.zero if quantization and single else 0, dtype)
    bits = _PACKED[tensor.type][0] if tensor.type in _PACKED else 8 * dtype.itemsize
    due = (count * bits + 7) // 8
    require(
        data.size % dtype.itemsize == 0 if tensor.sparsity else data.size >= due,
        f"tensor {tensor.name!r} has {data.size} bytes, which do not fit its shape, "
        f"{format_shape(tensor.shape)}",
    )
    data = data[:due]
    if bits < 8:
        shifts = np.arange(8 - bits, -1, -bits, dtype=np.uint8)
        values = ((data[:, None] << shifts).view(dtype) >> (8 - bits)).ravel()
    else:
        values = data != 0 if dtype.kind == "b" else data.view(dtype)
    if tensor.sparsity:
        return _dense(values, tensor, tensor.sparsity, allowance)
    return values[:count].reshape(tensor.shape)


def dequantized(array: Array, quantization: Quantization) -> Array:
    scale, zero, axis = quantization.scale, quantization.zero, quantization.axis
    if axis is not None:
        require(
            array.shape[axis : axis + 1] == scale.shape,
            f"{scale.size} scales do not fit axis {axis} of {format_shape(array.shape)}",
        )
        scale, zero = (x.reshape(-1, *[1] * (array.ndim - axis - 1)) for x in (scale, zero))
    with np.errstate(all="ignore"):
        return np.asarray((array.astype(np.float32) - zero.astype(np.float32)) * scale)


def _dense(values: Array, tensor: Tensor, sparsity: Sparsity, allowance: Allowance) -> Array:
    """Each level multiplies out the places of the one before, or lists those that are kept."""
    shape, order, levels = list(tensor.shape), sparsity.order, sparsity.levels
    rank, blocked = len(shape), sparsity.blocked
    damaged = f"sparse tensor {tensor.name!r} is damaged"
    require(sorted(order) == list(range(rank + len(blocked))), damaged)
    require(len(set(blocked)) == len(blocked) and set(blocked) <= set(range(rank)), damaged)
    steps = [prod(shape[axis + 1 :]) for axis in range(rank)]
    for block, axis in enumerate(blocked):
        size = levels[order.index(rank + block)].size
        require(size > 0 and shape[axis] % size == 0, damaged)
        shape.append(size)
        steps.append(steps[axis])
        shape[axis] //= size
        steps[axis] *= size
    places = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        if level.segments is None or level.indices is None:
            require(level.size == shape[axis], damaged)
            allowance.spend(8 * (len(places) + 1) * level.size)
            places = (places[:, None] + np.arange(level.size) * steps[axis]).ravel()
            continue
        allowance.spend(16 * (len(level.segments) + len(level.indices)))
        counts: Array = np.diff(level.segments.astype(np.int64))
        indices = level.indices.astype(np.int64)
        require(len(counts) == len(places) and (counts >= 0).all(), damaged)
        require(counts.sum() == len(indices), damaged)
        require(((indices >= 0) & (indices < shape[axis])).all(), damaged)
        places = np.repeat(places, counts) + indices * steps[axis]
    require(len(places) <= len(values), damaged)
    dense = np.zeros(tensor.shape, values.dtype)
    dense.ravel()[places] = values[: len(places)]
    return dense
