"""`clproof check` and `clproof bench`, as a user calls them."""

import json
import shlex

import numpy as np
import onnx
import pytest
from containers import container
from onnx.helper import make_node

from clproof.engine.devices.profiles import find_profile, with_profile
from clproof.engine.planning.options import Options
from clproof.harness.cases.readiness import usable_device
from clproof.harness.cases.sizing import require_fit
from clproof.harness.core.errors import InputError
from clproof.harness.inputs.request import InputRequest
from clproof.harness.inputs.samples import Samples
from clproof.harness.saved import load_cases
from clproof.reference import ModelError
from clproof.reference.loading import load
from support import clproof, junit_in, model_of, plant, results_in

NODES = [
    make_node("Conv", ["x", "w"], ["a"], "first"),
    make_node("Relu", ["a"], ["b"]),
    make_node("Mul", ["b", "b"], ["c"]),
    make_node("GlobalAveragePool", ["c"], ["d"], "pool"),
    make_node("Sqrt", ["d"], ["e"], "[bold]root"),
    make_node("Cast", ["e"], ["y"], "search", to=onnx.TensorProto.DOUBLE),
]
WEIGHTS = {"w": np.full((2, 3, 1, 1), 200, np.float32)}
MODEL = model_of(NODES, {"x": ("float32", ["n", 3, "h", "w"])}, ["y", "e"], WEIGHTS)
CHECK = ("check", "model.onnx", "--shape", "x=1x3x6x7")


def feeds_of(model, shapes, files=()):
    return Samples(load(model), InputRequest(model, shapes, files)).first


@pytest.fixture
def folder(tmp_path):
    onnx.save(MODEL, tmp_path / "model.onnx")
    return tmp_path


def test_it_shows_where_each_op_ran_and_what_overflows(folder):
    done = clproof(*CHECK, "--precision", "fp16", "--layout", "image", cwd=folder)
    assert done.returncode == 0, done.stdout + done.stderr
    for line in (
        "4 ops on the device, in images",
        "1 op on the device, in buffers (Sqrt): it has no kernel for images",
        "1 op on the host (Cast): no kernel takes float64",
        "step 1 (Conv 'first') overflows in fp16: its result reaches",
        "[bold]root",
        "every step is right for fp16, but the model does not survive it",
    ):
        assert line in done.stdout
    (test,) = results_in(folder).tests
    assert [(step.step, step.overflows) for step in test.drift][::2] == [
        ("Conv first", True),
        ("Sqrt [bold]root", False),
    ]
    assert test.drift[0].relative > 0.1


def test_the_first_bad_step_is_named_and_saved_by_itself(folder):
    plant(folder / "k", "pool", "store(sum / area,", "store(sum / (area + 1),")
    plant(folder / "k", "elementwise", "sqrt(a)", "sqrt(a) + 1")
    done = clproof(*CHECK, cwd=folder, CLPROOF_KERNEL_DIR="k", CLPROOF_TRIAGE_SECONDS=1)
    assert done.returncode == 1, done.stdout + done.stderr
    assert "the first bad step of 2 is step 2 (GlobalAveragePool 'pool')" in done.stdout
    (name,) = results_in(folder).findings()
    assert junit_in(folder)[name].find("failure") is not None
    saved = folder / "clproof-results" / "findings" / name
    assert [node.name for node in load_cases(saved)[0].model().graph.node] == ["pool"]
    assert "repro.c: reproduced" in (saved / "finding.txt").read_text()
    (folder / "model.onnx").unlink()
    assert clproof("replay", saved, cwd=folder, CLPROOF_KERNEL_DIR="k").returncode == 1


def test_bench_keeps_compilation_apart_and_times_each_step(folder):
    bench = ("bench", *CHECK[1:], "--repeats", 3)
    assert "steady state" in clproof(*bench, cwd=folder, CLPROOF_CACHE_DIR="cache").stdout
    again = json.loads(clproof(*bench, "--json", cwd=folder, CLPROOF_CACHE_DIR="cache").stdout)
    assert (again["format"], again["built_from_source"], len(again["runs"])) == (1, 0, 3)
    assert again["built_from_cache"] == len(again["layers"]) == 3
    assert again["layers"][0]["ops"] == ["Conv", "Relu", "Mul"]
    assert all(layer["seconds"] > 0 for layer in again["layers"])
    assert again["on_host"] == ["Cast node 'search': no kernel takes float64"]
    assert again["device_bytes"] >= 4 * (3 + 2) * 6 * 7


def test_open_shapes_get_the_flag_to_type(folder):
    done = clproof("check", "model.onnx", cwd=folder)
    assert (done.returncode, "'x' is ?x3x?x?" in done.stderr) == (2, True)
    flag, value = shlex.split(done.stderr.splitlines()[-1])
    assert (flag, feeds_of(MODEL, [value]).shapes) == ("--shape", {"x": (1, 3, 224, 224)})


def test_a_check_that_judges_nothing_does_not_pass(folder):
    done = clproof("check", "model.onnx", "--shape", "0x3x2x2", cwd=folder)
    assert (done.returncode, "nothing could be judged" in done.stderr) == (2, True)


def test_a_shape_past_the_devices_memory_is_refused_before_its_input_is_made(tmp_path, monkeypatch):
    nodes = [make_node("Tile", ["x", "times"], ["y"])]
    model = model_of(nodes, {"x": ("float32", ["n"])}, ["y"], {"times": np.int64([8])})
    onnx.save(model, path := tmp_path / "model.onnx")
    device = usable_device("embedded", 60)
    small = with_profile(device, find_profile("minimal"))
    with pytest.raises(ModelError, match=r"Tile \(.*past the limit"):
        require_fit(path, feeds_of(path, ["30000000"]), small, Options(), judged=False)
    monkeypatch.setenv("CLPROOF_SYSTEM_ROOT", str(container(tmp_path)))
    with pytest.raises(ModelError, match="judging a step of 24,000,000 elements"):
        require_fit(path, feeds_of(path, ["3000000"]), device, Options(), judged=True)


def test_a_fault_that_shows_only_in_the_run_is_bad_input_and_keeps_the_last_results(folder):
    nodes = [make_node("Gather", ["w", "x"], ["y"])]
    onnx.save(model_of(nodes, {"x": ("int64", [1])}, ["y"], WEIGHTS), folder / "model.onnx")
    np.save(folder / "x.npy", np.array([0]))
    assert clproof("check", "model.onnx", "--input", "x=x.npy", cwd=folder).returncode == 0
    earlier = (junit := folder / "clproof-results" / "junit.xml").read_bytes()
    np.save(folder / "x.npy", np.array([2]))
    done = clproof("check", "model.onnx", "--input", "x=x.npy", cwd=folder)
    assert (done.returncode, junit.read_bytes()) == (2, earlier)
    assert done.stderr.startswith("clproof: Gather node 'y': ")


@pytest.mark.parametrize("text", ["x=1x3x2x2", "1x3x2x2", "x = 1X3X2X2", "x=[1, 3, 2, 2]"])
def test_shapes_as_people_type_them(text):
    assert feeds_of(MODEL, [text]).shapes == {"x": (1, 3, 2, 2)}


@pytest.mark.parametrize(
    ("shapes", "files", "message"),
    [
        (["z=1"], [], "no input 'z'; its inputs: 'x'"),
        (["x=1x4x2x2"], [], r"has shape 1x4x2x2; the model expects \?x3x\?x\?"),
        (["x=1x3x-1x2"], [], "is not a shape"),
        (["x=1x3x99999x99999"], [], "past the limit of 1,073,741,824 elements"),
        (["x=1x3x2x2"] * 2, [], "twice"),
        (["x=1x3x2x2"], ["x=doubles.npy"], "both --input and --shape"),
        ([], ["x=doubles.npy"], "float32, which cannot hold the value 1e.300"),
        ([], ["x=missing.npy"], "cannot read missing.npy"),
        ([], ["x=short.npy"], "not a whole .npy file"),
        ([], ["x=objects.npy"], "not a whole .npy file"),
        ([], ["x=model.onnx"], "not a whole .npy file"),
    ],
)
def test_bad_inputs_are_named(folder, monkeypatch, shapes, files, message):
    monkeypatch.chdir(folder)
    np.save("doubles.npy", np.full((1, 3, 2, 2), 1e300))
    np.save("objects.npy", np.array([None]))
    (folder / "short.npy").write_bytes((folder / "doubles.npy").read_bytes()[:-8])
    with pytest.raises((InputError, ModelError), match=message):
        feeds_of(MODEL, shapes, files)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_other_formats_are_told_with_the_way_to_onnx(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=message):
        load(tmp_path / name)


@pytest.mark.parametrize(
    "location", ["../w.bin", "sub/../../w.bin", "{outside}/w.bin", "link", "dir/w.bin"]
)
def test_external_weights_cannot_lie_outside_the_models_folder(tmp_path, location):
    inside, model = tmp_path / "inside", onnx.ModelProto.FromString(MODEL.SerializeToString())
    (inside / "sub").mkdir(parents=True)
    (tmp_path / "w.bin").write_bytes(WEIGHTS["w"].tobytes())
    (inside / "link").symlink_to(tmp_path / "w.bin")
    (inside / "dir").symlink_to(tmp_path)
    (weights,) = model.graph.initializer
    onnx.external_data_helper.set_external_data(weights, location.format(outside=tmp_path))
    weights.ClearField("raw_data")
    (inside / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ModelError, match="cannot load the external weights"):
        load(inside / "model.onnx")


def test_a_function_of_the_models_own_is_expanded():
    model = model_of(
        [make_node("Twice", ["x"], ["y"], domain="own")], {"x": ("float32", [1])}, ["y"]
    )
    body, opsets = [make_node("Add", ["a", "a"], ["b"])], model.opset_import
    model.functions.append(onnx.helper.make_function("own", "Twice", ["a"], ["b"], body, opsets))
    model.opset_import.append(onnx.helper.make_opsetid("own", 1))
    assert [node.op for node in load(model).nodes] == ["Add"]
