"""`clproof replay` of a results folder: which of its causes a driver has fixed."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import indent
from typing import get_args

from google.protobuf.message import DecodeError

from clproof.engine.devices.device import Device, DeviceProfile
from clproof.engine.devices.profiles import with_profile
from clproof.engine.support.errors import DeviceError
from clproof.harness.cases.adapting import Unfit, whole
from clproof.harness.cases.readiness import require_compatible, usable_device
from clproof.harness.cases.third_party import ThirdPartyCase
from clproof.harness.cases.watched.kinds import caveat
from clproof.harness.cases.watched.recorded import RecordedCase
from clproof.harness.core.case import Case
from clproof.harness.core.errors import Exit, HarnessError, InputError, cause_of
from clproof.harness.core.settings import DEFAULT_TIMEOUT
from clproof.harness.core.text import counted
from clproof.harness.engines import EngineError
from clproof.harness.engines.registry import OWN, find, name_of, named
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.reports.terminal import Screen
from clproof.harness.results.record import RunRecord
from clproof.harness.search.recheck import Answer, State, recheck
from clproof.harness.tasks.replay_device import closest, is_like, listing_for, require_layers
from clproof.harness.tasks.replay_sources import Saved, SavedCause, cases_of, saved_causes
from clproof.kernels import OVERLAY_VARIABLE

_STATES: tuple[State, ...] = get_args(State)
_STYLES = dict(zip(_STATES, ("red", "red", "yellow", "green"), strict=True))
_WIDTH = max(map(len, _STATES)) + 2
# A driver that is built again keeps its version, by which these may know their programs.
_NO_CACHES = {
    "CUDA_CACHE_DISABLE": "1",
    "MESA_SHADER_CACHE_DISABLE": "true",
    "NEO_CACHE_PERSISTENT": "0",
}
_MIN_SECONDS_OF_A_HANG = 10
_OPENINGS_IN_A_HANG = 8
"""A case that hung still does after this many times what the device took to its first result."""


@dataclass(frozen=True)
class Options:
    """With None, the run's own."""

    device: str = ""
    via: str = ""
    as_device: str = ""
    engine: str | None = None
    timeout: float | None = None
    bisect: bool = False


def replay_causes(paths: Sequence[Path], patterns: Sequence[str], options: Options) -> Exit:
    started, screen = time.monotonic(), Screen()
    require_compatible(options.engine or "", options.as_device, options.via)
    if options.engine:
        find(options.engine)
    found = saved_causes(paths, patterns)
    with _Bench(options, found) as bench:
        here = _of_device(found, bench.device)
        counting = _counting(here, options.bisect)
        due = counting if options.bisect else here
        screen.say(f"replaying {counted(len(due), 'cause')} on {bench.device}", "bold")
        for remark in _remarks(found, here, due, bench.device, options.engine):
            screen.say(remark, "yellow")
        answers: list[tuple[SavedCause, Answer]] = []
        for cause in due:
            if cause.severity != (answers[-1][0].severity if answers else None):
                screen.say(f"\n{(cause.severity or 'others').capitalize()}", "bold")
            answers.append((cause, answer := bench.answer(cause)))
            _show(screen, cause, answer)
            if options.bisect and answer.state == "still shows":
                break
    status = _status([answer for cause, answer in answers if cause in counting], options.bisect)
    counts = Counter(answer.state for _, answer in answers)
    tally = ", ".join(f"{state}: {counts[state]}" for state in _STATES if counts[state])
    word = {Exit.CLEAN: "PASSED", Exit.FINDINGS: "FAILED"}.get(status, "INCOMPLETE")
    if status == Exit.CLEAN and counts["fixed"] < len(answers):
        word = "ONLY KNOWN CAUSES ARE LEFT"
    screen.say(
        f"\n{word}: {tally or 'nothing to replay'}; {time.monotonic() - started:.0f} s on "
        f"{bench.device}",
        "bold green" if status == Exit.CLEAN else "bold red",
    )
    return status


def _of_device(found: Sequence[SavedCause], device: Device) -> list[SavedCause]:
    """That one model of a farm passes does not show that another is fixed."""
    own = closest(device, list(dict.fromkeys(old for cause in found for old in cause.farm)))
    here = [cause for cause in found if not (cause.run and cause.farm) or cause.run.device in own]
    names = {cause.name.partition("@")[0] for cause in here}
    here = [c for c in found if c in here or (c.named and c.name.partition("@")[0] not in names)]
    if found and not here:
        raise DeviceError(
            f"these causes are of the farm's other devices, and none was found on {device}. "
            "--cause '*' tries them here all the same."
        )
    return here


def _counting(found: Sequence[SavedCause], bisect: bool) -> list[SavedCause]:
    """Those that decide the status. What a driver had before a regression shows on both sides of
    it, so known defects count only by name, and a baseline's findings only if there are no others.
    """
    chosen = [cause for cause in found if cause.named or not cause.defect]
    if bisect:
        movable = [cause for cause in chosen if not _is_the_programs(cause)]
        if chosen and not movable:
            raise InputError(
                "these faults are the watched program's own, so they show on every driver. "
                "To find the program's commit, run `clproof watch` in each step."
            )
        proven = [c for c in movable if c.named or not all(part.unproven for part in c.parts)]
        chosen = proven or movable
    new = [cause for cause in chosen if cause.named or not cause.in_baseline]
    if not bisect:
        return new
    return [
        replace(c, parts=tuple(part for part in c.parts if not part.in_baseline) or c.parts)
        for c in new or chosen
    ]


def _is_the_programs(cause: SavedCause) -> bool:
    def is_frozen(part: Saved) -> bool:
        if part.finding and not (cause.run and cause.run.watched):
            return False
        if part.finding and part.finding.verdict == "engine":
            return True
        try:
            return isinstance(cases_of(part, cause.run)[-1], RecordedCase)
        except InputError:
            return False

    return not cause.defect and all(map(is_frozen, cause.parts))


def _status(answers: Sequence[Answer], bisect: bool) -> Exit:
    """In a bisection, another failure may hide the one that is hunted, or stand where it is not."""
    failing = _STATES[: 1 if bisect else 2]
    if any(answer.state in failing for answer in answers):
        return Exit.FINDINGS
    left = {answer.status for answer in answers if answer.state != "fixed"}
    return next(
        (s for s in (Exit.OWN_FAILURE, Exit.USAGE, Exit.NO_DEVICE) if s in left), Exit.CLEAN
    )


def _remarks(
    found: Sequence[SavedCause],
    here: Sequence[SavedCause],
    due: Sequence[SavedCause],
    device: Device,
    engine: str | None,
) -> list[str]:
    runs = [cause.run for cause in due if cause.run]
    remarks = [
        f"found on {run.device.description}"
        + "; that is another driver, so a pass here is no fix of it"
        * (not is_like(device, run.device))
        for run in runs
        if (run.device.name, run.device.driver_version) != (device.name, device.driver_version)
    ]
    for run in runs:
        own = named(run.engine) if run.engine else OWN
        other = engine is not None and name_of(engine) != own
        if run.engine or other:
            caution = "; --engine names another, so a pass here is no fix of it" * other
            remarks.append(f"found in {run.engine or OWN}{caution}")
    if not os.environ.get(OVERLAY_VARIABLE):
        remarks += [
            f"found with the kernels of {run.kernel_overlay}; {OVERLAY_VARIABLE} is not set now"
            for run in runs
            if run.kernel_overlay
        ]
    others = Counter(c.run.device.description for c in found if c.run and c not in here)
    remarks += [f"left out: {counted(n, 'cause')} found on {old}" for old, n in others.items()]
    if left := len(here) - len(due):
        remarks.append(
            f"left out: {counted(left, 'cause')} that cannot tell a good driver from a bad one, "
            "such as known defects; --cause NAME hunts one"
        )
    if not due:
        remarks.append("there is no finding to look for, so every driver that works passes")
    return list(dict.fromkeys(remarks))


def _show(screen: Screen, cause: SavedCause, answer: Answer) -> None:
    standing = " (known defect)" if cause.defect else " (in the baseline)" * cause.in_baseline
    screen.say(f"  {answer.state:<{_WIDTH}}{cause.name}{standing}", _STYLES[answer.state])
    title, detail = (text.partition("\n")[0] for text in (cause.title, answer.detail))
    label = "now: " * (answer.state in _STATES[:2])
    for line in filter(None, [title, (label + detail) * (detail not in title)]):
        screen.say(indent(line, " " * (2 + _WIDTH)))


class _Bench(ExitStack):
    """The device under test. Its child stays from one cause to the next, unless a case ends it."""

    def __init__(self, options: Options, found: Sequence[SavedCause]) -> None:
        super().__init__()
        self._options, self._lost = options, ""
        self._supervisors: dict[tuple[str, DeviceProfile | None], Supervisor] = {}
        runs = [cause.run for cause in found if cause.run]
        require_layers(options.via)
        found_on = [run.device for run in runs]
        listing = listing_for(found_on, options.device, options.via, options.bisect)
        timeout, started = max(map(self._timeout, [None, *runs])), time.monotonic()
        # A watched program had no such test, so its finding may be the very fault that fails it.
        tried = not found or not all(map(_is_watched, found))
        self.device = usable_device(listing, timeout, options.as_device, tried=tried)
        opening = time.monotonic() - started
        self._patience = max(_MIN_SECONDS_OF_A_HANG, _OPENINGS_IN_A_HANG * opening)

    def answer(self, cause: SavedCause) -> Answer:
        """It is fixed only if each of its findings is."""
        answers: list[tuple[Saved, Answer]] = []
        for part in cause.parts:
            answer = self._answer(part, cause.run, first=not answers)
            if answers and answer.state != "fixed":
                answer = replace(answer, detail=f"{part.name}: {answer.detail}")
            if answer.state == "still shows":
                return answer
            answers.append((part, answer))
        if left := [answer for _, answer in answers if answer.state != "fixed"]:
            return min(left, key=lambda answer: _STATES.index(answer.state))
        if all(part.unproven for part in cause.parts):
            return Answer("not tried", "its saved case passes, but did so in the run as well")
        tries = sum(answer.tries for _, answer in answers)
        findings = f"{len(answers)} findings, " * (len(answers) > 1)
        return Answer("fixed", f"{findings}passed {counted(tries, 'time')}")

    def _answer(self, part: Saved, run: RunRecord | None, *, first: bool) -> Answer:
        try:
            cases = cases_of(part, run)
            if isinstance(cases[-1], RecordedCase):
                return _of_record(cases[-1])
            if self._lost:
                return Answer("not tried", self._lost)
            return self._on_device(part, cases, run, first)
        except DeviceError as error:
            self._lost = f"the device was lost: {error}"
            return Answer("not tried", self._lost)
        except (DecodeError, InputError, LookupError, Unfit, ValueError) as error:
            return Answer("not tried", cause_of(error), Exit.USAGE)
        except HarnessError as error:
            return Answer("not tried", f"clproof failed: {cause_of(error)}", Exit.OWN_FAILURE)

    def _on_device(
        self, part: Saved, cases: list[Case], run: RunRecord | None, first: bool
    ) -> Answer:
        options, expected = self._options, part.expected
        saved = named(cases[-1].engine) if isinstance(cases[-1], ThirdPartyCase) else ""
        engine = saved if options.engine is None else options.engine
        if engine.partition(":")[0] != saved:
            # Each engine's failures have names of their own.
            expected = replace(expected, signatures=frozenset(), defect=None)
        supervisor = self._supervisor(engine, run.device.imitation if run else None)
        supervisor.timeout = self._timeout(run, hangs=expected.hangs)
        whole_wait = options.timeout or self.device.simulated
        supervisor.patience = supervisor.timeout if whole_wait else self._patience
        try:
            cases = [each for case in cases for each in whole(case, supervisor.engine_record)]
            if not part.expected.defect:
                return recheck(supervisor, cases, expected, afresh=first)
            # A defect may have a case for each version of its driver.
            crashes = part.expected.defect.effect == "crash"
            answers = []
            for case in cases:
                answers.append(recheck(supervisor, [case], expected, afresh=crashes))
                if answers[-1].state == "still shows":
                    break
            return min(answers, key=lambda answer: _STATES.index(answer.state))
        except EngineError as error:
            # The engine is installed, so it may be this build of the driver that stops it.
            return Answer("not tried", str(error), Exit.NO_DEVICE if options.bisect else Exit.USAGE)

    def _supervisor(self, engine: str, profile: DeviceProfile | None) -> Supervisor:
        options = self._options
        if (key := (engine, profile)) not in self._supervisors:
            require_compatible(engine, options.as_device, options.via)
            if engine:
                find(engine)
            device = self.device if options.as_device else with_profile(self.device, profile)
            self._supervisors[key] = self.enter_context(
                Supervisor(
                    device, DEFAULT_TIMEOUT, cold=True, engine=engine, environment=_NO_CACHES
                )
            )
        return self._supervisors[key]

    def _timeout(self, run: RunRecord | None, *, hangs: bool = False) -> float:
        """A short one of the run's is what made a hang of a case, and is no bar for the others."""
        own = run.timeout if run else DEFAULT_TIMEOUT
        return self._options.timeout or (own if hangs else max(own, DEFAULT_TIMEOUT))


def _is_watched(cause: SavedCause) -> bool:
    if cause.run or cause.defect:
        return bool(cause.run and cause.run.watched)
    return bool(caveat(cases_of(cause.parts[0], None)[-1]))


def _of_record(case: RecordedCase) -> Answer:
    if case.judge(None, None).violations:
        return Answer("still shows", "in the program's recorded calls, which no driver changes")
    return Answer(
        "not tried", "this clproof finds no such mistake in the recorded calls", Exit.USAGE
    )
