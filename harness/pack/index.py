"""What a pack says of itself and of each case. The runner copies it into its results."""

import msgspec

from clproof.engine.devices.device import DeviceProfile
from clproof.harness.core.case import Verdict


class AboutPack(msgspec.Struct, frozen=True):
    id: str
    clproof: str
    seed: int
    recorded_on: str
    limits: DeviceProfile | None
    kernel_overlay: str


class AboutCase(msgspec.Struct, frozen=True):
    """`verdict` is that of a wrong result."""

    subject: str
    variant: str
    verdict: Verdict
    description: str
    options: list[str]
    size: int
    uses: list[str] = []
    """Those that a fault of the driver in it would make unsafe."""
