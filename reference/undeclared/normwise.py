"""The interval of one op, wide enough for each algorithm that engines are known to choose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import log, pi, prod

import numpy as np

from clproof.reference.arithmetic import ULPS, Arithmetic, FloatType, ulp
from clproof.reference.evaluation import compute
from clproof.reference.families import by_family
from clproof.reference.graph import Node
from clproof.reference.interval import Interval, Values, ideal
from clproof.reference.ops.standardization import RECIPES, Spread
from clproof.reference.shapes import Array, DType, per_channel
from clproof.reference.undeclared import winograd

FAMILIES = {op: family for family, op, _ in by_family("clproof.reference.ops", "OPS")}

# OpenCL C's limit for the half_ functions, and for pow under -cl-fast-relaxed-math.
_FLOAT_FUNCTION_ULPS = 8192.0
# Its relaxed limit for exp, 3 + 2|x|, at the end of half's range.
_HALF_FUNCTION_ULPS = 3 + 2 * log(65504)

# Operands that may be scaled before they are used: a mean's 1/n, Gemm's alpha, a folded variance.
_RESCALING = {"conv", "grid", "normalization", "quantized", "quantized_products", "standardization"}
_RESCALING |= {"deform_conv", "detection", "packed_products"}
_RESCALED = {"AveragePool", "Gemm", "GlobalAveragePool", "Mean", "ReduceMean", "ScatterElements"}
# Their formulas compare operands, so their errors are bounded in other ways.
_AS_GIVEN = {"LogSoftmax", "QuantizeLinear"}
_SUMMING = {"columns", "einsum", "matmul"}
_SUMS = {"CumProd", "CumSum", "GlobalLpPool", "LpPool", "ReduceL1", "ReduceL2", "ReduceProd"}
_SUMS |= {"ReduceLogSum", "ReduceSum", "ReduceSumSquare", "ScatterND", "Sum"}
_PERIODIC = {"Cos", "Sin", "Tan"}
# Results that a usual formula finds as a difference of numbers near 1, as in exp(x) - 1.
_NEAR_ONE = {"Erf", "Expm1", "Log", "Log1p", "ReduceLogSum", "ReduceLogSumExp"}
_NEAR_ONE |= {op for op, kind in FAMILIES.items() if kind in ("recurrent", "trigonometry")}
_NEAR_ONE |= {"Celu", "Elu", "HardSigmoid", "Selu", "Sigmoid", "Softplus", "Tanh"}
# The input times such a result.
_GATED = {"Gelu", "HardSwish", "Mish", "Swish"}


@dataclass(frozen=True)
class Loosest(Arithmetic):
    """The least accurate arithmetic that OpenCL C defines, in float or in half."""

    denormals: bool = False

    def ulps(self, function: str, dtype: FloatType = np.float32) -> float:
        if function == "divide":
            # As a product with the reciprocal, in the embedded profile.
            return ULPS[function][1 + 2 * self.half] + 1
        return _HALF_FUNCTION_ULPS if self.half else _FLOAT_FUNCTION_ULPS

    @property
    def unit_roundoff(self) -> float:
        return float(np.finfo(self.dtype).eps) / (2 if self.rounds_to_nearest else 1)

    @property
    def underflow(self) -> float:
        return float(np.finfo(self.dtype).smallest_normal)

    def growth(self, roundings: float) -> float:
        """The largest relative error after so many roundings."""
        return float(np.expm1(roundings * np.log1p(self.unit_roundoff)))

    def of_division(self, size: Array | float) -> Array:
        """The error of a division whose result has this size; likewise `of_function`."""
        return self.ulps("divide") * ulp(np.asarray(size), self.dtype)

    def of_function(self, size: Array | float) -> Array:
        return self.ulps("exp") * ulp(np.asarray(size), self.dtype)


def size(x: Values) -> Array:
    """The largest magnitude that each element may have; 0 where that is not finite."""
    ends = (x.low, x.high) if isinstance(x, Interval) else (x.astype(np.float64),) * 2
    largest = np.maximum(*map(np.abs, ends))
    return np.where(np.isfinite(largest), largest, 0.0)


def peak(x: Values) -> float:
    return float(size(x).max(initial=0.0))


def widened(x: Interval, error: Array | float) -> Interval:
    return replace(x, low=np.asarray(x.low - error), high=np.asarray(x.high + error))


def allowed(
    node: Node,
    inputs: Sequence[Values],
    loosest: Loosest,
    dtypes: Sequence[DType],
    first: DType | None,
) -> list[Values]:
    """Float inputs are intervals, unless static. `dtypes` are the outputs', `first` an input's."""
    operands = [_as_used(node, position, x, loosest) for position, x in enumerate(inputs)]
    if (slack := _one_pass_variance(node, inputs, loosest)) is not None:
        epsilon = Interval.exactly(np.full(slack.shape, node.attributes["epsilon"]), loosest)
        node = replace(node, attributes={**node.attributes, "epsilon": widened(epsilon, slack)})
    results = compute(node, operands, loosest, dtype=first)
    return [
        widened(y, _further_error(node, inputs, y, number, loosest)).rounded()
        if dtypes[number].kind == "f" and isinstance(y, Interval)
        else y
        for number, y in enumerate(results)
    ]


def _as_used(node: Node, position: int, x: Values, loosest: Loosest) -> Values:
    if not isinstance(x, Interval):
        return x
    op, family = node.op, FAMILIES[node.op]
    if op in _PERIODIC:
        # The argument is first reduced, or shifted by a quarter turn.
        return widened(x, loosest.of_division(np.maximum(size(x), pi)))
    if op in ("DequantizeLinear", "QuantizeLinear") and position == 1:
        # Dividing by a power of two is exact by any method, so ties must go to even.
        return widened(x, np.where(np.frexp(x.ideal)[0] == 0.5, 0, loosest.of_division(size(x))))
    copies = family == "scatter" and node.attributes.get("reduction", "none") == "none"
    rescaled = (family in _RESCALING or op in _RESCALED) and op not in _AS_GIVEN
    # In half, sums of whole numbers stop being exact at 2,048.
    summed = loosest.half and (family in _SUMMING or op in _SUMS)
    if copies or not (rescaled or summed):
        return x
    error = np.where(size(x) > 0, loosest.of_division(size(x)), 0.0)
    # Scaling never changes a sign.
    low = np.where(x.low >= 0, np.maximum(x.low - error, 0), x.low - error)
    high = np.where(x.high <= 0, np.minimum(x.high + error, 0), x.high + error)
    return replace(x, low=low, high=high)


def _one_pass_variance(node: Node, inputs: Sequence[Values], loosest: Loosest) -> Array | None:
    """The error of the mean of squares less the squared mean, as ONNX's own functions have it."""
    x = inputs[0]
    if node.op in RECIPES:
        shapes = (given.shape for given in inputs if given is not None)
        recipe = RECIPES[node.op](*shapes, **node.attributes)
        if recipe.spread != Spread.DEVIATION:
            return None
        view, axes = recipe.view, recipe.axes
    elif node.op == "BatchNormalization" and node.attributes["training_mode"]:
        view, axes = x.shape, (0, *range(2, x.ndim))
    else:
        return None
    terms = max(prod(view[axis] for axis in axes), 1)
    squares = np.square(size(x).reshape(view)).sum(axes, keepdims=True) / terms
    # One mean of squares, and a squared mean, whose error counts twice. Each has a division.
    roundings = 3 * (terms + 2 * loosest.ulps("divide") + 1)
    error = loosest.growth(roundings) * squares
    if node.op != "MeanVarianceNormalization":
        return error
    # This op's epsilon is added to the deviation, not to the variance.
    variance = ideal(x).reshape(view).var(axes, keepdims=True) if prod(view) else error
    return np.where(error < variance, error / np.sqrt(variance), np.inf)


def _further_error(
    node: Node, inputs: Sequence[Values], y: Interval, number: int, loosest: Loosest
) -> Array | float:
    if node.op in _NEAR_ONE:
        factors = [abs(node.attributes.get(name, 1.0)) for name in ("alpha", "gamma")]
        return loosest.of_function(1.0) * prod(max(factor, 1.0) for factor in factors)
    if node.op in ("DFT", "STFT"):
        # An engine may compute its sines. No result has more terms than the signal has samples.
        window = inputs[2] if node.op == "STFT" and len(inputs) > 2 else None
        terms = 2 * peak(inputs[0]) * (1.0 if window is None else peak(window))
        return loosest.of_function(1.0) * terms * max(inputs[0].shape)
    if node.op == "Det":
        return _elimination(size(inputs[0]), loosest)
    if node.op in _GATED:
        return loosest.of_function(1.0) * size(inputs[0])
    if node.op == "BatchNormalization" and number == 2:
        slack = _one_pass_variance(node, inputs, loosest)
        return 0.0 if slack is None else slack.ravel() * abs(1 - node.attributes["momentum"])
    return _NORMWISE[node.op](node, inputs, y, loosest) if node.op in _NORMWISE else 0.0


def _elimination(sizes: Array, loosest: Loosest) -> Array:
    """Any pivoting solves a nearby matrix, whose elements may have doubled in each step.

    The product of the rows' sums bounds every term of a determinant, and so what that changes.
    """
    side, rows = sizes.shape[-1], sizes.sum(-1)
    growth = loosest.growth(side * (2 + loosest.ulps("divide"))) * side * 2.0**side
    moved = growth * side * sizes.max((-2, -1), initial=0.0)
    return np.asarray((rows + moved[..., None]).prod(-1) - rows.prod(-1))


def _convolution(node: Node, inputs: Sequence[Values], y: Interval, loosest: Loosest) -> Array:
    x, w = (size(operand) for operand in inputs[:2])
    kernel, spatial, group = w.shape[2:], tuple(range(2, x.ndim)), node.attributes["group"]
    strides = node.attributes.get("strides", [1] * len(kernel))
    x, w = x.max(spatial, initial=0.0), w.max(spatial, initial=0.0)
    if node.op == "ConvTranspose":
        # Each phase of its stride is an ordinary convolution.
        taps = [-(-length // stride) for length, stride in zip(kernel, strides, strict=True)]
        w, others = w.reshape(group, len(w) // group, w.shape[1]).swapaxes(1, 2), 1
    else:
        taps = [length for length, stride in zip(kernel, strides, strict=True) if stride == 1]
        w, others = w.reshape(group, len(w) // group, w.shape[1]), prod(kernel) // prod(taps)
    channels = w.shape[2]
    norms = np.einsum("ngc,goc->ngo", x.reshape(len(x), group, channels), w) * others
    error = winograd.growth(taps, channels * others) * loosest.unit_roundoff * norms
    return error.reshape(len(x), y.shape[1], *per_channel(y.ndim)[1:])


def _sampling(node: Node, inputs: Sequence[Values], y: Interval, loosest: Loosest) -> Array | float:
    """A position in floats is off by a few divisions, and weights come from a polynomial."""
    if node.attributes["mode"] == "nearest":
        return 0.0
    x = inputs[0]
    reach = 1 + peak(inputs[1]) if node.op == "GridSample" else 1.0
    moved = [max(old, new) for old, new in zip(x.shape, y.shape, strict=True) if old > 1]
    # Neighbours differ by up to twice the peak, and a cubic is up to twice as steep as a line.
    shift = sum(4 * 2 * float(loosest.of_division(reach * length)) for length in moved)
    return (shift + loosest.of_function(1.0)) * peak(x)


def _remainder(node: Node, inputs: Sequence[Values], y: Interval, loosest: Loosest) -> Array:
    """As a - b·trunc(a / b), which jumps by b where the quotient is nearly whole."""
    a, b = map(size, inputs)
    error, rest = 2 * loosest.of_division(a), size(y)
    return np.where((rest <= error) | (b - rest <= error), np.inf, error)


def _in_any_order(node: Node, inputs: Sequence[Values], y: Interval, loosest: Loosest) -> Array:
    return loosest.growth(len(inputs) - 1) * np.asarray(sum(map(size, inputs)))


def _from_the_addend(
    node: Node, inputs: Sequence[Values], y: Interval, loosest: Loosest
) -> Array | float:
    """Gemm's sum may start from C."""
    a, c = inputs[0], (*inputs, None)[2]
    terms = a.shape[-1 - node.attributes["transA"]] if a.ndim > 1 else a.shape[0]
    return 0.0 if c is None else loosest.growth(terms) * abs(node.attributes["beta"]) * size(c)


def _log_softmax(node: Node, inputs: Sequence[Values], y: Interval, loosest: Loosest) -> Array:
    """An element and its line's peak may each be scaled before one is taken from the other."""
    return loosest.of_function(1.0) + 2 * loosest.of_division(size(inputs[0]) + size(y))


def _dequantizing(node: Node, inputs: Sequence[Values], y: Interval, loosest: Loosest) -> Array:
    """As x·scale - zero·scale."""
    x, scale, zero = (*inputs, None)[:3]
    return loosest.of_division(0.0 if zero is None else max(peak(x), peak(zero)) * peak(scale))


_NORMWISE: dict[str, Callable[[Node, Sequence[Values], Interval, Loosest], Array | float]] = {
    "Conv": _convolution,
    "ConvTranspose": _convolution,
    "DequantizeLinear": _dequantizing,
    "Gemm": _from_the_addend,
    "GridSample": _sampling,
    "LogSoftmax": _log_softmax,
    "Mean": _in_any_order,
    "Mod": _remainder,
    # ONNX's own function adds the step again and again.
    "Range": lambda node, inputs, y, loosest: y.shape[0] * loosest.unit_roundoff * peak(y),
    "Resize": _sampling,
    "Sum": _in_any_order,
    "Softmax": lambda node, inputs, y, loosest: loosest.of_function(peak(y)),
}
