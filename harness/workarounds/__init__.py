"""Layers that keep a case away from one part of the driver, to show whether a fault is there."""

from collections.abc import Sequence

from clproof.engine.devices.device import Device
from clproof.engine.opencl.trace import Step
from clproof.harness.workarounds import builds, builtins, calls
from clproof.harness.workarounds.workaround import Workaround


def workarounds_for(steps: Sequence[Step], device: Device) -> list[Workaround]:
    """Those that would change these calls. Of several that avoid the same, the best is first."""
    return [
        each for part in (builtins, builds, calls) for each in part.workarounds_for(steps, device)
    ]
