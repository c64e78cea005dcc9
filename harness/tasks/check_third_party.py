"""`clproof check --engine`: each node of a model alone, and then the whole."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from clproof.harness.cases.adapting import Unfit, steps, whole
from clproof.harness.cases.model import ModelCase
from clproof.harness.cases.third_party import ThirdPartyCase
from clproof.harness.core.errors import InputError
from clproof.harness.core.outcome import Outcome
from clproof.harness.core.text import counted
from clproof.harness.prover import Prover
from clproof.harness.results.model_check import WHOLE_MODEL, Step
from clproof.harness.results.record import EngineRecord
from clproof.harness.tasks.check_device import DeviceRun

_PLACES = {
    "device": "ran on the device",
    "host": "did NOT run on the device",
    "unknown": "may or may not have run on the device",
    "-": "unsupported",
}


def on_third_party(prover: Prover, model: ModelCase, engine: EngineRecord) -> DeviceRun:
    try:
        (case,) = whole(model, engine)
    except Unfit as unfit:
        raise InputError(str(unfit)) from None
    assert isinstance(case, ThirdPartyCase)
    run, noted = DeviceRun(), defaultdict[str, set[str]](set)
    running: tuple[str, tuple[str, ...]] = "", ()

    def cases() -> Iterator[ThirdPartyCase]:
        nonlocal running
        for step in steps(case) if case.subject == "graph" else ():
            node = step.model().graph.node[0]
            running = node.name or node.output[0], (node.op_type,)
            yield step
        # After a bad node, the whole would only show its fault again.
        if not run.wrong:
            running = WHOLE_MODEL, ()
            yield case

    def add(outcome: Outcome) -> None:
        (name, ops), judgement = running, outcome.judgement
        run.steps.append(
            Step(
                ops,
                name,
                where="-" if outcome.unsupported else outcome.placement,
                why=outcome.unsupported and f"unsupported: {outcome.unsupported}",
                judged=judgement.judged,
                unjudged=judgement.unjudged,
                share=judgement.share,
                wrong=next((failure.detail for failure in outcome.failures.values()), ""),
            )
        )
        for note in judgement.notes if ops else ():
            noted[note].update(ops)
        run.outputs = {} if ops else judgement.outputs

    prover.on_outcome = add
    prover.check(cases())
    run.places = list(_places(run.steps))
    run.places += [f"{', '.join(sorted(ops))}: {note}" for note, ops in noted.items()]
    return run


def _places(steps: Sequence[Step]) -> Iterator[str]:
    yield "each node ran alone, on the values that the reference gives it"
    for place, text in _PLACES.items():
        if ops := [op for step in steps if step.where == place for op in step.ops]:
            yield f"{counted(len(ops), 'op')} {text} ({', '.join(sorted(set(ops)))})"
    if steps and not steps[-1].ops and steps[-1].where == "-":
        yield f"the engine refuses {WHOLE_MODEL}"
