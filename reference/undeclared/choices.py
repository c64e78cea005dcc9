"""The results that ONNX leaves open, and that are therefore held against no other engine."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from clproof.reference.evaluation import compute
from clproof.reference.graph import Node
from clproof.reference.interval import Interval, Values, ideal
from clproof.reference.ops import OPS
from clproof.reference.shapes import Array, DType
from clproof.reference.undeclared import resizing
from clproof.reference.undeclared.normwise import FAMILIES, Loosest, size

Open = Array | bool
"""A mask that broadcasts to the output."""

_MOVING = {"creation", "indexing", "movement", "padding", "scatter", "shape", "strided"}
_MOVING |= {"selection"}
_LOOKING = {"IsInf", "IsNaN", "MaxUnpool", "Where"}
_POINTWISE = {"activation", "cast", "elementwise", "logic", "trigonometry"}
# Their bounds already know when a sum may overflow. Softmax is given masks of huge values.
_ANY_SIZE = {"Conv", "ConvTranspose", "Gemm", "LogSoftmax", "MatMul", "Softmax"}
_WRAPPING = {"Abs", "Add", "Div", "Mul", "Neg", "PRelu", "Pow", "Sub", "CumProd", "CumSum"}
_WRAPPING |= {"Einsum", "Gemm", "MatMul", "ScatterElements", "ScatterND"}
_WRAPPING |= {"ReduceL1", "ReduceProd", "ReduceSum", "ReduceSumSquare"}
# The totals that these ops of whole numbers pass through.
_TOTALS = {"ReduceL2": "ReduceSumSquare", "ReduceMean": "ReduceSum"}


def shape_is_open(node: Node, inputs: Sequence[Values]) -> bool:
    if node.op == "Range" and inputs[0].dtype.kind == "f":
        # Its length is a quotient, rounded up, and ONNX does not say in which precision.
        start, limit, delta = inputs
        exact = (limit.item() - start.item()) / delta.item()
        return bool(np.ceil((limit - start) / delta) != np.ceil(exact))
    if node.op in ("NonMaxSuppression", "Unique") and any(
        np.isnan(ideal(x)).any() for x in inputs if x is not None
    ):
        return True
    if node.op == "NonZero" and not inputs[0].ndim:
        # ONNX's text gives a scalar no coordinate, and its engines give it one.
        return True
    if node.attributes.get("auto_pad") == "VALID" and node.attributes.get("ceil_mode"):
        # ONNX's text drops a partial window, its shape inference keeps it, its evaluator refuses.
        return True
    if node.op == "ConvTranspose" and _same_pads_less_than_nothing(node, inputs):
        # ONNX's text then gives input times stride, and its shape inference less.
        return True
    if node.op in ("DequantizeLinear", "QuantizeLinear"):
        # A vector of one scale belongs to an axis, and a scalar has none.
        return inputs[0].ndim < inputs[1].ndim
    return node.op == "Resize" and resizing.shape_is_open(node, inputs)


def left_open(
    node: Node, inputs: Sequence[Values], y: Values, number: int, dtype: DType, loosest: Loosest
) -> Array:
    """Where output `number`, of type `dtype`, may be anything. `y` is its allowed interval."""
    masks: list[Open] = []
    moves = FAMILIES[node.op] in _MOVING or node.op in _LOOKING
    if not moves or node.attributes.get("reduction", "none") != "none":
        masks.append(_out_of_range(node, inputs, y, loosest))
    if dtype.kind in "iu" and (node.op in _WRAPPING or node.op in _TOTALS):
        masks.append(_overflowing(node, inputs, dtype))
    if node.op in _CHOICES:
        masks.append(_CHOICES[node.op](node, inputs, y, number, loosest))
    return reduce(np.logical_or, masks, np.full(np.shape(y), OPS[node.op].varies))


def _out_of_range(node: Node, inputs: Sequence[Values], y: Values, loosest: Loosest) -> Open:
    """NaN and infinity, as operands or as results, and operands whose squares overflow."""
    largest = float(np.finfo(loosest.dtype).max)
    limit = np.inf if node.op in _ANY_SIZE else np.sqrt(largest)
    floats = [x for x in inputs if isinstance(x, Interval)]
    wild = [x.nan | np.isinf(x.low) | np.isinf(x.high) | (size(x) >= limit) for x in floats]
    if node.op == "CastLike":
        wild = wild[: isinstance(inputs[0], Interval)]
    # The maximum of no elements is minus infinity by definition.
    computed = isinstance(y, Interval) and all(x.ideal.size for x in floats)
    endless = ~(np.abs(y.ideal) <= largest) if computed else np.isnan(ideal(y))
    if FAMILIES[node.op] in _POINTWISE and node.op != "Clip":
        return reduce(np.logical_or, wild, np.asarray(endless))
    return any(mask.any() for mask in wild) | endless


def _overflowing(node: Node, inputs: Sequence[Values], dtype: DType) -> Open:
    """Whole numbers whose result, or a partial result in some order, leaves the type."""
    static, op = OPS[node.op].static, _TOTALS.get(node.op, node.op)
    if FAMILIES[op] == "scatter":
        static = (1,)
    exact = FAMILIES[op] in ("activation", "elementwise")

    def operand(position: int, x: Values) -> Values:
        if x is None or position in static:
            return x
        x = ideal(x).astype(np.float64)
        multiplies = "Prod" in op or node.attributes.get("reduction") == "mul"
        return x if exact else np.maximum(np.abs(x), multiplies)

    operands = list(map(operand, range(len(inputs)), inputs))
    (y,), info = compute(replace(node, op=op), operands), np.iinfo(dtype)
    # Float64 cannot tell the last few of int64's numbers from the first that is too large.
    return ~((y > info.min - (dtype.itemsize < 8)) & (y < info.max + (dtype.itemsize < 8)))


def _same_pads_less_than_nothing(node: Node, inputs: Sequence[Values]) -> bool:
    attributes = node.attributes
    strides = np.array(attributes.get("strides", 1))
    kernel = (
        attributes.get("kernel_shape") or inputs[3 if node.op == "QLinearConv" else 1].shape[2:]
    )
    spans = (np.array(kernel) - 1) * attributes.get("dilations", 1) + 1
    return attributes["auto_pad"].startswith("SAME") and bool((strides > spans).any())


def _window(node: Node, inputs: Sequence[Values], y: Values, number: int, _: Loosest) -> Open:
    attributes, x = node.attributes, inputs[0]
    if _same_pads_less_than_nothing(node, inputs):
        # ONNX does not say what a negative padding means.
        return True
    if node.op == "AveragePool" and attributes["ceil_mode"] and attributes["count_include_pad"]:
        # Whether the part of a window that hangs over the padding counts.
        plain = replace(node, attributes={**attributes, "ceil_mode": 0, "auto_pad": "NOTSET"})
        return (
            _beyond(plain, ideal(x), np.shape(y)) if attributes["auto_pad"] == "NOTSET" else False
        )
    if node.op == "MaxPool":
        # A window of padding alone, and which of several equal maxima is named.
        ranks = np.argsort(np.argsort(ideal(x), None, stable=True)).reshape(x.shape)
        last = compute(replace(node, outputs=("", "")), [ranks])[1]
        return (last < 0) | (number == 1 and last != ideal(y))
    return False


def _beyond(floored: Node, x: Array, shape: tuple[int, ...]) -> Open:
    """The outputs that only `ceil_mode` adds."""
    mask = np.ones(shape, bool)
    try:
        mask[tuple(map(slice, compute(floored, [x])[0].shape))] = False
    except ValueError:
        return True
    return mask


def _scatter(node: Node, inputs: Sequence[Values], y: Values, *_: object) -> Open:
    if node.attributes["reduction"] == "none":
        # Which of several updates of one element wins.
        counting = replace(node, attributes={**node.attributes, "reduction": "add"})
        x, indices, updates = inputs
        return compute(counting, [np.zeros(x.shape), indices, np.ones(updates.shape)])[0] > 1
    return node.attributes["reduction"] == "mean" and not isinstance(y, Interval)


def _log_sum_exp(node: Node, inputs: Sequence[Values], y: Values, *_: object) -> Open:
    """Up to opset 28, ONNX's function body sums exponentials in doubles, with no shift."""
    doubles = np.finfo(np.float64)
    outside = (ideal(y) > np.log(doubles.max)) | (ideal(y) < np.log(doubles.smallest_normal))
    return outside & bool(ideal(inputs[0]).size)


def _unpool(node: Node, inputs: Sequence[Values], y: Values, *_: object) -> Open:
    return np.bincount(inputs[1].ravel(), minlength=ideal(y).size).reshape(y.shape) > 1


def _recurrent(node: Node, inputs: Sequence[Values], y: Values, number: int, _: Loosest) -> Open:
    """The state after a sequence of no steps, and parameters that have no stated default."""
    lengths = (*inputs, None, None)[4]
    if number and not (inputs[0].ideal.size and (lengths is None or lengths.all())):
        return True
    names = {name.lower() for name in map(_text, node.attributes.get("activations", ()))}
    return any(name.lower() in names for name in ("Affine", "ScaledTanh", "ThresholdedRelu"))


def _text(name: str | bytes) -> str:
    return name.decode(errors="replace") if isinstance(name, bytes) else name


def _whole_quotient(node: Node, inputs: Sequence[Values], y: Values, *_: object) -> Open:
    return not isinstance(y, Interval) and ideal(inputs[1]) == 0


_CHOICES: dict[str, Callable[[Node, Sequence[Values], Values, int, Loosest], Open]] = {
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), _window),
    **dict.fromkeys(("Conv", "ConvInteger", "ConvTranspose", "QLinearConv"), _window),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent),
    **dict.fromkeys(("ScatterElements", "ScatterND"), _scatter),
    **dict.fromkeys(("Div", "Mod"), _whole_quotient),
    # A range of zero gives a scale of zero.
    "DynamicQuantizeLinear": lambda node, inputs, *_: not ideal(inputs[0]).any(),
    "MaxUnpool": _unpool,
    "Pow": lambda node, inputs, y, *_: not isinstance(y, Interval) and ideal(inputs[1]) < 0,
    "ReduceLogSumExp": _log_sum_exp,
    # Which way the mean of whole numbers is rounded.
    "ReduceMean": lambda node, inputs, y, *_: (
        not isinstance(y, Interval)
        and compute(node, [inputs[0].astype(np.float64), *inputs[1:]])[0] != y
    ),
    "Resize": lambda node, inputs, *_: resizing.open_samples(node, inputs),
    # With a negative `lambd`, both of ONNX's conditions hold near zero.
    "Shrink": lambda node, inputs, *_: np.abs(ideal(inputs[0])) < -node.attributes["lambd"],
    "TopK": lambda node, *_: not node.attributes["sorted"],
}
