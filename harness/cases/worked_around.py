"""Run a case through workarounds."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from clproof.engine.launch.runtime import Runtime
from clproof.engine.opencl.layers import Observer, implicitly
from clproof.harness.core.case import Rig
from clproof.harness.core.wrapper import Wrapper
from clproof.harness.workarounds.workaround import Workaround


class WorkedAroundCase(Wrapper, frozen=True):
    """It gets a context of its own, since the child's holds programs that were built without."""

    workarounds: tuple[Workaround, ...] = ()

    def execute(self, rig: Rig) -> Any:
        with working_around(self.workarounds):
            runtime = Runtime(rig.runtime.device)
            for observer in rig.runtime.driver.layers(Observer):
                runtime.driver.add(Observer(observer.tell))
            try:
                return self.case.execute(replace(rig, runtime=runtime))
            finally:
                runtime.driver.settle()


@contextmanager
def working_around(workarounds: Sequence[Workaround]) -> Iterator[None]:
    """Calls pass the workarounds in their order."""
    with ExitStack() as stack:
        for workaround in workarounds:
            stack.enter_context(implicitly(workaround.layer))
        yield
