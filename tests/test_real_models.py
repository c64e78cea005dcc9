"""Published models on the device, against onnxruntime."""

from itertools import groupby

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFont

from clproof.conformance.test_models import MODELS
from clproof.engine import Session
from clproof.reference import evaluate
from support import go_without, ocr_model, picture_of_text, voice_activity_model

TEXT = "Trust, but verify 2026"


def _onnxruntime(path, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Without this, its 8-bit products saturate on processors that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(path, options).run(None, feeds)[0]


def _as_input(image):
    return np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_ocr_detector_matches_onnxruntime_at_two_sizes(precision):
    path = ocr_model("ch_PP-OCRv4_det_infer")
    peer = onnxruntime.InferenceSession(path)
    with Session(path, precision=precision, fallback=False) as session:
        for height, width in ((160, 320), (352, 480), (160, 320)):
            x, (left, top, right, bottom) = picture_of_text(height, width)
            (got,), (expected,) = session.run({"x": x}).values(), peer.run(None, {"x": x})
            if precision == "fp32":
                np.testing.assert_allclose(got, expected, rtol=0, atol=5e-4)
            # Half storage moves the edge of the text by a pixel here and there, and no more.
            assert np.sum((got > 0.3) != (expected > 0.3)) <= 0.01 * np.sum(expected > 0.3)
            assert got[0, 0, top:bottom, left:right].mean() > 0.3
            assert got[0, 0, bottom + 16 :].max() < 0.3


def test_evaluate_runs_the_ocr_detector():
    path, (x, _) = ocr_model("ch_PP-OCRv4_det_infer"), picture_of_text(96, 256)
    (expected,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
    (got,) = evaluate(path, {"x": x}).values()
    np.testing.assert_allclose(got, expected, rtol=0, atol=5e-4)


@pytest.mark.parametrize("layout", ["buffer", "image"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_ocr_pair_reads_a_line(precision, layout):
    def run(name, x):
        path = ocr_model(name)
        with Session(path, precision=precision, layout=layout, fallback=False) as session:
            (y,) = session.run({"x": x}).values()
            assert ("image_conv" in session.explain()) == (layout == "image")
        if precision == "fp32":
            np.testing.assert_allclose(y, _onnxruntime(path, {"x": x}), rtol=0, atol=5e-4)
        return y

    page, _ = picture_of_text(96, 320, TEXT)
    rows, columns = np.nonzero(run("ch_PP-OCRv4_det_infer", page)[0, 0] > 0.3)
    # The detector marks a line's core, which PP-OCR then widens.
    margin = np.ptp(rows)
    box = columns.min() - margin, rows.min() - margin, columns.max() + margin, rows.max() + margin
    line = Image.fromarray(np.uint8((page[0].transpose(1, 2, 0) + 1) * 127.5)).crop(box)
    scores = run("ch_PP-OCRv4_rec_infer", _as_input(line.resize((384, 48))))[0]

    metadata = onnx.load(ocr_model("ch_PP-OCRv4_rec_infer")).metadata_props
    letters = ["", *metadata[0].value.splitlines(), " "]
    assert "".join(letters[index] for index, _ in groupby(scores.argmax(1))) == TEXT


def test_the_ocr_classifier_tells_upside_down_text():
    upright = Image.new("RGB", (192, 48), "white")
    ImageDraw.Draw(upright).text(
        (4, 4), "Hardly any", fill="black", font=ImageFont.load_default(36)
    )
    feeds = {"x": np.concatenate([_as_input(upright), _as_input(upright.rotate(180))])}
    path = ocr_model("ch_ppocr_mobile_v2.0_cls_infer")
    (got,) = Session(path, fallback=False).run(feeds).values()
    np.testing.assert_allclose(got, _onnxruntime(path, feeds), rtol=0, atol=1e-4)
    assert got.argmax(1).tolist() == [0, 1]


def test_the_voice_activity_model_matches_onnxruntime_in_both_its_branches():
    path, random = voice_activity_model(), np.random.default_rng(0)
    peer = onnxruntime.InferenceSession(path)
    with Session(path, fallback=False) as session:
        for rate, samples in ((16000, 576), (8000, 288)):
            ours = theirs = np.zeros((2, 2, 128), np.float32)
            for x in 0.3 * random.standard_normal((4, 2, samples), np.float32):
                feeds = {"input": x, "sr": np.array(rate)}
                got, ours = session.run(feeds | {"state": ours}).values()
                expected, theirs = peer.run(None, feeds | {"state": theirs})
                np.testing.assert_allclose(got, expected, rtol=0, atol=1e-5)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)


def _published(name):
    model = MODELS[name]
    try:
        return hf_hub_download(model.repository, model.file), model.feeds
    except OSError as error:
        remedy = "Run the tests once where huggingface.co, or a mirror in HF_ENDPOINT, answers."
        go_without(f"{model.repository} ({type(error).__name__})", remedy)


def test_minilm_matches_onnxruntime():
    path, feeds = _published("minilm")
    (got,) = Session(path, fallback=False).run(feeds).values()
    np.testing.assert_allclose(got, _onnxruntime(path, feeds), rtol=0, atol=5e-5)


def test_minilm_in_int8_is_nearer_to_onnxruntime_than_to_the_float_model():
    """A last bit can move an activation to the next of its 256 steps, so engines may differ."""
    path, feeds = _published("minilm_int8")
    (got,) = Session(path, fallback=False).run(feeds).values()
    theirs, unquantised = _onnxruntime(path, feeds), _onnxruntime(*_published("minilm"))
    assert np.linalg.norm(got - theirs) < 0.5 * np.linalg.norm(unquantised - theirs)


def test_the_speech_model_matches_onnxruntime():
    path, feeds = _published("piper")
    # Without noise, the model's random numbers count for nothing.
    feeds = feeds | {"scales": np.float32([0, 1, 0])}
    with Session(path, fallback=False) as session:
        (got,) = session.run(feeds).values()
    np.testing.assert_allclose(got, _onnxruntime(path, feeds), rtol=0, atol=1e-4)
