"""Normalisations, as they are at inference."""

from clproof.reference.readers.paddle.converter import converts
from clproof.reference.readers.paddle.ops.movement import channels_back, channels_first, is_last
from clproof.reference.readers.paddle.tensor import Tensor

_LAYOUT = {"data_format": "data_layout"}


def _affine(x: Tensor, scale: Tensor | None, bias: Tensor | None) -> list[Tensor]:
    return [x.like(given or x.like(n).expand(x.size(1))) for given, n in ((scale, 1), (bias, 0))]


@converts("batch_norm sync_batch_norm", "X Mean Variance Scale Bias", "Y", **_LAYOUT)
def batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    *,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
) -> Tensor:
    first = channels_first(x, data_format)
    statistics = (*_affine(first, scale, bias), x.like(mean), x.like(variance))
    y = first.op("BatchNormalization", *statistics, epsilon=epsilon)
    return channels_back(y, x.rank, data_format)


@converts("instance_norm", "X Scale Bias", "Y")
def instance_norm(
    x: Tensor, scale: Tensor | None, bias: Tensor | None, *, epsilon: float
) -> Tensor:
    return x.op("InstanceNormalization", *_affine(x, scale, bias), epsilon=epsilon)


@converts("group_norm", "X Scale Bias", "Y", **_LAYOUT)
def group_norm(
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    *,
    epsilon: float,
    groups: int,
    data_format: str = "NCHW",
) -> Tensor:
    first = channels_first(x, data_format)
    affine = _affine(first, scale, bias)
    y = first.op("GroupNormalization", *affine, epsilon=epsilon, num_groups=groups)
    return channels_back(y, x.rank, data_format)


@converts("layer_norm", "X Scale Bias", "Y")
def layer_norm(
    x: Tensor, scale: Tensor | None, bias: Tensor | None, *, epsilon: float, begin_norm_axis: int
) -> Tensor:
    """Paddle keeps the scale and the bias flat."""
    axis = x.axis(begin_norm_axis)
    affine = [x.like(scale or x.like(1).expand(x.sizes(axis))), bias and x.like(bias)]
    if axis < x.rank - 1:
        affine = [each and each.reshape(x.sizes(axis)) for each in affine]
    return x.op("LayerNormalization", *affine, axis=axis, epsilon=epsilon)


@converts("affine_channel", "X Scale Bias", **_LAYOUT)
def affine_channel(x: Tensor, scale: Tensor, bias: Tensor, *, data_format: str = "NCHW") -> Tensor:
    trailing = range(1, 1 if is_last(data_format) else x.rank - 1)
    return x * scale.unsqueeze(*trailing) + bias.unsqueeze(*trailing)


@converts("norm", "X", "Out Norm")
def l2_normalize(x: Tensor, *, axis: int, epsilon: float) -> tuple[Tensor, Tensor]:
    norm = (x.reduce("SumSquare", axis, keep=True) + epsilon).op("Sqrt")
    return x / norm, norm


@converts("lrn")
def local_response_norm(
    x: Tensor, *, n: int, k: float, alpha: float, beta: float, data_format: str = "NCHW"
) -> Tensor:
    y = channels_first(x, data_format).op("LRN", size=n, bias=k, alpha=alpha * n, beta=beta)
    return channels_back(y, x.rank, data_format)
