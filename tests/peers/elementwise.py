import numpy as np

from peers import peaks


def _integer_division(case):
    x = case.inputs[0].data
    if x.dtype.kind == "i" and (x == np.iinfo(x.dtype).min).any():
        return "the lowest integer over -1 ends its process"
    return None


def _mod(case):
    if case.inputs[0].data.dtype == np.int64 and max(peaks(case)) > 2**53:
        return "it takes the rest of 64-bit integers in floating point"
    return _integer_division(case)


def _power(case):
    base, exponent = peaks(case)
    if case.inputs[0].data.dtype.kind == "i" and base**exponent >= 2**31:
        return "it raises integers in floating point, so they do not wrap around"
    return None


DEPARTURES = {"Div": _integer_division, "Mod": _mod, "Pow": _power}
SCALES = dict.fromkeys(("Mean", "Sum"), lambda case: sum(peaks(case)))
