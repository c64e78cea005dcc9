"""Rotary position embeddings, which turn each pair of a head's numbers by an angle."""

import numpy as np

from clproof.reference.contrib.converter import Converter, Writer
from clproof.reference.errors import require


def rotated(w: Writer, x: str, cos: str, sin: str, interleaved: int) -> str:
    """Along the last axis. The angles broadcast, and what they do not cover stays as it is."""
    half = w.length(cos, -1)
    end = w.op("Add", half, half)
    spans = [([0], end, [2]), ([1], end, [2])] if interleaved else [([0], half), (half, end)]
    a, b = (w.op("Slice", x, start, stop, [-1], *step) for start, stop, *step in spans)
    turned = [
        w.op("Sub", w.op("Mul", a, cos), w.op("Mul", b, sin)),
        w.op("Add", w.op("Mul", b, cos), w.op("Mul", a, sin)),
    ]
    if interleaved:
        pairs = w.op("Concat", *(w.op("Unsqueeze", each, [-1]) for each in turned), axis=-1)
        turned = [w.op("Reshape", pairs, w.joined(w.op("Shape", x, end=-1), end), allowzero=1)]
    return w.op("Concat", *turned, w.op("Slice", x, end, w.length(x, -1), [-1]), axis=-1)


def rotary_embedding(
    w: Writer,
    x: str,
    position_ids: str,
    cos: str,
    sin: str,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> str:
    """The heads lie before the sequence or behind it, so `x` is seen with an axis for each."""
    before = w.op("ReduceProd", w.op("Shape", x, start=1, end=-2))
    steps, last = w.length(x, -2), w.length(x, -1)
    if rotary_embedding_dim:
        require(num_heads > 0, "rotary_embedding_dim needs num_heads")
        cos, sin = (w.op("Slice", t, [0], [rotary_embedding_dim // 2], [1]) for t in (cos, sin))
        size = w.op("Div", w.op("Mul", before, last), num_heads)
    else:
        size = w.op("Mul", w.length(cos, 1), 2)
    # A single position is that of the first step.
    single = w.cast(w.op("Equal", w.op("Size", position_ids), 1), np.int64)
    positions = w.op("Add", position_ids, w.op("Mul", w.counting(steps), single))
    positions = w.op("Reshape", positions, w.joined([-1, 1], steps, [1]))
    view = w.op("Reshape", x, w.joined([0], before, steps, [-1], size))
    cos, sin = (w.op("Gather", table, positions) for table in (cos, sin))
    return w.op("Reshape", rotated(w, view, cos, sin, interleaved), w.op("Shape", x))


CONVERTERS = {
    "RotaryEmbedding": Converter(rotary_embedding, {"is_packed_batching": 0, "scale": 1.0})
}
