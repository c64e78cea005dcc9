"""Decoders of a few alike layers, run with a key-value cache that changes its length.

Their normalisation, rotary positions and attention are spelt out in the ways of exporters.
Sometimes one is not quite that, and must not be fused.
"""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from clproof.conformance.strategies.drawing import NEWEST_OPSET, Drawer
from clproof.conformance.strategies.graphs import GraphDrawer
from clproof.engine.memory.guards import Guarding
from clproof.engine.memory.storage import FLOAT, Precision
from clproof.harness.cases.graph import GraphCase
from clproof.reference.shapes import Array

_FLAWS = ["power", "mean", "halves", "sign", "softmax", "divisor"]
_SMALL = 8
_SWAP, _TURN = [0, 2, 1, 3], [0, 1, 3, 2]


@dataclass(frozen=True)
class _Style:
    """What the layers have in common."""

    heads: int
    size: int
    v_size: int
    norm: str
    rotary: str
    by_halves: bool
    grouped: bool
    """Whether all heads share their keys and values, and are rows of the two products."""
    scale: str
    where: str
    adds: bool
    casts: bool
    flaw: str

    @property
    def kv_heads(self) -> int:
        return 1 if self.grouped else self.heads


class _Decoder:
    def __init__(self, d: Drawer, most: int) -> None:
        self.g, size = GraphDrawer(d), 2 * d.length(most // 2)
        self.width = d.length(most) + 1024 * (most > _SMALL and d.rarely(6))
        self.style = _Style(
            heads=d.integer(1, 3),
            size=size,
            v_size=size if d.flag() else d.length(most ** (1 + (self.width < 9))),
            norm=d.one_of(["Div", "Reciprocal", "inverse", "product"]),
            rotary=d.one_of(["Slice", "Slice", "Split", ""]),
            by_halves=d.rarely(3),
            grouped=d.rarely(),
            scale=d.one_of(["Mul", "Div", "before", "turned", "query", "key", ""]),
            where=d.one_of(["", "keeps", "fills"]),
            adds=d.flag(),
            casts=d.rarely(),
            flaw=d.one_of(_FLAWS) if d.rarely() else "",
        )

    def number(self, value: float) -> str:
        return self.g.constant(np.array(value, FLOAT))

    def length(self, x: str, axis: int) -> str:
        return self.g.add("Gather", self.g.add("Shape", x), self.g.constant(np.array(axis)))

    def cast(self, x: str) -> str:
        return self.g.add("Cast", x, to=TensorProto.FLOAT) if self.style.casts else x

    def projected(self, x: str, terms: int, columns: int) -> str:
        weights = self.g.d.uniform((terms, columns)) - 0.5
        return self.g.add("MatMul", x, self.g.constant((3 * weights / terms**0.5).astype(FLOAT)))

    def normalised(self, x: str) -> str:
        g, style = self.g, self.style
        exponent = self.number(4 if style.flaw == "power" else 2)
        squares = g.add("Mul", x, x) if style.norm == "product" else g.add("Pow", x, exponent)
        mean = g.add("ReduceMean", squares, g.whole(1 if style.flaw == "mean" else -1))
        root = g.add("Sqrt", g.add("Add", mean, self.number(1 / 64)))
        if style.norm == "Div":
            return g.add("Div", x, root)
        one = [self.number(1)] * (style.norm != "Reciprocal")
        y = g.add("Mul", x, g.add("Div" if one else "Reciprocal", *one, root))
        return g.add("Mul", g.constant(g.d.tensor((self.width,))), self.cast(y))

    def rotated(self, x: str, cos: str, sin: str) -> str:
        g, style = self.g, self.style
        if not style.rotary:
            return x
        middle = style.size // 2 + (style.flaw == "halves")
        if style.rotary == "Split":
            halves = [name := g.add("Split", x, g.whole(middle, style.size - middle), axis=3)]
            halves.append(f"{name}b")
            g.nodes[-1].output.append(halves[1])
        else:
            spans = (0, middle), (middle, style.size)
            halves = [g.add("Slice", x, *map(g.whole, (*span, -1))) for span in spans]
        first, second = halves[:: -1 if style.flaw == "sign" else 1]
        if style.by_halves and style.flaw != "halves":
            c, s = (g.add("Slice", y, *map(g.whole, (0, middle, -1))) for y in (cos, sin))
            low = g.add("Sub", g.add("Mul", first, c), g.add("Mul", second, s))
            high = g.add("Add", g.add("Mul", s, first), g.add("Mul", second, c))
            return g.add("Concat", low, high, axis=3)
        turned = g.add("Concat", g.add("Neg", second), first, axis=-1)
        return g.add("Add", g.add("Mul", x, cos), g.add("Mul", turned, sin))

    def attended(self, q: str, k: str, v: str, seen: str) -> str:
        g, style, factor = self.g, self.style, self.number(0.375)
        total = g.add("Shape", k, start=2, end=3)
        q = g.add("Reshape", q, g.whole(0, 1, -1, 0)) if style.grouped else q
        q = g.add("Mul", q, factor) if style.scale in ("before", "turned", "query") else q
        k = g.add("Mul", factor, k) if style.scale in ("before", "key") else k
        k = g.add("Transpose", k, perm=_TURN)
        scores = g.add("MatMul", q, g.add("Mul", k, factor) if style.scale == "turned" else k)
        scores = (
            g.add("Reshape", scores, g.whole(0, style.heads, -1, 0)) if style.grouped else scores
        )
        if style.scale in ("Mul", "Div"):
            operands = [scores, self.number(3 if style.scale == "Div" else 0.3)]
            scores = g.add(style.scale, *operands[:: -1 if style.flaw == "divisor" else 1])
        if style.where == "keeps":
            scores = g.add("Where", seen, scores, self.number(-np.inf))
        elif style.where:
            scores = g.add("Where", g.add("Not", seen), self.number(-2), scores)
        if style.adds:
            scores = g.add("Add", g.add("Slice", "mask", g.whole(0), total, g.whole(3)), scores)
        weights = g.add("Softmax", scores, axis=1 if style.flaw == "softmax" else -1)
        if not style.grouped:
            return g.add("MatMul", self.cast(weights), v)
        y = g.add("MatMul", g.add("Reshape", weights, g.whole(0, 1, -1, 0)), v)
        return g.add("Reshape", y, g.whole(0, style.heads, -1, 0))

    def layers(self, count: int, longest: int) -> list[str]:
        """The outputs. The inputs are x, mask, and each layer's past keys and values."""
        g, style, x, outputs = self.g, self.style, "x", []
        zero, one, past = *(g.constant(np.array(n)) for n in (0, 1)), self.length("k0", 2)
        total = g.add("Add", past, self.length(x, 1))
        positions = g.add("Range", past, total, one)
        tables = (g.constant((g.d.uniform((longest, style.size))).astype(FLOAT)) for _ in "cs")
        cos, sin = (g.add("Gather", table, positions) for table in tables)
        own = g.add("Unsqueeze", positions, g.whole(1))
        seen = g.add("LessOrEqual", g.add("Range", zero, total, one), own)
        for layer in range(count):
            h, qkv = self.normalised(x), []
            heads = style.heads, style.kv_heads, style.kv_heads
            for number, size in zip(heads, (style.size, style.size, style.v_size), strict=True):
                y = self.projected(h, self.width, number * size)
                qkv.append(
                    g.add("Transpose", g.add("Reshape", y, g.whole(0, 0, -1, size)), perm=_SWAP)
                )
            q, k = (self.rotated(y, cos, sin) for y in qkv[:2])
            outputs += [
                g.add("Concat", f"{n}{layer}", y, axis=2) for n, y in (("k", k), ("v", qkv[2]))
            ]
            y = g.add("Transpose", self.attended(q, outputs[-2], outputs[-1], seen), perm=_SWAP)
            y = g.add("Reshape", y, g.whole(0, 0, -1))
            x = g.add("Add", x, self.projected(y, style.heads * style.v_size, self.width))
        return [x, *outputs]


@st.composite
def decoder_cases(draw: st.DrawFn, precision: Precision, small: bool = False) -> GraphCase:
    """A `small` one suits Oclgrind."""
    d = Drawer(draw, FLOAT, precision, large=False)
    most, layers = (_SMALL, 1) if small else (40, d.one_of([2, 1, 3]))
    decoder, series = _Decoder(d, most), _series(d, most)
    g, style, longest = decoder.g, decoder.style, max(steps + past for _, steps, past in series)
    outputs = decoder.layers(layers, longest)
    mask_heads = d.one_of([1, style.heads])

    def shapes(batch: Any, steps: Any, past: Any) -> dict[str, tuple[Any, ...]]:
        own = {"x": (batch, steps, decoder.width), "mask": (batch, mask_heads, steps, longest)}
        for name, size in (("k", style.size), ("v", style.v_size)):
            own |= {f"{name}{i}": (batch, style.kv_heads, past, size) for i in range(layers)}
        return own

    def feeds(*lengths: int) -> dict[str, Array]:
        return {name: d.tensor(shape) for name, shape in shapes(*lengths).items()}

    declared = shapes("batch", "steps", "past").items()
    graph = helper.make_graph(
        g.nodes,
        "decoder",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, dims) for name, dims in declared],
        list(map(helper.make_empty_tensor_value_info, outputs)),
        [numpy_helper.from_array(array, name) for name, array in g.constants.items()],
    )
    opsets = [helper.make_opsetid("", NEWEST_OPSET)]
    return GraphCase.of(
        helper.make_model(graph, opset_imports=opsets, ir_version=10),
        *(feeds(*lengths) for lengths in series),
        precision=precision,
        guarding=d.one_of(get_args(Guarding)) if d.rarely(3) else None,
    )


def _series(d: Drawer, most: int) -> list[tuple[int, int, int]]:
    """Each run's batch, steps and past. Mostly the cache grows by the last run's steps."""
    series = [(d.integer(1, 2), d.one_of([1, 1, 2, 4, 5]), d.length_or_zero(most))]
    for _ in range(d.integer(1, 2)):
        batch, steps, past = series[-1]
        past = d.length(8 * most) if d.rarely() else past + steps
        series.append(
            (3 - batch if d.rarely(8) else batch, d.one_of([steps, steps, steps, 1]), past)
        )
    return series
