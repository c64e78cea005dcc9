"""Between floats and whole numbers with a scale and a zero point."""

from typing import Any

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy
from clproof.reference.shapes import Array, DType, Shape

_FLOAT, _HALF = np.dtype(np.float32), np.dtype(np.float16)
# Where half scales, blocks and 16 bits, and DequantizeLinear's output_dtype came in.
_HALVES, _BLOCKS, _MIXED_TYPES = 19, 21, 23


def draw_scales(d: Drawer, shape: Shape, typical: float, dtype: DType) -> Array:
    """Powers of two put many values on a tie."""
    random = np.random.default_rng(d.integer(0, 2**16))
    exponents = np.log2(typical) + random.uniform(-1, 1, shape)
    exponents = np.clip(np.rint(exponents) if d.flag() else exponents, *_exponents(dtype))
    return np.asarray(np.exp2(exponents), dtype)


def _exponents(dtype: DType) -> tuple[int, int]:
    return np.finfo(dtype).minexp - 4, np.finfo(dtype).maxexp - 1


def _granularity(d: Drawer, x: Shape) -> tuple[Shape, dict[str, Any], int]:
    """The scale's shape, the attributes that go with it, and the oldest opset that has them."""
    kind = d.one_of(["tensor", "axis", "block"]) if x else "tensor"
    if kind == "tensor":
        return d.one_of([(), (1,)]), {}, 11
    axis = d.axis(len(x))
    if kind == "axis":
        return (x[axis],), {"axis": axis}, 13
    size, blocks = d.length(33), list(x)
    blocks[axis] = -(-x[axis] // size)
    return tuple(blocks), {"axis": axis, "block_size": size}, _BLOCKS


def _whole_type(d: Drawer, *more: str) -> DType:
    return np.dtype(d.one_of(["uint8", "int8", "uint8", "int8", "uint16", "int16", *more]))


def _opset(d: Drawer, oldest: int, whole: DType) -> int:
    needs = [oldest, _HALVES * (d.dtype == _HALF), _BLOCKS * (whole.itemsize == 2)]
    return max(*needs, d.one_of([_BLOCKS, 11]))


def quantize_linear(d: Drawer) -> Call:
    x, whole = d.tensor(d.shape()), _whole_type(d)
    shape, attributes, oldest = _granularity(d, x.shape)
    opset, scale_type = _opset(d, oldest, whole), d.dtype
    if x.dtype.kind == "i" or d.rarely(8):
        opset, scale_type = _MIXED_TYPES, _FLOAT
    sizes = np.abs(x[np.isfinite(x)].astype(float))
    typical = (float(np.median(sizes)) if sizes.size else 0) or 1
    # From ties among small whole numbers to saturation.
    typical *= d.one_of([2 ** (2 - 8 * whole.itemsize), 1, 1 / 8, 1 / 1024])
    scale = draw_scales(d, shape, typical, scale_type)
    if d.rarely(8):
        scale = d.tensor(shape, scale_type)
    zero = d.tensor(shape, whole) if opset < _BLOCKS or not d.rarely() else None
    if whole == np.uint8 and d.rarely():
        zero = None
    elif opset >= _BLOCKS and (zero is None or d.rarely()):
        attributes["output_dtype"] = np_dtype_to_tensor_dtype(whole)
    return Call([x, scale, zero], attributes, opset=opset)


def dequantize_linear(d: Drawer) -> Call:
    whole = _whole_type(d, "int32")
    x = d.tensor(d.shape(), whole)
    shape, attributes, oldest = _granularity(d, x.shape)
    opset = _opset(d, oldest, whole)
    if d.rarely(6):
        opset = _MIXED_TYPES
        attributes["output_dtype"] = np_dtype_to_tensor_dtype(d.one_of([_FLOAT, _HALF]))
    scale = d.tensor(shape) if d.rarely() else draw_scales(d, shape, d.one_of([0.1, 1e-6]), d.dtype)
    zero = d.tensor(shape, whole) if whole != np.int32 and not d.rarely() else None
    return Call([x, scale, zero], attributes, opset=opset)


def dynamic_quantize_linear(d: Drawer) -> Call:
    x = d.tensor(d.shape()).astype(_FLOAT)
    if d.rarely(10):
        x = np.zeros_like(x)
    elif d.rarely():
        # A range of 255 makes the scale 1, and every other value a tie.
        x = np.asarray(np.rint(np.nan_to_num(x).clip(-50, 50) * 2) / 2)
        x.flat[:2] = [-100.5, 154.5]
    return Call([x], outputs=3)


STRATEGIES = {
    "DequantizeLinear": OpStrategy(dequantize_linear, examples=45),
    "DynamicQuantizeLinear": OpStrategy(dynamic_quantize_linear, examples=40),
    "QuantizeLinear": OpStrategy(quantize_linear, ("int32",), examples=50),
}
