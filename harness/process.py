"""The parent's side of one child process. A crash or a hang there is an ordinary reply here."""

import mmap
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from typing import Any

from clproof.engine.process import ending, kill_group
from clproof.harness import trail

_POLL_SECONDS = 0.25
_OUTPUT_KEPT = 4000


@dataclass(frozen=True)
class Died:
    """`how` is a signal's name, or an exit status in words."""

    how: str


@dataclass(frozen=True)
class Hung:
    seconds: float


class Child:
    """A spawned process: a forked one would hang in most drivers."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._resources = ExitStack()
        self._output = self._resources.enter_context(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
        self._output_start = 0
        self._connection, theirs = Pipe()
        self._resources.callback(self._connection.close)
        their_lifeline, lifeline = os.pipe()
        self._resources.callback(os.close, lifeline)
        with theirs, tempfile.TemporaryFile() as shared, os.fdopen(their_lifeline):
            shared.truncate(trail.SIZE)
            self._trail = self._resources.enter_context(mmap.mmap(shared.fileno(), trail.SIZE))
            descriptors = (theirs.fileno(), their_lifeline, shared.fileno())
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "clproof.harness.child", *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=descriptors,
                env={**os.environ, **environment},
                # Ctrl-C must reach only the parent, or it would look like a crash.
                start_new_session=True,
            )

    def ask(self, request: object, give_up: Callable[[float], bool]) -> Any:
        """The child's reply, `Died`, or `Hung` once `give_up` says so of the seconds waited."""
        self._output_start = os.fstat(self._output.fileno()).st_size
        started = time.monotonic()
        try:
            self._connection.send(request)
            while not self._connection.poll(_POLL_SECONDS):
                if self._process.poll() is not None:
                    raise EOFError
                if give_up(waited := time.monotonic() - started):
                    return Hung(waited)
            return self._connection.recv()
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
            return Died(ending(self._process.returncode))

    def trail(self) -> trail.Trail:
        return trail.read_trail(self._trail)

    def output(self) -> str:
        """The end of what the child has printed since the last request."""
        end = os.fstat(self._output.fileno()).st_size
        start = max(self._output_start, end - _OUTPUT_KEPT)
        return os.pread(self._output.fileno(), end - start, start).decode(errors="replace").strip()

    def stop(self) -> None:
        kill_group(self._process, 30)
        self._resources.close()
