"""`clproof check`: judge each step of a user's model."""

import time
from collections.abc import Sequence
from pathlib import Path

from clproof.engine.memory.storage import NATIVE, Layout, Precision
from clproof.engine.planning.options import Options
from clproof.engine.support.cache import anchored
from clproof.harness.cases.feeds import request_feeds
from clproof.harness.cases.graph import listed
from clproof.harness.cases.model import ModelCase
from clproof.harness.cases.sizing import require_fit
from clproof.harness.core.errors import Exit, InputError
from clproof.harness.core.settings import Settings
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.prover import Prover
from clproof.harness.reports import wording
from clproof.harness.reports.model_steps import show_steps
from clproof.harness.reports.terminal import Screen
from clproof.harness.results.known import known_defects
from clproof.harness.results.record import TestRecord, require_storable
from clproof.harness.run.models import check_model
from clproof.harness.run.order import Order
from clproof.harness.run.recorder import Recorder
from clproof.harness.run.targets import examine
from clproof.harness.tasks.check_third_party import ThirdPartyCheck


def check(
    path: Path,
    shapes: Sequence[str],
    files: Sequence[str],
    precision: Precision,
    layout: Layout,
    settings: Settings,
) -> Exit:
    require_storable(str(path.absolute()), settings.out)
    wanted, screen = request_feeds(path, shapes, files), Screen()
    if settings.engine and (layout != "buffer" or precision == NATIVE):
        raise InputError(
            "another engine chooses its own layout and arithmetic: leave out --layout, "
            "and give --precision fp32 or fp16"
        )
    target = examine(
        settings.device, settings.timeout, settings.as_device, settings.engine, settings.via
    )
    device, engine = target.device, target.engine
    require_fit(path, wanted, device, Options(precision, layout), judged=True)
    feeds = wanted.made_up(device.max_allocation)

    untested = wording.untested(target.problems)
    how, tested = (
        f"{precision}{'' if engine else f', layout {layout}'}",
        wording.tested(str(device), engine),
    )
    screen.say(f"{untested}checking {path} in {how}, on {tested}", "bold")
    for problem in target.problems:
        screen.say(str(problem), "yellow")
    if invented := {name: feeds[name] for name in wanted.shapes}:
        screen.say(f"made up, since no --input gave them: {listed(invented)}")

    # Both a name and a path may hold "=".
    arrays = [item.split("=", n)[-1] for item in files for n in range(item.count("=") + 1)]
    recorder = Recorder(settings, Order(), [target], [path, *map(anchored, arrays)])
    record = TestRecord(f"check/{path.name}[{precision}-{layout}]")
    defects = [d for d in known_defects() if d.applies_to(device) and not engine]
    case, started = ModelCase(str(path.absolute()), feeds, precision, layout), time.monotonic()
    try:
        with Supervisor(device, settings.timeout, defects, engine=settings.engine) as supervisor:
            prover = Prover(supervisor, settings, record, "check")
            prover.on_confirmed = lambda name, found: screen.confirmed(name, found.failure.detail)
            judgement = None if engine else check_model(prover, case)
            if engine:
                ThirdPartyCheck(prover, case, engine).show(screen)
        if not record.cases:
            raise InputError(record.notes[0])
        if not (record.judged or record.findings):
            raise InputError("nothing could be judged: no step on the device has a bounded result")
        record.status = "failed" if record.findings else "passed"
        record.seconds = time.monotonic() - started
        results = recorder.begin({target.record.model: 1})
        recorder.add(record, prover.files)
    finally:
        recorder.end(interrupted=False, error="")
    if judgement:
        show_steps(screen, judgement, precision)
    screen.summary(results)
    return results.exit_status()
