def _scalar(case):
    return None if case.inputs[0].data.ndim else "it gives a scalar one coordinate, not none"


DEPARTURES = {"NonZero": _scalar}
