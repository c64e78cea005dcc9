"""Normalisations, with the sums and embeddings before them."""

from typing import Literal

import numpy as np

from clproof.reference.contrib.converter import Converter, Count, Results, Writer
from clproof.reference.contrib.fused import channels_behind, channels_first
from clproof.reference.errors import require

_EPSILON = 1e-12


def layer_norm(
    w: Writer, x: str, scale: str, bias: str | None, *, axis: int = -1, epsilon: float = 1e-5
) -> Results:
    outputs = 3 if any(w.outputs[1:3]) else 1
    return w.ops("LayerNormalization", outputs, x, scale, bias, axis=axis, epsilon=epsilon)


def simplified(w: Writer, x: str, scale: str, *, axis: int = -1, epsilon: float = 1e-5) -> str:
    return w.op("RMSNormalization", x, scale, axis=axis, epsilon=epsilon)


def skip_layer_norm(
    w: Writer,
    x: str,
    skip: str,
    gamma: str,
    beta: str | None,
    bias: str | None,
    *,
    epsilon: float = _EPSILON,
) -> Results:
    total = w.plus(w.plus(x, bias), skip)
    return *(*layer_norm(w, total, gamma, beta, epsilon=epsilon), None, None)[:3], total


def skip_simplified(
    w: Writer, x: str, skip: str, gamma: str, bias: str | None, *, epsilon: float = _EPSILON
) -> Results:
    total = w.plus(w.plus(x, bias), skip)
    return simplified(w, total, gamma, epsilon=epsilon), None, None, total


def _embedded(
    w: Writer, rows: list[str], gamma: str, beta: str, ids: str, mask: str | None, epsilon: float
) -> Results:
    """The normalised sum of `rows`, how many tokens of each sequence count, and the sum itself."""
    total = rows[0]
    for row in rows[1:]:
        total = w.plus(total, row)
    if mask:
        lengths = w.op(
            "ReduceSum", w.cast(w.op("Equal", mask, np.int32(1)), np.int32), [1], keepdims=0
        )
    else:
        lengths = w.op("Expand", np.int32(0), w.length(ids, 0))
    return w.op("LayerNormalization", total, gamma, beta, epsilon=epsilon), lengths, total


def embed_layer_norm(
    w: Writer,
    ids: str,
    segment_ids: str | None,
    words: str,
    positions: str,
    segments: str | None,
    gamma: str,
    beta: str,
    mask: str | None,
    position_ids: str | None,
    *,
    epsilon: float = _EPSILON,
    mask_index_type: Literal[0, 1] = 1,
) -> Results:
    """`mask_index_type` only says whether the second output is in use."""
    require(bool(segment_ids) == bool(segments), "segments need both ids and an embedding")
    tables = (words, positions, segments)
    indices = (ids, position_ids or w.counting(w.length(ids, 1)), segment_ids)
    rows = [w.op("Gather", table, at) for table, at in zip(tables, indices, strict=True) if table]
    return _embedded(w, rows, gamma, beta, ids, mask, epsilon)


def quantized_embed_layer_norm(
    w: Writer, ids: str, segment_ids: str | None, *rest: str | None, epsilon: float = _EPSILON
) -> Results:
    """`rest` has three embeddings, gamma, beta and the mask; then five scales and zero points."""
    require(len(rest) == 16, "it needs 18 inputs")
    indices = (ids, w.counting(w.length(ids, 1)), segment_ids, None, None)
    *rows, gamma, beta = (
        w.op("DequantizeLinear", w.op("Gather", table, at) if at else table, scale, zero)
        for table, at, scale, zero in zip(rest[:5], indices, rest[6:11], rest[11:], strict=True)
        if table
    )
    require(len(rows) == 2 + bool(segment_ids), "an embedding, gamma or beta is missing")
    return _embedded(w, rows, gamma, beta, ids, rest[5], epsilon)


def group_norm(
    w: Writer,
    x: str,
    gamma: str,
    beta: str,
    *,
    activation: Literal[0, 1],
    groups: Count,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> str:
    x = channels_first(w, x) if channels_last else x
    parameters = (w.like(each, x) for each in (gamma, beta))
    y = w.op("GroupNormalization", x, *parameters, num_groups=groups, epsilon=epsilon)
    y = w.op("Swish", y) if activation else y
    return channels_behind(w, y) if channels_last else y


def skip_group_norm(
    w: Writer,
    x: str,
    gamma: str,
    beta: str,
    skip: str,
    bias: str | None,
    *,
    activation: Literal[0, 1],
    groups: Count,
    epsilon: float = 1e-5,
) -> Results:
    """`skip` is like `x`, or has one number for each channel of each image."""
    skip = w.op("Reshape", skip, w.joined(w.length(x, 0), [-1], w.length(x, -1)))
    pixels = w.op("Reshape", x, w.joined([0, -1], w.length(x, -1)))
    total = w.op("Reshape", w.plus(w.plus(pixels, bias), skip), w.op("Shape", x))
    y = group_norm(w, total, gamma, beta, activation=activation, groups=groups, epsilon=epsilon)
    return y, total


_IN_FLOAT = {"stash_type": 1}
CONVERTERS = {
    "EmbedLayerNormalization": Converter(embed_layer_norm),
    "GroupNorm": Converter(group_norm),
    "LayerNormalization": Converter(layer_norm, _IN_FLOAT),
    "QEmbedLayerNormalization": Converter(quantized_embed_layer_norm),
    "SimplifiedLayerNormalization": Converter(simplified, _IN_FLOAT),
    "SkipGroupNorm": Converter(skip_group_norm, {"channels_last": 1}),
    "SkipLayerNormalization": Converter(skip_layer_norm),
    "SkipSimplifiedLayerNormalization": Converter(skip_simplified),
}
