"""A driver together with the programs that have been built on it."""

from collections.abc import Mapping

from clproof.engine.device import select
from clproof.engine.driver import Driver, devices
from clproof.engine.handles import Kernel, Program
from clproof.kernels import source


class Runtime:
    def __init__(self, selector: str | int | None = None) -> None:
        self.device = select(devices(), selector)
        self.driver = Driver(self.device)
        self._programs: dict[tuple[str, str], Program] = {}

    def kernel(self, file: str, name: str, defines: Mapping[str, object]) -> Kernel:
        """A new kernel object, which the caller releases. Its program is built only once."""
        options = " ".join(["-cl-std=CL1.2", *(f"-D{key}={v}" for key, v in defines.items())])
        if (file, options) not in self._programs:
            self._programs[file, options] = self.driver.build(source(file), options)
        return self.driver.create_kernel(self._programs[file, options], name)
