"""Fresh processes, which stand for the runs of a user's program."""

import atexit
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from clproof.engine.opencl.layers import inheriting
from clproof.engine.support.child_process import Child, in_forks
from clproof.engine.support.errors import DeviceLimitError, DriverError
from clproof.harness.core.errors import HarnessError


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
    requests = [inheriting(partial(_as_a_program, job)) for job in jobs]
    replies = _template().ask(partial(in_forks, requests), lambda waited: False)
    if not isinstance(replies, list):
        output = _template().output()
        _template().stop()
        _template.cache_clear()
        raise HarnessError(f"no fresh process could be started: {replies!r}\n{output}")
    return replies


@cache
def _template() -> Child:
    return Child({})


def _as_a_program(job: Job) -> Any:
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
    return reply
