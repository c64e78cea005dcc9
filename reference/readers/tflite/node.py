"""What the converter of one operator works with."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeAlias

import numpy as np
from tflite import ActivationFunctionType as Activation

from clproof.reference.errors import ModelError, UnsupportedError, require
from clproof.reference.ops import OPS
from clproof.reference.readers.tflite.file import Operator, Subgraph
from clproof.reference.readers.tflite.values import Builder, Order, Value, quantization_of
from clproof.reference.readers.tflite.weights import dtype_of
from clproof.reference.shapes import Array, positive_axis

Ints: TypeAlias = str | Array
"""A few int64, such as a shape: known now, or the name of a value."""
Converter: TypeAlias = Callable[["Node"], None]

END = np.iinfo(np.int64).max
CLIPS: dict[int, tuple[float, float]] = {
    Activation.RELU: (0, np.inf),
    Activation.RELU_N1_TO_1: (-1, 1),
    Activation.RELU6: (0, 6),
}
_MAX_INTS = 4096
_MISLABELLED = ("UINT8", "FLOAT32")


class Conversion(Protocol):
    builder: Builder
    subgraphs: dict[int, Subgraph]
    variables: dict[str, Value]
    branches: int
    """How many Ifs and Loops lie round the nodes that are being added."""

    def call(self, index: int, arguments: Sequence[Value]) -> list[Value]: ...


class Node:
    """A converter reads inputs by their positions, and gives each output in turn."""

    def __init__(
        self, conversion: Conversion, operator: Operator, inputs: Sequence[Value | None]
    ) -> None:
        self.conversion, self.builder = conversion, conversion.builder
        self.op = self.builder.op
        self.inputs, self.outputs, self.options = inputs, operator.outputs, operator.options
        self.results: list[Value] = []

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def __getitem__(self, position: int) -> Value:
        value = self.inputs[position] if position < len(self.inputs) else None
        if value is None:
            raise ModelError(f"it lacks input {position}")
        return value

    def stored(self, position: int, order: Order = ()) -> str:
        return self.builder.form(self[position], "stored", order)

    def real(self, position: int, order: Order = ()) -> str:
        """The numbers that an input stands for: floats, if it is quantised."""
        return self.builder.form(self[position], "real", order)

    def weights(self, position: int, order: Order = ()) -> str | None:
        """Weights or a bias as floats, if they are given."""
        if not self.has(position):
            return None
        w = self[position]
        centred = w.tensor.quantization and not w.tensor.quantization.zero.any()
        # Early converters labelled the signed weights of a float model as unsigned.
        if (
            w.array is not None
            and centred
            and (w.tensor.type, self.outputs[0].type) == _MISLABELLED
        ):
            w = replace(w, array=w.array.view(np.int8), forms={})
        return self.builder.form(w, "weights", order)

    def int64(self, position: int) -> str:
        return self.builder.form(self[position], "int64")

    def ints(self, position: int) -> Ints:
        """An input's elements as a vector."""
        value = self[position]
        if value.array is not None:
            return np.array(self.listed(position), np.int64)
        x = self.int64(position)
        return x if len(value.dims) == 1 else self.op("Reshape", x, [-1])

    def listed(self, position: int) -> list[int]:
        """The same, for an input that must be a constant."""
        array = self.builder.array(self[position], "int64")
        require(array.size <= _MAX_INTS, f"input {position} has {array.size:,} elements")
        return list(array.ravel().tolist())

    def only(self, position: int) -> int:
        (number,) = self.listed(position)
        return number

    def scalar(self, position: int) -> str:
        value, x = self[position], self.stored(position)
        return x if value.array is not None and not value.dims else self.op("Reshape", x, [])

    def number(self, number: float) -> Array:
        """In the type in which the first output is computed."""
        # A number that does not fit means a file whose types are at odds, which the run refuses.
        with np.errstate(all="ignore"):
            return np.array(number, Value(self.outputs[0]).real_dtype)

    def fold(self, op: str, *inputs: Any, **attributes: Any) -> Ints:
        """Arithmetic on shapes. It adds a node only if an input is not known yet."""
        if any(isinstance(x, str) for x in inputs):
            return self.op(op, *inputs, **attributes)
        with np.errstate(all="ignore"):
            return np.asarray(OPS[op].compute(*map(np.asarray, inputs), **attributes))

    def joined(self, *parts: Ints | Sequence[int]) -> Ints:
        vectors = [x if isinstance(x, str) else np.array(x, np.int64) for x in parts]
        return self.fold("Concat", *vectors, axis=0)

    def shape(self, position: int, start: int = 0, end: int | None = None) -> Ints:
        """Some of an input's lengths, in the file's order."""
        value = self[position]
        if value.array is not None:
            return np.array(value.array.shape[start:end], np.int64)
        if not value.order:
            return self.op("Shape", value.name, start=start, end=end)
        return self.op("Gather", self.op("Shape", value.name), np.argsort(value.order)[start:end])

    def common_order(self, positions: Sequence[int]) -> Order:
        """The order that some of these inputs are held in, if the others can take it too."""
        values = [self[position] for position in positions]
        order = next((value.order for value in values if value.order), ())
        for value in values:
            rank = len(value.dims)
            if rank != len(order) and (value.array is None or rank > len(order)):
                return ()
        return order

    def activated(self, y: str, activation: int) -> str:
        if activation == Activation.NONE:
            return y
        if activation == Activation.TANH:
            return self.op("Tanh", y)
        if activation not in CLIPS:
            raise UnsupportedError(f"clproof does not implement fused activation {activation}")
        if activation == Activation.RELU:
            return self.op("Relu", y)
        return self.op("Clip", y, *map(self.number, CLIPS[activation]))

    def give(self, y: str, order: Order = (), *, activate: bool = True) -> None:
        """`y` holds real numbers. They get the fused activation, and the output's quantisation."""
        if activate:
            y = self.activated(y, self.options["fused_activation_function"])
        tensor = self.outputs[len(self.results)]
        self.give_stored(self.builder.scaled("QuantizeLinear", y, tensor, order), order)

    def give_stored(self, y: str, order: Order = ()) -> None:
        self.results.append(Value(self.outputs[len(self.results)], y, order))

    def give_indices(self, y: Ints) -> None:
        dtype = dtype_of(self.outputs[len(self.results)])
        name = y if isinstance(y, str) else self.builder.constant(y)
        self.give_stored(name if dtype == np.int64 else self.builder.cast(name, dtype))

    def zero(self) -> Array:
        """What stands for 0 in the first output."""
        tensor = self.outputs[0]
        if quantization_of(tensor):
            return self.builder.scale_and_zero(tensor)[1]
        return np.zeros((), self[0].dtype)


def held_axis(axis: int, order: Order) -> int:
    """Where one of the file's axes lies in a value that is held in `order`."""
    return order.index(positive_axis(axis, len(order))) if order else axis
