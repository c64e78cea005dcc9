"""Time the PP-OCRv4 detector on clproof and on tinygrad's OpenCL back end, in one run.

    python benchmarks/detector.py ch_PP-OCRv4_det_infer.onnx

It needs the `onnxruntime` and `tinygrad` extras, and pillow. tinygrad takes the first OpenCL
platform, so load only one driver. Times include both transfers.
"""

import argparse
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from PIL import Image, ImageDraw, ImageFont

WARM_UP = 5
Runner = Callable[[np.ndarray], np.ndarray]


def picture(size: int) -> np.ndarray:
    image = Image.new("RGB", (size, size), "white")
    font = ImageFont.load_default(size // 14)
    ImageDraw.Draw(image).text((size // 10, size // 3), "Trust, but verify", "black", font)
    return (np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1).copy()


def clproof_runner(model: Path, precision: str) -> tuple[Runner, str]:
    from clproof.engine import Session

    session = Session(model, precision=precision, fallback=False)
    return (lambda x: next(iter(session.run({"x": x}).values()))), session.explain()[3:]


def tinygrad_runner(model: Path) -> tuple[Runner, str]:
    os.environ["DEV"] = "CL"
    from tinygrad import Device, Tensor, TinyJit
    from tinygrad.nn.onnx import OnnxRunner

    proto = onnx.load(model)
    # tinygrad rejects the empty tensor that stands for an unused region of interest.
    unused = {node.input[1] for node in proto.graph.node if node.op_type == "Resize"}
    for node in list(proto.graph.node):
        if node.op_type == "Resize":
            node.input[1] = ""
        elif node.output[0] in unused:
            proto.graph.node.remove(node)
    graph = OnnxRunner(Tensor(proto.SerializeToString(), device="PYTHON"))
    jitted = TinyJit(lambda x: next(iter(graph({"x": x}).values())).realize())
    return (lambda x: jitted(Tensor(x).realize()).numpy()), Device["CL"].device_name


ENGINES = {
    "clproof fp32": partial(clproof_runner, precision="fp32"),
    "clproof fp16": partial(clproof_runner, precision="fp16"),
    "tinygrad fp32": tinygrad_runner,
}


def measure(name: str, model: Path, x: np.ndarray, expected: np.ndarray, repeats: int) -> float:
    run, device = ENGINES[name](model)
    seconds = []
    for _ in range(WARM_UP + repeats):
        started = time.perf_counter()
        y = run(x)
        seconds.append(time.perf_counter() - started)
    low, median, high = (1000 * q for q in statistics.quantiles(seconds[WARM_UP:], n=4))
    print(
        f"{name}: {median:.2f} ms (quartiles {low:.2f}, {high:.2f}); first result {seconds[0]:.1f}"
        f" s; differs from onnxruntime by {np.abs(y - expected).max():.1e}; on {device}",
        flush=True,
    )
    return median


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--size", type=int, default=640)
    parser.add_argument("--repeats", type=int, default=50)
    options = parser.parse_args()
    x = picture(options.size)
    (expected,) = onnxruntime.InferenceSession(options.model).run(None, {"x": x})

    medians = {}
    for name in ENGINES:
        # A process each, since the two engines bring different OpenCL loaders.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            timing = process.submit(measure, name, options.model, x, expected, options.repeats)
            medians[name] = timing.result()
    print(f"tinygrad / clproof, in fp32: {medians['tinygrad fp32'] / medians['clproof fp32']:.2f}")


if __name__ == "__main__":
    main()
