"""`clproof run`: the suites under pytest, with clproof's own screen."""

import io
import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from importlib.metadata import version
from pathlib import Path

import pytest

from clproof.engine.cache import cache_dir, unwritable
from clproof.harness import wording
from clproof.harness.controller import Controller
from clproof.harness.errors import Exit, HarnessError, InputError
from clproof.harness.screen import Screen
from clproof.harness.settings import Settings
from clproof.harness.suites import REGRESSIONS, suite_paths
from clproof.kernels import OVERLAY_VARIABLE


def run_suites(
    settings: Settings, suites: Sequence[str], keyword: str, workers: int, extra: Sequence[str]
) -> Exit:
    """With `extra` arguments, the user is talking to pytest, and sees its output, not a bar."""
    screen, log = Screen(), io.StringIO()
    overlay = os.environ.get(OVERLAY_VARIABLE)
    if overlay and not Path(overlay).is_dir():
        raise InputError(f"{OVERLAY_VARIABLE} names {overlay}, which is not a folder")
    controller = Controller(settings)
    untested = wording.untested(controller.problems)
    screen.say(f"{untested}clproof {version('clproof')} on {controller.device}", "bold")
    for problem in controller.problems:
        screen.say(str(problem), "yellow")
    screen.say(f"profile {settings.profile}, seed {settings.seed}")
    if trouble := _cache_trouble():
        screen.say(trouble, "yellow")
    if overlay:
        screen.say(f"kernels in {overlay} replace clproof's own", "yellow")

    # Options that are meant for the user's own tests must not change which of ours run.
    os.environ.pop("PYTEST_ADDOPTS", None)
    status: int = pytest.ExitCode.INTERRUPTED
    try:
        with ExitStack() as stack:
            if not extra:
                controller.on_progress = stack.enter_context(screen.progress())
                stack.enter_context(redirect_stdout(log))
                stack.enter_context(redirect_stderr(log))
            status = pytest.main([*_arguments(suites, keyword, workers), *extra], [controller])
    except KeyboardInterrupt:
        pass
    finally:
        controller.finish(interrupted=status == pytest.ExitCode.INTERRUPTED)

    if results := controller.recorder.results:
        screen.summary(results)
        return results.exit_status()
    if controller.errors:
        raise HarnessError("\n".join(controller.errors))
    if status == pytest.ExitCode.INTERRUPTED:
        return Exit.INTERRUPTED
    if status == pytest.ExitCode.USAGE_ERROR:
        cause = log.getvalue().partition("ERROR:")[2].strip() or "see above"
        raise InputError(f"pytest refused its arguments: {cause}")
    raise InputError(f"no test matches -k {keyword!r}" if keyword and status else "no test ran")


def _cache_trouble() -> str:
    try:
        cache_dir().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=cache_dir(), buffering=0) as file:
            file.write(b"x")
    except OSError as error:
        return unwritable(cache_dir(), error)
    return ""


def _arguments(suites: Sequence[str], keyword: str, workers: int) -> list[str]:
    paths = suite_paths()
    root = paths[REGRESSIONS].parent
    return [
        *(str(paths[suite]) for suite in dict.fromkeys(suites or paths)),
        f"--config-file={Path(__file__).with_name('pytest.ini')}",
        f"--rootdir={root}",
        f"--confcutdir={root}",
        f"--numprocesses={workers if workers > 1 else 0}",
        "--dist=worksteal",
        *(["-k", keyword] if keyword else []),
    ]
