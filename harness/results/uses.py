"""What is safe on a device, of the things that an engine's author chooses between."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from clproof.harness.results.causes import Cause
from clproof.harness.results.record import Results

Safety: TypeAlias = Literal["safe", "unsafe", "untested"]


@dataclass(frozen=True)
class Use:
    name: str
    tag: str
    """Of its model of device, as in `Results.tags`."""
    status: Safety
    tests: int = 0
    """How many of its tests ran in full."""
    causes: tuple[Cause, ...] = ()
    """Those that make it unsafe, the most severe first."""
    remark: str = ""
    """Why it is untested, or what limits its being safe."""


def uses(results: Results) -> list[Use]:
    """Each use, for each model of device."""
    return []
