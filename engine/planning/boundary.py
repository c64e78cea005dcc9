"""What goes into a run and what comes out, as arrays or as tensors."""

from collections.abc import Collection, Mapping
from typing import cast

import numpy as np

from clproof.engine.memory.pool import BufferPool
from clproof.engine.support.errors import TensorError
from clproof.engine.umat.tensor import Tensor, Value
from clproof.reference.graph import Graph
from clproof.reference.shapes import Array


def checked_feeds(graph: Graph, feeds: Mapping[str, Value], pool: BufferPool) -> dict[str, Value]:
    """A tensor that the device could not use is refused even if only the host would read it."""
    given = feeds.items() if isinstance(feeds, Mapping) else ()
    tensors = {name: x for name, x in given if isinstance(x, Tensor)}
    if not tensors:
        return cast("dict[str, Value]", graph.checked_feeds(cast("Mapping[str, Array]", feeds)))
    alike = {name: _alike(x) if isinstance(x, Tensor) else x for name, x in given}
    arrays = graph.checked_feeds(alike)
    for name, tensor in tensors.items():
        try:
            tensor.require_usable(pool)
        except TensorError as error:
            raise TensorError(f"input {name!r}: {error}") from None
    return {**arrays, **tensors}


def results(
    graph: Graph, values: Mapping[str, Value], keep: Collection[str], pool: BufferPool
) -> dict[str, Value]:
    """The outputs: tensors if `keep` names them, or else arrays. None shares an input's memory."""
    outputs: dict[str, Value] = {}
    for name in graph.outputs:
        value = graph.constants[name] if name in graph.constants else values[name]
        borrowed = name in graph.constants or name in graph.inputs
        if not isinstance(value, Tensor):
            if name in keep:
                outputs[name] = Tensor.copy_of(pool, value)
            else:
                outputs[name] = np.array(value) if borrowed else value
        elif name not in keep:
            outputs[name] = value.numpy()
        elif borrowed:
            outputs[name] = copy = Tensor.empty(pool, value.shape, value.dtype)
            copy.copy_from(value)
        else:
            outputs[name] = value
    return outputs


def _alike(tensor: Tensor) -> Array:
    """An array of its shape and type that takes no memory."""
    return np.ndarray(tensor.shape, tensor.dtype, bytes(16), strides=(0,) * len(tensor.shape))
