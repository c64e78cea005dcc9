"""How a graph is to be run."""

from dataclasses import dataclass

from clproof.engine.devices.device import Device
from clproof.engine.launch.runtime import Runtime
from clproof.engine.memory.pixels import image_format
from clproof.engine.memory.storage import FLOAT, HALF, NATIVE
from clproof.engine.support.errors import DeviceLimitError


@dataclass(frozen=True)
class Options:
    precision: str = "fp32"
    layout: str = "buffer"
    fusion: bool = True
    on_host: tuple[str, ...] = ()
    """The names of nodes that run on the host even if they have a kernel."""
    converts_on_device: bool = True
    """Whether kernels, and not the host, turn inputs into halves and outputs back."""
    always_pairs: bool = False
    """Whether a pointwise and a depthwise convolution are fused even where that is no faster."""

    def check_claims(self, device: Device) -> None:
        if self.precision == NATIVE and not device.half_arithmetic:
            raise DeviceLimitError(f"{NATIVE} needs cl_khr_fp16, which the device lacks")
        if self.layout == "image" and not device.images:
            raise DeviceLimitError("the image layout needs images, which the device lacks")

    def check(self, runtime: Runtime) -> None:
        self.check_claims(runtime.device)
        if self.layout == "image":
            wanted = image_format(FLOAT if self.precision == "fp32" else HALF)
            if wanted not in runtime.driver.image_formats():
                raise DeviceLimitError(f"the device has no images of CL_RGBA, CL_{wanted[1]}")
