"""Write a Paddle program as ONNX. Variables become values, and blocks the graphs of If and Loop."""

from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from clproof.reference.errors import ModelError, require
from clproof.reference.readers.builder import GraphBuilder, declared, refuse_unknown
from clproof.reference.readers.paddle.converter import Converter, Node, Value, unsupported_if
from clproof.reference.readers.paddle.ops import PIR_OPS, PROGRAM_DESC_OPS
from clproof.reference.readers.paddle.program import (
    MAX_NAME,
    Op,
    Program,
    dtype_of,
    variables,
    within,
)
from clproof.reference.readers.paddle.tensor import Complex, Tensor, subgraph
from clproof.reference.shapes import Array

_BRANCHES = ("if", "conditional_block", "conditional_block_infer")


def convert(program: Program, weights: Iterable[tuple[str, Array]]) -> onnx.ModelProto:
    converters = PIR_OPS if program.is_pir else PROGRAM_DESC_OPS
    used = (op.type for op in within(program.ops))
    refuse_unknown("Paddle", used, {*converters, *_BRANCHES, "while"})
    longest = max(map(len, [*program.weights, *program.inputs, *program.outputs]))
    require(longest <= MAX_NAME, f"a tensor's name is past the limit of {MAX_NAME} characters")
    # A constant in an op's own type may overflow, as it does in Paddle.
    with np.errstate(all="ignore"):
        return _Conversion(program, converters).model(weights)


class _Conversion:
    def __init__(self, program: Program, converters: Mapping[str, Converter]) -> None:
        self._program, self._converters = program, converters
        self._builder = GraphBuilder([*program.inputs, *program.outputs])
        self._values: ChainMap[str, Value] = ChainMap()
        self._reads = _reads(program.ops) + Counter(program.outputs.values())

    def model(self, weights: Iterable[tuple[str, Array]]) -> onnx.ModelProto:
        program, inputs = self._program, []
        for name, array in weights:
            self._values[program.weights[name]] = Tensor.of(self._builder, array, name)
        for name, variable in program.inputs.items():
            require(variable in program.types, f"input {name!r} is not a tensor")
            kind = program.types[variable]
            x = Tensor(self._builder, name, dtype_of(kind.element), kind.dims)
            self._values[variable] = x
            inputs.append(_declared(name, x))
        self._run(program.ops)
        outputs = {name: self._tensor(variable) for name, variable in program.outputs.items()}
        return self._builder.model(inputs, [(y.name, _declared(n, y)) for n, y in outputs.items()])

    def _run(self, ops: Sequence[Op]) -> None:
        for op in ops:
            with self._builder.converting(op.type, op.name[-MAX_NAME:]):
                if op.type in _BRANCHES:
                    self._branch(op)
                elif op.type == "while":
                    self._loop(op)
                else:
                    self._call(op, self._converters[op.type])

    def _call(self, op: Op, converter: Converter) -> None:
        slots = [
            op.outputs.get(position if self._program.is_pir else slot, [])
            for position, slot in enumerate(converter.results)
        ]
        if op.type == "write_to_array":
            # The array is read too, though only its output names it.
            op = replace(op, inputs={**op.inputs, "Array": slots[0]})
        types = [self._program.types.get(name) for slot in slots[:1] for name in slot]
        node = Node(self._builder, op.type, self._program.is_pir, types)
        made = converter.function(**converter.arguments(op, node, self._read))
        for names, values in zip(slots, made if type(made) is tuple else (made,), strict=False):
            if names and values is not None:
                listed = values if isinstance(values, list) else [values]
                require(
                    len(listed) == len(names), f"it makes {len(listed)} of {len(names)} results"
                )
                self._write(names, listed)

    def _read(self, name: str) -> Value:
        if name in self._values:
            return self._values[name]
        if name in self._program.types and self._program.types[name].is_array:
            return self._empty(name)
        raise ModelError(
            f"{name!r} is read before anything has made it: the program is cyclic, out of order "
            "or incomplete, or reads a result that only training has"
        )

    def _tensor(self, name: str) -> Tensor:
        value = self._read(name)
        unsupported_if(isinstance(value, Complex), "complex outputs of a model or a block")
        assert isinstance(value, Tensor)
        return value

    def _write(self, names: Sequence[str], values: Sequence[Value]) -> None:
        for name, value in zip(names, values, strict=True):
            kind = self._program.types.get(name)
            if kind and isinstance(value, Complex):
                value = Complex(*(replace(part, dims=kind.dims) for part in value))
            elif kind and isinstance(value, Tensor) and value.value is None:
                # A rank that the converter knows is surer than the file's.
                dims = (
                    kind.dims if value.dims is None or value.rank == len(kind.dims) else value.dims
                )
                value = replace(value, dims=None if kind.is_array else dims)
            self._values[name] = value

    def _empty(self, name: str) -> Tensor:
        """An array without elements, or what stands for a variable until it has a value."""
        kind = self._program.types.get(name)
        known = kind and kind.element.startswith(("bool", "int", "uint", "float"))
        dtype = dtype_of(kind.element if kind and known else "float32")
        rank = len(kind.dims) if kind and not kind.is_array else 1
        return Tensor.of(self._builder, np.zeros((0,) * rank, dtype))

    def _before(self, name: str) -> Tensor:
        return self._tensor(name) if name in self._values else self._empty(name)

    def _carried(self, op: Op) -> list[str]:
        """The variables that the op's blocks write, and that matter outside them."""
        ops = [inner for block in op.blocks for inner in block]
        inside = _reads(ops)
        written = dict.fromkeys(name for inner in within(ops) for name in variables(inner.outputs))
        return [x for x in written if x in self._values or self._reads[x] > inside[x]]

    def _condition(self, op: Op) -> str:
        slot = op.inputs.get(0) or op.inputs.get("Cond") or op.inputs.get("Condition")
        require(slot and op.blocks, "it has no condition, or no block")
        return (slot or [])[0]

    @contextmanager
    def _scope(self) -> Iterator[None]:
        self._values = self._values.new_child()
        with self._builder.subgraph():
            yield
        self._values = self._values.parents

    def _branch(self, op: Op) -> None:
        """In a .pdmodel each branch is an op of its own, and a later op picks from the two."""
        unsupported_if(op.attributes.get("is_scalar_condition") is False, "a condition on sizes")
        condition, carried = self._tensor(self._condition(op)).scalar(), self._carried(op)
        if not carried:
            return
        graphs, results = [], list[Tensor]()
        for block in (*op.blocks, ())[:2]:
            with self._scope():
                self._run(block)
                made = list(map(self._before, carried))
                results = [x.like(y) for x, y in zip(results or made, made, strict=True)]
                graphs.append(subgraph([], results))
        dtypes = [y.dtype for y in results]
        made = condition.ops("If", dtypes, then_branch=graphs[0], else_branch=graphs[1])
        self._write(carried, made)

    def _loop(self, op: Op) -> None:
        condition, carried, builder = self._condition(op), self._carried(op), self._builder
        require(condition in carried, "its body never changes its condition, so it would not end")
        first = list(map(self._before, carried))
        with self._scope():
            state = [Tensor(builder, builder.fresh(), x.dtype) for x in first]
            self._write(carried, state)
            self._run(op.blocks[0])
            last = list(map(self._tensor, carried))
            for at, (x, y) in enumerate(zip(first, last, strict=True)):
                if x.is_unset:
                    first[at], state[at] = y.like(x), replace(state[at], dtype=y.dtype)
                keeps = np.can_cast(y.dtype, state[at].dtype, "same_kind")
                unsupported_if(not keeps, f"a variable that turns from {x.dtype} to {y.dtype}")
            last = [x.like(y) for x, y in zip(state, last, strict=True)]
            count, going = (Tensor(builder, builder.fresh(), np.dtype(t)) for t in (np.int64, bool))
            body = subgraph([count, going, *state], [self._tensor(condition).scalar(), *last])
        inputs = [x.name for x in (self._tensor(condition).scalar(), *first)]
        names = builder.ops("Loop", len(carried), None, *inputs, body=body)
        self._write(carried, [replace(x, name=y) for x, y in zip(state, names, strict=True)])


def _reads(ops: Iterable[Op]) -> Counter[str]:
    """An op with blocks lists all that they read too, which is left out here but its condition."""
    return Counter(
        name
        for op in within(ops)
        for slot, names in op.inputs.items()
        if not (op.blocks and slot in ("X", "Input"))
        for name in names
    )


def _declared(name: str, x: Tensor) -> Any:
    return declared(
        name, x.dtype, None if x.dims is None else [None if n < 0 else n for n in x.dims]
    )
