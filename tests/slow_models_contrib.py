"""Published models as onnxruntime's tools leave them, on the device, against onnxruntime."""

import subprocess
import sys
from functools import partial

import numpy as np
import onnx
import pytest
from contrib_cases import OPS, case_of, session_of
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.optimizer import optimize_model

from clproof.conformance.test_models import MODELS
from clproof.engine import Session
from clproof.reference import evaluate
from support import clproof, model_of, ocr_model, picture_of_text

MINILM = MODELS["minilm"]


def on_device(model, feeds, **options):
    with Session(model, fallback=False, **options) as session:
        return session.run(feeds)


def microsoft_ops(path):
    nodes = onnx.load(path, load_external_data=False).graph.node
    return {node.op_type for node in nodes if node.domain == "com.microsoft"}


@pytest.mark.parametrize("op", OPS)
def test_each_op_runs_wholly_on_the_device(op):
    for seed in range(12 if "Attention" in op else 3):
        case = case_of(op, seed)
        case.assert_agrees(on_device(case.model(), case.feeds()))


def _extended(source, target):
    session_of(source, "ORT_ENABLE_EXTENDED", target)


def _transformers(source, target, halves=False):
    model = optimize_model(str(source), "bert", 12, 384, opt_level=0)
    if halves:
        model.convert_float_to_float16()
    model.save_model_to_file(str(target))


def _halves(source, target):
    """The converter alone leaves its casts out of order."""
    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def _opset_21(source, target):
    """For tensors of four bits, the quantiser would only change the number."""
    onnx.save(onnx.version_converter.convert_version(onnx.load(source), 21), target)


def _dynamic(source, target):
    types = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(source, target, reduce_range=True, extra_options=types)


class _Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self._left = iter([feeds])

    def get_next(self):
        return next(self._left, None)


def _static(source, target, form, feeds=MINILM.feeds, **options):
    options |= {"quant_format": quantization.QuantFormat[form], "reduce_range": True}
    options["activation_type"] = quantization.QuantType.QUInt8
    quantization.quantize_static(source, target, _Samples(feeds), **options)


def _nbits(source, target, **options):
    quantizer = MatMulNBitsQuantizer(str(source), block_size=32, **options)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


# The mask is as large as a float can be, which leaves no scale for what is added to it.
_PRODUCTS = {"op_types_to_quantize": ["MatMul", "Gather"]}
_QDQ, _INT4_TABLES = quantization.QuantFormat.QDQ, ("MatMul", "Gather")
# Tools in turn, some of the ops that they write, and the largest difference allowed.
# Where activations are rounded to 8 bits, a last bit decides a step, which later layers spread.
FORMS = {
    "extended": ([_extended], {"BiasGelu", "FusedMatMul"}, 1e-4),
    "transformers": ([_transformers], {"Attention", "SkipLayerNormalization"}, 1e-4),
    "halves": ([_halves], set(), 0.05),
    "transformers-halves": ([partial(_transformers, halves=True)], {"Attention"}, 0.05),
    "dynamic": ([_dynamic, _extended], {"DynamicQuantizeMatMul"}, None),
    "transformers-dynamic": ([_transformers, _dynamic], {"QAttention"}, None),
    "qoperator": ([partial(_static, form="QOperator")], {"QLinearAdd", "QLinearMul"}, None),
    "qdq": ([partial(_static, form="QDQ", **_PRODUCTS)], set(), None),
    "int4": ([_transformers, _nbits], {"MatMulNBits"}, 1e-4),
    "int4-tables": (
        [_opset_21, partial(_nbits, op_types_to_quantize=_INT4_TABLES, is_symmetric=True)],
        {"GatherBlockQuantized", "MatMulNBits"},
        1e-4,
    ),
    "int4-qdq": ([_opset_21, partial(_nbits, quant_format=_QDQ)], set(), 1e-4),
}


def made_by(tools, model, folder):
    for i, tool in enumerate(tools):
        tool(model, model := folder / f"{i}.onnx")
    return model


def assert_each_node_agrees(path, feeds):
    """Each of onnxruntime's own ops gets the inputs that it had there."""
    model = onnx.load(path)
    values = feeds | {x.name: onnx.numpy_helper.to_array(x) for x in model.graph.initializer}
    names = [name for node in model.graph.node for name in node.output if name]
    model.graph.ClearField("output")
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    values |= zip(names, session_of(model.SerializeToString()).run(names, feeds), strict=True)
    for node in (node for node in model.graph.node if node.domain == "com.microsoft"):
        given = {name: values[name] for name in node.input if name}
        alone = model_of([node], {}, filter(None, node.output), given)
        for name, y in evaluate(alone, {}).items():
            allowed = 1e-5 * np.abs(y).max() if y.dtype.kind == "f" else 1
            np.testing.assert_allclose(y.astype(float), values[name], 0, allowed, err_msg=name)


def assert_agrees(original, model, feeds, allowed):
    """Without a limit, it must be nearer to onnxruntime than quantising has left onnxruntime."""
    ours = next(iter(on_device(model, feeds).values()))
    due, unchanged = (session_of(each).run(None, feeds)[0] for each in (model, original))
    ours_off, tools_off = (np.sqrt(np.square(y - due).mean()) for y in (ours, unchanged))
    worst = np.abs(ours - due).max()
    print(f"largest difference {worst:.2g}, RMS {ours_off:.2g}; from the original {tools_off:.2g}")
    assert worst < allowed if allowed else ours_off < tools_off
    if not allowed:
        assert_each_node_agrees(model, feeds)


@pytest.mark.parametrize("form", FORMS)
def test_minilm(tmp_path, form):
    tools, ops, allowed = FORMS[form]
    model = made_by(tools, MINILM.fetched(), tmp_path)
    print(sorted(microsoft_ops(model)))
    assert_agrees(MINILM.fetched(), model, MINILM.feeds, allowed)
    assert ops <= microsoft_ops(model)


@pytest.mark.parametrize("form", ["extended", "qoperator"])
def test_a_convolutional_network(tmp_path, form):
    original, feeds = ocr_model("ch_PP-OCRv4_det_infer"), {"x": picture_of_text(96, 256)[0]}
    basic = partial(session_of, level="ORT_ENABLE_BASIC")
    quantized = [lambda a, b: basic(a, saved_to=b), partial(_static, form="QOperator", feeds=feeds)]
    model = made_by([_extended] if form == "extended" else quantized, original, tmp_path)
    print(sorted(microsoft_ops(model)))
    assert microsoft_ops(model) & {"FusedConv", "QLinearGlobalAveragePool"}
    assert_agrees(original, model, feeds, 1e-3 if form == "extended" else None)


def test_check_takes_an_optimised_model_in_int4(tmp_path):
    model = made_by(FORMS["int4"][0], MINILM.fetched(), tmp_path)
    flags = "--dim", "batch_size=1", "--dim", "sequence_length=6"
    done = clproof("check", model, *flags, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines()[-2].startswith("Device: PASSED")


def greedy(run, prompt, count):
    """The tokens, and the logits that chose each."""
    layers = [f"{i}.{part}" for i in range(30) for part in ("key", "value")]
    past = dict.fromkeys(layers, np.zeros((1, 3, 0, 64), np.float32))
    tokens, new, logits = [], prompt, []
    for _ in range(count):
        mask = np.ones((1, len(prompt) + len(tokens)), np.int64)
        feeds = {f"past_key_values.{layer}": x for layer, x in past.items()}
        outputs = run(feeds | {"input_ids": np.array([new]), "attention_mask": mask})
        past = {layer: outputs[f"present.{layer}"] for layer in layers}
        logits.append(outputs["logits"][0, -1])
        tokens += (new := [int(logits[-1].argmax())])
    return tokens, np.array(logits)


def _run_of(model):
    session = session_of(model)
    names = [y.name for y in session.get_outputs()]
    return lambda feeds: dict(zip(names, session.run(None, feeds), strict=True))


def assert_writes_as_onnxruntime(folder):
    from tokenizers import Tokenizer

    tokenizer, model = Tokenizer.from_file(str(folder / "tokenizer.json")), folder / "model.onnx"
    chat = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"
    prompt = tokenizer.encode(chat).ids
    with Session(model, fallback=False) as session:
        tokens, logits = greedy(session.run, prompt, 12)
    print(repr(tokenizer.decode(tokens)))
    assert "Paris" in tokenizer.decode(tokens)
    assert tokens == greedy(_run_of(model), prompt, 12)[0]
    # The builder lets onnxruntime round activations to 8 bits. Without that, logits agree too.
    in_float = onnx.load(model)
    for attribute in (a for node in in_float.graph.node for a in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 0
    due = greedy(_run_of(in_float.SerializeToString()), prompt, 12)[1]
    print(f"largest difference of logits {np.abs(logits - due).max():.2g}")
    np.testing.assert_allclose(logits, due, 0, 1e-3)


def test_smollm2_in_int4(tmp_path):
    command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-o", tmp_path]
    command += ["-m", "HuggingFaceTB/SmolLM2-135M-Instruct", "-p", "int4", "-e", "cpu"]
    subprocess.run([*command, "--extra_options", "hf_token=false"], cwd=tmp_path, check=True)
    assert_writes_as_onnxruntime(tmp_path)
