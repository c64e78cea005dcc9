"""Call a converter with a node's inputs and attributes, which its signature names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from inspect import Parameter, signature
from typing import Annotated, Any, TypeAlias

import msgspec
import onnx
from onnx import helper

from clproof.reference.errors import ModelError, UnsupportedError, require
from clproof.reference.readers.builder import GraphBuilder

# The opset of the nodes that converters write, whatever the model's is.
OPSET = 24
_BYTES = {"int4": "int8", "uint4": "uint8"}
Count: TypeAlias = Annotated[int, msgspec.Meta(gt=0)]
Results: TypeAlias = str | Sequence[str | None]


class Writer(GraphBuilder):
    """It knows no types or shapes, so converters compute with shapes. Planning does that work."""

    only_float32 = False
    """Whether the model has no other floats."""
    outputs: Sequence[str] = ()
    """Those of the node that is being converted."""

    def like(self, number: Any, x: str) -> str:
        """A float32 in the type of `x`. Where `x` is a constant, so is the result."""
        if self.only_float32:
            return number if isinstance(number, str) else self.constant(number)
        return self.op("CastLike", number, x)

    def widened(self, x: str) -> str:
        """A constant of 4-bit numbers gets a byte for each. Any other value stays as it is."""
        dtype = _BYTES.get(self.constants[x].dtype.name) if x in self.constants else None
        if dtype and (name := f"{x}\0as bytes") not in self.constants:
            self.constants[name] = self.constants[x].astype(dtype)
        return name if dtype else x

    def length(self, x: str, axis: int) -> str:
        """As a vector of one element."""
        return self.op("Shape", x, start=axis, end=axis + 1 or None)

    def joined(self, *vectors: Any) -> str:
        return self.op("Concat", *vectors, axis=0)

    def counting(self, length: str) -> str:
        return self.op("Range", 0, self.op("Squeeze", length), 1)

    def plus(self, x: str, bias: str | None) -> str:
        return self.op("Add", x, bias) if bias else x

    def times(self, x: str, factor: float, like: str) -> str:
        return x if factor == 1 else self.op("Mul", x, self.like(factor, like))


@dataclass(frozen=True)
class Converter:
    """`write` takes a `Writer`, the inputs by position, and the attributes by keyword.

    An input that is left out is None. An output that it cannot give is None, or left out.
    """

    write: Callable[..., Results]
    only: Mapping[str, object] = field(default_factory=dict)
    """Further attributes, each with the one value that is implemented."""

    def nodes(
        self, w: Writer, raw: onnx.NodeProto, attributes: Mapping[str, Any]
    ) -> Sequence[onnx.NodeProto]:
        w.outputs = raw.output
        with w.subgraph():
            results = self.write(w, *self._inputs(raw.input), **self._attributes(attributes))
            made, outputs = dict(enumerate([results] if isinstance(results, str) else results)), []
            for position, name in enumerate(raw.output):
                if name:
                    if not (value := made.get(position)):
                        raise UnsupportedError(f"clproof does not implement its output {position}")
                    outputs.append((value, helper.make_empty_tensor_value_info(name)))
            return w.graph([], outputs).node

    @cached_property
    def _parameters(self) -> list[Parameter]:
        return list(signature(self.write).parameters.values())[1:]

    def _inputs(self, names: Sequence[str]) -> list[str | None]:
        formals = [p for p in self._parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        given = [name or None for name in names] + [None] * (len(formals) - len(names))
        for formal, name in zip(formals, given, strict=False):
            require(name or formal.annotation is not str, f"input {formal.name} is missing")
        if any(p.kind is p.VAR_POSITIONAL for p in self._parameters):
            return given
        refuse_inputs(**{str(i): name for i, name in enumerate(given) if i >= len(formals)})
        return given[: len(formals)]

    def _attributes(self, given: Mapping[str, Any]) -> dict[str, Any]:
        formals = {p.name: p for p in self._parameters if p.kind is p.KEYWORD_ONLY}
        if refused := [
            f"{name}={value!r}" if name in self.only else name
            for name, value in given.items()
            if name not in formals and not (name in self.only and self.only[name] == value)
        ]:
            raise UnsupportedError(f"clproof does not implement its {', '.join(refused)}")
        checked = {}
        for name, formal in formals.items():
            if name not in given:
                require(formal.default is not formal.empty, f"attribute {name} is missing")
                continue
            try:
                checked[name] = msgspec.convert(given[name], formal.annotation)
            except msgspec.ValidationError as error:
                raise ModelError(f"attribute {name}: {error}") from None
        return checked


def refuse_inputs(**inputs: str | None) -> None:
    if given := [formal for formal, name in inputs.items() if name]:
        raise UnsupportedError(f"clproof does not implement its input {', '.join(given)}")
