"""What a sampler reads from a 2-D image (OpenCL C, "Addressing and Filter Modes")."""

from dataclasses import dataclass

import numpy as np

from clproof.reference.shapes import Array

# Where the specification sets no precision, a coordinate may be off by this part of a pixel,
# and a value by this part of the image's largest, before it is remarked on.
_DRIFT = 1 / 16


@dataclass(frozen=True)
class Sampler:
    """`addressing` is CLK_ADDRESS_* without the prefix, or empty for a read without a sampler."""

    coordinates: str
    """int, float or normalized."""
    addressing: str
    filter: str = "NEAREST"

    @property
    def exact(self) -> bool:
        return self.coordinates != "normalized" and self.filter == "NEAREST"

    @property
    def stays_inside(self) -> bool:
        """Whether a coordinate outside the image is undefined."""
        return self.addressing in ("", "NONE")

    def __str__(self) -> str:
        if not self.addressing:
            return "no sampler"
        normalized = "TRUE" if self.coordinates == "normalized" else "FALSE"
        return (
            f"CLK_NORMALIZED_COORDS_{normalized} | CLK_ADDRESS_{self.addressing} | "
            f"CLK_FILTER_{self.filter}"
        )


_CLAMPS = ("CLAMP", "CLAMP_TO_EDGE")
SAMPLERS = {
    "_".join([s.coordinates, s.addressing or "samplerless", s.filter]).lower(): s
    for s in (
        Sampler("int", ""),
        *(Sampler(kind, mode) for kind in ("int", "float") for mode in ("NONE", *_CLAMPS)),
        *(Sampler("float", mode, "LINEAR") for mode in _CLAMPS),
        *(
            Sampler("normalized", mode, filter)
            for mode in (*_CLAMPS, "REPEAT", "MIRRORED_REPEAT")
            for filter in ("NEAREST", "LINEAR")
        ),
    )
}


def sample(pixels: Array, points: Array, sampler: Sampler, drift: Array | float = 0.0) -> Array:
    """RGBA at each (x, y) of `points`. `pixels` is height, width and channels: R or RGBA."""
    height, width, channels = pixels.shape
    bordered = np.zeros((height + 2, width + 2, 4))
    bordered[..., 3] = channels < 4
    bordered[1:-1, 1:-1, :channels] = pixels
    size = np.array([width, height])
    place = points.astype(np.float64) * (size if sampler.coordinates == "normalized" else 1) + drift

    def fetch(index: Array) -> Array:
        x, y = (_addressed(index, size, sampler.addressing) + 1).astype(int).T
        return bordered[y, x]

    if sampler.filter == "NEAREST":
        return fetch(np.floor(place))
    first, part = np.divmod(place - 0.5, 1)
    return np.sum(
        [
            np.where(corner, part, 1 - part).prod(axis=1)[:, None] * fetch(first + corner)
            for corner in np.ndindex(2, 2)
        ],
        axis=0,
    )


def plausible(pixels: Array, points: Array, sampler: Sampler) -> tuple[Array, Array]:
    """The least and the most that a sampler of modest precision would read."""
    drifts = (np.array(list(np.ndindex(3, 3))) - 1) * _DRIFT
    reads = np.array([sample(pixels, points, sampler, drift) for drift in drifts])
    slack = _DRIFT * float(np.abs(pixels).max()) * (sampler.filter == "LINEAR")
    return reads.min(axis=0) - slack, reads.max(axis=0) + slack


def _addressed(index: Array, size: Array, addressing: str) -> Array:
    if addressing == "REPEAT":
        return index % size
    if addressing == "MIRRORED_REPEAT":
        return np.minimum(index % (2 * size), (-1 - index) % (2 * size))
    return np.clip(index, -1, size) if addressing == "CLAMP" else np.clip(index, 0, size - 1)
