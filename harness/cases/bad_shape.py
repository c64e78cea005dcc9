"""An op whose inputs do not fit together, which must be refused before its kernel runs."""

from clproof.engine.device import Device
from clproof.engine.executor import Executor
from clproof.engine.guards import CheckedAllocator
from clproof.engine.trace import Tracer
from clproof.harness.case import Case, Judgement, Rule, Violation
from clproof.harness.cases.bad_index import Refused
from clproof.harness.cases.op import Observed, OpCase
from clproof.reference import ModelError

_REFUSED = Rule(
    "bad-shape-missed",
    "Inputs whose shapes ONNX does not allow together end the run with an error. A kernel that "
    "took them could read outside its buffers.",
)


class BadShapeCase(OpCase, tag="bad-shape", frozen=True):
    verdict = "engine"

    def observe(self, executor: Executor, allocator: CheckedAllocator) -> Observed:
        try:
            executor.run(self.feeds())
        except ModelError:
            return Refused([], [])
        return Observed([], [])

    def judge(self, observed: Observed, device: Device) -> Judgement:
        if isinstance(observed, Refused):
            return Judgement(judged=1)
        return Judgement([Violation(_REFUSED, "the run gave outputs, and no error")], judged=1)

    def expect(self, observed: Observed, device: Device, tracer: Tracer) -> None:
        """There is no result to state."""

    def variants(self, device: Device) -> dict[str, Case]:
        return {}
