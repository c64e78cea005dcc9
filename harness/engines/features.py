"""What an engine may look at when it decides whether to take a model."""

from collections.abc import Iterator
from itertools import zip_longest

import numpy as np
import onnx
from onnx import helper

from clproof.harness.engines.preparing import Feeds, constants_of, opset_of
from clproof.reference.schemas import schema_of
from clproof.reference.shapes import Array

# Longer tensors of whole numbers are data, and not axes, pads or a shape.
_MAX_PARAMETERS = 16


def features(model: onnx.ModelProto, feeds: Feeds) -> frozenset[str]:
    """Small facts in words. What is absent is a fact too."""
    opset, tensors = opset_of(model), feeds | constants_of(model)
    found = {f"opset {opset}"} | {f"an input {fact}" for x in feeds.values() for fact in _of(x)}
    for node in model.graph.node:
        schema = schema_of(node.op_type, opset)
        facts = [f"has {len(node.output)} outputs"]
        given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        for name in schema.attributes:
            facts += [f"{name} {fact}" for fact in _of_attribute(given.get(name))]
        for i, (name, _) in enumerate(zip_longest(node.input, schema.inputs)):
            facts.append(f"input {i} is {'given' if name else 'absent'}")
            if name in tensors:
                facts.append(f"input {i} is {'fed' if name in feeds else 'constant'}")
                facts += [f"input {i} {fact}" for fact in _of(tensors[name])]
        found |= {node.op_type, *(f"{node.op_type}: {fact}" for fact in facts)}
    return frozenset(found)


def _of(x: Array) -> Iterator[str]:
    yield from (f"is {x.dtype}", f"is of kind {x.dtype.kind}", f"has rank {x.ndim}")
    yield f"has {min(x.size, 2)} or more elements" if x.size else "is empty"
    if x.dtype == np.int64 and x.size <= _MAX_PARAMETERS:
        yield from _of_numbers(x)


def _of_attribute(value: object) -> Iterator[str]:
    yield "is absent" if value is None else "is given"
    if isinstance(value, bytes | float | int):
        yield f"is {value!r}"
    if isinstance(value, int | list) and (numbers := np.array(value)).dtype.kind == "i":
        yield from _of_numbers(numbers)


def _of_numbers(numbers: Array) -> Iterator[str]:
    yield f"has {numbers.size} numbers"
    yield from (f"has {n}" for n in np.unique(numbers.clip(-1, 2)))
