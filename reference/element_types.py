"""The element types that clproof implements."""

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from clproof.reference.errors import UnsupportedError, require
from clproof.reference.shapes import Array, DType

_NAMES = "bool float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64"
DTYPES: dict[int, DType] = {
    helper.np_dtype_to_tensor_dtype(dtype): dtype for dtype in map(np.dtype, _NAMES.split())
}


def dtype_of(code: int) -> DType:
    """The type that an attribute names by ONNX's number."""
    require(code and code in TensorProto.DataType.values(), f"{code} is not one of ONNX's types")
    if code not in DTYPES:
        name = TensorProto.DataType.Name(code).lower()
        raise UnsupportedError(f"clproof does not implement tensors of {name}")
    return DTYPES[code]


def value_info(name: str, array: Array) -> ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element, array.shape)
