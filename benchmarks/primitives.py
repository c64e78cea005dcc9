"""Work whose data stays on the device: a large matrix product, copies and elementwise ops."""

import ctypes
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from onnx import helper

from clproof.engine import Session
from clproof.reference.element_types import value_info

_SIDE, _ELEMENTS = 4096, 1 << 26
_REPEATS, _BURST = 7, 5
_ROW_MAJOR, _AS_IT_IS = 101, 111


def _seconds(enqueue: Callable[[], object], finish: Callable[[], object]) -> float:
    times = []
    for _ in range(1 + _REPEATS):
        started = time.perf_counter()
        for _ in range(_BURST):
            enqueue()
        finish()
        times.append((time.perf_counter() - started) / _BURST)
    return statistics.median(times[1:])


def _in_clproof(op: str, expected: np.ndarray, *inputs: np.ndarray, **attributes: int) -> float:
    feeds = {f"x{i}": x for i, x in enumerate(inputs)}
    graph = helper.make_graph(
        [helper.make_node(op, list(feeds), ["y"], **attributes)],
        op,
        [value_info(*item) for item in feeds.items()],
        [value_info("y", expected)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    with Session(model, fallback=False) as session:
        np.testing.assert_array_equal(session.run(feeds)["y"], expected)
        (plan,) = session._executor.last_run
        return _seconds(partial(plan.enqueue, plan.stage.steps), session._runtime.driver.finish)


def _whole_numbers(*shape: int) -> np.ndarray:
    """Their sums are exact, so every result can be checked for equality."""
    return np.random.default_rng(len(shape)).integers(-3, 4, shape, np.int8).astype(np.float32)


def _queue() -> tuple:
    import pyopencl as cl

    queue = cl.CommandQueue(context := cl.Context(cl.get_platforms()[0].get_devices()[:1]))
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    return cl, queue, lambda x: cl.Buffer(context, flags, hostbuf=x)


def _in_cublas(a: np.ndarray, b: np.ndarray) -> tuple[float, np.ndarray]:
    import torch

    if "NVIDIA" not in _queue()[1].device.vendor:
        raise OSError("the device is not NVIDIA's")
    torch.backends.cuda.matmul.allow_tf32 = False
    left, right, result = (torch.from_numpy(x).cuda() for x in (a, b, a))
    seconds = _seconds(partial(torch.mm, left, right, out=result), torch.cuda.synchronize)
    return seconds, result.cpu().numpy()


def _in_clblast(a: np.ndarray, b: np.ndarray) -> tuple[float, np.ndarray]:
    library, (cl, queue, upload) = ctypes.CDLL("libclblast.so.1"), _queue()
    buffers, side, none = list(map(upload, (a, b, a))), ctypes.c_size_t(_SIDE), ctypes.c_size_t(0)
    left, right, result = ((ctypes.c_void_p(x.int_ptr), none, side) for x in buffers)
    multiply = partial(
        library.CLBlastSgemm, _ROW_MAJOR, _AS_IT_IS, _AS_IT_IS,
        side, side, side, ctypes.c_float(1), *left, *right, ctypes.c_float(0), *result,
        ctypes.byref(ctypes.c_void_p(queue.int_ptr)), None,
    )  # fmt: skip
    seconds = _seconds(multiply, queue.finish)
    cl.enqueue_copy(queue, got := np.empty_like(a), buffers[2])
    return seconds, got


def sgemm() -> Iterator[str]:
    """cuBLAS is reached through PyTorch, and may not use TF32."""
    a, b = _whole_numbers(2, _SIDE, _SIDE)
    expected, operations = a @ b, 2 * _SIDE**3
    ours = _in_clproof("MatMul", expected, a, b)
    yield f"clproof  {operations / ours / 1e12:6.2f} TFLOP/s"
    for name, peer in {"cuBLAS": _in_cublas, "CLBlast": _in_clblast}.items():
        try:
            theirs, got = peer(a, b)
        except (ImportError, OSError) as error:
            yield f"{name:8} did not run: {error}"
            continue
        np.testing.assert_array_equal(got, expected)
        rate = operations / theirs / 1e12
        yield f"{name:8} {rate:6.2f} TFLOP/s  clproof has {theirs / ours:.0%} of its speed"


def bandwidth() -> Iterator[str]:
    """Bytes read and written, in a second."""
    a, b = _whole_numbers(2, _ELEMENTS)
    ours = {
        "Identity": 2 * a.nbytes / _in_clproof("Identity", a, a),
        "Concat": 4 * a.nbytes / _in_clproof("Concat", np.concatenate([a, b]), a, b, axis=0),
        "Relu": 2 * a.nbytes / _in_clproof("Relu", np.maximum(a, 0), a),
        "Add": 3 * a.nbytes / _in_clproof("Add", a + b, a, b),
    }
    cl, queue, upload = _queue()
    copy = (
        2 * a.nbytes / _seconds(partial(cl.enqueue_copy, queue, upload(b), upload(a)), queue.finish)
    )
    yield f"clEnqueueCopyBuffer  {copy / 1e9:7.1f} GB/s"
    yield from (f"{op:19}  {rate / 1e9:7.1f} GB/s  {rate / copy:.0%}" for op, rate in ours.items())


PRIMITIVES = {"sgemm": sgemm, "bandwidth": bandwidth}
