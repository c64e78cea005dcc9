"""A model as the rest of clproof sees it: nodes in order, in the newest opset's form."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clproof.reference.errors import ModelError, require
from clproof.reference.shapes import Array, DType, format_shape


@dataclass(frozen=True, eq=False)
class Node:
    """One op. An optional input or output that is left out has the empty name."""

    op: str
    name: str
    version: int
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]

    def __str__(self) -> str:
        return f"{self.op} node {self.name!r}"

    @property
    def bodies(self) -> dict[str, "Body"]:
        return {name: x for name, x in self.attributes.items() if isinstance(x, Body)}

    def capturing(self) -> "Node":
        """With all that its bodies read from outside as further inputs."""
        inputs = list(self.inputs)
        for body in self.bodies.values():
            own = {"", *body.inputs, *(name for node in body.nodes for name in node.outputs)}
            read = (*(name for node in body.nodes for name in node.inputs), *body.outputs)
            inputs += dict.fromkeys(name for name in read if name not in own)
        return replace(self, inputs=tuple(inputs))

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            raise type(error)(f"{self}: {error}") from None
        except MemoryError:
            raise ModelError(f"{self}: it needs more memory than the host has") from None


@dataclass(frozen=True)
class InputType:
    """`dims` is None if even the rank is open; a string is a dimension of any length."""

    dtype: DType
    dims: tuple[int | str, ...] | None
    dim_names: tuple[str, ...] = ()
    """What the model calls each dimension; empty where it has no name."""

    def check(self, name: str, array: Array) -> None:
        # Wording a message takes a quarter of a small model's run, so it waits until it is due.
        if array.dtype != self.dtype:
            raise ModelError(f"input {name!r} is {array.dtype}; the model expects {self.dtype}")
        if self.dims is not None:
            fits = len(self.dims) == array.ndim and all(
                isinstance(dim, str) or dim == length
                for dim, length in zip(self.dims, array.shape, strict=True)
            )
            if not fits:
                raise ModelError(
                    f"input {name!r} has shape {format_shape(array.shape)}; "
                    f"the model expects {format_shape(self.dims)}"
                )


@dataclass(frozen=True, eq=False)
class Body:
    """A graph in a node. Its names are the model's only ones, and its constants are the model's."""

    inputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]
    types: tuple[InputType | None, ...]
    """Of the outputs, where they are declared."""


@dataclass(frozen=True)
class Graph:
    inputs: Mapping[str, InputType]
    constants: Mapping[str, Array]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]

    def checked_feeds(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        if not (isinstance(feeds, Mapping) and feeds.keys() <= self.inputs.keys()):
            known = ", ".join(map(repr, self.inputs)) or "none"
            require(isinstance(feeds, Mapping), f"feeds must map input names ({known}) to arrays")
            name = next(name for name in feeds if name not in self.inputs)
            raise ModelError(f"the model has no input {name!r}; its inputs: {known}")
        arrays = {}
        for name, declared in self.inputs.items():
            if name not in feeds:
                raise ModelError(f"input {name!r} was not given")
            arrays[name] = np.asarray(feeds[name])
            declared.check(name, arrays[name])
        return arrays

    def results(self, values: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs among `values`. A constant or an input is handed out as a copy."""
        return {
            name: np.array(self.constants.get(name, values.get(name)))
            if name in self.constants or name in self.inputs
            else values[name]
            for name in self.outputs
        }
