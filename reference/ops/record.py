"""The record that defines one op."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from clproof.reference.graph import Node
from clproof.reference.interval import Values
from clproof.reference.shapes import DType

TypeRule = Callable[[Sequence[DType | None], Mapping[str, Any]], tuple[DType | None, ...]]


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
    wide_outputs: tuple[int, ...] = ()
    """Outputs that it keeps so."""
    raw: bool = False
    """Whether float inputs arrive in their own type where they can, with every bit."""
    picks: bool = False
    """Whether it only picks elements, as from a large table. Arrays then keep their type."""
    typed: bool = False
    """Whether `compute` also takes `dtype`, the type of its first input."""
    counted: bool = False
    """Whether `compute` also takes `outputs`, the number of the node's outputs."""
    rounds: bool = False
    """Whether `compute` also takes `arithmetic`, to bound what it makes of static inputs."""
    native: bool = False
    """Whether `fp16-native` computes it in half arithmetic. Other ops compute in float."""
    varies: bool = False
    """Whether each run gives another result, so that none may be kept."""
    shaped_by_data: bool = False
    """Whether an output's length depends on the elements. Its bound may be an `open_result`."""
    nests: bool = False
    """Whether it runs graphs. `compute` is then called as in `control_flow.py`."""
    dtypes: TypeRule | None = None
    """Output types from the inputs' types and the attributes. None leaves one to the schema."""
    moved: Mapping[str, int] = field(default_factory=dict)
    """Attributes of old opsets that are now inputs, with their positions."""
    upgrade: Callable[[Node], Node] | None = None
    """Rewrites a node of an old opset in the newest form, and checks what ONNX's checker skips."""
