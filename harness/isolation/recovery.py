"""Carries cases over what phones and boards do: they drop off, restart, kill and get hot."""

import fcntl
import hashlib
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from typing import TypeVar

from clproof.engine.links.choice import link_to
from clproof.engine.links.link import LinkLost
from clproof.engine.links.remote import RemoteLink
from clproof.engine.support.cache import cache_dir
from clproof.engine.support.child_process import Hung
from clproof.engine.support.errors import DeviceError
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Judgement, Rule, Signature, Verdict, Violation
from clproof.harness.core.outcome import Failure, Outcome
from clproof.harness.core.settings import via_wait_seconds
from clproof.harness.core.text import printable

T = TypeVar("T")
_SECONDS_BETWEEN_PROBES = 10
_PAUSE_SECONDS = 1.0
_MAX_OPENINGS = 5
_MAX_REBOOTS = 2
_MAX_LOSSES = 3
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGHUP")
_REBOOT = Rule(
    "reboot",
    'No OpenCL call or kernel may restart the machine (OpenCL API specification, "Valid Usage '
    'and Undefined Behavior").',
)
_LINK_LOST = Rule(
    "link-lost",
    'The machine must stay within reach while a case runs (OpenCL API specification, "Valid '
    'Usage and Undefined Behavior").',
)


class CaseLost(Exception):
    """The link broke while a case ran."""

    def __init__(self, breadcrumbs: Breadcrumbs, pids: list[int], reply: object = None) -> None:
        self.breadcrumbs, self.pids = breadcrumbs, pids
        self.cause = str(reply) if isinstance(reply, LinkLost) else ""


@cache
def recovery_of(via: str, device: int) -> "Recovery | None":
    """All supervisors of a device in this process share one, so that they give up together."""
    link = link_to(via) if via else None
    return Recovery(link) if isinstance(link, RemoteLink) else None


def started_through(via: str) -> list[int]:
    """For a child to answer."""
    return link_to(via).pids


class Recovery:
    """A case's further tries have the machine to themselves. Otherwise the case that restarts it
    could not be told from those that other workers were running."""

    def __init__(self, link: RemoteLink) -> None:
        self.link = link
        self._boot, self._probed = "", -math.inf
        self._has_opened = self._stays_hot = False
        self._given_up: DeviceError | None = None

    def open(self, start: Callable[[], T]) -> T:
        """A GPU that is being reset refuses for a moment what it has done before."""
        for tries in range(1, _MAX_OPENINGS + 1):
            if self._given_up:
                break
            try:
                started, self._has_opened = start(), True
                return started
            except DeviceError as error:
                if tries == _MAX_OPENINGS:
                    self._given_up = error
                elif isinstance(error, LinkLost):
                    self._await_return(time.monotonic())
                elif self._has_opened:
                    time.sleep(tries * _PAUSE_SECONDS)
                else:
                    raise
        assert self._given_up
        raise self._given_up.with_traceback(None)

    def run(self, case: Case, attempt: Callable[[], Outcome]) -> Outcome:
        notes = self._await_cooling()
        try:
            with self._turn():
                outcome = attempt()
            if killer := _killer(outcome):
                with self._turn(alone=True):
                    outcome = attempt()
                notes.append(f"the agent was killed ({killer}), and its case was run again")
        except CaseLost as loss:
            outcome = self._run_again(case, attempt, loss)
        outcome.judgement.notes += notes
        return outcome

    def is_loss(self, reply: object) -> bool:
        """A link that has frozen, or a machine that has restarted, looks like a hang."""
        if not isinstance(reply, Hung):
            return isinstance(reply, LinkLost)
        try:
            boot = self.link.health().boot
        except LinkLost:
            return True
        return self._boot not in ("", boot)

    def add_log(
        self, outcome: Outcome, seconds: float, pids: list[int], seen: set[Signature]
    ) -> None:
        """Shrinking meets one wrong result hundreds of times, and the first of them will do."""
        if any(f.fatal or signature not in seen for signature, f in outcome.failures.items()):
            seen.update(outcome.failures)
            log = self.link.log(seconds, pids)
            outcome.failures = {s: replace(f, log=log) for s, f in outcome.failures.items()}

    def _run_again(self, case: Case, attempt: Callable[[], Outcome], loss: CaseLost) -> Outcome:
        losses, reboots, since = 0, 0, time.monotonic()
        with self._turn(alone=True):
            while True:
                boot = self._boot
                self._await_return(since)
                rebooted = boot not in ("", self._boot)
                losses, reboots = losses + 1, reboots + rebooted
                if not rebooted:
                    self.link.end(loss.pids)
                if reboots == _MAX_REBOOTS or losses == _MAX_LOSSES:
                    log = self.link.log_before_restart() if rebooted else ""
                    return _downed(case, loss, losses, reboots, log)
                try:
                    outcome = attempt()
                    break
                except CaseLost as further:
                    loss, since = further, time.monotonic()
        what = "the machine restarted" if reboots else "the link broke"
        outcome.judgement.notes.append(f"{what}, and the case in hand was run again")
        return outcome

    def _await_return(self, since: float) -> None:
        self.link.forget()
        seconds, told = via_wait_seconds(), False
        while True:
            try:
                health = self.link.health()
                if health.ready:
                    self._boot = health.boot
                    return
                trouble = "it has not finished starting"
            except LinkLost as error:
                trouble = str(error)
            if time.monotonic() - since >= seconds:
                self._given_up = LinkLost(
                    f"{self.link.via} was lost, and did not return within {seconds:g} s. "
                    f"--resume goes on with a run.\n{trouble}"
                )
                raise self._given_up
            told = told or _tell(f"{self.link.via} is lost; waiting up to {seconds:g} s for it")
            time.sleep(_PAUSE_SECONDS)
            self.link.shell.reconnect()

    def _await_cooling(self) -> list[str]:
        """Gives the notes on that. It is done between cases, so it never counts as a hang."""
        if self._given_up or time.monotonic() - self._probed < _SECONDS_BETWEEN_PROBES:
            return []
        if not self._heat():
            self._stays_hot = False
            return []
        since, seconds, told = time.monotonic(), via_wait_seconds(), False
        if not self._stays_hot:
            with self._turn(alone=True):
                while (heat := self._heat(cooling=True)) and time.monotonic() - since < seconds:
                    told = told or _tell(f"{self.link.via} is hot ({heat}); waiting for it to cool")
                    time.sleep(_PAUSE_SECONDS)
            self._stays_hot = bool(heat)
        return [
            "ran while the machine was hot" if self._stays_hot else "waited for the machine to cool"
        ]

    def _heat(self, *, cooling: bool = False) -> str:
        """A lost link is left for the case to find."""
        try:
            health = self.link.health(cooling=cooling)
        except LinkLost:
            return ""
        finally:
            self._probed = time.monotonic()
        self._boot = health.boot
        return health.heat

    @contextmanager
    def _turn(self, *, alone: bool = False) -> Iterator[None]:
        """Who waits to be alone holds the gate, or the others would take turns for ever."""
        folder = cache_dir() / "links"
        name = hashlib.sha256(os.fsencode(self.link.via)).hexdigest()[:16]
        with ExitStack() as stack:
            # Where the cache cannot be written, workers do not wait for each other.
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                with (folder / f"{name}.gate").open("a") as gate:
                    fcntl.flock(gate, fcntl.LOCK_EX)
                    room = stack.enter_context((folder / f"{name}.lock").open("a+"))
                    fcntl.flock(room, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
            yield


def _downed(case: Case, loss: CaseLost, losses: int, reboots: int, log: str) -> Outcome:
    """A weak power supply restarts a board too, so neither is the driver's."""
    verdict: Verdict = "environment"
    breadcrumbs = loss.breadcrumbs
    rule, what = _LINK_LOST, f"the link broke in each of {losses} tries"
    if reboots == _MAX_REBOOTS:
        rule, verdict = _REBOOT, "undetermined"
        what = f"the machine restarted in {reboots} of {losses} tries"
    detail = (
        f"{what}; last OpenCL call sent: {breadcrumbs.last_call or 'none'}\n{loss.cause}".strip()
    )
    signature = Signature(*case.place(breadcrumbs), rule.name)
    failure = Failure(
        signature, rule.statement, detail, verdict, True, breadcrumbs, "", log=log, losses=losses
    )
    judgement = Judgement([Violation(rule, detail, verdict=verdict)])
    return Outcome(breadcrumbs, judgement, {signature: failure})


def _killer(outcome: Outcome) -> str:
    rules = (signature.rule for signature in outcome.failures)
    return next((rule for rule in rules if rule in _FROM_OUTSIDE), "")


def _tell(text: str) -> bool:
    """pytest holds back what goes to sys.stderr."""
    print(printable(f"clproof: {text}"), file=sys.__stderr__, flush=True)
    return True
