"""Child processes that call the functions that they are sent.

A crash or a hang there is an ordinary reply here.
"""

import ctypes
import faulthandler
import mmap
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

from clproof.engine.support.fork_server import Fork, Template, fork

_POLL_SECONDS = 0.25
_OUTPUT_KEPT = 4000
_PR_SET_PDEATHSIG = 1
_MAIN = f"from {__name__} import serve; serve()"


@dataclass(frozen=True)
class Died:
    """`how` is a signal's name, or an exit status in words."""

    how: str


@dataclass(frozen=True)
class Hung:
    seconds: float


class Child:
    """A process of its own: a fork of this one would hang in most drivers.

    It inherits the `shared` descriptors under their numbers here. With a `template`, it is
    forked from a server, which pays where children are often replaced.
    """

    def __init__(
        self,
        environment: Mapping[str, str],
        shared: Sequence[int] = (),
        template: Template | None = None,
    ) -> None:
        self._resources = ExitStack()
        self._output = self._resources.enter_context(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
        self._output_start = 0
        self._connection, theirs = multiprocessing.Pipe()
        self._resources.callback(self._connection.close)
        their_lifeline, lifeline = os.pipe()
        self._resources.callback(os.close, lifeline)
        environment = {**os.environ, "TMPDIR": tempfile.gettempdir(), **environment}
        with theirs, os.fdopen(their_lifeline):
            descriptors = (theirs.fileno(), their_lifeline, *shared)
            output = dict.fromkeys((1, 2), self._output.fileno())
            main, numbered = partial(_live, *descriptors[:2]), {n: n for n in descriptors} | output
            forked = fork(main, template, environment, numbered) if template else None
            self._process = forked or subprocess.Popen(
                [sys.executable, "-P", "-c", _MAIN, *map(str, descriptors[:2])],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=descriptors,
                env=environment,
                # Ctrl-C must reach only the parent, or it would look like a crash.
                start_new_session=True,
            )

    def ask(self, request: Callable[[], object], give_up: Callable[[float], bool]) -> Any:
        """What `request` returns or raises there; `Died`; or `Hung`, once `give_up` says so of the
        seconds waited."""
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


def serve() -> None:
    _live(*map(int, sys.argv[1:]))


def _live(channel: int, lifeline: int) -> None:
    def wait_for_parent() -> None:
        os.read(lifeline, 1)
        # The group includes any linker that the driver has started.
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=wait_for_parent, daemon=True).start()
    # That thread cannot run while a hung driver holds the interpreter's lock.
    _die_with_parent()
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    # Before the driver loads, since PoCL replaces signal handlers.
    faulthandler.enable(all_threads=False)
    connection = Connection(channel)
    with suppress(EOFError, ConnectionError):
        while True:
            _answer(connection.recv(), connection)
    # Some drivers hang or crash in their exit handlers.
    os._exit(0)


def in_forks(requests: Sequence[Callable[[], object]]) -> list[Any]:
    """For a child that has loaded no driver: each request in a copy of it, all at the same time.

    That saves the second which a new child takes to import onnx. The replies are as `ask`'s.
    """

    def answer_once(request: Callable[[], object], sender: Connection) -> None:
        _die_with_parent()
        _answer(request, sender)
        os._exit(0)

    context, running = multiprocessing.get_context("fork"), []
    for request in requests:
        receiver, sender = context.Pipe(duplex=False)
        with sender:
            (process := context.Process(target=answer_once, args=(request, sender))).start()
        running.append((process, receiver))
    replies = []
    for process, receiver in running:
        with receiver:
            try:
                replies.append(receiver.recv())
            except (EOFError, OSError):
                process.join()
                replies.append(Died(ending(process.exitcode)))
        process.join()
    return replies


def _answer(request: Callable[[], object], connection: Connection) -> None:
    try:
        reply = request()
    except Exception as error:
        reply = error
    connection.send(reply)


def _die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * mmap.PAGESIZE


def kill_group(process: "subprocess.Popen[bytes] | Fork", patience: float) -> None:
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
