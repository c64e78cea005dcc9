"""The options of one run, as every xdist worker gets them."""

import secrets
from dataclasses import dataclass

import msgspec

from clproof.engine.device import Device

DEFAULT_OUT = "clproof-results"
DEFAULT_TIMEOUT = 60.0


@dataclass(frozen=True)
class Profile:
    effort: int
    """Multiplies each test's number of cases."""
    lost_children: int
    """A test stops searching once this many of its cases have crashed or hung."""
    known_crashes: int
    """Once a known defect has crashed this many of a test's cases, others like them are not run."""
    shrink_seconds: float


PROFILES = {"quick": Profile(1, 25, 1, 45.0), "nightly": Profile(20, 200, 20, 300.0)}


class Settings(msgspec.Struct, frozen=True):
    device: str = ""
    as_device: str = ""
    chosen: Device | None = None
    """What the controller made of those two."""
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
