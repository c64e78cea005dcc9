"""New processes in milliseconds: forks of a server that has imported modules, but loads no driver.

The server forks a keeper, and the keeper the process. It tells of that one's end and kills it when
its caller has gone, so the server knows of no process, and can be replaced at any time.
"""

import atexit
import fcntl
import gc
import importlib
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import NamedTuple, NoReturn

_MAIN = f"from {__name__} import serve; serve()"
# Only drivers, their loader and clproof's functions read these. Any other variable may have been
# read as the server started, so another value gets another server.
_READ_LATE = ("CLPROOF_", "POCL_", "OCL_", "OCLGRIND_", "OPENCL_", "PYTEST_CURRENT_TEST")
_LIMITS = [getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")]
_START_SECONDS = 60
_MAX_DESCRIPTORS = 16


class Template(NamedTuple):
    """What a server imports. Forks share their server's address layout; each `layout` has one."""

    module: str
    layout: int = 0


class _Started(NamedTuple):
    pid: int


class Fork:
    """As much of `subprocess.Popen` as a child's parent needs."""

    def __init__(self, pid: int, keeper: Connection) -> None:
        self.pid, self._keeper = pid, keeper
        self.returncode: int | None = None

    def poll(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout: float) -> int:
        if self.returncode is None:
            if not self._keeper.poll(timeout):
                raise subprocess.TimeoutExpired(_MAIN, timeout)
            # It does not outlive a keeper that was killed.
            self.returncode = -signal.SIGKILL
            with self._keeper, suppress(EOFError, OSError):
                self.returncode = self._keeper.recv()
        return self.returncode


class _Server:
    def __init__(self, module: str, environment: Mapping[str, str], inherited: object) -> None:
        self.inherited = inherited
        self.requests, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _MAIN, str(theirs.fileno()), module],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                # numpy's import would start threads, and a fork copies the locks that they hold.
                env={**environment, "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,
            )

    def stop(self) -> None:
        self.requests.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self._process.kill()
        self._process.wait()


_servers: dict[Template, _Server] = {}
_lock = threading.Lock()


def fork(
    main: Callable[[], object],
    template: Template,
    environment: Mapping[str, str],
    descriptors: Mapping[int, int],
) -> Fork | None:
    """Run `main` in a session of its own, with each of `descriptors` under the number of its key.

    None if the process must be spawned: a preloaded library may be a driver or watch one, other
    systems' libraries do not survive a fork, and a spawned process tells why it cannot start.
    """
    if sys.platform != "linux" or environment.get("LD_PRELOAD"):
        return None
    early = {item for item in environment.items() if not item[0].startswith(_READ_LATE)}
    limits = map(resource.getrlimit, _LIMITS)
    inherited = (early, *limits, os.sched_getaffinity(0))
    keeper, theirs = Pipe()
    with suppress(EOFError, OSError), theirs, _lock:
        if any(server.inherited != inherited for server in _servers.values()):
            _stop_servers()
        if template not in _servers:
            _servers[template] = _Server(template.module, environment, inherited)
        folder = os.open(".", os.O_PATH)
        try:
            passed = [theirs.fileno(), folder, *descriptors.values()]
            socket.send_fds(_servers[template].requests, [b"."], passed)
        finally:
            os.close(folder)
        theirs.close()
        keeper.send((main, dict(environment), list(descriptors)))
        if keeper.poll(_START_SECONDS) and isinstance(started := keeper.recv(), _Started):
            return Fork(started.pid, keeper)
    keeper.close()
    with _lock:
        _stop_servers()
    return None


@atexit.register
def _stop_servers() -> None:
    while _servers:
        _servers.popitem()[1].stop()


def _forget_servers() -> None:
    """They are the parent's, and must see the end of their requests when that one ends."""
    global _lock
    _lock = threading.Lock()
    while _servers:
        _servers.popitem()[1].requests.close()


os.register_at_fork(after_in_child=_forget_servers)


def serve() -> None:
    """The server's life."""
    requests, before = socket.socket(fileno=int(sys.argv[1])), dict(os.environ)
    importlib.import_module(sys.argv[2])
    set_by_imports = dict(os.environ.items() - before.items())
    # A collection in a fork would copy every page that holds an object.
    gc.freeze()
    while True:
        passed = socket.recv_fds(requests, 1, _MAX_DESCRIPTORS)[1]
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        if not passed:
            os._exit(0)
        if not os.fork():
            requests.close()
            return _keep(Connection(passed[0]), passed[1], passed[2:], set_by_imports)
        for descriptor in passed:
            os.close(descriptor)


def _keep(
    caller: Connection, folder: int, passed: Sequence[int], variables: dict[str, str]
) -> None:
    main, environment, numbers = caller.recv()
    if not (pid := os.fork()):
        os.setsid()
        os.fchdir(folder)
        os.close(folder)
        # Only now is there a group to kill.
        with caller:
            caller.send(_Started(os.getpid()))
        _renumber(passed, numbers)
        os.environ.clear()
        os.environ.update(environment | variables)
        importlib.invalidate_caches()
        main()
        return
    for descriptor in passed:
        os.close(descriptor)
    _wait(pid, caller)


def _renumber(passed: Sequence[int], numbers: Sequence[int]) -> None:
    clear = [fcntl.fcntl(each, fcntl.F_DUPFD, max(numbers) + 1) for each in passed]
    for descriptor in passed:
        os.close(descriptor)
    for descriptor, number in zip(clear, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)


def _wait(pid: int, caller: Connection) -> NoReturn:
    def wait_for_caller() -> None:
        select.select([caller], [], [])
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)

    threading.Thread(target=wait_for_caller, daemon=True).start()
    with suppress(OSError):
        caller.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)
