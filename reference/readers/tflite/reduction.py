"""Operators that work along axes."""

from clproof.reference.readers.tflite.node import Converter, Node, held_axis
from clproof.reference.readers.tflite.values import Order

# The least length by which L2_NORMALIZATION divides.
_EPSILON = 1e-6


def _reduced_in(order: Order, axes: list[int]) -> Order:
    """`order`, if the axes that a reduction leaves lie there as they do in the file."""
    left = [axis for axis in order if axis not in axes]
    return order if left == sorted(left) else ()


def _reduction(op: str) -> Converter:
    def convert(n: Node) -> None:
        keeps, rank = n.options["keep_dims"], len(n[0].dims)
        attributes = {"keepdims": int(keeps), "noop_with_empty_axes": 1}
        if n[1].array is None:
            return n.give(n.op(op, n.real(0), n.ints(1), **attributes))
        axes = sorted({axis + rank * (axis < 0) for axis in n.listed(1)})
        order = n[0].order if keeps else _reduced_in(n[0].order, axes)
        x, held = n.real(0, order), [held_axis(axis, order) for axis in axes]
        if (
            op == "ReduceMean"
            and len(order) == 4
            and held == [2, 3]
            and n.number(0).dtype.kind == "f"
        ):
            # This one has a kernel for images.
            y = n.op("GlobalAveragePool", x)
            y = y if keeps else n.op("Flatten", y)
        else:
            y = n.op(op, x, held, **attributes)
        return n.give(y, order if keeps else ())

    return convert


def _extreme(op: str) -> Converter:
    def convert(n: Node) -> None:
        axis, order = n.only(1), n[0].order
        order = _reduced_in(order, [axis + len(order) * (axis < 0)])
        x = (
            n.stored(0, order)
            if n[0].dtype.kind != "b"
            else n.builder.cast(n.stored(0, order), "u1")
        )
        n.give_indices(n.op(op, x, axis=held_axis(axis, order), keepdims=0))

    return convert


def _softmax(op: str, scaled: bool) -> Converter:
    def convert(n: Node) -> None:
        order, beta = n[0].order, n.options["beta"] if scaled else 1
        x = n.real(0, order)
        x = x if beta == 1 else n.op("Mul", x, n.number(beta))
        n.give(n.op(op, x, axis=held_axis(-1, order)), order)

    return convert


def _l2_normalization(n: Node) -> None:
    order = n[0].order
    x = n.real(0, order)
    length = n.op("ReduceL2", x, [held_axis(-1, order)])
    n.give(n.op("Div", x, n.op("Max", length, n.number(_EPSILON))), order)


def _cumsum(n: Node) -> None:
    flags = {name: int(n.options[name]) for name in ("exclusive", "reverse")}
    n.give(n.op("CumSum", n.real(0), n.scalar(1), **flags))


def _top_k(n: Node) -> None:
    values, places = n.builder.ops("TopK", 2, n.stored(0), n.ints(1))
    n.give_stored(values)
    n.give_indices(places)


CONVERTERS: dict[str, Converter] = {
    "ARG_MAX": _extreme("ArgMax"),
    "ARG_MIN": _extreme("ArgMin"),
    "CUMSUM": _cumsum,
    "L2_NORMALIZATION": _l2_normalization,
    "LOG_SOFTMAX": _softmax("LogSoftmax", scaled=False),
    "MEAN": _reduction("ReduceMean"),
    "REDUCE_ALL": _reduction("ReduceMin"),
    "REDUCE_ANY": _reduction("ReduceMax"),
    "REDUCE_MAX": _reduction("ReduceMax"),
    "REDUCE_MIN": _reduction("ReduceMin"),
    "REDUCE_PROD": _reduction("ReduceProd"),
    "SOFTMAX": _softmax("Softmax", scaled=True),
    "SUM": _reduction("ReduceSum"),
    "TOPK_V2": _top_k,
}
