"""Fourier transforms of any length: padded, cut, one-sided and inverse."""

import numpy as np
from onnx import TensorProto

from clproof.conformance.strategies.drawing import Call, Drawer, OpStrategy

_AXIS_AS_ATTRIBUTE = 17


def dft(d: Drawer) -> Call:
    inverse, onesided = d.integer(0, 1), d.integer(0, 1)
    parts = 1 + inverse if onesided else d.integer(1, 2)
    dims = [d.length_or_zero(3), *(d.length(4) for _ in range(d.integer(0, 2)))]
    dims[0] = 1024 if d.large else dims[0]
    dims.insert(axis := d.integer(1, len(dims)), d.length(65) + (inverse and onesided))
    axis -= (len(dims) + 1) * d.flag()
    length = np.array(d.length(70), d.one_of([np.int64, np.int32])) if d.rarely(3) else None
    x, attributes = d.tensor((*dims, parts)), {"inverse": inverse, "onesided": onesided}
    if d.rarely():
        return Call([x, length], {**attributes, "axis": axis}, opset=_AXIS_AS_ATTRIBUTE)
    return Call([x, length, None if axis == -2 else np.array(axis)], attributes)


def stft(d: Drawer) -> Call:
    points, parts = d.length(65), d.one_of([1, 1, 2])
    hop = points // 2 + 1 if d.large else d.length(points + 2)
    x = d.tensor((d.length(2), points + (1 << 16 if d.large else d.integer(0, 4 * hop)), parts))
    window = d.tensor((points,)) if d.flag() else None
    length = np.array(points) if window is None or d.flag() else None
    return Call([x, np.array(hop), window, length], {"onesided": int(parts == 1 and d.flag())})


def mel_weight_matrix(d: Drawer) -> Call:
    rate = d.one_of([16000, 8000, 22050])
    edges = d.one_of([0, 20, 125]), rate / d.one_of([2, 2.1, 4])
    whole = d.length(40), 2 * d.length(256), rate
    inputs = [*map(np.array, whole), *(np.array(edge, d.dtype) for edge in edges)]
    return Call(inputs, {"output_datatype": d.one_of([TensorProto.FLOAT, TensorProto.FLOAT16])})


STRATEGIES = {
    "DFT": OpStrategy(dft, examples=25),
    "MelWeightMatrix": OpStrategy(mel_weight_matrix, examples=8),
    "STFT": OpStrategy(stft, examples=15),
}
