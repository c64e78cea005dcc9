"""A session's tensors, and the pool that they share with its plans."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from onnx.helper import make_node

from clproof.engine import DriverError, Session, Tensor, TensorError
from clproof.engine.launch.runtime import Runtime
from clproof.engine.memory.pool import BufferPool
from clproof.engine.opencl.handles import Buffer, Kernel
from clproof.engine.opencl.layers import Failing, Observer
from clproof.engine.planning.plan import Plan
from clproof.harness.cases.runtime.case import RuntimeCase
from clproof.harness.cases.runtime.workload import Chain
from clproof.reference import ModelError, UnsupportedError
from support import model_of

X = np.array([[-1, 2, -3], [4, -5, 6]], np.float32)
ROWS = {"x": ("float32", ["n", 3])}
TWICE = model_of([make_node("Add", ["x", "x"], ["y"])], ROWS, ["y"])


def _watch(session, *starts):
    calls = []
    session._runtime.driver.add(Observer(lambda c: c.name.startswith(starts) and calls.append(c)))
    return calls


def _transfers(session):
    return _watch(session, "clEnqueueRead", "clEnqueueWrite", "clEnqueueMap", "clEnqueueUnmap")


def _twice(session, x):
    return session.run({"x": x}, on_device=["y"])["y"]


@pytest.mark.parametrize(
    ("precision", "layout", "dtype"),
    [
        ("fp32", "buffer", "float32"),
        ("fp32", "buffer", "int64"),
        ("fp32", "image", "float32"),
        ("fp16", "buffer", "float32"),
        ("fp16", "image", "float32"),
        ("fp16", "buffer", "float16"),
        ("fp16-native", "buffer", "float32"),
    ],
)
def test_a_state_goes_round_without_the_host_and_ends_as_with_arrays(precision, layout, dtype):
    start = np.random.default_rng(0).normal(0, 9, (1, 5, 3, 2)).astype(dtype)
    inputs = dict.fromkeys("sx", (dtype, start.shape))
    model = model_of([make_node("Add", ["s", "x"], ["y"])], inputs, ["y"])
    try:
        session = Session(model, precision=precision, layout=layout, fallback=False)
    except UnsupportedError as lack:
        pytest.skip(str(lack))
    due = start
    for _ in range(4):
        due = session.run({"s": due, "x": start})["y"]
    x = session.tensor(start)
    state = session.run({"s": x, "x": x}, on_device=["y"])["y"]
    transfers = _transfers(session)
    for _ in range(3):
        state = session.run({"s": state, "x": x}, on_device=["y"])["y"]
    assert not transfers
    np.testing.assert_array_equal(state.numpy(), due, strict=True)
    assert transfers


def test_a_cache_grows_on_the_device_in_buffers_that_are_reused():
    inputs = {"past": ("float32", ["n", 33]), "new": ("float32", [1, 33])}
    session = Session(
        model_of([make_node("Concat", ["past", "new"], ["y"], axis=0)], inputs, ["y"])
    )
    rows = np.arange(20 * 33, dtype=np.float32).reshape(20, 33)
    cache, tokens = session.tensor(rows[:0]), session.tensor(rows)
    transfers, made = _transfers(session), _watch(session, "clCreateBuffer")
    for i in range(20):
        if i == 10:
            made.clear()
        cache = session.run({"past": cache, "new": tokens.region(i, i + 1)}, on_device="y")["y"]
    # Each new plan sends its tables, which are smaller than a row.
    assert all(c.name == "clEnqueueWriteBuffer" and c["size"] < rows[0].nbytes for c in transfers)
    assert not made
    np.testing.assert_array_equal(cache.numpy(), rows)


def test_only_a_tensor_that_decides_a_shape_is_read():
    nodes = [
        make_node("Add", ["x", "x"], ["twice"]),
        make_node("Concat", ["rows", "rest"], ["shape"], axis=0),
        make_node("Reshape", ["twice", "shape"], ["y"]),
        make_node("Reshape", ["x", "flat"], ["z"]),
        make_node("Shape", ["x"], ["size"]),
    ]
    inputs = {**ROWS, "rows": ("int64", [1]), "flat": ("int64", [1])}
    session = Session(model_of(nodes, inputs, ["y", "z", "size"], {"rest": np.int64([-1])}))
    x, flat, transfers = session.tensor(X), session.tensor([6]), _transfers(session)
    for rows in (3, 1, 3):
        transfers.clear()
        feeds = {"x": x, "rows": session.tensor([rows]), "flat": flat}
        y, z, size = session.run(feeds, on_device=["y", "z", "size"]).values()
        assert X.nbytes not in [c["size"] for c in transfers if "Unmap" not in c.name]
        np.testing.assert_array_equal(y.numpy(), 2 * X.reshape(rows, -1))
        assert (z.numpy().tolist(), size.numpy().tolist()) == (X.ravel().tolist(), [2, 3])


@pytest.mark.parametrize("dtype", ["int32", "float64"])
def test_an_op_on_the_host_takes_and_gives_tensors(dtype):
    nodes = [make_node("Add", ["x", "x"], ["a"]), make_node("MatMul", ["a", "x"], ["y"])]
    session = Session(model_of(nodes, {"x": (dtype, [2, 2])}, ["y", "a"]))
    x = np.array([[1, 2], [3, 4]], dtype)
    with pytest.warns(RuntimeWarning, match="runs on the host"):
        y, a = session.run({"x": session.tensor(x)}, on_device=["y", "a"]).values()
    np.testing.assert_array_equal(y.numpy(), 2 * x @ x, strict=True)
    np.testing.assert_array_equal(a.numpy(), 2 * x, strict=True)


@pytest.mark.parametrize("kept", [[], ["x", "c"]])
def test_an_output_that_is_an_input_or_a_constant_has_its_own_memory(kept):
    session = Session(model_of([], ROWS, ["x", "c"], {"c": X}))
    for x in (X, *[session.tensor(X)] * 2):
        for y in session.run({"x": x}, on_device=kept).values():
            assert isinstance(y, Tensor if kept else np.ndarray)
            np.testing.assert_array_equal(data := y.view() if kept else y, X)
            data[...] = 0


def test_regions_scalars_and_empty_tensors_are_fed_and_views_are_seen():
    session = Session(
        model_of([make_node("Add", ["x", "x"], ["y"])], {"x": ("float32", None)}, "y")
    )
    x = session.tensor(X)
    x.view()[1] = 7
    assert session.run({"x": x.region(1, 2)})["y"].tolist() == [[14] * 3]
    assert _twice(session, x.region(2, 2)).numpy().shape == (0, 3)
    assert _twice(session, session.tensor(np.float32(3))).numpy().tolist() == 6
    np.testing.assert_array_equal(_twice(session, session.tensor(X.T)).numpy(), 2 * X.T)


def test_misuse_is_named_before_the_driver_sees_anything():
    session, reference = Session(TWICE), Session(TWICE, "reference")
    x, viewed, released, other = (s.tensor(X) for s in [session] * 3 + [Session(TWICE)])
    halves, columns = session.tensor(X.astype(np.float16)), session.tensor(X.T)
    view = viewed.region(0, 1).view()
    released.release()
    calls, run = _watch(session, "cl"), partial(_twice, session)
    for misuse, error, message in [
        (partial(run, viewed), TensorError, "input 'x': .* the host has a view"),
        (partial(run, released), TensorError, "input 'x': .* was released"),
        (partial(run, other), TensorError, "input 'x': .* another session"),
        (partial(run, halves), ModelError, "input 'x' is float16; the model expects float32"),
        (partial(run, columns), ModelError, "input 'x' has shape 3x2"),
        (partial(session.run, {"x": x, "w": x}), ModelError, "no input 'w'"),
        (partial(session.run, {"x": x}, on_device=["x"]), ModelError, "no output 'x'; .* 'y'"),
        (partial(session.run, {"x": x}, on_device=True), ModelError, "must be a list"),
        (partial(session.tensor, ["text"]), TensorError, "integers or floats, not <U4"),
        (partial(np.asarray, x), TensorError, "numpy"),
        (partial(pickle.dumps, x), TensorError, "numpy"),
        (partial(reference.tensor, X), TensorError, "runs on the reference"),
        (partial(_twice, reference, X), TensorError, "runs on the reference"),
        (partial(reference.run, {"x": x}), TensorError, "is on a device"),
    ]:
        with pytest.raises(error, match=message):
            misuse()
    assert not calls
    del view
    np.testing.assert_array_equal(run(viewed).numpy(), 2 * X)


@pytest.mark.parametrize("end", ["closed", "dropped"])
def test_a_tensor_outlives_its_session_and_holds_only_its_own_memory(end):
    session = Session(TWICE)
    driver, first = session._runtime.driver, _twice(session, X)
    _twice(session, _twice(session, first))
    if end == "closed":
        session.close()
        np.testing.assert_array_equal(_twice(session, first).numpy(), 4 * X)
        session.close()
    else:
        del session
    assert (driver.live(Buffer), driver.live(Kernel)) == (1, 0)
    np.testing.assert_array_equal(first.numpy(), 2 * X)
    first.release()
    assert driver.live(Buffer) == 0


@pytest.mark.parametrize("call", ["clCreateBuffer", "clSetKernelArg", "clFinish"])
def test_a_failed_call_loses_neither_the_state_nor_memory(call):
    session = Session(TWICE)
    driver, state = session._runtime.driver, _twice(session, X)
    with driver.through(Failing(call, -5)), pytest.raises(DriverError, match=call):
        _twice(session, state)
    np.testing.assert_array_equal(_twice(session, state).numpy(), 4 * X)
    session.close()
    assert driver.live(Buffer) == 1


def test_threads_share_a_session_and_a_tensor():
    session = Session(TWICE)
    shared = session.tensor(X)

    def work(n):
        state = shared
        for _ in range(n):
            state = _twice(session, state)
            assert np.array_equal(shared.numpy(), X)
        return np.array_equal(state.numpy(), X * 2**n)

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(12)))


def test_a_session_that_plans_again_after_tuning_takes_one_step(tmp_path, monkeypatch):
    session = Session(TWICE, tune="rapid", tune_seconds=2, cache=tmp_path)
    tune = session._tuner.tune
    monkeypatch.setattr(session._tuner, "tune", lambda: tune() or True)
    x = session.tensor(X)
    np.testing.assert_array_equal(_twice(session, x).numpy(), 2 * X)
    np.testing.assert_array_equal(x.numpy(), X)


def _zeroed(tensor):
    tensor.fill(0)


def _through_the_host(tensor):
    tensor.view()[...] = tensor.numpy()


@pytest.mark.parametrize(
    ("meddle", "rules"),
    [
        (repr, set()),
        (_through_the_host, {"state-moved"}),
        (_zeroed, {"wrong-value"}),
    ],
)
def test_the_scenario_finds_a_state_that_moves_or_is_lost(monkeypatch, meddle, rules):
    runtime, chain, steps = Runtime(), Chain("a sum", (2, 9)), []
    term = chain.signs(2, 9)
    for _ in range(2):
        chain.add("Add", term)
        steps.append(chain.workload())
    feed = Plan._feed
    monkeypatch.setattr(Plan, "_feed", lambda *given: (meddle(given[2]), feed(*given))[1])
    case = RuntimeCase("state_on_device", steps)
    judgement = case.judge(case.execute(SimpleNamespace(runtime=runtime)), runtime.device)
    assert {violation.rule.name for violation in judgement.violations} == rules


def test_the_pool_rounds_up_to_the_largest_allocation_at_most():
    driver = Runtime().driver
    driver.keep_to(replace(driver.device, max_allocation=5000))
    assert [BufferPool(driver).take(size).size for size in (0, 4097, 5000)] == [4096, 5000, 5000]


def test_the_pool_lets_old_sizes_go_and_all_of_them_when_memory_is_short():
    pool = BufferPool(driver := Runtime().driver)
    for buffer in [pool.take(size << 20) for size in (20, 21, 22, 23)]:
        pool.give_back(buffer)
    assert (driver.live(Buffer), pool.take(23 << 20)) == (2, buffer)
    driver.add(Failing("clCreateBuffer", -4))
    assert (pool.take(1).size, driver.live(Buffer)) == (4096, 2)


def test_the_example_in_the_manual_prints_what_it_says(capsys):
    page = (Path(__file__).parents[1] / "docs/library.md").read_text()
    example = re.search(r"## Tensors.*?```python\n(.*?)```", page, re.S)[1]
    exec(example, {})
    assert example.endswith(f"# {capsys.readouterr().out}")
