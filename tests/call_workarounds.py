"""Cases of each suite, and what the workarounds for calls make of them."""

from itertools import islice
from random import Random

from hypothesis import strategies as st

from clproof.conformance.strategies import op_cases, svm
from clproof.conformance.strategies.builds import launches, programs
from clproof.conformance.strategies.graphs import graph_cases
from clproof.conformance.strategies.lifetime import lifetime_cases
from clproof.conformance.strategies.memory import (
    copies_within,
    handovers,
    image_programs,
    invalid_calls,
    sequences,
    single_calls,
)
from clproof.conformance.strategies.memory.invalid import SPOILERS
from clproof.conformance.strategies.memory.objects import Images
from clproof.conformance.strategies.order import FENCES, WORK, Mix, scripts
from clproof.harness.cases.builds import BuildCase
from clproof.harness.cases.worked_around import WorkedAroundCase
from clproof.harness.repro.recording import record
from clproof.harness.search.search import drawn
from clproof.harness.workarounds.calls import EVERY, workarounds_for
from clproof.reference.memory.pixels import FORMATS
from clproof.reference.memory.program import IMAGE_KINDS, MIGRATION, SIDES
from clproof.reference.order.script import REPLAY

BUFFER_CALLS = [call for call in SIDES if "Image" not in call]


def _buffers(device):
    alignment = device.base_alignment
    yield from (single_calls(call, alignment) for call in BUFFER_CALLS)
    yield copies_within("CopyBuffer", alignment) | copies_within("CopyBufferRect", alignment)
    yield sequences([*BUFFER_CALLS, MIGRATION], alignment)
    yield single_calls("FillBuffer", alignment, range(21, 22))


def _images(device):
    kinds = [kind for kind in IMAGE_KINDS if kind != "2D_BUFFER" or all(device.image_alignments)]
    yield from (single_calls(call, device.base_alignment) for call in SIDES if "Image" in call)
    for kind in kinds:
        images = Images([kind], FORMATS, device.image_alignments, kinds, legacy=True)
        yield image_programs(images, device.base_alignment, range(12, 13))


def _invalid(device):
    for call, reasons in SPOILERS.items():
        yield st.one_of([invalid_calls(call, each, device.base_alignment) for each in reasons])
    yield invalid_calls("MapBuffer", "overlap", device.base_alignment)


def _queues(device):
    for out_of_order in (False, True):
        yield sequences(list(SIDES), device.base_alignment, 2, out_of_order)
    yield st.one_of([handovers(call, device.base_alignment) for call in SIDES])


def _order(device):
    for out_of_order in (False, True):
        yield scripts(Mix(WORK + FENCES, out_of_order=out_of_order, types=True))
        yield scripts(Mix(WORK + FENCES[:2] + 6 * (REPLAY,), out_of_order=out_of_order))
    yield scripts(Mix(WORK + FENCES[:2], out_of_order=None, callbacks=True, profiling=True))
    yield scripts(Mix(out_of_order=None, with_properties=True))


def _svm(device):
    yield from (svm.sequences(device, "coarse", buffers=buffers) for buffers in (False, True))
    yield svm.invalid_calls(device)


def _lifetime(device):
    return lifetime_cases(), lifetime_cases(faults=True), lifetime_cases(threads=2, faults=True)


def _ops(device):
    yield from (op_cases(op, "fp32") for op in ("Softmax", "MatMul", "Transpose"))
    yield op_cases("MaxPool", "fp32", layout="image")


def _graphs(device):
    yield graph_cases("fp32", "buffer", chains=True)


_STRATEGIES = {
    each.__name__[1:]: each
    for each in (_buffers, _images, _invalid, _queues, _order, _svm, _lifetime, _ops, _graphs)
}
SUITES = [*_STRATEGIES, "builds"]


def cases_of(suite, device, examples, seed=1):
    """That many of each of the suite's kinds. hypothesis starts with the plainest."""
    if suite != "builds":
        strategies = _STRATEGIES[suite](device)
        return [case for each in strategies for case in drawn(each, examples + 2, seed)[-examples:]]
    random = Random(seed)
    parameters = launches.Parameters(random, device)
    draws = [programs.linkings(random, device), launches.uniform(random, device)]
    draws += [parameters.vectors(), parameters.structs(), parameters.changes()]
    if device.language.non_uniform_groups:
        draws.append(launches.non_uniform(random, device))
    return [BuildCase(plan) for plans in draws for plan in islice(plans, examples)]


def passes(outcome):
    return not (outcome.failures or outcome.known or outcome.unsupported)


def offered(supervisor, case):
    """With the case's outcome without them."""
    trace, outcome = record(supervisor, [case])
    return workarounds_for(trace.steps, supervisor.device), outcome


def spoilt(supervisor, cases, chosen=lambda workaround: True):
    """How many runs were made, and each failure that a healthy case has only with workarounds.

    Each is tried alone, and all together.
    """
    suited = {}
    for case in cases:
        workarounds, outcome = offered(supervisor, case)
        for each in filter(chosen, workarounds if passes(outcome) else ()):
            suited.setdefault((each,), []).append(case)
            suited.setdefault("all", {})[id(case)] = case
    together = list(suited.pop("all", {}).values())
    everything = {each for (each,) in suited}
    suited[tuple(each for each in EVERY if each in everything)] = together
    found = [
        (workarounds, case, failure)
        for workarounds, healthy in suited.items()
        for case in healthy
        for failure in supervisor.run(WorkedAroundCase(case, workarounds)).failures.values()
    ]
    return sum(map(len, suited.values())), found


def cures(supervisor, case):
    """What each narrow workaround avoids with which this failing case passes."""
    workarounds, _ = offered(supervisor, case)
    assert supervisor.run(WorkedAroundCase(case)).failures
    return {
        each.avoids
        for each in workarounds
        if each.narrow and passes(supervisor.run(WorkedAroundCase(case, (each,))))
    }
