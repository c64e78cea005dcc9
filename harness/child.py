"""The process that owns the device. It runs the cases that its parent sends, one at a time."""

import contextlib
import ctypes
import faulthandler
import os
import resource
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from clproof.engine.errors import DeviceError, DeviceLimitError, DriverError, HandleError
from clproof.engine.runtime import Runtime
from clproof.harness.case import Rig
from clproof.harness.errors import HarnessError
from clproof.harness.trail import TrailWriter
from clproof.kernels import OVERLAY_VARIABLE

_PR_SET_PDEATHSIG = 1


def serve(connection: Connection, trail: TrailWriter) -> None:
    """The first message is the device's listing."""
    runtime = _attempt(Runtime, connection.recv())
    if isinstance(runtime, Exception):
        connection.send(runtime)
        return
    if "PoCL" in runtime.device.version:
        _leave_working_directory()
    runtime.driver.watcher = trail.watch
    connection.send(runtime.device)
    while True:
        case = connection.recv()
        trail.restart()
        connection.send(_attempt(case.execute, Rig(runtime, trail.mark)))


def _leave_working_directory() -> None:
    """When PoCL's compiler aborts, it leaves a file there."""
    for name in (OVERLAY_VARIABLE, "CLPROOF_CACHE_DIR"):
        if os.environ.get(name):
            os.environ[name] = str(Path(os.environ[name]).absolute())
    if (folder := Path(os.environ["POCL_CACHE_DIR"])).is_absolute():
        with contextlib.suppress(OSError):
            os.chdir(folder)


def _attempt(work: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return work(*arguments)
    except (DeviceError, DeviceLimitError, DriverError, HandleError) as error:
        return error
    except Exception:
        return HarnessError(traceback.format_exc())


def _die_with_parent(lifeline: int) -> None:
    def wait() -> None:
        os.read(lifeline, 1)
        # The group includes any linker that the driver has started.
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=wait, daemon=True).start()
    # The thread cannot run while a hung driver holds the interpreter's lock.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def main() -> None:
    channel, lifeline, trail = map(int, sys.argv[1:])
    _die_with_parent(lifeline)
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    # Before the driver loads, since PoCL replaces signal handlers.
    faulthandler.enable(all_threads=False)
    with contextlib.suppress(EOFError, ConnectionError):
        serve(Connection(channel), TrailWriter(trail))
    # Some drivers hang or crash in their exit handlers.
    os._exit(0)


if __name__ == "__main__":
    main()
