"""`clproof check`: is the device right on a user's model, and does the model survive halves?"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from clproof.engine.memory.storage import NATIVE, Layout, Precision
from clproof.engine.planning.options import Options
from clproof.engine.support.cache import anchored
from clproof.harness.cases.model import ModelCase
from clproof.harness.cases.sizing import require_fit
from clproof.harness.core.errors import Exit, InputError
from clproof.harness.core.settings import Settings
from clproof.harness.inputs.request import InputRequest
from clproof.harness.inputs.samples import Sample, Samples
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.prover import Prover
from clproof.harness.reports import wording
from clproof.harness.reports.terminal import Screen
from clproof.harness.results.known import known_defects
from clproof.harness.results.model_check import ModelRecord, amount
from clproof.harness.results.record import TestRecord, require_storable
from clproof.harness.run.order import Order
from clproof.harness.run.recorder import Recorder
from clproof.harness.run.targets import Target, examine
from clproof.harness.tasks.check_against import Original
from clproof.harness.tasks.check_device import DeviceRun, DeviceRuns, at_step, on_own_engine
from clproof.harness.tasks.check_halves import HalvesCheck
from clproof.harness.tasks.check_third_party import on_third_party
from clproof.reference import ModelError
from clproof.reference.graph import Graph
from clproof.reference.loading import load


@dataclass(frozen=True)
class Request:
    inputs: InputRequest
    precision: Precision = "fp32"
    layout: Layout = "buffer"
    max_drift: float | None = None
    against: Path | None = None
    edges: bool = True


def check(request: Request, settings: Settings) -> Exit:
    check = Check(request, settings)
    screen, target = check.screen, check.target
    models = filter(None, [request.inputs.model, request.against])
    recorder = Recorder(settings, Order(), [target], [*models, *map(anchored, check.samples.paths)])
    try:
        tests, files = check.run()
        results = recorder.begin({target.record.model: len(tests)})
        for test in tests:
            recorder.add(test, files)
    finally:
        recorder.end(interrupted=False, error="")
    screen.summary(results)
    return results.exit_status()


class Check:
    """Making one refuses all the bad input that shows without a run."""

    def __init__(self, request: Request, settings: Settings) -> None:
        path, precision, layout = request.inputs.model, request.precision, request.layout
        require_storable(str(path.absolute()), settings.out, str(request.against))
        self._request, self._settings, self.screen = request, settings, Screen()
        self._graph: Graph = load(path)
        self.samples = Samples(self._graph, request.inputs)
        self._original = request.against and Original(
            request.against, self._graph, self.samples.first, request.max_drift
        )
        if settings.engine and (layout != "buffer" or precision == NATIVE):
            raise InputError(
                "another engine chooses its own layout and arithmetic: leave out --layout, "
                "and give --precision fp32 or fp16"
            )
        self.target: Target = examine(
            settings.device, settings.timeout, settings.as_device, settings.engine, settings.via
        )
        options = Options(precision, layout)
        require_fit(path, self.samples.largest, self.target.device, options, judged=True)
        self.model = ModelRecord(
            str(path),
            precision,
            self.samples.described(),
            made_up=bool(self.samples.first.shapes),
            given=bool(self.samples.paths),
            max_drift=request.max_drift,
        )
        self._name = f"{path.name}[{precision}-{layout}]"

    def run(self) -> tuple[list[TestRecord], dict[str, dict[str, bytes]]]:
        """The device's test, and with `max_drift` the model's; and the findings' files."""
        device, engine, settings = self.target.device, self.target.engine, self._settings
        self._announce()
        record, started = TestRecord(f"check/{self._name}", model=self.model), time.monotonic()
        defects = [d for d in known_defects() if d.applies_to(device) and not engine]
        with Supervisor(device, settings.timeout, defects, engine=settings.engine) as supervisor:
            prover = Prover(supervisor, settings, record, "check")
            prover.on_confirmed = lambda name, found: self.screen.confirmed(
                name, found.failure.detail
            )
            self._run_samples(prover, supervisor)
        record.status = "failed" if record.findings else "passed"
        record.seconds = time.monotonic() - started
        if self.model.max_drift is None:
            return [record], prover.files
        gate = TestRecord(f"check/max-drift/{self._name}", message=self.model.breach)
        gate.status = "failed" if self.model.breach else "passed"
        return [record, gate], prover.files

    def _announce(self) -> None:
        target, request = self.target, self._request
        how = request.precision + ("" if target.engine else f", layout {request.layout}")
        untested = wording.untested(target.problems)
        tested = wording.tested(str(target.device), target.engine)
        self.screen.say(f"{untested}checking {self.model.path} in {how}, on {tested}", "bold")
        for problem in target.problems:
            self.screen.say(str(problem), "yellow")
        for line in self.model.inputs:
            self.screen.say(line)

    def _run_samples(self, prover: Prover, supervisor: Supervisor) -> None:
        request, model, most = self._request, self.model, self.target.device.max_allocation
        runs, halves = DeviceRuns(), HalvesCheck(self._graph, model)
        total = len(self.samples) + sum(1 for _ in self.samples.edges(most) if request.edges)
        done = 0
        with self.screen.bar() as show:

            def progress(text: str) -> None:
                show(done, total, f"samples; now {text}")

            supervisor.on_step = lambda step: progress(at_step(step))
            for done, sample in enumerate(self.samples.all(most, request.edges)):
                self.screen.say(f"sample {done + 1:,} of {total:,}: {sample.name}")
                try:
                    # A device that has failed would only show its fault again.
                    run = None if prover.record.findings else self._on_device(prover, sample)
                except ModelError as error:
                    if not sample.edge:
                        raise self.samples.explained(error, sample) from None
                    model.gaps.append(f"not exercised: {sample.name}, which is invalid: {error}")
                    continue
                runs.add(sample, run)
                record = halves.add(sample, run, progress)
                if self._original and not sample.edge:
                    progress("the original")
                    record.from_original = self._original.add(sample, halves.outputs)
            if self._original:
                progress("the original's layers")
                model.against = self._original.compared()
        halves.conclude()
        runs.conclude(model, prover.record)
        if model.made_up:
            edges = "" if request.edges else ", nor edge inputs (--no-edges)"
            model.gaps.append(
                f"not exercised: real values of the made-up inputs{edges}. If they are larger than "
                "about 1, as pixels up to 255 are, more may overflow; give --input"
            )
        if prover.record.findings and model.max_drift is not None:
            model.gaps.append("not judged: --max-drift, since the device is wrong")
            model.max_drift = None
        model.breach = _breach(model)

    def _on_device(self, prover: Prover, sample: Sample) -> DeviceRun:
        request, record, engine = self._request, prover.record, self.target.engine
        path = str(request.inputs.model.absolute())
        case = ModelCase(path, sample.feeds, request.precision, request.layout)
        runner: Callable[[Prover, ModelCase], DeviceRun] = (
            partial(on_third_party, engine=engine) if engine else on_own_engine
        )
        cases = record.cases
        run = runner(prover, case)
        if record.cases == cases:
            raise ModelError(prover.first_refusal or record.notes[0])
        return run


def _breach(model: ModelRecord) -> str:
    """A drift that could not be measured is not within the limit."""
    if (limit := model.max_drift) is None:
        return ""
    drifts = [(s.drift or 0.0, f"on {s.name}, an output drifts") for s in model.samples]
    drifts += [
        (s.from_original or 0.0, f"on {s.name}, an output drifts from the original's")
        for s in model.samples
    ]
    drift, what = max(drifts, key=lambda pair: pair[0])
    if drift > limit:
        return f"{what} by {amount(drift)}, past --max-drift {limit:g}"
    # What is NaN with and without the device does not drift.
    unsound = {h.sample for h in model.hazards if (h.kind, h.gravity) == ("own types", "fails")}
    ordinary = [sample for sample in model.samples if not sample.edge or sample.name in unsound]
    unknown = [
        s for s in ordinary if s.drift is None or (model.against and s.from_original is None)
    ]
    if unknown:
        return f"--max-drift is not met, as no drift could be measured on {unknown[0].name}"
    return ""
