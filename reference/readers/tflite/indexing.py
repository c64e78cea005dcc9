"""Operators that read or write at places which a tensor gives."""

from typing import Any

import numpy as np

from clproof.reference.errors import UnsupportedError, require
from clproof.reference.ops.elementwise import limits
from clproof.reference.readers.tflite.node import Converter, Ints, Node, held_axis
from clproof.reference.readers.tflite.values import quantization_of
from clproof.reference.shapes import positive_axis


def _places(n: Node, position: int) -> str:
    return n.stored(position) if n[position].dtype == np.int32 else n.int64(position)


def _gather(n: Node) -> None:
    axis, batches = n.options["axis"], n.options["batch_dims"]
    if not batches:
        order = n[0].order if len(n[1].dims) == 1 else ()
        y = n.op("Gather", n.stored(0, order), _places(n, 1), axis=held_axis(axis, order))
        return n.give_stored(y, order)
    rank, index_rank = n[0].rank, n[1].rank
    axis, batches = positive_axis(axis, rank), batches + index_rank * (batches < 0)
    require(0 <= batches <= min(axis, index_rank), f"batch_dims is {n.options['batch_dims']}")
    # GatherND indexes the axis straight after the batches.
    between, after = list(range(batches, axis)), list(range(axis + 1, rank))
    x = n.stored(0, (*range(batches), axis, *between, *after) if between else ())
    y = n.op("GatherND", x, n.op("Unsqueeze", n.int64(1), [-1]), batch_dims=batches)
    if between:
        rest = list(range(index_rank, index_rank + len(between) + len(after)))
        moved = [*rest[: len(between)], *range(batches, index_rank), *rest[len(between) :]]
        y = n.op("Transpose", y, perm=[*range(batches), *moved])
    return n.give_stored(y)


def _embedding_lookup(n: Node) -> None:
    """A large table stays in 8 bits, and only the rows that are read become floats."""
    places, quantization = _places(n, 0), quantization_of(n[1].tensor)
    rows = n.op("Gather", n.stored(1), places)
    if not quantization or quantization_of(n.outputs[0]):
        return n.give_stored(rows)
    require(quantization.axis in (None, 0), "its table is not quantised by rows")
    scale: Any = quantization.scale
    if quantization.axis == 0:
        scale = n.op("Gather", scale.reshape(-1, *[1] * (n[1].rank - 1)), places)
    # LiteRT takes such a table as signed and centred on 0, whatever the file says.
    signed = rows if n[1].dtype == np.int8 else n.builder.cast(rows, np.int8)
    return n.give_stored(n.op("Mul", n.builder.cast(signed, np.float32), scale))


def _counting(n: Node, length: Ints) -> str:
    return n.op("Range", 0, n.op("Reshape", length, []), 1)


def _one_hot(n: Node) -> None:
    """Unlike ONNX's OneHot, a negative index sets nothing."""
    axis, classes = n.options["axis"], _counting(n, n.ints(1))
    if axis != -1 and (later := len(n[0].dims) - axis) > 0:
        require(axis >= 0, f"its axis is {axis}")
        classes = n.op("Reshape", classes, [-1] + [1] * later)
    chosen = n.op("Equal", n.op("Unsqueeze", n.int64(0), [axis]), classes)
    n.give_stored(n.op("Where", chosen, n.scalar(2), n.scalar(3)))


def _scatter_nd(n: Node) -> None:
    zeros = n.op("Expand", np.zeros((), n[1].dtype), n.ints(2))
    reduction = "max" if n[1].dtype.kind == "b" else "add"
    n.give_stored(n.op("ScatterND", zeros, n.int64(0), n.stored(1), reduction=reduction))


def _sparse_to_dense(n: Node) -> None:
    places = n.int64(0) if len(n[0].dims) == 2 else n.op("Reshape", n.int64(0), [-1, 1])
    values = n.op("Expand", n.stored(2), n.op("Shape", places, end=1))
    n.give_stored(n.op("ScatterND", n.op("Expand", n.scalar(3), n.ints(1)), places, values))


def _segments(reduction: str) -> Converter:
    def convert(n: Node) -> None:
        lowest, highest = limits(n[0].dtype)
        start = n.number({"add": 0, "mul": 1, "max": lowest, "min": highest}[reduction])
        ids = n.int64(1)
        count = n.ints(2) if n.has(2) else n.op("Add", n.op("ReduceMax", ids), 1)
        # A row whose segment is negative goes to one more segment, which is then dropped.
        shape = n.joined(n.fold("Add", count, 1), n.shape(0, n[1].rank))
        places = n.op("Unsqueeze", n.op("Max", ids, -1), [-1])
        y = n.op("ScatterND", n.op("Expand", start, shape), places, n.real(0), reduction=reduction)
        n.give(n.op("Slice", y, [0], [-1]))

    return convert


def _dynamic_update_slice(n: Node) -> None:
    """The start decides no shape, so a cache is written at each position by one plan."""
    x, update, rank = n[0], n.stored(1), n[0].rank
    room = n.fold("Sub", n.shape(0), n.shape(1))
    starts, inside = n.fold("Min", n.fold("Max", n.ints(2), 0), room), None
    for axis in range(rank):
        if x.dims[axis] is not None and n[1].dims[axis : axis + 1] == x.dims[axis : axis + 1]:
            continue
        start = n.fold("Gather", starts, axis, axis=0)
        places = n.op("Sub", _counting(n, n.shape(0, axis, axis + 1)), start)
        last = n.fold("Sub", n.shape(1, axis, axis + 1), 1)
        nearest = n.op("Min", n.op("Max", places, 0), last)
        update = n.op("Gather", update, nearest, axis=axis)
        covered = n.op("Reshape", n.op("Equal", places, nearest), [-1] + [1] * (rank - axis - 1))
        inside = covered if inside is None else n.op("And", inside, covered)
    n.give_stored(update if inside is None else n.op("Where", inside, update, n.stored(0)))


def _diagonal(n: Node, rows: Ints, columns: Ints) -> str:
    return n.op("Equal", n.op("Unsqueeze", _counting(n, rows), [1]), _counting(n, columns))


def _matrix_diag(n: Node) -> None:
    size, x = n.shape(0, -1), n.op("Unsqueeze", n.stored(0), [-1])
    n.give_stored(n.op("Where", _diagonal(n, size, size), x, n.zero()))


def _matrix_set_diag(n: Node) -> None:
    rows, columns = n.shape(0, -2, -1), n.shape(0, -1)
    pads = n.joined([0], n.fold("Sub", rows, n.shape(1, -1)))
    values = n.op("Unsqueeze", n.op("Pad", n.stored(1), pads, None, [-1]), [-1])
    n.give_stored(n.op("Where", _diagonal(n, rows, columns), values, n.stored(0)))


def _suppression(n: Node) -> None:
    """Its lists are filled up with zeros to the most boxes that it may keep."""
    if n.has(5) and n.builder.array(n[5], "real").any():
        raise UnsupportedError("clproof does not implement soft suppression")
    most = n.ints(2)
    boxes, scores = n.op("Unsqueeze", n.real(0), [0]), n.op("Unsqueeze", n.real(1), [0, 1])
    chosen = n.op("NonMaxSuppression", boxes, scores, most, n.real(3), n.real(4))
    places = n.op("Gather", chosen, 2, axis=1)
    count = n.op("Size", places)
    pads = n.joined([0], n.op("Sub", most, count))
    n.give_indices(n.op("Pad", places, pads))
    if n.has(5):
        n.give(n.op("Pad", n.op("Gather", n.real(1), places), pads))
    n.give_indices(count)


def _unique(n: Node) -> None:
    values, _, places = n.builder.ops("Unique", 3, n.stored(0), sorted=0)
    n.give_stored(values)
    n.give_indices(places)


CONVERTERS: dict[str, Converter] = {
    "DYNAMIC_UPDATE_SLICE": _dynamic_update_slice,
    "EMBEDDING_LOOKUP": _embedding_lookup,
    "GATHER": _gather,
    "GATHER_ND": lambda n: n.give_stored(n.op("GatherND", n.stored(0), n.int64(1))),
    "MATRIX_DIAG": _matrix_diag,
    "MATRIX_SET_DIAG": _matrix_set_diag,
    "NON_MAX_SUPPRESSION_V4": _suppression,
    "NON_MAX_SUPPRESSION_V5": _suppression,
    "ONE_HOT": _one_hot,
    "SCATTER_ND": _scatter_nd,
    "SEGMENT_SUM": _segments("add"),
    "SPARSE_TO_DENSE": _sparse_to_dense,
    "UNIQUE": _unique,
    "UNSORTED_SEGMENT_MAX": _segments("max"),
    "UNSORTED_SEGMENT_MIN": _segments("min"),
    "UNSORTED_SEGMENT_PROD": _segments("mul"),
    "UNSORTED_SEGMENT_SUM": _segments("add"),
    "WHERE": lambda n: n.give_indices(n.op("Transpose", n.op("NonZero", n.stored(0)))),
}
