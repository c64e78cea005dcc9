"""The record that defines one op."""

from collections.abc import Callable
from dataclasses import dataclass

from clproof.reference.interval import Values


@dataclass(frozen=True)
class Op:
    """`compute` takes the inputs by position and the attributes by name.

    Float inputs arrive as float64 arrays or as intervals. The order of its arithmetic is the
    declared algorithm: the op's bound follows from it, and the kernel must keep to it.
    """

    compute: Callable[..., Values]
    static: tuple[int, ...] = ()
    """Inputs that decide shapes. They stay on the host and arrive as they are."""
    wide: tuple[int, ...] = ()
    """Inputs that a device keeps as float in every precision."""
    typed: bool = False
    """Whether `compute` also takes `dtype`, the type of its first input."""
