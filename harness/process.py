"""A child that runs cases, and leaves a trail of what it is doing."""

import mmap
import tempfile
from collections.abc import Mapping

from clproof.engine.process import Child
from clproof.harness import trail


class TrailedChild(Child):
    def __init__(self, environment: Mapping[str, str]) -> None:
        with tempfile.TemporaryFile() as shared:
            shared.truncate(trail.SIZE)
            self._trail = mmap.mmap(shared.fileno(), trail.SIZE)
            super().__init__(environment, "clproof.harness.child", [shared.fileno()])
        self._resources.enter_context(self._trail)

    def trail(self) -> trail.Trail:
        return trail.read_trail(self._trail)
