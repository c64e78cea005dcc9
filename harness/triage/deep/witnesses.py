"""The drivers that a trace is replayed on, each in a child of its own."""

import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from clproof.engine.devices import icd
from clproof.engine.devices.device import Device, Listing
from clproof.engine.devices.discovery import survey
from clproof.engine.opencl.trace import Ref, Step
from clproof.engine.support.cache import driver_cache
from clproof.engine.support.child_process import Died, Hung
from clproof.engine.support.errors import DeviceLimitError, DriverError
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Rig
from clproof.harness.core.text import one_line
from clproof.harness.isolation.case_process import CaseProcess
from clproof.harness.isolation.oclgrind import AS_CONTROL
from clproof.harness.isolation.supervisor import START_SECONDS
from clproof.harness.triage.deep import in_child
from clproof.harness.triage.deep.in_child import Made
from clproof.harness.triage.deep.launches import Launch, Recipe, Span
from clproof.harness.triage.deep.snapshot import Script
from clproof.reference.shapes import Array

_LONGEST_CAUSE = 160
# A compiler's name for the source, which is long and tells of the user's folders.
_TEMPORARY_FILE = re.compile(r" <Spelling=[^>]*>|(?<!\S)/\S*?:(?=\d)")
_BUILDS = ("clBuildProgram", "clCompileProgram", "clLinkProgram", "clCreateProgramWithIL")


class Clock:
    """The time that is left of a budget."""

    def __init__(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(self._deadline - time.monotonic(), 0.0)

    def share(self, share: float) -> "Clock":
        return Clock(share * self.left)


class Lost(Exception):
    """A witness gave no answer. Its text completes a sentence about the witness."""

    def __init__(
        self, kind: Literal["crash", "time", "refusal"], text: str, at: Breadcrumbs | None = None
    ) -> None:
        super().__init__(one_line(text)[:_LONGEST_CAUSE])
        self.kind, self.at = kind, at or Breadcrumbs()


class _Errand(Case, frozen=True):
    work: Callable[..., Any]
    arguments: tuple[Any, ...]

    def execute(self, rig: Rig) -> Any:
        return self.work(rig, *self.arguments)


class Witness:
    """`name` follows "on". Only one that is `trusted` counts against the program."""

    def __init__(
        self,
        listing: Listing,
        name: str,
        stack: ExitStack,
        environment: Mapping[str, str],
        *,
        trusted: bool,
    ) -> None:
        self.listing, self.name, self.trusted = listing, name, trusted
        self.environment, self._stack = dict(environment), stack
        self.takes_binaries, self._cache = True, ""
        self._child: CaseProcess | None = None
        self._device: Device | None = None
        self._unbuilt: dict[Recipe, Lost] = {}
        self._unopened: Lost | None = None

    @property
    def device(self) -> Device:
        if not self._device:
            self._started()
        assert self._device
        return self._device

    def run(
        self, launch: Launch, script: Script, clock: Clock, variables: Mapping[str, str] = {}
    ) -> Made:
        """A program that did not build is not tried again."""
        if launch.recipe.is_binary and not self.takes_binaries:
            raise Lost("refusal", "cannot take a program that came as a binary")
        if lost := self._unbuilt.get(launch.recipe):
            raise lost
        try:
            return self._ask(clock, in_child.make, script.steps, script.results, variables)
        except Lost as lost:
            if lost.at.call in _BUILDS and lost.kind != "time":
                unbuilt = self._unbuilt[launch.recipe] = Lost(
                    "refusal", f"cannot build it, and {lost}"
                )
                raise unbuilt from None
            raise

    def row(self, tried: str, result: str) -> tuple[str, str]:
        """Of a finding's evidence."""
        return tried, f"on {self.name}: {result}"

    def replay(self, steps: Sequence[Step], clock: Clock) -> Made:
        return self._ask(clock, in_child.make, steps, {}, {})

    def begin(
        self,
        steps: Sequence[Step],
        clock: Clock,
        poison: int = 0,
        poisoned: Collection[Ref] | None = None,
        *,
        name: int = 0,
    ) -> None:
        """A walk through the steps, which ends with the child."""
        self._ask(clock, in_child.begin, name, steps, poison, poisoned)

    def look(
        self, index: int, reads: Sequence[Span | Step], clock: Clock, *, name: int = 0
    ) -> list[Array] | None:
        return self._ask(clock, in_child.look, name, index, reads)

    def end_walks(self, clock: Clock) -> None:
        """Their memory goes, and their programs stay."""
        if self._child:
            with suppress(Lost):
                self._ask(Clock(max(clock.left, START_SECONDS)), in_child.end_walks)

    @cached_property
    def alone(self) -> "Witness":
        """The same driver in another child, and on one thread if it is PoCL."""
        environment = self.environment | {"POCL_MAX_PTHREAD_COUNT": "1"}
        twin = Witness(self.listing, self.name, self._stack, environment, trusted=self.trusted)
        twin.takes_binaries = self.takes_binaries
        return twin

    def retire(self) -> None:
        child, self._child = self._child, None
        if child:
            child.stop()

    def _ask(self, clock: Clock, work: Callable[..., Any], *arguments: Any) -> Any:
        if not clock.left:
            raise Lost("time", "was not asked: time ran out")
        child = self._started()
        reply = child.execute(_Errand(work, arguments), lambda _: not clock.left)
        if not isinstance(reply, Died | Hung | Exception):
            return reply
        at = child.breadcrumbs()
        if isinstance(reply, DriverError | DeviceLimitError):
            raise Lost("refusal", f"says: {_refusal(reply)}", at)
        self.retire()
        if isinstance(reply, Died):
            raise Lost("refusal" if reply.how == "SIGKILL" else "crash", f"dies of {reply.how}", at)
        if isinstance(reply, Hung):
            raise Lost("time", "did not finish in the time that was left", at)
        raise Lost("refusal", f"failed: {str(reply).strip().rpartition(chr(10))[2]}", at)

    def _started(self) -> CaseProcess:
        if self._unopened:
            raise self._unopened
        if not self._child:
            if not self._cache:
                self._cache = str(self._stack.enter_context(driver_cache()))
                self._stack.callback(self.retire)
            child = self._child = CaseProcess({**self.environment, "POCL_CACHE_DIR": self._cache})
            reply = child.open_device(self.listing, lambda waited: waited > START_SECONDS)
            if not isinstance(reply, Device):
                self.retire()
                self._unopened = Lost("refusal", f"cannot be opened: {reply}")
                raise self._unopened
            self._device = reply
        return self._child


def _refusal(error: DriverError | DeviceLimitError) -> str:
    first, *log = str(error).splitlines()
    said = next((line[line.index("error") :] for line in log if "error" in line), first)
    return _TEMPORARY_FILE.sub("", said)


@dataclass(frozen=True)
class Panel:
    """`own` is the watched driver, with the user's layers. The `controls` are CPU drivers."""

    own: Witness
    controls: tuple[Witness, ...]

    @property
    def everyone(self) -> tuple[Witness, ...]:
        return *self.controls, self.own

    @property
    def on_cpus(self) -> list[Witness]:
        return [
            each for each in self.everyone if each.listing.kind == "cpu" and not each.listing.via
        ]


def panel_for(device: Listing, layers: str, stack: ExitStack) -> Panel:
    """Other GPUs are left alone, since a stray access could take one down.

    The bundled driver is trusted even if it is the watched one: there may be no other.
    """
    bundled = _bundled()
    others = [each for each in survey().devices if each.kind == "cpu" and not each.embedded]
    others = [each for each in (*others, *bundled) if not each.simulated]
    same = [each for each in others if (each.library, each.via) == (device.library, device.via)]
    # Under a layer, the same driver without it is the closest control.
    listings = same * bool(layers) + [each for each in others if each not in same]
    controls = []
    for each in listings:
        name = "the bundled PoCL" if each.embedded else f"{each.platform} {each.driver_version}"
        name += " without your layers" * (each in same)
        controls.append(control := Witness(each, name, stack, AS_CONTROL, trusted=True))
        control.takes_binaries = each in same
    trusted = not layers and any(each in same for each in bundled)
    return Panel(Witness(device, "this device", stack, {}, trusted=trusted), tuple(controls))


def _bundled() -> list[Listing]:
    """Also where the user's variables hide it, or another library goes by its name."""
    package = icd.pyopencl_folder()
    for file in package.glob(".libs/*.icd") if package else ():
        library = str(file.with_name(file.read_text().strip()))
        if listed := [each for each in survey().devices if each.embedded]:
            return [replace(listed[0], library=library)]
        return devices_of(library)
    return []


def devices_of(library: str) -> list[Listing]:
    with icd.in_place_of_users({"OCL_ICD_VENDORS": library, **AS_CONTROL}):
        return list(survey().devices)
