"""A plan that is patched for other shapes is the plan that would be made for them."""

import gc
import tracemalloc
import weakref
from contextlib import closing

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from onnx.helper import make_node

from clproof.conformance.strategies.decoders import decoder_cases
from clproof.conformance.strategies.graphs import graph_cases
from clproof.engine import DriverError, Session
from clproof.engine.launch.builder import Launch, Operand
from clproof.engine.launch.runtime import Runtime
from clproof.engine.memory.allocator import Allocator, Slot
from clproof.engine.opencl.handles import Buffer, Kernel
from clproof.engine.opencl.layers import Failing
from clproof.engine.planning import executor, planner
from clproof.engine.planning.executor import Executor
from clproof.engine.planning.plan import Plan
from clproof.reference import ModelError, evaluate
from clproof.reference.loading import load
from support import model_of


@pytest.fixture(scope="module")
def runtime():
    return Runtime()


def _listing(plan):
    """All that it holds, with numbers for its slots."""
    numbers = {}

    def shown(x):
        if isinstance(x, Operand):
            return x.shape, shown(x.slot)
        if isinstance(x, Slot):
            number = numbers.setdefault(x, len(numbers))
            return number, x.shape, x.storage, x.feed, x.alarm, x.data is None or shown(x.data)
        return x.shape, x.dtype, x.tobytes()

    lines = [str(plan)]
    for group in plan.stage.groups:
        read = {name: x for name, x in group.inputs.items() if isinstance(x, Operand)}
        lines += [(name, shown(x)) for name, x in (read | group.outputs).items()]
        for step in group.steps:
            lines.append((isinstance(step, Launch) and step.source, *map(shown, step.arguments)))
    return lines


def patches_in(runtime, case):
    """Holds each run against that of a new executor."""

    def new():
        graph, allocator = load(case.model()), Allocator(runtime.driver)
        return closing(Executor(graph, runtime, allocator, case.options, True))

    def run(one, feeds):
        outputs = {name: (y.shape, y.tobytes()) for name, y in one.run(feeds).items()}
        return outputs, [_listing(part) for part in one.last_run if isinstance(part, Plan)]

    with new() as used:
        patches = 0
        for feeds in case.runs + case.runs[:1]:
            with new() as fresh:
                assert run(used, feeds) == run(fresh, feeds)
            patches += any(isinstance(part, Plan) and part.patches for part in used.last_run)
    return patches


def patches_among(runtime, cases, examples):
    counts = []

    @given(cases)
    @settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    def hold(case):
        counts.append(patches_in(runtime, case))

    hold()
    return sum(counts)


@pytest.mark.parametrize(
    "cases",
    [decoder_cases("fp32"), graph_cases("fp32", "buffer", True)],
    ids=["decoders", "chains"],
)
def test_a_patched_plan_is_like_a_new_one(runtime, cases):
    assert patches_among(runtime, cases, 8) >= 3


def _growing(layers=3):
    nodes = [make_node("Concat", [f"past{i}", "x"], [f"y{i}"], axis=0) for i in range(layers)]
    inputs = dict.fromkeys(["x", *(f"past{i}" for i in range(layers))], ("float32", None))
    return model_of(nodes, inputs, [node.output[0] for node in nodes])


def _run(session, *lengths, **more):
    feeds = {f"past{i}": np.full((n, 8), n, np.float32) for i, n in enumerate(lengths)}
    outputs = session.run(feeds | {"x": (x := np.ones((1, 8), np.float32))}, **more)
    for y, past in zip(outputs.values(), feeds.values(), strict=True):
        np.testing.assert_array_equal(y.numpy() if more else y, np.concatenate([past, x]))


def _counted(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or function(*given))
    return calls


def test_alike_layers_share_a_rehearsal_only_while_their_shapes_agree(monkeypatch):
    session, rehearsed = Session(_growing()), _counted(monkeypatch, planner.Planner, "again")
    counts = []
    for lengths in [(1, 1, 1), (2, 2, 2), (3, 4, 3), (5, 5, 5), (5, 5, 6)]:
        rehearsed.clear()
        _run(session, *lengths)
        counts.append(sum(not draft.result for _, draft in rehearsed))
    assert counts == [0, 2, 3, 2, 1]


def test_shapes_that_take_turns_get_a_plan_each(monkeypatch):
    session, patched = Session(_growing(1)), _counted(monkeypatch, Plan, "patch")
    planned = _counted(monkeypatch, executor, "plan_stage")
    for length in [1, 2, 3] * 4:
        _run(session, length)
    assert (len(planned), len(patched)) == (3, 2)


@pytest.mark.parametrize("more", [{}, {"on_device": ["y0"]}], ids=["arrays", "tensors"])
def test_memory_follows_a_length_up_and_down(monkeypatch, more):
    session, planned = Session(_growing(1)), _counted(monkeypatch, executor, "plan_stage")
    for length in [*range(1, 300), 100_000, 7]:
        _run(session, length, **more)
        assert session._executor.device_bytes() <= 8 * 32 * length + (1 << 17)
    driver, patcher = session._runtime.driver, session._executor.last_run[0]._patcher
    assert (len(planned), driver.live(Kernel), len(patcher._kinds)) == (1, 1, 1)
    assert driver.live(Buffer) < 30


def test_a_cache_past_the_pools_usual_limit_takes_no_new_buffers(monkeypatch):
    monkeypatch.setattr("clproof.engine.memory.pool._MAX_IDLE_BYTES", 0)
    session = Session(_growing(1))
    cache, x = session.tensor(np.ones((900, 8), np.float32)), np.ones((1, 8), np.float32)
    made = _counted(monkeypatch, session._runtime.driver, "create_buffer")
    for token in range(40):
        cache = session.run({"past0": cache, "x": x}, on_device=["y0"])["y0"]
        if token == 9:
            made.clear()
    assert (made, cache.numpy().sum()) == ([], 940 * 8)


def test_a_cpu_works_on_a_long_cache_in_place_and_still_sees_what_the_caller_changes(monkeypatch):
    session, x = Session(_growing(2)), np.ones((1, 8), np.float32)
    sent = _counted(monkeypatch, Allocator, "write")
    caches, kept, counts = [np.zeros((20_000, 8), np.float32) for _ in range(2)], [], []
    for token in range(7):
        caches[0][token] = token
        caches[1] = caches[0] if token == 4 else caches[1][:5] if token == 5 else caches[1]
        sent.clear()
        outputs = session.run({"past0": caches[0], "past1": caches[1], "x": x}).values()
        kept += [(y, np.concatenate([past, x])) for y, past in zip(outputs, caches, strict=True)]
        caches, counts = list(outputs), [*counts, len(sent)]
        for y, due in kept[-4:]:
            np.testing.assert_array_equal(y[7:], due[7:])
        np.testing.assert_array_equal(caches[0], kept[-2][1])
    assert counts[2:] == [1, 1, 2, 2, 2]
    session.close()
    assert session._runtime.driver.live(Buffer) == 0


def test_a_dropped_session_goes_without_the_collector():
    session = Session(_growing(1))
    for length in (1, 2):
        _run(session, length)
    graph = weakref.ref(session._executor.graph)
    gc.disable()
    try:
        del session
        assert graph() is None
    finally:
        gc.enable()


def test_shapes_that_are_refused_leave_the_plan_as_it_was():
    session = Session(_growing(2))
    _run(session, 2, 2)
    feeds = {"past0": (9, 8), "past1": (9, 7), "x": (1, 8)}
    with pytest.raises(ModelError, match="may differ only in axis 0"):
        session.run({name: np.ones(shape, np.float32) for name, shape in feeds.items()})
    _run(session, 2, 2)
    _run(session, 9, 2)


@pytest.mark.parametrize("call", ["clCreateBuffer", "clSetKernelArg", "clEnqueueWriteBuffer"])
def test_a_call_that_fails_in_a_patch_harms_no_later_run(call):
    session = Session(_growing(1))
    _run(session, 2)
    driver = session._runtime.driver
    with driver.through(Failing(call, -30)), pytest.raises(DriverError, match=call):
        _run(session, 900)
    for length in (900, 2):
        _run(session, length)
    session.close()
    assert (driver.live(Buffer), driver.live(Kernel)) == (0, 0)


def test_a_patch_follows_elements_that_decide_shapes_even_in_one_array():
    nodes = [make_node("Slice", ["x", "start", "end"], ["y"])]
    inputs = {"x": ("float32", None), "start": ("int64", [1]), "end": ("int64", [1])}
    session = Session(model := model_of(nodes, inputs, ["y"]))
    feeds = {"x": np.arange(20, dtype=np.float32), "start": np.int64([1]), "end": np.int64([9])}
    for _ in range(3):
        feeds["start"] += 1
        np.testing.assert_array_equal(session.run(feeds)["y"], evaluate(model, feeds)["y"])
    assert session._executor.last_run[0].patches == 2


@pytest.mark.parametrize("picking", [["Gather", "table", "n"], ["Slice", "table", "zero", "n"]])
def test_a_patch_does_not_copy_the_table_that_it_picks_rows_from(picking):
    op, *inputs = picking
    table = np.arange(1 << 20, dtype=np.float32).reshape(-1, 4)
    nodes = [make_node("Shape", ["x"], ["n"]), make_node(op, inputs, ["y"])]
    constants = {"table": table, "zero": np.int64([0])}
    session = Session(model_of(nodes, {"x": ("float32", None)}, ["y"], constants))
    session.run({"x": np.ones(2, np.float32)})
    tracemalloc.start()
    y = session.run({"x": np.ones(3, np.float32)})["y"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_array_equal(y, table[3:4] if op == "Gather" else table[:3])
    assert peak < table.nbytes // 8


def test_a_bad_index_is_named_with_its_own_node_and_the_new_length():
    nodes = [make_node("Gather", [x, f"at_{x}"], [f"y_{x}"], f"of_{x}") for x in "ab"]
    inputs = dict.fromkeys("ab", ("float32", None)) | dict.fromkeys(["at_a", "at_b"], ("int64", []))
    session, at = Session(model_of(nodes, inputs, ["y_a", "y_b"])), np.array(4)
    session.run(dict.fromkeys("ab", np.ones(5, np.float32)) | {"at_a": at, "at_b": at})
    with pytest.raises(ModelError, match=r"'of_b'.*\b3\b"):
        session.run(dict.fromkeys("ab", np.ones(3, np.float32)) | {"at_a": at * 0, "at_b": at})
    assert session._executor._plans[0].popitem()[1].patches == 1
