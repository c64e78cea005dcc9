"""The memory suite: its model on hand-computed values, and each check against a planted fault."""

import ctypes
import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from clproof.conformance.strategies.memory import invalid_calls, sequences, single_calls
from clproof.conformance.strategies.memory.invalid import SPOILERS
from clproof.engine.launch.runtime import Runtime
from clproof.engine.opencl.handles import Handle, Rectangle
from clproof.engine.opencl.layers import Failing
from clproof.engine.support.errors import DeviceLimitError, DriverError, HandleError
from clproof.harness.cases.memory.bandwidth import BandwidthCase
from clproof.harness.cases.memory.program import MemoryCase
from clproof.harness.cases.memory.soak import DeviceSoakCase, Round, SoakCase
from clproof.harness.core.breadcrumbs import Breadcrumbs
from clproof.harness.core.case import Rig
from clproof.harness.results.known import known_defects
from clproof.harness.saved import case_files, load_cases
from clproof.reference.memory.geometry import Box, store_of
from clproof.reference.memory.model import Model
from clproof.reference.memory.pixels import fill_colour, tamed
from clproof.reference.memory.program import (
    SIDES,
    Buffer,
    Command,
    Image,
    Program,
    Side,
    SubBuffer,
)
from clproof.reference.memory.refusals import refusal

ALIGNMENT = 128
RGBA8 = ("RGBA", "UNSIGNED_INT8")


@pytest.fixture(scope="module")
def runtime():
    return Runtime()


@pytest.fixture
def wrap(runtime, monkeypatch):
    """Replace a method of the driver by a function that gets the real one first."""

    def plant(name, wrong):
        right = getattr(runtime.driver, name)
        monkeypatch.setattr(runtime.driver, name, lambda *a, **k: wrong(right, *a, **k))

    return plant


def at(index, x=0, y=0, z=0, **more):
    return Side(index, (x, y, z), **more)


def linear(call, size, target, source=None, **more):
    return Command(call, (size, 1, 1), target, source, **more)


def case_of(objects, *commands):
    return MemoryCase(Program(tuple(objects), commands), ALIGNMENT)


def judged(runtime, case):
    return case.judge(case.execute(Rig(runtime, lambda step: None)), runtime.device)


def found(runtime, case):
    return [(*v.place, v.rule.name) for v in judged(runtime, case).violations]


def counting(program):
    """A model whose objects hold 0, 1, 2, ..."""
    model = Model(program)
    for index, each in enumerate(program.objects):
        if not isinstance(each, SubBuffer):
            model.stores[index] = np.arange(each.size, dtype=np.uint8)
    return model


def test_model_copies_a_rectangle_into_a_sub_buffer():
    model = counting(Program((Buffer(32), Buffer(12), SubBuffer(1, 4, 8))))
    source, target = at(0, 1, 1, 0, row_pitch=4, slice_pitch=16), at(2, 1, slice_pitch=4)
    model.transfer(Command("CopyBufferRect", (2, 1, 2), target, source))
    assert model.stores[1].tolist() == [0, 1, 2, 3, 4, 5, 6, 7, 8, 21, 22, 11]
    model.transfer(Command("CopyBufferRect", (1, 2, 1), at(2), source))
    assert model.stores[1].tolist()[3:7] == [3, 5, 9, 6]


def test_model_counts_an_image_in_pixels_and_a_buffer_in_bytes():
    model = counting(Program((Image((3, 2), ("RG", "UNSIGNED_INT8")), Buffer(6))))
    model.transfer(Command("CopyImageToBuffer", (1, 2, 1), at(1, 1), at(0, 2)))
    assert model.stores[1].tolist() == [0, 4, 5, 10, 11, 5]
    model.fill(Command("FillImage", (2, 1, 1), at(0, 1, 1)), np.array([7, 9], np.uint8))
    assert model.stores[0].tolist() == [0, 1, 2, 3, 4, 5, 6, 7, 7, 9, 7, 9]


def test_fill_colours():
    pixel = np.array([10, 20, 255, 0], np.uint8)
    assert fill_colour(("RGBA", "SIGNED_INT8"), pixel).tolist() == [10, 20, -1, 0]
    steps = fill_colour(("BGRA", "UNORM_INT8"), pixel) * np.float32(255)
    assert np.trunc(steps).tolist() == np.rint(steps).tolist() == [255, 20, 10, 0]
    one_and_a_half = np.array([0x00, 0x3E], np.uint8)
    assert fill_colour(("R", "HALF_FLOAT"), one_and_a_half)[0] == 1.5


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_tamed_bytes_are_normal_numbers(dtype):
    values = np.abs(tamed(np.random.default_rng(0).integers(0, 256, 1 << 16)).view(dtype))
    assert np.isfinite(values).all()
    assert values.min() >= np.finfo(dtype).smallest_normal


@st.composite
def boxes(draw):
    start, width, rows, slices, gap, spare = (draw(st.integers(0, n)) for n in (40, 3, 2, 2, 5, 2))
    row_pitch = width + 1 + gap
    return Box(start, width + 1, rows + 1, slices + 1, row_pitch, row_pitch * (rows + 1 + spare))


@settings(max_examples=300)
@given(boxes(), boxes())
def test_overlap_is_that_of_the_bytes(first, second):
    marks = np.zeros(256, np.uint8)
    first.of(marks)[...] = 1
    assert first.holds(np.arange(256)).tolist() == marks.astype(bool).tolist()
    assert first.overlaps(second) == second.of(marks).any()


@pytest.mark.parametrize("call", SPOILERS)
@settings(max_examples=25)
@given(data=st.data())
def test_invalid_programs_break_their_rule_in_the_last_step_only(call, data):
    for reason in SPOILERS[call]:
        program = data.draw(invalid_calls(call, reason, ALIGNMENT)).program
        *earlier, last = (refusal(program.objects, step, ALIGNMENT) for step in program.steps)
        assert not any(earlier)
        assert last.reason == reason


@settings(max_examples=150)
@given(sequences(list(SIDES), ALIGNMENT, queues=2))
def test_valid_programs_leave_nothing_undefined(case):
    objects = case.program.objects
    assert not any(refusal(objects, step, ALIGNMENT) for step in case.program.steps)
    for command in case.program.commands:
        pair = set(command.objects)
        if len(pair) == 2 and len({store_of(objects, index) for index in pair}) == 1:
            low, high = sorted((objects[index] for index in pair), key=lambda sub: sub.origin)
            assert low.origin + low.size <= high.origin


@settings(max_examples=30)
@given(case=sequences(list(SIDES), ALIGNMENT, queues=2))
def test_a_case_survives_saving(case, tmp_path_factory):
    folder = tmp_path_factory.mktemp("case")
    (folder / "case.json").write_bytes(case_files([case])["case.json"])
    assert load_cases(folder) == [case]


def test_a_program_reads_as_calls():
    fill = linear("FillBuffer", 8, at(1, 4), pattern_size=4)
    read = linear("ReadBuffer", 3, Side(shift=1), at(0, 130), queue=1, blocking=False)
    case = case_of([Buffer(200, ("USE_HOST_PTR",), 2), SubBuffer(0, 128, 12)], fill, read)
    assert case.describe().splitlines() == [
        "1. buffer1 = clCreateBuffer(CL_MEM_USE_HOST_PTR, size=200, host_ptr=page+2)",
        "2. sub2 = clCreateSubBuffer(buffer1, origin=128, size=12)",
        "3. clEnqueueFillBuffer(sub2, pattern_size=4, offset=4, size=8)",
        "4. clEnqueueReadBuffer(buffer1, blocking=CL_FALSE, offset=130, size=3, ptr=page+1) "
        "on a second queue after the event of 3",
    ]


@pytest.mark.parametrize("call", ["ReadImage", "WriteBufferRect", "MapImage", "NDRangeKernel"])
@settings(max_examples=15)
@given(data=st.data())
def test_a_right_driver_passes_and_keeps_no_object(runtime, call, data):
    before = runtime.driver.live(Handle) - len(runtime.programs._built)
    try:
        judgement = judged(runtime, data.draw(single_calls(call, ALIGNMENT)))
    except DeviceLimitError:
        reject()
    assert judgement.judged
    assert not judgement.violations
    assert runtime.driver.live(Handle) - len(runtime.programs._built) == before


COPY = linear("CopyBuffer", 9, at(1, 3), at(0, 1))
TWO_BUFFERS = [Buffer(16), Buffer(16)]


@pytest.mark.parametrize(("error", "rule"), [(-1, "wrong-bytes"), (1, "stray-write")])
def test_a_wrong_copy_is_blamed_though_later_calls_spread_or_bury_it(runtime, wrap, error, rule):
    wrap("copy", lambda copy, a, b, size, *rest: copy(a, b, size + error, *rest))
    read = linear("ReadBuffer", 16, Side(), at(1))
    case = case_of(TWO_BUFFERS, COPY, read, linear("FillBuffer", 16, at(1), pattern_size=1))
    (violation,) = judged(runtime, case).violations
    assert (*violation.place, violation.rule.name) == ("clEnqueueCopyBuffer", "valid", rule)
    assert violation.detail.startswith("line 3, clEnqueueCopyBuffer: 1 byte of buffer2")
    assert f"from byte {11 + (error > 0)} " in violation.detail


def test_a_write_beyond_host_memory_shows(runtime, wrap):
    def read(right, buffer, into, *rest):
        right(buffer, into, *rest)
        if rest:
            ctypes.memset(into.ctypes.data + into.size + 39, 0, 1)

    wrap("read", read)
    case = case_of([Buffer(16)], linear("ReadBuffer", 5, Side(shift=16), at(0)))
    assert found(runtime, case) == [("clEnqueueReadBuffer", "valid", "stray-write")]


def test_an_ignored_host_pitch_shows(runtime, wrap):
    wrap(
        "write_image",
        lambda f, i, data, size, at, *rest: f(i, data, size, Rectangle(at.origin), *rest),
    )
    write = Command("WriteImage", (2, 2, 1), at(0, 1, 1), Side(row_pitch=12))
    case = case_of([Image((4, 4), RGBA8)], write)
    assert found(runtime, case) == [("clEnqueueWriteImage", "valid", "wrong-bytes")]


def test_a_host_pointer_that_is_not_copied_shows(runtime, wrap):
    wrap("create_buffer", lambda create, size, host, flags: create(size, host))
    case = case_of([Buffer(16, ("COPY_HOST_PTR",))])
    assert found(runtime, case) == [("clCreateBuffer", "valid", "wrong-bytes")]


@pytest.mark.parametrize(
    ("flag", "rules"),
    [("READ", ["map-pointer"]), ("WRITE_INVALIDATE_REGION", ["map-pointer", "wrong-bytes"])],
)
def test_a_map_of_a_copy_shows(runtime, wrap, flag, rules):
    def of_a_copy(right, *arguments):
        mapped = right(*arguments)
        mapped.data = mapped.data.copy()
        return mapped

    wrap("map", of_a_copy)
    case = case_of([Buffer(16, ("USE_HOST_PTR",))], linear("MapBuffer", 8, at(0, 2), flags=(flag,)))
    assert [rule for *_, rule in found(runtime, case)] == rules


def test_a_wrong_map_pitch_shows(runtime, wrap):
    def too_narrow(right, *arguments):
        mapped = right(*arguments)
        mapped.pitches[0].value = 1
        return mapped

    wrap("map_image", too_narrow)
    case = case_of([Image((4, 4), RGBA8)], Command("MapImage", (2, 2, 1), at(0), flags=("READ",)))
    assert found(runtime, case) == [("clEnqueueMapImage", "valid", "map-pitch")]


def test_a_command_that_is_overtaken_shows_only_as_misordered(runtime, wrap):
    held = []

    def finish(right, *queue):
        while held:
            held.pop()()
        right(*queue)

    def copy(right, source, target, size, source_offset, target_offset, order):
        # Its event comes from a command that changes nothing, and the copy itself comes late.
        runtime.driver.read(source, np.empty(1, np.uint8), 0, order)
        held.append(lambda: right(source, target, size, source_offset, target_offset))

    wrap("finish", finish)
    wrap("copy", copy)
    case = case_of(TWO_BUFFERS, COPY, linear("ReadBuffer", 16, Side(), at(1), queue=1))
    assert found(runtime, case) == [("queues", "in-order", "misordered")]


@pytest.mark.parametrize(("late", "call"), [(2, "map"), (3, "unmap")])
def test_a_call_that_goes_before_the_fill_that_it_waits_for_shows(runtime, wrap, late, call):
    mapping = linear("MapBuffer", 16, at(1), flags=("READ",), queue=1)
    case = case_of(TWO_BUFFERS, COPY, mapping)
    assert found(runtime, case) == []

    def fill(right, buffer, value, offset, size, order):
        # Its event fires while the bytes are still those of the fill before.
        right(buffer, value - (value == late), offset, size, order)

    wrap("fill", fill)
    (violation,) = judged(runtime, case).violations
    assert violation.rule.name == "misordered"
    assert f"a fill that the {call} waited for" in violation.detail


TOO_LONG = case_of(TWO_BUFFERS, linear("CopyBuffer", 14, at(1, 3), at(0)))


def test_an_invalid_call_must_be_refused(runtime, wrap):
    assert found(runtime, TOO_LONG) == []
    wrap("copy", lambda copy, a, b, size, *rest: copy(a, b, size - 1, *rest))
    assert found(runtime, TOO_LONG) == [("clEnqueueCopyBuffer", "out-of-bounds", "not-refused")]


@pytest.mark.parametrize("accepted", [False, True])
def test_host_memory_outlives_a_call_that_was_wrongly_accepted(runtime, wrap, accepted):
    hosts = []

    def create(real, size, host=None, flags=None):
        hosts.extend([weakref.ref(host.base)] if host is not None else [])
        return real(size, host, flags)

    wrap("create_buffer", create)
    if accepted:
        wrap("copy", lambda copy, a, b, size, *rest: copy(a, b, size - 1, *rest))
    hosted = [Buffer(16, flags=("USE_HOST_PTR",)), Buffer(16)]
    found(runtime, case_of(hosted, linear("CopyBuffer", 14, at(1, 3), at(0))))
    gc.collect()
    assert [host() is not None for host in hosts] == [accepted]


def test_a_refused_call_must_change_nothing(runtime, wrap):
    wrap("copy", lambda copy, a, b, *rest: (copy(a, b, 4), copy(a, b, *rest)))
    assert found(runtime, TOO_LONG) == [("clEnqueueCopyBuffer", "out-of-bounds", "stray-write")]


def test_another_error_code_is_only_a_note(runtime):
    runtime.driver.add(Failing("clEnqueueCopyBuffer", -38))
    judgement = judged(runtime, TOO_LONG)
    assert not judgement.violations
    assert "CL_INVALID_MEM_OBJECT, not CL_INVALID_VALUE" in judgement.notes[0]


def test_a_valid_call_must_succeed_unless_memory_ran_out(runtime):
    runtime.driver.add(Failing("clEnqueueCopyBuffer", -8))
    case = case_of(TWO_BUFFERS, COPY)
    assert found(runtime, case) == [("clEnqueueCopyBuffer", "valid", "CL_MEM_COPY_OVERLAP")]
    runtime.driver.add(Failing("clEnqueueCopyBuffer", -6))
    with pytest.raises(DriverError, match="CL_OUT_OF_HOST_MEMORY"):
        found(runtime, case)


def test_host_memory_that_is_too_short_is_not_the_drivers_fault(runtime):
    with pytest.raises(HandleError, match="was given 4 bytes, and needs 8"):
        runtime.driver.create_buffer(8, np.zeros(4, np.uint8))
    with pytest.raises(HandleError, match="was given 15 bytes, and needs 16"):
        runtime.driver.create_image((2, 2), RGBA8, np.zeros(15, np.uint8))


def test_a_crash_is_placed_at_its_step():
    case = case_of([*TWO_BUFFERS, SubBuffer(0, 0, 16)], linear("CopyBuffer", 4, at(1), at(2)))
    assert case.place(Breadcrumbs(step=2)) == ("clCreateSubBuffer", "valid")
    assert case.place(Breadcrumbs(step=3)) == ("clEnqueueCopyBuffer", "valid")
    assert case.facts(Breadcrumbs(step=3))["sub_buffer"]


@pytest.mark.parametrize(("kept", "leaks"), [(0, False), (300, False), (None, True)])
def test_the_soak_tells_a_leak_from_a_pool(runtime, wrap, kept, leaks):
    pool = []

    def release(right, handle):
        if kept is None or len(pool) < kept:
            pool.append(np.ones(4096, np.uint8))
        right(handle)

    wrap("release", release)
    violations = judged(runtime, SoakCase("buffer", 1024, 20)).violations
    assert [violation.rule.name for violation in violations] == ["leak"] * leaks


def test_a_soak_that_ran_out_of_time_is_only_a_note(runtime):
    judgement = SoakCase("buffer", 1024, 20).judge([Round(20, 4096)], runtime.device)
    assert not judgement.violations
    assert "time ran out" in judgement.notes[0]


def test_a_device_that_fills_up_has_a_leak(runtime, wrap, monkeypatch):
    made = []

    def create(right, size, **flags):
        made.append(size)
        if sum(made) > 1 << 20:
            raise DriverError("clCreateBuffer", -4, "CL_MEM_OBJECT_ALLOCATION_FAILURE")
        return right(size, **flags)

    monkeypatch.setattr(
        runtime.driver, "device", replace(runtime.device, kind="gpu", global_memory=1 << 20)
    )
    wrap("query", lambda right, name: False)
    assert not judged(runtime, DeviceSoakCase()).violations
    wrap("create_buffer", create)
    assert [v.rule.name for v in judged(runtime, DeviceSoakCase()).violations] == ["leak"]


def test_bandwidth_is_a_figure_of_copies_that_were_right(runtime, wrap):
    judgement = judged(runtime, BandwidthCase(1 << 20))
    assert judgement.figures["device to device, 1 MiB"].endswith("GB/s")
    assert not judgement.violations
    wrap("copy", lambda copy, a, b, size, *rest: copy(a, b, size // 2, *rest))
    assert judged(runtime, BandwidthCase(1 << 20)).violations


@pytest.mark.parametrize(
    "defect",
    [
        defect
        for defect in known_defects()
        if defect.suite == "memory" and isinstance(load_cases(defect.folder)[-1], MemoryCase)
    ],
    ids=lambda defect: defect.name,
)
def test_a_known_defect_covers_its_own_case(defect):
    (case,) = load_cases(defect.folder)
    # A step that fails only while commands race is put down to the queues.
    racing = "queues", "out-of-order" if case.program.out_of_order else "in-order"
    steps = case.hazards()
    assert any(defect.covers(place, facts) for own, facts in steps for place in (own, racing))
