"""Time a decoder token by token, in clproof and its peers, and check every output.

    python benchmarks/decoding.py
    python benchmarks/decoding.py --device gpu --engines clproof-tensors,pytorch,onnxruntime

Every token has a new length. The engines take turns, a few tokens at a time, so that they meet the
same noise. `clproof` and `onnxruntime` take and give numpy arrays; the others keep the cache on the
device. `pytorch` runs the model's ops eagerly, and `pytorch-fused` its own normalisation and
attention. The exit status is 1 if the outputs differ.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from decoder import Decoder

from clproof.engine import Session, Tensor
from clproof.engine.devices.discovery import survey

# From embeddings, a mask and the past, to the output and the present.
Step = Callable[[np.ndarray, np.ndarray, list[Any]], tuple[np.ndarray, list[Any]]]
_WARM_UP, _TURN, _TOLERANCE = 4, 16, 1e-3
# onnxruntime's threads spin for a while after a run, which would slow the next engine.
_PAUSE_SECONDS = 0.2


def _feeds(decoder: Decoder, x: np.ndarray, mask: np.ndarray, past: list[Any]) -> dict[str, Any]:
    names = (f"past.{name}" for name in decoder.caches)
    return {"x": x, "mask": mask, **dict(zip(names, past, strict=True))}


def clproof(decoder: Decoder, device: str, tensors: bool = False) -> Step:
    session = Session(decoder.model(), device, fallback=False)
    names = [f"present.{name}" for name in decoder.caches]

    def step(x: np.ndarray, mask: np.ndarray, past: list[Any]) -> tuple[np.ndarray, list[Any]]:
        outputs = session.run(_feeds(decoder, x, mask, past), on_device=names * tensors)
        return outputs["y"], [outputs[name] for name in names]

    return step


def onnxruntime(decoder: Decoder, device: str) -> Step:
    from onnxruntime import InferenceSession

    model = decoder.model().SerializeToString()
    session = InferenceSession(model, providers=["CPUExecutionProvider"])

    def step(x: np.ndarray, mask: np.ndarray, past: list[Any]) -> tuple[np.ndarray, list[Any]]:
        y, *present = session.run(None, _feeds(decoder, x, mask, past))
        return y, present

    return step


def pytorch(decoder: Decoder, device: str, fused: bool = False) -> Step:
    import torch

    where = "cuda" if "NVIDIA" in survey().select(device).vendor else "cpu"
    module, moved = decoder.in_pytorch(where, fused), partial(torch.as_tensor, device=where)

    def step(x: np.ndarray, mask: np.ndarray, past: list[Any]) -> tuple[np.ndarray, list[Any]]:
        y, present = module(moved(x), moved(mask), list(map(moved, past)))
        return y.cpu().numpy(), present

    return step


ENGINES: dict[str, Callable[[Decoder, str], Step]] = {
    "onnxruntime": onnxruntime,
    "clproof": clproof,
    "clproof-tensors": partial(clproof, tensors=True),
    "pytorch": pytorch,
    "pytorch-fused": partial(pytorch, fused=True),
}


def _on_host(x: Any) -> np.ndarray:
    return x if isinstance(x, np.ndarray) else (x if isinstance(x, Tensor) else x.cpu()).numpy()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    present = [name for name in ENGINES if "pytorch" not in name or find_spec("torch")]
    parser.add_argument("--device", help="as for clproof")
    parser.add_argument("--engines", type=lambda text: text.split(","), default=present,
        help=f"of {','.join(ENGINES)}; times and outputs are held against the first")  # fmt: skip
    parser.add_argument("--prompt", type=int, default=32, help="tokens in the first cache")
    parser.add_argument("--tokens", type=int, default=96, help="how many follow it")
    parser.add_argument("--layers", type=int, default=Decoder.layers)
    options = parser.parse_args()
    if unknown := {*options.engines} - {*ENGINES}:
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    if min(options.prompt, options.layers) < 1 or options.tokens < _WARM_UP + 2:
        parser.error(f"it takes a layer, a prompt, and at least {_WARM_UP + 2} tokens")

    decoder, total = Decoder(options.layers), options.prompt + options.tokens
    steps = {name: ENGINES[name](decoder, options.device) for name in options.engines}
    x = np.random.default_rng(1).standard_normal((1, total, decoder.width), np.float32)
    empty = np.zeros((1, decoder.heads, 0, decoder.size), np.float32)
    caches: dict[str, list[Any]] = {name: [empty] * len(decoder.caches) for name in steps}
    outputs: dict[str, list[np.ndarray]] = {name: [] for name in steps}
    times: dict[str, list[float]] = {name: [] for name in steps}
    spans = [(0, options.prompt), *((n, n + 1) for n in range(options.prompt, total))]
    for first in range(0, len(spans), _TURN):
        for name, step in steps.items():
            time.sleep(_PAUSE_SECONDS)
            for start, stop in spans[first : first + _TURN]:
                mask, started = np.ones((1, stop), np.int64), time.perf_counter()
                y, caches[name] = step(x[:, start:stop], mask, caches[name])
                times[name].append(1000 * (time.perf_counter() - started))
                outputs[name].append(y)

    print(
        f"on {survey().select(options.device)}: a token's median time, its quartiles and its mean"
    )
    results = {n: [np.concatenate(outputs[n], 1), *map(_on_host, caches[n])] for n in steps}
    due, unit, right = results[options.engines[0]], 0.0, True
    for name in steps:
        low, median, high = statistics.quantiles(timed := times[name][1 + _WARM_UP :])
        pairs, unit = zip(results[name], due, strict=True), unit or median
        error = np.max([np.abs(got - y).max() / np.abs(y).max() for got, y in pairs])
        right &= error <= _TOLERANCE
        print(
            f"  {name:16} {median:7.2f} ms ({low:.2f} to {high:.2f}; {statistics.mean(timed):.2f})"
            f" {median / unit:6.2f}x  {'off' if error <= _TOLERANCE else 'WRONG'} by {error:.0e}"
        )
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
