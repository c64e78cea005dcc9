"""Shared virtual memory: the model and the rules by hand, and programs through every transport."""

import json

import numpy as np
import pytest

from clproof.conformance.strategies import svm
from clproof.engine.launch.runtime import Runtime
from clproof.engine.opencl.driver import Driver
from clproof.engine.opencl.handles import CONTEXT, IN_ORDER, Address, Allocation
from clproof.engine.opencl.trace import Ref, Step
from clproof.engine.opencl.trace_checks import check_steps
from clproof.engine.opencl.transport import Depth, Layer
from clproof.engine.support.errors import DeviceLimitError, HandleError
from clproof.harness.cases.svm.program import SvmCase
from clproof.harness.core.case import Rig
from clproof.harness.core.errors import InputError
from clproof.harness.repro.printing import repro_files
from clproof.harness.repro.recording import record
from clproof.harness.repro.reproducer import Reproducer
from clproof.harness.saved import case_files, load_cases
from clproof.harness.search.reducer import reduce_case
from clproof.harness.search.search import drawn
from clproof.reference.svm.model import Model
from clproof.reference.svm.program import (
    Allocate,
    Chase,
    Copy,
    CreateBuffer,
    CreateSubBuffer,
    Fill,
    Free,
    Hop,
    Launch,
    Map,
    Migrate,
    Place,
    Program,
    Range,
    Touch,
)
from clproof.reference.svm.rules import check, refusal

FIRST, SECOND = Allocate(1, 256), Allocate(2, 64, ("SVM_FINE_GRAIN_BUFFER",), 16)
EVERY_CALL = SvmCase(
    Program(
        (
            FIRST,
            SECOND,
            CreateBuffer(3, 200, over=1, properties="{0}"),
            CreateSubBuffer(4, 50, parent=3, origin=128),
            Copy(Place(None, 3), Place(1, 5), 9, blocking=False),
            Fill(Place(2, 8), 24, 8),
            Map((Range(Place(1, 1), 7), Range(Place(1, 9), 4)), ("WRITE",), False, True),
            Map((Range(Place(4, 2), 6),), ("READ", "WRITE")),
            Touch(Place(2, 3), 10),
            Launch(Place(2, 1), Place(4), 33),
            Chase((Hop(Place(1, 3), Place(2, 7), 5), Hop(Place(2, 20), Place(1, 99), 9)), "copy"),
            Migrate((Range(Place(1, 4), 8),), to_host=True),
            Free((2,)),
        ),
        two_queues=True,
    )
)


class Changing(Layer):
    depth = Depth.FAULTS

    def __init__(self, name, **changes):
        self._name, self._changes = name, changes

    def make(self, call):
        for parameter, change in self._changes.items() if call.name == self._name else ():
            call[parameter] = change(call[parameter])
        self.inner.make(call)


@pytest.fixture(scope="module")
def runtime():
    return Runtime()


def found(runtime, case):
    judgement = case.judge(case.execute(Rig(runtime, lambda step: None)), runtime.device)
    assert judgement.judged
    return [(*each.place, each.rule.name) for each in judgement.violations]


def test_the_model_sees_an_allocation_through_its_buffers():
    objects = Allocate(1, 8), CreateBuffer(2, 8, over=1), CreateSubBuffer(3, 4, parent=2, origin=4)
    model = Model(Program(objects))
    model.create(1)[:] = range(8)
    model.fill(Fill(Place(3, 2), 2, 2), np.array([20, 21], np.uint8))
    model.copy(Copy(Place(2, 5), Place(2, 1), 2))
    assert model.stores[1].tolist() == [0, 5, 20, 3, 4, 5, 20, 21]


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (Copy(Place(1, 0), Place(1, 8), 8), None),
        (Copy(Place(1, 7), Place(1, 0), 8), "overlap"),
        (Fill(Place(1, 128), 128, 128), None),
        (Fill(Place(1, 2), 4, 4), "misaligned"),
        (Fill(Place(1), 6, 4), "partial-pattern"),
        (Fill(Place(1), 256, 256), "pattern-size"),
        (Allocate(2, 1, alignment=1), None),
        (Allocate(2, 1, alignment=24), "alignment"),
        (Allocate(2, 1, ("SVM_ATOMICS",)), "flags"),
    ],
)
def test_what_must_be_refused(step, reason):
    check(Program((FIRST, step)))
    assert getattr(refusal(step), "reason", None) == reason


@pytest.mark.parametrize(
    ("steps", "why"),
    [
        ([Fill(Place(1, 250), 8)], "leaves its object"),
        ([Free((1,)), Fill(Place(1), 1)], "no object 1"),
        ([Touch(Place(1), 1)], "fine-grained"),
        ([Fill(Place(2), 32, 32)], "may not be aligned"),
        ([Launch(Place(1, 8), Place(2), 16, "move_vectors")], "not aligned"),
        ([Launch(Place(1), Place(1, 3), 4)], "also uses"),
        ([Allocate(3, 8, ("READ_ONLY",)), Launch(Place(1), Place(3), 1)], "forbid"),
        ([CreateBuffer(3, 8, over=1), Launch(Place(1, 9), Place(3), 1)], "two objects"),
        ([CreateBuffer(3, 8, over=1), Free((1,))], "a buffer uses"),
        ([Allocate(3, 0), Fill(Place(1), 1)], "only the last"),
    ],
)
def test_what_opencl_leaves_undefined_is_no_program(steps, why):
    with pytest.raises(ValueError, match=why):
        check(Program((FIRST, SECOND, *steps)))


def test_a_saved_case_comes_back_and_a_damaged_one_is_refused(tmp_path):
    path = tmp_path / "case.json"
    path.write_bytes(case_files([EVERY_CALL])["case.json"])
    assert load_cases(tmp_path) == [EVERY_CALL]
    stored = json.loads(path.read_text())
    del stored["cases"][0]["program"]["steps"][1]
    path.write_text(json.dumps(stored))
    with pytest.raises(InputError, match="line 5: there is no object 2"):
        load_cases(tmp_path)


def test_drawn_programs_pass(runtime):
    cases = drawn(svm.sequences(runtime.device, "fine", buffers=True), 8, 1)
    assert not [violation for case in [EVERY_CALL, *cases] for violation in found(runtime, case)]


@pytest.mark.parametrize(
    ("layer", "due"),
    [
        (
            Changing("clEnqueueSVMMemFill", size=lambda size: size + 8),
            ("clEnqueueSVMMemFill", "fine", "stray-write"),
        ),
        (
            Changing("clSetKernelArgSVMPointer", pointer=lambda pointer: Address(pointer.of)),
            ("clSetKernelArgSVMPointer", "coarse", "wrong-bytes"),
        ),
    ],
)
def test_a_fault_is_laid_at_its_call(runtime, layer, due):
    with runtime.driver.through(layer):
        assert found(runtime, EVERY_CALL) == [due]


def test_a_program_is_reduced_to_what_fails():
    def fails(case):
        return any(isinstance(step, Fill) and step.target.offset for step in case.program.steps)

    assert reduce_case(EVERY_CALL, fails).describe().splitlines() == [
        "1. svm2 = clSVMAlloc(size=2), then written whole",
        "2. clEnqueueSVMMemFill(svm2+1, pattern_size=1, size=1)",
    ]


def test_a_device_is_held_only_to_what_it_claims(runtime, monkeypatch):
    monkeypatch.setattr(runtime.driver, "query", lambda name: 1)
    assert not found(runtime, SvmCase(Program((FIRST,))))
    with pytest.raises(DeviceLimitError, match="no fine-grained"):
        found(runtime, EVERY_CALL)


def test_a_pointer_that_leaves_its_allocation_reaches_no_driver_and_fits_no_trace(runtime):
    driver, start = Driver(runtime.device), Address(Allocation(8))
    driver.call("clSVMAlloc", CONTEXT, 0, 8, 0, gives=start.of)
    with pytest.raises(HandleError, match="leave its allocation"):
        driver.command("SVMMemFill", IN_ORDER, start + 4, np.zeros(1, np.uint8), 1, 5)
    driver.call("clSVMFree", CONTEXT, start)
    with pytest.raises(HandleError, match="not a live"):
        driver.call("clSVMFree", CONTEXT, start)
    made, free = Step("clSVMAlloc", (Ref(1), 0, 8, 0), Ref(5)), Step("clSVMFree", (Ref(1), Ref(5)))
    check_steps([made, free])
    with pytest.raises(ValueError, match="step 3"):
        check_steps([made, free, free])


@pytest.mark.needs("cc")
def test_its_repro_checks_the_results(supervisor):
    def run(steps):
        with Reproducer(repro_files(steps, "")) as program:
            return program.run(supervisor.listing, 120).kind

    steps = record(supervisor, [EVERY_CALL])[0].steps
    assert run(steps) == "passed"
    assert b"SVM_PTRS, 3 * sizeof(void *)," in repro_files(steps, "")["repro.c"]
    short = [s.changed(size=16) if s.name == "clEnqueueSVMMemFill" else s for s in steps]
    assert run(short) == "failed"


def test_what_known_defects_ask_of_a_program():
    pointer, buffer = Launch(Place(1), Place(2), 1), Launch(Place(1), Place(3), 1)
    steps = FIRST, SECOND, CreateBuffer(3, 1), buffer, pointer, buffer, buffer
    facts = [facts for _, facts in SvmCase(Program(steps)).hazards()]
    assert [each["buffer_after_pointer"] for each in facts[3:]] == [False, False, True, False]
    kept = EVERY_CALL.without("migration_or_enqueued_free").program.steps
    assert [type(step) for step in EVERY_CALL.program.steps if step not in kept] == [Migrate]


def test_each_trigger_takes_only_its_own_maps():
    def mapping(name, flag):
        return Map((Range(Place(name), 1),), (flag,))

    made, invalidating = (FIRST, CreateBuffer(3, 1)), "WRITE_INVALIDATE_REGION"
    of_buffer = mapping(3, "READ"), mapping(3, invalidating), mapping(3, "READ")
    case = SvmCase(Program((*made, mapping(1, invalidating), mapping(1, "READ"), *of_buffer)))
    plain = case.without("invalidating_map").program.steps
    assert plain[2:] == (mapping(1, "WRITE"), mapping(1, "READ"), *of_buffer)
    assert case.without("buffer_mapped_after_writing_map").program.steps == case.program.steps[:-1]
