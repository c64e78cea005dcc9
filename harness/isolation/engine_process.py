"""A child that hosts another engine, with the capture library in it and in all that it starts."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from msgspec.structs import replace

from clproof.engine.devices.bundled import reachable_library
from clproof.engine.devices.device import Listing
from clproof.engine.opencl.capture.library import DEFAULT_LIMIT, Capture
from clproof.engine.opencl.capture.process import Process
from clproof.engine.opencl.capture.reading import Follower
from clproof.engine.support.c_programs import BuildError, compiler
from clproof.engine.support.cache import require_scratch
from clproof.engine.support.child_process import Died
from clproof.engine.support.errors import DeviceLimitError
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Case
from clproof.harness.core.text import one_line
from clproof.harness.engines.activity import Activity, Monitor
from clproof.harness.engines.hosting import Ran
from clproof.harness.isolation import in_child
from clproof.harness.isolation.case_process import CaseProcess
from clproof.harness.results.record import EngineRecord
from clproof.harness.validation.result import Breach

# In a search, a child is replaced once its traces have reached half of this.
_MAX_TRACE_BYTES = 64 << 20


class EngineProcess(CaseProcess):
    """With `kept`, the traces may be far longer, and each portion of them is added there."""

    def __init__(
        self, environment: Mapping[str, str], device: Listing, kept: list[Process] | None
    ) -> None:
        self._monitor, self._kept, self._driver = Monitor(device), kept, device.library
        self._follower: Follower | None = None
        self._why_unwatched, self._breaches_at_start = "", list[Breach]()
        require_scratch()
        with ExitStack() as stack:
            try:
                limit = _MAX_TRACE_BYTES if kept is None else DEFAULT_LIMIT
                capture = stack.enter_context(Capture(limit=limit))
                self._follower = Follower(capture.folder)
                environment = {**environment, **capture.environment}
                self._driver = reachable_library(device, capture.folder, compiler())
            except (BuildError, OSError) as error:
                self._why_unwatched = one_line(str(error))
            super().__init__(environment, layout=None)
            self._resources.push(stack.pop_all())

    @property
    def is_spent(self) -> bool:
        if not self._follower or self._kept is not None:
            return False
        return self._follower.disk_use > _MAX_TRACE_BYTES // 2 or bool(self._monitor.activity.flaw)

    def start_engine(self, choice: str, give_up: Callable[[float], bool]) -> Any:
        # Silence means nothing unless the calls that opened the device were seen.
        if not self._follow().breadcrumbs.call:
            self._why_unwatched = self._why_unwatched or "the capture library sees no call"
        reply = self._call(give_up, in_child.start_engine, choice, self._driver)
        if isinstance(reply, EngineRecord):
            reply = replace(reply, watched=reply.watched and not self._why_unwatched)
        self._breaches_at_start = self._follow().breaches
        return reply

    def execute(self, case: Case, give_up: Callable[[float], bool]) -> Any:
        self._monitor.activity = Activity(breaches=self._breaches_at_start)
        self._breaches_at_start = []
        reply = super().execute(case, give_up)
        activity = self._follow(final=isinstance(reply, Died))
        if not isinstance(reply, Ran):
            return reply
        if reply.refused and not (activity.failed_launch or activity.breaches):
            return DeviceLimitError(reply.refused)
        reply.activity, reply.why_unwatched = activity, self._why_unwatched
        return reply

    def breadcrumbs(self) -> Breadcrumbs:
        return replace(self._follow().breadcrumbs, step=super().breadcrumbs().step)

    def _follow(self, *, final: bool = False) -> Activity:
        if self._follower:
            self._monitor.add(portions := self._follower.read(final))
            if self._kept is not None:
                self._kept += portions
        return self._monitor.activity
