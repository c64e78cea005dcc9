"""Products and activations that onnxruntime's optimiser has joined into one node."""

from collections.abc import Sequence

from clproof.reference.contrib.converter import Converter, Writer
from clproof.reference.errors import UnsupportedError, require

# With the attributes that each takes, in the order of a fused node's parameters.
_ACTIVATIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("HardSwish", "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), ()),
    **dict.fromkeys(("Elu", "LeakyRelu", "ThresholdedRelu"), ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}


def _activated(w: Writer, y: str, activation: str, parameters: dict[str, float | None]) -> str:
    if not activation:
        return y
    if activation not in _ACTIVATIONS:
        raise UnsupportedError(f"clproof does not implement its activation {activation!r}")
    return w.op(activation, y, **parameters)


def fused_conv(
    w: Writer,
    x: str,
    weights: str,
    bias: str | None,
    residual: str | None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    auto_pad: str = "NOTSET",
    dilations: list[int] | None = None,
    group: int = 1,
    kernel_shape: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> str:
    window = {"dilations": dilations, "kernel_shape": kernel_shape, "pads": pads}
    y = w.op("Conv", x, weights, bias, auto_pad=auto_pad, group=group, strides=strides, **window)
    y = w.plus(y, residual)
    if activation == "Clip":
        require(len(activation_params) == 2, "Clip needs two activation_params")
        return w.op("Clip", y, *(w.like(limit, weights) for limit in activation_params))
    names = _ACTIVATIONS.get(activation, ())
    return _activated(w, y, activation, dict(zip(names, activation_params, strict=False)))


def fused_gemm(
    w: Writer,
    a: str,
    b: str,
    c: str | None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> str:
    y = w.op("Gemm", a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    parameters = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    return _activated(w, y, activation, parameters)


def _arranged(w: Writer, x: str, transposed: int, batch_second: int) -> str:
    """Unlike Transpose, Einsum need not know the rank."""
    if not (transposed or batch_second):
        return x
    equation = f"{'i...j' if batch_second else '...ij'}->...{'ji' if transposed else 'ij'}"
    return w.op("Einsum", x, equation=equation)


def fused_matmul(
    w: Writer,
    a: str,
    b: str,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> str:
    y = w.op("MatMul", _arranged(w, a, transA, transBatchA), _arranged(w, b, transB, transBatchB))
    return w.times(y, alpha, b)


def gelu(w: Writer, x: str) -> str:
    return w.op("Gelu", x)


def bias_gelu(w: Writer, x: str, bias: str) -> str:
    return gelu(w, w.plus(x, bias))


def fast_gelu(w: Writer, x: str, bias: str | None) -> str:
    return w.op("Gelu", w.plus(x, bias), approximate="tanh")


def gemm_fast_gelu(w: Writer, x: str, weights: str, bias: str | None) -> str:
    return fast_gelu(w, w.op("MatMul", x, weights), bias)


def quick_gelu(w: Writer, x: str, *, alpha: float = 1.702) -> str:
    return w.op("Swish", x, alpha=alpha)


def bias_add(w: Writer, x: str, bias: str, skip: str) -> str:
    return w.plus(w.plus(x, bias), skip)


def bias_split_gelu(w: Writer, x: str, bias: str) -> str:
    value, gate = w.ops("Split", 2, w.plus(x, bias), axis=-1, num_outputs=2)
    return w.op("Mul", value, gelu(w, gate))


def nhwc_conv(
    w: Writer,
    x: str,
    weights: str,
    bias: str | None,
    *,
    auto_pad: str = "NOTSET",
    dilations: list[int] | None = None,
    group: int = 1,
    kernel_shape: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> str:
    x, weights = (channels_first(w, each) for each in (x, weights))
    window = {"dilations": dilations, "kernel_shape": kernel_shape, "pads": pads}
    y = w.op("Conv", x, weights, bias, auto_pad=auto_pad, group=group, strides=strides, **window)
    return channels_behind(w, y)


def channels_first(w: Writer, x: str) -> str:
    return w.op("Einsum", x, equation="n...c->nc...")


def channels_behind(w: Writer, x: str) -> str:
    return w.op("Einsum", x, equation="nc...->n...c")


CONVERTERS = {
    "BiasAdd": Converter(bias_add),
    "BiasGelu": Converter(bias_gelu),
    "BiasSplitGelu": Converter(bias_split_gelu),
    "FastGelu": Converter(fast_gelu),
    "FusedConv": Converter(fused_conv),
    "FusedGemm": Converter(fused_gemm),
    "FusedMatMul": Converter(fused_matmul),
    "Gelu": Converter(gelu),
    "GemmFastGelu": Converter(gemm_fast_gelu),
    "NhwcConv": Converter(nhwc_conv),
    "QuickGelu": Converter(quick_gelu),
    "TransposeMatMul": Converter(fused_matmul),
}
