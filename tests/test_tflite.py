"""The .tflite reader, against outputs that LiteRT gave for the same files."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from tflite_cases import CASES, SAME, assert_agrees, c, model, recorded, state, t, w, window

from clproof.engine import Session
from clproof.reference import UnsupportedError, evaluate
from clproof.reference.loading import load, read
from clproof.reference.readers.tflite.conversion import CONVERTERS
from clproof.regressions.tflite_files import Tensor, feeds_of, through_reader, written

pytestmark = pytest.mark.filterwarnings("ignore:.*keeps a state")
_RANDOM = {"RANDOM_STANDARD_NORMAL": (0, 1), "RANDOM_UNIFORM": (0.5, 12**-0.5)}


@pytest.mark.parametrize("kind", dict.fromkeys(name.partition("-")[0] for name in CASES))
def test_an_operator_gives_what_litert_gave(kind):
    for name, case in CASES.items():
        for form, subgraphs in case.forms() if name.startswith(f"{kind}-") else ():
            got = evaluate(through_reader(*subgraphs), feeds_of(subgraphs[0]))
            assert_agrees(case, list(got.values()), recorded()[name], f"{name}, {form}")


def test_every_operator_has_a_case_and_is_in_the_manual():
    graphs = [graph for case in CASES.values() for graph in case.subgraphs]
    assert {each.kind for x in graphs for each in x.operators} | set(_RANDOM) == set(CONVERTERS)
    manual = Path(__file__).parents[1].joinpath("docs/models.md").read_text("utf-8")
    assert set(CONVERTERS) <= set(re.findall(r"\w+", manual))


@pytest.mark.parametrize("kind", _RANDOM)
def test_random_numbers_have_their_mean_and_spread(kind):
    y = t(400, 500)
    (got,) = evaluate(through_reader(model([], [y], (kind, [c([400, 500])], [y]))), {}).values()
    assert got.shape == y.shape
    np.testing.assert_allclose((got.mean(), got.std()), _RANDOM[kind], atol=0.02)


def _network():
    """A block of a mobile network, between the transposes of a model that came from PyTorch."""
    x = Tensor.of(
        w(1, 3, 6, 6).data, name="pixels:0", fields={"shape_signature": np.int32([-1, 3, 6, 6])}
    )
    last, stem, deep, total = (Tensor((1, 6, 6, 3), name=f"net/{i}") for i in ("a", "b", "c", "d"))
    halves, floats = c(w(3, 3, 3, 3).data.astype(np.float16)), t(3, 3, 3, 3)
    gate, y = Tensor((1, 1, 1, 3), name="gate"), Tensor((1, 6, 6, 3), name="scores:0")
    return model(
        [x], [y],
        ("TRANSPOSE", [x, c([0, 2, 3, 1])], [last]), ("DEQUANTIZE", [halves], [floats]),
        ("CONV_2D", [last, floats, w(3)], [stem], window(SAME, activation=3)),
        ("DEPTHWISE_CONV_2D", [stem, w(1, 3, 3, 3), w(3)], [deep], window(SAME)),
        ("ADD", [deep, w(3)], [total]), ("MEAN", [total, c([1, 2])], [gate], {"keep_dims": True}),
        ("MUL", [total, gate], [y]),
    )  # fmt: skip


@pytest.fixture
def network(tmp_path):
    graph = _network()
    (path := tmp_path / "net.tflite").write_bytes(written(graph))
    return path, feeds_of(graph)


def test_names_types_and_axes_stay_the_files_and_only_the_output_is_transposed(network):
    onnx.checker.check_model(read(network[0]), full_check=True)
    graph = load(network[0])
    assert (list(graph.inputs), graph.outputs) == (["pixels:0"], ("scores:0",))
    assert graph.inputs["pixels:0"].dims[1:] == (3, 6, 6)
    assert [(node.op, node.name) for node in graph.nodes] == [
        ("Conv", "net/b"),
        ("Clip", "net/b#2"),
        ("Conv", "net/c"),
        ("Add", "net/d"),
        ("GlobalAveragePool", "gate"),
        ("Mul", "scores:0"),
        ("Transpose", "scores:0/transposed"),
    ]
    assert graph.nodes[1].outputs == ("net/b",)


def test_a_session_fuses_its_layers_in_images_at_any_batch(network):
    path, feeds = network
    feeds = {name: np.concatenate([x, -x]) for name, x in feeds.items()}
    with Session(path, layout="image", fallback=False) as session:
        got, steps = session.run(feeds)["scores:0"], session.explain()
    np.testing.assert_allclose(got, evaluate(path, feeds)["scores:0"], 1e-5, 1e-5)
    assert got.shape == (2, 6, 6, 3)
    assert "Conv node 'net/b' + Clip: image_conv" in steps
    assert "Conv node 'net/c' + Add: image_conv_depthwise" in steps


def test_weights_behind_the_flatbuffer_and_a_file_by_any_name(network, tmp_path):
    graph = _network()
    for name, by_offset in (("inside.onnx", False), ("behind", True)):
        (tmp_path / name).write_bytes(written(graph, by_offset=by_offset))
    assert read(tmp_path / "inside.onnx") == read(tmp_path / "behind")


def test_tensors_that_share_a_name_or_a_role_stay_apart():
    a, b = c([1.0], name="x"), c([2.0], name="x")
    y, constant = Tensor((1,), name="x#2"), c([7.0], name="k")
    unnamed = Tensor((1,), fields={"name": ""})
    graph = model(
        [a, b], [y, a, y, constant, unnamed], ("SUB", [a, b], [y]), ("NEG", [b], [unnamed])
    )
    got = evaluate(through_reader(graph), {"x": a.data, "x#3": b.data})
    assert {name: x.item() for name, x in got.items()} == {
        "x#2": -1,
        "x": 1,
        "k": 7,
        "tensor_4": -2,
    }


def test_unknown_and_custom_ops_are_all_named_also_in_a_branch():
    a, b, text = t(dtype="bool"), t(), t(dtype="string")
    main = model(
        [a], [b], ("TFLite_Detection_PostProcess", [a], [text]), ("SKIP_GRAM", [text], [b]),
        ("IF", [a], [], {"then_subgraph_index": 1, "else_subgraph_index": 1}),
    )  # fmt: skip
    branch, unused = (model([], [], (kind, [], [])) for kind in ("FlexErf", "NeverCalled"))
    with pytest.raises(UnsupportedError) as refusal:
        through_reader(main, branch, unused)
    listed = "FlexErf (custom), SKIP_GRAM, TFLite_Detection_PostProcess (custom)"
    assert str(refusal.value).endswith(f"TensorFlow Lite ops: {listed}")


def test_a_state_is_not_lost_in_silence():
    with pytest.warns(RuntimeWarning, match="starts each run from the initial one"):
        through_reader(*CASES["VAR_HANDLE-1"].subgraphs)
    x, y, h = t(1, 3), t(1, 4), state(1, 4, name="h")
    with pytest.raises(UnsupportedError, match="reading the state 'h' again"):
        through_reader(model([x], [y, h], ("RNN", [x, w(4, 3), w(4, 4), w(4), h], [y])))
