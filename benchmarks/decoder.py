"""A decoder like Llama with random weights: in plain ONNX ops, as exported, and in PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_POSITIONS, _EPSILON, _END = 8192, 1e-5, np.iinfo(np.int64).max
_LOWEST = float(np.finfo(np.float32).min)


@dataclass
class Decoder:
    """It takes embeddings, a mask and each layer's past keys and values, and gives the present."""

    layers: int = 12
    width: int = 768
    heads: int = 12
    hidden: int = 2048

    @property
    def size(self) -> int:
        return self.width // self.heads

    @property
    def caches(self) -> list[str]:
        return [f"{layer}.{part}" for layer in range(self.layers) for part in ("key", "value")]

    @cached_property
    def weights(self) -> dict[str, np.ndarray]:
        random, width, hidden = np.random.default_rng(0), self.width, self.hidden
        shapes = dict.fromkeys("qkvo", (width, width))
        shapes |= {"gate": (width, hidden), "up": (width, hidden), "down": (hidden, width)}
        angles = np.outer(range(_POSITIONS), 1e4 ** -np.arange(0, 1, 2 / self.size))
        weights = {f.__name__: np.tile(f(angles), 2).astype(np.float32) for f in (np.cos, np.sin)}
        for layer in range(self.layers):
            for name, shape in shapes.items():
                uniform = random.random(shape, np.float32) - 0.5
                weights[f"{layer}.{name}"] = uniform * (12 / shape[0]) ** 0.5
            for name in ("before", "between"):
                weights[f"{layer}.{name}"] = random.random(width, np.float32) + 0.5
        return weights

    def model(self) -> onnx.ModelProto:
        op = _Writer()

        def length(x: str, axis: int) -> str:
            return op("Gather", op("Shape", x), axis, axis=0)

        def listed(*lengths: str | int) -> str:
            parts = (op("Unsqueeze", n, [0]) if isinstance(n, str) else [n] for n in lengths)
            return op("Concat", *parts, axis=0)

        def normalised(x: str, scale: str) -> str:
            mean = op("ReduceMean", op("Pow", x, 2.0), axes=[-1])
            return op(
                "Mul", scale, op("Mul", x, op("Div", 1.0, op("Sqrt", op("Add", mean, _EPSILON))))
            )

        def rotated(x: str) -> str:
            half = listed(op("Div", length(x, 3), 2))
            first, second = op("Slice", x, [0], half, [3]), op("Slice", x, half, [_END], [3])
            turned = op("Concat", op("Neg", second), first, axis=-1)
            return op("Add", op("Mul", x, cos), op("Mul", turned, sin))

        past = length("past.0.key", 2)
        total = op("Add", past, length("x", 1))
        positions = op("Range", past, total, 1)
        cos, sin = (op("Unsqueeze", op("Gather", f, positions), [0, 1]) for f in ("cos", "sin"))
        causal = op("LessOrEqual", op("Range", 0, total, 1), op("Unsqueeze", positions, [1]))
        seen = op("And", causal, op("Unsqueeze", op("Cast", "mask", to=TensorProto.BOOL), [1, 2]))
        mask, x = op("Where", seen, 0.0, _LOWEST), "x"
        for layer in range(self.layers):
            h = normalised(x, f"{layer}.before")
            batch, steps = length(h, 0), length(h, 1)
            flat = [op("MatMul", h, f"{layer}.{name}") for name in "qkv"]
            split = [op("Reshape", y, listed(batch, steps, -1, self.size)) for y in flat]
            q, k, v = (op("Transpose", y, perm=[0, 2, 1, 3]) for y in split)
            q, k = rotated(q), rotated(k)
            k, v = (
                op("Concat", f"past.{layer}.{part}", y, axis=2, out=f"present.{layer}.{part}")
                for part, y in (("key", k), ("value", v))
            )
            scores = op(
                "Mul", op("MatMul", q, op("Transpose", k, perm=[0, 1, 3, 2])), self.size**-0.5
            )
            scores = op("Add", scores, op("Slice", mask, [0], listed(length(k, 2)), [3]))
            mixed = op("Transpose", op("MatMul", op("Softmax", scores), v), perm=[0, 2, 1, 3])
            x = op(
                "Add", x, op("MatMul", op("Reshape", mixed, listed(batch, steps, -1)), f"{layer}.o")
            )
            h = normalised(x, f"{layer}.between")
            gate = op("MatMul", h, f"{layer}.gate")
            h = op("Mul", op("Mul", gate, op("Sigmoid", gate)), op("MatMul", h, f"{layer}.up"))
            y = "y" * (layer == self.layers - 1)
            x = op("Add", x, op("MatMul", h, f"{layer}.down"), out=y)

        value, cache = helper.make_tensor_value_info, ["batch", self.heads, "past", self.size]
        inputs = [value("x", TensorProto.FLOAT, ["batch", "steps", self.width])]
        inputs += [value("mask", TensorProto.INT64, ["batch", "total"])]
        inputs += [value(f"past.{name}", TensorProto.FLOAT, cache) for name in self.caches]
        outputs = ["y", *(f"present.{name}" for name in self.caches)]
        constants = [
            numpy_helper.from_array(x, n) for n, x in (self.weights | op.constants).items()
        ]
        results = [value(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(op.nodes, "decoder", inputs, results, constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def in_pytorch(self, device: str, fused: bool) -> Callable[..., tuple[Any, list[Any]]]:
        """In the same ops, or else with PyTorch's `fused` normalisation and attention."""
        import torch
        from torch.nn.functional import rms_norm, scaled_dot_product_attention, silu

        w = {name: torch.from_numpy(x).to(device) for name, x in self.weights.items()}

        def normalised(x: Any, scale: Any) -> Any:
            if fused:
                return rms_norm(x, [self.width], scale, _EPSILON)
            return scale * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + _EPSILON))

        def rotated(x: Any, cos: Any, sin: Any) -> Any:
            first, second = x.chunk(2, -1)
            return x * cos + torch.cat([-second, first], -1) * sin

        def attended(q: Any, k: Any, v: Any, mask: Any) -> Any:
            if fused:
                return scaled_dot_product_attention(q, k, v, mask)
            return (q @ k.mT * self.size**-0.5 + mask).softmax(-1) @ v

        @torch.inference_mode()
        def step(x: Any, mask: Any, past: list[Any]) -> tuple[Any, list[Any]]:
            (batch, steps, _), first, present = x.shape, past[0].shape[2], []
            angles = [w[f][first : first + steps] for f in ("cos", "sin")]
            keys = torch.arange(first + steps, device=device)
            seen = (keys <= keys[first:, None]) & mask.bool()[:, None, None]
            mask = torch.where(seen, 0.0, _LOWEST)
            for layer in range(self.layers):
                h = normalised(x, w[f"{layer}.before"])
                flat = [h @ w[f"{layer}.{name}"] for name in "qkv"]
                q, k, v = (y.view(batch, steps, -1, self.size).transpose(1, 2) for y in flat)
                q, k = rotated(q, *angles), rotated(k, *angles)
                present += [torch.cat([past[2 * layer + i], y], 2) for i, y in enumerate((k, v))]
                mixed = attended(q, present[-2], present[-1], mask).transpose(1, 2)
                x = x + mixed.reshape(batch, steps, -1) @ w[f"{layer}.o"]
                h = normalised(x, w[f"{layer}.between"])
                h = silu(h @ w[f"{layer}.gate"]) * (h @ w[f"{layer}.up"])
                x = x + h @ w[f"{layer}.down"]
            return x, present

        return step


class _Writer:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}

    def __call__(self, op: str, *inputs: object, out: str = "", **attributes: Any) -> str:
        name = f"{op}{len(self.nodes)}"
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op, names, [out or name], name, **attributes))
        return out or name

    def _constant(self, x: object) -> str:
        name = f"constant{len(self.constants)}"
        self.constants[name] = np.array(x, np.float32 if isinstance(x, float) else np.int64)
        return name
