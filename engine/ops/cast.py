"""Conversions between element types."""

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.memory.storage import HALF, storage_type
from clproof.reference.element_types import dtype_of


def cast(builder: Builder, x: Operand, *, to: int, **for_float8: object) -> Operand:
    return builder.converted(x, builder.storage(dtype_of(to)))


def cast_like(builder: Builder, x: Operand, like: Operand, **for_float8: object) -> Operand:
    return builder.converted(x, like.storage)


def bit_cast(builder: Builder, x: Operand, *, to: int) -> Operand:
    target = storage_type(dtype_of(to), "fp32")
    if x.storage.itemsize != target.itemsize:
        x = builder.converted(x, HALF)
    return builder.copied(x, target)


LAUNCHERS = {"BitCast": bit_cast, "Cast": cast, "CastLike": cast_like}
