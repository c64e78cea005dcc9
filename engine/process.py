"""Child processes."""

import os
import signal
import subprocess
from contextlib import suppress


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
