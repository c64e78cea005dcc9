"""Programs over tensors, on one or two threads, against their numpy model."""

import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from clproof.engine.devices.device import Device
from clproof.engine.memory.pool import BufferPool
from clproof.engine.opencl.handles import Buffer, Map
from clproof.engine.umat.tensor import Tensor
from clproof.harness.cases.tensor_programs import Faults, Interpreter, Taken
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Judgement, Place, Rig, Rule, Violation
from clproof.reference.lifetime import CLEANING_ACTS, SHARED_LENGTH, Model, Step, words
from clproof.reference.oracle import compare
from clproof.reference.shapes import Array

_STALE = Rule(
    "stale",
    "Every read gives the bytes last written, on whichever side that was (OpenCL API "
    'specification, "Memory Model" and "Mapping Buffer Objects").',
)
_ANSWER = Rule(
    "wrong-answer",
    "Misuse is refused, a step that fails raises its first error, and clean-up never raises.",
)
_MAPS = Rule("mapped-twice", "All views of a buffer share one map, which ends with the last.")
_LEAK = Rule("leak", "Once every tensor and view is gone, no buffer or map is left.")


@dataclass(frozen=True)
class _Thread:
    taken: list[Taken]
    views: dict[int, Array]
    wrapped: dict[int, Array]


@dataclass(frozen=True)
class Lived:
    threads: list[_Thread]
    buffers_left: int
    maps_left: int
    warned: bool


class LifetimeCase(Case, tag="lifetime", frozen=True):
    """The programs run at once. They share a pool, a queue and one tensor that they only read."""

    programs: list[list[Step]]
    exact: bool = False

    def execute(self, rig: Rig) -> Lived:
        driver, faults = rig.runtime.driver, Faults()
        buffers, maps = driver.live(Buffer), driver.live(Map)
        pool, adder = (
            BufferPool(driver, exact=self.exact),
            rig.runtime.kernel("lifetime", "add_slowly", {}),
        )
        shared = Tensor.copy_of(pool, words(SHARED_LENGTH, 0))
        interpreters = [Interpreter(pool, shared, adder, faults) for _ in self.programs]
        shared.release()

        def mark(step: int) -> None:
            with pool.lock:
                rig.mark(step)

        with warnings.catch_warnings(record=True, action="always") as caught:
            with faults.on(driver), ThreadPoolExecutor(len(self.programs)) as threads:
                taken = list(threads.map(lambda i, p: i.run(p, mark), interpreters, self.programs))
            ends = [
                _Thread(t, i.end(), i.wrapped) for t, i in zip(taken, interpreters, strict=True)
            ]
        pool.close()
        driver.finish()
        driver.release(adder)
        return Lived(ends, driver.live(Buffer) - buffers, driver.live(Map) - maps, bool(caught))

    def judge(self, observed: Lived, device: Device) -> Judgement:
        judgement = Judgement(judged=sum(map(len, self.programs)) + 1)
        for steps, thread in zip(self.programs, observed.threads, strict=True):
            # Past the first wrong step, the model and the device no longer agree on the state.
            if violation := next(self._violations(steps, thread, observed.warned), None):
                judgement.violations.append(violation)
        if observed.buffers_left or observed.maps_left:
            detail = f"{observed.buffers_left} buffers and {observed.maps_left} maps were left"
            judgement.violations.append(Violation(_LEAK, detail, verdict="engine"))
        return judgement

    def _violations(self, steps: list[Step], thread: _Thread, warned: bool) -> Iterator[Violation]:
        model, faults = Model(), 0
        for name, (step, taken) in enumerate(zip(steps, thread.taken, strict=True)):
            due, where = model.status(step), f"step {name} ({step.text(name)})"
            faults += len(step.failing)
            may_fail = due == "done" and step.act not in CLEANING_ACTS and step.failing
            if may_fail and taken.failed_call == step.failing[0]:
                continue
            if taken.status != due:
                at = "" if taken.failed_call is None else f" at call {taken.failed_call + 1}"
                detail = f"{where} was {taken.status}{at}; it should have been {due}"
                yield Violation(_ANSWER, detail, verdict="engine")
            if due == "done":
                yield from _stale(where, taken.data, model.apply(name, step))
            # A map whose undoing failed stands until its buffer is next used.
            if len(self.programs) == 1 and taken.maps > len(model.viewed()) + faults:
                detail = f"{taken.maps} maps stand after {where}, for {len(model.viewed())} buffers"
                yield Violation(_MAPS, detail, verdict="engine")
        for name, view in model.views.items():
            yield from _stale(f"v{name}, after its tensor was gone", thread.views[name], view.data)
        # Two failed calls in one clean-up may lose a write-back, which must then be announced.
        if not (warned and any(len(s.failing) > 1 for steps in self.programs for s in steps)):
            for name, array in model.wrapped.items():
                yield from _stale(f"the array that t{name} wrapped", thread.wrapped[name], array)

    def describe(self) -> str:
        lines = [f"tensors of 32-bit words, {'exact-size' if self.exact else 'pooled'} buffers"]
        for number, steps in enumerate(self.programs):
            lines += [f"thread {number}:"] * (len(self.programs) > 1)
            lines += [f"{name:>3}  {step.text(name)}" for name, step in enumerate(steps)]
        return "\n".join(lines)

    def place(self, breadcrumbs: Breadcrumbs) -> Place:
        return "Tensor", ""

    def traits(self) -> frozenset[str]:
        steps = [step for program in self.programs for step in program]
        traits = {str(step.act) for step in steps} & {
            "wrap",
            "wrap_unaligned",
            "fill",
            "add",
            "copy",
        }
        traits |= {"faults" for step in steps if step.failing}
        return frozenset(traits | {"threads" for _ in self.programs[1:]})


def _stale(where: str, got: Array | None, expected: Array | None) -> Iterator[Violation]:
    if got is not None and (mismatch := compare(got, expected, np.dtype(np.uint32)).mismatch):
        yield Violation(_STALE, f"{where}: {mismatch}")
