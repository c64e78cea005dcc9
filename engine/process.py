"""The parent's side of one child process. A crash or a hang there is an ordinary reply here."""

import mmap
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Self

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
    """A spawned process: a forked one would hang in most drivers.

    With the default `module`, a request is a function, and the reply is what it returns or raises.
    """

    def __init__(
        self,
        environment: Mapping[str, str],
        module: str = "clproof.engine.child",
        shared: Sequence[int] = (),
    ) -> None:
        self._resources = ExitStack()
        self._output = self._resources.enter_context(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
        self._output_start = 0
        self._connection, theirs = Pipe()
        self._resources.callback(self._connection.close)
        their_lifeline, lifeline = os.pipe()
        self._resources.callback(os.close, lifeline)
        with theirs, os.fdopen(their_lifeline):
            descriptors = (theirs.fileno(), their_lifeline, *shared)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=descriptors,
                env={**os.environ, "TMPDIR": tempfile.gettempdir(), **environment},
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

    def output(self) -> str:
        """The end of what the child has printed since the last request."""
        end = os.fstat(self._output.fileno()).st_size
        start = max(self._output_start, end - _OUTPUT_KEPT)
        return os.pread(self._output.fileno(), end - start, start).decode(errors="replace").strip()

    def resident_bytes(self) -> int:
        """0 where the system does not tell."""
        with suppress(OSError):
            return resident_bytes(self._process.pid)
        return 0

    def stop(self) -> None:
        kill_group(self._process, 30)
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * mmap.PAGESIZE


def kill_group(process: "subprocess.Popen[bytes]", patience: float) -> None:
    """The group includes any linker that a driver has started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    # A process that is stuck inside a kernel driver may not die at once.
    with suppress(subprocess.TimeoutExpired):
        process.wait(patience)


def ending(status: int | None) -> str:
    if status is None:
        return "closed pipe"
    with suppress(ValueError):
        return signal.Signals(-status).name
    return f"exit status {status}"
