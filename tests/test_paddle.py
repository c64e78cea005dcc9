"""Paddle models: each op against what Paddle computed, and the files as users have them."""

import re
from pathlib import Path

import numpy as np
import pytest
from paddle_record import disagreements, recorded, unpack

from clproof.engine import Session
from clproof.reference import ModelError, UnsupportedError, evaluate
from clproof.reference.files import read_file, stored_bytes
from clproof.reference.loading import load
from clproof.reference.readers.paddle import pir, program_desc
from clproof.reference.readers.paddle.ops import PIR_OPS, PROGRAM_DESC_OPS
from clproof.reference.readers.paddle.program import within
from clproof.regressions.paddle_models import CODES, Network, weight_bytes
from support import clproof

pytestmark = pytest.mark.xdist_group("paddle")


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return {path.name: path for path in unpack(tmp_path_factory.mktemp("paddle"))}


def test_each_op_gives_what_paddle_did(programs):
    assert len(programs) > 600
    assert disagreements(programs.values(), evaluate) == []


def test_a_small_difference_from_paddle_is_seen(programs):
    def off(model, feeds):
        return {name: y * np.float32(1.0001) for name, y in evaluate(model, feeds).items()}

    assert len(disagreements([programs["tanh.json"], programs["conv-same.pdmodel"]], off)) == 2


def test_each_converter_is_held_against_paddle(programs):
    held = set()
    for path in programs.values():
        form, table = (pir, PIR_OPS) if path.suffix == ".json" else (program_desc, PROGRAM_DESC_OPS)
        used = within(form.parse(path.read_bytes()).ops)
        held |= {table[op.type].function for op in used if op.type in table}
    every = {each.function for each in (*PIR_OPS.values(), *PROGRAM_DESC_OPS.values())}
    # Paddle leaves `assert` out of the models that it saves.
    assert {function.__name__ for function in every - held} == {"nothing"}


def test_the_manual_lists_each_op():
    manual = Path(__file__).parents[1].joinpath("docs/models.md").read_text("utf-8")
    table = manual.partition("### Paddle's ops")[2].partition("These are refused")[0]
    listed = set(re.findall(r"[\w.]+", table))
    assert {*PIR_OPS, *PROGRAM_DESC_OPS} - listed == set()


def _network():
    net = Network("small", (1, 2, 3, 4))
    net.conv("conv2d", net.signs(3, 2, 1, 1), net.signs(3))
    net.add("relu")
    w, bias = net.weights.values()
    sums = np.einsum("oc,nchw->nohw", w[:, :, 0, 0], net.feeds["x"]) + bias[:, None, None]
    return net, {"relu_2.tmp_0": np.maximum(sums, 0)}


@pytest.mark.parametrize(
    ("program", "weights", "given"),
    [
        ("v2.0.pdmodel", "v2.0.pdiparams", ["v2.0.pdmodel", "v2.0.pdiparams", "v2.0", "."]),
        ("__model__", "__params__", ["__model__", "__params__", "."]),
        ("model", "params", ["model", "params", "."]),
        ("__model__", None, ["__model__", "."]),
    ],
)
def test_a_model_is_found_by_any_of_its_paths(tmp_path, program, weights, given):
    net, expected = _network()
    (tmp_path / program).write_bytes(net.program())
    (tmp_path / "config.json").write_text("{}")
    files = {weights: net.weights} if weights else {k: {k: w} for k, w in net.weights.items()}
    for name, held in files.items():
        (tmp_path / name).write_bytes(weight_bytes(held))
    for name in given:
        np.testing.assert_equal(evaluate(tmp_path / name, net.feeds), expected)


def test_a_folder_of_links_as_a_model_hub_keeps_it(programs, tmp_path):
    program = programs["conv-plain.json"]
    for suffix in (".json", ".pdiparams"):
        (tmp_path / f"inference{suffix}").symlink_to(program.with_suffix(suffix))
    (y,) = evaluate(tmp_path, recorded(program, "in")).values()
    np.testing.assert_allclose(y, recorded(program, "out")["0"], atol=1e-5)
    assert stored_bytes(tmp_path) == sum(path.stat().st_size for path in tmp_path.iterdir())


def test_an_onnx_file_may_still_be_called_model(tmp_path):
    net, expected = _network()
    (tmp_path / "model").write_bytes(net.model().SerializeToString())
    np.testing.assert_equal(evaluate(tmp_path / "model", net.feeds), expected)


@pytest.mark.parametrize(
    ("files", "given", "message"),
    [
        (["m.NB"], "m.NB", "Paddle-Lite's opt.* Name the Paddle model that opt was given"),
        (["m.pdparams"], "m.pdparams", "a Paddle checkpoint.*paddle.jit.save"),
        (["m.pdiparams"], "m.pdiparams", "no m.json or m.pdmodel lies beside it"),
        (["config.json"], "config.json", "JSON, but not a Paddle program"),
        (["config.json"], ".", "a directory with no Paddle model in it"),
        (["a.pdmodel", "b.pdmodel"], ".", "name one of them: a.pdmodel, b.pdmodel"),
    ],
)
def test_what_is_no_model_gets_advice(tmp_path, files, given, message):
    for name in files:
        (tmp_path / name).write_text("{}")
    with pytest.raises(ModelError, match=message):
        load(tmp_path / given)


def test_unknown_ops_are_named_at_once_and_before_the_weights_are_read(tmp_path):
    net, _ = _network()
    for op in ("sequence_pool", "relu", "custom_thing", "sequence_pool"):
        net.add(op)
    (path := tmp_path / "m.pdmodel").write_bytes(net.program())
    with pytest.raises(UnsupportedError, match=r"Paddle ops: custom_thing, sequence_pool$"):
        load(path)


def test_inputs_and_nodes_keep_the_files_names(programs):
    model = read_file(programs["conv-last.pdmodel"])
    assert [d.dim_value for d in model.graph.input[0].type.tensor_type.shape.dim] == [1, 4, 5, 6]
    assert model.graph.output[0].name.startswith("save_infer_model/scale_0.tmp_")
    first, *others = (node.name for node in model.graph.node)
    assert re.fullmatch(r"conv2d_\d+\.tmp_0", first)
    assert others == [f"{first}#2", f"{first}#3"]
    graph = load(programs["conv-same.json"])
    assert (list(graph.inputs), graph.outputs) == (["x0"], ("fetch_name_0",))
    assert [isinstance(n, str) for n in graph.inputs["x0"].dims] == [True, False, True, True]
    assert re.fullmatch(r"conv2d%\d+", graph.nodes[0].name)


def test_what_only_older_paddles_wrote():
    """No release that the record is made with has these ops, or keeps a scalar as a vector."""
    net = Network("old", (1, 1, 2, 2))
    x = net.feeds["x"]
    pad = {"paddings": [1, 0, 0, 2], "mode": "edge", "pad_value": 0.0, "data_format": "NCHW"}
    net.outputs.append(net.add("pad2d", **pad))
    total = net.add("reduce_sum", X="x", reduce_all=True)
    net.variables[total] = "float32", (1,)
    net.outputs.append(total)
    net.add("one_hot", X=np.array([[2], [0]]), depth=3, dtype=CODES["float32"], rank=2)
    expected = [np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)], "edge"), [x.sum()], np.eye(3)[[2, 0]]]
    for got, due in zip(evaluate(net.model(), net.feeds).values(), expected, strict=True):
        np.testing.assert_array_equal(got, np.float32(due), strict=True)


def test_a_session_fuses_a_convolution_with_its_bias_and_activation(tmp_path):
    net, expected = _network()
    with Session(net.save(tmp_path), fallback=False) as session:
        np.testing.assert_equal(session.run(net.feeds), expected)
        assert "'conv2d_0.tmp_0' + Add + Relu" in session.explain()


def test_check_takes_a_folder_and_names_its_nodes(tmp_path):
    (folder := tmp_path / "model").mkdir()
    _network()[0].save(folder)
    done = clproof("check", folder, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "conv2d_0.tmp_0" in done.stdout
