"""Run a case through workarounds."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from clproof.engine.launch.runtime import Runtime
from clproof.engine.opencl.layers import Observer, everywhere
from clproof.engine.support.errors import DriverError
from clproof.harness.cases.simulated import SimulatedCase
from clproof.harness.core.case import Rig
from clproof.harness.core.wrapper import Wrapper
from clproof.harness.workarounds.workaround import Workaround
from clproof.kernels import as_shipped

_open: dict[object, Runtime] = {}
"""That of the last case, by what it was opened for."""


class WorkedAroundCase(Wrapper, frozen=True):
    """It gets a context of its own, since the child's holds programs that were built without.

    Cases that follow it with the same workarounds share that context, as a fault may need them all.
    The first with other workarounds releases it.
    """

    workarounds: tuple[Workaround, ...] = ()

    def execute(self, rig: Rig) -> Any:
        if isinstance(self.case, SimulatedCase):
            return self.case.around(self.around(self.case.case)).execute(rig)
        with working_around(self.workarounds):
            runtime = self._runtime(rig.runtime)
            # The calls that were put off are this case's, and its own error comes before theirs.
            try:
                return self.case.execute(replace(rig, runtime=runtime))
            except DriverError:
                with suppress(DriverError):
                    runtime.driver.settle()
                raise
            finally:
                runtime.driver.settle()

    def _runtime(self, plain: Runtime) -> Runtime:
        key = plain, plain.device, self.workarounds
        if key not in _open:
            while _open:
                # What the cases have left behind still needs the context to release itself.
                gc.collect()
                _open.popitem()[1].driver.close()
            runtime = _open[key] = Runtime(plain.device)
            runtime.programs.watcher = plain.programs.watcher
            for observer in plain.driver.layers(Observer):
                runtime.driver.add(Observer(observer.tell, launches=observer.minds_launches))
        return _open[key]


@contextmanager
def working_around(workarounds: Sequence[Workaround]) -> Iterator[None]:
    """Calls pass the workarounds in their order, in the processes that a scenario starts too."""
    shipped = [workaround.ships for workaround in workarounds]
    with everywhere([workaround.layer for workaround in workarounds]), as_shipped(shipped):
        yield
