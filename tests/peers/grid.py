from peers import peaks


def _scale(case):
    """A position's rounding error grows with its distance, and moves the result by a slope."""
    x, grid = peaks(case)
    return x * (1 + grid) * max(case.inputs[0].data.shape[2:])


def _far(case):
    return "it rounds distant positions in float" if peaks(case)[1] > 100 else None


DEPARTURES = {"GridSample": _far}
SCALES = {"GridSample": _scale}
