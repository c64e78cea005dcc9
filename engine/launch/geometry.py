"""Launch geometry that several families of kernels share."""

from math import prod

from clproof.engine.launch.builder import Builder, Operand, Parameter
from clproof.engine.support.errors import DeviceLimitError
from clproof.reference import UnsupportedError
from clproof.reference.shapes import DType, Shape
from clproof.reference.window import Window

# Rows and columns of kernels/tile.cl, largest first. A work-item computes 4 by 4.
TILES = ((64, 64), (16, 64), (16, 16))
NO_TILE_FITS = "the device's work-groups or local memory are too small for any tile"
# Each row and each column of such a tile holds 16 terms as floats.
_LOCAL_BYTES_FOR_A_LINE = 64
_LANES, _LANES_OF_A_LINE = 64, 256


def require_floats(x: Operand) -> None:
    if x.storage.kind != "f":
        raise UnsupportedError(f"no kernel takes {x.storage}")


def quads(length: int) -> int:
    return -(-length // 4)


def contiguous_strides(shape: Shape) -> Shape:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def broadcast_strides(shape: Shape, target: Shape) -> Shape:
    """The strides with which a tensor of `shape` is read as one of `target`."""
    padded = (1,) * (len(target) - len(shape)) + shape
    strides = contiguous_strides(padded)
    return tuple(0 if length == 1 else s for length, s in zip(padded, strides, strict=True))


def in_3d(window: Window) -> Window:
    missing = 3 - len(window.image)
    if missing < 0:
        raise UnsupportedError("the kernels take at most three spatial dimensions")
    padded = {name: (1,) * missing + size for name, size in vars(window).items()}
    return Window(**padded | {"before": (0,) * missing + window.before})


def tile_defines(tile: Shape) -> dict[str, object]:
    return {"TILE_M": tile[0], "TILE_N": tile[1]}


def launch_tiled(
    builder: Builder, name: str, storage: DType, size: Shape, *parameters: Parameter
) -> None:
    """Run a kernel of tile.cl over `size`: a number of GEMMs, their rows and their columns."""
    products, rows, columns = size
    preferred = 2 if columns <= 16 else 1 if rows <= 32 else 0

    def fits(tile: Shape) -> bool:
        has_room = _LOCAL_BYTES_FOR_A_LINE * sum(tile) <= builder.runtime.device.local_memory
        return has_room and builder.fits(name, storage, prod(tile) // 16, tile_defines(tile))

    if not (plain := next(filter(fits, TILES[preferred:]), None)):
        raise DeviceLimitError(NO_TILE_FITS)
    height, width = tile = builder.chosen("tile", plain, fits)
    groups, group = products * -(-rows // height) * -(-columns // width), height * width // 16
    builder.launch_groups(name, storage, groups, group, *parameters, defines=tile_defines(tile))


def vector_width(builder: Builder) -> int:
    """The WIDTH of kernels/wide.cl."""
    return 16 if builder.is_wide() else 4


def lane_defines(builder: Builder) -> dict[str, int]:
    """The widest work-group, a power of two, for kernels/group.cl."""
    widest = min(_LANES, builder.runtime.device.max_group_size)
    return {"LANES": 1 << (widest.bit_length() - 1)}


def launch_grouped(
    builder: Builder, name: str, storage: DType, groups: int, *parameters: Parameter
) -> None:
    """Run a kernel of group.cl, with narrower work-groups if the kernel allows no more."""
    lanes = lane_defines(builder)["LANES"]
    while lanes > 1 and not builder.fits(name, storage, lanes, {"LANES": lanes}):
        lanes //= 2
    builder.launch_groups(name, storage, groups, lanes, *parameters, defines={"LANES": lanes})


def line_defines(builder: Builder, name: str, storage: DType) -> dict[str, int]:
    """For a kernel of lines.cl: its vectors, and the widest work-group that it may have."""
    defines = {"WIDTH": (width := vector_width(builder)), "LANES": _LANES_OF_A_LINE}
    if width > 4:
        return defines | {"LANES": 1}
    # Each work-item has a vector and a number in local memory.
    while (lanes := defines["LANES"]) > 1 and not (
        20 * lanes <= builder.runtime.device.local_memory
        and builder.fits(name, storage, lanes, defines)
    ):
        defines["LANES"] //= 2
    return defines


def launch_by_line(
    builder: Builder, name: str, storage: DType, lines: int, *parameters: Parameter
) -> None:
    defines = line_defines(builder, name, storage)
    builder.launch_groups(name, storage, lines, defines["LANES"], *parameters, defines=defines)
