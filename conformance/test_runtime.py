"""What lies around the kernels, on the device: discovery, fallback, the cache and the tuner."""

import random
from functools import partial

import pytest
from hypothesis.strategies import SearchStrategy, one_of
from msgspec.structs import replace

from clproof.conformance.strategies import STRATEGIES, op_cases, variants
from clproof.conformance.strategies.corners import in_one_tile, infinite_terms
from clproof.conformance.strategies.epilogues import with_epilogues
from clproof.conformance.strategies.matmul import IN_QUADS
from clproof.conformance.strategies.past_16_bits import far_stride
from clproof.conformance.strategies.simulated import simulate
from clproof.engine.devices.profiles import SHIPPED
from clproof.engine.launch.variants import GEMM_TILES, STRIPS, VARIANTS
from clproof.engine.memory.storage import PRECISIONS, Layout, Precision
from clproof.harness.cases.op import OpCase
from clproof.harness.cases.runtime.case import RuntimeCase
from clproof.harness.cases.runtime.variant import VariantCase
from clproof.harness.cases.runtime.workload import Chain, Workload
from clproof.harness.cases.simulated import SimulatedCase
from clproof.harness.prover import Prover
from clproof.harness.run.unsupported import lack

# On a CPU, the large cases of the ops suite reach their kernels for long stretches.
_IN_BULK = ("Concat", "Div", "GlobalAveragePool", "GlobalMaxPool", "Mul", "Sub")
# For each knob: the ops of the quick profile, and those that the nightly one adds.
_OPS_WITH = {
    "product": (["Conv", "ConvTranspose", "Gemm"], ["MatMul"]),
    "tile": (["MatMulInteger"], ["ConvInteger", "MatMulNBits", "QLinearConv", "QLinearMatMul"]),
    "width": (["Add", "Conv", "Resize", "Softmax"], list(_IN_BULK)),
    "group": (["MaxPool", "Softmax"], sorted(STRATEGIES)),
}
# For each knob: the ops that others are fused into.
_HEADS_WITH = {"product": ("Conv", "Gemm"), "width": ("Add", "Conv")}
# In one night, a work-group size meets this many of the ops, precisions and layouts.
_KINDS_A_NIGHT = 100


def _pool() -> Workload:
    """One kernel, which is quick to build."""
    chain = Chain("a pool", (1, 3, 9, 10))
    chain.add("MaxPool", kernel_shape=[1, 2])
    return chain.workload()


def _convolution() -> Workload:
    chain = Chain("a convolution", (1, 5, 9, 10))
    chain.add("Conv", chain.signs(35, 5, 3, 3))
    return chain.workload()


@pytest.mark.parametrize(
    "scenario",
    [
        "unlisted_driver",
        "skipped_preference",
        "second_process",
        "damaged_cache",
        "unwritable_cache",
        "killed_after_first_build",
    ],
)
def test_scenario(prover: Prover, scenario: str) -> None:
    prover.check([RuntimeCase(scenario, [_pool()])])


def test_state_on_device(prover: Prover) -> None:
    chain, steps = Chain("a sum", (1, 3, 9, 10)), []
    term = chain.signs(1, 3, 9, 10)
    for _ in range(4):
        chain.add("Add", term)
        steps.append(chain.workload())
    prover.check([RuntimeCase("state_on_device", steps)])


def test_repeated_runs(prover: Prover) -> None:
    chain = Chain("ten transpositions", (7, 8, 9))
    for _ in range(10):
        chain.add("Transpose", perm=[1, 2, 0])
    workloads = [replace(chain.workload(), feeds={"x": chain.signs(7, 8, 9)}) for _ in range(3)]
    prover.check([RuntimeCase("repeated_runs", workloads)])


@pytest.mark.parametrize("name", SHIPPED)
def test_imitated(prover: Prover, name: str) -> None:
    prover.check([RuntimeCase("imitated", [_convolution()], {"variant": name})])


def test_tuner(prover: Prover) -> None:
    # In the quick profile, the regressions suite has the bad candidates.
    scenarios = ["tuned", "bad_candidates"] if prover.profile.effort > 1 else ["tuned"]
    prover.check(RuntimeCase(scenario, [_pool()]) for scenario in scenarios)


def test_crowd(prover: Prover) -> None:
    processes, tuning = (8, 2) if prover.profile.effort > 1 else (3, 0)

    def crowd(size: int) -> RuntimeCase:
        options: dict[str, int | str] = {"processes": size, "tuning": tuning * size // processes}
        return RuntimeCase("crowd", [_pool()], options)

    prover.check([crowd(prover.scaled("processes", crowd, processes, least=2))])


def test_kills(prover: Prover) -> None:
    # Several short cases, since each must end within the timeout.
    cases, building, tuning = (10, 3, 2) if prover.profile.effort > 1 else (1, 2, 0)
    options = {"building": building, "tuning": tuning}
    prover.check(
        RuntimeCase("kills", [_pool()], {**options, "seed": prover.next_seed() >> 1})
        for _ in range(cases)
    )


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant(prover: Prover, variant: str) -> None:
    knob, nightly = VARIANTS[variant].knob, prover.profile.effort > 1
    if knob == "product":
        prover.check([VariantCase(far_stride(), variant)])
    quick, more = _OPS_WITH[knob]
    kinds = [
        (op, precision, layout)
        for op in dict.fromkeys(quick + more * nightly)
        for precision, layout in variants(op)
        if not lack(prover.device, precision, layout) and (knob == "group" or layout == "buffer")
    ]
    random.Random(prover.next_seed()).shuffle(kinds)
    if not nightly:
        # Each kind costs a build, so take one for each op, in one precision where they can.
        kinds = sorted(kinds, key=lambda kind: kind[1] == kinds[0][1])
        kinds = list({kind[0]: kind for kind in kinds}.values())
    kinds = kinds[:_KINDS_A_NIGHT]
    # On a CPU, only these cases reach the kernels that a GPU takes, and the other way round.
    examples = 30 if knob in ("product", "width") else 1 if nightly else 10
    for op, precision, layout in kinds:
        prover.search(_in_variant(variant, op, precision, layout), examples)
    for op, precision, layout in kinds:
        if op in _HEADS_WITH.get(knob, ()):
            prover.search(_in_variant(variant, op, precision, layout, fused=True), 4)
    for precision in [precision for op, precision, _ in kinds if op == "Gemm"]:
        prover.check([VariantCase(infinite_terms(prover.next_seed(), precision), variant)])
        if VARIANTS[variant].size == GEMM_TILES[0]:
            prover.search(_in_quads(variant, precision), 16)


@pytest.mark.simulated
@pytest.mark.parametrize("variant", [name for name, v in VARIANTS.items() if v.knob != "group"])
def test_accesses(prover: Prover, variant: str) -> None:
    knob, size, nightly = VARIANTS[variant].knob, VARIANTS[variant].size, prover.profile.effort > 1
    if knob == "product" and size not in STRIPS:
        prover.check(SimulatedCase(VariantCase(case, variant)) for case in in_one_tile(size))
        # Oclgrind takes a second for a drawn case in tiles of many work-items.
        if not nightly:
            return
    for op in _OPS_WITH[knob][0] + list(_IN_BULK) * (knob == "width"):
        for precision in PRECISIONS[: 1 + (nightly and STRATEGIES[op].floats)]:
            simulate(prover, _in_variant(variant, op, precision, "buffer"), 4)
    for op in _HEADS_WITH.get(knob, ()):
        simulate(prover, _in_variant(variant, op, "fp32", "buffer", fused=True), 2)
    for precision in PRECISIONS[:2] if size == GEMM_TILES[0] else ():
        simulate(prover, _in_quads(variant, precision), 0)


def _in_variant(
    variant: str, op: str, precision: Precision, layout: Layout, *, fused: bool = False
) -> SearchStrategy[VariantCase]:
    cases, knob = op_cases(op, precision, layout=layout), VARIANTS[variant].knob
    if op == "Conv" and knob != "group":
        cases = cases.filter(partial(_has_knob, knob))
    return (with_epilogues(cases) if fused else cases).map(partial(VariantCase, variant=variant))


def _in_quads(variant: str, precision: Precision) -> SearchStrategy[VariantCase]:
    cases = one_of([op_cases(op, precision, strategy=each) for op, each in IN_QUADS.items()])
    return (cases | with_epilogues(cases)).map(partial(VariantCase, variant=variant))


def _has_knob(knob: str, conv: OpCase) -> bool:
    x, w = (given.data.shape for given in conv.inputs[:2] if given)
    return (knob == "width") == (x[1] > w[1] == 1)
