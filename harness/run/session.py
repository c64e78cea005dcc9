"""`clproof run`: the suites under pytest, with clproof's own screen."""

import io
import os
import tempfile
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from importlib.metadata import version

import pytest

from clproof.engine.support.cache import cache_dir, share_driver_caches, unwritable
from clproof.engine.support.errors import DeviceError
from clproof.harness.core.budget import mebibytes, workers_within
from clproof.harness.core.errors import Exit, HarnessError, InputError
from clproof.harness.core.settings import Settings
from clproof.harness.core.suites import pytest_arguments
from clproof.harness.core.text import counted
from clproof.harness.reports import wording
from clproof.harness.reports.terminal import Screen
from clproof.harness.results.record import Selection
from clproof.harness.run import gateways
from clproof.harness.run.controller import Controller
from clproof.harness.run.order import Order
from clproof.harness.run.targets import Target
from clproof.kernels import OVERLAY_VARIABLE


def run_suites(settings: Settings, order: Order) -> Exit:
    """With arguments for pytest, the user is talking to it, and sees its output, not a bar."""
    screen, log = Screen(), io.StringIO()
    selection = order.selection or Selection()
    controller = Controller(settings, order)
    _greet(screen, controller, settings, order)

    # Options that are meant for the user's own tests must not change which of ours run.
    os.environ.pop("PYTEST_ADDOPTS", None)
    status: int = pytest.ExitCode.INTERRUPTED
    try:
        with ExitStack() as stack:
            if not selection.pytest_arguments:
                controller.on_progress = stack.enter_context(screen.progress())
                controller.on_confirmed = screen.confirmed
                stack.enter_context(redirect_stdout(log))
                stack.enter_context(redirect_stderr(log))
            status = _run_pytest(controller, selection)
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
    if len(controller.recorder.losses) >= len(controller.targets):
        raise DeviceError("\n".join(map(wording.lost, controller.recorder.losses)))
    within = " in this shard" * (selection.shard != (1, 1))
    if selection.keyword and status:
        raise InputError(f"no test{within} matches -k {selection.keyword!r}")
    raise InputError(f"no test{within} ran")


def _greet(screen: Screen, controller: Controller, settings: Settings, order: Order) -> None:
    untested, recorder = wording.untested(controller.problems), controller.recorder
    screen.say(f"{untested}clproof {version('clproof')} on {controller.devices}", "bold")
    for target in controller.targets if _is_farm(controller) else ():
        screen.say(f"  {target}: {_staff(target)}")
    for trouble in (*map(str, controller.problems), *map(wording.lost, recorder.losses)):
        screen.say(trouble, "yellow")
    facts = [f"profile {settings.profile}", f"seed {settings.seed}"]
    if not _is_farm(controller):
        facts.append(_staff(controller.targets[0]))
    if settings.stress:
        facts.append("stress")
    if settings.shard != (1, 1):
        facts.append("shard {}/{}".format(*settings.shard))
    if settings.budget is not None:
        facts.append(f"no test starts after {settings.budget:g} s")
    if earlier := recorder.resumed:
        done = sum(test.finished for test in earlier.tests)
        facts.append(f"resumed after {done:,} of {counted(earlier.planned, 'test')}")
    screen.say(", ".join(facts))
    for target in controller.targets:
        if not workers_within(target.memory, ample=False):
            screen.say(
                f"{target}: so little memory is free that even one worker exceeds "
                "the budget; only small cases run",
                "yellow",
            )
        elif workers_within(target.memory, ample=False) < (order.workers or 0):
            screen.say(f"{target}: the memory budget holds fewer workers than -n", "yellow")
    if trouble := _cache_trouble():
        screen.say(trouble, "yellow")
    for overlay in filter(None, dict.fromkeys(s.kernel_overlay for s in controller.targets)):
        screen.say(f"kernels in {overlay} replace clproof's own", "yellow")
    if os.environ.get(OVERLAY_VARIABLE) and not all(s.kernel_overlay for s in controller.targets):
        screen.say(f"{OVERLAY_VARIABLE} reaches a board only through //env:", "yellow")


def _staff(target: Target) -> str:
    return f"{counted(target.workers, 'worker')} in {mebibytes(target.memory)}"


def _is_farm(controller: Controller) -> bool:
    return len(controller.targets) > 1 or bool(controller.targets[0].remote)


def _run_pytest(controller: Controller, selection: Selection) -> int:
    if _is_farm(controller):
        # pytest warns if it finds xdist already imported.
        from clproof.harness.run.farm import Farm

        gateways.find_suites(selection.suites, selection.keyword)
        plugins = [controller, Farm(controller, selection)]
        return pytest.main(list(selection.pytest_arguments), plugins)
    workers = controller.targets[0].workers
    if workers > 1 and "PoCL" in controller.targets[0].device.version:
        share_driver_caches(workers)
    arguments = [
        *pytest_arguments(selection.suites, selection.keyword),
        f"--numprocesses={workers if workers > 1 else 0}",
        "--dist=worksteal",
        *selection.pytest_arguments,
    ]
    return pytest.main(arguments, [controller])


def _cache_trouble() -> str:
    try:
        cache_dir().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=cache_dir(), buffering=0) as file:
            file.write(b"x")
    except OSError as error:
        return unwritable(cache_dir(), error)
    return ""
