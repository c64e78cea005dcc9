"""What the planner makes, and what a run shows of it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from clproof.engine.launch.builder import Launch, Operand, Step
from clproof.engine.memory.allocator import Slot
from clproof.reference import UnsupportedError
from clproof.reference.graph import Node
from clproof.reference.shapes import Array, DType

if TYPE_CHECKING:
    from clproof.engine.planning.planner import Planner

STEERS = "it only decides what runs next"


@dataclass(frozen=True)
class Placement:
    """Where a node and those fused into it ran. With no nodes, a result only changes its form."""

    nodes: tuple[Node, ...]
    where: str
    """buffer, image or host."""
    why: str = ""
    """The reason, if that is not where they were asked to run."""
    kernels: tuple[str, ...] = ()
    via_images: frozenset[str] = frozenset()
    """The inputs that were in an image at some point."""
    enters: str = ""
    """For a jump, the attribute that holds the body which runs next, if one does."""
    half_epilogue: bool = False
    """Whether the values between the nodes are halves too."""

    def __str__(self) -> str:
        if not self.nodes:
            return "a change of layout or type"
        return " + ".join([str(self.nodes[0]), *(node.op for node in self.nodes[1:])])


@dataclass(frozen=True)
class Group:
    """`inputs` are as their makers left them; `steps` include any change of their form."""

    placement: Placement
    inputs: dict[str, Operand | Array]
    outputs: dict[str, Operand | Array]
    steps: list[Step]


@dataclass(frozen=True)
class Draft:
    """How a group came to be, so that it can be planned again by itself."""

    position: int
    result: str
    """The value that it hands over, if it has no nodes."""
    forms_before: int
    """How many forms of values the stage had by then."""
    group: Group
    met: list[Operand]
    """Each form of a value that it read."""
    made: list[Operand]
    """Its results, and the forms that it was the first to want."""


@dataclass(frozen=True)
class Snapshot:
    """What a group really read and wrote, in the types in which they were stored."""

    placement: Placement
    inputs: dict[str, Array]
    outputs: dict[str, Array]


@dataclass
class Stage:
    """The nodes up to `stop`, which run on the device without the host.

    A stage ends before a node that needs a computed value to know its shapes, and before one that
    has no kernel; `refusal` then says why. It also ends where a loop's iteration begins or ends,
    and after a node whose results' lengths depend on the data.
    """

    stop: int
    planner: "Planner"
    groups: list[Group] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    results: dict[str, tuple[Operand, DType]] = field(default_factory=dict)
    kept: set[str] = field(default_factory=set)
    """The results that stay on the device, as tensors of the model's types."""
    known: dict[str, Array] = field(default_factory=dict)
    """The values that follow from shapes alone."""
    handed_on: list[str] = field(default_factory=list)
    """Those of them that are read after the stage."""
    refusal: UnsupportedError | None = None
    drafts: list[Draft] = field(default_factory=list)
    conditions: set[str] = field(default_factory=set)
    """The values that chose its way through branches."""
    tensors: set[Slot] = field(default_factory=set)
    """The slots that are fed with tensors."""

    @property
    def launches(self) -> list[Launch]:
        return [step for step in self.steps if isinstance(step, Launch)]
