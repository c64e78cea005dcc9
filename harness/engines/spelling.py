"""Other ways to write the same model, for an engine that refuses the first."""

from collections.abc import Callable, Iterator
from random import Random

import numpy as np
import onnx
from onnx import AttributeProto, checker, defs, helper, numpy_helper, shape_inference

from clproof.harness.engines.preparing import Feeds, constants_of, opset_of
from clproof.reference import evaluate
from clproof.reference.schemas import schema_of

# Before it, many ops have other inputs, and Softmax has another meaning.
_OLDEST_OPSET = 13
_SINGLE_VALUES = (AttributeProto.FLOAT, AttributeProto.INT, AttributeProto.STRING)
# Their axes count in the output.
_ADD_AXES = {"OneHot", "Unsqueeze"}

_Way = Callable[[onnx.ModelProto, Feeds], None]
"""Changes both in place."""


def spellings(
    model: onnx.ModelProto, feeds: Feeds, random: Random
) -> Iterator[tuple[onnx.ModelProto, Feeds]]:
    """With some of exporters' habits, and then with all. Hold each against `means_the_same`."""
    habits: list[_Way] = [_weights_constant, _axes_from_front, _older_opset, _defaults_written]
    some = [way for way in (_defaults_left_out, *habits) if random.getrandbits(1)]
    for ways in (some, habits):
        (other := onnx.ModelProto()).CopyFrom(model)
        fed = dict(feeds)
        for way in ways:
            way(other, fed)
        yield other, fed


def means_the_same(
    model: onnx.ModelProto, feeds: Feeds, other: onnx.ModelProto, other_feeds: Feeds
) -> bool:
    """Whether `other` is valid by ONNX's checker, and has the same results by the reference."""
    try:
        results = evaluate(other, other_feeds)
    except ValueError:
        return False
    return _is_valid(other) and all(
        np.array_equal(y, results[name], equal_nan=y.dtype.kind == "f")
        for name, y in evaluate(model, feeds).items()
    )


def _is_valid(model: onnx.ModelProto) -> bool:
    try:
        checker.check_model(model, full_check=True)
    except (checker.ValidationError, shape_inference.InferenceError):
        return False
    return True


def _weights_constant(model: onnx.ModelProto, feeds: Feeds) -> None:
    """One input stays, of floats if there is one, so that the engine cannot fold the model away."""
    kept = min(feeds, key=lambda name: feeds[name].dtype.kind != "f", default="")
    for declared in [x for x in model.graph.input if x.name != kept]:
        array = feeds.pop(declared.name)
        model.graph.initializer.append(numpy_helper.from_array(array, declared.name))
        model.graph.input.remove(declared)


def _axes_from_front(model: onnx.ModelProto, feeds: Feeds) -> None:
    tensors, constants = feeds | constants_of(model), {x.name: x for x in model.graph.initializer}
    for node in model.graph.node:
        first = tensors.get(next(iter(node.input), ""))
        if first is None or node.op_type in _ADD_AXES:
            continue
        for attribute in node.attribute:
            if attribute.name == "axis" and attribute.i < 0:
                attribute.i += first.ndim
            elif attribute.name == "axes":
                attribute.ints[:] = [axis + first.ndim * (axis < 0) for axis in attribute.ints]
        for name, formal in zip(node.input, _schema(model, node).inputs, strict=False):
            if formal.name in ("axis", "axes") and name in constants:
                axes = np.where(tensors[name] < 0, tensors[name] + first.ndim, tensors[name])
                constants[name].CopyFrom(numpy_helper.from_array(axes, name))


def _older_opset(model: onnx.ModelProto, feeds: Feeds) -> None:
    # Older versions do not say what becomes of an empty tensor.
    if any(not x.size for x in feeds.values()) or len(model.opset_import) > 1:
        return
    newest = opset_of(model)
    for opset in range(_OLDEST_OPSET, newest):
        model.opset_import[0].version = opset
        if all(_is_known(node, opset) for node in model.graph.node) and _is_valid(model):
            model.ir_version = helper.find_min_ir_version_for(model.opset_import)
            return
    model.opset_import[0].version = newest


def _is_known(node: onnx.NodeProto, opset: int) -> bool:
    """The checker does not know the words that an attribute may be, so the text is asked."""
    if not defs.has(node.op_type, opset):
        return False
    schema = defs.get_schema(node.op_type, opset)
    return all(
        (formal := schema.attributes.get(given.name))
        and (given.name == "equation" or given.s.decode() in f"{formal.description} {schema.doc}")
        for given in node.attribute
    )


def _defaults_written(model: onnx.ModelProto, feeds: Feeds) -> None:
    for node in model.graph.node:
        given = {attribute.name: attribute for attribute in node.attribute}
        defaults = _defaults(model, node)
        node.attribute.extend(default for default in defaults if default.name not in given)


def _defaults_left_out(model: onnx.ModelProto, feeds: Feeds) -> None:
    for node in model.graph.node:
        defaults = _defaults(model, node)
        for attribute in [each for each in node.attribute if each in defaults]:
            node.attribute.remove(attribute)


def _defaults(model: onnx.ModelProto, node: onnx.NodeProto) -> list[AttributeProto]:
    """Those of the schema, and those of a window, which it gives only in words."""
    formals, given = _schema(model, node).attributes, {a.name: a for a in node.attribute}
    values = {
        name: helper.get_attribute_value(formal.default_value)
        for name, formal in sorted(formals.items())
        # A list may not suit the other attributes, as RNN's two activations do not one direction.
        if formal.default_value.type in _SINGLE_VALUES
    }
    if window := given.get("kernel_shape"):
        values |= dict.fromkeys(("dilations", "strides"), [1] * len(window.ints))
        if "output_shape" not in given and ("auto_pad" not in given or "pads" in given):
            values["pads"] = [0, 0] * len(window.ints)
    return [helper.make_attribute(name, x) for name, x in values.items() if name in formals]


def _schema(model: onnx.ModelProto, node: onnx.NodeProto) -> defs.OpSchema:
    return schema_of(node.op_type, opset_of(model))
