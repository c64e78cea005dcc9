"""A watched program's calls, made again."""

from collections.abc import Sequence

from clproof.engine.devices.device import Device, Listing
from clproof.engine.opencl.replayable import has_binaries
from clproof.engine.opencl.trace import Step
from clproof.engine.support.errors import DeviceLimitError
from clproof.harness.cases.watched.expectations import Wrong
from clproof.harness.cases.watched.listing import listing
from clproof.harness.cases.watched.replayer import Replayer
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.calls import Calls, Mark, require_within
from clproof.harness.core.case import Case, Judgement, Place, Rig, Rule, Violation
from clproof.harness.core.element import Element

REPLAYED = (
    "These are the watched program's calls and kernels as they were then. They test a driver: a "
    "change to the program does not reach them."
)
_AS_EXPECTED = Rule(
    "wrong-value",
    'Memory must hold what the calls before have put there (OpenCL API specification, "Memory '
    'Model").',
)


class ReplayCase(Case, tag="replay", frozen=True):
    """It fails by a crash, an error, or an expectation among its steps, which breaks `rule`."""

    timed_by_step = True

    calls: Calls
    subject: str = "trace"
    variant: str = ""
    rule: Rule = _AS_EXPECTED
    marks: tuple[Mark, ...] = ()
    driver: str = ""
    """As `driver_of` names the one that it was seen on. No other may get its binaries."""

    def __post_init__(self) -> None:
        require_within(self.calls, self.marks)

    @property
    def steps(self) -> Sequence[Step]:
        return self.calls.steps

    def execute(self, rig: Rig) -> list[Wrong]:
        if has_binaries(self.steps) and self.driver not in ("", driver_of(rig.runtime.device)):
            raise DeviceLimitError(f"it holds a program's binary for {self.driver}")
        replayer = Replayer(rig.runtime.driver)
        for place, step in enumerate(self.steps):
            rig.mark(place)
            replayer.make(step)
        rig.runtime.driver.settle()
        replayer.close()
        return replayer.wrong

    def judge(self, observed: list[Wrong], device: Device) -> Judgement:
        violations = [
            Violation(self.rule, str(wrong), element=Element.of(wrong.got, wrong.position))
            for wrong in observed[:1]
        ]
        return Judgement(violations, judged=sum(step.function.is_opencl for step in self.steps))

    def describe(self) -> str:
        return listing(self.steps, self.marks)

    def place(self, breadcrumbs: Breadcrumbs) -> Place:
        return self.subject, self.variant


def driver_of(device: Listing) -> str:
    return f"{device.name}, driver {device.driver_version}"
