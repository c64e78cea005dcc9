"""A program on shared virtual memory, held to the byte-exact model."""

from collections.abc import Iterator

from msgspec.structs import replace

from clproof.engine.devices.device import Device
from clproof.engine.launch.runtime import NO_INT64, has_int64
from clproof.engine.opencl.constants import SVM_CAPABILITIES
from clproof.engine.opencl.driver import Driver
from clproof.engine.support.errors import DeviceLimitError
from clproof.harness.cases.memory.deviations import STATEMENTS, Deviation, Observed
from clproof.harness.cases.svm.listing import call_name, listing
from clproof.harness.cases.svm.runner import MISALIGNED, observe
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import (
    Case,
    Fact,
    Facts,
    Judgement,
    Place,
    Reduction,
    Rig,
    Rule,
    Violation,
)
from clproof.harness.core.demand import Demand
from clproof.harness.core.outcome import NO_CRASH
from clproof.reference.svm.program import (
    Allocate,
    Chase,
    Copy,
    CreateBuffer,
    CreateSubBuffer,
    Creation,
    Fill,
    Launch,
    Map,
    Migrate,
    Program,
    accesses,
    in_store,
)
from clproof.reference.svm.reduction import plainer_fields
from clproof.reference.svm.rules import LARGEST_TYPE, check, is_sound, refusal
from clproof.reference.svm.triggers import REWRITES

# Of each object: the device's, the model's, what is read back, and the host's side of a copy.
_COPIES = 4
_PORTABLE_BYTES = 1 << 19
_STATEMENTS = STATEMENTS | {
    MISALIGNED: (
        "clSVMAlloc must return a multiple of the alignment, or without one of the size of the "
        "largest data type."
    )
}
_RACING = (
    "Commands must take effect in the order that their queues and events give, with the arguments "
    'that they had when they were enqueued (OpenCL API specification, "Command-Queues" and "Memory '
    'Consistency for SVM Allocations").'
)
_LACKS = {
    "COARSE_GRAIN_BUFFER": "shared virtual memory",
    "FINE_GRAIN_BUFFER": "fine-grained shared virtual memory",
    "ATOMICS": "shared virtual memory with atomics",
    "FINE_GRAIN_SYSTEM": "fine-grained sharing of system memory",
}


class SvmCase(Case, tag="svm", frozen=True):
    verdict = "driver"
    survival = NO_CRASH
    shrunk_by_hypothesis = False

    program: Program

    def __post_init__(self) -> None:
        check(self.program)

    def demand(self) -> Demand:
        return Demand(_COPIES * sum(self._sizes()))

    def execute(self, rig: Rig) -> Observed:
        self._require(rig.runtime.driver)
        return observe(rig, self.program)

    def judge(self, observed: Observed, device: Device) -> Judgement:
        # When nothing waits, whatever follows the first may only be its consequence.
        deviations = observed.deviations[:1] if observed.racing else observed.deviations
        violations = [self._violation(each, observed.racing) for each in deviations]
        return Judgement(violations, observed.judged, notes=observed.notes)

    def describe(self) -> str:
        return listing(self.program)

    def place(self, breadcrumbs: Breadcrumbs) -> Place:
        return self._place(max(breadcrumbs.step, 0))

    def facts(self, breadcrumbs: Breadcrumbs) -> Facts:
        return self._facts(max(breadcrumbs.step, 0))

    def hazards(self) -> Iterator[tuple[Place, Facts]]:
        for line in range(len(self.program.steps)):
            yield self._place(line), self._facts(line)

    def reduction(self) -> Reduction[Program]:
        due = refusal(self.program.steps[-1])

        def settled(program: Program) -> Program | None:
            keeps = is_sound(program) and refusal(program.steps[-1]) in (None, due)
            return program if keeps else None

        return Reduction(self.program, [_without_the_end, plainer_fields], SvmCase, settled)

    def without(self, trigger: str) -> Case:
        if trigger not in REWRITES:
            return super().without(trigger)
        return SvmCase(replace(self.program, steps=tuple(REWRITES[trigger](self.program))))

    def portable(self) -> Case | None:
        return self if max(self._sizes(), default=0) <= _PORTABLE_BYTES else None

    def _sizes(self) -> list[int]:
        steps = self.program.steps
        return [step.size for step in steps if isinstance(step, Allocate | CreateBuffer | Copy)]

    def _violation(self, deviation: Deviation, racing: bool) -> Violation:
        place, facts = self._place(deviation.step), self._facts(deviation.step)
        if racing:
            detail = (
                f"by line {deviation.step + 1}: {deviation.detail}\nAll is right if each command "
                "is waited for at once. Here a user event held them back until the host waited."
            )
            place = "svm", "two-queues" if self.program.two_queues else "one-queue"
            rule = Rule("misordered", _RACING)
            facts = {**facts, **{trigger: self.without(trigger) != self for trigger in REWRITES}}
        else:
            detail = f"line {deviation.step + 1}, {place[0]}: {deviation.detail}"
            section = "Buffer Objects" if place[1] == "valid" else "Shared Virtual Memory"
            statement = f'{_STATEMENTS[deviation.rule]} (OpenCL API specification, "{section}")'
            rule = Rule(deviation.rule, statement)
        return Violation(
            rule, detail, place, facts=facts, wrong=deviation.wrong, element=deviation.element
        )

    def _objects(self, line: int) -> list[tuple[Creation, Creation]]:
        """Those of a step, from its target on, each with the one that owns its bytes."""
        objects = self.program.objects
        names = (place.object for place, *_ in reversed(accesses(self.program.steps[line])))
        return [(objects[x], objects[in_store(objects, x)[0]]) for x in names if x is not None]

    def _place(self, line: int) -> Place:
        step = self.program.steps[line]
        grains = (store.grain for _, store in self._objects(line) if isinstance(store, Allocate))
        variant = due.reason if (due := refusal(step)) else next(grains, "valid")
        return call_name(self.program.objects, step), variant

    def _facts(self, line: int) -> Facts:
        """These names are a stored format."""
        step, objects = self.program.steps[line], [made for made, _ in self._objects(line)]
        touched = accesses(step)
        facts: dict[str, Fact] = {
            "size": max(each.size for each in touched),
            "ranges": len(touched),
            "interior": any(x.place.offset for x in touched if x.place.object is not None),
            "host_sides": len(touched) - len(objects),
            "same_object": len({made.name for made in objects}) < len(objects),
            "buffer": not all(isinstance(made, Allocate) for made in objects),
            "sub_buffer": any(isinstance(made, CreateSubBuffer) for made in objects),
            "system": any(isinstance(made, Allocate) and made.system for made in objects),
        }
        match step:
            case Allocate():
                facts |= {"alignment": step.alignment, "flags": "|".join(step.flags)}
            case Fill():
                facts["pattern_size"] = step.pattern_size
            case Map():
                facts["map_flags"] = "|".join(step.flags)
            case Launch():
                facts["kernel"] = step.kernel
                facts["buffer_after_pointer"] = self._sets_buffer_after_pointer(line, step)
            case Chase():
                facts |= {"linked_by": step.linked_by, "lists_interior": step.interior}
        return facts

    def _sets_buffer_after_pointer(self, line: int, step: Launch) -> bool:
        """Whether an argument is a buffer that was a pointer at the kernel's last launch."""
        pointers = {name for name, x in self.program.objects.items() if isinstance(x, Allocate)}
        launches = (each for each in self.program.steps[:line] if isinstance(each, Launch))
        earlier = [each for each in launches if each.kernel == step.kernel]
        return any(
            before.object in pointers and now.object not in pointers
            for last in earlier[-1:]
            for before, now in ((last.source, step.source), (last.target, step.target))
        )

    def _require(self, driver: Driver) -> None:
        device, sizes = driver.device, self._sizes()
        needed = {name for line in self.program.steps for name in _capabilities(line)}
        has_query = needed and device.language.api >= (2, 0)
        claimed = driver.query("SVM_CAPABILITIES") if has_query else 0
        for name, what in _LACKS.items():
            if name in needed and not claimed & SVM_CAPABILITIES[name]:
                raise DeviceLimitError(f"the device has no {what}")
        if max(sizes) > device.max_allocation or 2 * sum(sizes) > device.global_memory:
            raise DeviceLimitError("the device has too little memory for the largest programs")
        for step in self.program.steps:
            match step:
                case Migrate() if device.language.api < (2, 1):
                    raise DeviceLimitError("clEnqueueSVMMigrateMem needs OpenCL 2.1")
                case CreateBuffer() if step.properties and device.language.api < (3, 0):
                    raise DeviceLimitError("clCreateBufferWithProperties needs OpenCL 3.0")
                case CreateSubBuffer() if step.origin % device.base_alignment:
                    raise DeviceLimitError("the device aligns sub-buffers otherwise")
                case Allocate(alignment=size) | Fill(pattern_size=size):
                    if size == LARGEST_TYPE and not has_int64(device):
                        raise DeviceLimitError(NO_INT64)


def _capabilities(step: object) -> list[str]:
    if isinstance(step, Copy) and step.source.object is None and step.target.object is None:
        return ["COARSE_GRAIN_BUFFER"]
    if not isinstance(step, Allocate):
        return []
    flags = [flag.removeprefix("SVM_") for flag in step.flags if flag.startswith("SVM_")]
    more = ["FINE_GRAIN_SYSTEM"] if step.system else [] if refusal(step) else flags
    return ["COARSE_GRAIN_BUFFER", *more]


def _without_the_end(program: Program) -> Iterator[Program]:
    for count in range(1, len(program.steps)):
        yield replace(program, steps=program.steps[:count])
