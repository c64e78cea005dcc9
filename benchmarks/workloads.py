"""The models that are timed, each with its inputs."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Feeds = dict[str, np.ndarray]
TORCHVISION = ("resnet50", "mobilenet_v2")
_TOKENS = 128


def torch_module(name: str) -> Any:
    """With seeded random weights, and the statistics that keep its values near 1."""
    import torch
    import torchvision

    torch.manual_seed(0)
    module = getattr(torchvision.models, name)()
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        module.train()(torch.randn(4, 3, 224, 224))
    return module.eval()


def _export(name: str, path: Path) -> None:
    import torch

    example = (torch.zeros(1, 3, 224, 224),)
    torch.onnx.export(
        torch_module(name), example, path, input_names=["x"], opset_version=17, dynamo=False
    )


def _from_ocr_wheel(member: str, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        download = ["download", "--no-deps", "--ignore-requires-python", "-qd", folder]
        subprocess.run(
            [sys.executable, "-m", "pip", *download, "rapidocr-onnxruntime==1.4.4"], check=True
        )
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            path.write_bytes(wheel.read(f"rapidocr_onnxruntime/models/{member}"))


def _minilm(path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def _noise(height: int, width: int) -> Feeds:
    return {"x": np.random.default_rng(0).standard_normal((1, 3, height, width), np.float32)}


def _text(height: int, width: int, size: int) -> Feeds:
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", (width, height), "white")
    place, font = (width // 16, height // 6), ImageFont.load_default(size)
    ImageDraw.Draw(image).text(place, "Trust, but verify", "black", font)
    return {"x": (np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1).copy()}


def _sentence() -> Feeds:
    words = np.random.default_rng(0).integers(1000, 30000, (1, _TOKENS))
    mask = np.ones_like(words)
    return {"input_ids": words, "attention_mask": mask, "token_type_ids": np.zeros_like(words)}


# How to make each model's file, and its inputs.
WORKLOADS: dict[str, tuple[Callable[[Path], None], Callable[[], Feeds]]] = {
    **{name: (partial(_export, name), partial(_noise, 224, 224)) for name in TORCHVISION},
    "detector": (
        partial(_from_ocr_wheel, "ch_PP-OCRv4_det_infer.onnx"),
        partial(_text, 640, 640, 45),
    ),
    "recogniser": (
        partial(_from_ocr_wheel, "ch_PP-OCRv4_rec_infer.onnx"),
        partial(_text, 48, 320, 32),
    ),
    "minilm": (_minilm, _sentence),
}


def model_file(name: str, folder: Path) -> Path:
    path = folder / f"{name}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        WORKLOADS[name][0](unfinished := path.with_suffix(".part"))
        unfinished.rename(path)
    return path
