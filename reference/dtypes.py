"""Element types of a node's inputs and outputs, by ONNX's type constraints."""

from collections.abc import Sequence
from functools import cache
from itertools import zip_longest

from onnx import TensorProto

from clproof.reference.element_types import DTYPES
from clproof.reference.errors import UnsupportedError, require
from clproof.reference.graph import Node
from clproof.reference.ops import OPS
from clproof.reference.schemas import schema_of
from clproof.reference.shapes import DType

_BY_ONNX_NAME = {
    f"tensor({TensorProto.DataType.Name(code).lower()})": dtype for code, dtype in DTYPES.items()
}


def output_dtypes(node: Node, inputs: Sequence[DType | None]) -> tuple[DType, ...]:
    """Check the inputs' types against the op's schema, and give the outputs' types."""
    dtypes = _output_dtypes(node.op, node.version, tuple(inputs), len(node.outputs))
    rule = OPS[node.op].dtypes
    decided = zip_longest(rule(inputs, node.attributes)[: len(dtypes)] if rule else (), dtypes)
    return tuple(usual if dtype is None else dtype for dtype, usual in decided)


@cache
def _output_dtypes(
    op: str, version: int, inputs: tuple[DType | None, ...], outputs: int
) -> tuple[DType, ...]:
    schema = schema_of(op, version)
    choices = {rule.type_param_str: rule.allowed_type_strs for rule in schema.type_constraints}

    def allowed(variable: str) -> list[DType]:
        names = choices.get(variable, [variable])
        return [_BY_ONNX_NAME[name] for name in names if name in _BY_ONNX_NAME]

    bound: dict[str, DType] = {}
    for position, dtype in enumerate(inputs):
        if dtype is None:
            continue
        if dtype not in _BY_ONNX_NAME.values():
            raise UnsupportedError(f"clproof does not implement tensors of {dtype}")
        formal = schema.inputs[min(position, len(schema.inputs) - 1)]
        require(dtype in allowed(formal.type_str), f"input {formal.name} cannot be {dtype}")
        first = bound.setdefault(formal.type_str, dtype)
        require(first == dtype, f"inputs that must have one type are {first} and {dtype}")
    variables = [schema.outputs[min(i, len(schema.outputs) - 1)].type_str for i in range(outputs)]
    return tuple(bound.get(variable, allowed(variable)[0]) for variable in variables)
