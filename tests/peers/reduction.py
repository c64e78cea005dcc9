import numpy as np

# What each op adds up, or multiplies.
_TOTALS = {
    "ReduceL1": np.sum,
    "ReduceL2": lambda sizes: np.sum(sizes**2),
    "ReduceMean": np.sum,
    "ReduceProd": lambda sizes: np.prod(np.maximum(sizes, 1)),
    "ReduceSum": np.sum,
    "ReduceSumSquare": lambda sizes: np.sum(sizes**2),
}


def _sizes(case):
    return np.abs(case.inputs[0].data.astype(float))


def _overflow(case):
    dtype = case.inputs[0].data.dtype
    with np.errstate(over="ignore"):
        if dtype.kind == "i" and _TOTALS[case.op](_sizes(case)) > min(np.iinfo(dtype).max, 2**53):
            return "it totals integers in double and saturates, where ONNX's evaluator wraps around"
    return None


DEPARTURES = dict.fromkeys(_TOTALS, _overflow)
SCALES = {
    "CumSum": lambda case: _sizes(case).sum(),
    "ReduceMean": lambda case: _sizes(case).max(initial=0),
    "ReduceSum": lambda case: _sizes(case).sum(),
}
