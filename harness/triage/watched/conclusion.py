"""A finding in a watched process, and its files."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from clproof.engine.devices.device import Listing
from clproof.engine.opencl.trace import Step
from clproof.engine.support.c_programs import BuildError
from clproof.harness.cases.uses import uses_of
from clproof.harness.cases.watched.kinds import WatchedCase
from clproof.harness.cases.watched.listing import PRIVATE
from clproof.harness.core.calls import Mark
from clproof.harness.core.case import Case, Signature, Verdict
from clproof.harness.core.severity import severity_of
from clproof.harness.core.symbols import located
from clproof.harness.core.text import one_line
from clproof.harness.core.uses import in_order, needed
from clproof.harness.core.wrapper import innermost
from clproof.harness.isolation.oclgrind import AS_CONTROL
from clproof.harness.repro.likeness import likeness
from clproof.harness.repro.making import about
from clproof.harness.repro.reproducer import Reproducer
from clproof.harness.repro.watched import watched_piglit, watched_repro
from clproof.harness.results.record import Finding
from clproof.harness.results.saved_failure import failure_files
from clproof.harness.saved import case_files
from clproof.harness.search.confirm import Confirmed

Row = tuple[str, str]
_MAX_OPTIONS, _MAX_PLACES = 8, 12


@dataclass
class Concluded:
    """`case` is a watched one, or a modifier around one."""

    signature: Signature
    statement: str
    detail: str
    verdict: Verdict
    case: Case
    shrinking: str
    evidence: list[Row]
    places: list[Row] = field(default_factory=list)
    seen: int = 1
    fatal: bool = False
    confirmed: Confirmed | None = None
    """If replays of the case have failed."""
    fails_on: Listing | None = None
    """Where they did, and where repro.c is tried."""
    advice: str = ""
    """What else it takes to see the case fail."""

    def recurs(self, times: int, caller: str) -> None:
        self.seen += times
        if caller and len(self.places) < _MAX_PLACES and caller not in dict(self.places).values():
            self.places.append(("also called", caller))

    def replayed(self, confirmed: Confirmed, device: Listing | None) -> Self:
        case, shrinking = confirmed.cases[-1], confirmed.shrinking
        return replace(self, case=case, shrinking=shrinking, confirmed=confirmed, fails_on=device)

    def finding(
        self, name: str, device: Listing | None, timeout: float
    ) -> tuple[Finding, dict[str, bytes]]:
        """With its files. `device` is the program's."""
        files, (repro, label) = case_files([self.case]), self.repro(name, device, timeout)
        failure = self.confirmed and self.confirmed.failure
        if failure:
            files |= failure_files(failure.signature, failure.detail, failure.element)
        else:
            files |= failure_files(self.signature, self.detail, None)
        severity = severity_of(self.signature, fatal=self.fatal)
        harms = self.verdict == "driver" and severity != "invalid call accepted"
        finding = Finding(
            name,
            *self.signature,
            statement=self.statement,
            detail=self.detail,
            verdict=self.verdict,
            fatal=self.fatal,
            case="\n".join(filter(None, [self.case.describe(), self.advice])),
            size=sum(map(len, files.values())),
            shrinking=self.shrinking,
            seen=self.seen,
            hits=self.confirmed.hits if self.confirmed else 0,
            tries=self.confirmed.tries if self.confirmed else 0,
            options=_options(self._watched.steps),
            # The stack of clproof's own Python is of no use to the program's author.
            output=failure.output.partition("Fatal Python error")[0].strip() if failure else "",
            evidence=self.evidence,
            reproducer=label,
            fixed_case=True,
            log=failure.log if failure else "",
            places=self.places,
            severity=severity,
            uses=in_order(needed(uses_of(self.case))) if harms else [],
        )
        return finding, files | repro

    def repro(
        self, name: str, device: Listing | None, timeout: float
    ) -> tuple[dict[str, bytes], str]:
        """The files, and what became of them."""
        seen_on = str(device or "a device that clproof has not opened")
        detail = "\n".join(textwrap.fill(line, 88) for line in self.detail.splitlines())
        heading = about(name, detail, self.statement, seen_on, self.case)
        mistaken = self.verdict == "engine"
        printed = partial(watched_repro, self._watched, heading, self.advice, mistaken=mistaken)
        replayed = self.fails_on and self.confirmed
        try:
            files, why_none = printed()
            short = printed(pruned=True)[0] if replayed else files
            piglit = {}
            if replayed and self.verdict == "driver":
                piglit = watched_piglit(self._watched, heading, replayed.failure)
        # A stranger's calls may hold anything, and the finding must not be lost over them.
        except Exception as error:
            why_none = f"it could not be printed: {one_line(repr(error))}"
        if why_none:
            return {}, f"none: {why_none}"
        label = "marks the call" if self._watched.marks else "has the calls"
        if self.confirmed and self.fails_on:
            layers = AS_CONTROL if mistaken else {}
            for each in [short] * (short != files) + [files]:
                label = _tried(each, self.fails_on, timeout, self.confirmed, layers)
                if label == "reproduced":
                    files = each
                    break
        return files | piglit, f"{label}; it {PRIVATE}"

    @property
    def _watched(self) -> WatchedCase:
        case = innermost(self.case)
        assert isinstance(case, WatchedCase)
        return case


def _tried(
    files: dict[str, bytes],
    device: Listing,
    timeout: float,
    confirmed: Confirmed,
    layers: dict[str, str],
) -> str:
    try:
        with Reproducer(files) as program:
            ran = program.run(device, timeout, layers)
    except BuildError as error:
        return f"not run: {error}"
    alike = likeness(ran, confirmed.failure, confirmed.varies)
    if alike == "similar":
        return f"not known to be the same failure: it {ran}"
    return "reproduced" if alike == "same" else f"not reproduced: it {ran}"


def _options(steps: Sequence[Step]) -> list[str]:
    built = (step["options"] for step in steps if step.name == "clBuildProgram")
    return [*dict.fromkeys(each for each in built if each and isinstance(each, str))][:_MAX_OPTIONS]


def caller_of(step: Step) -> str:
    return one_line(located(step.seen.caller)) if step.seen else ""


def marks_in(steps: Sequence[Step], marked: Iterable[tuple[str, int]]) -> tuple[Mark, ...]:
    return tuple(Mark(what, place, caller_of(steps[place])) for what, place in marked)


def places_of(marks: Iterable[Mark]) -> list[Row]:
    return list(dict.fromkeys((mark.what, mark.caller) for mark in marks if mark.caller))


def so(verdict: Verdict, reason: str) -> Row:
    return f"So: {verdict}", reason
