"""`Session` and `evaluate`, as a user calls them."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from clproof.engine import DeviceError, DriverError, Session
from clproof.engine.launch.runtime import Runtime
from clproof.engine.memory.allocator import Allocator
from clproof.engine.opencl.handles import Buffer, Kernel
from clproof.engine.opencl.layers import Failing
from clproof.engine.planning.executor import Executor
from clproof.engine.planning.options import Options
from clproof.engine.support.errors import HandleError
from clproof.reference import ModelError, UnsupportedError, evaluate
from clproof.reference.loading import load
from support import model_of

X = np.array([[-1, 2, -3], [4, -5, 6]], np.float32)
RELU = model_of([make_node("Relu", ["x"], ["y"])], {"x": ("float32", ["n", 3])}, ["y"])


def _with_a_host_op():
    nodes = [
        make_node("Add", ["x", "x"], ["twice"]),
        make_node("MatMul", ["twice", "w"], ["product"], "whole"),
        make_node("Mul", ["product", "twice"], ["y"]),
    ]
    return model_of(nodes, {"x": ("int32", [2, 2])}, ["y"], {"w": np.int32([[0, 1], [1, 0]])})


def test_an_op_without_a_kernel_runs_on_the_host_and_the_session_says_so_once():
    session, feeds = Session(_with_a_host_op()), {"x": np.int32([[1, 2], [3, 4]])}
    with pytest.warns(RuntimeWarning, match="MatMul node 'whole': no kernel takes int32"):
        assert session.run(feeds)["y"].tolist() == [[8, 8], [48, 48]]
    with warnings.catch_warnings(action="error"):
        session.run(feeds)
    _, add, host, multiply = session.explain().splitlines()
    assert ("add" in add, "on the host" in host, "multiply" in multiply) == (True, True, True)


def test_without_fallback_it_is_an_error():
    with pytest.raises(UnsupportedError, match=r"MatMul node 'whole'.*fallback is off"):
        Session(_with_a_host_op(), fallback=False).run({"x": np.int32([[1, 2], [3, 4]])})


def test_a_shape_that_is_computed_from_an_input_follows_its_value():
    nodes = [
        make_node("Concat", ["rows", "rest"], ["shape"], axis=0),
        make_node("Relu", ["x"], ["positive"]),
        make_node("Reshape", ["positive", "shape"], ["y"]),
    ]
    inputs = {"x": ("float32", [2, 3]), "rows": ("int64", [1])}
    session = Session(model_of(nodes, inputs, ["y"], {"rest": np.int64([-1])}), fallback=False)
    for rows in (3, 1, 3):
        y = session.run({"x": X, "rows": np.int64([rows])})["y"]
        np.testing.assert_array_equal(y, np.maximum(X, 0).reshape(rows, -1))


def test_reused_memory_never_overwrites_a_value_that_is_still_needed():
    nodes = [
        make_node("Add", ["x", "x"], ["a"]),
        make_node("Reshape", ["a", "shape"], ["view"]),
        make_node("Mul", ["x", "x"], ["b"]),
        make_node("Mul", ["b", "b"], ["c"]),
        make_node("Add", ["c", "x"], ["d"]),
        make_node("Add", ["d", "view"], ["y"]),
    ]
    model = model_of(nodes, {"x": ("float32", [2, 3])}, ["y", "b"], {"shape": np.int64([1, 2, 3])})
    session = Session(model, fallback=False)
    for _ in range(2):
        outputs = session.run({"x": X})
        np.testing.assert_array_equal(outputs["y"], [X**4 + 3 * X])
        np.testing.assert_array_equal(outputs["b"], X**2)


def test_an_output_that_is_an_input_or_a_constant_is_the_callers_own():
    model = model_of([], {"x": ("float32", [2, 3])}, ["x", "c"], {"c": X})
    session = Session(model)
    for run in (session.run, session.run, lambda feeds: evaluate(model, feeds)):
        outputs = run({"x": X})
        for array in outputs.values():
            np.testing.assert_array_equal(array, X)
            assert not np.shares_memory(array, X)
            array[...] = 0


def test_strided_and_read_only_inputs_are_read_rightly():
    x = np.asfortranarray(np.tile(X, (2, 1)))[::-2]
    x.flags.writeable = False
    np.testing.assert_array_equal(Session(RELU).run({"x": x})["y"], np.maximum(x, 0))


def test_threads_can_share_a_session():
    session = Session(RELU)
    inputs = [np.full((n % 3 + 1, 3), n, np.float32) for n in range(40)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda x: session.run({"x": x})["y"], inputs))
    assert all(map(np.array_equal, inputs, outputs))


def _executor(model, runtime):
    return Executor(load(model), runtime, Allocator(runtime.driver), Options(), fallback=False)


def test_many_shapes_do_not_pile_up_device_memory():
    runtime = Runtime()
    executor, live = _executor(RELU, runtime), []
    for rows in range(1, 30):
        executor.run({"x": np.ones((rows, 3), np.float32)})
        live.append(runtime.driver.live(Buffer))
    assert live[-1] == live[9]
    executor.close()
    assert (runtime.driver.live(Buffer), runtime.driver.live(Kernel)) == (0, 0)


@pytest.mark.parametrize(
    "call",
    [
        "clBuildProgram",
        "clCreateKernel",
        "clGetKernelWorkGroupInfo",
        "clCreateBuffer",
        "clEnqueueWriteBuffer",
        "clSetKernelArg",
        "clEnqueueNDRangeKernel",
        "clEnqueueReadBuffer",
    ],
)
def test_a_failed_call_surfaces_and_the_next_run_is_right(call):
    runtime = Runtime()
    model = model_of(
        [make_node("Add", ["x", "w"], ["y"])], {"x": ("float32", None)}, ["y"], {"w": X}
    )
    executor = _executor(model, runtime)
    runtime.driver.add(Failing(call, -5))
    with pytest.raises(DriverError, match=f"{call} returned CL_OUT_OF_RESOURCES"):
        executor.run({"x": X})
    np.testing.assert_array_equal(executor.run({"x": X})["y"], 2 * X)
    executor.close()
    assert (runtime.driver.live(Buffer), runtime.driver.live(Kernel)) == (0, 0)


def test_a_device_with_small_work_groups_gets_smaller_tiles():
    runtime = Runtime()
    runtime.device = replace(runtime.device, kind="gpu", max_group_size=24)
    nodes = [make_node("MatMul", ["x", "x"], ["z"]), make_node("Softmax", ["z"], ["y"])]
    model = model_of(nodes, {"x": ("float32", None)}, ["y", "z"])
    x = np.random.default_rng(0).integers(-1, 2, (70, 70)).astype(np.float32)
    executor = _executor(model, runtime)
    outputs, expected = executor.run({"x": x}), evaluate(model, {"x": x})
    np.testing.assert_array_equal(outputs["z"], expected["z"])
    np.testing.assert_allclose(outputs["y"], expected["y"], rtol=1e-5)
    assert [step.group for step in executor.last_run[0].stage.steps] == [16, 16]


def test_a_tensor_that_the_device_cannot_hold_is_refused_before_it_is_allocated():
    runtime = Runtime()
    embedded = replace(runtime.device.arithmetic, embedded=True)
    runtime.device = replace(runtime.device, max_allocation=100, arithmetic=embedded)
    with pytest.raises(UnsupportedError, match=r"input 'x' \(9x3\) is past the limit"):
        _executor(RELU, runtime).run({"x": np.ones((9, 3), np.float32)})
    longs = model_of([make_node("Relu", ["x"], ["y"])], {"x": ("int64", [1])}, ["y"])
    with pytest.raises(UnsupportedError, match="no 64-bit integers"):
        _executor(longs, runtime).run({"x": np.int64([1])})
    assert runtime.driver.live(Buffer) == 0


def test_only_live_buffers_of_the_same_context_reach_the_driver():
    driver, other = Runtime().driver, Runtime().driver
    target, released = driver.create_buffer(24), driver.create_buffer(24)
    driver.release(released)
    for source in (X, released, other.create_buffer(24)):
        with pytest.raises(HandleError, match="not a live object of this context"):
            driver.copy(source, target, 24)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, "input 'x' was not given"),
        ({"x": X, "z": X}, "no input 'z'; its inputs: 'x'"),
        ({"x": X.astype(np.float64)}, "is float64; the model expects float32"),
        ({"x": X.T}, r"has shape 3x2; the model expects \?x3"),
        ([X], "feeds must map input names"),
    ],
)
def test_bad_feeds_are_named(feeds, message):
    for run in (Session(RELU).run, lambda feeds: evaluate(RELU, feeds)):
        with pytest.raises(ModelError, match=message):
            run(feeds)


def _one(op, *shapes, opset=22, constants=None, **attributes):
    inputs = {f"x{i}": ("float32", shape) for i, shape in enumerate(shapes)}
    node = make_node(op, [*inputs, *(constants or {})], ["y"], **attributes)
    return model_of([node], inputs, ["y"], constants, opset)


_CYCLE = [make_node("Relu", ["b"], ["a"]), make_node("Relu", ["a"], ["b"])]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (_one("NoSuchOp", [1]), "does not implement these ops: NoSuchOp"),
        (_one("Relu", [1], opset=999), "opset 999"),
        (_one("Add", [1], [1], opset=6), "Add of opset 6 is too old"),
        (_one("Relu", [1], alpha=1.0), "Unrecognized attribute: alpha"),
        (model_of(_CYCLE, {}, ["b"]), "cyclic"),
        (_one("Add", [2], [3]), "Add node 'y': shapes 2 and 3 do not broadcast"),
        (_one("Add", [2], constants={"c": np.int32([1])}), "are float32 and int32"),
        (_one("MatMul", [2, 3], [2, 3]), "2x3 cannot be multiplied by 2x3"),
        (_one("Conv", [1, 3, 4, 4], [2, 4, 1, 1]), "do not fit 3 input channels"),
        (_one("Conv", [1, 1, 2, 2], [1, 1, 3, 3]), "a window of 3 does not fit"),
        (_one("Conv", [1, 1, 4], [1, 1, 1], strides=[0]), r"strides is \[0\]"),
        (_one("Conv", [1, 1, 4], [2, 1, 1], [3]), "bias must be a vector of 2"),
        (_one("Reshape", [6], constants={"s": np.int64([4, -1])}), "cannot be reshaped"),
        (_one("Softmax", [6], axis=2), "axis 2 is out of range"),
        (_one("Concat", [2, 2], [3, 3], axis=0), "may differ only in axis 0"),
        (_one("Resize", [2, 2]), "exactly one of scales and sizes"),
    ],
)
def test_bad_models_are_refused_with_the_cause(model, message):
    feeds = {
        value.name: np.ones([d.dim_value for d in value.type.tensor_type.shape.dim], np.float32)
        for value in model.graph.input
    }
    with pytest.raises(ModelError, match=message):
        evaluate(model, feeds)
    with pytest.raises(ModelError, match=message):
        Session(model).run(feeds)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read .*No such file"),
        (b"", "is empty"),
        (b"just some text\n", "not an ONNX model"),
        (RELU.SerializeToString()[:-9], "cut short"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, content, message):
    if content is not None:
        (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=message):
        Session(tmp_path / "model.onnx")


def test_external_weights_load_and_their_loss_is_named(tmp_path):
    path, model = tmp_path / "model.onnx", _one("Add", [2, 3], constants={"w": X})
    onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    np.testing.assert_array_equal(Session(str(path)).run({"x0": X})["y"], 2 * X)
    (tmp_path / "w.bin").unlink()
    with pytest.raises(ModelError, match=r"w\.bin"):
        Session(path)


def test_bad_options_are_refused_with_the_choices():
    with pytest.raises(ValueError, match="precision is 'int4'; expected one of fp32, fp16"):
        Session(RELU, precision="int4")
    with pytest.raises(DeviceError, match="no OpenCL device matches 'Mali'"):
        Session(RELU, device="Mali")
