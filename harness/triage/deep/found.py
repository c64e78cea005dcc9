"""What the replays of a watched program come to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from clproof.engine.devices.device import Listing
from clproof.engine.opencl.trace import Step
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Rule, Signature, Verdict
from clproof.harness.core.outcome import Failure
from clproof.harness.triage.verdict import Evidence, Replays, decide

Showing: TypeAlias = Literal["crash", "values", "oclgrind"]
Row: TypeAlias = tuple[str, str]
"""What was tried, and what came of it."""

_CREATIONS = "clCreateBuffer", "clCreateImage"

STRAY = Rule(
    "stray-access",
    'A kernel must read and write only within its buffers and arrays (C99, "Additive '
    'operators"). Its results may be right on one device, and the same access may fault on '
    "another.",
)
RACE = Rule(
    "data-race",
    "Work-items must not touch the same memory, one of them writing, without a barrier or atomics "
    'between them (OpenCL API specification, "Memory Model").',
)
DIVERGENCE = Rule(
    "barrier-divergence",
    'All work-items of a group must reach the same barriers (OpenCL C, "Synchronization '
    'Functions").',
)
MISALIGNED = Rule(
    "misaligned-access",
    'A pointer must be aligned to the type that it points to (OpenCL C, "Alignment of Types").',
)
FORBIDDEN = Rule(
    "forbidden-access",
    "A kernel must not write a buffer that was made with CL_MEM_READ_ONLY, nor read one made with "
    'CL_MEM_WRITE_ONLY (OpenCL API specification, "Creating Buffer Objects").',
)
UNWRITTEN = Rule(
    "unwritten-memory",
    'A result must not depend on memory that nothing has written (OpenCL C, "Initialization"). '
    "New memory holds zeros on some devices, and whatever was there before on others.",
)
DIFFERS = Rule(
    "wrong-result",
    "A kernel without undefined behaviour must give the same result on every device, within the "
    'error that its arithmetic may have (OpenCL C, "Relative Error as ULPs").',
)


@dataclass
class Found:
    """`steps` are reduced, and fail by themselves on `device`, in the way that `shown_by` says."""

    signature: Signature
    """The kernel or else the call, the argument, and the rule."""
    rule: Rule
    detail: str
    replays: Replays
    rows: list[Row]
    place: int
    """Of the watched step."""
    steps: Sequence[Step]
    shown_by: Showing
    device: Listing
    seen: int = 1

    @property
    def needs_data(self) -> bool:
        """Whether it takes other contents of memory than zeros."""
        given = (step["host"] for step in self.steps if step.name.startswith(_CREATIONS))
        data = [*given, *(step["data"] for step in self.steps if step.name == "memcpy")]
        return any(isinstance(each, np.ndarray) and each.any() for each in data)

    @property
    def verdict(self) -> Verdict:
        return conclusion(self.replays)[0]

    @property
    def evidence(self) -> list[Row]:
        return with_conclusion(self.rows, self.replays)


@dataclass
class Judged:
    """`judged` and `unjudged` count launches."""

    found: list[Found] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    judged: int = 0
    unjudged: int = 0


@dataclass(frozen=True)
class Blame:
    """For a crash. It `replays` if the whole trace crashes the driver too."""

    verdict: Verdict
    evidence: list[Row]
    replays: bool = False
    found: Found | None = None
    """A kernel's stray access that explains it."""


def conclusion(replays: Replays) -> tuple[Verdict, str]:
    """The verdict goes by the replays alone, whatever the failure."""
    failure = Failure(Signature("", "", ""), "", "", "undetermined", False, Breadcrumbs(), "")
    return decide(failure, Evidence(repeats=True, probe=False, replays=replays))


def with_conclusion(rows: Sequence[Row], replays: Replays) -> list[Row]:
    verdict, reason = conclusion(replays)
    return [*rows, (f"So: {verdict}", reason)]
