"""A case: plain data that can be run in a child, judged in its parent, saved and replayed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeAlias, TypeVar

import msgspec

from clproof.engine.devices.device import Device
from clproof.engine.launch.runtime import Runtime
from clproof.engine.opencl.tracer import Tracer
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.demand import Demand
from clproof.harness.core.element import Element
from clproof.harness.core.errors import HarnessError
from clproof.reference.shapes import Array

Verdict: TypeAlias = Literal["driver", "engine", "environment", "undetermined"]
Place: TypeAlias = tuple[str, str]
"""A subject (an op or a call) and its variant."""
Fact: TypeAlias = bool | int | float | str
Facts: TypeAlias = Mapping[str, Fact]
"""What a known defect's predicate can ask about a failure."""
_T = TypeVar("_T")
Pass: TypeAlias = Callable[[_T], Iterable[_T]]
"""Offers smaller versions of some data, those that remove most first."""


class Signature(NamedTuple):
    subject: str
    variant: str
    rule: str


@dataclass(frozen=True)
class Rule:
    """`name` goes into a finding's name; `statement` tells a stranger what was due."""

    name: str
    statement: str


@dataclass(frozen=True)
class Violation:
    """`place`, `verdict` and `facts` default to the case's own."""

    rule: Rule
    detail: str
    place: Place | None = None
    verdict: Verdict | None = None
    facts: Facts | None = None
    wrong: Sequence[str] = ()
    """Where the wrong elements lie, from `picture`."""
    element: Element | None = None
    """The wrong element that `detail` names."""
    status: str = ""
    """The error that a call returned, where the rule is not named for it."""
    slight: bool = False
    """Whether each wrong element is only inaccurate, as `reference.oracle.is_slight` has it."""


@dataclass
class Judgement:
    """`judged` and `unjudged` count elements, or whatever else the case checks one by one."""

    violations: list[Violation] = field(default_factory=list)
    judged: int = 0
    unjudged: int = 0
    share: float = 0.0
    notes: list[str] = field(default_factory=list)
    figures: dict[str, str] = field(default_factory=dict)
    narrowed: "Case | None" = None
    """A part of the case that should show the same violations."""
    launches: int | None = None
    """How many kernels another engine launched on the device, if that is known."""
    outputs: Mapping[str, Array] = field(default_factory=dict)
    """What another engine gave."""


@dataclass(frozen=True)
class Rig:
    """What a case gets in the child. `mark` records which of its steps it is about to take."""

    runtime: Runtime
    mark: Callable[[int], None]
    engine: Any = None
    """The `Host` of another engine, if the run has one."""


@dataclass(frozen=True)
class Reduction(Generic[_T]):
    """A case as data for the reducer. `settled` tidies what a pass offers; None is invalid."""

    start: _T
    passes: Sequence[Pass[_T]]
    case: "Callable[[_T], Case]"
    settled: Callable[[_T], _T | None] = lambda candidate: candidate


class Case(msgspec.Struct, tag_field="kind", frozen=True, forbid_unknown_fields=True):
    """Each subclass's tag and fields are a stored format: add fields only with defaults."""

    verdict: ClassVar[Verdict] = "undetermined"
    """Whose fault a wrong result is. Only a probe that leaves out the engine can say `driver`."""
    timed_by_step: ClassVar[bool] = False
    """Whether the timeout starts anew with each step that the case marks."""
    survival: ClassVar[str] = (
        'Valid OpenCL calls must not end the process (OpenCL API specification, "Valid Usage and '
        'Undefined Behavior").'
    )
    """The rule that a crash breaks."""
    shrunk_by_hypothesis: ClassVar[bool] = True
    """Whether a drawn case is shrunk by drawing again, and not by its `reduction`."""

    def validate(self) -> None:
        """Raise ValueError if a file's case makes no sense. It may cost more than __post_init__."""

    def execute(self, rig: Rig) -> Any:
        """Run on the device, in the child, and return what was observed."""
        raise NotImplementedError

    def judge(self, observed: Any, device: Device) -> Judgement:
        raise NotImplementedError

    def describe(self) -> str:
        raise NotImplementedError

    def place(self, breadcrumbs: Breadcrumbs) -> Place:
        raise NotImplementedError

    def facts(self, breadcrumbs: Breadcrumbs) -> Facts:
        """The circumstances of a crash, a hang or a failed call at `breadcrumbs`."""
        return {}

    def demand(self) -> Demand:
        """What it will take, so that one that is over the budget is not run."""
        return Demand()

    def hazards(self) -> Iterable[tuple[Place, Facts]]:
        """Each place that the case will pass, so that a known crash need not be sat through."""
        return ()

    def without(self, trigger: str) -> "Case":
        """The same work with a known defect's trigger taken out, and all else left in."""
        raise HarnessError(f"a known defect names the trigger {trigger!r}, which its case lacks")

    def triggers(self) -> Iterable[str]:
        """Those whose removal tells one fault from another."""
        return ()

    def traits(self) -> frozenset[str]:
        """What sets this case apart from the plainest one.

        A shrunk failure explains the failures that have all of its traits; others are shrunk anew.
        """
        return frozenset()

    def reduction(self) -> Reduction[Any] | None:
        """For a case that hypothesis does not shrink: how to make it smaller."""
        return None

    def expect(self, observed: Any, device: Device, tracer: Tracer) -> None:
        """State the allowed results in a trace of this case. It is called in the child."""

    def variants(self, device: Device) -> Mapping[str, "Case"]:
        """The same work done in other ways, for triage. Each key is a row's heading."""
        return {}

    def unguarded(self) -> "Case":
        """The same with no slack around buffers, where a simulator would miss a stray access."""
        return self

    def portable(self) -> "Case | None":
        """A small case like this one whose trace suits any device, if there is one."""
        return None

    def exports(self) -> dict[str, bytes]:
        """Files for other tools, to lie beside the saved case."""
        return {}
