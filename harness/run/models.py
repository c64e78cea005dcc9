"""What `clproof check` and the `models` suite share."""

from collections.abc import Sequence

from clproof.harness.cases.model import ModelCase, ModelJudgement
from clproof.harness.core.outcome import Outcome
from clproof.harness.prover import Prover
from clproof.harness.results.model_check import Step
from clproof.harness.results.record import Drift


def check_model(prover: Prover, case: ModelCase) -> ModelJudgement | None:
    """Record the first bad step as a finding. There is no judgement after a crash or a hang."""
    outcomes: list[Outcome] = []
    prover.on_outcome = outcomes.append
    prover.check([case])
    judgement = outcomes[0].judgement if outcomes else None
    if not isinstance(judgement, ModelJudgement):
        return None
    prover.record.drift = drift_by_step(judgement.steps)
    return judgement


def drift_by_step(steps: Sequence[Step]) -> list[Drift]:
    return [
        Drift(f"{step.ops[0]} {step.name}", step.drift, bool(step.overflow))
        for step in steps
        if step.drift is not None and step.where != "host"
    ]
