"""What the whole numbers at a quantised model's inputs and outputs stand for."""

from dataclasses import dataclass

import numpy as np

from clproof.reference.graph import Graph, Node
from clproof.reference.shapes import Array, DType

REARRANGING = ("Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


@dataclass(frozen=True)
class Quantisation:
    scale: float
    zero: int

    def __str__(self) -> str:
        return f"scale {self.scale:.4g} and zero point {self.zero}"

    def quantised(self, x: Array, dtype: DType) -> Array:
        info, steps = np.iinfo(dtype), np.rint(np.nan_to_num(x.astype(np.float64) / self.scale))
        return np.asarray(np.clip(steps + self.zero, info.min, info.max), dtype)

    def real(self, x: Array) -> Array:
        return np.asarray((x.astype(np.float64) - self.zero) * self.scale, np.float32)


def of_input(graph: Graph, name: str) -> Quantisation | None:
    same = {name}
    for node in graph.nodes:
        if same.intersection(node.inputs[:1]):
            if node.op in ("DequantizeLinear", "QLinearConv", "QLinearMatMul"):
                return _read(graph, node, 1)
            if node.op in REARRANGING:
                same.add(node.outputs[0])
    return None


def of_output(graph: Graph, name: str) -> Quantisation | None:
    for node in reversed(graph.nodes):
        if name in node.outputs:
            if node.op not in REARRANGING:
                at = {"QuantizeLinear": 1, "QLinearConv": 6, "QLinearMatMul": 6}.get(node.op)
                return _read(graph, node, at) if at else None
            name = node.inputs[0]
    return None


def _read(graph: Graph, node: Node, position: int) -> Quantisation | None:
    """Only one that is constant, and the same for the whole tensor."""
    scale_name, zero_name = (*node.inputs, "")[position : position + 2]
    scale = graph.constants.get(scale_name)
    zero = graph.constants.get(zero_name) if zero_name else np.zeros((), int)
    if scale is None or zero is None or scale.size != 1 or zero.size != 1 or not scale.item() > 0:
        return None
    return Quantisation(float(scale.item()), int(zero.item()))
