"""Each op's kernel file and launcher, by its ONNX name.

A launcher takes a `Builder`, the node's inputs by position and its attributes by name.
"""

from collections.abc import Callable

from clproof.engine.builder import Operand
from clproof.engine.ops import conv, elementwise, matmul, movement, normalization, pool, resize

LAUNCHERS: dict[str, tuple[str, Callable[..., Operand | tuple[Operand, ...]]]] = {
    name: (family.__name__.rpartition(".")[2], launcher)
    for family in (conv, elementwise, matmul, movement, normalization, pool, resize)
    for name, launcher in family.LAUNCHERS.items()
}
