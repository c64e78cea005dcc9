"""Operators that move elements as they are stored, and those that make shapes."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from tflite import MirrorPadMode

from clproof.reference.errors import require
from clproof.reference.readers.tflite.node import END, Converter, Ints, Node, held_axis
from clproof.reference.readers.tflite.values import Order, Value, channels_first, quantization_of
from clproof.reference.shapes import positive_axes, positive_axis


def _keeps_channels(x: Value, shape: Sequence[int]) -> bool:
    """Whether a reshape changes only the axes between the batch and the channels."""
    lengths = [length or 0 for length in x.dims[1:]]
    return (
        bool(x.order)
        and len(shape) > 2
        and min(*lengths, *shape[1:]) > 0
        and (lengths[-1], prod(lengths)) == (shape[-1], prod(shape[1:]))
    )


def _reshape(n: Node) -> None:
    # The shape is an input only if that is a vector of int32. Old files give a scalar's as [0].
    if n.has(1) and (len(n[1].dims) == 1 or not np.ndim(n.options["new_shape"])):
        shape = n.ints(1)
    else:
        shape = np.array(n.options["new_shape"], np.int64).ravel()
        shape = shape[:0] if shape.tolist() == [0] else shape
    order: Order = ()
    if not isinstance(shape, str) and _keeps_channels(n[0], shape.tolist()):
        order = channels_first(len(shape))
        shape = shape[list(order)]
    x = n.stored(0, n[0].order if order else ())
    n.give_stored(n.op("Reshape", x, shape, allowzero=1), order)


def _expand_dims(n: Node) -> None:
    rank = len(n[0].order)
    if rank and n[1].array is not None and 0 < (axis := positive_axis(n.only(1), rank + 1)) < rank:
        y = n.op("Unsqueeze", n[0].name, [axis + 1])
        return n.give_stored(y, channels_first(rank + 1))
    return n.give_stored(n.op("Unsqueeze", n.stored(0), n.ints(1)))


def _squeeze(n: Node) -> None:
    given, rank = n.options["squeeze_dims"], len(n[0].order)
    axes = sorted(set(given.tolist())) if np.ndim(given) else []
    if rank and axes and not {0, rank - 1} & set(axes := positive_axes(axes, rank)):
        y = n.op("Squeeze", n[0].name, [axis + 1 for axis in axes])
        return n.give_stored(y, channels_first(rank - len(axes)))
    return n.give_stored(n.op("Squeeze", n.stored(0), axes or None))


def _transpose(n: Node) -> None:
    """Models from PyTorch transpose round each convolution, and those cancel."""
    given = n.listed(1)
    perm, held = positive_axes(given, len(given)), n[0].order or tuple(range(len(given)))
    require(len(perm) == len(held), f"its input has no axes {given}")
    for order in ((), channels_first(len(perm))):
        if tuple(perm[axis] for axis in order or range(len(perm))) == held:
            return n.give_stored(n.stored(0, n[0].order), order)
    x = n.stored(0, n[0].order)
    return n.give_stored(n.op("Transpose", x, perm=[held.index(axis) for axis in perm]))


def _concatenation(n: Node) -> None:
    positions = range(len(n.inputs))
    order = n.common_order(positions)
    scalings = {
        (each.scale.item(), each.zero.item()) if each and each.axis is None else each
        for each in map(quantization_of, [n.outputs[0], *(n[i].tensor for i in positions)])
    }
    same = len(scalings) == 1 and not n.options["fused_activation_function"]
    read, give = (n.stored, n.give_stored) if same else (n.real, n.give)
    parts = [read(position, order) for position in positions]
    give(n.op("Concat", *parts, axis=held_axis(n.options["axis"], order)), order)


def _pack(n: Node) -> None:
    axis = n.options["axis"]
    parts = [n.op("Unsqueeze", n.stored(position), [axis]) for position in range(len(n.inputs))]
    n.give_stored(n.op("Concat", *parts, axis=axis))


def _unpack(n: Node) -> None:
    axis, count = n.options["axis"], len(n.outputs)
    for part in n.builder.ops("Split", count, n.stored(0), [1] * count, axis=axis):
        n.give_stored(n.op("Squeeze", part, [axis]))


def _split(n: Node) -> None:
    order, count = n[1].order, len(n.outputs)
    axis = held_axis(n.only(0), order)
    for part in n.builder.ops("Split", count, n.stored(1, order), axis=axis, num_outputs=count):
        n.give_stored(part, order)


def _split_v(n: Node) -> None:
    order, sizes, axis = n[0].order, n.ints(1), n.only(2)
    if isinstance(sizes, str) or (sizes < 0).any():
        # One size may be -1, for the rest.
        rest = n.op("Sub", n.shape(0, axis, axis + 1 or None), n.op("ReduceSum", sizes))
        sizes = n.op("Where", n.op("Less", sizes, 0), n.op("Sub", rest, 1), sizes)
    x = n.stored(0, order)
    for part in n.builder.ops("Split", len(n.outputs), x, sizes, axis=held_axis(axis, order)):
        n.give_stored(part, order)


def _all_axes(order: Order) -> list[int] | None:
    return [order.index(axis) for axis in range(len(order))] or None


def _slice(n: Node) -> None:
    order, starts, sizes = n[0].order, n.ints(1), n.ints(2)
    ends = n.fold("Where", n.fold("Less", sizes, 0), END, n.fold("Add", starts, sizes))
    n.give_stored(n.op("Slice", n.stored(0, order), starts, ends, _all_axes(order)), order)


def _strided_slice(n: Node) -> None:
    steps = np.array(n.listed(3), np.int64)
    require(len(steps) < 32, f"it has {len(steps)} strides")
    from_start, to_end, ellipsis, new, shrunk = (
        (n.options[f"{name}_mask"] >> np.arange(len(steps))) & 1 == 1
        for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    )
    require(ellipsis.sum() <= 1, "it has more than one ellipsis")
    new &= ~ellipsis
    sliced = ~new & ~ellipsis
    shrunk &= sliced

    def axes(counted: Any) -> Any:
        """Each entry's axis among those that are `counted`: from the end after an ellipsis."""
        return np.cumsum(counted) - 1 - counted.sum() * np.cumsum(ellipsis)

    steps[shrunk] = 1
    starts = n.fold("Where", from_start, np.where(steps > 0, 0, END), n.ints(1))
    ends = n.fold("Add", n.ints(2), n.ints(1)) if n.options["offset"] else n.ints(2)
    ends = n.fold("Where", to_end, np.where(steps > 0, END, -END), ends)
    if shrunk.any():
        following = n.fold(
            "Where", n.fold("Equal", starts, -1), END, n.fold("Add", starts, shrunk * 1)
        )
        ends = n.fold("Where", shrunk, following, ends)
    if not sliced.all():
        starts, ends = (n.fold("Gather", x, np.flatnonzero(sliced), axis=0) for x in (starts, ends))
    order = () if new.any() or shrunk.any() else n[0].order
    y = n.stored(0, order)
    if sliced.any():
        held = [held_axis(axis, order) for axis in axes(sliced)[sliced].tolist()]
        y = n.op("Slice", y, starts, ends, held, steps[sliced])
    if shrunk.any():
        y = n.op("Squeeze", y, axes(sliced)[shrunk])
    if new.any():
        y = n.op("Unsqueeze", y, axes(~ellipsis & ~shrunk)[new])
    n.give_stored(y, order)


def padded(n: Node, x: str, pairs: Ints, axes: list[int], fill: Any, mode: str = "constant") -> str:
    """`pairs` has the padding before and after each of `axes` in turn."""
    pads = n.fold("Gather", pairs, np.arange(2 * len(axes)).reshape(-1, 2).T.ravel(), axis=0)
    return n.op("Pad", x, pads, fill, axes, mode=mode)


def _padded_axes(n: Node) -> list[int]:
    rank = len(n.listed(1)) // 2 if n[1].array is not None else n[0].rank
    return _all_axes(n[0].order) or list(range(rank))


def _pad(n: Node) -> None:
    order, fill = n[0].order, n.scalar(2) if n.has(2) else n.zero()
    n.give_stored(padded(n, n.stored(0, order), n.ints(1), _padded_axes(n), fill), order)


def _mirror_pad(n: Node) -> None:
    order, axes = n[0].order, _padded_axes(n)
    x = n.stored(0, order)
    if n.options["mode"] == MirrorPadMode.REFLECT:
        return n.give_stored(padded(n, x, n.ints(1), axes, None, "reflect"), order)
    pairs = n.listed(1)
    # ONNX has no mirror that repeats the edge.
    for axis, before, after in zip(axes, pairs[::2], pairs[1::2], strict=True):
        head = [n.op("Slice", x, [before - 1], [-END], [axis], [-1])] if before else []
        tail = [n.op("Slice", x, [-1], [-after - 1], [axis], [-1])] if after else []
        x = n.op("Concat", *head, x, *tail, axis=axis) if head or tail else x
    return n.give_stored(x, order)


def _reverse(n: Node) -> None:
    order = n[0].order
    axes = [held_axis(axis, order) for axis in n.listed(1)]
    back = [-1] * len(axes)
    n.give_stored(n.op("Slice", n.stored(0, order), back, [-END] * len(axes), axes, back), order)


def _reverse_sequence(n: Node) -> None:
    rank = n[0].rank
    first = positive_axes([n.options["batch_dim"], n.options["seq_dim"]], rank)
    perm = (*first, *(axis for axis in range(rank) if axis not in first))
    y = n.op("ReverseSequence", n.stored(0, perm), n.int64(1), batch_axis=0, time_axis=1)
    n.give_stored(n.op("Transpose", y, perm=np.argsort(perm).tolist()))


def _tile(n: Node) -> None:
    order = n[0].order
    repeats = n.fold("Gather", n.ints(1), list(order), axis=0) if order else n.ints(1)
    n.give_stored(n.op("Tile", n.stored(0, order), repeats), order)


def _broadcast_args(n: Node) -> None:
    rank = max(n[0].length(0), n[1].length(0))
    require(rank < 32, f"a shape has {rank} axes")
    a, b = (n.joined([1] * (rank - n[i].length(0)), n.ints(i)) for i in (0, 1))
    n.give_indices(n.fold("Where", n.fold("Equal", a, 1), b, a))


def _random(op: str) -> Converter:
    return lambda n: n.give(n.op(op, n.op("Expand", 0.0, n.ints(0))))


CONVERTERS: dict[str, Converter] = {
    "BROADCAST_ARGS": _broadcast_args,
    "BROADCAST_TO": lambda n: n.give_stored(n.op("Expand", n.stored(0), n.ints(1))),
    "CONCATENATION": _concatenation,
    "EXPAND_DIMS": _expand_dims,
    "FILL": lambda n: n.give_stored(n.op("Expand", n.scalar(1), n.ints(0))),
    "MIRROR_PAD": _mirror_pad,
    "PACK": _pack,
    "PAD": _pad,
    "PADV2": _pad,
    "RANDOM_STANDARD_NORMAL": _random("RandomNormalLike"),
    "RANDOM_UNIFORM": _random("RandomUniformLike"),
    "RANGE": lambda n: n.give_stored(n.op("Range", *map(n.scalar, range(3)))),
    "RANK": lambda n: n.give_indices(n.op("Size", n.shape(0))),
    "RESHAPE": _reshape,
    "REVERSE_SEQUENCE": _reverse_sequence,
    "REVERSE_V2": _reverse,
    "SHAPE": lambda n: n.give_indices(n.shape(0)),
    "SLICE": _slice,
    "SPLIT": _split,
    "SPLIT_V": _split_v,
    "SQUEEZE": _squeeze,
    "STRIDED_SLICE": _strided_slice,
    "TILE": _tile,
    "TRANSPOSE": _transpose,
    "UNPACK": _unpack,
    "ZEROS_LIKE": lambda n: n.give_stored(n.op("Expand", n.zero(), n.shape(0))),
}
