"""Operators that call subgraphs, and the variables that those share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import onnx

from clproof.reference.errors import UnsupportedError, require
from clproof.reference.readers.builder import declared
from clproof.reference.readers.tflite.node import Converter, Node
from clproof.reference.readers.tflite.values import Value
from clproof.reference.readers.tflite.weights import dtype_of
from clproof.reference.shapes import DType


def typed(n: Node, dtype: DType, dims: Sequence[int] | None = None) -> onnx.ValueInfoProto:
    """A new input or output of a subgraph."""
    return declared(n.builder.fresh(), dtype, dims)


@contextmanager
def _branch(n: Node) -> Iterator[None]:
    n.conversion.branches += 1
    with n.builder.subgraph():
        yield
    n.conversion.branches -= 1


def _arguments(n: Node, first: int = 0) -> list[Value]:
    return [n[position] for position in range(first, len(n.inputs))]


def _handed_on(n: Node, value: Value) -> tuple[str, onnx.ValueInfoProto]:
    return n.builder.form(value, "stored"), typed(n, dtype_of(value.tensor))


def _if(n: Node) -> None:
    condition, branches = n.scalar(0), {}
    for side in ("then", "else"):
        with _branch(n):
            results = n.conversion.call(n.options[f"{side}_subgraph_index"], _arguments(n, 1))
            require(len(results) == len(n.outputs), f"its {side} branch has {len(results)} outputs")
            branches[f"{side}_branch"] = n.builder.graph([], [_handed_on(n, y) for y in results])
    for y in n.builder.ops("If", len(n.outputs), condition, **branches):
        n.give_stored(y)


def _while(n: Node) -> None:
    def goes_on(values: Sequence[Value]) -> str:
        (condition,) = n.conversion.call(n.options["cond_subgraph_index"], values)
        return n.op("Reshape", n.builder.form(condition, "stored"), [])

    values, index = _arguments(n), n.options["body_subgraph_index"]
    body = n.conversion.subgraphs[index]
    counts = {len(body.inputs), len(body.outputs), len(n.outputs)}
    require(counts == {len(values)}, "it and its body differ in their numbers of tensors")
    # What the body hands on unchanged, such as weights, stays outside and so stays constant.
    carried = [i for i, tensor in enumerate(body.inputs) if body.outputs[i] is not tensor]
    first, initial = goes_on(values), [n.stored(position) for position in carried]
    with _branch(n):
        inputs = {i: typed(n, dtype_of(body.inputs[i])) for i in carried}
        arguments = [
            Value(body.inputs[i], inputs[i].name) if i in inputs else value
            for i, value in enumerate(values)
        ]
        results = n.conversion.call(index, arguments)
        graph = n.builder.graph(
            [typed(n, np.dtype(np.int64), []), typed(n, np.dtype(bool), []), *inputs.values()],
            [
                (goes_on(results), typed(n, np.dtype(bool), [])),
                *(_handed_on(n, results[i]) for i in carried),
            ],
        )
    made = n.builder.ops("Loop", len(carried), None, first, *initial, body=graph)
    finals = dict(zip(carried, made, strict=True))
    for i, tensor in enumerate(n.outputs):
        n.results.append(Value(tensor, finals[i]) if i in finals else values[i].seen_as(tensor))


def _composite(n: Node) -> None:
    """It carries its own definition."""
    results = n.conversion.call(n.options["decomposition_subgraph_index"], _arguments(n))
    n.results += [y.seen_as(tensor) for y, tensor in zip(results, n.outputs, strict=True)]


def _call_once(n: Node) -> None:
    n.conversion.call(n.options["init_subgraph_index"], [])


def _var_handle(n: Node) -> None:
    """A handle is the variable's name, and never an ONNX value."""
    n.give_stored(f"{n.options['container'] or ''}/{n.options['shared_name'] or ''}")


def _read_variable(n: Node) -> None:
    variables, name = n.conversion.variables, n[0].name
    require(name in variables, f"variable {name!r} is read before it is set")
    n.results.append(variables[name].seen_as(n.outputs[0]))


def _assign_variable(n: Node) -> None:
    if n.conversion.branches:
        raise UnsupportedError("clproof does not implement it inside IF or WHILE")
    n.conversion.variables[n[0].name] = n[1]


CONVERTERS: dict[str, Converter] = {
    "ASSIGN_VARIABLE": _assign_variable,
    "CALL_ONCE": _call_once,
    "IF": _if,
    "READ_VARIABLE": _read_variable,
    "STABLEHLO_COMPOSITE": _composite,
    "VAR_HANDLE": _var_handle,
    "WHILE": _while,
}
