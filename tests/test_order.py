"""Scripts of order: the model on hand-worked cases, each check against a fault, and repro.c."""

import json
import subprocess
from contextlib import nullcontext

import numpy as np
import pytest

from clproof.conformance.strategies.order import FENCES, WORK, Mix, scripts
from clproof.engine.launch.runtime import Runtime
from clproof.engine.opencl.constants import PROFILING_INFO
from clproof.engine.opencl.transport import Depth, Layer
from clproof.engine.support.errors import DeviceLimitError
from clproof.harness.cases.order.facts import facts_of
from clproof.harness.cases.order.script import OrderCase
from clproof.harness.cases.order.triggers import TRIGGERS
from clproof.harness.core.case import Rig
from clproof.harness.core.errors import InputError
from clproof.harness.repro.printing import repro_files
from clproof.harness.repro.recording import record
from clproof.harness.repro.reproducer import Reproducer
from clproof.harness.saved import case_files, load_cases
from clproof.harness.search.reducer import reduce_case
from clproof.harness.search.search import drawn
from clproof.reference.order.model import Undefined, apply, followed
from clproof.reference.order.script import (
    REPLAY,
    Callback,
    Command,
    Complete,
    Finish,
    Invalid,
    Queue,
    Recording,
    Release,
    Script,
    UserEvent,
    Wait,
)
from planting import STRICT, bundled
from support import need

IN_ORDER, OUT_OF_ORDER, TIMED = (Queue(),), (Queue(out_of_order=True),), (Queue(profiling=True),)
GATE, HELD = UserEvent(1), Command("FillBuffer", after=(1,), event=2)
OTHER = Command("FillBuffer", target=1, event=9)
MARKER, BARRIER = Command("MarkerWithWaitList", event=3), Command("BarrierWithWaitList", event=3)
ONE_FILL = (Recording(0, (Command("FillBuffer"),)),)


@pytest.fixture(scope="module")
def runtime():
    return Runtime()


class Spoiling(Layer):
    depth = Depth.FAULTS

    def __init__(self, name, spoil):
        self._name, self._spoil = name, spoil

    def make(self, call):
        if call.name != self._name or self._spoil(call) != "dropped":
            self.inner.make(call)


def violations(runtime, case, layer=None):
    with runtime.driver.through(layer) if layer else nullcontext():
        return case.execute(Rig(runtime, lambda step: None)).violations


def without_events(call):
    call["num_events"], call["events"] = 0, None


@pytest.mark.parametrize(
    ("queues", "actions", "held"),
    [
        (IN_ORDER, (OTHER,), [1, 2]),
        (OUT_OF_ORDER, (OTHER,), [1]),
        (OUT_OF_ORDER, (MARKER, OTHER), [1, 2]),
        (OUT_OF_ORDER, (BARRIER, OTHER), [1, 2, 3]),
        (OUT_OF_ORDER, (OTHER, Command("BarrierWithWaitList", after=(9,))), [1]),
        (2 * IN_ORDER, (Command("Barrier", 1), Command("CopyBuffer", 1, (2,), 0, 1)), [1, 3]),
        (IN_ORDER, (OTHER, Complete(1)), []),
    ],
)
def test_what_a_user_event_holds_back(queues, actions, held):
    model = followed(Script(queues, (GATE, HELD, *actions)))
    assert [at for at, node in model.nodes.items() if node.command and model.held(at)] == held


@pytest.mark.parametrize(
    ("actions", "why"),
    [
        ((Command("ReadBuffer", event=5),), "races"),
        ((MARKER, Command("FillBuffer")), "races"),
        ((Finish(0),), "for ever"),
        # A driver may keep an out-of-order queue in order.
        ((OTHER, Wait((9,))), "for ever"),
        ((Command("ReadBuffer", event=5, source=1, blocking=True),), "for ever"),
        ((Release(1),), "still needed"),
        ((Release(2), Callback(2)), "no event 2"),
        ((Complete(1), Complete(1)), "no unset"),
        ((Invalid(1, "set-twice"),), "not be invalid"),
        ((Command(REPLAY, after=(2,)), Command(REPLAY, after=(2,))), "races"),
    ],
)
def test_what_the_specification_leaves_open_is_no_script(actions, why):
    with pytest.raises(Undefined, match=why):
        followed(Script(OUT_OF_ORDER, (GATE, HELD, *actions), ONE_FILL))


@pytest.mark.parametrize(
    ("call", "due"),
    [
        ("CopyBuffer", [10, 20, 30, 40]),
        ("CopyBufferRect", [1, 10, 3, 30]),
        ("NDRangeKernel", [18, 31, 44, 42]),
        ("MigrateMemObjects", [1, 2, 3, 2**32 - 1]),
    ],
)
def test_what_a_command_leaves(call, due):
    buffers = {0: np.array([1, 2, 3, 2**32 - 1], "u4"), 1: np.array([10, 20, 30, 40], "u4")}
    apply(Command(call, source=1, value=5), buffers)
    assert buffers[0].tolist() == due


def test_a_command_buffer_is_pending_until_the_host_has_waited():
    again = [Script(IN_ORDER, (Command(REPLAY), *between, Command(REPLAY)), ONE_FILL)
             for between in ((), (Finish(0),))]  # fmt: skip
    assert [followed(script).replays_pending for script in again] == [True, False]


def test_a_defect_of_barriers_covers_only_what_is_ordered_with_it():
    def covered(*after):
        second = Command("BarrierWithWaitList", after=after)
        elsewhere = Command("FillBuffer", queue=1, target=2)
        script = Script(2 * OUT_OF_ORDER, (GATE, HELD, BARRIER, second, OTHER, elsewhere))
        return [facts_of(script, step)["barrier_behind_barrier"] for step in (4, 5)]

    assert (covered(1), covered(3)) == ([True, False], [False, False])


@pytest.mark.parametrize("trigger", TRIGGERS)
def test_taking_a_trigger_out_keeps_the_order(trigger):
    def order(case):
        nodes = followed(case.script).nodes
        places = list(nodes)
        return [sorted(map(places.index, node.before)) for node in nodes.values()]

    cases = drawn(scripts(Mix((*WORK, *FENCES, REPLAY), out_of_order=True)), 15, 1)
    changed = [case.without(trigger) for case in cases]
    assert changed != cases
    assert list(map(order, changed)) == list(map(order, cases))


def _set(**arguments):
    return lambda call: [call.__setitem__(name, value) for name, value in arguments.items()]


def _time(asked, given):
    asked, given = PROFILING_INFO[asked], PROFILING_INFO[given]
    return lambda call: call["key"] == asked and call.__setitem__("key", given)


@pytest.mark.parametrize(
    ("queues", "actions", "call", "spoil", "rule"),
    [
        (IN_ORDER, (), "clEnqueueFillBuffer", without_events, "ran-early"),
        (IN_ORDER, (), "clEnqueueFillBuffer", _set(size=4), "wrong-bytes"),
        (IN_ORDER, (Callback(2),), "clSetEventCallback", _set(state=2), "callback-status"),
        (TIMED, (), "clGetEventProfilingInfo", _time("END", "SUBMIT"), "times-misordered"),
        (TIMED, (), "clGetEventProfilingInfo", _time("QUEUED", "SUBMIT"), "time-span"),
        (OUT_OF_ORDER, (), "clCreateCommandQueue", _set(properties=0), "queue-properties"),
        (
            IN_ORDER,
            (Invalid(1, "user-event"),),
            "clGetEventProfilingInfo",
            lambda call: "dropped",
            "not-refused",
        ),
    ],
)
def test_each_check_can_fail(runtime, queues, actions, call, spoil, rule):
    case = OrderCase(Script(queues, (GATE, HELD, *actions)))
    assert not violations(runtime, case)
    assert rule in [each.rule.name for each in violations(runtime, case, Spoiling(call, spoil))]


def test_a_script_is_reduced_to_the_missed_dependency(runtime):
    def fails(case):
        found = violations(runtime, case, Spoiling("clEnqueueCopyBuffer", without_events))
        return any(each.rule.name == "ran-early" for each in found)

    first = next(filter(fails, drawn(scripts(Mix(("CopyBuffer", "FillBuffer"))), 20, 1)))
    event, copy = reduce_case(first, fails).script.actions
    assert (copy.call, copy.after) == ("CopyBuffer", (event.event,))


@pytest.mark.parametrize(
    ("version", "why"),
    [((0, 9, 9), "0.9.9 .* does not know"), ((2, 0, 0), "does not know"), (None, "does not tell")],
)
def test_an_unknown_version_of_command_buffers_is_never_called(runtime, monkeypatch, version, why):
    monkeypatch.setattr(type(runtime.device), "has", lambda device, name: True)
    monkeypatch.setattr(runtime.driver, "query", lambda name: {"cl_khr_command_buffer": version})
    with pytest.raises(DeviceLimitError, match=why):
        violations(runtime, OrderCase(Script(IN_ORDER, (Command(REPLAY),), ONE_FILL)))


def test_scripts_are_saved_and_a_bad_one_is_refused(tmp_path):
    mix = Mix((*WORK, *FENCES, REPLAY), None, None, with_properties=True, callbacks=True)
    cases, path = drawn(scripts(mix), 10, 1), tmp_path / "case.json"
    path.write_bytes(case_files(cases)["case.json"])
    assert load_cases(tmp_path) == cases
    saved = json.loads(path.read_text())
    saved["cases"][0]["script"]["actions"].append({"type": "Wait", "events": [999]})
    path.write_text(json.dumps(saved))
    with pytest.raises(InputError, match="is not a saved case: there is no event 999"):
        load_cases(tmp_path)


def ran(steps):
    need("cc")
    with Reproducer(repro_files(steps, "")) as program:
        subprocess.run(["cc", *STRICT, "-fsyntax-only", "repro.c"], cwd=program.folder, check=True)
        return program.run(bundled(), 60)


def test_repro_c_checks_statuses_callbacks_and_times(supervisor):
    read = Command("ReadBuffer", event=3)
    actions = GATE, HELD, read, Callback(3), Complete(1), Wait((3,)), Invalid(1, "user-event")
    queue = Queue(profiling=True, properties="list")
    steps = record(supervisor, [OrderCase(Script((queue,), actions))])[0].steps
    assert ran(steps).kind == "passed"
    loose = {"num_events": 0, "events": None}
    early = ran([s.changed(**loose) if s.name == "clEnqueueFillBuffer" else s for s in steps])
    assert "CL_EVENT_COMMAND_EXECUTION_STATUS of line 2" in early.said
    assert "the number of calls while its event is held back" in early.output
