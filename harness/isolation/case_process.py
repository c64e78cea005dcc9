"""A child that runs cases, and leaves breadcrumbs of what it is doing."""

import mmap
import os
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from clproof.engine.devices.device import Listing
from clproof.engine.support.cache import is_full, require_scratch
from clproof.engine.support.child_process import Child, Died
from clproof.engine.support.errors import DeviceError
from clproof.engine.support.fork_server import Template
from clproof.harness.core import breadcrumbs
from clproof.harness.core.case import Case
from clproof.harness.isolation import in_child

_PRELOADED = "clproof.harness.preloaded"


class CaseProcess(Child):
    """Those with one number for `layout` share their address layout. With None it is spawned."""

    def __init__(self, environment: Mapping[str, str], *, layout: int | None = 0) -> None:
        require_scratch()
        self._folders = [tempfile.gettempdir(), {**os.environ, **environment}.get("POCL_CACHE_DIR")]
        with tempfile.TemporaryFile(buffering=0) as shared:
            # On a full disk, a write into a hole of a mapped file is a SIGBUS.
            shared.write(bytes(breadcrumbs.SIZE))
            self._breadcrumbs = mmap.mmap(shared.fileno(), breadcrumbs.SIZE)
            template = None if layout is None else Template(_PRELOADED, layout)
            super().__init__(environment, [shared.fileno()], template)
            self._shared = shared.fileno()
        self._has_agent = False
        self._resources.enter_context(self._breadcrumbs)

    def open_device(self, listing: Listing | str, give_up: Callable[[float], bool]) -> Any:
        reply = self._call(give_up, in_child.open_device, listing, self._shared)
        self._has_agent = isinstance(reply, Listing) and bool(reply.via)
        return reply

    def execute(self, case: Case, give_up: Callable[[float], bool]) -> Any:
        return self._call(give_up, in_child.execute, case)

    def _call(self, give_up: Callable[[float], bool], *work: Any) -> Any:
        """A compiler fails or aborts on a full disk, which must not pass for a driver's fault."""
        reply = self.ask(partial(in_child.attempt, *work), give_up)
        if isinstance(reply, Died | Exception):
            for folder in filter(is_full, filter(None, self._folders)):
                raise DeviceError(
                    f"the driver failed while the disk of {folder} was full. "
                    "Make room; TMPDIR and CLPROOF_CACHE_DIR move its files."
                )
        return reply

    def resident_bytes(self) -> int:
        """With its agent's. Only between requests."""
        there = self._has_agent and self.ask(in_child.drivers_resident_bytes, lambda waited: False)
        return super().resident_bytes() + (there if isinstance(there, int) else 0)

    def breadcrumbs(self) -> breadcrumbs.Breadcrumbs:
        return breadcrumbs.read_breadcrumbs(self._breadcrumbs)
