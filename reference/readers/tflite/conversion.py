"""Walk a file's subgraphs, and hand each operator to its converter."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import onnx

from clproof.reference.errors import UnsupportedError, require
from clproof.reference.readers.builder import declared, refuse_unknown
from clproof.reference.readers.tflite import (
    control,
    elementwise,
    images,
    indexing,
    movement,
    products,
    recurrent,
    reduction,
    spectra,
)
from clproof.reference.readers.tflite.file import Allowance, Operator, Subgraph, Tensor
from clproof.reference.readers.tflite.node import Node
from clproof.reference.readers.tflite.values import Builder, Value, shortened
from clproof.reference.readers.tflite.weights import dtype_of, stored_array

_FAMILIES = (
    control,
    elementwise,
    images,
    indexing,
    movement,
    products,
    recurrent,
    reduction,
    spectra,
)
CONVERTERS = {kind: each for family in _FAMILIES for kind, each in family.CONVERTERS.items()}


# These exist to carry a state from one run to the next.
STREAMING = {"ASSIGN_VARIABLE", "LSTM", "RNN", "SVDF"}


def converted(subgraphs: dict[int, Subgraph], allowance: Allowance) -> onnx.ModelProto:
    kinds = (operator.kind for subgraph in subgraphs.values() for operator in subgraph.operators)
    refuse_unknown("TensorFlow Lite", kinds, CONVERTERS)
    main = subgraphs[0]
    ends = list(dict.fromkeys(main.inputs + main.outputs))
    builder = Builder((tensor.name for tensor in ends), allowance)
    # Nothing keeps a file's names apart. The first tensor that has one keeps it.
    owners = {tensor.name: tensor for tensor in reversed(ends)}
    names = {x: x.name if owners[x.name] is x else builder.fresh(x.name) for x in ends}
    infos = {x: declared(names[x], dtype_of(x), x.dims) for x in ends}
    arguments = [Value(tensor, names[tensor]) for tensor in main.inputs]
    results = dict(
        zip(main.outputs, _Conversion(builder, subgraphs).call(0, arguments), strict=True)
    )
    return builder.model(
        [infos[tensor] for tensor in dict.fromkeys(main.inputs)],
        [(builder.form(value, "stored"), infos[tensor]) for tensor, value in results.items()],
    )


class _Conversion:
    def __init__(self, builder: Builder, subgraphs: dict[int, Subgraph]) -> None:
        self.builder, self.subgraphs = builder, subgraphs
        self.variables: dict[str, Value] = {}
        self.branches = 0
        self._constants: dict[Tensor, Value] = {}

    def call(self, index: int, arguments: Sequence[Value]) -> list[Value]:
        """Write a subgraph's nodes into the graph that is being built."""
        subgraph = self.subgraphs[index]
        require(
            len(arguments) == len(subgraph.inputs),
            f"subgraph {index} has {len(subgraph.inputs)} inputs, and is given {len(arguments)}",
        )
        values = {x: value.seen_as(x) for x, value in zip(subgraph.inputs, arguments, strict=True)}
        for position, operator in enumerate(subgraph.operators):
            # An operator has no name of its own. LiteRT's tools show that of its output.
            outputs = operator.outputs
            name = shortened(outputs[0].name) if outputs else f"operator_{position}"
            with self.builder.converting(operator.kind, name):
                inputs = [
                    (values.get(x) or self._constant(x)) if x else None for x in operator.inputs
                ]
                # Taken first, so that no value on the way to a tensor gets its name.
                names = [self.builder.fresh(shortened(tensor.name)) for tensor in outputs]
                self.builder.allowance.spend(sum(map(len, names)))
                results = self._converted(operator, inputs)
            for tensor, name, value in zip(outputs, names, results, strict=True):
                self.builder.rename(value.name, name)
                values[tensor] = value
        return [values.get(tensor) or self._constant(tensor) for tensor in subgraph.outputs]

    def _constant(self, tensor: Tensor) -> Value:
        if tensor.is_variable and (tensor in self._constants or self.branches):
            raise UnsupportedError(
                f"clproof does not implement reading the state {tensor.name!r} again or in a branch"
            )
        if tensor not in self._constants:
            require(
                tensor.data is not None or tensor.is_variable or not prod(tensor.shape),
                f"{tensor.name!r} is read before anything has made it: "
                "the graph is cyclic, out of order or incomplete",
            )
            array = stored_array(tensor, self.builder.allowance)
            self._constants[tensor] = Value(tensor, array=array)
        return self._constants[tensor]

    def _converted(self, operator: Operator, inputs: list[Value | None]) -> list[Value]:
        node = Node(self, operator, inputs)
        parts = [value.imaginary for value in inputs if value and value.imaginary]
        moves = operator.kind in spectra.MOVING_COMPLEX
        if parts and not moves and operator.kind not in spectra.TAKING_COMPLEX:
            raise UnsupportedError("clproof does not implement it for complex numbers")
        CONVERTERS[operator.kind](node)
        made, due = len(node.results), len(operator.outputs)
        require(made == due, f"it has {due} outputs, where {made} are due")
        if parts and moves:
            (imaginary,) = self._converted(operator, [parts[0], *inputs[1:]])
            return [replace(node.results[0], imaginary=imaginary)]
        return node.results
