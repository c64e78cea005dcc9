"""Ops with inputs that ONNX does not allow. The run must end with an error."""

from dataclasses import dataclass
from typing import ClassVar

from clproof.engine.devices.device import Device
from clproof.engine.memory.guards import CheckedAllocator
from clproof.engine.opencl.tracer import Tracer
from clproof.engine.planning.executor import Executor
from clproof.harness.cases.op import Observed, OpCase
from clproof.harness.core.case import Case, Judgement, Rule, Verdict, Violation
from clproof.harness.core.demand import Demand
from clproof.harness.oracle.kernel_results import DAMAGE
from clproof.reference import ModelError


@dataclass(frozen=True)
class Refused(Observed):
    pass


class InvalidCase(OpCase, tag="invalid", frozen=True):
    rule: ClassVar[Rule] = Rule("not-refused", "A model that cannot be run ends with an error.")
    blamed: ClassVar[Verdict | None] = None
    """Whose fault it is if the run gives outputs."""

    def demand(self) -> Demand:
        """These cases are small, and ONNX's shape inference is not safe on an invalid model."""
        return Demand()

    def observe(self, executor: Executor, allocator: CheckedAllocator) -> Observed:
        try:
            return Observed(list(executor.run(self.feeds()).values()), allocator.inspect())
        except ModelError:
            return Refused([], allocator.inspect())

    def judge(self, observed: Observed, device: Device) -> Judgement:
        """No output is due, but nothing else may be harmed."""
        harm = [damage for damage in observed.damage if damage.kind != "unwritten"]
        violations = [Violation(DAMAGE[damage.kind], damage.detail) for damage in harm]
        if not isinstance(observed, Refused):
            detail = "the run gave outputs, and no error"
            violations.append(Violation(self.rule, detail, verdict=self.blamed))
        return Judgement(violations, judged=1)

    def expect(self, observed: Observed, device: Device, tracer: Tracer) -> None:
        """A trace holds the guards' checks, and no output to state a result of."""

    def variants(self, device: Device) -> dict[str, Case]:
        return {}

    def exports(self) -> dict[str, bytes]:
        return {"model.onnx": self.model().SerializeToString()}


class BadIndexCase(InvalidCase, tag="bad-index", frozen=True):
    """Only the kernel can notice an index that is out of range."""

    rule = Rule(
        "bad-index-missed",
        "The kernel compares each index with the length of its axis, and sets a flag with an "
        'atomic function if it is out of range (OpenCL C, "Atomic Functions"). The run must then '
        "end with an error.",
    )


class BadShapeCase(InvalidCase, tag="bad-shape", frozen=True):
    rule = Rule(
        "bad-shape-missed",
        "Inputs whose shapes ONNX does not allow together end the run with an error. A kernel that "
        "took them could read outside its buffers.",
    )
    blamed = "engine"


class BadAxisCase(InvalidCase, tag="bad-axis", frozen=True):
    rule = Rule("bad-axis-missed", "An axis that its tensor lacks ends the run with an error.")
    blamed = "engine"
