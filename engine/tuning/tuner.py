"""Try variants of a session's work in another process, and choose the fastest that is right."""

import math
import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from clproof.engine.devices.device import Device
from clproof.engine.launch.variants import NORMAL, RAPID, VARIANTS, Knob, Question, Variant, Work
from clproof.engine.links.link import LinkLost
from clproof.engine.opencl.layers import inheriting
from clproof.engine.support.cache import driver_cache
from clproof.engine.support.child_process import Child, Died, Hung
from clproof.engine.support.errors import DeviceError, DeviceLimitError, DriverError
from clproof.engine.tuning import candidate
from clproof.engine.tuning.trials import (
    DROPPED,
    PLAIN,
    Outcome,
    Subject,
    Trial,
    Trials,
    device_name,
    kernels_digest,
)
from clproof.reference import ModelError
from clproof.reference.errors import require_choice
from clproof.reference.shapes import Shape


@dataclass(frozen=True)
class Mode:
    variants: tuple[Variant, ...]
    repeats: int
    seconds: float
    patience: float = 10.0
    """A launch hangs if it takes this much longer than the plain one could explain."""
    build: Callable[[Work, Variant | None], bool] = candidate.build


MODES = {
    "none": Mode((), 0, 0),
    "rapid": Mode(RAPID, 4, 30),
    "normal": Mode(NORMAL, 8, 120),
    "exhaustive": Mode(tuple(VARIANTS.values()), 16, 900),
}
# A smaller gain is noise, and not worth another program.
_MIN_GAIN = 0.03
_LONG_PATIENCE = 120.0
_MAX_SLOWDOWN = 20
_DETAIL_KEPT = 300


@dataclass
class Tuning:
    """`tried` counts this session's candidates; `left` those that the budget did not reach."""

    tried: int = 0
    left: int = 0
    seconds: float = 0.0
    chosen: dict[str, Trial] = field(default_factory=dict)
    """The variants that beat the engine's own choice, by their work's digest."""
    dropped: list[Trial] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"tuning: {self.tried} tried in {self.seconds:.1f} s, {self.left} left untried"]
        lines += [f"chose {t.subject.candidate} for {t.title}" for t in self.chosen.values()]
        return "\n".join([*lines, *(f"dropped {trial}" for trial in self.dropped)])


def check_tuning(mode: str | Mode, seconds: float | None) -> None:
    if not isinstance(mode, Mode):
        require_choice("tune", mode, tuple(MODES))
    if seconds is not None and not (isinstance(seconds, int | float) and seconds >= 0):
        raise ValueError(f"tune_seconds is {seconds!r}, which is not a number of seconds")


class _Ended(Exception):
    def __init__(self, outcome: Outcome, detail: str = "") -> None:
        self.outcome, self.detail = outcome, " ".join(detail.split())[:_DETAIL_KEPT]


class Tuner:
    """As a `Chooser` it answers from the trials so far, and notes the work in question."""

    def __init__(
        self, device: Device, cache: Path | None, mode: str | Mode, seconds: float | None = None
    ) -> None:
        self.tuning = Tuning()
        self._device, self._cache = device, cache
        self._mode = mode if isinstance(mode, Mode) else MODES[mode]
        self._budget = self._mode.seconds if seconds is None else seconds
        self._trials = Trials(cache)
        self._noted: dict[str, tuple[Work, set[Knob]]] = {}
        self._past: set[str] = set()
        self._answers: dict[str, Variant | None] = {}
        self._deadline = 0.0
        self._held = ExitStack()
        self._child: Child | None = None

    def __call__(self, question: Question) -> Shape:
        if (digest := question.work.digest()) not in self._answers:
            self._settle(digest)
        # Each piece of work gets one turn in a session, however often it is planned.
        if digest not in self._past:
            self._noted.setdefault(digest, (question.work, set()))[1].add(question.knob)
        return question.answer(self._answers[digest])

    def tune(self) -> bool:
        """Spend what is left of the budget on the noted work. True if any choice has changed."""
        if not self._noted:
            return False
        noted, self._noted = self._noted, {}
        self._past.update(noted)
        before, started = dict(self._answers), time.monotonic()
        self._deadline = started + self._budget - self.tuning.seconds
        try:
            for digest, work, name in self._untried(noted):
                if time.monotonic() >= self._deadline:
                    break
                self._try(digest, work, name)
        except DeviceError as error:
            self._budget = 0
            warnings.warn(f"tuning has stopped: {error}", RuntimeWarning, stacklevel=3)
        finally:
            self._stop_child()
        self.tuning.seconds += time.monotonic() - started
        self.tuning.left += sum(1 for _ in self._untried(noted))
        for digest in noted:
            self._settle(digest)
        return self._answers != before

    @cached_property
    def _circumstances(self) -> tuple[str, str]:
        return device_name(self._device), kernels_digest()

    def _trial(self, digest: str, name: str) -> Trial | None:
        return self._trials.get(Subject(*self._circumstances, digest, name))

    def _settle(self, digest: str) -> None:
        trials = list(filter(None, (self._trial(digest, name) for name in (PLAIN, *VARIANTS))))
        dropped = self.tuning.dropped
        dropped += [trial for trial in trials if trial.outcome in DROPPED and trial not in dropped]
        plain = self._trial(digest, PLAIN)
        rivals = trials if plain and plain.outcome in ("timed", *DROPPED) else []
        best = min(
            (trial for trial in rivals if trial.outcome == "timed"),
            key=lambda t: t.seconds * (1 - _MIN_GAIN * (t.subject.candidate == PLAIN)),
            default=None,
        )
        self._answers[digest] = VARIANTS.get(best.subject.candidate) if best else None
        self.tuning.chosen.pop(digest, None)
        if best and self._answers[digest]:
            self.tuning.chosen[digest] = best

    def _untried(self, noted: dict[str, tuple[Work, set[Knob]]]) -> Iterator[tuple[str, Work, str]]:
        """The largest work comes first. What a budget once cut short may hang, so it comes last."""
        again = []
        for digest, (work, knobs) in sorted(noted.items(), key=lambda item: -_weight(item[1][0])):
            for name in (PLAIN, *(str(v) for v in self._mode.variants if v.knob in knobs)):
                plain, trial = self._trial(digest, PLAIN), self._trial(digest, name)
                if plain and plain.outcome == "unjudged":
                    break
                if not trial:
                    yield digest, work, name
                elif trial.outcome == "unfinished":
                    again.append((digest, work, name))
        yield from again

    def _try(self, digest: str, work: Work, name: str) -> None:
        subject, plain = Subject(*self._circumstances, digest, name), self._trial(digest, PLAIN)
        patience = _LONG_PATIENCE
        if plain and plain.outcome == "timed":
            patience = self._mode.patience + _MAX_SLOWDOWN * plain.seconds
        if not self._start_child():
            return
        try:
            if not self._ask(partial(self._mode.build, work, VARIANTS.get(name)), _LONG_PATIENCE):
                raise _Ended("same")
            self._ask(candidate.run, patience)
            # The reference may take long, and is not the candidate.
            if fault := self._ask(candidate.judge, math.inf):
                raise _Ended("wrong", fault)
            repeats = self._mode.repeats
            seconds = self._ask(partial(candidate.measure, repeats), patience * repeats)
            trial = Trial(subject, str(work), "timed", seconds)
        except _Ended as ended:
            trial = Trial(subject, str(work), ended.outcome, detail=ended.detail)
        self._trials.put(trial)
        self.tuning.tried += trial.outcome != "unfinished"
        if trial.outcome in DROPPED:
            # It may have damaged more than its own output.
            self._stop_child()
            warnings.warn(f"the tuner dropped {trial}", RuntimeWarning, stacklevel=4)

    def _start_child(self) -> bool:
        if self._child:
            return True
        environment = {}
        if "PoCL" in self._device.version and "POCL_CACHE_DIR" not in os.environ:
            environment["POCL_CACHE_DIR"] = str(self._held.enter_context(driver_cache()))
        self._child = self._held.enter_context(Child(environment))
        opening = inheriting(partial(candidate.open_device, self._device, self._cache))
        try:
            self._ask(opening, _LONG_PATIENCE)
        except _Ended as ended:
            if time.monotonic() >= self._deadline:
                return False
            why = ended.detail or "it was killed"
            raise DeviceError(f"a second process cannot use the device: {why}") from None
        return True

    def _ask(self, request: Callable[..., Any], patience: float) -> Any:
        assert self._child
        reply = self._child.ask(
            request, lambda waited: waited > patience or time.monotonic() > self._deadline
        )
        if isinstance(reply, Died | Hung):
            self._stop_child()
        match reply:
            case Hung(seconds) if seconds > patience:
                raise _Ended("hung", f"no answer after {seconds:.0f} s")
            case Hung() | Died("SIGKILL"):
                raise _Ended("unfinished")
            case Died(how):
                raise _Ended("crashed", how)
            case LinkLost():
                raise reply
            case DriverError() | DeviceError():
                raise _Ended("failed", str(reply))
            case ModelError() | DeviceLimitError() | MemoryError():
                raise _Ended("unjudged", str(reply))
            case Exception():
                raise DeviceError(f"clproof itself failed with {reply!r}")
        return reply

    def _stop_child(self) -> None:
        self._child = None
        self._held.close()


def _weight(work: Work) -> float:
    """Roughly the number of products in a convolution, and of elements in other work."""
    fed = [[n for n in each.dims or () if isinstance(n, int)] for each in work.fed.values()]
    filters = [
        array.size / max(array.shape[1], 1) for array in work.constants.values() if array.ndim > 1
    ]
    return sum(map(math.prod, fed)) * max(filters, default=1)
