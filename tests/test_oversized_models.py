"""A small file that stands for an enormous model is refused before it takes the time or memory."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from containers import container
from onnx import helper, numpy_helper

from clproof.engine import Session, backend
from clproof.engine.planning.schedule import Schedule
from clproof.reference import ModelError, UnsupportedError, evaluate, room
from clproof.reference.loading import load
from support import clproof, model_of

node = helper.make_node
ONE = {"x": np.ones(1, np.float32)}
INPUT = {"x": (np.float32, [1])}


def _nested(depth, leaf=None, calls=2):
    opsets = [helper.make_opsetid("", 22), helper.make_opsetid("own", 1)]
    bodies = [[node("Add", ["a", "a"], ["b"])] if leaf is None else leaf]
    for level in range(depth):
        names = ["a", "between", "b"] if calls == 2 else ["a", "b"]
        bodies.append(
            [
                node(f"F{level}", names[i : i + 1], [names[i + 1]], domain="own")
                for i in range(calls)
            ]
        )
    model = model_of([node(f"F{depth}", ["x"], ["y"], domain="own")], INPUT, ["y"])
    model.opset_import.append(opsets[1])
    model.functions.extend(
        helper.make_function("own", f"F{level}", ["a"], ["b"], body, opsets)
        for level, body in enumerate(bodies)
    )
    return model


def _filled(elements, count=1, shape="shape"):
    """Adds the input to the sum of `count` tensors of zeros, which are all made first."""
    names = [f"zeros{i}" for i in range(count)]
    nodes = [node("Shape", ["x"], ["one"]), node("Mul", ["one", "shape"], ["computed"])]
    nodes += [node("ConstantOfShape", [shape], [name]) for name in names]
    nodes += [node("Sum", ["x", *names], ["sum"]), node("ReduceMax", ["sum"], ["y"])]
    return model_of(nodes, INPUT, ["y"], {"shape": [elements]})


def _expanded(elements):
    nodes = [node("Expand", ["x", "shape"], ["wide"]), node("ReduceMax", ["wide"], ["y"])]
    return model_of(nodes, INPUT, ["y"], {"shape": [elements]})


@pytest.fixture
def small_host(monkeypatch):
    for module in ("reference.room", "engine.planning.reuse"):
        monkeypatch.setattr(f"clproof.{module}.available_bytes", lambda: 200 << 20)


def test_functions_that_call_each_other_are_written_out_up_to_a_limit():
    assert evaluate(_nested(4), ONE)["y"].tolist() == [2**16]
    assert evaluate(_nested(30, calls=1), ONE)["y"].tolist() == [2]
    for run in (evaluate, Session, backend.run_model):
        with pytest.raises(UnsupportedError, match="would add more than 100,000 nodes"):
            run(_nested(30), *[ONE] * (run is not Session))
    assert not backend.is_compatible(_nested(30))


def test_a_weight_in_a_function_counts_once_for_each_call():
    weight = node("Constant", [], ["b"], value=numpy_helper.from_array(np.zeros(1 << 17)))
    with pytest.raises(UnsupportedError, match="536,870,912 bytes"):
        load(_nested(12, [weight]))


def test_a_function_that_calls_itself_is_refused():
    with pytest.raises(ModelError, match="calls itself"):
        load(_nested(2, [node("F2", ["a"], ["b"], domain="own")]))


@pytest.mark.parametrize("shape", ["shape", "computed"])
def test_what_is_computed_from_constants_or_shapes_has_a_limit(shape, monkeypatch):
    with pytest.raises(UnsupportedError, match="constants and shapes alone passes 268,435,4"):
        Session(_filled(2**30, shape=shape)).run(ONE)
    monkeypatch.setattr(room, "_FOLDED_ELEMENTS", 1000)
    assert Session(_filled(100, 3, shape)).run(ONE)["y"].tolist() == [1]
    with pytest.raises(UnsupportedError, match=r"'zeros10'.*constants and shapes alone"):
        Session(_filled(100, 30, shape)).run(ONE)


def test_folding_keeps_what_a_later_node_or_the_caller_reads():
    nodes = [node("Neg", ["c"], ["a"]), node("Add", ["x", "a"], ["y"]), node("Neg", ["a"], ["b"])]
    nodes += [node("Add", ["b", "b"], ["d"]), node("Neg", ["d"], ["e"])]
    model = model_of(nodes, INPUT, ["y", "d", "e"], {"c": np.float32([3])})
    constants = Schedule(load(model)).graph.constants
    assert {name: x.item() for name, x in constants.items()} == {"a": -3, "d": 6, "e": -6}


@pytest.mark.usefixtures("small_host")
def test_the_reference_keeps_to_half_of_the_free_memory():
    assert evaluate(_expanded(2**20), ONE)["y"].tolist() == [1]
    column = np.ones((1 << 14, 1), np.float32)
    outer = model_of([node("MatMul", ["a", "b"], ["y"])], {}, ["y"], {"a": column, "b": column.T})
    for model, feeds in [(_expanded(2**28), ONE), (_filled(2**18, 500), ONE), (outer, {})]:
        with pytest.raises(UnsupportedError, match="104,857,600, half of the free memory"):
            evaluate(model, feeds)


@pytest.mark.usefixtures("small_host")
def test_a_device_that_has_the_hosts_memory_keeps_to_what_is_free():
    with pytest.raises(UnsupportedError, match="of the host's memory; 209,715,200 are free"):
        Session(_expanded(2**26), "embedded").run(ONE)


@pytest.mark.parametrize(
    ("command", "model", "message"),
    [
        ("check", _expanded(2**24), "judging a step of 16,777,216 elements"),
        ("bench", _filled(2**30), "constants and shapes alone"),
    ],
    ids=["judging", "folding"],
)
def test_the_commands_end_with_one_message(tmp_path, command, model, message):
    onnx.save(model, tmp_path / "model.onnx")
    done = clproof(command, "model.onnx", cwd=tmp_path, CLPROOF_SYSTEM_ROOT=container(tmp_path))
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert message in done.stderr


@pytest.mark.parametrize("package", ["engine", "reference"])
def test_on_windows_the_import_says_what_is_wrong(package):
    hidden = "dict.fromkeys(['fcntl', 'grp', 'resource'])"
    program = (
        f"import sys; sys.platform = 'win32'; sys.modules |= {hidden}; import clproof.{package}"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.endswith("clproof does not support Windows. Use Linux, or WSL 2.\n")
