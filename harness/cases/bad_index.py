"""An op with an index that is out of range, which only its kernel can notice."""

from dataclasses import dataclass

from clproof.engine.device import Device
from clproof.engine.executor import Executor
from clproof.engine.guards import CheckedAllocator
from clproof.engine.trace import Tracer
from clproof.harness.case import Case, Judgement, Rule, Violation
from clproof.harness.cases.op import Observed, OpCase
from clproof.harness.judging import DAMAGE
from clproof.reference import ModelError

_REPORTED = Rule(
    "bad-index-missed",
    "The kernel compares each index with the length of its axis, and sets a flag with an atomic "
    "function if it is out of range. The run must then end with an error.",
)


@dataclass(frozen=True)
class Refused(Observed):
    pass


class BadIndexCase(OpCase, tag="bad-index", frozen=True):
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
            violations.append(Violation(_REPORTED, "the run gave outputs, and no error"))
        return Judgement(violations, judged=1)

    def expect(self, observed: Observed, device: Device, tracer: Tracer) -> None:
        """A trace holds the guards' checks, and no output to state a result of."""

    def variants(self, device: Device) -> dict[str, Case]:
        return {}
