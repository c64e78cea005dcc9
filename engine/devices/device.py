"""What a device says about itself, and how one is chosen."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from clproof.engine.devices.language import Language
from clproof.engine.support.errors import DeviceError
from clproof.reference.arithmetic import Arithmetic

DEVICE_VARIABLE = "CLPROOF_DEVICE"


@dataclass(frozen=True)
class Listing:
    """Which device this is, and where it comes from. Known without opening it."""

    index: int
    name: str
    kind: str
    vendor: str
    platform: str
    version: str
    driver_version: str
    embedded: bool
    """Whether this is the PoCL that is installed with clproof. The name is a stored key."""
    library: str
    origin: str
    """The ICD file or the variable that names the library. Empty if clproof found it unlisted."""
    twin: int
    """How many devices of the same name come before it in its driver."""
    via: str = field(default="", kw_only=True)
    """What to pass as --via to reach its machine. Empty if its driver loads in this process."""

    def __str__(self) -> str:
        origin = ", bundled" if self.embedded else ""
        facts = f"{self.kind}; {self.platform}, driver {self.driver_version}{origin}"
        return f"{self.name} ({facts})" + f" via {self.via}" * bool(self.via)

    @property
    def simulated(self) -> bool:
        """Whether kernels are interpreted, and so run about a thousand times slower."""
        return self.platform == "Oclgrind"

    @property
    def selector(self) -> str:
        """What to pass as --device to get this device, on any machine that has it.

        It is stored, and is part of some tests' names, so it keeps the older word.
        """
        return "embedded" if self.embedded else str(self.index) if self.twin else self.name


@dataclass(frozen=True)
class DeviceProfile:
    """Another device's limits. A run takes over nothing else of that device."""

    name: str
    selector: str
    """What to pass as --as-device."""
    limits: tuple[tuple[str, tuple[int, ...]], ...]
    """By their names in clGetDeviceInfo, without CL_DEVICE_."""
    lacks: tuple[str, ...]
    """Of IMAGES, cl_khr_fp16 and cl_khr_fp64."""
    not_given: tuple[str, ...] = ()
    """In words, the limits that its dump left out."""
    kind: str = "gpu"
    """It is no limit, so only a pack goes by it."""


@dataclass(frozen=True)
class Device(Listing):
    arithmetic: Arithmetic
    extensions: tuple[str, ...]
    compute_units: int
    max_group_size: int
    max_allocation: int
    global_memory: int
    local_memory: int
    base_alignment: int
    """In bytes; OpenCL reports bits."""
    images: bool
    max_image_size: tuple[int, int]
    """Width and height in 2-D."""
    half_arithmetic: Arithmetic | None
    """None without cl_khr_fp16."""
    imitation: DeviceProfile | None = None
    """The profile whose limits it has. The name is a stored key."""
    language: Language = field(default_factory=Language)
    image_alignments: tuple[int, int] = (0, 0)
    """In pixels, of the row pitch and the start of a 2-D image in a buffer. 0 if it has none."""
    vector_width: int = 1
    """How many floats its registers hold."""

    def has(self, name: str) -> bool:
        """Whether it claims this extension, or this feature of OpenCL C."""
        return name in self.extensions or name in self.language.features

    def __str__(self) -> str:
        if not self.imitation:
            return super().__str__()
        not_given = ", ".join(self.imitation.not_given)
        own = not_given and f", keeping its limits where the dump gives none ({not_given})"
        return f"{super().__str__()}{own}, with only the limits of {self.imitation.name}"


def select(devices: Sequence[Listing], selector: str | int | None) -> Listing:
    """The device that `selector` names. A missing one is an error, never another device."""
    if selector is None:
        selector = os.environ.get(DEVICE_VARIABLE, "")
    wanted = str(selector).strip().casefold()
    if not devices:
        raise DeviceError("no OpenCL device was found")
    matches = _matches(devices, wanted)
    if not matches:
        listed = "".join(f"\n  {device.index}: {device}" for device in devices)
        owner = devices[0].via or "This machine"
        raise DeviceError(f"no OpenCL device matches {str(selector)!r}. {owner} has:{listed}")
    return min(matches, key=lambda device: (device.kind != "gpu", device.embedded, device.index))


def _matches(devices: Sequence[Listing], wanted: str) -> list[Listing]:
    if wanted in ("gpu", "cpu"):
        return [device for device in devices if device.kind == wanted]
    if wanted in ("bundled", "embedded"):
        return [device for device in devices if device.embedded]
    # A longer number is part of a name, as in "Adreno 618".
    if wanted.isdecimal() and len(wanted) <= 2:
        return [device for device in devices if device.index == int(wanted)]
    # One driver's whole name for a CPU can be part of another's.
    return [device for device in devices if device.name.casefold() == wanted] or [
        device
        for device in devices
        if wanted in device.name.casefold() or wanted in device.platform.casefold()
    ]
