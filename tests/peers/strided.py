import numpy as np


def _backwards_to_the_largest_end(case):
    _, _, ends, _, steps = (*case.inputs, None, None)[:5]
    if steps and ((steps.data < 0) & np.isin(ends.data, [2**31 - 1, 2**63 - 1])).any():
        return "going backwards, it takes the largest integer for the start of the axis"
    return None


DEPARTURES = {"Slice": _backwards_to_the_largest_end}
