"""The two lines that end a check: one for the device, and one for the model."""

from pathlib import PurePath

from clproof.harness.core.text import counted
from clproof.harness.reports import wording
from clproof.harness.reports.model_steps import Line, effect_of, parting, start_of
from clproof.harness.results.model_check import Hazard, ModelRecord, amount
from clproof.harness.results.record import Results, TestRecord


def checked(results: Results) -> list[tuple[TestRecord, ModelRecord]]:
    return [(test, test.model) for test in results.tests if test.model]


def is_one_check(results: Results) -> bool:
    """Whether the two lines say all that there is to say of the run."""
    only = {test.suite for test in results.tests} == {"check"}
    return only and len(checked(results)) == 1 and results.complete


def headline(results: Results) -> str:
    """PASSED alone would be taken for the model too."""
    if not is_one_check(results):
        return wording.outcome(results)
    ((test, model),) = checked(results)
    return f"Device {_device_status(results, test)}. Model {model_status(model)}"


def mood(results: Results) -> str:
    """The outcome, unless it is PASSED and a model is in doubt."""
    outcome = wording.outcome(results)
    doubts = any("green" not in model_line(model)[1] for _, model in checked(results))
    return "" if doubts and outcome == "PASSED" else outcome


def device_line(results: Results, test: TestRecord, model: ModelRecord) -> Line:
    run, status = results.run_of(test), _device_status(results, test)
    on = f"in {model.precision} on {wording.tested(run.device.description, run.engine)}"
    known = [name for name, defect in test.known.items() if defect.seen]
    if test.findings:
        what = f"{counted(len(test.findings), 'finding')} {on}"
    elif known:
        what = f"only known defects ({', '.join(known)}) make steps wrong {on}"
    else:
        what = f"every step that was judged is right {on}"
    unjudged = any(gap.startswith("not judged") for gap in model.gaps)
    untested = wording.untested(run.problems)
    style = "bold yellow" if untested or known else "bold green"
    return (
        f"Device: {untested}{status}: {what}{'; some were not judged' * unjudged}",
        "bold red" if status == "FAILED" else style,
    )


def model_line(model: ModelRecord) -> Line:
    status, parts = model_status(model), [model.breach] * bool(model.breach)
    worst = next(filter(_is_news, model.hazards), None)
    drifts = _half_drifts(model)
    if worst and worst.gravity == "fails":
        parts.append(_told(worst))
    elif doubt := _in_doubt(model):
        parts.append(_told(doubt))
    elif drifts:
        kind = ("partly " * model.given + "made-up ") * model.made_up
        survives = "it survives fp16 " * bool(model.breach)
        samples = counted(len(drifts), f"{kind}sample")
        parts.append(f"{survives}on {samples}, with a drift of up to {amount(max(drifts))}")
        parts += [f"but {_told(worst)}"] if worst else []
    else:
        parts.append("no drift could be measured")
    if model.max_drift is not None and not model.breach:
        parts.append(f"this run in {model.precision} is within --max-drift {model.max_drift:g}")
    if branches := sum(gap.endswith("never ran") for gap in model.gaps):
        parts.append(f"{counted(branches, 'part')} of it never ran")
    text, fine = f"Model: {status}: {'; '.join(parts)}", status.startswith(("survives", "IN DOUBT"))
    if against := model.against:
        drift = max(sample.from_original or 0.0 for sample in model.samples)
        effect = f", and {against.effects[0]}" if against.effects else ""
        text += f". Against {PurePath(against.original).name}, its outputs drift by {amount(drift)}"
        text += f"{effect}; {parting(against)}"
    doubts = worst or not drifts or (against and against.parting)
    return text, "bold red" if not fine and drifts else "bold yellow" if doubts else "bold green"


def _device_status(results: Results, test: TestRecord) -> str:
    new = any(results.standing(finding, test) == "new" for finding in test.findings)
    return "FAILED" if new else "PASSED"


def model_status(model: ModelRecord) -> str:
    failing = [hazard for hazard in model.hazards if hazard.gravity == "fails"]
    if any(hazard.kind != "own types" for hazard in failing):
        return "DOES NOT SURVIVE fp16"
    if failing:
        return "FAILS in its own types"
    if model.breach:
        return "FAILS --max-drift"
    if not _half_drifts(model):
        return "not judged"
    if _in_doubt(model):
        return "IN DOUBT in fp16"
    if any(hazard.fused_away for hazard in model.hazards):
        return "survives fp16 only as it ran here"
    return "survives fp16"


def _half_drifts(model: ModelRecord) -> list[float]:
    """The device's, where it ran in halves and was right."""
    measured = model.precision != "fp32" and not any(step.wrong for step in model.steps)
    drifts = (s.drift if measured and s.drift is not None else s.half_drift for s in model.samples)
    return [drift for drift in drifts if drift is not None]


def _in_doubt(model: ModelRecord) -> Hazard | None:
    """Only the model's user can tell whether another choice, or another length, will do."""
    changed = (h for h in model.hazards if h.symptom in ("shape", "whole numbers"))
    return next(changed, None)


def _is_news(hazard: Hazard) -> bool:
    """That rounding makes for some drift is not: the line gives the figure."""
    plain = (hazard.gravity, hazard.kind, hazard.symptom) == ("doubtful", "rounding", "drift")
    return hazard.gravity != "harmless" and (hazard.fused_away or not plain)


def _told(hazard: Hazard) -> str:
    return f"{effect_of(hazard)} ({start_of(hazard)})"
