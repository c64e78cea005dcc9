"""What a known defect can ask about an op or a graph, and the triggers that it can take out."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from clproof.engine.memory.storage import NATIVE
from clproof.engine.ops.image import IMAGE_OPS
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Facts, Place, Rig
from clproof.harness.core.wrapper import Wrapper
from clproof.reference.ops import OPS

WRITE_IMAGEH, FENCE = "write-imageh", "fence"
_WRITES_HALVES = "engine_writes_halves"


def engine_facts(case: Any, ops: Iterable[str], breadcrumbs: Breadcrumbs) -> Facts:
    """Of a case with a `precision`, a `layout` and a `guarding`."""
    halves = (case.precision, case.layout) == (NATIVE, "image")
    return {
        _WRITES_HALVES: halves and any(op in IMAGE_OPS and OPS[op].native for op in ops),
        "engine_buffers_fenced": case.guarding == "fenced",
        # With no call at all, the case has yet to run, and its launches lie ahead.
        "before_any_launch": bool(breadcrumbs.call) and not breadcrumbs.kernels,
    }


def without_trigger(case: Any, trigger: str) -> Case:
    if trigger == WRITE_IMAGEH:
        return FloatWritesCase(case)
    if trigger == FENCE:
        # A stray read that reaches a result still shows.
        unfenced: Case = replace(case, guarding="nan") if case.guarding == "fenced" else case
        return unfenced
    return Case.without(case, trigger)


class FloatWritesCase(Wrapper, tag="float-writes", frozen=True):
    """Kernels still read and compute halves, and widen them for write_imagef, which is exact."""

    def execute(self, rig: Rig) -> Any:
        with rig.runtime.writing_floats():
            return self.case.execute(rig)

    def describe(self) -> str:
        return f"{self.case.describe()}\nwith write_imagef in place of write_imageh"

    def facts(self, breadcrumbs: Breadcrumbs) -> Facts:
        return {**self.case.facts(breadcrumbs), _WRITES_HALVES: False}

    def hazards(self) -> Iterable[tuple[Place, Facts]]:
        return ((at, {**facts, _WRITES_HALVES: False}) for at, facts in self.case.hazards())

    def without(self, trigger: str) -> Case:
        return self if trigger == WRITE_IMAGEH else super().without(trigger)
