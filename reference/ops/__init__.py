"""The reference's ops, by their ONNX names."""

from clproof.reference.ops import conv, elementwise, matmul, movement, normalization, pool, resize
from clproof.reference.ops.record import Op

OPS: dict[str, Op] = {
    name: op
    for family in (conv, elementwise, matmul, movement, normalization, pool, resize)
    for name, op in family.OPS.items()
}
