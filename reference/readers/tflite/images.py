"""Operators on an image's pixels and blocks of them."""

import numpy as np

from clproof.reference.errors import UnsupportedError, require
from clproof.reference.readers.tflite.movement import padded
from clproof.reference.readers.tflite.node import Converter, Ints, Node
from clproof.reference.readers.tflite.products import window
from clproof.reference.readers.tflite.values import channels_first

_NCHW = channels_first(4)


def _pooled(n: Node, op: str, x: str) -> str:
    kernel = [n.options["filter_height"], n.options["filter_width"]]
    return n.op(op, x, kernel_shape=kernel, **window(n))


def _l2_pool(n: Node) -> None:
    x = n.real(0, _NCHW)
    n.give(n.op("Sqrt", _pooled(n, "AveragePool", n.op("Mul", x, x))), _NCHW)


def _local_response(n: Node) -> None:
    size = 2 * n.options["radius"] + 1
    alpha, beta, bias = (float(n.options[name]) for name in ("alpha", "beta", "bias"))
    y = n.op("LRN", n.real(0, _NCHW), size=size, alpha=alpha * size, beta=beta, bias=bias)
    n.give(y, _NCHW)


def _resized(n: Node, x: str, mode: str) -> str:
    corners, centres = n.options["align_corners"], n.options["half_pixel_centers"]
    if corners and centres:
        raise UnsupportedError("it has both align_corners and half_pixel_centers")
    return n.op(
        "Resize", x, None, None, n.ints(1), axes=[2, 3], mode=mode,
        coordinate_transformation_mode=(
            "align_corners" if corners else "half_pixel" if centres else "asymmetric"
        ),
        nearest_mode="round_prefer_ceil" if corners or centres else "floor",
    )  # fmt: skip


def _by_blocks(op: str) -> Converter:
    return lambda n: n.give_stored(
        n.op(op, n.stored(0, _NCHW), blocksize=n.options["block_size"]), _NCHW
    )


def _blocks(n: Node) -> tuple[list[int], int]:
    blocks = n.listed(1)
    require(0 < len(blocks) <= 4 and min(blocks) > 0, f"its blocks are {blocks}")
    return blocks, len(blocks)


def _space_to_batch(n: Node) -> None:
    blocks, count = _blocks(n)
    rest = list(range(2 * count + 1, n[0].rank + count))
    x = padded(n, n.stored(0), n.ints(2), list(range(1, count + 1)), n.zero())
    outer = n.op("Div", n.op("Shape", x, start=1, end=count + 1), blocks)
    pairs = n.op("Gather", n.joined(outer, blocks), np.arange(2 * count).reshape(2, -1).T.ravel())
    x = n.op("Reshape", x, n.joined([0], pairs, n.shape(0, count + 1)))
    perm = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *rest]
    shape = n.joined([-1], outer, n.shape(0, count + 1))
    n.give_stored(n.op("Reshape", n.op("Transpose", x, perm=perm), shape))


def _batch_to_space(n: Node) -> None:
    blocks, count = _blocks(n)
    rest = list(range(2 * count + 1, n[0].rank + count))
    x = n.op("Reshape", n.stored(0), n.joined(blocks, [-1], n.shape(0, 1)))
    perm = [count, *(axis for i in range(count) for axis in (count + 1 + i, i)), *rest]
    size = n.fold("Mul", n.shape(0, 1, count + 1), blocks)
    shape = n.joined([0], size, n.shape(0, count + 1))
    x = n.op("Reshape", n.op("Transpose", x, perm=perm), shape)
    crops: list[Ints] = [
        n.fold("Gather", n.ints(2), list(range(side, 2 * count, 2)), axis=0) for side in (0, 1)
    ]
    ends = n.fold("Sub", size, crops[1])
    n.give_stored(n.op("Slice", x, crops[0], ends, list(range(1, count + 1))))


CONVERTERS: dict[str, Converter] = {
    "AVERAGE_POOL_2D": lambda n: n.give(_pooled(n, "AveragePool", n.real(0, _NCHW)), _NCHW),
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "DEPTH_TO_SPACE": _by_blocks("DepthToSpace"),
    "L2_POOL_2D": _l2_pool,
    "LOCAL_RESPONSE_NORMALIZATION": _local_response,
    "MAX_POOL_2D": lambda n: n.give(_pooled(n, "MaxPool", n.real(0, _NCHW)), _NCHW),
    "RESIZE_BILINEAR": lambda n: n.give(_resized(n, n.real(0, _NCHW), "linear"), _NCHW),
    "RESIZE_NEAREST_NEIGHBOR": lambda n: n.give_stored(
        _resized(n, n.stored(0, _NCHW), "nearest"), _NCHW
    ),
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "SPACE_TO_DEPTH": _by_blocks("SpaceToDepth"),
}
