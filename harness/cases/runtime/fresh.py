"""Fresh processes, which stand for the runs of a user's program.

Importing onnx takes a second. So one child, which never loads a driver, imports it once and forks.
"""

import atexit
import multiprocessing
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing.connection import Connection
from typing import Any

from clproof.engine.child import die_with_parent
from clproof.engine.errors import DeviceLimitError, DriverError
from clproof.engine.process import Child, Died, ending
from clproof.harness.errors import HarnessError


@dataclass(frozen=True)
class Job:
    """A variable that is None is unset."""

    function: Callable[[], Any]
    environment: Mapping[str, str | None]


@dataclass(frozen=True)
class Raised:
    text: str


def side_by_side(jobs: Sequence[Job]) -> list[Any]:
    """For each job, what it returns, `Raised`, `Died`, or an error that is the device's."""
    # The case's own timeout ends a hang, and these processes with it.
    replies = _template().ask(partial(_fork_each, jobs), lambda waited: False)
    if not isinstance(replies, list):
        output = _template().output()
        _template().stop()
        _template.cache_clear()
        raise HarnessError(f"no fresh process could be started: {replies!r}\n{output}")
    return replies


@cache
def _template() -> Child:
    return Child({})


def _fork_each(jobs: Sequence[Job]) -> list[Any]:
    context, running = multiprocessing.get_context("fork"), []
    for job in jobs:
        receiver, sender = context.Pipe(duplex=False)
        with sender:
            (process := context.Process(target=_work, args=(job, sender))).start()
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


def _work(job: Job, sender: Connection) -> None:
    die_with_parent()
    for name, value in job.environment.items():
        os.environ.pop(name, None)
        if value is not None:
            os.environ[name] = value
    # Python has already read these two variables.
    sys.path[:0] = filter(None, (job.environment.get("PYTHONPATH") or "").split(os.pathsep))
    tempfile.tempdir = None
    try:
        reply = job.function()
    except (DeviceLimitError, DriverError) as error:
        reply = error
    except Exception:
        reply = Raised(traceback.format_exc(-3))
    # As at the end of a program. One of these seals the driver's cache.
    atexit._run_exitfuncs()
    sender.send(reply)
    # Some drivers hang or crash in their own exit handlers.
    os._exit(0)
