"""A workaround for a call changes no result, and the driver no longer sees what it avoids."""

import pickle
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest

from call_workarounds import cases_of, cures, spoilt
from clproof.engine.launch.runtime import Runtime
from clproof.engine.opencl.driver import Driver
from clproof.engine.opencl.handles import CONTEXT, Event, Order
from clproof.engine.opencl.layers import Observer, implicit_layers, inheriting
from clproof.engine.opencl.transport import Depth
from clproof.engine.support.child_process import Child
from clproof.engine.support.errors import DriverError, HandleError
from clproof.harness.cases.memory.program import MemoryCase
from clproof.harness.cases.simulated import SimulatedCase
from clproof.harness.cases.smoke import SmokeCase
from clproof.harness.cases.worked_around import WorkedAroundCase, working_around
from clproof.harness.core.case import Case, Rig
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.workarounds.calls import EVERY
from clproof.reference.memory.program import Buffer, Command, Program, Side
from faults import layer, transfers
from planting import bundled

ASKING = """
kernel void ask(global uint *y, uint4 salt, uchar more) {
    size_t at = 0;
    for (int d = 2; d >= 0; d--)
        at = at * get_global_size(d) + get_global_id(d) - get_global_offset(d);
    y[24 * at] = get_work_dim() + salt.w + more;
    for (uint d = 0; d < 3; d++) {
        global uint *own = y + 24 * at + 1 + 7 * d;
        own[0] = get_global_id(d), own[1] = get_global_offset(d), own[2] = get_global_size(d);
#ifdef GROUPS
        own[3] = get_local_id(d), own[4] = get_local_size(d);
        own[5] = get_group_id(d), own[6] = get_num_groups(d);
#endif
    }
}
"""


def avoiding(what):
    return [each for each in EVERY if each.avoids == what]


@contextmanager
def driven(*workarounds):
    """A driver, and the calls that get past its workarounds."""
    calls = []
    below = Observer(calls.append)
    below.depth = Depth.TRACER
    driver = Driver(bundled_device(), [*(each.layer() for each in workarounds), below])
    yield driver, calls
    driver.close()


@cache
def bundled_device():
    return Runtime(bundled()).device


def test_a_workaround_is_equal_to_its_copy_in_another_process():
    copies = pickle.loads(pickle.dumps(EVERY))
    assert copies == EVERY
    assert len({*copies, *EVERY}) == len(EVERY)


@cache
def _asked(avoids, group):
    source, workarounds = "#define GROUPS" * bool(group) + ASKING, avoiding(avoids)
    y = np.zeros(24 * 6 * 4, np.uint32)
    with driven(*workarounds) as (driver, calls):
        kernel = driver.create_kernel(driver.build(source, ""), "ask")
        buffer = driver.create_buffer(y.nbytes, y, ["COPY_HOST_PTR"])
        driver.set_arguments(kernel, buffer, np.uint32([1, 2, 3, 400]), np.uint8(50))
        driver.launch(kernel, (6, 4), group, (5, 7))
        driver.read(buffer, y)
    return y, calls


@pytest.mark.parametrize(
    ("avoids", "group", "holds"),
    [
        ("a global offset", (3, 2), lambda x: x["offset"] is None),
        ("a launch in several dimensions", (3, 2), lambda x: x["work_dim"] == 1),
        ("a launch in fewer than three dimensions", (3, 2), lambda x: x["work_dim"] == 3),
        ("several work-groups in one launch", (3, 2), lambda x: x["size"] == x["group"]),
        ("arguments by value", (3, 2), lambda x: x["kernel"].name != "ask"),
        ("a NULL local size", None, lambda x: x["group"]),
    ],
)
def test_a_kernel_cannot_tell_that_its_launch_was_changed(avoids, group, holds):
    got, calls = _asked(avoids, group)
    launches = [call for call in calls if call.name == "clEnqueueNDRangeKernel"]
    assert launches
    assert all(map(holds, launches))
    assert got[0] == 452
    assert np.array_equal(got, _asked("", group)[0])


@pytest.mark.parametrize(("body", "left"), [("1", None), ("get_local_id(0)", (2,))])
def test_a_local_size_is_left_out_only_if_the_kernel_cannot_tell(body, left):
    source = f"kernel void k(global int *y) {{ y[get_global_id(0)] = {body}; }}"
    with driven(*avoiding("a given local size")) as (driver, calls):
        kernel = driver.create_kernel(driver.build(source, ""), "k")
        driver.set_arguments(kernel, driver.create_buffer(16))
        driver.launch(kernel, (4,), (2,))
        assert calls[-1]["group"] == left
        driver.finish()


@pytest.mark.parametrize("workaround", avoiding("clEnqueueFillBuffer"), ids=lambda x: x.advice)
def test_a_substitute_waits_for_its_list_and_an_invalid_call_gets_through(workaround):
    pattern, found = np.uint8([1, 2]), np.ones(8, np.uint8)
    with driven(workaround) as (driver, calls):
        buffer, queue = driver.create_buffer(8, 0 * found, ["COPY_HOST_PTR"]), driver.create_queue()
        driver.call("clCreateUserEvent", CONTEXT, gives=(gate := Event()))
        driver.fill(buffer, pattern, 2, 4, Order(queue, (gate,), False, done := Event()))
        driver.release(done)
        driver.flush(queue)
        driver.read(buffer, found)
        assert not found.any()
        driver.call("clSetUserEventStatus", gate, 0)
        driver.finish(queue)
        driver.read(buffer, found)
        assert found.tolist() == [0, 0, 1, 2, 1, 2, 0, 0]
        assert "clEnqueueFillBuffer" not in {call.name for call in calls}
        with pytest.raises(DriverError, match="clEnqueueFillBuffer"):
            driver.fill(buffer, pattern, 1, 4)


def test_a_binary_stands_for_its_source_in_another_context():
    workarounds = avoiding("clCreateProgramWithBinary")
    with driven(*workarounds) as (driver, first):
        binary = driver.binary(driver.build("kernel void k() {}", ""))
    with driven(*workarounds) as (driver, second):
        driver.create_kernel(driver.build(binary, ""), "k")
    names = {call.name for call in first + second}
    assert not names & {"clGetProgramInfo", "clCreateProgramWithBinary"}


class _Opened(Case, frozen=True):
    def execute(self, rig):
        return rig.runtime.driver


def test_cases_share_a_context_until_one_has_other_workarounds():
    rig = Rig(Runtime(bundled()), lambda step: None)
    first, same, other = (
        WorkedAroundCase(_Opened(), pickle.loads(pickle.dumps(tuple(each)))).execute(rig)
        for each in (EVERY[:1], EVERY[:1], ())
    )
    assert first is same
    assert len({first, other, rig.runtime.driver}) == 3
    other.finish()
    with pytest.raises(HandleError):
        first.finish()


def test_a_child_inherits_the_workarounds():
    with working_around(avoiding("clEnqueueReadBuffer")), Child({}) as child:
        layers = child.ask(inheriting(implicit_layers), lambda waited: False)
    assert len(layers) == 2


def test_a_simulated_case_takes_its_workarounds_into_the_simulator(monkeypatch):
    monkeypatch.setattr(SimulatedCase, "execute", lambda case, rig: case)
    ran = WorkedAroundCase(SimulatedCase(SmokeCase()), (EVERY[0],)).execute(None)
    assert ran == SimulatedCase(WorkedAroundCase(SmokeCase(), (EVERY[0],)))


@pytest.mark.parametrize("suite", ["images", "invalid"])
def test_healthy_cases_stay_healthy(sound, suite):
    cases = cases_of(suite, sound.device, 1)
    runs, found = spoilt(sound, cases, lambda each: each.avoids.startswith(("clEnqueue", "CL_")))
    assert runs > 30
    assert not found


@pytest.mark.needs("cc")
def test_a_faulty_read_is_cured_by_its_own_workaround_alone(tmp_path):
    """The suite blames the call that came before it."""
    (fault,) = (each for each in transfers.FAULTS if each.name == "read-flips-last-byte")
    planted = fault.variables(layer("transfers", tmp_path), tmp_path)
    fill = Command("FillBuffer", (8, 1, 1), Side(0), pattern_size=4)
    case = MemoryCase(Program((Buffer(52, ("COPY_HOST_PTR",)),), (fill,)), 128)
    with Supervisor("embedded", timeout=120, environment=planted) as supervisor:
        assert cures(supervisor, case) == {"clEnqueueReadBuffer"}
        control = supervisor.run(WorkedAroundCase(case))
        assert control.failures.keys() == supervisor.run(case).failures.keys()
        assert control.breadcrumbs.call
