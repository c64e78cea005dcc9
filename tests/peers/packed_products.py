import numpy as np


def _scale(case):
    """No sum of magnitudes is larger."""
    a, _, scales = (np.abs(given.data.astype(float)) for given in case.inputs[:3])
    return a.sum(-1).max(initial=0) * scales.max() * 2 ** case.attributes.get("bits", 4) / 4 + 0.1


SCALES = {"MatMulNBits": _scale}
