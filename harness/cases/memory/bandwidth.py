"""How fast bytes move. Speed is a figure, never a finding."""

from collections.abc import Callable
from contextlib import ExitStack
from itertools import count
from statistics import median

import numpy as np

from clproof.engine.devices.device import Device
from clproof.harness.cases.memory.deviations import STATEMENTS, WRONG
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case, Judgement, Place, Rig, Rule, Violation
from clproof.harness.core.demand import Demand

_REPEATS = 5
_SECTION = "Reading, Writing and Copying Buffer Objects"
_WRONG = Rule(WRONG, f'{STATEMENTS[WRONG]} (OpenCL API specification, "{_SECTION}")')


class BandwidthCase(Case, tag="bandwidth", frozen=True):
    verdict = "driver"
    # Over a slow link, all the transfers together may take longer than a timeout.
    timed_by_step = True

    size: int

    def demand(self) -> Demand:
        """Two buffers, two arrays and their comparison."""
        return Demand(5 * self.size)

    def execute(self, rig: Rig) -> tuple[dict[str, float], int]:
        """The median seconds of each call, and how many bytes came back wrong."""
        driver, size = rig.runtime.driver, self.size
        sent, received = (
            np.frombuffer(np.random.default_rng(0).bytes(size), np.uint8),
            np.zeros(size, np.uint8),
        )

        clock, steps = driver.process.clock, count()

        def seconds(call: Callable[[], None]) -> float:
            rig.mark(next(steps))
            start = clock()
            with driver.batch():
                call()
                driver.finish()
            return clock() - start

        with ExitStack() as resources:
            resources.callback(driver.release, source := driver.create_buffer(size))
            resources.callback(driver.release, target := driver.create_buffer(size))
            calls: dict[str, Callable[[], None]] = {
                "host to device": lambda: driver.write(source, sent),
                "device to device at odd offsets": lambda: driver.copy(
                    source, target, size - 3, 1, 3
                ),
                "device to device": lambda: driver.copy(source, target, size),
                "device to host": lambda: driver.read(target, received),
            }
            # The first of each also pays for the pages that it touches.
            times = {
                name: median([seconds(call) for _ in range(1 + _REPEATS)][1:])
                for name, call in calls.items()
            }
        return times, int(np.count_nonzero(sent != received))

    def judge(self, observed: tuple[dict[str, float], int], device: Device) -> Judgement:
        times, wrong = observed
        figures = {
            f"{name}, {self.size >> 20} MiB": f"{self.size / seconds / 1e9:.1f} GB/s"
            for name, seconds in times.items()
        }
        violation = Violation(_WRONG, f"{wrong:,} bytes came back wrong")
        return Judgement([violation] if wrong else [], self.size, figures=figures)

    def describe(self) -> str:
        return f"clEnqueueWriteBuffer, CopyBuffer and ReadBuffer of {self.size:,} bytes, timed"

    def place(self, breadcrumbs: Breadcrumbs) -> Place:
        return "bandwidth", ""
