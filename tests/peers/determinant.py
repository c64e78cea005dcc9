import numpy as np


def _scale(case):
    """Hadamard's bound on a determinant."""
    return np.linalg.norm(case.inputs[0].data.astype(float), axis=-1).prod(-1).max(initial=0)


SCALES = {"Det": _scale}
