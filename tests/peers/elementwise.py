import numpy as np


def _integer_division(case):
    x = case.inputs[0].data
    if x.dtype.kind == "i" and (x == np.iinfo(x.dtype).min).any():
        return "the lowest integer over -1 ends its process"
    return None


DEPARTURES = {"Div": _integer_division}
