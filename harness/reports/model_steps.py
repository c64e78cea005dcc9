"""A checked model's tables and lines, which the screen and the page share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby, pairwise

from clproof.engine.planning.planner import ON_SHAPES
from clproof.engine.planning.stage import STEERS
from clproof.harness.core.text import counted
from clproof.harness.results.model_check import (
    UNBOUNDED,
    WHOLE_MODEL,
    Comparison,
    Hazard,
    Layer,
    ModelRecord,
    Step,
    amount,
)

Line = tuple[str, str]
"""A text and its style."""

_MAX_LISTED = 5
_STYLES = {"fails": "bold red", "doubtful": "yellow", "harmless": ""}
# What rounding in floats, and another order of the same sums, can add up to.
_FLOAT_NOISE = 1e-4


@dataclass(frozen=True)
class Section:
    """A table, and then lines. A column whose heading starts with a space holds numbers."""

    title: str
    columns: Sequence[str] = ()
    rows: list[tuple[Sequence[str], str]] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)


def sections(model: ModelRecord) -> list[Section]:
    found = [_steps(model), _samples(model), *map(_against, filter(None, [model.against]))]
    found.append(Section("The model in fp16", lines=list(_hazards(model.hazards))))
    found.append(Section("Not covered", lines=[(gap, "") for gap in model.gaps]))
    return [section for section in found if section.rows or section.lines]


def _steps(model: ModelRecord) -> Section:
    steps = list(enumerate(model.steps, 1))
    section = Section(
        f"Steps, on {model.shown}", (" step", "node", "ran in", " bound", " drift", "ops")
    )
    if not steps:
        return section
    for number, step in steps:
        if step.why not in (ON_SHAPES, STEERS) or step.wrong:
            section.rows.append((_row(number, step), "bold red" * bool(step.wrong)))
    texts = [
        "bound: the share of the allowed error that a step used, on its own inputs",
        "drift: the largest difference from fp32 so far, over the largest value",
        "",
        *model.places,
        *(f"output {name!r} drifts from fp32 by {amount(d)}" for name, d in model.drifts.items()),
    ]
    section.lines.extend([*((text, "") for text in texts), *_remarks(model, steps)])
    return section


def _remarks(model: ModelRecord, steps: Sequence[tuple[int, Step]]) -> Iterator[Line]:
    overflowing = [(number, step) for number, step in steps if step.overflow]
    verb = "would overflow" if model.precision == "fp32" else "overflows"
    for number, step in overflowing[:_MAX_LISTED]:
        yield f"{_named(number, step)} {verb} in fp16: {step.overflow}", "yellow"
    if more := len(overflowing[_MAX_LISTED:]):
        yield f"and {more} more, marked above", "yellow"
    bad = [(number, step) for number, step in steps if step.wrong]
    lost = [name for name, drift in model.drifts.items() if drift == UNBOUNDED]
    if lost and not bad and any(h.gravity == "fails" for h in model.hazards):
        yield (
            f"every step is right for {model.precision}, but the model does not survive it",
            "bold yellow",
        )
    if bad:
        yield f"the first bad step of {len(bad)} is {_named(*bad[0])}", "bold red"


def _named(number: int, step: Step) -> str:
    if step.name == WHOLE_MODEL and not step.ops:
        return WHOLE_MODEL
    return f"step {number} ({step.ops[0] if step.ops else 'the layout of'} {step.name!r})"


def _row(number: int, step: Step) -> tuple[str, ...]:
    bound = "WRONG" if step.wrong else f"{step.share:.0%}" if step.judged else "-"
    ops = "+".join(step.ops) or "change of layout" * (step.name != WHOLE_MODEL)
    marks = ["overflows in fp16"] * bool(step.overflow) + [step.why] * (step.where == "-")
    marks += [f"{step.unjudged:,} unjudged"] * bool(step.unjudged)
    marks += [f"{step.times:,} times"] * (step.times > 1)
    remark = f" ({', '.join(marks)})" if marks else ""
    return str(number), step.name, step.where, bound, _drift(step.drift), (ops + remark).strip()


def _drift(drift: float | None) -> str:
    return "-" if drift is None else amount(drift, ".1e") if drift else "0"


def _samples(model: ModelRecord) -> Section:
    against = [" original"] * bool(model.against)
    section = Section("Drift of the outputs", (" device", " halves", *against, "sample"))
    for sample in model.samples:
        drifts = [sample.drift, sample.half_drift, *[sample.from_original] * len(against)]
        section.rows.append(((*map(_drift, drifts), sample.name), ""))
    texts = [
        f"device: this run in {model.precision}, from the reference in the model's own types",
        "halves: the reference with every tensor stored as halves, from the same",
        *["original: this run, from the original on the reference"] * len(against),
    ]
    section.lines.extend((text, "") for text in texts)
    return section


def _hazards(hazards: Sequence[Hazard]) -> Iterator[Line]:
    harmless = [hazard for hazard in hazards if hazard.gravity == "harmless"]
    harming = (hazard for hazard in hazards if hazard.gravity != "harmless")
    for cause, alike in groupby(harming, lambda hazard: f"  {start_of(hazard)}: {hazard.cause}"):
        yield from ((effect_of(hazard), _STYLES[hazard.gravity]) for hazard in alike)
        yield cause, ""
    if any(hazard.gravity == "fails" and hazard.kind != "own types" for hazard in hazards):
        yield "`clproof repair` can keep in fp32 just the nodes that need it", ""
    harmful = len(harmless) < len(hazards)
    if harmless:
        yield "also out of range:" if harmful else "out of range, with no harm on these inputs:", ""
    for hazard in harmless[:_MAX_LISTED]:
        yield f"  {start_of(hazard)}: {hazard.cause}", ""
    if more := len(harmless[_MAX_LISTED:]):
        yield f"  and {more:,} more, in the record", ""


def effect_of(hazard: Hazard) -> str:
    return f"on {hazard.sample}{', if no ops are fused' * hazard.fused_away}, {hazard.effect}"


def start_of(hazard: Hazard) -> str:
    return f"{'it starts' if hazard.kind == 'own types' else hazard.kind} at {hazard.node}"


def _against(against: Comparison) -> Section:
    section = Section(
        f"Against {against.original}" + f", on {against.sample}" * bool(against.sample),
        (" drift", "node", "the original's"),
    )
    for layer in against.layers:
        style = "bold yellow" * (layer == against.parting)
        section.rows.append(((_drift(layer.drift), layer.node, layer.original), style))
    texts = [*against.notes, *against.effects[:_MAX_LISTED]]
    if more := len(against.effects[_MAX_LISTED:]):
        texts.append(f"and {more:,} more, in the record")
    matched = counted(len(against.layers), "layer")
    texts.append(f"{matched} matched by values or names; the limit of drift is {against.limit:g}")
    if (first := _first_to_differ(against)) and against.parting not in (None, first):
        texts.append(f"the first to differ by more than rounding in floats is {_layer(first)}")
    section.lines.extend([*((text, "") for text in texts), (parting(against), "bold")])
    return section


def _first_to_differ(against: Comparison) -> Layer | None:
    return next((layer for layer in against.layers if (layer.drift or 0) > _FLOAT_NOISE), None)


def parting(against: Comparison) -> str:
    if not (layer := against.parting):
        text, first = (
            f"no matched layer parts by more than {against.limit:g}",
            _first_to_differ(against),
        )
        return f"{text}; the first to differ is {_layer(first)}" if first else text
    text = f"the first layer that parts is {_layer(layer)}"
    peaks = accumulate((each.drift or 0.0 for each in against.layers), max, initial=0.0)
    rises = [after - before for before, after in pairwise(peaks)]
    if rises and layer.drift is not None:
        steepest = against.layers[rises.index(max(rises))]
        text += f"; the drift grows most at {_layer(steepest)}" * (steepest != layer)
    return text


def _layer(layer: Layer) -> str:
    facts = [f"the original's {layer.original}"] * (layer.original not in ("", layer.node))
    drift = (
        "nothing matches from there on" if layer.drift is None else f"drift {amount(layer.drift)}"
    )
    return f"{layer.node} ({'; '.join([*facts, drift])})"
