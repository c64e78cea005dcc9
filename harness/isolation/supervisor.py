"""Runs cases on one device through a child process, and replaces the child when it is lost."""

import os
import time
from collections import deque
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Self

from clproof.engine.devices.device import Device, Listing
from clproof.engine.devices.discovery import survey
from clproof.engine.links.link import LinkLost
from clproof.engine.opencl.capture.process import Process
from clproof.engine.opencl.programs import APART_VARIABLE
from clproof.engine.support.cache import driver_cache
from clproof.engine.support.child_process import Died, Hung
from clproof.engine.support.errors import DeviceError, DriverError
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.budget import Budget, mebibytes
from clproof.harness.core.case import Case, Signature
from clproof.harness.core.outcome import HANG, Outcome
from clproof.harness.engines import EngineError
from clproof.harness.isolation.case_process import CaseProcess
from clproof.harness.isolation.engine_process import EngineProcess
from clproof.harness.isolation.excuses import excuse, may_be_excused
from clproof.harness.isolation.in_child import use_link
from clproof.harness.isolation.recovery import CaseLost, recovery_of, started_through
from clproof.harness.isolation.replies import interpret
from clproof.harness.isolation.speed import ConvSpeedCase, SpeedCase
from clproof.harness.results.known import Defect
from clproof.harness.results.record import EngineRecord

START_SECONDS = 60
_CACHE = "POCL_CACHE_DIR"
_HISTORY_CASES = 256
_HISTORY_BYTES = 64 << 20
_MIN_PATIENCE = 1.0
# A child keeps each program that it has built, which takes over 1 MiB on PoCL.
_MAX_GROWTH_BYTES = 192 << 20
# Any GPU does this many in the time of a launch, so smaller cases need no measurement.
_FEW_MULTIPLY_ADDS = 1 << 23


class Supervisor:
    """With `cold`, the driver starts from an empty cache, which cannot be what is damaged.

    `engine` is what `--engine` chose, if that is not clproof's own. `traces` then gets each
    portion of what its processes are seen to do.
    """

    def __init__(
        self,
        device: Listing | str,
        timeout: float,
        defects: Sequence[Defect] = (),
        *,
        cold: bool = False,
        engine: str = "",
        environment: Mapping[str, str] = {},
        budget: Budget | None = None,
        traces: list[Process] | None = None,
    ) -> None:
        self.listing = survey().select(device) if isinstance(device, str) else device
        self.timeout, self.defects, self.engine = timeout, defects, engine
        self.patience = _MIN_PATIENCE
        """The least seconds after which a hang that is known is taken for one."""
        self.layout: int | None = 0
        """The address layout of the next child. None is a new one, which costs all the imports."""
        self.on_step: Callable[[int], None] = lambda step: None
        """Is told now and then how far a case that is timed by step has come."""
        self.budget, self._traces = budget or Budget(), traces
        self._max_multiply_adds: int | None = None
        self._engine_record: EngineRecord | None = None
        self._resources = ExitStack()
        self._environment = dict(environment)
        if cold or _CACHE not in {**os.environ, **environment}:
            folder = self._resources.enter_context(driver_cache(cold=cold))
            self._environment[_CACHE] = str(folder)
        self._running: tuple[CaseProcess, Device] | None = None
        self._bytes_at_start = 0
        self._history: deque[tuple[Case, int]] = deque(maxlen=_HISTORY_CASES)
        self._recent_seconds: deque[float] = deque(maxlen=32)
        self._recovery = recovery_of(self.listing.via, self.listing.index)
        self._pids: list[int] = []
        """Of the child's agents, on their machine."""
        self._logged: set[Signature] = set()
        self._crashed_on = ""
        """The file of kernels that the compiler crashed on in the last try, if it did."""

    @property
    def device(self) -> Device:
        return self._started()[1]

    @property
    def engine_record(self) -> EngineRecord | None:
        if self.engine and not self._engine_record:
            self._started()
        return self._engine_record

    @property
    def history(self) -> tuple[Case, ...]:
        """The latest cases that the present child has run."""
        return tuple(case for case, _ in self._history)

    def understudy(self, timeout: float, device: Listing | None = None) -> "Supervisor":
        """One that knows of no defect or budget, and finds in the driver's cache what this one has
        built. The cache bears one user at a time, so their cases must take turns."""
        cache = {name: value for name, value in self._environment.items() if name == _CACHE}
        return Supervisor(device or self.listing, timeout, environment=cache)

    def run(
        self,
        case: Case,
        size: int = 0,
        known_hangs: Container[Signature] = (),
        stuck_at: Breadcrumbs | None = None,
    ) -> Outcome:
        """A hang that is known, by its signature or its breadcrumbs, is not waited out again."""
        outcome = self._run(case, size, known_hangs, stuck_at)
        excuse(case, outcome, lambda cleared: self._run(cleared, size, known_hangs, stuck_at))
        return outcome

    def _run(
        self, case: Case, size: int, known_hangs: Container[Signature], stuck_at: Breadcrumbs | None
    ) -> Outcome:
        """If the compiler crashes twice on a file of kernels, each is built alone from then on."""
        if objection := self.objection(case):
            return Outcome(Breadcrumbs(), unsupported=objection, over_budget=True)
        attempt = partial(self._attempt, case, size, known_hangs, stuck_at)
        if self._recovery:
            attempt = partial(self._recovery.run, case, attempt)
        outcome = attempt()
        if file := self._crashed_on:
            attempt()
            if self._crashed_on == file:
                self._environment[APART_VARIABLE] = "1"
                outcome = attempt()
            else:
                self.retire_child()
        if (file := file or outcome.breadcrumbs.unbuilt) and not outcome.fatal:
            note = f"the compiler failed on {file}.cl as a whole, so its kernels were built apart"
            outcome.judgement.notes.append(note)
        return outcome

    def _attempt(
        self, case: Case, size: int, known_hangs: Container[Signature], stuck_at: Breadcrumbs | None
    ) -> Outcome:
        child, device = self._started()
        self._crashed_on = ""
        patience = max(self.patience, 3 * max(self._recent_seconds, default=0.0))

        steps_begun: dict[int, float] = {-1: 0.0}

        def give_up(waited: float) -> bool:
            if case.timed_by_step:
                self.on_step(step := child.breadcrumbs().step)
                waited -= steps_begun.setdefault(step, waited)
            if waited < min(patience, self.timeout):
                return False
            breadcrumbs = child.breadcrumbs()
            signature = Signature(*case.place(breadcrumbs), HANG.name)
            facts = case.facts(breadcrumbs) if self.defects else {}
            listed = any(may_be_excused(case, d.suspects(signature, facts)) for d in self.defects)
            return (
                waited >= self.timeout
                or signature in known_hangs
                or listed
                or breadcrumbs == stuck_at
            )

        started, keep_child = time.monotonic(), False
        try:
            reply = child.execute(case, give_up)
            seconds = time.monotonic() - started
            breadcrumbs, output = child.breadcrumbs(), child.output()
            if isinstance(reply, Exception | Hung):
                self._require_link(child, reply, breadcrumbs)
            outcome = interpret(case, reply, device, breadcrumbs, output, self.defects)
            if outcome.failures and not outcome.fatal:
                self._require_link(child, reply, breadcrumbs)
            keep_child = not outcome.fatal
        finally:
            if not keep_child:
                self.retire_child()
        if self._recovery:
            self._recovery.add_log(outcome, time.monotonic() - started, self._pids, self._logged)
        if keep_child:
            self._recent_seconds.append(seconds)
            self._history.append((case, size))
            while sum(size for _, size in self._history) > _HISTORY_BYTES:
                self._history.popleft()
            # A driver that leaks must not use up the machine within one test.
            self.retire_grown_child(self.budget.memory)
        if isinstance(reply, Died) and outcome.breadcrumbs.call == "clBuildProgram":
            self._crashed_on = outcome.breadcrumbs.unbuilt
        return outcome

    def _require_link(self, child: CaseProcess, reply: object, breadcrumbs: Breadcrumbs) -> None:
        """A case with sessions or processes of its own may take a lost link for their failure."""
        if not self._recovery:
            return
        if not isinstance(reply, Hung | LinkLost):
            answer = child.ask(use_link, lambda waited: waited > START_SECONDS)
            reply = answer if isinstance(answer, LinkLost) else None
        if self._recovery.is_loss(reply):
            raise CaseLost(breadcrumbs, self._pids, reply)

    def objection(self, case: Case) -> str:
        """Why the case is over the budget, if it is."""
        if self.budget == Budget():
            return ""
        demand = case.demand()
        if demand.memory > self.budget.memory:
            return (
                f"it needs about {mebibytes(demand.memory)}, and the memory budget leaves a case "
                f"{mebibytes(self.budget.memory)}"
            )
        watched = not (self.budget.stress or self.listing.kind == "cpu" or self.listing.simulated)
        if watched and demand.multiply_adds > _FEW_MULTIPLY_ADDS:
            if self._max_multiply_adds is None:
                self._max_multiply_adds = self.work_in_a_launch(ConvSpeedCase())
                # Another engine's findings must not depend on what clproof's own has run.
                self.retire_child()
            if demand.multiply_adds > self._max_multiply_adds:
                return (
                    f"a launch worth {demand.multiply_adds:,} multiply-adds could trip this "
                    "device's watchdog; --stress runs it"
                )
        return ""

    def work_in_a_launch(self, case: SpeedCase) -> int:
        """How much of that work the device does well within a watchdog's time."""
        return max(self.run(case).breadcrumbs.step, 0)

    def retire_child(self) -> None:
        running, self._running = self._running, None
        self._history.clear()
        if running:
            running[0].stop()

    def retire_grown_child(self, allowance: int = 0) -> None:
        if self._running:
            child = self._running[0]
            growth = child.resident_bytes() - self._bytes_at_start
            spent = isinstance(child, EngineProcess) and child.is_spent
            if spent or growth > _MAX_GROWTH_BYTES + allowance:
                self.retire_child()

    def close(self) -> None:
        self.retire_child()
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _started(self) -> tuple[CaseProcess, Device]:
        if self._running is None:
            self._running = self._recovery.open(self._start) if self._recovery else self._start()
        return self._running

    def _start(self) -> tuple[CaseProcess, Device]:
        with ExitStack() as unless_started:
            child = unless_started.enter_context(
                EngineProcess(self._environment, self.listing, self._traces)
                if self.engine
                else CaseProcess(self._environment, layout=self.layout)
            )
            device = _greet(child, self.listing, self.timeout)
            if isinstance(child, EngineProcess):
                self._engine_record = _start_engine(child, self.engine, self.timeout)
            if self._recovery:
                pids = child.ask(partial(started_through, self.listing.via), lambda waited: False)
                self._pids = pids if isinstance(pids, list) else []
            self._bytes_at_start = child.resident_bytes()
            unless_started.pop_all()
        return child, device


def _greet(child: CaseProcess, listing: Listing, timeout: float) -> Device:
    reply = child.open_device(listing, lambda waited: waited > max(timeout, START_SECONDS))
    if isinstance(reply, Died | Hung):
        how = f"crashed ({reply.how})" if isinstance(reply, Died) else "hung"
        raise DeviceError(f"the process {how} while it opened {listing}\n{child.output()}".strip())
    if isinstance(reply, DriverError):
        raise DeviceError(f"{listing} cannot be opened: {reply}")
    if isinstance(reply, Exception):
        raise reply
    return reply


def _start_engine(child: EngineProcess, engine: str, timeout: float) -> EngineRecord:
    reply = child.start_engine(engine, lambda waited: waited > max(timeout, START_SECONDS))
    if isinstance(reply, Died | Hung):
        how = f"crashed ({reply.how})" if isinstance(reply, Died) else "hung"
        reply = EngineError(f"the engine {engine} {how} as it started")
    if isinstance(reply, EngineError):
        raise EngineError(f"{reply}\n{child.output()}".strip())
    if isinstance(reply, Exception):
        raise reply
    return reply
