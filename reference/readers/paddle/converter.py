"""A converter is a function for one op. Its signature says what it takes from the op, and as what.

    @converts("reshape /reshape2", "X ShapeTensor|Shape")
    def reshape(x: Tensor, shape: Ints) -> Tensor: ...

Paddle gives one argument now as an attribute, now as a tensor and now as a list of tensors, and its
two forms name it differently. A converter sees none of that.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, NewType, TypeAlias, TypeVar, Union, get_args, get_origin

import msgspec
import numpy as np

from clproof.reference.errors import ModelError, UnsupportedError, require
from clproof.reference.readers.builder import GraphBuilder
from clproof.reference.readers.paddle.program import Op, Type, dtype_of
from clproof.reference.readers.paddle.tensor import Complex, Tensor, vector
from clproof.reference.shapes import DType

Ints = NewType("Ints", Tensor)
"""An int64 vector, which may be known only in a run."""
Value: TypeAlias = Tensor | Complex
_Function = TypeVar("_Function", bound=Callable[..., Any])
_NO_DTYPE = (-1, "Undefined(ALL_DTYPE)")


@dataclass(frozen=True)
class Node:
    """For a converter that needs more than its arguments, as its first parameter."""

    builder: GraphBuilder
    type: str
    is_pir: bool
    results: list[Type | None]
    """As the file declares those in the op's first slot."""

    def constant(self, value: Any, dtype: Any) -> Tensor:
        return Tensor.of(self.builder, np.asarray(value).astype(dtype))

    def dtype(self, otherwise: DType) -> DType:
        declared = self.results[0] if self.results else None
        return dtype_of(declared.element) if declared else otherwise

    def scalar(self, x: Tensor) -> Tensor:
        """Until release 2.5, Paddle had a vector of one element for every scalar."""
        declared = self.results[0] if self.results else None
        return x.reshape(1) if declared and declared.dims == (1,) else x


@dataclass(frozen=True)
class Converter:
    function: Callable[..., Any]
    operands: list[str]
    results: list[str]
    aliases: Mapping[str, str]

    def arguments(self, op: Op, node: Node, read: Callable[[str], Value]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        positions = iter([at for at, slot in enumerate(self.operands) if slot != "_"])
        for name, parameter in _parameters(self.function).items():
            if parameter.annotation is Node:
                found[name] = node
                continue
            keys: list[str | int] = [*self.aliases.get(name, "").split(), name]
            if parameter.kind != parameter.KEYWORD_ONLY:
                position = next(positions)
                keys[:0] = [position, *self.operands[position].split("|")]
            for key in keys:
                if op.inputs.get(key):
                    values = list(map(read, op.inputs[key]))
                    found[name] = _from_values(name, values, parameter.annotation, node)
                    break
                if (given := op.attributes.get(str(key))) is not None:
                    found[name] = _from_attribute(name, given, parameter.annotation, node)
                    # Of several attributes for one purpose, those that are not in use are empty.
                    if given not in ([], ""):
                        break
            if name not in found and parameter.default is parameter.empty:
                require(NoneType in get_args(parameter.annotation), f"it has no {name}")
                found[name] = None
        return found


PIR_OPS: dict[str, Converter] = {}
PROGRAM_DESC_OPS: dict[str, Converter] = {}


def converts(
    names: str, operands: str = "X", results: str = "Out", **aliases: str
) -> Callable[[_Function], _Function]:
    """A name serves both forms, or is `new/old` for a .json and a .pdmodel; either may be empty.

    `operands` are the positional parameters, and with `results` are in the order of a .json. Each
    is its slots or attributes in a .pdmodel, the first that is there winning; `_` is passed over.
    `aliases` are other names of a parameter's attribute.
    """

    def register(function: _Function) -> _Function:
        converter = Converter(function, operands.split(), results.split(), aliases)
        for name in names.split():
            new, slash, old = name.partition("/")
            for table, key in ((PIR_OPS, new), (PROGRAM_DESC_OPS, old if slash else new)):
                if key:
                    assert table.setdefault(key, converter) is converter, key
        return function

    return register


def unsupported_if(condition: object, what: str) -> None:
    if condition:
        raise UnsupportedError(f"clproof does not implement {what}")


@cache
def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def _choices(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _from_values(name: str, values: list[Value], annotation: Any, node: Node) -> Any:
    choices = _choices(annotation)
    if Complex in choices and isinstance(values[0], Complex):
        return values[0]
    tensors = [value for value in values if isinstance(value, Tensor)]
    unsupported_if(len(tensors) < len(values), "this op for complex numbers")
    if list[Tensor] in choices:
        return tensors
    if Ints in choices:
        return vector(node.builder, tensors)
    if Tensor in choices:
        require(len(tensors) == 1, f"its {name} is {len(tensors)} tensors, and not one")
        return tensors[0]
    known = [x.value for x in tensors if x.value is not None]
    unsupported_if(len(known) < len(tensors), f"a {name} that is computed in the run")
    numbers = [number for array in known for number in array.ravel().tolist()]
    return _from_attribute(name, numbers, annotation, node)


def _from_attribute(name: str, given: Any, annotation: Any, node: Node) -> Any:
    wanted = _choices(annotation)[0]
    if wanted == DType:
        return None if given in _NO_DTYPE else dtype_of(_checked(name, given, int | str))
    listed = given if isinstance(given, list) else [given]
    if wanted is Ints:
        return vector(node.builder, _checked(name, listed, list[int]))
    if wanted is Tensor:
        _checked(name, listed, list[bool | int | float])
        return Tensor.of(node.builder, np.asarray(given))
    if get_origin(wanted) is list:
        return _checked(name, listed, wanted)
    return _checked(name, listed[0] if len(listed) == 1 else given, wanted)


def _checked(name: str, given: Any, wanted: Any) -> Any:
    try:
        return msgspec.convert(given, wanted, strict=False)
    except msgspec.ValidationError as error:
        raise ModelError(f"its {name} does not fit the op ({error})") from None
