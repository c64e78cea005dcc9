"""The child's side of `process.Child`."""

import ctypes
import faulthandler
import os
import resource
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

_PR_SET_PDEATHSIG = 1


def live_as_child(serve: Callable[..., None]) -> None:
    """`serve` gets the connection, and then the descriptors that the parent shares."""
    channel, lifeline, *shared = map(int, sys.argv[1:])
    _hold_on_to(lifeline)
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    # Before the driver loads, since PoCL replaces signal handlers.
    faulthandler.enable(all_threads=False)
    with suppress(EOFError, ConnectionError):
        serve(Connection(channel), *shared)
    # Some drivers hang or crash in their exit handlers.
    os._exit(0)


def _hold_on_to(lifeline: int) -> None:
    def wait() -> None:
        os.read(lifeline, 1)
        # The group includes any linker that the driver has started.
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=wait, daemon=True).start()
    # The thread cannot run while a hung driver holds the interpreter's lock.
    die_with_parent()


def die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _call_functions(connection: Connection) -> None:
    while True:
        function = connection.recv()
        try:
            reply = function()
        except Exception as error:
            reply = error
        connection.send(reply)


if __name__ == "__main__":
    live_as_child(_call_functions)
