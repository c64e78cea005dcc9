"""Matrix products."""

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.launch.gemm import Gemm, batch_starts, launch_gemm
from clproof.engine.launch.geometry import broadcast_strides, require_floats
from clproof.engine.launch.matvec import launch_matvec, suits_matvec
from clproof.reference.ops.matmul import gemm_shape, matmul_shape
from clproof.reference.shapes import Shape, broadcast


def matmul(builder: Builder, a: Operand, b: Operand) -> Operand:
    shape = matmul_shape(a.shape, b.shape)
    return _gemm(builder, a, b, None, shape, 1.0, 0.0, 0, 0)


def gemm(
    builder: Builder,
    a: Operand,
    b: Operand,
    c: Operand | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> Operand:
    shape = gemm_shape(a.shape, b.shape, c.shape if c else None, transA, transB)
    return _gemm(builder, a, b, c, shape, alpha, beta, transA, transB)


def _gemm(
    builder: Builder,
    a: Operand,
    b: Operand,
    c: Operand | None,
    shape: Shape,
    alpha: float,
    beta: float,
    transposes_a: int,
    transposes_b: int,
) -> Operand:
    require_floats(a)
    y = builder.output(shape, a.storage)
    if not y.size:
        return y
    # With a vector for b, the result's last axis is not the product's columns.
    builder = builder.fusing(y, len(shape) - 1 if len(b.shape) > 1 else None, always=True)
    if len(b.shape) == 1:
        b = b.reshaped((*b.shape, 1))
    if len(a.shape) == 1:
        a, transposes_a = a.reshaped((1, *a.shape)), 0
    (rows, terms), a_strides = _matrix(a.shape, transposes_a)
    (_, columns), b_strides = _matrix(b.shape, transposes_b)
    batch = broadcast(a.shape[:-2], b.shape[:-2])
    c_strides = broadcast_strides(c.shape if c else (), (*batch, rows, columns))

    batch_strides = [broadcast_strides(x.shape, batch + x.shape[-2:])[:-2] for x in (a, b)]
    batch_strides += [c_strides[:-2], (0,) * len(batch)]
    starts, size = batch_starts(batch, batch_strides), (rows, columns, terms)
    gemm = Gemm(a, b, c, y, starts, size, a_strides, c_strides[-2:], alpha, beta, True)
    launch = launch_matvec if suits_matvec(builder, gemm, b_strides) else launch_gemm
    launch(builder, gemm, b_strides)
    return y


def _matrix(shape: Shape, transposed: int) -> tuple[Shape, Shape]:
    """The size and the strides of the last two axes."""
    size, strides = shape[-2:], (shape[-1], 1)
    return (size[::-1], strides[::-1]) if transposed else (size, strides)


LAUNCHERS = {"Gemm": gemm, "MatMul": matmul}
