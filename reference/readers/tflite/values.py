"""What a tensor of the file has become, and the other forms in which a node may ask for it.

TensorFlow Lite keeps channels last, and ONNX's convolutions want them first. A value stays in the
order in which it was made, and is transposed only for a node that cannot take it so.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from clproof.reference.errors import ModelError, UnsupportedError, require
from clproof.reference.readers.builder import GraphBuilder
from clproof.reference.readers.tflite.file import Allowance, Quantization, Tensor
from clproof.reference.readers.tflite.weights import dequantized, dtype_of
from clproof.reference.shapes import Array, DType

Order: TypeAlias = tuple[int, ...]
"""The file's axes in the order in which they are held. Empty for the file's own order."""
Kind: TypeAlias = Literal["stored", "real", "weights", "int64"]

_LONGEST_NAME = 1000


def channels_first(rank: int) -> Order:
    return (0, rank - 1, *range(1, rank - 1)) if rank > 2 else ()


def shortened(name: str) -> str:
    """A converter joins the names of all the nodes that it fuses."""
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."


def quantization_of(tensor: Tensor) -> Quantization | None:
    """Wider integers count as themselves, whatever scale they carry, unless they are a bias."""
    narrow = tensor.type in ("INT2", "INT4", "UINT4", "INT8", "UINT8", "INT16")
    return tensor.quantization if narrow else None


@dataclass(frozen=True, eq=False)
class Value:
    """A constant has an `array`, and anything else the `name` of an ONNX value."""

    tensor: Tensor
    name: str = ""
    order: Order = ()
    array: Array | None = None
    imaginary: "Value | None" = None
    forms: dict[tuple[Kind, Order], str] = field(default_factory=dict)

    @property
    def dims(self) -> tuple[int | None, ...]:
        if self.array is not None:
            return self.array.shape
        stated = self.tensor.dims
        return (None,) * len(self.order) if len(self.order) not in (0, len(stated)) else stated

    @property
    def rank(self) -> int:
        """For a value that has axes."""
        if not self.dims:
            raise UnsupportedError(f"the file does not give the rank of {self.tensor.name!r}")
        return len(self.dims)

    @property
    def dtype(self) -> DType:
        if self.tensor.type == "COMPLEX64" and self.array is None:
            return np.dtype(np.float32)
        return dtype_of(self.tensor) if self.array is None else self.array.dtype

    @property
    def real_dtype(self) -> DType:
        return np.dtype(np.float32) if quantization_of(self.tensor) else self.dtype

    def length(self, axis: int) -> int:
        if (length := self.dims[axis] if self.dims else None) is None:
            raise UnsupportedError(f"axis {axis} of {self.tensor.name!r} must have a fixed length")
        return length

    def seen_as(self, tensor: Tensor) -> "Value":
        """Another subgraph's tensor. Forms that are made there may be out of reach here."""
        return self if self.array is not None else replace(self, tensor=tensor, forms={})


class Builder(GraphBuilder):
    def __init__(self, reserved: Iterable[str], allowance: Allowance) -> None:
        super().__init__(reserved)
        self.allowance = allowance

    def constant(self, value: Any, name: str | None = None) -> str:
        self.allowance.spend(np.asarray(value).nbytes)
        return super().constant(value, name)

    def ops(self, op: str, outputs: int, *inputs: Any, **attributes: Any) -> list[str]:
        # A name is as long as the file says, and each use of it is copied a few times.
        read = sum(len(x) for x in inputs if isinstance(x, str))
        self.allowance.spend(4 * (read + (outputs + 1) * len(self._source)))
        return super().ops(op, outputs, *inputs, **attributes)

    def form(self, value: Value, kind: Kind, order: Order = ()) -> str:
        """`kind` is the elements as they are stored, dequantised, or widened to ONNX's indices."""
        if kind in ("real", "weights") and value.dtype.kind == "f":
            kind = "stored"
        if (kind, order) not in value.forms:
            name = shortened(value.tensor.name)
            if value.array is None:
                with self.named(f"{name}/{'transposed' if kind == 'stored' else kind}"):
                    value.forms[kind, order] = self._converted(value, kind, order)
            else:
                array = self.array(value, kind)
                if order:
                    array = array[(None,) * (len(order) - array.ndim)].transpose(order)
                value.forms[kind, order] = self.constant(array, name)
        return value.forms[kind, order]

    def array(self, value: Value, kind: Kind) -> Array:
        array, tensor = value.array, value.tensor
        if array is None:
            raise UnsupportedError(f"{tensor.name!r} must be a constant")
        if kind == "int64":
            require(array.dtype.kind in "iu", f"{tensor.name!r} must hold whole numbers")
            self.allowance.spend(8 * array.size)
            return array.astype(np.int64)
        quantization = tensor.quantization if kind == "weights" else quantization_of(tensor)
        if kind == "stored" or not quantization or array.dtype.kind == "f":
            return array
        self.allowance.spend(4 * array.size)
        return dequantized(array, quantization)

    def scale_and_zero(self, tensor: Tensor) -> tuple[Array, Array]:
        quantization, dtype = tensor.quantization, dtype_of(tensor)
        if quantization is None:
            raise ModelError(f"{tensor.name!r} has no scale")
        zero = quantization.zero.astype(dtype)
        require(
            (zero == quantization.zero).all(), f"the zero point of {tensor.name!r} is no {dtype}"
        )
        return quantization.scale, zero

    def scaled(self, op: str, x: str, tensor: Tensor, order: Order) -> str:
        """QuantizeLinear or DequantizeLinear, if `tensor` is quantised."""
        if not (quantization := quantization_of(tensor)):
            return x
        axis = quantization.axis
        axis = order.index(axis) if order and axis is not None else axis
        return self.op(op, x, *self.scale_and_zero(tensor), axis=axis)

    def _converted(self, value: Value, kind: Kind, order: Order) -> str:
        if kind == "stored":
            if order == value.order:
                return value.name
            held = value.order or range(len(order))
            wanted = order or range(len(held))
            return self.op("Transpose", value.name, perm=[held.index(axis) for axis in wanted])
        x = self.form(value, "stored", order)
        if kind == "int64":
            return x if value.dtype == np.int64 else self.cast(x, np.int64)
        return self.scaled("DequantizeLinear", x, value.tensor, order)
