"""A pointwise and a depthwise convolution, each with elementwise ops behind it."""

from typing import get_args

from hypothesis import strategies as st
from msgspec.structs import astuple, replace

from clproof.conformance.strategies.drawing import Drawer
from clproof.conformance.strategies.graphs import LINKS, GraphDrawer, Value, as_case
from clproof.engine.memory.guards import Guarding
from clproof.engine.memory.storage import FLOAT, Precision
from clproof.harness.cases.conv_pairs import PairsCase

_MAX_CHANNELS, _MAX_SIDE = 37, 44


@st.composite
def pair_cases(draw: st.DrawFn, precision: Precision) -> PairsCase:
    """Most run as one kernel, on any device. In the rest, something keeps the two apart."""
    d = Drawer(draw, FLOAT, precision, large=False)
    g = GraphDrawer(d)
    g.values = [x := Value("x", d.length(_MAX_CHANNELS))]
    channels = 1 + d.length(_MAX_CHANNELS)
    first = g.add("Conv", x.name, g.parameter(channels, x.channels, 1, 1), *_bias(g, channels))
    between = _linked(g, Value(first, channels))

    kernel, strides, dilations = ([d.integer(1, most) for _ in "hw"] for most in (5, 3, 2))
    # The padding lets the window fit an image of any size.
    spare = [
        (size - 1) * step + d.one_of([0, 0, 3])
        for size, step in zip(kernel, dilations, strict=True)
    ]
    before = [d.integer(0, total) for total in spare]
    pads = before + [total - n for total, n in zip(spare, before, strict=True)]
    second = g.add(
        "Conv", between.name, g.parameter(channels, 1, *kernel), *_bias(g, channels),
        group=channels, strides=strides, dilations=dilations, pads=pads,
    )  # fmt: skip
    _linked(g, Value(second, channels, ("filtered",)))
    case = as_case(g, precision, "buffer", 24, [1, 1, 2], longest=d.one_of([9, _MAX_SIDE]))
    # Only a guard shows a store past the last channel, and there are few cases.
    guarding = case.guarding or d.one_of([None, *get_args(Guarding)])
    return PairsCase(*astuple(replace(case, fusion=True, guarding=guarding)))


def _bias(g: GraphDrawer, channels: int) -> list[str]:
    return [g.parameter(channels)] if g.d.flag() else []


def _linked(g: GraphDrawer, x: Value) -> Value:
    g.values.append(x)
    for _ in range(g.d.integer(0, 2)):
        g.values.append(x := g.d.one_of(LINKS)(g, x))
    return x
