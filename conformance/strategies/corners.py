"""Cases at the engine's own thresholds and at a device's limits, which drawn cases seldom hit."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from clproof.conformance.strategies.drawing import NEWEST_OPSET
from clproof.engine.launch.gemm import tile_depth
from clproof.engine.launch.matvec import MAX_ROWS
from clproof.engine.launch.variants import GEMM_TILES
from clproof.engine.memory.storage import Precision
from clproof.engine.ops.normalization import LONG_LINE
from clproof.harness.cases.graph import GraphCase
from clproof.harness.cases.invalid import InvalidCase
from clproof.harness.cases.limited import LimitedCase
from clproof.harness.cases.op import Input, OpCase
from clproof.harness.cases.runtime.variant import VariantCase
from clproof.reference.limits import KIB
from clproof.reference.ops.detection import MAX_SAMPLES
from clproof.reference.recurrence import ACTIVATIONS
from clproof.reference.shapes import Shape

_FIRST = Input(np.zeros(1, np.int64))


class Maker:
    def __init__(self, seed: int, **settings: Any) -> None:
        self._random, self._settings = np.random.default_rng(seed), settings

    def tensor(self, *shape: int, constant: bool = False) -> Input:
        return Input(self._random.standard_normal(shape, np.float32), constant)

    def op(self, op: str, *inputs: Input, outputs: int = 1, **attributes: Any) -> OpCase:
        return OpCase(op, NEWEST_OPSET, [*inputs], attributes, outputs, **self._settings)


def at_thresholds(seed: int) -> Iterator[OpCase]:
    make = Maker(seed)
    tensor, op = make.tensor, make.op
    for length in (LONG_LINE - 1, LONG_LINE, LONG_LINE + 1):
        yield op("LayerNormalization", tensor(3, length), tensor(length), tensor(length))
    for inputs, groups in ((4, 1), (1, 4)):
        yield op("Conv", tensor(0, 4, 3, 3), tensor(4, inputs, 2, 2), group=groups)
    # Padding makes up for the stride, so the result has the input's size but not its order.
    yield op("Conv", tensor(1, 2, 3, 3), tensor(3, 2, 1, 1), strides=[2, 2], pads=[0, 0, 2, 2])
    # Two channels are the fewest that can each have a zero point of their own.
    whole = np.arange(9).reshape(1, 1, 3, 3), np.full((2, 1, 2, 2), 9), 1, [2, 5]
    yield op("ConvInteger", *(Input(np.array(each, np.uint8)) for each in whole))
    # A reflection between corners that are one pixel has a period of 0.
    grid = Input(np.linspace(-3, 3, 32, dtype=np.float32).reshape(1, 4, 4, 2))
    reflected: dict[str, Any] = {"padding_mode": "reflection", "align_corners": 1}
    for mode in ("nearest", "linear", "cubic"):
        yield op("GridSample", tensor(1, 2, 1, 3), grid, mode=mode, **reflected)
    # One step with a weight of 1 hands each number to the activation as it is.
    sizes = np.geomspace(1e-6, 10, 64, dtype=np.float32)
    x, one = np.append(sizes, -sizes).reshape(1, -1, 1), Input(np.ones((1, 1, 1), np.float32))
    for name in ACTIVATIONS:
        yield op("RNN", Input(x), one, one, activations=[name])
    # A region that is turned inside out has no samples.
    yield op("RoiAlign", tensor(1, 1, 9, 9), Input(np.array([[7, 1, 2, 5]], np.float32)), _FIRST)
    # Of two boxes that lie apart, only one scores above the threshold of 0, and barely.
    boxes, scores = np.array([[[0, 0, 1, 1], [2, 2, 3, 3]]]), np.array([[[0, 2.0**-20]]])
    given = [Input(each.astype(np.float32)) for each in (boxes, scores, np.zeros(1))]
    yield op("NonMaxSuppression", *given[:2], Input(np.array([2])), given[2], given[2])
    # Summed as bytes, 256 truths would be false.
    summed = np.ones(1, bool), np.zeros(255, np.int64), np.ones(255, bool)
    yield op("ScatterElements", *map(Input, summed), reduction="add")
    # Its low 32 bits alone would make every power 1.
    yield op("Pow", Input(np.array([0, 1, -1], np.int32)), Input(np.array([1 << 32])))
    yield op("DFT", tensor(1, 2, 1), Input(np.array(1 << 15)), onesided=1)
    yield from _at_alarms(make)


def of_few_rows(seed: int, precision: Precision) -> Iterator[OpCase]:
    """Either order of the weights: with several turns at the terms, aligned or not; with fewer
    columns than one work-group takes; and with more than one core's longest span."""
    make = Maker(seed, precision=precision)
    for terms, columns in ((1100, 20), (1101, 3), (24, 4100)):
        a = make.tensor(1, terms)
        yield make.op("Gemm", a, make.tensor(terms, columns))
        yield make.op("Gemm", a, make.tensor(columns, terms), transB=1)


def at_longest_span(precision: Precision) -> Iterator[OpCase]:
    """Few rows, and as many columns as a work-group of a CPU takes."""
    make = Maker(0, precision=precision)
    yield make.op("MatMul", make.tensor(4, 1, 2), make.tensor(2, 2048))


def in_long_lines() -> Iterator[OpCase]:
    """For the kernels that a simulator's drawn cases are too small to reach."""
    make = Maker(0)
    tensor, op, length = make.tensor, make.op, LONG_LINE + 3
    for name in ("Softmax", "LogSoftmax"):
        yield op(name, tensor(2, length))
    yield op("LayerNormalization", tensor(2, length), tensor(length), tensor(length))
    yield op("MeanVarianceNormalization", tensor(length, 2), axes=[0])
    packed = Input(np.arange(3 * 3 * 8, dtype=np.uint8).reshape(3, 3, 8), constant=True)
    scales, sizes = tensor(3, 3, constant=True), {"K": 35, "N": 3, "bits": 4, "block_size": 16}
    yield op("MatMulNBits", tensor(MAX_ROWS + 1, 35), packed, scales, **sizes)


def in_one_tile(size: Shape) -> Iterator[OpCase]:
    """Products that a simulator soon finishes: one work-group, not quite full, in three turns."""
    make, (height, width, _) = Maker(0), size
    tensor, op, terms = make.tensor, make.op, 2 * tile_depth(size) + 3
    rows, columns = height - 1, width - 3
    yield op("Gemm", tensor(rows, terms), tensor(terms, columns), tensor(columns))
    yield op("Gemm", tensor(terms, rows), tensor(columns, terms), transA=1, transB=1)
    x, w = tensor(1, terms // 9 + 1, 3, columns // 3), tensor(rows, terms // 9 + 1, 3, 3)
    yield op("Conv", x, w, tensor(rows), pads=[1, 1, 1, 1])
    if size == GEMM_TILES[0]:
        yield op("Gemm", tensor(rows, terms + 1), tensor(terms + 1, width - 4), tensor(rows, 1))


def infinite_terms(seed: int, precision: Precision) -> OpCase:
    """The last turn is short. A term that one matrix has left over from the turn before, times
    the other's padding of zero, would make NaN of an infinity. The result just fills each tile."""
    make = Maker(seed, precision=precision)
    a, b = make.tensor(128, 68), make.tensor(68, 128)
    for matrix in (a, b):
        np.fill_diagonal(matrix.data, np.inf)
    return make.op("Gemm", a, b)


def _at_alarms(make: Maker) -> Iterator[OpCase]:
    """What only a kernel can refuse, and no drawn bad index reaches."""

    def invalid(op: str, *inputs: Input, **attributes: Any) -> InvalidCase:
        return InvalidCase(op, NEWEST_OPSET, [*inputs], attributes)

    tensor = make.tensor
    image = tensor(1, 1, 3, 3)
    for right, bottom in ((MAX_SAMPLES, 1), (1, 2 * MAX_SAMPLES)):
        region = np.array([[0, 0, right, bottom]], np.float32)
        yield make.op("RoiAlign", image, Input(region), _FIRST, output_height=2)
        yield invalid("RoiAlign", image, Input(region * 1.001), _FIRST, output_height=2)
    for flags in np.eye(5, dtype=bool)[2::2]:
        yield invalid("Compress", tensor(2), Input(flags))
    yield invalid("ReverseSequence", tensor(0, 2), Input(np.array([0, 1])))


def _with_work_groups(make: Maker) -> Iterator[OpCase]:
    tensor, op = make.tensor, make.op
    yield op("Softmax", tensor(2, 70, 3), axis=1)
    variance = Input(np.abs(tensor(3).data))
    statistics = tensor(3), tensor(3), tensor(3), variance
    yield op("BatchNormalization", tensor(2, 3, 37), *statistics, outputs=3, training_mode=1)


def _in_plain_tiles(make: Maker) -> OpCase:
    """Of a size for the largest tile."""
    a, b = (make.tensor(*shape).data * 30 for shape in ((40, 5), (5, 20)))
    return make.op("MatMulInteger", *(Input(x.clip(-99, 99).astype(np.int8)) for x in (a, b)))


def _by_line(make: Maker) -> VariantCase:
    """In the form that a GPU takes, whose work-groups adapt to the limits."""
    return VariantCase(make.op("MatMul", make.tensor(2, 70), make.tensor(70, 45)), "width-4")


def _small_groups(seed: int) -> Iterator[LimitedCase]:
    """Here the first work-item alone can store what a group has found."""
    make = Maker(seed)
    x = make.tensor(1, 2, 9)
    for case in (
        *_with_work_groups(make),
        *(make.op(f"Global{kind}Pool", x) for kind in ("Average", "Lp", "Max")),
        make.op("DynamicQuantizeLinear", x, outputs=3),
        make.op("ReduceSum", make.tensor(2, 0), Input(np.array([1]))),
        _by_line(make),
    ):
        yield LimitedCase(case, {"MAX_WORK_GROUP_SIZE": 1}, enough=True)


def _small_kernel_groups(seed: int) -> Iterator[LimitedCase]:
    """As on a GPU that is short of registers: its kernels allow less than the device does."""
    make = Maker(seed)
    product = make.op("MatMul", make.tensor(9, 7), make.tensor(7, 5))
    for case in (*_with_work_groups(make), product, _in_plain_tiles(make), _by_line(make)):
        yield LimitedCase(case, {"KERNEL_WORK_GROUP_SIZE": 16}, enough=True)


def _little_local_memory(seed: int) -> Iterator[LimitedCase]:
    """Halves need the most, since they are kept there as floats."""
    make = Maker(seed, precision="fp16")
    case = make.op("MatMul", make.tensor(70, 33), make.tensor(33, 67))
    for kib in (16, 20):
        # A driver may add some bytes of its own to a kernel's.
        yield LimitedCase(case, {"LOCAL_MEM_SIZE": kib * KIB + 256}, enough=True)
    # A CPU's matrix-vector kernel keeps 8 KiB of sums there.
    row = make.op("MatMul", make.tensor(1, 18), make.tensor(18, 15))
    yield LimitedCase(row, {"LOCAL_MEM_SIZE": 7 * KIB}, enough=True)
    yield LimitedCase(_by_line(make), {"LOCAL_MEM_SIZE": 3 * KIB}, enough=True)
    yield LimitedCase(_in_plain_tiles(Maker(seed)), {"LOCAL_MEM_SIZE": 3 * KIB}, enough=True)


def _full_buffers(seed: int) -> Iterator[LimitedCase]:
    """Halves that fill most of the largest buffer, so that no copy as floats would fit."""
    make, limits = Maker(seed, precision="fp16", guarding="exact"), {"MAX_MEM_ALLOC_SIZE": 10 * KIB}
    x, row = make.tensor(64, 64), make.tensor(64)
    yield LimitedCase(make.op("Einsum", x, row, equation="ij,j->i"), limits, enough=True)
    yield LimitedCase(make.op("LayerNormalization", x, row, row), limits, enough=True)


def _in_any_layout(case: OpCase) -> GraphCase:
    """A graph is judged even if it has to leave images."""
    settings = {name: getattr(case, name) for name in ("precision", "layout", "guarding")}
    return GraphCase.of(case.model(), case.feeds(), **settings)


def _small_images(seed: int) -> Iterator[LimitedCase]:
    make = Maker(seed, precision="fp16", guarding="exact", layout="image")
    for width, height in ((24, 3), (3, 24)):
        limits = {"IMAGE2D_MAX_WIDTH": width, "IMAGE2D_MAX_HEIGHT": height}
        yield LimitedCase(make.op("Relu", make.tensor(1, 4, height, width)), limits, enough=True)
        for shape in ((1, 4, height + 1, width), (1, 4, height, width + 1)):
            yield LimitedCase(_in_any_layout(make.op("Relu", make.tensor(*shape))), limits, True)
    # An image has room for four channels, and so is too large where a buffer is not.
    plane = _in_any_layout(make.op("Relu", make.tensor(1, 1, 48, 48)))
    yield LimitedCase(plane, {"MAX_MEM_ALLOC_SIZE": 10 * KIB}, enough=True)
    conv = make.op("Conv", make.tensor(1, 64, 2, 2), make.tensor(64, 64, 1, 1, constant=True))
    yield LimitedCase(conv, {"MAX_MEM_ALLOC_SIZE": 10 * KIB}, enough=True)
    # Channels that keep their number may still be mirrored or blended, which takes buffers.
    x, ones = make.tensor(1, 3, 2, 2), Input(np.ones(4, np.float32), constant=True)
    for start, end, mode in ((1, 0, "nearest"), (0, 0.75, "linear")):
        roi = Input(np.array([0, start, 0, 0, 1, end, 1, 1], np.float32), constant=True)
        crop = make.op(
            "Resize", x, roi, ones, mode=mode, coordinate_transformation_mode="tf_crop_and_resize"
        )
        yield LimitedCase(_in_any_layout(crop), {}, enough=True)


AT_LIMITS: dict[str, Callable[[int], Iterator[LimitedCase]]] = {
    "work_group": _small_groups,
    "kernel_work_group": _small_kernel_groups,
    "local_memory": _little_local_memory,
    "allocation": _full_buffers,
    "images": _small_images,
}
