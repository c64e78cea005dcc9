"""What became of one case."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from clproof.engine.support.errors import OUT_OF_MEMORY
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Judgement, Rule, Signature, Verdict
from clproof.harness.core.element import Element
from clproof.harness.core.severity import Severity, severity_of

HANG = Rule(
    "hang",
    'Every OpenCL call and kernel must finish (OpenCL API specification, "Execution Model" and '
    '"Flush and Finish"). A timeout alone does not prove whose fault it is.',
)
NO_CRASH = (
    "An OpenCL call must succeed or return an error, and not end the process (OpenCL API "
    'specification, "The OpenCL Runtime", at each call\'s errors).'
)
SUCCEEDS = (
    'A valid OpenCL call must succeed (OpenCL API specification, "The OpenCL Runtime", at '
    "each call's errors)."
)
MAY_RUN_SHORT = (*OUT_OF_MEMORY, "CL_OUT_OF_RESOURCES", "CL_MAP_FAILURE")
"""The errors that a sound driver may return from a valid call."""
Placement: TypeAlias = Literal["device", "host", "unknown"]


@dataclass(frozen=True)
class Failure:
    """`fatal` failures are crashes, hangs and failed calls: the child is replaced after one."""

    signature: Signature
    statement: str
    detail: str
    verdict: Verdict
    fatal: bool
    breadcrumbs: Breadcrumbs
    output: str
    wrong: Sequence[str] = ()
    element: Element | None = None
    status: str = ""
    """As in `Violation`."""
    call: str = ""
    """The call that returned an error, if that ended the case."""
    ended: bool = False
    """Whether the process died."""
    log: str = ""
    """What the logs of a phone or board say of it."""
    losses: int = 0
    """How often its case lost the whole machine. Such a case is not run again."""
    slight: bool = False
    """As in `Violation`."""

    @property
    def severity(self) -> Severity:
        return severity_of(self.signature, fatal=self.fatal, slight=self.slight)

    @property
    def error(self) -> str:
        """What a call returned that should have succeeded."""
        return self.status or (self.signature.rule if self.signature.rule.startswith("CL_") else "")

    @property
    def unbuilt(self) -> bool:
        """Whether the compiler gave up. Adreno's reports that as a lack of host memory."""
        disguised = (self.call, self.error) == ("clBuildProgram", "CL_OUT_OF_HOST_MEMORY")
        return disguised or self.error == "CL_BUILD_PROGRAM_FAILURE"

    @property
    def may_be_shortage(self) -> bool:
        return self.error in MAY_RUN_SHORT and not self.unbuilt


class Suspect(NamedTuple):
    """A known defect whose predicate covers a failure, and what it needs in order to show."""

    defect: str
    trigger: str
    other_trigger: str = ""


@dataclass
class Outcome:
    breadcrumbs: Breadcrumbs
    judgement: Judgement = field(default_factory=Judgement)
    failures: dict[Signature, Failure] = field(default_factory=dict)
    known: dict[str, Failure] = field(default_factory=dict)
    """The failures that a known defect explains, by its name."""
    unsupported: str = ""
    """What the device lacks for this case."""
    suspects: dict[Signature, list[Suspect]] = field(default_factory=dict)
    """For each failure that may yet prove to be a known defect, the defects that it may be."""
    leads: list[Case] = field(default_factory=list)
    """Cases that were made from this one to clear a suspect, and that may show another fault."""
    over_budget: bool = False
    """Whether it is `unsupported` only for the memory or the time that it would take."""

    @property
    def fatal(self) -> bool:
        return any(failure.fatal for failure in (*self.failures.values(), *self.known.values()))

    @property
    def placement(self) -> Placement:
        """Where a third-party engine ran the case."""
        launches = self.judgement.launches
        return "unknown" if launches is None else "device" if launches else "host"
