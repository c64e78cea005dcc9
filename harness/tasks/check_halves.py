"""`clproof check`: what halves do to the model, on the device and on the reference."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count

import numpy as np
from msgspec.structs import replace

from clproof.harness.core.text import counted
from clproof.harness.inputs.samples import Sample
from clproof.harness.oracle.halves import Halves, Trial, all_nodes
from clproof.harness.oracle.hazards import Cause, Examination, Survey, named, not_finite
from clproof.harness.oracle.symptoms import FIRST_DIGIT, Expected, Symptom
from clproof.harness.results.model_check import (
    UNBOUNDED,
    Gravity,
    Hazard,
    HazardKind,
    ModelRecord,
    SampleRecord,
    storable,
)
from clproof.harness.tasks.check_device import DeviceRun
from clproof.reference import ModelError
from clproof.reference.graph import Graph, Node
from clproof.reference.ops import OPS
from clproof.reference.shapes import Array

# Each search takes about ten runs on the reference.
_MAX_SEARCHES = 6
_HAS_HALVES = "not measured: what its own halves cost the model; --against its original tells"
_Progress = Callable[[str], None]


class HalvesCheck:
    """It adds to the `samples`, `hazards` and `gaps` of `model`."""

    def __init__(self, graph: Graph, model: ModelRecord) -> None:
        self._graph, self._model = graph, model
        self._halves: Halves | None = None
        self._random = [node for node in all_nodes(graph.nodes) if OPS[node.op].varies]
        self._limit = FIRST_DIGIT if model.max_drift is None else min(model.max_drift, FIRST_DIGIT)
        self._ordinary: Expected | None = None
        self._ran: set[Node] = set()
        self._beyond: dict[tuple[Node, str], Hazard] = {}
        self._searched: set[tuple[str, str, bool]] = set()
        self._constant: set[str] = set(graph.outputs)
        self.outputs: Mapping[str, Array] = {}
        """Of the latest sample: the device's if it was right, or else the reference's."""

    def add(self, sample: Sample, run: DeviceRun | None, progress: _Progress) -> SampleRecord:
        self._model.samples.append(record := SampleRecord(sample.name, sample.edge))
        self.outputs = {}
        try:
            self._examine(sample, run or DeviceRun(), record, progress)
        except ModelError as error:
            gap = f"not judged: the model on {sample.name}, since the reference stops: {error}"
            self._model.gaps.append(gap)
        return record

    def conclude(self) -> None:
        model = self._model
        harmful = {(hazard.node, hazard.kind) for hazard in model.hazards}
        model.hazards += [h for h in self._beyond.values() if (h.node, h.kind) not in harmful]
        model.hazards.sort(key=_rank)
        if self._halves and self._ordinary:
            model.gaps += _not_taken(self._halves.graph.nodes, self._ran)
            model.gaps += [
                f"not exercised: output {name!r}, which is constant in the model's own types too"
                for name in self._graph.outputs
                if name in self._constant
            ]

    def _examine(
        self, sample: Sample, run: DeviceRun, record: SampleRecord, progress: _Progress
    ) -> None:
        progress("the reference")
        self._halves = halves = self._halves or Halves(self._graph)
        trial = Trial(halves, sample.feeds, survey := Survey(halves))
        ordinary = self._ordinary if sample.edge else None
        expected = on_device = Expected(halves.graph, trial.due, ordinary)
        self._ordinary = self._ordinary or expected
        self._ran |= survey.ran
        self._constant &= set(expected.constant_outputs())
        for cause in survey.beyond.values():
            self._beyond.setdefault((cause.node, cause.kind), _hazard(cause, "harmless", sample))
        if survey.origins.in_halves and _HAS_HALVES not in self._model.gaps:
            self._model.gaps.append(_HAS_HALVES)
        unsound = self._in_own_types(sample, trial.due, survey)

        outputs = {} if self._random and not run.due else run.outputs
        if run.due:
            on_device = Expected(halves.graph, run.due, ordinary)
        run.drifts = {name: storable(d) for name, d in on_device.drifts(outputs).items()}
        record.drift = None if unsound else max(run.drifts.values(), default=None)
        right = bool(outputs) and not run.wrong
        self.outputs = outputs if right else trial.due

        progress("the reference, in halves")
        exam = Examination(trial, expected, self._limit)
        drifts = expected.drifts(exam.outputs).values()
        record.half_drift = (
            None if unsound else storable(max(drifts, default=0.0 if exam.outputs else UNBOUNDED))
        )
        in_halves = right and self._model.precision != "fp32"
        seen = on_device.symptoms(outputs, self._limit) if in_halves else []
        for output in dict.fromkeys(symptom.output for symptom in (*seen, *exam.symptoms)):
            real, due = ([s for s in own if s.output == output] for own in (seen, exam.symptoms))
            # Only a grave fault that the device escaped is worth a word.
            if real or not in_halves or due[0].grave:
                self._explain(sample, run, exam, real, due, in_halves, progress)

    def _explain(
        self,
        sample: Sample,
        run: DeviceRun,
        exam: Examination,
        real: Sequence[Symptom],
        simulated: Sequence[Symptom],
        in_halves: bool,
        progress: _Progress,
    ) -> None:
        """Both lists are of one output: the device's symptoms, and the reference's in halves."""
        escaped = in_halves and bool(simulated) and simulated[0].grave
        escaped = escaped and not (real and real[0].grave)
        symptoms = simulated if escaped else real or simulated
        first, grave = symptoms[0], symptoms[0].grave and not escaped
        key = first.output, first.kind, grave
        if key in self._searched or (len(self._searched) >= _MAX_SEARCHES and self._told(grave)):
            return
        self._searched.add(key)
        gravity: Gravity = "fails" if grave else "doubtful"
        effect = " and ".join(symptom.text for symptom in symptoms)
        effect = f"output {first.output!r} {effect}" if first.output else effect
        alike = [s for s in simulated if s.kind == first.kind or (s.grave and first.grave)]
        if alike:
            runs = count(1)
            cause = exam.cause(alike[0], lambda: progress(f"seeking the cause, run {next(runs)}"))
            hazard = _hazard(cause, gravity, sample)
        else:
            hazard = _from_steps(run, gravity, sample)
        hazard = replace(hazard, effect=effect, symptom=first.kind, fused_away=escaped)
        told = [(h.node, h.kind, h.gravity, h.effect) for h in self._model.hazards]
        if (hazard.node, hazard.kind, gravity, effect) not in told:
            self._model.hazards.append(hazard)

    def _told(self, grave: bool) -> bool:
        return not grave or any(hazard.gravity == "fails" for hazard in self._model.hazards)

    def _in_own_types(self, sample: Sample, due: Mapping[str, Array], survey: Survey) -> bool:
        """Whether the outputs are too far gone to measure a drift from."""
        unsound = False
        for name, y in due.items():
            if y.dtype.kind != "f" or not (found := not_finite(y)):
                continue
            # Made-up numbers may lie outside a model's domain, and masks are infinite by design.
            real = not (sample.edge or self._model.made_up)
            grave = not sample.edge and (not np.isfinite(y).any() or (real and "NaN" in found))
            node = survey.origins.of(name, found[0])
            unsound |= (grave := grave or node in survey.origins.in_halves)
            key = name, "own types", grave
            if key not in self._searched:
                self._searched.add(key)
                self._model.hazards.append(
                    Hazard(
                        "own types",
                        "fails" if grave else "doubtful",
                        named(node) if node else "an input or a constant",
                        f"it is the first to give {found[0]}",
                        sample.name,
                        f"output {name!r} has {' and '.join(found)} even in the model's own types",
                        "not finite",
                    )
                )
        return unsound


def _hazard(cause: Cause, gravity: Gravity, sample: Sample) -> Hazard:
    return Hazard(cause.kind, gravity, named(cause.node), cause.text, sample.name)


def _from_steps(run: DeviceRun, gravity: Gravity, sample: Sample) -> Hazard:
    """For harm that only the device shows, as by arithmetic in halves within an op."""
    drifts = [(step.drift, step) for step in run.steps if step.drift and step.ops]
    if not drifts:
        text = "the reference in halves does not show it"
        return Hazard("rounding", gravity, "no node in particular", text, sample.name)
    worst = max(drift for drift, _ in drifts)
    step = next(step for drift, step in drifts if drift >= worst / 2)
    kind: HazardKind = "overflow" if step.overflow or worst == UNBOUNDED else "rounding"
    text = step.overflow or "it is the first step to drift so far, and only on the device"
    return Hazard(kind, gravity, f"{step.ops[0]} {step.name!r}", text, sample.name)


def _rank(hazard: Hazard) -> tuple[int, bool]:
    return ("fails", "doubtful", "harmless").index(hazard.gravity), not hazard.fused_away


def _not_taken(nodes: Sequence[Node], ran: set[Node]) -> Iterator[str]:
    for node in nodes:
        for attribute, body in node.bodies.items():
            inner = [each for each in all_nodes(body.nodes) if not each.bodies]
            if inner and ran.isdisjoint(inner):
                size = counted(len(inner), "node")
                yield f"not exercised: the {attribute} of {named(node)} ({size}), which never ran"
            else:
                yield from _not_taken(body.nodes, ran)
