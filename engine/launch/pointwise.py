"""Launch the kernels of kernels/pointwise.cl, on buffers or on images."""

from collections.abc import Callable, Sequence
from functools import partial

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.launch.epilogue import Operation
from clproof.engine.launch.geometry import broadcast_strides, quads, require_floats
from clproof.engine.launch.images import image_output, pixel_count
from clproof.engine.memory.storage import HALF, NATIVE
from clproof.reference.ops import OPS
from clproof.reference.shapes import DType, Shape, broadcast

_IN_BULK = {
    "add": Operation.ADD,
    "divide": Operation.DIVIDE,
    "multiply": Operation.MULTIPLY,
    "subtract": Operation.SUBTRACT,
}
_BULK_LENGTH, _MIN_BULK_WIDTH = 1024, 16


def pointwise(
    builder: Builder,
    *operands: Operand,
    kernel: str,
    alpha: float = 0.0,
    beta: float = 0.0,
    result: DType | None = None,
) -> Operand:
    shape, storage = broadcast(*(x.shape for x in operands)), operands[-1].storage
    three = (*operands, operands[0], operands[0])[:3]
    if builder.precision == NATIVE and storage == HALF and OPS[builder.node.op].native:
        builder = builder.defining("HALF_ARITHMETIC")
    if operands[0].slot.image:
        y = image_output(builder, shape, storage)
        shapes = (x.shape for x in (*three, y))
        builder.defining("IMAGES").fusing(y, 1).launch(
            f"image_{kernel}", storage, pixel_count(y), *three, y, *shapes, alpha, beta
        )
        return y
    y = builder.output(shape, result or storage)
    if y.size:
        layout = _layout(shape, [broadcast_strides(x.shape, shape) for x in three])
        width = layout[0][3]
        if _suits_bulk(builder, kernel, y, width):
            builder.using("bulk").fusing(y, None, always=True).launch(
                "bulk_arithmetic", storage, y.size // width * -(-width // _BULK_LENGTH),
                *operands, y, builder.constant(layout), len(layout), _BULK_LENGTH, _IN_BULK[kernel],
                defines={"WIDTH": 16, "VECTORS": 4},
            )  # fmt: skip
            return y
        builder.fusing(y, None).launch(
            kernel, storage, y.size // width * quads(width),
            *three, y, builder.constant(layout), len(layout), alpha, beta,
        )  # fmt: skip
    return y


def by_kernel(kernel: str) -> Callable[..., Operand]:
    return partial(pointwise, kernel=kernel)


def on_floats(kernel: str) -> Callable[..., Operand]:
    """For an op that some opset also allows integers."""

    def launcher(builder: Builder, x: Operand, alpha: float = 0.0, beta: float = 0.0) -> Operand:
        require_floats(x)
        return pointwise(builder, x, kernel=kernel, alpha=alpha, beta=beta)

    return launcher


def _suits_bulk(builder: Builder, kernel: str, y: Operand, width: int) -> bool:
    in_floats = y.storage.kind == "f" and "HALF_ARITHMETIC" not in builder.defines
    in_long_rows = y.size if width >= _MIN_BULK_WIDTH else 0
    return kernel in _IN_BULK and in_floats and builder.in_bulk(in_long_rows)


def _layout(shape: Shape, strides: Sequence[Shape]) -> list[list[int]]:
    """The operands' strides and the length of each axis, innermost first.

    Neighbouring axes that every operand walks evenly become one.
    """
    axes: list[list[int]] = []
    for *steps, length in reversed(list(zip(*strides, shape, strict=True))):
        if axes and steps == [step * axes[-1][3] for step in axes[-1][:3]]:
            axes[-1][3] *= length
        elif length > 1:
            axes.append([*steps, length])
    return axes or [[0, 0, 0, 1]]
