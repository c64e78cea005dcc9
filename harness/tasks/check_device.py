"""`clproof check`: what the device did with each sample, and what all of them leave unjudged."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from clproof.engine.planning.planner import ON_SHAPES
from clproof.engine.planning.stage import STEERS
from clproof.harness.cases.model import ModelCase
from clproof.harness.core.errors import InputError
from clproof.harness.core.text import counted
from clproof.harness.inputs.samples import Sample
from clproof.harness.prover import Prover
from clproof.harness.results.model_check import UNBOUNDED, ModelRecord, Step
from clproof.harness.results.record import TestRecord
from clproof.harness.run.models import check_model, drift_by_step
from clproof.reference.shapes import Array


@dataclass
class DeviceRun:
    """After a crash or a hang it is empty."""

    steps: list[Step] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    outputs: Mapping[str, Array] = field(default_factory=dict)
    due: Mapping[str, Array] = field(default_factory=dict)
    """Of a model that draws random numbers: the reference's outputs with those of this run."""
    drifts: dict[str, float] = field(default_factory=dict)

    @property
    def wrong(self) -> bool:
        return any(step.wrong for step in self.steps)


def at_step(step: int) -> str:
    """From the supervisor's count."""
    return f"the device, step {step + 1:,}" if step >= 0 else "building kernels"


def on_own_engine(prover: Prover, case: ModelCase) -> DeviceRun:
    if not (judgement := check_model(prover, case)):
        return DeviceRun()
    places = list(_places(judgement.steps))
    places += [f"{counted(judgement.folded, 'op')} folded into constants"] * bool(judgement.folded)
    return DeviceRun(judgement.steps, places, judgement.outputs, judgement.due)


def _places(steps: Sequence[Step]) -> Iterator[str]:
    totals = Counter((step.where, step.why) for step in steps for _ in step.ops)
    for (where, why), total in sorted(totals.items()):
        own = (step for step in steps if (step.where, step.why) == (where, why))
        place = "on the host" if where == "host" else f"on the device, in {where}s"
        yield f"{counted(total, 'op')} {place}" + f" ({_ops(own)}): {why}" * bool(why)


def _ops(steps: Iterable[Step]) -> str:
    return ", ".join(sorted({op for step in steps for op in step.ops}))


class DeviceRuns:
    """Only the run that went worst is kept."""

    def __init__(self) -> None:
        self._worst: tuple[Sample, DeviceRun] | None = None
        self._unjudged: dict[str, Step] = {}
        self._elsewhere: dict[str, Step] = {}
        self._blank: dict[tuple[str, tuple[str, ...]], bool] = {}
        self._skipped = 0

    def add(self, sample: Sample, run: DeviceRun | None) -> None:
        if run is None:
            self._skipped += 1
            return
        self._worst = max(filter(None, [self._worst, (sample, run)]), key=_badness)
        for step in run.steps:
            if not step.ops or step.why in (ON_SHAPES, STEERS):
                continue
            if step.where in ("host", "-"):
                self._elsewhere[step.name] = step
                continue
            if step.unjudged:
                self._unjudged[step.name] = step
            key = step.name, step.ops
            self._blank[key] = step.blank and self._blank.get(key, True)

    def conclude(self, model: ModelRecord, record: TestRecord) -> None:
        if not (self._worst and (record.judged or record.findings)):
            raise InputError("nothing could be judged: no step on the device has a bounded result")
        sample, run = self._worst
        model.shown, model.steps, model.places = sample.name, run.steps, run.places
        model.drifts, record.drift = run.drifts, drift_by_step(run.steps)
        model.gaps[:0] = self._gaps(record)

    def _gaps(self, record: TestRecord) -> Iterator[str]:
        if self._skipped:
            yield f"not judged: {counted(self._skipped, 'sample')} after the first with a finding"
        if record.unjudged:
            ops = f", in {own}" if (own := _ops(self._unjudged.values())) else ""
            yield (
                f"not judged: {record.unjudged:,} of {record.judged + record.unjudged:,} results"
                f"{ops}, for which any value is allowed"
            )
        if steps := self._elsewhere.values():
            yield f"not judged: {counted(len(steps), 'op')} not run on the device ({_ops(steps)})"
        if blank := [name for (name, _), always in self._blank.items() if always]:
            yield (
                f"not exercised: {counted(len(blank), 'step')} that made only NaN or infinity, "
                f"from {blank[0]!r} on"
            )


def _badness(pair: tuple[Sample, DeviceRun]) -> tuple[bool, bool, bool, bool, float]:
    sample, run = pair
    drift = next((step.drift for step in reversed(run.steps) if step.drift is not None), 0.0)
    overflows = any(step.overflow for step in run.steps)
    return run.wrong or not run.steps, drift == UNBOUNDED, overflows, not sample.edge, drift
