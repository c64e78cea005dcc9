"""Matrix products."""

from onnx.defs import onnx_opset_version

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy
from clproof.engine.launch.matvec import MAX_ROWS
from clproof.reference.shapes import Shape

_GEMM_OF_ANY_RANK = 29


def _sizes(d: Drawer) -> tuple[int, int, int]:
    """Rows, terms and columns."""
    if d.large:
        rows, terms, columns = d.one_of([(512, 1024, 256), (2, 16384, 64), (8192, 64, 16)])
        return rows + d.integer(0, 65), terms + d.integer(0, 17), columns + d.integer(0, 65)
    if d.few_rows:
        terms, columns = d.one_of([(65, 130), (65, 130), (1100, 40), (9, 9000)])
        return d.integer(1, MAX_ROWS), 15 + d.length(terms), 15 + d.length(columns)
    terms = d.length_or_zero(1025 if d.rarely() else 65)
    return d.length_or_zero(130), terms, d.length_or_zero(130)


def _batch(d: Drawer) -> Shape:
    return () if d.large else tuple(d.length_or_zero(3) for _ in range(d.integer(0, 2)))


def draw_operand_shapes(d: Drawer) -> tuple[Shape, Shape]:
    (rows, terms, columns), batch = _sizes(d), _batch(d)
    a = (terms,) if not d.large and d.rarely(8) else (*d.broadcast_from(batch), rows, terms)
    b = (terms,) if not d.large and d.rarely(8) else (*d.broadcast_from(batch), terms, columns)
    return a, b


def matmul(d: Drawer) -> Call:
    return Call([d.tensor(shape) for shape in draw_operand_shapes(d)])


def gemm(d: Drawer) -> Call:
    rows, terms, columns = _sizes(d)
    flips_a, flips_b = d.integer(0, 1), d.integer(0, 1)
    a: Shape = (terms, rows) if flips_a else (rows, terms)
    y: Shape = (rows, columns)
    any_rank = not d.large and d.rarely(8) and onnx_opset_version() >= _GEMM_OF_ANY_RANK
    if any_rank:
        batch = _batch(d)
        a, y = (batch + a, batch + y) if batch else ((terms,), (columns,))
    b = d.tensor((columns, terms) if flips_b else (terms, columns))
    c = d.tensor(d.broadcast_from(y)) if d.flag() else None
    attributes = {"alpha": d.factor(1), "beta": d.factor(1), "transA": flips_a, "transB": flips_b}
    # A beta of 0 must keep C out of the result, whatever it holds.
    if c is not None and attributes["beta"] == 0 and d.flag():
        c[...] = float("nan")
    return Call([d.tensor(a), b, c], attributes, opset=_GEMM_OF_ANY_RANK if any_rank else None)


def _matmul_in_quads(d: Drawer) -> Call:
    rows, terms, columns, batch = (
        d.length(140),
        4 * d.length_or_zero(13),
        4 * d.length(35),
        _batch(d),
    )
    a, b = (*d.broadcast_from(batch), 4 + rows, terms), (*d.broadcast_from(batch), terms, columns)
    return Call([d.tensor(a), d.tensor(b)])


def _gemm_in_quads(d: Drawer) -> Call:
    rows, terms, columns = 4 + d.length(140), 4 * d.length(13), 4 * d.length(35)
    a, b, c = map(d.tensor, ((rows, terms), (terms, columns), d.broadcast_from((rows, columns))))
    # Either keeps that kernel out, though the sizes suit it.
    flips_a, flips_b = d.one_of([(0, 0), (0, 0), (0, 0), (0, 1), (1, 0)])
    attributes = {"alpha": d.factor(1), "beta": d.factor(1), "transA": flips_a, "transB": flips_b}
    return Call([a.T.copy() if flips_a else a, b.T.copy() if flips_b else b, c], attributes)


IN_QUADS = {"Gemm": OpStrategy(_gemm_in_quads), "MatMul": OpStrategy(_matmul_in_quads)}
"""For the largest tile's own kernel, whose rows must be whole quads."""
STRATEGIES = {"Gemm": OpStrategy(gemm, examples=90), "MatMul": OpStrategy(matmul, examples=90)}
