"""A program of raw memory calls, held to the byte-exact model."""

from collections.abc import Iterator

from clproof.engine.devices.device import Device
from clproof.engine.opencl.driver import Driver
from clproof.engine.support.errors import DeviceLimitError
from clproof.harness.cases.memory.deviations import (
    ACCEPTED,
    MUST_SUCCEED,
    STATEMENTS,
    STRAY,
    VIEW,
    Deviation,
    Observed,
)
from clproof.harness.cases.memory.facts import facts_of, facts_of_program
from clproof.harness.cases.memory.listing import call_name, listing
from clproof.harness.cases.memory.queues import BALLAST
from clproof.harness.cases.memory.runner import observe
from clproof.harness.cases.memory.support import require_objects
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Facts, Judgement, Place, Rig, Rule, Violation
from clproof.harness.core.demand import Demand
from clproof.harness.core.outcome import NO_CRASH
from clproof.reference.memory.program import Image, Program, check_objects, parent_of
from clproof.reference.memory.refusals import Refusal, may_be_refused, refusal

_OUT_OF_ORDER_BIT = 1
# Of each object: the device's, the model's, and the host's side of a transfer.
_COPIES = 3
_PORTABLE_BYTES = 1 << 19
_RACING = (
    "Commands must take effect in the order that their queues and events give (OpenCL API "
    'specification, "Command-Queues" and "Event Objects").'
)
# The first of these that is part of a call's name gives its section.
_SECTIONS = {
    "CreateImage": "Creating Image Objects",
    "Create": "Creating Buffer Objects",
    "FillBuffer": "Filling Buffer Objects",
    "FillImage": "Filling Image Objects",
    "MapBuffer": "Mapping Buffer Objects",
    "MapImage": "Mapping Image Objects",
    "Migrate": "Migrating Memory Objects",
    "To": "Copying Between Image and Buffer Objects",
    "Image": "Reading, Writing and Copying Image Objects",
    "Kernel": "Executing Kernels",
    "Buffer": "Reading, Writing and Copying Buffer Objects",
}


class MemoryCase(Case, tag="memory", frozen=True):
    """`alignment` is the base alignment, in bytes, of the device that the program was made for."""

    verdict = "driver"
    survival = NO_CRASH

    program: Program
    alignment: int

    def __post_init__(self) -> None:
        check_objects(self.program.objects)

    def demand(self) -> Demand:
        ballast = BALLAST * any(command.queue for command in self.program.commands)
        return Demand(_COPIES * sum(self._sizes()) + ballast)

    def _sizes(self) -> list[int]:
        return [each.size for each in self.program.objects if parent_of(each) is None]

    def execute(self, rig: Rig) -> Observed:
        self._require(rig.runtime.driver)
        return observe(rig, self.program)

    def judge(self, observed: Observed, device: Device) -> Judgement:
        deviations = observed.deviations
        if observed.racing:
            # Whatever follows the first may only be its consequence.
            deviations = sorted(deviations, key=lambda deviation: deviation.step)[:1]
        violations = [self._violation(deviation, observed.racing) for deviation in deviations]
        return Judgement(violations, observed.judged, notes=observed.notes)

    def describe(self) -> str:
        return listing(self.program)

    def place(self, breadcrumbs: Breadcrumbs) -> Place:
        views = (isinstance(o, Image) and o.parent is not None for o in self.program.objects)
        place = self._place(max(breadcrumbs.step, 0))
        # Images in buffers are read back after every step, whatever its call.
        if breadcrumbs.call == "clEnqueueReadImage" and any(views):
            return breadcrumbs.call, place[1]
        return place

    def facts(self, breadcrumbs: Breadcrumbs) -> Facts:
        return self._facts(max(breadcrumbs.step, 0))

    def hazards(self) -> Iterator[tuple[Place, Facts]]:
        for step in range(len(self.program.steps)):
            yield self._place(step), self._facts(step)

    def traits(self) -> frozenset[str]:
        steps = [self._facts(step) for step in range(len(self.program.steps))]
        return frozenset(
            name.replace("_", "-")
            for name in ("sub_buffer", "same_object", "from_buffer", "image_array")
            if any(facts.get(name) for facts in steps)
        )

    def portable(self) -> Case | None:
        small = all(each.size <= _PORTABLE_BYTES for each in self.program.objects)
        # A trace cannot say that a call may either succeed or be refused.
        open_calls = (may_be_refused(self.program.objects, step) for step in self.program.steps)
        return self if small and not any(open_calls) else None

    def _violation(self, deviation: Deviation, racing: bool) -> Violation:
        call, variant = self._place(deviation.step)
        # Anything else is about the valid map that an invalid one was made within.
        place = call, variant if deviation.rule in (ACCEPTED, STRAY) else "valid"
        detail, facts = f"line {deviation.step + 1}, {call}: ", self._facts(deviation.step)
        if racing:
            detail += f"{deviation.detail}\nAll is right if each command is waited for at once."
            if any(command.queue for command in self.program.commands):
                detail += " A user event, or fills of another buffer, held earlier commands back."
            order = "out-of-order" if self.program.out_of_order else "in-order"
            rule, facts = Rule("misordered", _RACING), {**facts, "shows_as": deviation.rule}
            return Violation(
                rule, detail, ("queues", order), facts=facts, element=deviation.element
            )
        section = next(title for part, title in _SECTIONS.items() if part in call)
        section = "Image Descriptor" if deviation.rule == VIEW else section
        statement = STATEMENTS.get(deviation.rule, MUST_SUCCEED)
        rule = Rule(deviation.rule, f'{statement} (OpenCL API specification, "{section}")')
        return Violation(
            rule,
            detail + deviation.detail,
            place,
            facts=facts,
            wrong=deviation.wrong,
            element=deviation.element,
        )

    def _refusal(self, step: int) -> Refusal | None:
        return refusal(self.program.objects, self.program.steps[step], self.alignment)

    def _place(self, step: int) -> Place:
        due = self._refusal(step)
        return call_name(self.program.steps[step]), due.reason if due else "valid"

    def _facts(self, step: int) -> Facts:
        facts = facts_of(
            self.program.objects, self.program.steps[step], self._refusal(step), self.alignment
        )
        return facts | facts_of_program(self.program)

    def _require(self, driver: Driver) -> None:
        device, objects = driver.device, self.program.objects
        if self.program.out_of_order and not driver.query("QUEUE_PROPERTIES") & _OUT_OF_ORDER_BIT:
            raise DeviceLimitError("the device has no out-of-order queues")
        sizes = self._sizes()
        if max(sizes) > device.max_allocation or 2 * sum(sizes) > device.global_memory:
            raise DeviceLimitError("the device has too little memory for the largest programs")
        require_objects(driver, objects, self.alignment)
