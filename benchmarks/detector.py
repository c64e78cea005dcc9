"""Time the PP-OCRv4 detector on clproof and on tinygrad's OpenCL back end, in one run.

    python benchmarks/detector.py ch_PP-OCRv4_det_infer.onnx

It needs the `onnxruntime` and `tinygrad` extras, and pillow. tinygrad takes the first OpenCL
platform, so load only one driver. Times include both transfers.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from PIL import Image, ImageDraw, ImageFont

from clproof.engine import Session

Runner = Callable[[np.ndarray], np.ndarray]


def picture(size: int) -> np.ndarray:
    image = Image.new("RGB", (size, size), "white")
    font = ImageFont.load_default(size // 14)
    ImageDraw.Draw(image).text((size // 10, size // 3), "Trust, but verify", "black", font)
    return (np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1).copy()


def tinygrad_runner(model: Path, folder: Path) -> tuple[Runner, str]:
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
    onnx.save(proto, folder / "model.onnx")
    graph = OnnxRunner(folder / "model.onnx")
    jitted = TinyJit(lambda x: next(iter(graph({"x": x}).values())).realize())
    return (lambda x: jitted(Tensor(x).realize()).numpy()), Device["CL"].device_name


def measure(name: str, run: Runner, x: np.ndarray, expected: np.ndarray, repeats: int) -> float:
    seconds = []
    for _ in range(5 + repeats):
        started = time.perf_counter()
        y = run(x)
        seconds.append(time.perf_counter() - started)
    low, median, high = (1000 * q for q in statistics.quantiles(seconds[5:], n=4))
    print(
        f"{name:<14} {median:8.2f} ms (quartiles {low:.2f}, {high:.2f}); first result "
        f"{seconds[0]:.1f} s; differs from onnxruntime by {np.abs(y - expected).max():.1e}"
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
    for precision in ("fp32", "fp16"):
        with Session(options.model, precision=precision, fallback=False) as session:
            medians[precision] = measure(
                f"clproof {precision}",
                lambda x: next(iter(session.run({"x": x}).values())),
                x,
                expected,
                options.repeats,
            )
            where = session.explain().partition("\n")[0]
    with tempfile.TemporaryDirectory() as folder:
        run, device = tinygrad_runner(options.model, Path(folder))
        peer = measure("tinygrad fp32", run, x, expected, options.repeats)
    print(f"clproof ran {where}; tinygrad on {device}")
    print(f"tinygrad's time over clproof's, in fp32: {peer / medians['fp32']:.2f}")


if __name__ == "__main__":
    main()
