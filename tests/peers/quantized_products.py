import numpy as np
from msgspec.structs import replace

from peers import negative_padding


def _operands(case):
    return case.inputs[0].data, case.inputs[3 if case.op.startswith("QLinear") else 1].data


def _saturation(case):
    a, b = _operands(case)
    sizes = [np.abs(x.astype(int)).max(initial=0) for x in (a, b)]
    if a.dtype != b.dtype and 2 * sizes[0] * sizes[1] > 32767:
        return "on x86 without VNNI it adds pairs of products in 16 bits, which saturate"
    return None


def _matmul(case):
    if not case.inputs[0].data.shape[-1]:
        return "it leaves a sum of no terms unwritten"
    return _saturation(case)


def _conv(case):
    attributes = {"kernel_shape": _operands(case)[1].shape[2:], **case.attributes}
    return _saturation(case) or negative_padding(replace(case, attributes=attributes))


DEPARTURES = {
    **dict.fromkeys(("MatMulInteger", "QLinearMatMul"), _matmul),
    **dict.fromkeys(("ConvInteger", "QLinearConv"), _conv),
}
