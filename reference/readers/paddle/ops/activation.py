"""Activations."""

from clproof.reference.readers.paddle.converter import Node, converts
from clproof.reference.readers.paddle.tensor import Tensor


@converts("relu6")
def relu6(x: Tensor, *, threshold: float = 6) -> Tensor:
    return x.clip(0, threshold)


@converts("hardtanh/brelu")
def hard_tanh(x: Tensor, *, t_min: float = 0, t_max: float = 24) -> Tensor:
    return x.clip(t_min, t_max)


@converts("leaky_relu", negative_slope="alpha")
def leaky_relu(x: Tensor, *, negative_slope: float) -> Tensor:
    return x.op("LeakyRelu", alpha=negative_slope)


@converts("prelu", "X Alpha")
def prelu(x: Tensor, alpha: Tensor, *, mode: str, data_format: str = "NCHW") -> Tensor:
    if mode == "element":
        return x.binary("PRelu", alpha)
    trailing = x.rank - 2 if mode == "channel" and data_format.startswith("NC") else 0
    return x.binary("PRelu", alpha.reshape(-1, [1] * trailing))


@converts("elu celu")
def elu(node: Node, x: Tensor, *, alpha: float) -> Tensor:
    return x.op(node.type.title(), alpha=alpha)


@converts("selu")
def selu(x: Tensor, *, scale: float, alpha: float) -> Tensor:
    return x.op("Selu", gamma=scale, alpha=alpha)


@converts("gelu")
def gelu(x: Tensor, *, approximate: bool = False) -> Tensor:
    return x.op("Gelu", approximate="tanh" if approximate else "none")


@converts("hardsigmoid/hard_sigmoid")
def hard_sigmoid(x: Tensor, *, slope: float = 0.2, offset: float = 0.5) -> Tensor:
    return x.op("HardSigmoid", alpha=slope, beta=offset)


@converts("hardswish/hard_swish")
def hard_swish(x: Tensor, *, threshold: float = 6, scale: float = 6, offset: float = 3) -> Tensor:
    if (threshold, scale, offset) == (6, 6, 3):
        return x.op("HardSwish")
    return x * (x + offset).clip(0, threshold) / scale


@converts("swish silu")
def swish(x: Tensor, *, beta: float = 1) -> Tensor:
    return x * (x if beta == 1 else x * beta).op("Sigmoid")


@converts("swiglu/", "X Y")
def swiglu(x: Tensor, y: Tensor | None) -> Tensor:
    gate, value = (x, y) if y else x.split(-1, 2)
    return swish(gate) * value


@converts("mish")
def mish(x: Tensor) -> Tensor:
    return x.op("Mish")


@converts("softplus")
def softplus(x: Tensor, *, beta: float = 1, threshold: float = 20) -> Tensor:
    # From the default threshold on, the two sides are the same float.
    if beta == 1 and threshold >= 20:
        return x.op("Softplus")
    scaled = x * beta
    return (scaled > threshold).where(x, scaled.op("Softplus") / beta)


@converts("logsigmoid")
def log_sigmoid(x: Tensor) -> Tensor:
    return x.op("Neg").op("Softplus").op("Neg")


@converts("softshrink", threshold="lambda")
def soft_shrink(x: Tensor, *, threshold: float) -> Tensor:
    return x.op("Shrink", lambd=threshold, bias=threshold)


@converts("hardshrink/hard_shrink")
def hard_shrink(x: Tensor, *, threshold: float) -> Tensor:
    return x.op("Shrink", lambd=threshold)


@converts("tanh_shrink")
def tanh_shrink(x: Tensor) -> Tensor:
    return x - x.op("Tanh")


@converts("stanh")
def scaled_tanh(x: Tensor, *, scale_a: float, scale_b: float) -> Tensor:
    return (x * scale_a).op("Tanh") * scale_b


@converts("thresholded_relu")
def thresholded_relu(x: Tensor, *, threshold: float, value: float = 0) -> Tensor:
    return (x > threshold).where(x, value)


@converts("maxout")
def maxout(x: Tensor, *, groups: int, axis: int = 1) -> Tensor:
    axis = x.axis(axis)
    grouped = x.reshape(x.sizes(0, axis), -1, groups, x.sizes(axis + 1))
    return grouped.reduce("Max", axis + 1)


@converts("softmax log_softmax")
def softmax(node: Node, x: Tensor, *, axis: int = -1) -> Tensor:
    return x.op("Softmax" if node.type == "softmax" else "LogSoftmax", axis=axis)


@converts("dropout", "X _ dropout_prob", mode="dropout_implementation")
def dropout(x: Tensor, p: float, *, mode: str = "downgrade_in_infer") -> Tensor:
    return x if mode == "upscale_in_train" or not p else x * (1 - p)


@converts("cross_entropy_with_softmax/softmax_with_cross_entropy", "Logits Label", "Softmax Loss")
def cross_entropy(
    x: Tensor,
    label: Tensor,
    *,
    soft_label: bool,
    ignore_index: int,
    axis: int = -1,
    use_softmax: bool = True,
) -> tuple[Tensor, Tensor]:
    logs = x.op("LogSoftmax", axis=axis) if use_softmax else x.op("Log")
    if soft_label:
        picked = (logs * label).reduce("Sum", axis, keep=True)
    else:
        ignored = label.compare("Equal", ignore_index)
        picked = ignored.where(0, logs.op("GatherElements", ignored.where(0, label), axis=axis))
    return logs.op("Exp"), picked.op("Neg")
