"""The options of one run, as every xdist worker gets them."""

import os
import secrets
import sys
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from clproof.engine.devices.device import Device
from clproof.harness.core.errors import InputError

DEFAULT_OUT = "clproof-results"
DEFAULT_TIMEOUT = 60.0
TRIAGE_VARIABLE = "CLPROOF_TRIAGE_SECONDS"
VIA_VARIABLE = "CLPROOF_VIA"
WAIT_VARIABLE = "CLPROOF_VIA_WAIT_SECONDS"


@dataclass(frozen=True)
class Profile:
    effort: int
    """Multiplies each test's number of cases."""
    lost_children: int
    """A test stops searching once this many of its cases have crashed or hung."""
    known_crashes: int
    """Once a known defect has crashed this many of a test's cases, others like them are not run."""
    shrink_seconds: float
    smoke: bool = False
    """Whether only the tests of conformance/smoke.toml run, each with its share of the cases."""


def triage_seconds(profile: Profile) -> float:
    return _seconds(TRIAGE_VARIABLE, 2 * profile.shrink_seconds)


def via_wait_seconds() -> float:
    """For a phone or board to return, or to cool."""
    return _seconds(WAIT_VARIABLE, 300)


def _seconds(variable: str, default: float) -> float:
    text = os.environ.get(variable) or default
    with suppress(ValueError):
        if 0 <= float(text) < 1e6:
            return float(text)
    raise InputError(f"{variable} is {text!r}, which is not a number of seconds")


PROFILES = {
    # It shrinks as `quick` does, so that one baseline names the findings of both.
    "smoke": Profile(1, 25, 1, 45.0, smoke=True),
    "quick": Profile(1, 25, 1, 45.0),
    "nightly": Profile(20, 200, 20, 300.0),
}


class Settings(msgspec.Struct, frozen=True):
    device: str = ""
    as_device: str = ""
    via: str = ""
    chosen: Device | None = None
    """What the controller made of those three."""
    engine: str = ""
    """What `--engine` chose, if that is not clproof's own."""
    most_cases: int | None = None
    """For each search."""
    profile: str = "quick"
    seed: int = msgspec.field(default_factory=lambda: secrets.randbelow(2**32))
    timeout: float = DEFAULT_TIMEOUT
    out: str = DEFAULT_OUT
    defects: tuple[str, ...] | None = None
    """The known defects in force. None stands for all that name the device."""
    shard: tuple[int, int] = (1, 1)
    finished: frozenset[str] = frozenset()
    """The tests that a resumed run has behind it."""
    budget: float | None = None
    """No test starts once this many seconds have passed."""
    case_memory: int = sys.maxsize
    """The bytes that one case may take: what the controller leaves it of the memory budget."""
    stress: bool = False
    """Whether to ask for the largest buffer, and for launches however long."""
    queues: int = 1
    """Among how many workers xdist first divides the tests."""
    leads: str = ""
    """The file in which the workers of one machine share the causes that they have triaged."""

    def __post_init__(self) -> None:
        # A bad value is refused before the run, and not at its first finding.
        triage_seconds(PROFILES[self.profile])
        via_wait_seconds()
