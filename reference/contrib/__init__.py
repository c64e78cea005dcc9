"""onnxruntime's own ops, as its optimisers, quantisers and model builder write them.

Each becomes ONNX's ops when the model is loaded. Only MatMulNBits has kernels of its own.
"""

from functools import cache

import onnx
from onnx import defs

from clproof.reference.contrib.converter import Converter
from clproof.reference.families import by_family
from clproof.reference.schemas import MICROSOFT

# onnxruntime adds these to ONNX's own domain, in every opset that lacks them.
_IN_ONNX_DOMAIN = ("LayerNormalization", "SimplifiedLayerNormalization")


@cache
def converters() -> dict[tuple[str, str], Converter]:
    """By domain and name."""
    return {
        ("" if op in _IN_ONNX_DOMAIN else MICROSOFT, op): converter
        for _, op, converter in by_family(__name__, "CONVERTERS")
    }


def converter_for(node: onnx.NodeProto, opset: int) -> Converter | None:
    domain = "" if node.domain == "ai.onnx" else node.domain
    if not domain and (node.op_type not in _IN_ONNX_DOMAIN or defs.has(node.op_type, opset)):
        return None
    return converters().get((domain, node.op_type))
