"""Launch kernels/product.cl, in the form that suits the device and the size of the GEMM."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from clproof.engine.devices.device import Device
from clproof.engine.launch.builder import Builder, Operand, Parameter
from clproof.engine.launch.geometry import NO_TILE_FITS
from clproof.engine.launch.variants import GEMM_TILES, NARROW_TILES, STRIPS
from clproof.engine.memory.storage import FLOAT
from clproof.engine.support.errors import DeviceLimitError
from clproof.reference.shapes import Array, Shape

# The greatest height and depth of a strip of each width; the first that fits is taken. The narrow
# one fits the 32 KiB of local memory that the full profile promises.
_STRIP_SIZES = {16: [(96, 224)], 64: [(240, 120), (96, 80)]}
_STRIPS_FOR_A_UNIT, _MIN_STRIP_HEIGHT = 4, 32
_WIDTH = 16


@dataclass(frozen=True)
class Gemm:
    """As kernels/product.cl describes it. `size` is its rows, columns and terms."""

    a: Operand
    b: Operand
    c: Operand | None
    y: Operand
    starts: Array
    size: Shape
    a_strides: Shape
    c_strides: Shape
    alpha: float = 1.0
    beta: float = 1.0
    by_column: bool = False


@dataclass(frozen=True)
class _Form:
    suffix: str
    defines: dict[str, object]
    height: int
    width: int
    group: int
    local_floats: int
    leading: tuple[Parameter, ...] = ()


# As kernels/product_quads.cl fixes it.
_IN_QUADS = _Form("tiled", {"WHOLE_QUADS": 1}, 128, 128, 128, 2 * 16 * (128 + 4 + 128))


def launch_gemm(builder: Builder, p: Gemm, *about_b: Parameter) -> None:
    """The builder's file is `matmul` or `conv`, and decides what `about_b` must be."""
    device, storage = builder.runtime.device, p.y.storage
    whole_quads = builder.file == "matmul" and _has_whole_quads(p, about_b[0])

    def form_of(size: Shape) -> _Form:
        if size in STRIPS:
            return _strips(size, p, device)
        return _IN_QUADS if whole_quads and size == GEMM_TILES[0] else _tiles(size)

    def fits(size: Shape) -> bool:
        if size in STRIPS and not builder.may_be_wide:
            return False
        form = form_of(size)
        has_room = FLOAT.itemsize * form.local_floats <= device.local_memory
        name = f"{builder.file}_{form.suffix}"
        return has_room and builder.fits(name, storage, form.group, form.defines)

    strips = [STRIPS[-1], STRIPS[0]] if device.vector_width >= _WIDTH else [STRIPS[0]]
    liked = [*strips * (device.kind == "cpu"), *_best_tiles(p, device.compute_units), *NARROW_TILES]
    if not (plain := next(filter(fits, liked), None)):
        raise DeviceLimitError(NO_TILE_FITS)
    form = form_of(builder.chosen("product", plain, fits))
    builder.launch_groups(
        f"{builder.file}_{form.suffix}", storage, _groups(p, form.height, form.width), form.group,
        *form.leading, p.a, p.b, p.c or p.a, p.y, builder.constant(p.starts), *p.size, p.b.size,
        p.a_strides, p.c_strides, p.alpha, p.beta if p.c else 0.0, p.by_column, *about_b,
        defines=form.defines,
    )  # fmt: skip


def batch_starts(batch: Shape, strides: Sequence[Shape]) -> Array:
    """For each GEMM, the four numbers of `starts`, given the strides of each along the batch."""
    return (np.array(strides, int) @ np.indices(batch).reshape(len(batch), prod(batch))).T


def _has_whole_quads(p: Gemm, b_strides: Parameter) -> bool:
    """Whether both matrices lie row by row, each row a whole number of aligned quads."""
    _, columns, terms = p.size
    plain = (p.a_strides, b_strides) == ((terms, 1), (columns, 1))
    return plain and columns % 4 == terms % 4 == 0


def _groups(p: Gemm, height: int, width: int) -> int:
    return len(p.starts) * -(-p.size[0] // height) * -(-p.size[1] // width)


def _best_tiles(p: Gemm, units: int) -> list[Shape]:
    """The tiles by the time that they should take. The weights are fitted to an NVIDIA H200."""
    terms = p.size[2]

    def cost(size: Shape) -> float:
        height, width, _ = size
        turns, rounds = -(-terms // tile_depth(size)), -(-_groups(p, height, width) // units)
        return (turns + 1) * (rounds + 0.25) * (1 + tile_depth(size) * height * width / 2**16)

    # The largest tile costs a build of its own, which only a large GEMM repays.
    large = min(p.size) >= 512 and _groups(p, *GEMM_TILES[0][:2]) >= 2 * units
    return [*GEMM_TILES[:large], *sorted(GEMM_TILES[1:], key=cost)]


def tile_depth(size: Shape) -> int:
    """At most two quads of each matrix for each of 256 work-items."""
    return min(16 * size[2], 2048 // max(size[:2]))


def _strips(size: Shape, p: Gemm, device: Device) -> _Form:
    (rows, width), room = size, device.local_memory // FLOAT.itemsize
    floats = {(h, d): width * (h + d) + rows * d for h, d in _STRIP_SIZES[width]}
    most, depth = next((each for each in floats if floats[each] <= room), min(floats))
    # Each strip copies its columns again, so they are as tall as leaves work for every core.
    wanted = -(-_STRIPS_FOR_A_UNIT * device.compute_units // _groups(p, p.size[0], width))
    down = max(-(-p.size[0] // most), min(wanted, p.size[0] // _MIN_STRIP_HEIGHT))
    height = -(-p.size[0] // (down * rows)) * rows
    defines: dict[str, object] = {"STRIP_ROWS": rows, "WIDTH": _WIDTH, "VECTORS": width // _WIDTH}
    defines |= {"STRIP_HEIGHT": most, "STRIP_DEPTH": depth}
    return _Form("strips", defines, height, width, 1, floats[most, depth], (height,))


def _tiles(size: Shape) -> _Form:
    (height, width, slices), depth = size, tile_depth(size)
    shape = tuple(n.bit_length() - 1 for n in (*size, depth))
    blocks = 2 if height > 64 else 1
    items = height * width * slices // (4 * blocks) ** 2
    # The same for all the tiles that share a build.
    quads, local = (2, 1280) if items == 256 else (depth * width // 4 // items, 288)
    defines: dict[str, object] = {"ITEMS": items, "BLOCKS": blocks}
    defines |= {"QUADS": quads, "LOCAL_QUADS": local}
    if blocks > 1:
        defines["LOCAL_QUADS"] = local = 2 * depth * (height + width + 8) // 4
        defines["FIXED_SHAPE"] = ",".join(map(str, shape))
    return _Form("tiled", defines, height, width, items, 4 * local, (shape,))
