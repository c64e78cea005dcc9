"""The sliding window of convolutions and pools."""

from dataclasses import dataclass
from typing import Any

from clproof.conformance.strategies.drawing import Drawer
from clproof.reference.shapes import Shape


@dataclass(frozen=True)
class DrawnWindow:
    kernel: Shape
    strides: Shape
    dilations: Shape
    pads: Shape
    auto_pad: str

    @property
    def rank(self) -> int:
        return len(self.kernel)

    def span(self, axis: int) -> int:
        return (self.kernel[axis] - 1) * self.dilations[axis] + 1

    def padding(self, axis: int) -> int:
        return self.pads[axis] + self.pads[axis + self.rank]

    def attributes(self) -> dict[str, Any]:
        return {
            "auto_pad": self.auto_pad,
            "strides": unless_all(1, self.strides),
            "dilations": unless_all(1, self.dilations),
            "pads": unless_all(0, self.pads),
        }


def unless_all(default: int, values: Shape) -> list[int] | None:
    return list(values) if set(values) != {default} else None


def draw_window(d: Drawer, *, pads_within_kernel: bool = False) -> DrawnWindow:
    rank = 2 if d.large or d.images else d.one_of([2, 2, 1, 3])
    widest = 3 if d.large or rank == 3 else 7 if rank == 2 else 17
    kernel = tuple(d.integer(1, widest) for _ in range(rank))
    strides = _sometimes(d, 1, [2 if d.large else 4] * rank)
    dilations = _sometimes(d, 1, [3] * rank)
    auto_pad = d.one_of(["NOTSET"] * 4 + ["SAME_UPPER", "SAME_LOWER", "VALID"])
    most = [k - 1 if pads_within_kernel else k + 1 for k in kernel * 2]
    pads = _sometimes(d, 0, most) if auto_pad == "NOTSET" else (0,) * (2 * rank)
    return DrawnWindow(kernel, strides, dilations, pads, auto_pad)


def draw_lengths(d: Drawer, rank: int, large: int) -> Shape:
    """Spatial lengths; `large` is the least on each axis of a large case."""
    if d.large:
        return tuple(large + d.integer(0, 17) for _ in range(rank))
    return tuple(d.length({1: 130, 2: 17, 3: 6}[rank]) for _ in range(rank))


def draw_image(d: Drawer, window: DrawnWindow, large: int) -> Shape:
    """Spatial lengths that the window fits."""
    lengths = draw_lengths(d, window.rank, large)
    if window.auto_pad.startswith("SAME"):
        return lengths
    return tuple(
        length + max(window.span(axis) - window.padding(axis) - 1, 0)
        for axis, length in enumerate(lengths)
    )


def _sometimes(d: Drawer, least: int, most: list[int]) -> Shape:
    varied = d.flag()
    return tuple(d.integer(least, limit) if varied else least for limit in most)
