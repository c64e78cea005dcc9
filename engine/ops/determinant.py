"""Det: one work-item for each matrix."""

from clproof.engine.launch.builder import Builder, Operand
from clproof.engine.memory.storage import FLOAT
from clproof.reference import UnsupportedError
from clproof.reference.ops.determinant import side_of

# One work-item's time grows with its cube, and a GPU's watchdog would end it.
_LONGEST_SIDE = 128


def det(builder: Builder, x: Operand) -> Operand:
    if (side := side_of(x.shape)) > _LONGEST_SIDE:
        raise UnsupportedError(f"its kernel takes matrices of at most {_LONGEST_SIDE} rows")
    y = builder.output(x.shape[:-2], x.storage)
    builder.launch("det", x.storage, y.size, x, builder.output(x.shape, FLOAT), y, side)
    return y


LAUNCHERS = {"Det": det}
