"""What lies above the agent: round trips, the device's clock and memory, and repro.c there."""

from dataclasses import replace

import numpy as np
import pytest
from commanding import command
from onnx import helper

from clproof.conformance.strategies.math_cases import builtin_cases
from clproof.conformance.strategies.memory import single_calls
from clproof.engine import Session
from clproof.engine.launch.runtime import Runtime
from clproof.engine.links.choice import link_to
from clproof.engine.opencl.agent.wire import traffic
from clproof.engine.opencl.loader import survey_at
from clproof.engine.opencl.transport import Depth, Layer
from clproof.engine.timing import timed
from clproof.harness.cases.graph import GraphCase
from clproof.harness.cases.memory.program import MemoryCase
from clproof.harness.core.budget import MIB
from clproof.harness.core.case import Rig
from clproof.harness.isolation.supervisor import Supervisor
from clproof.harness.repro.printing import repro_files
from clproof.harness.repro.reproducer import Reproducer
from clproof.harness.run import targets
from clproof.harness.search.confirm import Confirmed
from clproof.harness.search.search import drawn
from clproof.harness.triage import inquiry, variations
from clproof.reference.memory.program import Buffer, Command, Program, Side
from planting import building, faulty_driver, needs_oclgrind, pooling
from stand_ins import reached, relayed_board
from support import model_of

pytestmark = pytest.mark.needs("cc")
CHAIN = model_of(
    [helper.make_node("Neg", [f"x{i}"], [f"x{i + 1}"]) for i in range(20)],
    {"x0": ("f4", [4])},
    ["x20"],
)
FEEDS = {"x0": np.ones(4, np.float32)}


@pytest.fixture(scope="module")
def local():
    return Runtime(survey_at("local").select("embedded"))


@pytest.fixture(scope="module")
def boards_environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("board")
    return folder, relayed_board(folder, 2, OCL_ICD_VENDORS=faulty_driver(folder, for_c=True))


@pytest.fixture
def board(boards_environment, monkeypatch):
    """Its one device, whose driver has the fault that PLANTED names."""
    reached("ssh:board", boards_environment[1], monkeypatch)
    (device,) = survey_at("ssh:board").devices
    return device


def round_trips(runtime, case):
    """Once its programs have been built."""
    for _ in range(2):
        before = traffic.round_trips
        judgement = case.judge(case.execute(Rig(runtime, lambda step: None)), runtime.device)
        runtime.driver.settle()
        assert judgement.judged
        assert not judgement.violations
    return traffic.round_trips - before


@pytest.mark.parametrize("options", [{}, {"guarding": "fenced"}, {"layout": "image"}], ids=str)
def test_an_op_takes_one_round_trip(local, options):
    assert round_trips(local, pooling(**options)) == 1


def test_so_do_all_calls_of_a_built_in(local):
    (case,) = builtin_cases("fabs", [np.full((1, 48), -4, np.float32)])
    assert (len(case.calls) > 1, round_trips(local, case)) == (True, 1)


def test_a_graphs_steps_share_round_trips(local):
    assert round_trips(local, GraphCase.of(CHAIN, FEEDS, fusion=False, guarding="nan")) <= 6


def test_a_memory_program_takes_one_for_each_object_and_two_for_each_call(local):
    for case in drawn(single_calls("FillBuffer", local.device.base_alignment), 5, 1):
        assert round_trips(local, case) == len(case.program.objects) + 2


def copies(count):
    copy = Command("CopyBuffer", (8, 1, 1), Side(1), Side(0), blocking=False)
    return MemoryCase(Program((Buffer(8), Buffer(8)), (copy,) * count), 128)


def test_commands_that_are_to_race_are_not_parted_by_round_trips(local):
    # The two are those of the first run, which looks at each command by itself.
    assert round_trips(local, copies(5)) - round_trips(local, copies(4)) == 2


class SpoilsTheThirdCopy(Layer):
    """The driver itself refuses it, so its error comes as late as any through the agent."""

    depth, copies = Depth.FAULTS, 0

    def make(self, call):
        self.copies += call.name == "clEnqueueCopyBuffer"
        if call.name == "clEnqueueCopyBuffer" and self.copies == 3:
            call["size"] = 1000
        self.inner.make(call)


def test_a_command_that_is_refused_only_in_the_race_is_misordered(local):
    with local.driver.through(SpoilsTheThirdCopy()):
        observed = copies(2).execute(Rig(local, lambda step: None))
    (violation,) = copies(2).judge(observed, local.device).violations
    assert (violation.rule.name, "CL_INVALID_VALUE" in violation.detail) == ("misordered", True)


def test_a_timing_leaves_out_the_links_delay(board):
    with Session(CHAIN, board, cache=False) as session:
        timing = timed(session, FEEDS, 0, 3)
    assert min(timing.runs) > 0
    assert min(np.subtract(timing.runs_with_link, timing.runs)) > 0.004


def test_the_budget_is_the_boards(board, monkeypatch):
    link = link_to(board.via)
    small = replace(link.machine, cores=8, free_bytes=2000 * MIB)
    monkeypatch.setattr(type(link), "machine", small)
    monkeypatch.setattr(targets, "usable_device", lambda *choice: board)
    target = targets.examine("", 60, via=board.via).staffed(None, 1)
    assert (target.memory, target.workers) == (1000 * MIB, 1)


@needs_oclgrind
def test_repro_c_is_confirmed_on_the_board_and_its_controls_run_here(board, monkeypatch):
    monkeypatch.setenv("PLANTED", "wrong read")
    monkeypatch.setattr(variations, "of_trace", lambda steps: ())
    monkeypatch.setattr(inquiry._Inquiry, "_vary_case", lambda self, repro: None)
    monkeypatch.setattr(inquiry, "is_of_a_kernel", lambda *finding: False)
    with Supervisor(board, 120) as supervisor:
        failure, *_ = supervisor.run(pooling()).failures.values()
        confirmed = Confirmed((pooling(),), failure, "", 1, 1)
        triaged = inquiry.triage(confirmed, supervisor, "it", 3000)
    assert (triaged.verdict, triaged.reproducer) == ("driver", "reproduced")
    # The host's driver has the board's name, and is another one.
    (control,) = (result for what, result in triaged.evidence if "bundled)" in what)
    assert control == "passes (a related driver)"


def test_a_cut_link_is_no_crash_of_repro_c(board, boards_environment):
    cut = boards_environment[0] / "cut"
    with Reproducer(repro_files(building("kernel void k() {}"), "")) as program:
        assert program.run(board, 60).kind == "passed"
        cut.touch()
        try:
            ran = program.run(board, 60)
        finally:
            cut.unlink()
    assert (ran.kind, "ssh:board cannot be reached" in ran.said) == ("unfit", True)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "--via", "local", "--engine", "onnxruntime"], "does not go with --via"),
        (["run", "--via", "local", "--remote", "board"], "give one of them"),
        (["doctor", "--via", "usb"], "--via takes adb, adb:SERIAL, ssh:HOST or local"),
    ],
)
def test_what_cannot_work_is_refused(arguments, said, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command(*arguments) == 2
    assert said in capsys.readouterr().err
