"""Ops that read at places which a tensor gives."""

import numpy as np

from clproof.reference.errors import require
from clproof.reference.interval import Values, rearrange
from clproof.reference.ops.record import Op
from clproof.reference.shapes import Array, Shape, format_shape, limited, positive_axis


def bad_index(lengths: Shape) -> str:
    return f"an index is out of range for a length of {' or '.join(map(str, lengths))}"


def bad_sequence_length(longest: int) -> str:
    return f"a sequence's length is out of the range from 0 to {longest}"


def _check_indices(indices: Array, lengths: Shape) -> None:
    """`lengths` has one entry, or one for each element along the last axis of `indices`."""
    limits = np.array(lengths, np.int64)
    require(((indices >= -limits) & (indices < limits)).all(), bad_index(lengths))


def gather_shape(x: Shape, indices: Shape, axis: int) -> Shape:
    axis = positive_axis(axis, len(x))
    return x[:axis] + indices + x[axis + 1 :]


def gather(x: Values, indices: Array, *, axis: int) -> Values:
    limited(gather_shape(x.shape, indices.shape, axis))
    _check_indices(indices, (x.shape[axis],))
    return rearrange(lambda array: np.take(array, indices, axis), x)


def elements_axis(x: Shape, indices: Shape, axis: int) -> int:
    """The axis of GatherElements or ScatterElements, once their indices' shape is checked."""
    axis = positive_axis(axis, len(x))
    require(
        len(indices) == len(x) and all(n <= x[i] for i, n in enumerate(indices) if i != axis),
        f"indices of shape {format_shape(indices)} do not fit into {format_shape(x)}",
    )
    return axis


def gather_elements(x: Values, indices: Array, *, axis: int) -> Values:
    axis = elements_axis(x.shape, indices.shape, axis)
    _check_indices(indices, (x.shape[axis],))
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[axis] = indices
    return rearrange(lambda array: array[tuple(places)], x)


def tuple_lengths(x: Shape, indices: Shape, batch_dims: int) -> Shape:
    """The lengths of the axes that a tuple of GatherND or ScatterND indexes."""
    shapes = f"indices of shape {format_shape(indices)} and data of shape {format_shape(x)}"
    require(
        0 <= batch_dims < min(len(x), len(indices)),
        f"{shapes} need more axes than batch_dims, which is {batch_dims} and cannot be negative",
    )
    require(x[:batch_dims] == indices[:batch_dims], f"{shapes} differ in their batch axes")
    require(indices[-1] <= len(x) - batch_dims, f"with {shapes}, a tuple names too many axes")
    return x[batch_dims : batch_dims + indices[-1]]


def gather_nd_shape(x: Shape, indices: Shape, batch_dims: int) -> Shape:
    indexed = len(tuple_lengths(x, indices, batch_dims))
    return indices[:-1] + x[batch_dims + indexed :]


def gather_nd(x: Values, indices: Array, *, batch_dims: int) -> Values:
    shape = gather_nd_shape(x.shape, indices.shape, batch_dims)
    limited(shape)
    _check_indices(indices, tuple_lengths(x.shape, indices.shape, batch_dims))
    batches = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    places = (*batches, *np.moveaxis(indices, -1, 0))
    return rearrange(lambda array: np.broadcast_to(array[places], shape), x)


def check_sequences(x: Shape, lengths: Shape, batch_axis: int, time_axis: int) -> None:
    require(len(x) >= 2, "the input needs at least two axes")
    require({batch_axis, time_axis} == {0, 1}, "batch_axis and time_axis must be 0 and 1")
    require(lengths == (x[batch_axis],), f"sequence_lens must be {x[batch_axis]} lengths")


def reverse_sequence(x: Values, lengths: Array, *, batch_axis: int, time_axis: int) -> Values:
    check_sequences(x.shape, lengths.shape, batch_axis, time_axis)
    longest = x.shape[time_axis]
    require(((lengths >= 0) & (lengths <= longest)).all(), bad_sequence_length(longest))
    places = list(np.indices(x.shape[:2], sparse=True))
    time, length = places[time_axis], lengths[places[batch_axis]]
    places[time_axis] = np.where(time < length, length - 1 - time, time)
    return rearrange(lambda array: array[tuple(places)], x)


OPS = {
    "Gather": Op(gather, picks=True),
    "GatherElements": Op(gather_elements, picks=True),
    "GatherND": Op(gather_nd, picks=True),
    "ReverseSequence": Op(reverse_sequence),
}
