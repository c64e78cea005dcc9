"""Parse a .pdmodel or `__model__`: Paddle's ProgramDesc, a protocol buffer."""

from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError

from clproof.reference.errors import ModelError, require
from clproof.reference.readers.paddle.messages import (
    ATTRIBUTE_KINDS,
    DENSE_TENSOR,
    MESSAGES,
    TENSOR_ARRAY,
)
from clproof.reference.readers.paddle.program import (
    ELEMENT_TYPES,
    Op,
    Program,
    Slots,
    Type,
    require_bounded,
    variables,
)

_DAMAGED = "it is not a Paddle program, or is cut short"
_MAX_FIELDS = 1000
# An op is known by its result, and not by the statistics or shapes that it leaves for training.
_MAIN_OUTPUTS = ("Out", "Output", "Y", "Boxes")


def parse(contents: bytes) -> Program:
    try:
        return _Parser(contents).program()
    except DecodeError:
        raise ModelError(_DAMAGED) from None


class _Parser:
    def __init__(self, contents: bytes) -> None:
        self._blocks = MESSAGES["Program"].FromString(contents).blocks
        self._program = Program(is_pir=False)
        self._entered: set[int] = set()
        self._op_count = self._variable_count = 0

    def program(self) -> Program:
        require(self._blocks, _DAMAGED)
        program, ops = self._program, self._block(0, depth=0)
        program.ops = [op for op in ops if op.type not in ("feed", "fetch")]
        program.inputs = _by_column((op, op.outputs) for op in ops if op.type == "feed")
        program.outputs = _by_column((op, op.inputs) for op in ops if op.type == "fetch")
        return program

    def _block(self, index: int, depth: int) -> list[Op]:
        require(0 <= index < len(self._blocks), f"an op runs block {index}, which is missing")
        require(index not in self._entered, f"block {index} runs itself, or belongs to two ops")
        self._entered.add(index)
        block = MESSAGES["Block"].FromString(self._blocks[index])
        self._op_count += len(block.ops)
        self._variable_count += len(block.variables)
        require_bounded(self._op_count, self._variable_count, depth)
        for variable in map(MESSAGES["Variable"].FromString, block.variables):
            self._declare(variable)
        return [self._op(MESSAGES["Op"].FromString(op), depth) for op in block.ops]

    def _declare(self, variable: Any) -> None:
        name, kind = variable.name, variable.type.kind
        if kind not in (DENSE_TENSOR, TENSOR_ARRAY):
            return
        tensor = (variable.type.dense if kind == DENSE_TENSOR else variable.type.array).tensor
        element = ELEMENT_TYPES.get(tensor.element, f"type {tensor.element}")
        self._program.types[name] = Type(element, tuple(tensor.dims), kind == TENSOR_ARRAY)
        if variable.persistable and kind == DENSE_TENSOR:
            self._program.weights[name] = name

    def _op(self, op: Any, depth: int) -> Op:
        require(op.type, _DAMAGED)
        require(
            len(op.inputs) + len(op.outputs) + len(op.attributes) <= _MAX_FIELDS,
            f"an op is past the limit of {_MAX_FIELDS:,} slots and attributes",
        )
        inputs, outputs, attributes, blocks = (
            self._slots(op.inputs),
            self._slots(op.outputs),
            {},
            [],
        )
        for attribute in map(MESSAGES["Attribute"].FromString, op.attributes):
            require(0 <= attribute.kind < len(ATTRIBUTE_KINDS), _DAMAGED)
            kind = ATTRIBUTE_KINDS[attribute.kind]
            value = getattr(attribute, kind)
            if kind == "block":
                blocks.append(self._block(value, depth + 1))
            elif kind.startswith("variable"):
                inputs[attribute.name] = [value] if kind == "variable" else list(value)
            elif kind != "strings":
                attributes[attribute.name] = _plain(kind, value)
        made = [name for slot in _MAIN_OUTPUTS for name in outputs.get(slot, ())]
        name = next(iter(made + variables(outputs)), "") or op.type
        return Op(op.type, name, inputs, outputs, attributes, blocks)

    def _slots(self, slots: Iterable[bytes]) -> Slots:
        return {s.name: list(s.variables) for s in map(MESSAGES["Slot"].FromString, slots)}


def _plain(kind: str, value: Any) -> Any:
    if kind == "string":
        return value.decode(errors="replace")
    if kind == "scalar":
        return {1: value.bool, 2: value.long}.get(value.kind, value.double)
    if kind == "scalars":
        return [_plain("scalar", each) for each in value]
    return list(value) if kind.endswith("s") else value


def _by_column(ends: Iterable[tuple[Op, Slots]]) -> dict[str, str]:
    columns = [(op.attributes.get("col", 0), name) for op, at in ends for name in variables(at)]
    require(all(isinstance(column, int) and name for column, name in columns), _DAMAGED)
    return {name: name for _, name in sorted(columns)}
