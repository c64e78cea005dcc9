"""The reference's ops, by their ONNX names."""

from clproof.reference.families import by_family
from clproof.reference.ops.record import Op

OPS: dict[str, Op] = {name: op for _, name, op in by_family(__name__, "OPS")}
