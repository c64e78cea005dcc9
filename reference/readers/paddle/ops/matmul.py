"""Matrix products."""

from clproof.reference.readers.paddle.converter import Node, converts, unsupported_if
from clproof.reference.readers.paddle.tensor import Tensor


def _swapped(x: Tensor) -> Tensor:
    return x.transpose(*range(x.rank - 2), x.rank - 1, x.rank - 2) if x.rank > 1 else x


@converts(
    "matmul /matmul_v2 legacy_matmul/ bmm mv",
    "X Y|Vec",
    transpose_x="trans_x transpose_X",
    transpose_y="trans_y transpose_Y",
)
def matmul(
    node: Node,
    x: Tensor,
    y: Tensor,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1,
) -> Tensor:
    z = (_swapped(x) if transpose_x else x).binary("MatMul", _swapped(y) if transpose_y else y)
    return node.scalar(z if alpha == 1 else z * alpha)


@converts("matmul_with_flatten/mul", "X Y")
def of_flattened(
    x: Tensor, y: Tensor, *, x_num_col_dims: int = 1, y_num_col_dims: int = 1
) -> Tensor:
    z = x.op("Flatten", axis=x_num_col_dims).binary("MatMul", y.op("Flatten", axis=y_num_col_dims))
    return z.reshape(x.sizes(0, x_num_col_dims), y.sizes(y_num_col_dims))


@converts("fc", "Input W Bias")
def fully_connected(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    *,
    in_num_col_dims: int = 1,
    activation_type: str = "",
    padding_weights: bool = False,
) -> Tensor:
    unsupported_if(padding_weights or activation_type not in ("", "relu"), "this fused form")
    y = of_flattened(x, w, x_num_col_dims=in_num_col_dims)
    y = y + bias.reshape(-1) if bias else y
    return y.op("Relu") if activation_type else y


@converts("linear_v2/", "Input Weight Bias")
def linear(x: Tensor, w: Tensor, bias: Tensor, *, transpose_weight: bool = False) -> Tensor:
    return x.binary("MatMul", _swapped(w) if transpose_weight else w) + bias


@converts("addmm", "Input X Y", alpha="Alpha", beta="Beta")
def add_product(c: Tensor, x: Tensor, y: Tensor, *, alpha: float, beta: float) -> Tensor:
    return x.op("Gemm", y, c, alpha=alpha, beta=beta)


@converts("dot", "X Y")
def dot(node: Node, x: Tensor, y: Tensor) -> Tensor:
    keeps = any(each and len(each.dims) == x.rank for each in node.results)
    return (x * y).reduce("Sum", -1, keep=keeps)


@converts("einsum", "Operands")
def einsum(node: Node, operands: list[Tensor], *, equation: str) -> Tensor:
    return node.scalar(operands[0].op("Einsum", *operands[1:], equation=equation))
