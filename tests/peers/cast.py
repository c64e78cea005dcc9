import numpy as np

from clproof.reference import evaluate


def _undefined(case):
    x, (y,) = case.inputs[0].data, evaluate(case.model(), case.feeds()).values()
    if x.dtype.kind == "f" and y.dtype.kind in "iu":
        whole, info = np.trunc(x.astype(float)), np.iinfo(y.dtype)
        if ((whole < info.min) | (whole > info.max)).any():
            return "ONNX does not say what becomes of a float outside the range"
    return None


DEPARTURES = {"Cast": _undefined, "CastLike": _undefined}
