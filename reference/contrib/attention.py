"""Attention. Queries, keys and values have four axes here: batch, head, step and number."""

import numpy as np

from clproof.reference.contrib.converter import Converter, Count, Results, Writer, refuse_inputs
from clproof.reference.contrib.quantized import integer_to_float
from clproof.reference.contrib.rotary import rotated
from clproof.reference.errors import UnsupportedError, require

_MASKED = -10000.0
_ALL = np.iinfo(np.int64).max


def _heads(w: Writer, x: str, count: int) -> str:
    return w.op("Transpose", w.op("Reshape", x, [0, 0, count, -1]), perm=[0, 2, 1, 3])


def _scores(w: Writer, q: str, k: str, scale: float, heads: int, kv_heads: int) -> str:
    """Queries are scaled first, which keeps their products inside half's range."""
    size = w.cast(w.length(q, -1), np.float32)
    q = w.op("Mul", q, w.like(scale or w.op("Reciprocal", w.op("Sqrt", size)), q))
    return _by_groups(w, q, w.op("Transpose", k, perm=[0, 1, 3, 2]), heads, kv_heads)


def _by_groups(w: Writer, a: str, b: str, heads: int, kv_heads: int) -> str:
    """The heads of `a` that share one of `b` are taken as more rows, so `b` is not copied."""
    if heads == kv_heads:
        return w.op("MatMul", a, b)
    product = w.op("MatMul", w.op("Reshape", a, [0, kv_heads, -1, 0]), b)
    return w.op("Reshape", product, [0, heads, -1, 0])


def _mixed(w: Writer, weights: str, v: str, heads: int, kv_heads: int) -> str:
    y = _by_groups(w, weights, v, heads, kv_heads)
    return w.op("Reshape", w.op("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, -1])


def _only(w: Writer, seen: str, scores: str) -> str:
    return w.op("Where", seen, scores, w.like(-np.inf, scores))


def _unpadded(w: Writer, mask: str, batch: str, keys: str) -> str:
    """Where a key counts. The mask's rank is not known yet, so one formula serves all.

    A vector has each sequence's end, and then perhaps each one's start. Any other mask is
    positive where a key counts, which makes it an end for keys that are all at position 0.
    """
    matrix = w.op("Slice", w.joined([1, 1], w.op("Shape", mask, start=1)), [-2], [_ALL])
    parts = w.op("Reshape", mask, w.joined([-1], batch, [1], matrix))
    is_vector, has_starts = (
        w.cast(w.op("Equal", count, wanted), np.int32)
        for count, wanted in ((w.op("Size", w.op("Shape", mask)), 1), (w.length(parts, 0), 2))
    )
    at = w.op("Mul", w.cast(keys, np.int32), is_vector)
    starts = w.op("Mul", w.op("Gather", parts, -1), has_starts)
    before_end = w.op("Less", at, w.op("Gather", parts, 0))
    return w.op("And", before_end, w.op("GreaterOrEqual", at, starts))


def _attended(
    w: Writer,
    qkv: list[str],
    heads: int,
    mask: str | None,
    bias: str | None,
    scale: float,
    masked: float,
    causal: int,
) -> str:
    q, k, v = qkv
    scores = w.plus(_scores(w, q, k, scale, heads, heads), bias)
    keys = w.counting(w.length(k, 2))
    if mask:
        counts = _unpadded(w, mask, w.length(q, 0), keys)
        scores = w.plus(scores, w.op("Where", counts, w.like(0.0, q), w.like(masked, q)))
    if causal:
        past = w.op("Sub", w.length(k, 2), w.length(q, 2))
        own = w.op("Unsqueeze", w.op("Add", w.counting(w.length(q, 2)), past), [1])
        scores = _only(w, w.op("LessOrEqual", keys, own), scores)
    return _mixed(w, w.op("Softmax", scores), v, heads, heads)


def _from_projections(
    w: Writer, projected: str, sizes: list[int] | None, heads: int, past: str | None
) -> tuple[list[str], str]:
    """Also the keys and values in one tensor, as `past` has them."""
    require(sizes is None or len(sizes) == 3, "qkv_hidden_sizes must be three numbers")
    parts = w.ops("Split", 3, projected, sizes, axis=-1, num_outputs=None if sizes else 3)
    q, *kv = (_heads(w, part, heads) for part in parts)
    if past:
        kv = [w.op("Concat", w.op("Gather", past, i), x, axis=2) for i, x in enumerate(kv)]
    return [q, *kv], w.op("Concat", *(w.op("Unsqueeze", x, [0]) for x in kv), axis=0)


def attention(
    w: Writer,
    x: str,
    weights: str,
    bias: str | None,
    mask: str | None,
    past: str | None,
    attention_bias: str | None,
    past_sequence_length: str | None,
    *,
    num_heads: Count,
    mask_filter_value: float = _MASKED,
    qkv_hidden_sizes: list[Count] | None = None,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> Results:
    refuse_inputs(past_sequence_length=past_sequence_length)
    projected = w.plus(w.op("MatMul", x, weights), bias)
    qkv, present = _from_projections(w, projected, qkv_hidden_sizes, num_heads, past)
    y = _attended(w, qkv, num_heads, mask, attention_bias, scale, mask_filter_value, unidirectional)
    return y, present


def quantized_attention(
    w: Writer,
    x: str,
    weights: str,
    bias: str,
    x_scale: str,
    weight_scale: str,
    mask: str | None,
    x_zero: str | None,
    weight_zero: str | None,
    past: str | None,
    *,
    num_heads: Count,
    mask_filter_value: float = _MASKED,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> Results:
    projected = integer_to_float(w, x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    qkv, present = _from_projections(w, projected, None, num_heads, past)
    y = _attended(w, qkv, num_heads, mask, None, scale, mask_filter_value, unidirectional)
    return y, present


def _heads_unless_split(w: Writer, x: str, count: int) -> str:
    """The keys and values of cross-attention may come with their heads before the steps."""
    before = w.op("ReduceProd", w.op("Shape", x, start=1, end=-2))
    steps = w.length(x, -2)
    view = w.op("Reshape", x, w.joined([0], before, steps, w.op("Div", count, before), [-1]))
    moved = w.op("Transpose", view, perm=[0, 1, 3, 2, 4])
    return w.op("Reshape", moved, w.joined([0, count], steps, [-1]))


def multi_head(
    w: Writer,
    query: str,
    key: str | None,
    value: str | None,
    bias: str | None,
    mask: str | None,
    attention_bias: str | None,
    past_key: str | None,
    past_value: str | None,
    past_sequence_length: str | None,
    cache_indirection: str | None,
    *,
    num_heads: Count,
    mask_filter_value: float = _MASKED,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> Results:
    refuse_inputs(past_sequence_length=past_sequence_length, cache_indirection=cache_indirection)
    require(bool(past_key) == bool(past_value), "past_key and past_value go together")

    def unpacked(x: str, count: int) -> list[str]:
        parts = (w.op("Gather", x, i, axis=3) for i in range(count))
        return [w.op("Transpose", part, perm=[0, 2, 1, 3]) for part in parts]

    if key and value:
        qkv = [_heads(w, query, num_heads)]
        qkv += [_heads_unless_split(w, x, num_heads) for x in (key, value)]
    else:
        qkv = [_heads(w, query, num_heads), *unpacked(key, 2)] if key else unpacked(query, 3)
    if bias:
        sizes = w.op("Mul", w.joined(*(w.length(x, -1) for x in qkv)), num_heads)
        biases = w.ops("Split", 3, bias, sizes)
        if key and value:
            # Those that come split are from a cache, and have their bias already.
            is_raw = w.op("Equal", w.op("Size", w.op("Shape", key)), 3)
            biases[1:] = (w.op("Where", is_raw, b, w.like(0.0, bias)) for b in biases[1:])
        biases = [w.op("Reshape", b, [num_heads, 1, -1]) for b in biases]
        qkv = [w.plus(x, b) for x, b in zip(qkv, biases, strict=True)]
    if past_key:
        pairs = zip((past_key, past_value), qkv[1:], strict=True)
        qkv[1:] = [w.op("Concat", past, new, axis=2) for past, new in pairs]
    y = _attended(w, qkv, num_heads, mask, attention_bias, scale, mask_filter_value, unidirectional)
    return y, *qkv[1:]


def _padded(w: Writer, x: str, axis: int, length: str) -> str:
    pads = w.joined([0], w.op("Sub", length, w.length(x, axis)))
    return w.op("Pad", x, pads, None, [axis])


def _softmax_with_sink(w: Writer, scores: str, sink: str) -> str:
    """A further score takes its share of the weight, and has no value."""
    shape = w.joined(w.op("Shape", scores, end=-1), [1])
    column = w.op("Expand", w.op("Reshape", sink, [-1, 1, 1]), shape)
    return w.op("Slice", w.op("Softmax", w.op("Concat", scores, column, axis=-1)), [0], [-1], [-1])


def grouped_query(
    w: Writer,
    query: str,
    key: str | None,
    value: str | None,
    past_key: str | None,
    past_value: str | None,
    seqlens_k: str,
    total_sequence_length: str,
    cos_cache: str | None,
    sin_cache: str | None,
    position_ids: str | None,
    attention_bias: str | None,
    head_sink: str | None,
    k_scale: str | None,
    v_scale: str | None,
    q_norm_weight: str | None,
    k_norm_weight: str | None,
    query_seqlens: str | None,
    *,
    num_heads: Count,
    kv_num_heads: Count,
    do_rotary: int = 0,
    local_window_size: int = -1,
    qk_norm_epsilon: float = 1e-6,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
) -> Results:
    """`seqlens_k` has the last position of each sequence. A cache may be longer than that."""
    refuse_inputs(k_scale=k_scale, v_scale=v_scale, query_seqlens=query_seqlens)
    require(num_heads % kv_num_heads == 0, "num_heads is no multiple of kv_num_heads")
    require(bool(key) == bool(value), "key and value go together")
    require(bool(past_key) == bool(past_value), "past_key and past_value go together")
    if not local_window_size:
        raise UnsupportedError("clproof does not implement its local_window_size=0")
    counts = [num_heads, kv_num_heads, kv_num_heads]
    if key and value:
        q, k, v = (_heads(w, x, n) for x, n in zip((query, key, value), counts, strict=True))
    else:
        q, k, v = w.ops("Split", 3, _heads(w, query, sum(counts)), counts, axis=1)
    q, k = (
        w.op("RMSNormalization", x, weight, epsilon=qk_norm_epsilon) if weight else x
        for x, weight in ((q, q_norm_weight), (k, k_norm_weight))
    )

    steps = w.length(query, 1)
    ends = w.op("Add", w.cast(w.op("Reshape", seqlens_k, [-1, 1, 1]), np.int64), 1)
    # Only a first prompt is padded, so a sequence that is shorter than the step has no past.
    starts = w.op("Max", w.op("Sub", ends, steps), 0)
    positions = w.op("Add", starts, w.counting(steps))
    if do_rotary:
        require(cos_cache and sin_cache, "do_rotary needs cos_cache and sin_cache")
        at = w.op("Unsqueeze", position_ids, [1]) if position_ids else positions
        cos, sin = (w.op("Gather", table, at) for table in (cos_cache, sin_cache))
        q, k = (rotated(w, x, cos, sin, rotary_interleaved) for x in (q, k))

    total = w.cast(w.op("Reshape", total_sequence_length, [1]), np.int64)
    room = w.op("Max", total, w.length(past_key, 2)) if past_key else total
    keys = w.counting(room)
    filled = w.op("Unsqueeze", w.op("Less", keys, ends), [-1])

    def cached(past: str | None, new: str) -> str:
        cache = _padded(w, past or new, 2, room)
        cache = w.op("TensorScatter", cache, new, w.op("Reshape", starts, [-1]), axis=2)
        # What lies behind a sequence's end may be NaN, which a weight of zero would let in.
        return w.op("Where", filled, cache, w.like(0.0, new))

    k, v = cached(past_key, k), cached(past_value, v)
    scores = _scores(w, q, k, scale, num_heads, kv_num_heads)
    if softcap > 0:
        scores = w.times(w.op("Tanh", w.times(scores, 1 / softcap, q)), softcap, q)
    if attention_bias:
        scores = w.plus(scores, _padded(w, attention_bias, 3, room))
    own = w.op("Unsqueeze", positions, [-1])
    seen = w.op("LessOrEqual", keys, own)
    if local_window_size > 0:
        seen = w.op("And", seen, w.op("Greater", keys, w.op("Sub", own, local_window_size)))
    scores = _only(w, seen, scores)
    if head_sink or smooth_softmax == 1:
        weights = _softmax_with_sink(w, scores, head_sink or w.like(0.0, q))
    else:
        weights = w.op("Softmax", scores)
    return _mixed(w, weights, v, num_heads, kv_num_heads), k, v


_PLAIN = {"do_rotary": 0, "past_present_share_buffer": 0, "rotary_embedding_dim": 0}
_PLAIN_CACHE = {"k_quant_type": "NONE", "v_quant_type": "NONE", "kv_cache_bit_width": 0}
CONVERTERS = {
    "Attention": Converter(attention, _PLAIN),
    "GroupQueryAttention": Converter(
        grouped_query, {**_PLAIN_CACHE, "causal": 1, "qk_output": 0, "sliding_window_cache": 0}
    ),
    "MultiHeadAttention": Converter(multi_head),
    "QAttention": Converter(quantized_attention, _PLAIN),
}
