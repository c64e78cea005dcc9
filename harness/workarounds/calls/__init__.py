"""Workarounds for calls: each does the same work through other calls."""

from collections.abc import Sequence

from clproof.engine.devices.device import Device
from clproof.engine.opencl.trace import Step
from clproof.harness.workarounds.calls.catalogue import CATALOGUE
from clproof.harness.workarounds.workaround import Workaround

EVERY: Sequence[Workaround] = [entry.workaround for entry in CATALOGUE]


def workarounds_for(steps: Sequence[Step], device: Device) -> list[Workaround]:
    """In the order in which calls should pass them."""
    valid = [step for step in steps if not step.refusal]
    return [entry.workaround for entry in CATALOGUE if entry.suits(valid)]
