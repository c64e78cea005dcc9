"""Each engine as a function from a model to one that runs it, transfers included."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from workloads import Feeds, torch_module

Run = Callable[[Feeds], np.ndarray]
# What runs the model, and what can be said of it afterwards.
Runner = tuple[Run, Callable[[], str]]


def clproof(model: Path, precision: str = "fp32", tune: str = "none") -> Runner:
    from clproof.engine import Session

    session = Session(model, precision=precision, fallback=False, tune=tune)

    def remark() -> str:
        memory = f"{session._executor.device_bytes() / 2**20:.0f} MiB"
        tuning = f", {str(session.tuning).splitlines()[0]}" if tune != "none" else ""
        return f"{memory}, {session.builds.from_source} built from source{tuning}"

    return (lambda feeds: next(iter(session.run(feeds).values()))), remark


def tinygrad(model: Path) -> Runner:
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
    jitted = TinyJit(lambda **feeds: next(iter(graph(feeds).values())).realize())

    def run(feeds: Feeds) -> np.ndarray:
        return jitted(**{name: Tensor(x).realize() for name, x in feeds.items()}).numpy()

    return run, lambda: f"on {Device['CL'].device_name}"


def opencv(model: Path) -> Runner:
    import cv2

    # From 5.0 on, only the classic engine has OpenCL.
    classic = [cv2.dnn.ENGINE_CLASSIC] if hasattr(cv2.dnn, "ENGINE_CLASSIC") else []
    net = cv2.dnn.readNetFromONNX(str(model), *classic)
    net.setPreferableBackend(cv2.dnn.DNN_BACKEND_OPENCV)
    net.setPreferableTarget(cv2.dnn.DNN_TARGET_OPENCL)

    def run(feeds: Feeds) -> np.ndarray:
        for name, x in feeds.items():
            net.setInput(x, name)
        return net.forward()

    return run, lambda: f"{cv2.__version__} on {cv2.ocl.Device.getDefault().name()}"


def onnxruntime(model: Path) -> Runner:
    import onnxruntime as ort

    session = ort.InferenceSession(model, providers=["CPUExecutionProvider"])
    return (lambda feeds: session.run(None, feeds)[0]), lambda: f"{ort.__version__} on the CPU"


def pytorch(model: Path, as_graph: bool = False) -> Runner:
    import torch

    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    module = torch_module(model.stem).cuda()
    torch.set_grad_enabled(False)
    if not as_graph:
        return (
            lambda feeds: module(torch.from_numpy(feeds["x"]).cuda()).cpu().numpy(),
            lambda: torch.__version__,
        )
    module(x := torch.zeros(1, 3, 224, 224, device="cuda"))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = module(x)

    def run(feeds: Feeds) -> np.ndarray:
        x.copy_(torch.from_numpy(feeds["x"]))
        graph.replay()
        return y.cpu().numpy()

    return run, lambda: torch.__version__


# Imported before the clock starts.
PACKAGES = {
    "clproof": "clproof.engine",
    "tinygrad": "tinygrad.nn.onnx",
    "opencv": "cv2",
    "onnxruntime": "onnxruntime",
    "pytorch": "torchvision",
}
# What makes the peers use OpenCL, on a device of any kind.
ENVIRONMENT = {
    "DEV": "CL",
    "OPENCV_DNN_OPENCL_ALLOW_ALL_DEVICES": "1",
    "OPENCV_OPENCL_DEVICE": ":ALL:0",
}
RUNNERS: dict[str, Callable[[Path], Runner]] = {
    "clproof": clproof,
    "clproof-tuned": partial(clproof, tune="rapid"),
    "clproof-fp16": partial(clproof, precision="fp16"),
    "tinygrad": tinygrad,
    "opencv": opencv,
    "onnxruntime": onnxruntime,
    "pytorch": pytorch,
    "pytorch-graph": partial(pytorch, as_graph=True),
}
