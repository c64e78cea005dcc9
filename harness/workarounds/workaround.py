"""A way to do the same work without one part of the driver."""

from collections.abc import Callable
from dataclasses import dataclass

from clproof.engine.opencl.transport import Layer


@dataclass(frozen=True)
class Workaround:
    """On a healthy driver it changes no verdict. It is pickled, to reach the child."""

    avoids: str
    """A built-in, a call, or one way of using a call. Several workarounds may avoid the same."""
    advice: str
    """What an engine's author would do, such as "write the pattern with clEnqueueWriteBuffer"."""
    layer: Callable[[], Layer]
    narrow: bool = True
    """Whether it avoids so little that the failures which it cures have one cause."""
    ships: str = ""
    """A kernel file that is to be clproof's own, whatever CLPROOF_KERNEL_DIR holds."""
