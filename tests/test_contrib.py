"""onnxruntime's own ops: their expansions against onnxruntime, and what is refused."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from contrib_cases import DOMAINS, OPS, Case, Draw, case_of, damaged, session_of
from onnx import TensorProto, helper

from clproof.engine import Session
from clproof.harness.repair.conversion import Conversion
from clproof.reference import ModelError, UnsupportedError, evaluate
from clproof.reference.loading import load, read
from support import model_of

X = np.linspace(-2, 2, 24, dtype=np.float32).reshape(2, 3, 4)


def results_of(case):
    return evaluate(case.model(), case.feeds())


def with_attributes(op, **attributes):
    case = case_of(op, 0)
    return replace(case, attributes=case.attributes | attributes)


def with_input(op, position, value):
    case = case_of(op, 0)
    inputs = case.inputs + [None] * (position + 1 - len(case.inputs))
    inputs[position] = value
    return replace(case, inputs=inputs)


def test_each_op_has_cases_and_is_documented():
    page = (Path(__file__).parents[1] / "docs/models.md").read_text()
    assert sorted(DOMAINS) == OPS
    assert set(OPS) <= set(re.findall(r"\w+", page))


@pytest.mark.parametrize("op", OPS)
def test_the_expansion_agrees_with_onnxruntime(op):
    for seed in range(30 if "Attention" in op else 10):
        case = case_of(op, seed)
        case.assert_agrees(results_of(case))


@pytest.mark.parametrize(
    "change", [{"local_window_size": 1}, {"scale": 0.3}, {"softcap": 0.5}, {"do_rotary": 0}]
)
def test_the_comparison_can_fail(change):
    cases = (case_of("GroupQueryAttention", seed) for seed in range(30))
    with pytest.raises(AssertionError, match="of GroupQueryAttention"):  # noqa: PT012
        for case in cases:
            case.assert_agrees(results_of(replace(case, attributes=case.attributes | change)))


# The others are for floats only.
@pytest.mark.parametrize("op", [op for op in OPS if not re.match("Q[A-Z]|Dynamic|Quantize", op)])
def test_a_model_of_halves_gives_halves(op):
    def as_type(case, dtype):
        def converted(x):
            return x.astype(dtype) if x is not None and x.dtype.kind == "f" else x

        return replace(case, inputs=list(map(converted, case.inputs)))

    for seed in range(2):
        case = as_type(case_of(op, seed), np.float16)
        floats = results_of(as_type(case, np.float32))
        for name, y in results_of(case).items():
            assert y.dtype != np.float32 or name in ("mean", "inverse")
            np.testing.assert_allclose(y, floats[name], 0, 0.02 * np.abs(floats[name]).max())


def test_a_padded_first_prompt_gives_each_sequence_its_own_results():
    qkv = np.random.default_rng(0).standard_normal((2, 4, 4 * 16), np.float32)
    inputs = [qkv, *[None] * 4, np.int32([3, 1]), np.array(4, np.int32)]
    heads = {"num_heads": 2, "kv_num_heads": 1}
    case = Case("GroupQueryAttention", inputs, heads, ("y", "k", "v"))
    (y, k, _), (due_y, due_k, _) = results_of(case).values(), case.due()
    for i, length in enumerate((4, 2)):
        np.testing.assert_allclose(y[i, :length], due_y[i, :length], 0, 1e-5)
        np.testing.assert_array_equal(k[i, :, :length], due_k[i, :, :length])


@pytest.mark.parametrize("with_key", [False, True])
def test_packed_heads_give_what_separate_ones_do(with_key):
    packed = np.random.default_rng(0).standard_normal((2, 3, 2, 3, 4), np.float32)
    qkv = [packed[:, :, :, i].reshape(2, 3, 8) for i in range(3)]
    inputs = [qkv[0], packed[:, :, :, 1:]] if with_key else [packed]
    separate = Case("MultiHeadAttention", qkv, {"num_heads": 2})
    separate.assert_agrees(results_of(replace(separate, inputs=inputs)))


def test_queries_and_keys_are_normalised_by_head():
    random = np.random.default_rng(0)
    qkv, weights = random.standard_normal((3, 1, 3, 2, 16), np.float32), X.ravel()[:16]
    normal = qkv / np.sqrt(np.square(qkv).mean(-1, keepdims=True) + 1e-6) * weights
    rest = [None, None, np.int32([2]), np.array(3, np.int32)]
    q, k, v, normal_q, normal_k = (x.reshape(1, 3, 32) for x in (*qkv, *normal[:2]))
    heads = {"num_heads": 2, "kv_num_heads": 2}
    plain = Case("GroupQueryAttention", [normal_q, normal_k, v, *rest], heads, ("y", "k", "v"))
    inputs = [q, k, v, *rest, *[None] * 7, weights, weights]
    plain.assert_agrees(results_of(replace(plain, inputs=inputs)))


def test_weights_of_four_bits_are_dequantised():
    weights = np.arange(-8, 8, dtype=np.int8).reshape(4, 4).astype(ml_dtypes.int4)
    nodes = [helper.make_node("DequantizeLinear", ["w", "s"], ["real"], axis=0, block_size=2)]
    nodes.append(helper.make_node("MatMul", ["x", "real"], ["y"]))
    model = model_of(nodes, {"x": (X.dtype, X.shape)}, ["y"], {"w": weights, "s": X[0, :2]}, 21)
    due = session_of(model.SerializeToString()).run(None, {"x": X})[0]
    np.testing.assert_allclose(evaluate(model, {"x": X})["y"], due, 1e-5, 1e-5)


def test_packed_weights_stay_packed_on_the_device():
    case = case_of("MatMulNBits", 0)
    (node,) = (graph := load(case.model())).nodes
    assert (node.op, node.name, graph.constants["x1"].nbytes) == ("MatMulNBits", "n", 3 * 3 * 8)
    with Session(case.model(), fallback=False) as session:
        case.assert_agrees(session.run(case.feeds()))


def test_a_wide_product_is_put_together_from_its_parts():
    d, columns = Draw(0), 5000
    inputs = [d.floats(2, 120), d.bytes(np.uint8, columns, 4, 16), d.scales(columns, 4)]
    inputs += [d.bytes(np.uint8, columns, 2), None, d.floats(columns)]
    case = Case("MatMulNBits", inputs, {"K": 120, "N": columns, "block_size": 32})
    case.assert_agrees(results_of(case))


def _model(*nodes, outputs=("y",)):
    model = model_of(nodes, {"x": (X.dtype, X.shape)}, outputs, {"gamma": X[0, 0], "on": True})
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def _node(op, inputs, output, name="", domain="com.microsoft"):
    return helper.make_node(op, inputs, [output], name, domain=domain)


def test_new_values_take_no_name_of_the_model_also_in_a_branch():
    inner = [_node("BiasGelu", ["x", "gamma"], "inner", "y"), _node("Gelu", ["inner"], "y#2", "x")]
    result = helper.make_tensor_value_info("y#2", TensorProto.FLOAT, None)
    branch = helper.make_graph(inner, "branch", [], [result])
    model = _model(helper.make_node("If", ["on"], ["y"], then_branch=branch, else_branch=branch))
    due = session_of(model.SerializeToString()).run(None, {"x": X})[0]
    np.testing.assert_allclose(evaluate(model, {"x": X})["y"], due, 0, 1e-6)


def test_repair_leaves_these_ops_in_float():
    norm = _node("SimplifiedLayerNormalization", ["a", "gamma"], "b", domain="")
    model = _model(_node("Neg", ["x"], "a", domain=""), norm, _node("Gelu", ["b"], "y"))
    conversion = Conversion(read(model), load(model))
    assert [node.op for node in conversion.sites] == ["Neg"]
    repaired = conversion.model(conversion.sites)
    y = session_of(repaired.SerializeToString()).run(None, {"x": X})[0]
    np.testing.assert_allclose(y, evaluate(model, {"x": X})["y"], 0, 0.01)


def test_unknown_ops_are_named_all_at_once():
    nodes = [_node("QMoE", ["x"], "a"), _node("Gelu", ["a"], "b"), _node("BeamSearch", ["b"], "c")]
    names = "MatMulNBits, com.microsoft.BeamSearch, com.microsoft.QMoE"
    with pytest.raises(UnsupportedError, match=f"these ops: {names}$"):
        load(_model(*nodes, _node("MatMulNBits", ["c"], "y", domain="")))


def test_a_model_that_is_laid_out_for_one_processor_gets_advice():
    with pytest.raises(UnsupportedError, match=r"nchwc\.ReorderInput.*ORT_ENABLE_EXTENDED"):
        load(_model(_node("ReorderInput", ["x"], "y", domain="com.microsoft.nchwc")))


@pytest.mark.parametrize(
    ("case", "told"),
    [
        (with_attributes("Attention", do_rotary=1, new=2), "do_rotary=1, new"),
        (with_attributes("GroupQueryAttention", k_quant_type="PER_TENSOR"), "k_quant_type='PER_"),
        (with_attributes("MatMulNBits", weight_prepacked=1), "weight_prepacked=1"),
        (with_attributes("FusedGemm", activation="ScaledTanh"), "activation 'ScaledTanh'"),
        (with_input("MatMulNBits", 4, np.zeros(40, np.int32)), "input g_idx"),
        (with_input("GroupQueryAttention", 16, np.int32([1])), "input query_seqlens"),
        (with_input("Gelu", 1, X), "input 1"),
        (replace(case_of("GroupQueryAttention", 0), outputs=("y", "k", "v", "qk")), "output 3"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(case, told):
    with pytest.raises(UnsupportedError, match=f"{case.op} node 'n': .* implement its {told}"):
        load(case.model())


@pytest.mark.parametrize(
    ("case", "told"),
    [
        (with_attributes("Attention", num_heads=0), "num_heads: Expected `int` >= 1"),
        (with_attributes("Attention", num_heads=None), "num_heads is missing"),
        (with_attributes("QuickGelu", alpha="one"), "alpha: Expected `float`"),
        (with_attributes("MatMulNBits", bits=3), "bits is 3"),
        (with_attributes("MatMulNBits", K=2**40), "but K is"),
        (with_attributes("MatMulNBits", block_size=2**62), "B is "),
        (with_input("BiasGelu", 1, None), "input bias is missing"),
        (with_input("MatMulNBits", 2, X), "scales is "),
    ],
)
def test_a_bad_node_is_named(case, told):
    with pytest.raises(ModelError, match=f"{case.op} node 'n': .*{told}"):
        results_of(case)


@pytest.mark.parametrize("op", OPS)
def test_a_damaged_node_runs_or_is_refused(op):
    for seed in range(8):
        with suppress(ModelError):
            results_of(damaged(op, seed))
