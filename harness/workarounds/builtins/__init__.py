"""Workarounds for built-ins."""

from collections.abc import Sequence

from clproof.engine.devices.device import Device
from clproof.engine.opencl.trace import Step
from clproof.harness.workarounds.workaround import Workaround


def workarounds_for(steps: Sequence[Step], device: Device) -> list[Workaround]:
    return []
