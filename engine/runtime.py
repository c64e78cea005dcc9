"""A driver together with the programs that have been built on it."""

from collections.abc import Mapping

from clproof.engine.device import Device, Listing
from clproof.engine.discovery import survey
from clproof.engine.driver import Driver, describe, load
from clproof.engine.handles import Kernel, Program
from clproof.kernels import source


class Runtime:
    """Given a listing, the process loads that driver alone; given a selector, all that work."""

    def __init__(self, device: Listing | str | int | None = None) -> None:
        if not isinstance(device, Listing):
            device = survey().select(device)
            load(list(dict.fromkeys(found.library for found in survey().devices)))
        self.device = device if isinstance(device, Device) else describe(device)
        self.driver = Driver(self.device)
        self._programs: dict[tuple[str, str], Program] = {}
        self._widest_groups: dict[tuple[object, ...], int] = {}

    def kernel(self, file: str, name: str, defines: Mapping[str, object]) -> Kernel:
        """A new kernel object, which the caller releases. Its program is built only once."""
        options = " ".join(["-cl-std=CL1.2", *(f"-D{key}={v}" for key, v in defines.items())])
        if (file, options) not in self._programs:
            self._programs[file, options] = self.driver.build(source(file), options)
        return self.driver.create_kernel(self._programs[file, options], name)

    def widest_group(self, file: str, name: str, defines: Mapping[str, object]) -> int:
        """The most work-items that a work-group of this kernel may have."""
        key = (file, name, *defines.items())
        if key not in self._widest_groups:
            kernel = self.kernel(file, name, defines)
            try:
                self._widest_groups[key] = self.driver.max_group_size(kernel)
            finally:
                self.driver.release(kernel)
        return min(self._widest_groups[key], self.device.max_group_size)
