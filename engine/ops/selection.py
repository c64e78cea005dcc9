"""Ops that keep some elements. Their results are counted on the device, and end the plan."""

from math import isqrt, prod

import numpy as np

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.launch.geometry import contiguous_strides
from clproof.engine.launch.views import INT, bits
from clproof.reference.ops.selection import along, check_condition, past_the_end
from clproof.reference.shapes import Shape

FLAG, POSITION = np.dtype(bool), np.dtype(np.int64)


def partitioned(builder: Builder, flags: Operand, length: int) -> tuple[Operand, Operand]:
    """Of the first `length` flags: the positions, with the set ones first, and their number."""
    if not length:
        return builder.output((0,), INT), builder.constant([0])
    # Each work-item adds up all runs' counts, so there are as many runs as each is long.
    run, builder = isqrt(length) + 1, builder.using("selection")
    runs = -(-length // run)
    counts, places, count = (builder.output((n,), INT) for n in (runs, length, 1))
    builder.launch("count_runs", INT, runs, flags, counts, length, run)
    builder.launch("partition", INT, runs, flags, counts, places, count, length, run)
    return places, count


def _around(shape: Shape, axis: int) -> Shape:
    return prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])


def _taken(builder: Builder, x: Operand, axis: int, places: Operand, count: Operand) -> Operand:
    y = builder.output((*x.shape[:axis], places.size, *x.shape[axis + 1 :]), x.storage)
    builder.launch("take", bits(x), y.size, x, places, count, y, *_around(x.shape, axis))
    return y.cut(axis, count)


def non_zero(builder: Builder, x: Operand) -> Operand:
    y = builder.output((len(x.shape), x.size), POSITION)
    places, count = partitioned(builder, builder.converted(x, FLAG), x.size)
    axes = builder.constant(list(zip(x.shape, contiguous_strides(x.shape), strict=True)))
    builder.launch("coordinates", INT, y.size, places, count, y, axes, len(x.shape))
    return y.cut(1, count)


def compress(builder: Builder, x: Operand, flags: Operand, *, axis: int | None = None) -> Operand:
    check_condition(flags.shape)
    shape, axis = along(x.shape, axis)
    if flags.size > (length := shape[axis]):
        alarm = builder.alarm(past_the_end(length))
        builder.launch("none_set", INT, flags.size - length, flags, alarm, length)
    chosen = partitioned(builder, flags, min(flags.size, length))
    return _taken(builder, x.reshaped(shape), axis, *chosen)


def unique(
    builder: Builder, x: Operand, *, sorted: int, axis: int | None = None
) -> tuple[Operand, ...]:
    shape, axis = along(x.shape, axis)
    size, length, order, run = _around(shape, axis), shape[axis], x, 1
    while order is x or run < length:
        merged = builder.output((length,), INT)
        builder.launch("merge_slices", x.storage, length, x, order, merged, size, run)
        order, run = merged, 2 * run
    by_rank, by_position = (builder.output((length,), FLAG) for _ in range(2))
    builder.launch("mark_firsts", x.storage, length, x, order, by_rank, by_position, size)
    starts, count = partitioned(builder, by_rank, length)
    firsts = starts if sorted else partitioned(builder, by_position, length)[0]
    chosen = builder.output((length,), INT)
    indices, inverse, sizes = (builder.output((length,), POSITION) for _ in range(3))
    builder.launch(
        "describe_groups", INT, length,
        order, starts, firsts, count, chosen, indices, inverse, sizes, bool(sorted),
    )  # fmt: skip
    y = _taken(builder, x.reshaped(shape), axis, chosen, count)
    return y, indices.cut(0, count), inverse, sizes.cut(0, count)


LAUNCHERS = {"Compress": compress, "NonZero": non_zero, "Unique": unique}
