"""Replay launches that are made over and over from a command buffer (cl_khr_command_buffer)."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from clproof.engine.opencl.driver import Driver
from clproof.engine.opencl.handles import QUEUE, CommandBuffer, Kernel
from clproof.engine.opencl.transport import Layer
from clproof.engine.support.errors import DeviceError, DriverError
from clproof.reference.shapes import Shape

EXTENSION = "cl_khr_command_buffer"
OLDEST, REPLAYS_PENDING = (0, 9, 0), (0, 9, 8)
"""Versions of it. Before the second, a command buffer that is pending cannot be enqueued."""
OFF_VARIABLE = "CLPROOF_NO_COMMAND_BUFFERS"
# Recording costs more than a run of plain launches, and a replay as much as a few of them.
_PLAIN_RUNS, _MIN_LAUNCHES = 2, 8


def version_of(driver: Driver) -> tuple[int, ...]:
    """Empty if the device lacks the extension, or does not tell."""
    device = driver.device
    told = device.language.api >= (3, 0) or device.has("cl_khr_extended_versioning")
    if not (told and device.has(EXTENSION)):
        return ()
    return driver.query("EXTENSIONS_WITH_VERSION").get(EXTENSION, ())


def is_known(version: tuple[int, ...]) -> bool:
    # 1.0.0 is 0.9.8 under another number.
    return OLDEST <= version <= REPLAYS_PENDING or version[:2] == (1, 0)


class Replay:
    """Makes `launches` in turn: plainly at first, and while a layer wants to see each.

    Until it is released, the caller keeps the kernels and leaves their arguments alone.
    """

    def __init__(self, driver: Driver, launches: Sequence[tuple[Kernel, Shape, Shape]]) -> None:
        self._driver, self._launches, self._plainly = driver, launches, driver.launcher(launches)
        self._may_record = len(launches) >= _MIN_LAUNCHES and driver.device.has(EXTENSION)
        self._runs = 0
        self._recorded: CommandBuffer | None = None

    def __call__(self) -> None:
        driver = self._driver
        if self._may_record and not any(layer.minds_launches for layer in driver.layers(Layer)):
            self._runs += 1
            if self._runs == _PLAIN_RUNS + 1 and not os.environ.get(OFF_VARIABLE):
                # An earlier call's error is not to be taken for a refusal.
                driver.settle()
                with suppress(DriverError, DeviceError):
                    self._record()
            if self._recorded:
                driver.call("clEnqueueCommandBufferKHR", 0, None, self._recorded, 0, None, None)
                return
        self._plainly()

    def release(self) -> None:
        recorded, self._recorded = self._recorded, None
        if recorded:
            self._driver.release(recorded)

    def _record(self) -> None:
        driver, made = self._driver, CommandBuffer()
        # A loop enqueues its body again while the last run is pending.
        if (version := version_of(driver)) < REPLAYS_PENDING or not is_known(version):
            return
        with ExitStack() as unless_finalised:
            driver.call("clCreateCommandBufferKHR", 1, (QUEUE,), None, gives=made)
            unless_finalised.callback(driver.release, made)
            for kernel, size, group in self._launches:
                # They keep the order of their queue, and need no sync points.
                launch = kernel, len(size), None, size, group, 0, None, None, None
                driver.call("clCommandNDRangeKernelKHR", made, None, None, *launch)
            driver.call("clFinalizeCommandBufferKHR", made)
            driver.settle()
            unless_finalised.pop_all()
        self._recorded = made
