"""Launch kernels/conv_pair.cl: a pointwise convolution with the depthwise one that follows it."""

from dataclasses import dataclass
from math import prod

import numpy as np

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.launch.epilogue import Depthwise, Epilogue
from clproof.engine.launch.geometry import quads
from clproof.engine.memory.storage import FLOAT, NATIVE
from clproof.reference import ModelError
from clproof.reference.ops.conv import conv_window
from clproof.reference.shapes import Shape
from clproof.reference.window import Window

_GROUP_SIZES, _LOCAL_QUADS = (256, 32), 1536
# Past so many products for each compute unit, the better GEMM in tiles is worth a launch.
_MAX_PRODUCTS = 1 << 19
# The kernel multiplies a window's numbers in 32 bits.
_MAX_NUMBER = 1 << 14


@dataclass(frozen=True)
class _Sizes:
    batch: int
    inputs: int
    channels: int
    window: Window

    def groups(self, part: Shape) -> int:
        down = -(-self.window.positions[0] // part[1])
        return self.batch * -(-quads(self.channels) // part[0]) * down

    def between(self, part: Shape) -> int:
        """The most vectors that a work-group's first convolution makes."""
        w = self.window
        rows = (part[1] - 1) * w.strides[0] + (w.kernel[0] - 1) * w.dilations[0] + 1
        return part[0] * min(rows, w.image[0]) * w.image[1]

    def fits(self, part: Shape) -> bool:
        weights = part[0] * (2 + prod(self.window.kernel) + self.inputs)
        return weights + self.between(part) <= _LOCAL_QUADS


def launch_pair(builder: Builder, x: Operand, w: Operand, bias: Operand | None) -> Operand | None:
    """The second convolution's result, if the chain has one and it can run with the first."""
    chain, fetch, device = builder.chain, builder.fetch, builder.runtime.device
    if not (chain and (second := chain.depthwise) and fetch) or builder.precision == NATIVE:
        return None
    between = (x.shape[0], w.shape[0], *x.shape[2:])
    small = prod(between) * x.shape[1] <= _MAX_PRODUCTS * device.compute_units
    if not (second.always or (small and device.kind != "cpu")):
        return None
    if not (x.size and (window := _window(second, between))):
        return None
    sizes = _Sizes(x.shape[0], x.shape[1], w.shape[0], window)
    shape = (*between[:2], *window.positions)
    if not (parts := _parts(sizes)) or 4 * FLOAT.itemsize * _LOCAL_QUADS > device.local_memory:
        return None
    first = chain.take(between, x.storage, 1, beside=False) or Epilogue()
    builder = builder.using("conv_pair")
    usable = (n for n in _GROUP_SIZES if builder.fits("conv_pair", x.storage, n, _defines(n)))
    if len(chain.taken) < len(chain.links) or not (group := next(usable, 0)):
        return None
    both = first.followed_by(second.chain.take(shape, x.storage, 1, beside=False) or Epilogue())
    chain.taken = (*chain.links, second.node, *second.chain.taken)

    part = min(parts, key=lambda part: _cost(sizes, part, group, device.compute_units))
    second_w, second_bias = (fetch(n) if n else None for n in (*second.node.inputs[1:], "")[:2])
    assert second_w
    y = builder.output(shape, x.storage)
    zeros = builder.constant(np.zeros(sizes.channels), x.storage)
    builder.ending_in(both).launch_groups(
        "conv_pair", x.storage, sizes.groups(part), group,
        x, w, bias or zeros, second_w, second_bias or zeros, y, sizes.inputs, sizes.channels, part,
        window.image + window.positions, window.kernel + window.before,
        window.strides + window.dilations, len(first.program),
        defines=_defines(group),
    )  # fmt: skip
    return y


def _window(second: Depthwise, x: Shape) -> Window | None:
    """None if it is not depthwise in two dimensions. An invalid node is refused by itself."""
    w, bias = (*second.weights, None)[:2]
    if len(x) != 4 or not w or w[:2] != (x[1], 1):
        return None
    try:
        window = conv_window(x, w, bias, **second.node.attributes)
    except ModelError:
        return None
    numbers = [abs(n) for each in vars(window).values() for n in each]
    return window if prod(window.positions) and max(numbers) <= _MAX_NUMBER else None


def _defines(group: int) -> dict[str, object]:
    return {"ITEMS": group, "LOCAL_QUADS": _LOCAL_QUADS, "FUSED": 1}


def _parts(sizes: _Sizes) -> list[Shape]:
    """The quads of channels and the rows that a work-group could take."""
    height = sizes.window.positions[0]
    bands = sorted({-(-height // count) for count in range(1, height + 1)})
    return [(n, rows) for n in (1, 2, 4, 8) for rows in bands if sizes.fits((n, rows))]


def _cost(sizes: _Sizes, part: Shape, group: int, units: int) -> float:
    turns, rounds = -(-sizes.between(part) // group), -(-sizes.groups(part) // units)
    return (turns + 0.5) * (rounds + 2)
