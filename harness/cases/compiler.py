"""One generated kernel, built and launched through raw calls and judged by the interpreter."""

import zlib
from collections.abc import Iterable, Iterator, Set
from contextlib import ExitStack
from functools import partial
from math import prod
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from msgspec.structs import replace

from clproof.engine.devices.device import Device
from clproof.engine.launch.runtime import NO_INT64, has_int64
from clproof.engine.opencl import handles
from clproof.engine.opencl.driver import Driver
from clproof.engine.opencl.tracer import Tracer
from clproof.engine.support.errors import DeviceLimitError, DriverError
from clproof.harness.cases.compiler_arguments import local_bytes, set_arguments
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import (
    Case,
    Facts,
    Judgement,
    Pass,
    Place,
    Reduction,
    Rig,
    Rule,
    Verdict,
    Violation,
)
from clproof.harness.core.element import Element
from clproof.harness.core.picture import picture
from clproof.harness.isolation.speed import SpeedCase, quickest, ramp
from clproof.harness.oracle.expectations import expect_allowed
from clproof.reference.compiler.interpreter import outputs
from clproof.reference.compiler.needs import Need, needs
from clproof.reference.compiler.printing import options, parameters, source
from clproof.reference.compiler.reduction import PASSES, settled
from clproof.reference.compiler.storage import POISON, poison
from clproof.reference.compiler.structure import (
    launch_facts,
    loading_facts,
    program_facts,
    structure,
)
from clproof.reference.compiler.syntax import INPUT_NAME, Kernel, Launch, Memory
from clproof.reference.compiler.triggers import OF_A_BUILD, REWRITES
from clproof.reference.math.allowed import Allowed, exactly
from clproof.reference.shapes import Array

_COMPUTES = Rule(
    "wrong-value",
    "This kernel has one possible result. It has no data race and no undefined operation, its "
    "arithmetic is exact, and each barrier is reached by all of a work-group or by none of it "
    '(OpenCL C, "Operators", "Work-Item Functions" and "Synchronization Functions").',
)
_BUILDING, _LAUNCHING = ("kernel", "build"), ("kernel", "launch")
_ROWS_SHOWN = 8
_PORTABLE_ITEMS = 1 << 16
_MOST_WORKING_ITEMS = 1 << 24
# Any device runs this many work-items in the time of a launch.
FEW_ITEMS = 1 << 13
_LACKS: dict[Need, str] = {
    "int64": NO_INT64,
    "halves": "the device lacks cl_khr_fp16",
    "images": "the device has no images",
    "sub-groups": "the device has no sub-groups",
    "full profile": "the embedded profile prescribes no accuracy for mad and dot",
    "-cl-std=CL2.0": "the device lacks OpenCL C 2.0",
    "-cl-std=CL3.0": "the device lacks OpenCL C 3.0",
}

_shared: WeakKeyDictionary[Driver, tuple[object, handles.Program]] = WeakKeyDictionary()
"""The batch that is under way and its options, with its program."""


class KernelCase(Case, tag="kernel", frozen=True):
    """Runs the kernel at `position`. The cases of one `batch` share a build.

    As each case launches one kernel, a crash or a hang loses no other, and needs no search for
    its cause.
    """

    verdict: ClassVar[Verdict] = "driver"

    batch: tuple[Kernel, ...]
    position: int = 0

    @property
    def kernel(self) -> Kernel:
        return self.batch[self.position]

    def validate(self) -> None:
        if not 0 <= self.position < len(self.batch):
            raise ValueError(f"it has no kernel at position {self.position}")
        try:
            for kernel in self.batch:
                source(kernel, "k")
            for launch in self.kernel.launches:
                if self.kernel.working_items(launch) > _MOST_WORKING_ITEMS:
                    raise ValueError("a launch is too large to be interpreted")
                outputs(self.kernel, launch)
        except KeyError as error:
            raise ValueError(f"a kernel names {error}, which does not exist") from None
        except (ArithmeticError, IndexError, TypeError) as error:
            raise ValueError(f"a kernel is malformed: {error}") from None

    def execute(self, rig: Rig) -> list[dict[str, Array]]:
        driver, observed = rig.runtime.driver, []
        if lack := _lack_for(self.kernel, driver.device):
            raise DeviceLimitError(lack)
        with driver.batch(), ExitStack() as held:
            built = driver.create_kernel(
                self._program(driver, held), _name(self.kernel, self.position)
            )
            held.callback(driver.release, built)
            _check_limits(driver, built, self.kernel)
            for step, launch in enumerate(self.kernel.launches):
                rig.mark(step)
                observed.append(_run(driver, built, self.kernel, launch))
        return observed

    def _program(self, driver: Driver, held: ExitStack) -> handles.Program:
        flags = options(self.kernel)
        if driver in _shared and _shared[driver][0] != (self.batch, flags):
            driver.release(_shared.pop(driver)[1])
        if driver not in _shared:
            text = "\n".join(
                source(kernel, _name(kernel, i))
                for i, kernel in enumerate(self.batch)
                if kernel.build == self.kernel.build and not _lack_for(kernel, driver.device)
            )
            try:
                _shared[driver] = (self.batch, flags), driver.build(text, flags)
            except DriverError:
                if len(self.batch) == 1:
                    raise
                # One kernel that does not build must not fail the others.
                alone = driver.build(source(self.kernel, _name(self.kernel, self.position)), flags)
                held.callback(driver.release, alone)
                return alone
        if self.position < len(self.batch) - 1:
            return _shared[driver][1]
        last_used = _shared.pop(driver)[1]
        held.callback(driver.release, last_used)
        return last_used

    def judge(self, observed: list[dict[str, Array]], device: Device) -> Judgement:
        judgement = Judgement()
        for step, (launch, got) in enumerate(zip(self.kernel.launches, observed, strict=True)):
            for name, due in outputs(self.kernel, launch).items():
                judgement.judged += due.size
                if detail := _difference(name, got[name], due):
                    detail = f"after launch {step + 1}, {detail}"
                    facts = self._facts(launch)
                    wrong = picture(got[name][: len(due)] != due)
                    first = np.argwhere(got[name] != _with_guard_rows(due, got[name]))[0]
                    element = Element.at(got[name], tuple(first))
                    judgement.violations.append(
                        Violation(_COMPUTES, detail, facts=facts, wrong=wrong, element=element)
                    )
        return judgement

    def expect(self, observed: list[dict[str, Array]], device: Device, tracer: Tracer) -> None:
        for step, (launch, got) in enumerate(zip(self.kernel.launches, observed, strict=True)):
            for name, due in outputs(self.kernel, launch).items():
                what, due = f"{name} after launch {step + 1}", _with_guard_rows(due, got[name])
                if due.dtype.kind == "f":
                    # Relaxed maths may give a zero either sign.
                    expect_allowed(tracer, what, got[name], Allowed(due, [exactly(due, False)]))
                else:
                    tracer.expect(what, got[name], due)

    def portable(self) -> Case | None:
        """Work-items that return at once count too: nothing is known of a device's speed."""
        items = sum(prod(self.kernel.global_size(launch)) for launch in self.kernel.launches)
        return KernelCase((self.kernel,)) if items <= _PORTABLE_ITEMS else None

    def describe(self) -> str:
        kernel = self.kernel
        lines = [source(kernel, _name(self.kernel, self.position)).rstrip()]
        lines += [f"// launch {i + 1}: {_words(kernel, x)}" for i, x in enumerate(kernel.launches)]
        shaped = [memory for memory in kernel.memories if memory.shape]
        lines.append(
            f"// Built with {options(kernel)}. Each {'other ' * bool(shaped)}array that is a "
            f"parameter has an element for each work-item; outputs start as {POISON:#x}."
        )
        lines[-1:-1] = map(_about, shaped)
        if INPUT_NAME in parameters(kernel):
            lines.append(f"// {INPUT_NAME}[i] = (i + 1) * (i + 1) * (i + 1) * 2654435761u >> 3")
        if len(self.batch) > 1:
            lines.append(f"// It is one of the {len(self.batch)} kernels of its program.")
        return "\n".join(lines)

    def place(self, breadcrumbs: Breadcrumbs) -> Place:
        return _BUILDING if breadcrumbs.step < 0 else _LAUNCHING

    def facts(self, breadcrumbs: Breadcrumbs) -> Facts:
        if breadcrumbs.step < 0:
            return program_facts(self.batch)
        return self._facts(self.kernel.launches[breadcrumbs.step])

    def hazards(self) -> Iterable[tuple[Place, Facts]]:
        """A build that crashed would crash for the whole batch. Launches are not avoided, since
        few of the kernels that a known crash covers do crash."""
        return [(_BUILDING, program_facts(self.batch))]

    def without(self, trigger: str) -> Case:
        """The kernel keeps its place in its program. A build may have failed of any kernel."""
        if trigger not in REWRITES:
            return super().without(trigger)
        batch = (
            REWRITES[trigger](kernel) if i == self.position or trigger in OF_A_BUILD else kernel
            for i, kernel in enumerate(self.batch)
        )
        return replace(self, batch=tuple(batch))

    def triggers(self) -> Iterable[str]:
        return REWRITES

    def _facts(self, launch: Launch) -> Facts:
        own = {**structure(self.kernel), **launch_facts(self.kernel, launch)}
        return {**loading_facts(self.batch), **own}

    def traits(self) -> frozenset[str]:
        facts = structure(self.kernel)
        present = {
            "barrier": facts["barrier"],
            "skippable-barrier": facts["skippable_barrier"],
            "divergence": facts["divergence_after_conditional_barrier"],
            "loop": facts["loop"],
            "private-array": facts["private_array_bytes"],
            "column": facts.get("local_size_x") == 1 < self.kernel.group_size,
            "rows": facts.get("rows", 1) > 1,
            "offset": any(launch.offset for launch in self.kernel.launches),
        }
        return frozenset(name for name, holds in present.items() if holds)

    def reduction(self) -> Reduction["KernelCase"]:
        passes: list[Pass[KernelCase]] = [partial(_edited, edits) for edits in PASSES]
        return Reduction(self, [_each_alone, *passes], lambda case: case, _settled)

    def exports(self) -> dict[str, bytes]:
        others = [source(k, _name(k, i)) for i, k in enumerate(self.batch) if i != self.position]
        return {"kernel.cl": "\n".join([self.describe() + "\n", *others]).encode()}


class KernelSpeedCase(SpeedCase, tag="kernel-speed", frozen=True):
    """Its work is in work-items, on the way to the kernel's last launch.

    The kernel itself is timed, since what a work-item costs differs widely between kernels.
    """

    kernel: Kernel

    def execute(self, rig: Rig) -> None:
        driver, kernel = rig.runtime.driver, self.kernel
        with ExitStack() as held:
            program = driver.build(source(kernel, "timed"), options(kernel))
            held.callback(driver.release, program)
            held.callback(driver.release, built := driver.create_kernel(program, "timed"))
            _check_limits(driver, built, kernel)
            last = kernel.launches[-1]
            set_arguments(driver, built, kernel, last, held)

            def seconds_for(items: int) -> float:
                launch = cut_down(last, items // kernel.group_size)
                seconds = quickest(driver, partial(_launch, driver, built, kernel, launch))
                return seconds * items / prod(kernel.global_size(launch))

            ramp(rig, seconds_for, FEW_ITEMS, prod(kernel.global_size(last)))

    def describe(self) -> str:
        return f"{source(self.kernel, 'timed')}// in ever larger launches, timed"


def cut_down(launch: Launch, max_groups: int) -> Launch:
    """Its longest side is halved, so that a flat launch stays flat and a square one square."""
    groups = list(launch.groups)
    while prod(groups) > max(max_groups, 1):
        longest = groups.index(max(groups))
        groups[longest] = (groups[longest] + 1) // 2
    return replace(launch, groups=tuple(groups))


def _name(kernel: Kernel, position: int) -> str:
    """It differs with the launches, or a driver would reuse code that it made for other ones."""
    return f"k{position}_{zlib.crc32(repr(kernel.launches).encode()):x}"


def _words(kernel: Kernel, launch: Launch) -> str:
    local = "NULL" if kernel.sizing == "driver" else list(kernel.group)
    words = [f"global size {list(kernel.global_size(launch))}", f"local size {local}"]
    if launch.offset:
        words.append(f"offset {list(launch.offset)}")
    given = zip((x.name for x in kernel.arguments), launch.arguments, strict=True)
    return ", ".join(words + [f"{name} = {v}" for name, v in given if name in parameters(kernel)])


def _about(memory: Memory) -> str:
    size = " x ".join(map(str, memory.shape))
    kind = f"RGBA pixels of {memory.stored_as}" if memory.image else "elements"
    return (
        f"// {memory.name} has {size} {kind}{', whose values are in repro.c' * memory.read_only}."
    )


def abilities(device: Device) -> frozenset[Need]:
    versions = device.language.versions
    if (3, 0) in versions:
        sub_groups = device.has("__opencl_c_subgroups")
    else:
        sub_groups = (2, 0) in versions and device.has("cl_khr_subgroups")
    claims: dict[Need, bool] = {
        "int64": has_int64(device),
        "halves": device.has("cl_khr_fp16"),
        "images": device.images,
        "sub-groups": sub_groups,
        "full profile": not device.arithmetic.embedded,
        "-cl-std=CL2.0": (2, 0) in versions,
        "-cl-std=CL3.0": (3, 0) in versions,
    }
    return frozenset(need for need, claimed in claims.items() if claimed)


def lack_of(needed: Set[Need], device: Device) -> str:
    """Why a device cannot meet these needs, if it cannot."""
    if {"sub-groups", "-cl-std=CL2.0"} <= needed and not device.has("cl_khr_subgroups"):
        return "the device lacks cl_khr_subgroups"
    return next((_LACKS[need] for need in sorted(needed - abilities(device))), "")


def _lack_for(kernel: Kernel, device: Device) -> str:
    return lack_of(needs(kernel), device)


def _check_limits(driver: Driver, built: handles.Kernel, kernel: Kernel) -> None:
    limits = driver.query("MAX_WORK_ITEM_SIZES")
    if kernel.sizing != "driver" and (
        kernel.group_size > driver.max_group_size(built)
        or any(size > limit for size, limit in zip(kernel.group, limits, strict=False))
    ):
        raise DeviceLimitError("a work-group is larger than the device allows for its kernel")
    if sum(local_bytes(kernel, m) for m in kernel.memories if m.local) > driver.device.local_memory:
        raise DeviceLimitError("a kernel needs more local memory than the device has")
    # That of the driver's process may be the narrower one.
    bits = min(driver.query("ADDRESS_BITS"), 8 * driver.process.pointer_size)
    for launch in kernel.launches:
        reach = np.add(kernel.global_size(launch), launch.offset or 0).max()
        if max(int(reach), prod(kernel.global_size(launch))) >= 2**bits:
            raise DeviceLimitError("a launch's ids do not fit the device's size_t")


def _run(driver: Driver, built: handles.Kernel, kernel: Kernel, launch: Launch) -> dict[str, Array]:
    with ExitStack() as held:
        results = set_arguments(driver, built, kernel, launch, held)
        _launch(driver, built, kernel, launch)
        return {result.memory.name: result.read(driver) for result in results}


def _launch(driver: Driver, built: handles.Kernel, kernel: Kernel, launch: Launch) -> None:
    group = None if kernel.sizing == "driver" else kernel.group
    # Only its event tells a launch that failed from one that wrote nothing.
    done = handles.Event()
    order = handles.Order(signals=done)
    driver.launch(built, kernel.global_size(launch), group, launch.offset, order)
    try:
        driver.wait(done)
    finally:
        driver.release(done)


def _with_guard_rows(due: Array, got: Array) -> Array:
    padded = np.full_like(got, poison(got.dtype))
    padded[: len(due)] = due
    return padded


def _difference(name: str, got: Array, due: Array) -> str:
    """`got` has guard rows after those of `due`."""
    padded = _with_guard_rows(due, got)
    wrong = np.flatnonzero((got != padded).any(axis=1))
    if not wrong.size:
        return ""

    def shown(row: Array) -> str:
        words = ["unwritten" if word == poison(got.dtype) else str(word) for word in row]
        return words[0] if len(words) == 1 else f"({', '.join(words)})"

    lines = [
        f"{name}[{i}]{', past the end,' * int(i >= len(due))} is {shown(got[i])} "
        f"and must be {shown(padded[i])}"
        for i in wrong[:_ROWS_SHOWN]
    ]
    lines[0] += f" ({wrong.size:,} wrong; {name} has {len(due):,} elements)"
    return "\n".join(lines)


def _each_alone(case: KernelCase) -> Iterator[KernelCase]:
    """A compiler that dies while it builds a batch may have died of any kernel in it."""
    return (KernelCase((kernel,)) for kernel in (case.kernel, *case.batch))


def _edited(edits: Pass[Kernel], case: KernelCase) -> Iterator[KernelCase]:
    return (
        KernelCase((kernel,)) for kernel in (edits(case.kernel) if len(case.batch) == 1 else ())
    )


def _settled(case: KernelCase) -> KernelCase | None:
    kernel = settled(case.kernel)
    return KernelCase((kernel,)) if kernel else None
